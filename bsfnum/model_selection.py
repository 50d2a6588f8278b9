"""Cross-validation, whose fold models make a committee."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bsfnum._inputs import as_count, local_generator, require_type, to_numpy
from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
from bsfnum.bezier.dense import DenseSolver
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.problem import Problem
from bsfnum.bezier.results import ConvergenceError, ConvergenceWarning, FitResult
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Samples


def _other_rows(rows: Tensor, n_samples: int) -> Tensor:
    return torch.from_numpy(np.delete(np.arange(n_samples), to_numpy(rows)))


@dataclass(frozen=True)
class KFold:
    """Split a permutation of the rows into `n_splits` runs of near-equal length.

    With no seed, each use draws new folds. Global random state is never read or changed.
    """

    n_splits: int = 5
    shuffle: bool = True
    seed: int | None = None

    def __post_init__(self) -> None:
        as_count(self.n_splits, "n_splits", minimum=2)
        if not isinstance(self.shuffle, bool | np.bool_):
            raise TypeError(f"shuffle must be True or False, not {self.shuffle!r}; name seed=")
        if self.seed is not None:
            as_count(self.seed, "seed", minimum=0)

    def held_out(self, n_samples: int) -> tuple[Tensor, ...]:
        """Give the rows that each fold holds out."""
        if as_count(n_samples, "n_samples", minimum=0) < self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} exceeds the {n_samples} samples; use fewer folds"
            )
        if not self.shuffle:
            return torch.arange(n_samples, device="cpu").tensor_split(int(self.n_splits))
        order = torch.randperm(n_samples, generator=local_generator(self.seed), device="cpu")
        return order.tensor_split(int(self.n_splits))

    def split(self, n_samples: int) -> tuple[tuple[Tensor, Tensor], ...]:
        """Give each fold's (training rows, held-out rows)."""
        return tuple((_other_rows(rows, n_samples), rows) for rows in self.held_out(n_samples))


@dataclass(frozen=True)
class FoldResult:
    """One fold's fit, and in `metrics["mse"]` its weighted error on the rows it never saw."""

    result: FitResult
    metrics: dict[str, float]
    test_indices: Tensor
    n_samples: int

    @property
    def train_indices(self) -> Tensor:
        return _other_rows(self.test_indices, self.n_samples)


@dataclass(frozen=True)
class CVResult:
    """The evidence from cross-validation.

    Attributes:
        metrics: `pooled_mse` is the weighted mean squared error of all held-out predictions.
            `mean_mse` and `std_mse` are the mean and population deviation of the folds' errors,
            over the folds that hold out any weight.
    """

    folds: tuple[FoldResult, ...]
    metrics: dict[str, float]

    @property
    def success(self) -> bool:
        return all(fold.result.success for fold in self.folds)

    @property
    def models(self) -> tuple[BezierModel, ...]:
        """One model for each fold, fitted without that fold's rows."""
        return tuple(fold.result.model for fold in self.folds)

    @property
    def message(self) -> str:
        """Why the first failed fold failed, if any did."""
        for number, fold in enumerate(self.folds):
            if not fold.result.success:
                return f"fold {number} is {fold.result.status}: {fold.result.message}"
        return "every fold is solved"

    def require_success(self) -> "CVResult":
        """Return this result, or raise `ConvergenceError` if a fold failed."""
        if not self.success:
            raise ConvergenceError(self.message)
        return self


def cross_validate(
    space: BezierSpace,
    samples: Samples,
    *,
    cv: KFold | None = None,
    penalty: QuadraticPenalty | None = None,
    fixed: FixedControls | None = None,
) -> CVResult:
    """Fit once without each fold, as `fit` would, and measure the error on that fold.

    The default is five shuffled folds with seed 0. A failed fold issues a `ConvergenceWarning`.
    """
    cv = KFold(seed=0) if cv is None else cv
    require_type(cv, KFold, "cv")
    problem = Problem.checked(space, samples, penalty, fixed)
    held_out = [to_numpy(rows) for rows in cv.held_out(len(samples))]
    weights = np.array([problem.weights[rows].sum() for rows in held_out])
    if np.count_nonzero(weights) < 2:
        raise ValueError("one fold holds all the weight, leaving nothing to fit; add weighted rows")
    folds = []
    solutions = DenseSolver(problem, len(held_out)).solve_without(held_out)
    for rows, weight, solution in zip(held_out, weights, solutions, strict=True):
        counted = rows[problem.weights[rows] > 0]
        errors = problem.weights[counted] @ problem.squared_errors(solution.coefficients, counted)
        metrics = {"mse": float(errors.mean() / weight) if weight else np.nan}
        result = problem.result(solution)
        folds.append(FoldResult(result, metrics, torch.from_numpy(rows), len(samples)))
    errors = np.array([fold.metrics["mse"] for fold in folds])[weights > 0]
    validation = CVResult(
        tuple(folds),
        {
            "mean_mse": float(errors.mean()),
            "std_mse": float(errors.std()),
            "pooled_mse": float(errors @ weights[weights > 0] / weights.sum()),
        },
    )
    if not validation.success:
        warnings.warn(validation.message, ConvergenceWarning, stacklevel=2)
    return validation
