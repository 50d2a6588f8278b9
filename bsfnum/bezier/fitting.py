"""Fit a Bézier model to samples."""

import warnings

from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
from bsfnum.bezier.dense import DenseSolver
from bsfnum.bezier.problem import Problem
from bsfnum.bezier.results import ConvergenceWarning, FitResult
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Samples


def fit(
    space: BezierSpace,
    samples: Samples,
    *,
    penalty: QuadraticPenalty | None = None,
    fixed: FixedControls | None = None,
) -> FitResult:
    """Minimise `sum(w * |b(t) - y|**2) / sum(w)` plus the penalty, in float64 on the CPU.

    If control points are left undetermined, the result holds the minimum-norm model with
    `success=False` and `status="rank_deficient"`, and a `ConvergenceWarning` is issued.
    """
    problem = Problem.checked(space, samples, penalty, fixed)
    result = problem.result(DenseSolver(problem).solve_all())
    if not result.success:
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result
