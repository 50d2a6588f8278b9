"""Bézier regression as a scikit-learn estimator. Needs the `sklearn` extra."""

from collections.abc import Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from bsfnum._inputs import as_floats, to_numpy
from bsfnum._kernels.runtime import Floats
from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
from bsfnum.bezier.fitting import fit
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Samples
from bsfnum.solvers import Solver


class _NotFitted(NotFittedError, RuntimeError):
    """What scikit-learn raises before `fit`, and what the rest of bsfnum does."""


class BezierRegressor(RegressorMixin, BaseEstimator):
    """Least squares on a simplex, or on the product of simplices that `dimensions` lists.

    Rows of X are barycentric coordinates. For amounts, put `Normalizer(norm="l1")` before it in a
    pipeline. The other arguments are those of `bsfnum.fit`.

    Attributes:
        result_: The `FitResult`. If it is no success, fitting issues a `ConvergenceWarning`.
        model_: The fitted `BezierModel`.
    """

    def __init__(
        self,
        degree: int | Sequence[int] = 3,
        *,
        dimensions: Sequence[int] | None = None,
        penalty: QuadraticPenalty | None = None,
        fixed: FixedControls | None = None,
        solver: Solver | None = None,
    ) -> None:
        self.degree = degree
        self.dimensions = dimensions
        self.penalty = penalty
        self.fixed = fixed
        self.solver = solver

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if y is None:
            raise ValueError("BezierRegressor requires y to be passed, but the target y is None")
        values = as_floats(y, "values")
        samples = Samples(X, values, weights=sample_weight)
        width = samples.points.parameters.shape[1]
        dimensions = [max(width - 1, 0)] if self.dimensions is None else self.dimensions
        space = BezierSpace.simploid(dimensions, self.degree)
        result = fit(space, samples, penalty=self.penalty, fixed=self.fixed, solver=self.solver)
        validate_data(self, X, skip_check_array=True)  # records the columns' names and number
        self.result_, self.model_, self._flat = result, result.model, values.ndim == 1
        return self

    def predict(self, X: Any) -> Floats:
        if not hasattr(self, "model_"):
            raise _NotFitted("this BezierRegressor is not fitted; call fit(X, y) first")
        validate_data(self, X, reset=False, skip_check_array=True)
        values = to_numpy(self.model_(X))
        return values[:, 0] if self._flat else values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.positive_only = True
        return tags
