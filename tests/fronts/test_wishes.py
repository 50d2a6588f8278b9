import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import BezierModel, BezierSpace, find_minimum, fit_point_cloud, project
from bsfnum.sampling import grid

SPACES = [
    BezierSpace.simplex(1, 9),
    BezierSpace.simplex(2, 5),
    BezierSpace.simplex(3, 3),
    BezierSpace.simploid([1, 1, 1], [4, 0, 3]),
    BezierSpace.glued([[0, 1, 2], [[1, 2], [3, 4]], [4, 5]], 3),
]
PLANE = BezierModel(BezierSpace.simplex(2, 1), np.eye(3))


@settings(max_examples=25)
@given(st.sampled_from(SPACES), st.integers(0, 10**6), st.booleans())
def test_no_point_of_a_grid_beats_a_proved_optimum(space, seed, limited):
    rng = np.random.default_rng(seed)
    model, wish = BezierModel(space, rng.normal(size=(space.n_controls, 3))), rng.normal(size=3)
    values = model(grid(space, 40)).detach().numpy()
    limit = np.median(values[:, 1]) if limited else np.inf
    values, limits = values[values[:, 1] <= limit], {1: (None, limit)}
    for found, least in [
        (find_minimum(model, 0, limits), values[:, 0].min()),
        (project(model, wish, limits, scales=[1] * 3), np.linalg.norm(values - wish, axis=1).min()),
    ]:
        assert found.status == "optimal"
        assert found.lower_bound <= found.objective <= least + 1e-4
        assert found.lower_bound <= least + 1e-9
        assert found.values[1] <= limit + 1e-8


def test_a_narrow_well_is_not_missed():
    space = BezierSpace.simplex(3, 12)
    controls = 0.01 * space.shapes[0].indices[:, 0] / 12
    controls[0] = -0.001
    found = find_minimum(BezierModel(space, controls))
    assert (found.status, found.point.parameters.tolist()) == ("optimal", [[1, 0, 0, 0]])


@pytest.mark.parametrize("scale", [1, 1e160, 1e-170])
def test_closed_forms_in_any_units(scale):
    model = BezierModel(PLANE.space, scale * np.eye(3))
    found = project(model, np.array([0.9, 0.5, -0.3]) * scale, scales=[scale] * 3)
    np.testing.assert_allclose(found.point.parameters, [[0.7, 0.3, 0]], atol=1e-6)
    assert found.objective == pytest.approx(0.17**0.5)
    found = find_minimum(model, [-2, -1, 0], {0: (None, 0.25 * scale), 2: (0.125 * scale, None)})
    np.testing.assert_allclose(found.values / scale, [0.25, 0.625, 0.125], atol=1e-6)
    assert found.objective / scale == pytest.approx(-1.125)
    assert project(model, [None, 0.3 * scale, None]).values[1] / scale == pytest.approx(0.3)


def test_any_function_is_searched_but_not_proved():
    found = find_minimum(PLANE, lambda y: -y.log() @ torch.tensor([1, 2, 5.0]).double())
    assert (found.status, found.lower_bound) == ("best_found", -np.inf)
    np.testing.assert_allclose(found.values, [0.125, 0.25, 0.625], atol=1e-5)


def test_impossible_limits_are_proved_so():
    found = find_minimum(PLANE, 0, {0: (0.6, None), 1: (0.5, None)})
    assert (found.success, found.status) == (False, "infeasible")
    with pytest.raises(ValueError, match="has 3 output"):
        find_minimum(PLANE, 0, {3: (0, 1)})


def test_wishes_go_by_name():
    model = fit_point_cloud(pd.DataFrame([[1, 9], [2, 4], [8, 1]], columns=["cost", "mass"])).model
    found = project(model, pd.Series({"mass": 4, "cost": 2}))
    np.testing.assert_allclose(found.values, [2, 4], atol=0.05)
    with pytest.raises(ValueError, match="only numbers"):
        project(PLANE, pd.Series({"a": 1, "b": 0, "c": 0}))
