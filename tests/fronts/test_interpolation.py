import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial import Delaunay

from bsfnum import SimplicialMesh, estimate_gradients, hermite_interpolant, refinement_indicator
from bsfnum.geometry import to_cartesian
from bsfnum.sampling import sample


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([2, 3]))
def test_quadratics_are_exact_and_clamped_values_stay_in_range(seed, axes):
    rng = np.random.default_rng(seed)
    x, form = rng.random((70, axes)), rng.normal(size=(axes, axes))
    mesh, values = SimplicialMesh(x, Delaunay(x).simplices), (x @ form * x).sum(1)
    np.testing.assert_allclose(
        estimate_gradients(mesh, values)[..., 0], x @ (form + form.T), atol=1e-8
    )
    points = sample(mesh.space, 200, seed=0)
    at = to_cartesian(mesh.space, x, points).numpy()
    found = hermite_interpolant(mesh, values, clamp=False)(mesh.locate(at)).detach()
    np.testing.assert_allclose(found[:, 0], (at @ form * at).sum(1), atol=1e-8)
    noise = rng.normal(size=70)
    corners = noise[mesh.simplices[points.cell_ids - mesh.cell_ids[0]]]
    found = hermite_interpolant(mesh, noise)(points).detach().numpy()[:, 0]
    assert ((corners.min(1) - 1e-12 <= found) & (found <= corners.max(1) + 1e-12)).all()


def test_on_a_line_it_is_the_cubic_hermite_spline():
    x, at = np.array([0, 1, 3, 3.5]), np.linspace(0, 3.5, 30)
    mesh = SimplicialMesh(x, [[0, 1], [2, 1], [2, 3]])
    options, spline = (
        {"gradients": np.cos(x)[:, None], "clamp": False},
        CubicHermiteSpline(x, np.sin(x), np.cos(x)),
    )
    np.testing.assert_allclose(
        hermite_interpolant(mesh, np.sin(x), **options)(mesh.locate(at)).detach()[:, 0],
        spline(at),
        atol=1e-12,
    )
    gaps = spline((x[1:] + x[:-1]) / 2) - (np.sin(x[1:]) + np.sin(x[:-1])) / 2
    np.testing.assert_allclose(
        refinement_indicator(mesh, np.sin(x), **options), np.diff(x) * abs(gaps)
    )
    assert mesh.neighbors() == [[1], [0, 2], [1, 3], [2]]


@pytest.mark.parametrize(
    ("cells", "message"), [([[0, 1, 2]], "flat"), ([[0, 1, 4]], "outside"), ([[0, 1]], "shape")]
)
def test_bad_meshes(cells, message):
    with pytest.raises(ValueError, match=message):
        SimplicialMesh([[0, 0], [1, 1], [2, 2], [0, 1]], cells)


def test_a_grid_is_filled_and_its_interpolant_is_continuous():
    mesh, rng = SimplicialMesh.grid([0, 1, 3], [0, 2], [0, 1, 2, 5]), np.random.default_rng(0)
    assert mesh.volumes().sum().item() == pytest.approx(30)
    model, at = hermite_interpolant(mesh, rng.normal(size=24)), rng.random((50, 3)) * [3, 2, 0]
    sides = (model(mesh.locate(at + np.array([0, 0, z]))).detach() for z in (1 - 1e-9, 1 + 1e-9))
    np.testing.assert_allclose(*sides, atol=1e-6)
