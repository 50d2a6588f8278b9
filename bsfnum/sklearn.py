"""Bézier regression as a scikit-learn estimator. Needs the `sklearn` extra."""

from collections.abc import Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from bsfnum._support.arrays import Floats
from bsfnum._support.tensors import as_floats, to_numpy
from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
from bsfnum.bezier.fitting import fit
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Samples
from bsfnum.solvers import Solver
from bsfnum.typing import ArrayLike


class _NotFitted(NotFittedError, RuntimeError):
    """What scikit-learn raises before `fit`, and what the rest of bsfnum does."""


class BezierRegressor(RegressorMixin, BaseEstimator):
    """Least squares on a simplex, or on a product of simplices.

    Rows of X are barycentric coordinates. For amounts, put `Normalizer(norm="l1")` before it in a
    pipeline.

    Args:
        degree: One, or one for each factor.
        dimensions: The factors of a product. By default there is one simplex, of the width of X.
        penalty: As for `bsfnum.fit`.
        fixed: Likewise.
        solver: Likewise.

    Attributes:
        result_: The `FitResult`. If it is no success, fitting issues a `ConvergenceWarning`.
        model_: The fitted `BezierModel`.

    Examples:
        >>> from bsfnum.sklearn import BezierRegressor
        >>> regressor = BezierRegressor(degree=1).fit([[1, 0], [0, 1]], [2, 4])
        >>> regressor.predict([[0.5, 0.5]]).round(6)
        array([3.])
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

    def fit(
        self, X: ArrayLike, y: ArrayLike | None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit (rows, width) `X` to (rows,) or (rows, outputs) `y`, with (rows,) `sample_weight`."""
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

    def predict(self, X: ArrayLike) -> Floats:
        """Predict at (rows, width) `X`: (rows,) if y was 1-D, or else (rows, outputs)."""
        if not hasattr(self, "model_"):
            raise _NotFitted("this BezierRegressor is not fitted; call fit(X, y) first")
        validate_data(self, X, reset=False, skip_check_array=True)
        values = to_numpy(self.model_(X))
        return values[:, 0] if self._flat else values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.positive_only = True
        return tags
