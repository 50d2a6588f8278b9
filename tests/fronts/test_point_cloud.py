import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from bsfnum import (
    BezierModel,
    BezierSpace,
    ConvergenceWarning,
    FixedControls,
    fit_point_cloud,
    fit_skeleton,
)
from bsfnum.plotting import plot_pareto_front
from bsfnum.sampling import grid, sample

TRIANGLE, LINE = BezierSpace.simplex(2, 3), BezierSpace.simplex(1, 3)
both = pytest.mark.parametrize("fitter", [fit_point_cloud, fit_skeleton])


def sphere(count, objectives=3, seed=0):
    rows = np.abs(np.random.default_rng(seed).normal(size=(count, objectives)))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def surface(model):
    return model(sample(model.space, 4096, "sobol", seed=0)).detach().numpy()


def from_sphere(points):
    return np.linalg.norm(
        points - points.clip(0) / np.linalg.norm(points.clip(0), axis=1)[:, None], axis=1
    )


@both
@pytest.mark.parametrize(("objectives", "count"), [(2, 50), (3, 150), (3, 3000), (5, 400)])
def test_a_sphere_is_covered_and_not_overrun(fitter, objectives, count):
    result = fitter(values := sphere(count, objectives), degree=3).require_success()
    assert result.model.space == BezierSpace.simplex(objectives - 1, 3)
    assert from_sphere(surface(result.model)).mean() < 0.012
    assert result.distances.mean() < 0.02
    gaps = (result.model(result.parameters).detach().numpy() - values) / np.ptp(values, axis=0)
    np.testing.assert_allclose(result.distances, np.linalg.norm(gaps, axis=1), atol=1e-9)
    assert (np.diff(result.objective_history) <= 1e-12).all()


@both
def test_a_polynomial_front_is_found_with_its_weights(fitter):
    weights = grid(TRIANGLE, 12).parameters
    result = fitter((weights[:, None] - torch.eye(3)).square().sum(2))
    assert (result.status, result.model.space.degree) == ("converged", 2)
    torch.testing.assert_close(result.parameters, weights, atol=0.02, rtol=0)
    assert result.distances.max() < 1e-3


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_coordinates_are_those_of_the_nearest_points(seed):
    values = sphere(60, seed=seed) + np.random.default_rng(seed).normal(0, 0.03, (60, 3))
    result = fit_point_cloud(TRIANGLE, values, keep_dominated=True)
    dense, unit = result.model(grid(TRIANGLE, 150)).detach().numpy(), np.ptp(values, axis=0)
    assert (result.distances.numpy() <= KDTree(dense / unit).query(values / unit)[0] + 1e-9).all()


@both
@pytest.mark.parametrize("scales", [(1e160, 1e-170, 3), (-1, 1, -1e6), (-1, -1, -1)])
def test_units_directions_repeats_and_dominated_points_do_no_harm(fitter, scales):
    front = sphere(120)
    behind = front[:60] + np.random.default_rng(1).uniform(0.15, 0.5, (60, 3))
    values = np.vstack([front, behind, front[[0] * 300], [[-1e-9, 0.5, 900]]]) * scales
    result = fitter(TRIANGLE, values).require_success()
    assert result.maximize == tuple(np.flatnonzero(np.array(scales) < 0))
    assert result.kept.tolist() == [True] * 120 + [False] * 60 + [True] * 300 + [False]
    assert from_sphere(surface(result.model) / scales).mean() < 0.012


def test_noise_does_not_pull_the_front_towards_the_ideal_point():
    values = sphere(400, 2) + np.random.default_rng(1).normal(0, 0.05, (400, 2))
    radii = np.linalg.norm(surface(fit_point_cloud(values).model), axis=1)
    assert abs(radii.mean() - 1) < 0.01


