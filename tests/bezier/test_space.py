import itertools

import numpy as np
import pytest
import torch

from bsfnum import BezierSpace, Points
from tests import oracles


@pytest.mark.parametrize(
    ("dimensions", "degrees"), [((0,), (3,)), ((2,), (0,)), ((3,), (3,)), ((2, 1), (2, 3))]
)
def test_controls_descend_and_neighbours_are_one_step_apart(dimensions, degrees):
    space = BezierSpace.simploid(dimensions, degree=degrees)
    indices = oracles.multi_indices(dimensions, degrees)
    assert [space.control_index(index) for index in indices] == list(range(space.n_controls))
    neighbours = [
        [i, j]
        for i, j in itertools.combinations(range(len(indices)), 2)
        if np.abs(np.subtract(indices[i], indices[j])).sum() == 2
    ]
    assert space.adjacency().tolist() == neighbours


def test_equal_sizes_do_not_make_spaces_compatible():
    assert BezierSpace.simplex(2, degree=3) == BezierSpace.simploid([2], degree=[3])
    assert BezierSpace.simploid((1, 1), (2, 3)) != BezierSpace.simploid((1, 1), (3, 2))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: BezierSpace.simplex(-1, degree=2), ValueError, "dimension"),
        (lambda: BezierSpace.simplex(2, degree=2.5), TypeError, "degree"),
        (lambda: BezierSpace.simploid((), degree=2), ValueError, "dimensions"),
        (lambda: BezierSpace.simploid((2, 1), degree=(1, 2, 3)), ValueError, "3 entries for 2"),
        (lambda: BezierSpace.simplex(30, degree=30), ValueError, "too large for memory"),
        (lambda: BezierSpace.simplex(10**9, degree=10**9), ValueError, "too large for memory"),
        (lambda: BezierSpace.simplex(1, degree=5000), ValueError, "too large for float64"),
    ],
)
def test_bad_spaces(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_rows_within_the_tolerance_pass():
    space = BezierSpace.simplex(2, degree=1)
    space.validate(torch.tensor([[0.7, 0.2, 0.1]], dtype=torch.float32))
    space.validate([[0.333333] * 3, [0.7, 0.3, -1e-17]])
    with pytest.raises(ValueError, match=r"row 0 sums to 0\.999998"):
        space.validate([[0.333333, 0.333333, 0.333332]])


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([[1, 0, 1, 0], [0.5, 0.6, 0.5, 0.4]], r"row 1 has factors that sum to 1\.1, 0\.9"),
        ([[1.5, -0.5, 1, 0]], r"row 0 has the negative coordinate -0\.5"),
        ([[1, 0, 1, 0], [np.nan, 0, 1, 0]], "row 1 holds NaN"),
        ([[1, 0]], "width 2.*needs width 4"),
        (Points([[1, 0, 1, 0]] * 2, [0, 1]), "row 1 has cell ID 1"),
    ],
)
def test_rows_outside_are_named(points, message):
    with pytest.raises(ValueError, match=message):
        BezierSpace.simploid((1, 1), degree=1).validate(points)
