import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, PolynomialFeatures, StandardScaler
from sklearn.utils import get_tags

from bsfnum import ConvergenceWarning, FixedControls, QuadraticPenalty
from bsfnum.sklearn import BezierRegressor

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.dirichlet(np.ones(3), 120), RNG.uniform(0, 2, 120)
Y = X[:, 0] * X[:, 1] - X[:, 2] ** 2 + RNG.normal(0, 0.01, 120)


@pytest.mark.parametrize("y", [Y, Y[:, None], np.column_stack([Y, Y**2])])
def test_equals_weighted_polynomial_regression(y):
    features = PolynomialFeatures(3).fit_transform(X[:, :2])
    expected = LinearRegression().fit(features, y, WEIGHTS).predict(features)
    model = BezierRegressor(degree=3).fit(X, y, sample_weight=WEIGHTS)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-10, strict=True)


def test_grid_search_over_a_pipeline_of_amounts():
    grid = {
        "bezierregressor__degree": np.array([1, 2, 6]),
        "bezierregressor__penalty": [None, QuadraticPenalty(ridge=1)],
    }
    search = GridSearchCV(
        make_pipeline(Normalizer("l1"), BezierRegressor()), grid, error_score="raise"
    )
    search.fit(100 * X, Y, bezierregressor__sample_weight=WEIGHTS)
    assert list(search.best_params_.values()) == [2, None]
    assert pickle.loads(pickle.dumps(search)).score(7 * X, Y) > 0.99
    assert (
        TransformedTargetRegressor(BezierRegressor(), transformer=StandardScaler())
        .fit(X, Y)
        .score(X, Y)
        > 0.99
    )


def test_clone_keeps_the_settings_and_drops_the_fit():
    model = BezierRegressor((1, 2), dimensions=(2, 2), fixed=FixedControls({0: 4}))
    rows = np.hstack([X, X[::-1]])
    assert model.fit(rows, Y).predict([[1, 0, 0, 1, 0, 0]]).tolist() == [4]
    twin = clone(model)
    assert twin.get_params() == model.get_params()
    with pytest.raises(NotFittedError) as caught:
        twin.predict(rows)
    assert isinstance(caught.value, RuntimeError)


def test_reordered_columns_and_undetermined_fits_are_not_silent():
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match="same order"):
        BezierRegressor().fit(frame, pd.Series(Y)).predict(frame[list("cba")])
    with pytest.warns(ConvergenceWarning):
        assert not BezierRegressor().fit(X[:5], Y[:5]).result_.success


class ArrayLike:
    def __init__(self, data):
        self.data = data

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.data, dtype)

    def __array_function__(self, *_):
        raise TypeError("only __array__ is offered")


def test_array_likes_are_read_and_the_tags_say_that_rows_are_non_negative():
    model = BezierRegressor(2).fit(ArrayLike(X), ArrayLike(Y), ArrayLike(np.ones(len(X))))
    np.testing.assert_array_equal(model.predict(ArrayLike(X)), clone(model).fit(X, Y).predict(X))
    assert get_tags(model).input_tags.positive_only
