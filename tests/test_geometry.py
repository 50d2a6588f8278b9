import itertools

import numpy as np
import pytest
import torch
from scipy.spatial import Delaunay

from bsfnum import BezierSpace, Points
from bsfnum.geometry import locate, to_cartesian
from bsfnum.sampling import sample


@pytest.mark.parametrize("axes", [2, 3])
def test_locate_agrees_with_qhull_in_any_units(axes):
    rng = np.random.default_rng(0)
    mesh, positions = Delaunay(rng.random((200, axes))), rng.random((3000, axes))
    positions = positions[mesh.find_simplex(positions) >= 0]
    space, units = BezierSpace.glued(mesh.simplices, degree=2), np.array([1e3, 1e-6, 1])[:axes]
    points = locate(space, mesh.points * units, positions * units)
    assert np.array_equal(points.cell_ids, mesh.find_simplex(positions))
    np.testing.assert_allclose(to_cartesian(space, mesh.points, points), positions, atol=1e-12)


def test_boundary_points_in_a_gridded_mesh_with_flat_cells():
    corners = np.array(list(itertools.product([0, 0.1, 0.3], repeat=3)))
    space = BezierSpace.glued(Delaunay(corners).simplices, degree=1)
    positions = np.array(list(itertools.product([0, 0.05, 0.1, 0.3], repeat=3)), np.float32)
    back = to_cartesian(space, corners, locate(space, corners, positions))
    np.testing.assert_allclose(back, positions, atol=1e-7)


def test_named_vertices_on_a_line():
    space, at = (
        BezierSpace.glued([["mid", "cold"], ["mid", "hot"]], 2),
        {"cold": 0, "mid": 20, "hot": 100},
    )
    points = locate(space, at, [5, 40])
    assert points.cell_ids.tolist() == [0, 1]
    np.testing.assert_allclose(points.parameters, [[0.25, 0.75], [0.75, 0.25]])
    assert to_cartesian(space, at, Points.from_cells(space, {"hot": [[1]]})).tolist() == [[100]]


def test_a_square_maps_bilinearly():
    space = BezierSpace.glued([[[0, 1], [2, 3]]], degree=2)
    corners, points = [[0, 0], [0, 1], [1, 0], [1, 1]], sample(space, 9, seed=0)
    torch.testing.assert_close(to_cartesian(space, corners, points), points.parameters[:, [1, 3]])
    with pytest.raises(ValueError, match="all 2-simplices"):
        locate(space, corners, [[0, 0]])


@pytest.mark.parametrize(
    ("vertices", "positions", "message"),
    [
        ([[0, 0], [1, 0], [0, 1]], [[0.1, 0.1], [0.6, 0.6]], "row 1 lies outside"),
        ([[0, 0], [1, 0], [0, 1]], [[np.nan, 0]], "positions row 0 holds NaN"),
        ([[0, 0], [1, 0], [0, 1]], [[0, 0, 0]], "width 3"),
        ([[0, 0], [1, 0]], [[0, 0]], "not all rows"),
        ({0: [0, 0], 1: [1, 0]}, [[0, 0]], "label 2"),
        ([[0, 0], [1, 1], [2, 2]], [[0, 0]], "flat"),
    ],
)
def test_bad_input(vertices, positions, message):
    with pytest.raises(ValueError, match=message):
        locate(BezierSpace.glued([[0, 1, 2]], degree=1), vertices, positions)
