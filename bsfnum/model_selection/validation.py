"""Cross-validation of one space."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import require_type
from bsfnum._support.tensors import to_numpy
from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
from bsfnum.bezier.dense import DenseSolver
from bsfnum.bezier.fitting import solver_for
from bsfnum.bezier.leave_one_out import LeaveOneOutFits
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.problem import Problem, Solution
from bsfnum.bezier.results import ConvergenceError, ConvergenceWarning, FitResult
from bsfnum.bezier.space import BezierSpace
from bsfnum.model_selection.folds import KFold, LeaveOneOut, Splitter, other_rows
from bsfnum.points import Samples
from bsfnum.preprocessing import Scaler
from bsfnum.solvers import DenseLeastSquares, Solver

_MAX_LEAVE_ONE_OUT_CONTROLS = 3000  # of a glued space, unless the dense solver is asked for


@dataclass(frozen=True)
class FoldResult:
    """One fold's fit, and in `metrics["mse"]` its weighted error on the rows it never saw.

    `scaler` is the copy that was fitted to this fold's training rows, if there is one.
    """

    result: FitResult
    metrics: dict[str, float]
    test_indices: Tensor
    n_samples: int
    scaler: Scaler | None

    @property
    def train_indices(self) -> Tensor:
        return other_rows(to_numpy(self.test_indices), self.n_samples)


@dataclass(frozen=True)
class Plan:
    """The folds, and each one's scaling. A degree search shares one plan."""

    held_out: list[Ints]
    leave_one_out: bool
    scaler: Scaler | None
    centers: Floats  # (folds, outputs); zeros with no scaler
    scales: Floats  # likewise, ones

    def fitted_scaler(self, fold: int) -> Scaler | None:
        scaler = copy.copy(self.scaler)
        if scaler is not None:
            scaler.center, scaler.scale = (
                torch.tensor(self.centers[fold]),
                torch.tensor(self.scales[fold]),
            )
        return scaler

    @classmethod
    def drawn(cls, problem: Problem, cv: Splitter | None, scaler: Scaler | None) -> "Plan":
        cv = KFold(seed=0) if cv is None else cv
        if not isinstance(cv, Splitter):
            raise TypeError(f"cv must be bsfnum's KFold(...) or LeaveOneOut(), not {cv!r:.80}")
        held_out, weighted = cv.held_out(len(problem.points)), problem.weights > 0
        total = np.count_nonzero(weighted)
        if any(len(rows) >= total and weighted[rows].sum() == total for rows in held_out):
            raise ValueError("one fold holds all the weight, leaving nothing to fit; add more rows")
        single, shape = isinstance(cv, LeaveOneOut), (len(held_out), problem.values.shape[1])
        centers, scales = np.zeros(shape), np.ones(shape)
        if scaler is not None:
            require_type(scaler, Scaler, "scaler")
            if single:
                centers[:], scales[:] = scaler.measure(problem.values[weighted])
                pairs = scaler.measure(problem.values[weighted], without_each=True)
                centers[weighted], scales[weighted] = pairs
            for number, rows in enumerate(() if single else held_out):
                training = np.delete(problem.values, rows, axis=0)[np.delete(weighted, rows)]
                centers[number], scales[number] = scaler.measure(training)
        return cls(held_out, single, copy.copy(scaler), centers, scales)


@dataclass(eq=False, repr=False)
class _Folds(Sequence[FoldResult]):
    """Builds a fold's model when it is first asked for: leave-one-out has very many."""

    problem: Problem
    plan: Plan
    solution: Callable[[int], Solution]
    errors: Floats
    built: dict[int, FoldResult] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.errors)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self[number] for number in range(len(self))[index])
        number = range(len(self))[index]
        if number not in self.built:
            self.built[number] = FoldResult(
                result=self.problem.result(self.solution(number)),
                metrics={"mse": float(self.errors[number])},
                test_indices=torch.from_numpy(self.plan.held_out[number].copy()),
                n_samples=len(self.problem.points),
                scaler=self.plan.fitted_scaler(number),
            )
        return self.built[number]

    def __repr__(self) -> str:
        return f"<{len(self)} folds>"


@dataclass(frozen=True)
class CVResult:
    """The evidence from cross-validation. Models and errors are in the original units.

    Attributes:
        metrics: `pooled_mse` is the weighted mean squared error of all held-out predictions.
            `mean_mse` and `std_mse` are the mean and population deviation of the folds' errors,
            over the folds that hold out any weight. With a scaler, `scaled_mse` is the pooled
            error in each fold's scaled units.
        output_mse: (outputs,) pooled errors, in scaled units if there is a scaler.
        success: Whether every fold's fit succeeded. If not, `message` says why.
    """

    folds: Sequence[FoldResult]
    metrics: dict[str, float]
    output_mse: Tensor
    success: bool
    message: str

    @property
    def models(self) -> tuple[BezierModel, ...]:
        """One model for each fold, fitted without that fold's rows."""
        return tuple(fold.result.model for fold in self.folds)

    def require_success(self) -> "CVResult":
        """Return this result, or raise `ConvergenceError` if a fold failed."""
        if not self.success:
            raise ConvergenceError(self.message)
        return self


