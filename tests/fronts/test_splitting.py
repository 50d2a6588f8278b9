import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bsfnum import BezierModel, BezierSpace, Samples
from bsfnum.sampling import grid, sample
from bsfnum.splitting import EdgeSplit, LongestEdge, ResidualSplit, subdivide

CASES = [
    (BezierSpace.simplex(3, 5), 0, 3, 1, 0),
    (BezierSpace.simplex(1, 0), 0, 0, 1, 0),
    (BezierSpace.simploid([1, 2], [2, 4]), 0, 0, 2, 1),
    (BezierSpace.glued([[[0, 1], [2, 3]], [2, 3, 4]], 3), 1, 1, 2, 0),
]


@given(st.sampled_from(CASES), st.floats(0.01, 0.99))
def test_the_parts_are_the_same_function_and_share_the_cell(case, fraction):
    space, cell, i, j, factor = case
    model = BezierModel(space, np.random.default_rng(0).normal(size=(space.n_controls, 2)))
    result, points = (
        subdivide(model, cell=cell, policy=EdgeSplit(i, j, fraction, factor)),
        sample(space, 40, seed=0),
    )
    counts = 0
    for part, mapping in zip(result.models, result.maps, strict=True):
        own, inside = mapping.from_parent(points)
        torch.testing.assert_close(part(own), model(points)[inside])
        torch.testing.assert_close(mapping.to_parent(own).parameters, points.parameters[inside])
        counts = counts + inside
    assert torch.equal(counts, (points.cell_ids == cell).long())


def test_each_policy_finds_its_cut():
    model = BezierModel(BezierSpace.simplex(2, 1), [[0, 0], [1, 0], [0, 5]])
    parts = subdivide(model, policy=LongestEdge(0.25))
    assert parts.models[0].coefficients.tolist() == [[0, 0], [1, 0], [0.75, 1.25]]
    line = BezierModel(BezierSpace.simplex(1, 1), [0, 0])
    points = grid(line.space, 100)
    samples = Samples(points, (points.parameters[:, 1] > 0.15).double())
    assert subdivide(line, policy=ResidualSplit(samples)).maps[0].split == EdgeSplit(0, 1, 0.1)
    with pytest.raises(ValueError, match="not an edge"):
        subdivide(line, policy=EdgeSplit(0, 2))