def test_directions_that_are_not_evident_are_asked_for():
    values = sphere(300, 2) * [1, -1] + np.random.default_rng(1).normal(0, 0.02, (300, 2))
    frame = pd.DataFrame(values, columns=["cost", "yield"])
    with pytest.raises(ValueError, match="maximize="):
        fit_point_cloud(frame)
    assert fit_point_cloud(frame, maximize=["yield"]).kept.float().mean() > 0.98


@both
def test_a_degenerate_front_is_a_curve(fitter):
    values = sphere(100, 2)[:, [0, 0, 1]] * [0.5**0.5, 0.5**0.5, 1]
    result = fitter(TRIANGLE, values)
    assert (result.success, result.status) == (True, "degenerate")
    assert from_sphere(surface(result.model)).max() < 0.01
    assert fit_point_cloud(values).model.space.width == 2


@both
def test_failures_say_what_they_are(fitter):
    x = np.concatenate([np.linspace(0, 0.3, 40), np.linspace(0.6, 1, 40)])
    for space, values, options, status in [
        (LINE, np.column_stack([x, 1 - x**2]), {}, "disconnected"),
        (BezierSpace.simplex(1, 9), sphere(6, 2), {}, "rank_deficient"),
        (LINE, [[1, 2]] * 5, {}, "rank_deficient"),
        (TRIANGLE, sphere(99), {"max_iter": 1}, "iteration_limit"),
    ]:
        with pytest.warns(ConvergenceWarning):
            result = fitter(space, values, **options)
        assert (result.success, result.status) == (False, status)


def test_fixed_controls_and_any_embedding():
    truth = BezierModel(LINE, [[0, 0, 0], [1, 2, 0], [2, -2, 1], [3, 0, 0.3]])
    values, fixed = truth(grid(LINE, 60)), FixedControls({0: [0, 0, 0], 3: [3, 0, 0.3]})
    initial = BezierModel(LINE, truth.coefficients + 0.1)
    result = fit_point_cloud(LINE, values, initial=initial, fixed=fixed)
    assert torch.equal(result.model.coefficients[[0, 3]], truth.coefficients[[0, 3]])
    assert result.distances.max() < 2e-3


def test_a_skeleton_keeps_each_face_s_own_fit():
    flat = TRIANGLE.shapes[0].indices / 3
    truth, faces = BezierModel(TRIANGLE, flat + 0.1 * np.sin(np.arange(30).reshape(10, 3))), {}
    points = grid(TRIANGLE, 20).parameters
    for face in itertools.chain(*(itertools.combinations(range(3), k) for k in (1, 2, 3))):
        faces[face] = truth(points[points[:, face].sum(1) > 1 - 1e-9])
    result = fit_skeleton(TRIANGLE, faces[0, 1, 2], face_values=faces).require_success()
    assert result.distances.max() < 5e-3
    assert torch.equal(
        result.faces[0, 2].model.coefficients, result.model.coefficients[[0, 2, 5, 9]]
    )
    with pytest.raises(ValueError, match=r"lacks the face \(1,\)"):
        fit_skeleton(TRIANGLE, faces[0, 1, 2], face_values={(0,): faces[0,]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TRIANGLE, [[0, 1, np.nan]]), "row 0"),
        ((BezierSpace.simploid([1, 1], 2), sphere(9)), "one simplex"),
        (([1, 2, 3],), "2 to 12 objectives"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_point_cloud(*arguments)


def test_a_plot_frames_the_surface_and_not_a_wild_net():
    wild = (
        0.4
        + 0.1 * (-1.0) ** np.arange(21) * np.array([*map(math.comb, [20] * 21, range(21))]) ** 0.9
    )
    model = BezierModel(BezierSpace.simplex(1, 20), np.column_stack([np.linspace(0, 1, 21), wild]))
    drawn = surface(model)[:, 1]
    assert (
        np.ptp(plot_pareto_front(model, resolution=400).get_ylim())
        < 3 * np.ptp(drawn)
        < np.ptp(wild) / 10
    )
