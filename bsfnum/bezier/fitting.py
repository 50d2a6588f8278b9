"""Fit a Bézier model to samples."""

import warnings

from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
from bsfnum.bezier.dense import DenseSolver
from bsfnum.bezier.problem import Problem
from bsfnum.bezier.results import ConvergenceWarning, FitResult
from bsfnum.bezier.space import BezierSpace
from bsfnum.bezier.sparse import SparseSolver
from bsfnum.points import Samples
from bsfnum.solvers import DenseLeastSquares, Solver, SparseLeastSquares

_MAX_DENSE_CONTROLS = 500  # of a glued space, by default


def solver_for(
    problem: Problem, solver: Solver | None, folds: int = 1
) -> DenseSolver | SparseSolver:
    """Set up the solver that was asked for, or else the one that suits the space."""
    space = problem.space
    if solver is None:
        large = space.n_controls > max(
            _MAX_DENSE_CONTROLS, 4 * max(s.n_controls for s in space.shapes)
        )
        solver = SparseLeastSquares() if large else DenseLeastSquares()
    if isinstance(solver, SparseLeastSquares):
        return SparseSolver(problem, solver.max_iter)
    if isinstance(solver, DenseLeastSquares):
        return DenseSolver(problem, folds)
    raise TypeError(f"solver must be DenseLeastSquares() or SparseLeastSquares(), not {solver!r}")


def fit(
    space: BezierSpace,
    samples: Samples,
    *,
    penalty: QuadraticPenalty | None = None,
    fixed: FixedControls | None = None,
    solver: Solver | None = None,
) -> FitResult:
    """Minimise `sum(w * |b(t) - y|**2) / sum(w)` plus the penalty, in float64 on the CPU.

    If control points are left undetermined, the result holds the minimum-norm model with
    `success=False` and `status="rank_deficient"`, and a `ConvergenceWarning` is issued.

    Args:
        space: The domain and degree of the model b.
        samples: The points t, values y and weights w.
        penalty: By default there is none.
        fixed: Control points to keep exactly.
        solver: By default the dense one, or the sparse one for a large glued space.

    Examples:
        >>> from bsfnum import BezierSpace, Samples, fit
        >>> samples = Samples([[1, 0], [0.5, 0.5], [0, 1]], [1, 2, 1])
        >>> result = fit(BezierSpace.simplex(1, degree=2), samples).require_success()
        >>> result.model.coefficients.round(decimals=6).tolist()
        [[1.0], [3.0], [1.0]]
    """
    problem = Problem.checked(space, samples, penalty, fixed)
    result = problem.result(solver_for(problem, solver).solve_all())
    if not result.success:
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result