def _closed_form(problem: Problem, solver: Solver | None) -> LeaveOneOutFits:
    controls = problem.space.n_controls
    if solver is None and problem.space.mesh and controls > _MAX_LEAVE_ONE_OUT_CONTROLS:
        raise ValueError(
            f"LeaveOneOut needs the dense solver, which is slow for {controls:,} control points; "
            "use KFold, or pass solver=DenseLeastSquares()"
        )
    return LeaveOneOutFits(DenseSolver(problem))


@np.errstate(over="ignore", invalid="ignore")
def run_folds(problem: Problem, plan: Plan, solver: Solver | None) -> tuple[CVResult, Floats]:
    """Fit and score every fold. Also give the (rows, outputs) held-out residuals, scaled.

    Those stay within float64's range where squared errors in the values' own units may not.

    The objective separates by output, so a scaler's scale cancels from each fit, and its center
    matters only as the value towards which a ridge shrinks.
    """
    scaled, count = plan.scaler is not None, len(plan.held_out)
    solution: Callable[[int], Solution]
    if (
        plan.leave_one_out
        and (solver is None or isinstance(solver, DenseLeastSquares))
        and not (scaled and problem.penalty.ridge)
    ):
        fits = _closed_form(problem, solver)
        solution, residuals = fits.solution, fits.residuals
        # Folds that were not refitted all have the full fit's rank, so one stands for them all.
        telling = sorted({0, *fits.refitted})
    else:
        engine = solver_for(problem, solver, count)
        solutions = list(engine.solve_without(plan.held_out, list(plan.centers)))
        solution, telling = solutions.__getitem__, list(range(count))
        residuals = np.zeros_like(problem.values)
        for rows, each in zip(plan.held_out, solutions, strict=True):
            counted = rows[problem.weights[rows] > 0]
            residuals[counted] = problem.residuals(each.coefficients, counted)

    errors, fold_of = np.square(residuals), np.empty(len(residuals), np.int64)
    fold_of[np.concatenate(plan.held_out)] = np.repeat(np.arange(count), [*map(len, plan.held_out)])
    weights = np.bincount(fold_of, problem.weights)
    totals = np.bincount(
        fold_of, problem.weights * (errors @ np.full(errors.shape[1], 1 / errors.shape[1]))
    )
    scores = np.divide(totals, weights, out=np.full(count, np.nan), where=weights > 0)
    metrics = {
        "mean_mse": float(scores[weights > 0].mean()),
        "std_mse": float(scores[weights > 0].std()),
        "pooled_mse": float(totals.sum() / weights.sum()),
    }
    if scaled:
        residuals = residuals / plan.scales[fold_of]
        errors = np.square(residuals)
    by_output = torch.from_numpy(problem.weights / weights.sum() @ errors)
    if scaled:
        metrics["scaled_mse"] = by_output.mean().item()
    folds = _Folds(problem, plan, solution, scores)
    for number in telling:
        if not (result := folds[number].result).success:
            message = f"fold {number} is {result.status}: {result.message}"
            return CVResult(folds, metrics, by_output, False, message), residuals
    return CVResult(folds, metrics, by_output, True, "every fold is solved"), residuals


def cross_validate(
    space: BezierSpace,
    samples: Samples,
    *,
    cv: Splitter | None = None,
    penalty: QuadraticPenalty | None = None,
    fixed: FixedControls | None = None,
    solver: Solver | None = None,
    scaler: Scaler | None = None,
) -> CVResult:
    """Fit once without each fold, as `fit` would, and measure the error on that fold.

    `space`, `samples`, `penalty`, `fixed` and `solver` are as for `fit`. A failed fold issues a
    `ConvergenceWarning`.

    Args:
        cv: `KFold` or `LeaveOneOut`. The default is five shuffled folds with seed 0.
        scaler: Each fold fits its own copy to its training rows and is fitted in those units; its
            model is returned in the original ones.

    Returns:
        The `folds`, their `models`, and `metrics` such as `pooled_mse`.

    Examples:
        >>> from bsfnum import BezierSpace, Samples
        >>> from bsfnum.model_selection import cross_validate
        >>> from bsfnum.sampling import grid
        >>> points = grid(space := BezierSpace.simplex(1, degree=2), 20)
        >>> result = cross_validate(space, Samples(points, points.parameters[:, 1] ** 2))
        >>> len(result.models), round(result.metrics["pooled_mse"], 6)
        (5, 0.0)
    """
    problem = Problem.checked(space, samples, penalty, fixed)
    validation, _ = run_folds(problem, Plan.drawn(problem, cv, scaler), solver)
    if not validation.success:
        warnings.warn(validation.message, ConvergenceWarning, stacklevel=2)
    return validation
