"""Choose a degree by cross-validation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bsfnum._support.checks import require_type
from bsfnum.bezier.constraints import QuadraticPenalty
from bsfnum.bezier.problem import Problem
from bsfnum.bezier.results import ConvergenceError
from bsfnum.bezier.shape import Shape, as_degrees
from bsfnum.bezier.space import BezierSpace
from bsfnum.model_selection.folds import Splitter
from bsfnum.model_selection.validation import CVResult, Plan, run_folds
from bsfnum.points import Samples
from bsfnum.preprocessing import Scaler
from bsfnum.solvers import Solver

_ROUNDING = 1e-13  # an error below this, relative to an output's values, counts as none


@dataclass(frozen=True)
class DegreeCandidate:
    """One degree, its space and its evidence."""

    degree: int | tuple[int, ...]
    space: BezierSpace
    validation: CVResult


@dataclass(frozen=True)
class DegreeSearchResult:
    """Every candidate, in the order given. `best_index` is None if all of them failed."""

    candidates: tuple[DegreeCandidate, ...]
    best_index: int | None

    @property
    def success(self) -> bool:
        return self.best_index is not None

    @property
    def best(self) -> DegreeCandidate:
        """The winner. Raises `ConvergenceError` if there is none."""
        if self.best_index is None:
            first = self.candidates[0]
            raise ConvergenceError(
                f"every degree failed; at degree {first.degree}, {first.validation.message}"
            )
        return self.candidates[self.best_index]

    @property
    def best_degree(self) -> int | tuple[int, ...]:
        return self.best.degree

    @property
    def best_space(self) -> BezierSpace:
        return self.best.space


def select_degree(
    space: BezierSpace,
    samples: Samples,
    degrees: Iterable[int | Sequence[int]],
    *,
    cv: Splitter | None = None,
    penalty: QuadraticPenalty | None = None,
    solver: Solver | None = None,
    scaler: Scaler | None = None,
) -> DegreeSearchResult:
    """Cross-validate each of `degrees` on the cells of `space`, all on the same folds.

    The lowest `pooled_mse` wins, or with a scaler the lowest `scaled_mse`. A degree with any
    failed fold cannot win, and among those exact but for rounding the smallest space does.
    `samples`, `cv`, `penalty`, `solver` and `scaler` are as for `cross_validate`.

    Returns:
        The `best_degree` and `best_space`, and in `candidates` every degree's `validation`.

    Examples:
        >>> from bsfnum import BezierSpace, Samples
        >>> from bsfnum.model_selection import select_degree
        >>> from bsfnum.sampling import grid
        >>> points = grid(line := BezierSpace.simplex(1, 1), 20)
        >>> samples = Samples(points, points.parameters[:, 1] ** 2)
        >>> select_degree(line, samples, degrees=[1, 2, 3]).best_degree
        2
    """
    require_type(space, BezierSpace, "space")
    if not isinstance(degrees, Iterable):
        raise TypeError(f"degrees must list the degrees to try, like range(1, 6), not {degrees!r}")
    dimensions, listed = space.shapes[0].dimensions, []
    for degree in degrees:  # a shape refuses a degree that is too large, and builds nothing
        if np.ndim(degree) == 0 or space.mesh is None:
            Shape(dimensions, as_degrees(degree, len(dimensions)))
        listed.append(degree)
    problems = [Problem.checked(space.with_degree(d), samples, penalty, None) for d in listed]
    if not problems:
        raise ValueError("degrees is empty; list at least one degree to try")
    plan = Plan.drawn(problems[0], cv, scaler)
    runs = [run_folds(problem, plan, solver) for problem in problems]
    candidates = tuple(
        DegreeCandidate(problem.space.degree, problem.space, found)
        for problem, (found, _) in zip(problems, runs, strict=True)
    )
    values, weights = problems[0].values, problems[0].weights
    sizes = np.abs(values[weights > 0]).max(axis=0) / np.median(plan.scales, axis=0)
    # A power of two keeps squares within range and changes no digit.
    unit = np.ldexp(0.5, np.frexp(sizes.max())[1]) if scaler is None else 1.0
    floors, shares = _ROUNDING * (sizes / unit), weights / weights.sum()

    def rank(index: int) -> tuple[float, int]:
        errors = shares @ np.square(runs[index][1] / unit)
        return errors[np.sqrt(errors) > floors].sum(), candidates[index].space.n_controls

    solved = [index for index, each in enumerate(candidates) if each.validation.success]
    return DegreeSearchResult(candidates, min(solved, key=rank, default=None))
