import itertools
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import BezierModel, BezierSpace, Ensemble, FixedControls, Points, Samples, fit
from bsfnum.active_learning import farthest_points, query_by_committee
from bsfnum.geometry import to_cartesian
from bsfnum.sampling import grid, sample
from tests import oracles
from tests.inputs import MIXED_CELLS, random_committee, random_model, triangulation

SPACE = BezierSpace.glued(MIXED_CELLS, degree=3)


def shuffled(cell, rng):
    """The same cell, with its factors and their vertices in another order."""
    cell = np.transpose(cell, rng.permutation(np.ndim(cell)))
    return cell[np.ix_(*map(rng.permutation, cell.shape))].tolist()


def coordinates(cell, weights):
    """A cell's row for the point with these vertex weights: each factor sums its slices."""
    table = np.vectorize(lambda label: weights.get(label, 0.0), otypes=[float])(cell)
    axes = range(table.ndim)
    return np.concatenate([table.sum(tuple(set(axes) - {axis})) for axis in axes])


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 4))
def test_models_are_continuous_across_every_face(seed, degree):
    rng = np.random.default_rng(seed)
    cells = [
        shuffled(cell, rng) for cell in [*MIXED_CELLS, [[[4, 7], [3, 6]], [[12, 13], [14, 15]]]]
    ]
    space = BezierSpace.glued(cells, degree=degree)
    model = random_model(space, seed=seed)
    for face in range(space.n_cells):
        labels = np.array(shuffled(space.vertices(face), rng))
        factors = [rng.dirichlet(np.ones(size)) for size in labels.shape]
        weights = dict(zip(labels.flat, map(np.prod, itertools.product(*factors)), strict=True))
        holders = [k for k, cell in enumerate(cells) if weights.keys() <= set(np.ravel(cell))]
        views = [(k, [coordinates(cells[k], weights)]) for k in holders]
        points = Points.from_cells(space, [(labels, [np.concatenate(factors)]), *views])
        assert points.cell_ids.tolist() == [face, *holders]
        values = model(points)
        assert (values - values[0]).abs().max() < 1e-12


def test_counts_follow_from_the_faces():
    space, _ = triangulation(40, degree=4)
    edges = 40 + space.n_given - 1  # Euler's formula
    assert space.n_cells == space.n_given + edges + 40
    assert space.n_controls == 40 + 3 * edges + 3 * space.n_given
    assert len(space.adjacency()) == 4 * edges + 18 * space.n_given


def test_one_glued_cell_is_the_plain_space():
    glued, plain = (
        BezierSpace.glued([[[0, 1], [2, 3], [4, 5]]], (2, 3)),
        BezierSpace.simploid((2, 1), (2, 3)),
    )
    points = sample(plain, 20, seed=0)
    assert torch.equal(random_model(glued)(points), random_model(plain)(points))


def test_ids_and_labels():
    space = BezierSpace.glued([["b", "a", "c"], ["c", "d", "b"], ["c", "a"]], degree=2)
    assert [space.cell_id(cell) for cell in (["a", "b", "c"], {"b", "c", "d"}, ("a", "c"))] == [
        0,
        1,
        2,
    ]
    assert space.main_cells.tolist() == [0, 1]
    names = ["".join(space.vertices(cell)) for cell in range(space.n_cells)]
    assert names == ["bac", "cdb", "ca", "ab", "bc", "cd", "bd", "b", "a", "c", "d"]
    assert space.cell_id("d") == 10
    assert space.with_degree(5).vertices(4) == pickle.loads(pickle.dumps(space)).vertices(4)
    assert space.control_index((2, 0), cell=["c", "b"]) == space.control_index((0, 0, 2))
    with pytest.raises(ValueError, match=r"no cell or face .* \['a', 'd'\]"):
        space.cell_id(["a", "d"])
    with pytest.raises(ValueError, match="no vertex labels"):
        BezierSpace.simplex(2, degree=1).cell_id([0, 1])


def test_cells_as_users_have_them():
    cells = np.array([[0, 1, 2], [2, 1, 3]])
    for form in cells.astype(np.int32), cells.astype(float), torch.tensor(cells), map(tuple, cells):
        assert BezierSpace.glued(form, degree=2) == BezierSpace.glued(cells.tolist(), degree=2)


@pytest.mark.parametrize(
    ("cells", "degree", "message"),
    [
        ([[0, 1, 1]], 2, "cell 0 repeats a vertex"),
        ([[0, 1, 2], [3, 4], [2, 1, 0]], 2, "cells 0 and 2 .* same vertices"),
        ([[[0, 1], [2, 3]], [0, 1, 2, 3]], 2, "same vertices"),
        ([[[0, 1], [2, 3]], [0, 3, 4]], 2, "cells 0 and 1 .* 0 and 3 span a different face"),
        ([[[0, 1], [2, 3], [4, 5]], [[0, 1], [3, 2], [6, 7]]], 2, "different face"),
        ([[[0, 1], [2, 3]], [[2, 4], [3, 5]]], (2, 3), "from 2 to 3 has degree 2 in one and 3"),
        ([[0, 1], [[1, 2], [3, 4]]], (2, 3), "2 entries for 1"),
        ([[0, 1]], 0, "at least 1"),
        ([[0, 1], [[1, 2], [3]]], 2, "cell 1 must be .* rectangular"),
        ([[0, 0.5]], 2, "all integers or all strings"),
        ([[0, 1], ["1", "2"]], 2, "all integers or all strings"),
        ([0, 1, 2], 2, "list each cell's vertices"),
        ([], 2, "at least one cell"),
        ([range(40)], 1, "too large"),
        ([range(k, k + 6) for k in range(400)], 30, "too large"),
    ],
)
def test_inconsistent_gluing_is_refused(cells, degree, message):
    with pytest.raises(ValueError, match=message):
        BezierSpace.glued(cells, degree=degree)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Points.from_cells(SPACE, [([0, 1], [[1, 0, 0]])]), "width 3, but need 2"),
        (lambda: Points.from_cells(SPACE, [([1, 2, 3, 4], [[1, 0, 0, 0]])]), "not an arrangement"),
        (lambda: Points.from_cells(SPACE, [([[1, 2], [4, 3]], [[1, 0, 1, 0]])]), "arrangement"),
        (lambda: Points.from_cells(SPACE, {0: [[30, 30, 40]]}), "from_amounts"),
        (lambda: Points.from_cells(SPACE, [(999, [[1]])]), "cell 999 is not among"),
        (lambda: Samples.from_cells(SPACE, [(0, [[1, 0, 0]])]), r"\(cell, rows, values\)"),
        (lambda: SPACE.validate(Points([[1, 0, 0, 1, 0]], 0)), "pad the rest with zeros"),
    ],
)
def test_bad_points(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_face_keeps_its_id_through_sampling_fitting_and_selection():
    edge, truth = SPACE.cell_id([2, 1]), random_model(SPACE)
    pool = sample(SPACE, 50, seed=0, cell_weights={(1, 2): 1})
    assert set(pool.cell_ids.tolist()) == {edge}
    assert not pool.parameters[:, 2:].any()
    inside = sample(SPACE, 900, seed=1)
    assert farthest_points(Points.concatenate([inside, pool]), inside).cell_ids.tolist() == [edge]
    assert query_by_committee(random_committee(SPACE), pool, 2).cell_ids.tolist() == [edge] * 2
    points = Points.concatenate([pool, inside])
    fitted = fit(SPACE, Samples(points, truth(points))).require_success().model
    torch.testing.assert_close(fitted.coefficients, truth.coefficients, rtol=0, atol=1e-10)


def test_samples_and_fixed_controls_from_cells():
    space = BezierSpace.glued([["a", "b"], ["c", "b"]], degree=1)
    samples = Samples.from_cells(space, [("b", [[1]], [5]), (["b", "c"], [[0.75, 0.25]], [6])])
    fixed = FixedControls({space.control_index([1], cell="a"): 2})
    assert fit(space, samples, fixed=fixed).model.coefficients[:, 0].tolist() == pytest.approx(
        [2, 5, 9]
    )


def test_cell_weights_set_the_odds():
    for weights, odds in (None, [1] * 6), ([3, 0, 1, 0, 0, 4], [3, 0, 1, 0, 0, 4]):
        points = sample(SPACE, 4096, "sobol", seed=0, cell_weights=weights)
        SPACE.validate(points)
        np.testing.assert_allclose(
            np.bincount(points.cell_ids), np.divide(odds, sum(odds)) * 4096, atol=2
        )
    for weights in [1, 2], {0: -1}, {0: 0}, {0: np.nan}:
        with pytest.raises(ValueError, match="cell_weights must"):
            sample(SPACE, 3, cell_weights=weights)


def test_grid_lists_each_shared_point_once():
    space = BezierSpace.glued([[0, 1, 2], [3, 2, 1]], degree=1)
    positions = to_cartesian(space, [[0, 0], [4, 0], [0, 4], [4, 4]], grid(space, 4))
    assert sorted(map(tuple, positions.tolist())) == list(itertools.product(range(5), repeat=2))
    assert grid(space, 4, cells=[[1, 2]]).cell_ids.tolist() == [space.cell_id([1, 2])] * 5


def test_derivatives_and_batch_independence():
    space = BezierSpace.glued([[0, 1, 2], [2, 3]], degree=2)
    model, points = random_model(space, 1), grid(space, 2)

    def predict(rows, coefficients):
        state = {"coefficients": coefficients}
        return torch.func.functional_call(model, state, Points(rows, points.cell_ids))

    inputs = points.parameters.clone().requires_grad_(), model.coefficients
    assert torch.autograd.gradcheck(predict, inputs)
    assert torch.autograd.gradgradcheck(predict, inputs)
    model, points = random_model(SPACE), sample(SPACE, 300, seed=0)
    assert torch.equal(torch.cat([model(points.take([k])) for k in range(300)]), model(points))


def test_both_rules_are_exact_over_many_cells():
    space, _ = triangulation(30, degree=2)
    pool, seen = sample(space, 400, seed=0), sample(space, 120, seed=1)
    expected = oracles.farthest(
        pool.parameters, seen.parameters, 40, pool.cell_ids.tolist(), seen.cell_ids.tolist()
    )
    assert farthest_points(pool, seen, 40).indices.tolist() == expected
    committee = random_committee(space)
    expected = oracles.committee(committee.members(pool).detach(), 40)
    assert query_by_committee(committee, pool, 40).indices.tolist() == expected


@pytest.mark.parametrize("other", [[[0, 1], [2, 1]], [[2, 1], [1, 0]], [[5, 6], [6, 7]]])
def test_other_gluings_or_labels_are_not_compatible(other):
    spaces = (BezierSpace.glued(cells, degree=1) for cells in ([[0, 1], [1, 2]], other))
    with pytest.raises(ValueError, match="not compatible"):
        Ensemble(BezierModel(space, [1, 2, 3]) for space in spaces)


def test_the_cell_of_plain_rows_is_not_guessed():
    rows, committee = sample(SPACE, 3, seed=0).parameters, random_committee(SPACE)
    for call in committee, lambda rows: query_by_committee(committee, rows):
        with pytest.raises(TypeError, match="several cells"):
            call(rows)
