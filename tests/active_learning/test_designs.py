import itertools

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.gaussian_process.kernels import Matern

from bsfnum import BezierModel, BezierSpace, Ensemble, Points, Samples, fit
from bsfnum.active_learning import query_by_committee, query_by_variance_reduction, query_d_optimal
from bsfnum.bezier.basis import gram
from bsfnum.bezier.smooth import layout_of
from bsfnum.sampling import grid, sample
from tests.inputs import triangulation

LINE, TRIANGLE = BezierSpace.simplex(1, 3), BezierSpace.simplex(2, 2)
STRIP = BezierSpace.glued([["a", "b", "c"], ["b", "c", "d"], ["d", "e"]], degree=2)


def mean_variance(seen, nodes):
    """Of the documented prior, with no polynomials involved."""
    kernel = Matern(0.61, nu=2.5) + 1.0
    cross = kernel(seen, nodes)
    return 2 - np.mean(
        np.sum(cross * np.linalg.solve(kernel(seen) + 1e-4 * np.eye(len(seen)), cross), 0)
    )


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([LINE, TRIANGLE]), st.integers(0, 8), st.booleans())
def test_each_pick_lowers_the_mean_variance_the_most(seed, space, known, own_region):
    pool, seen = (sample(space, k, seed=seed + k).parameters.numpy() for k in (30, 9))
    nodes = pool[:12] if own_region else sample(space, 1024, "sobol", seed=0).parameters.numpy()
    seen = seen[:known]
    picks = query_by_variance_reduction(pool, seen, 4, region=nodes if own_region else None)
    for pick in picks.indices:
        before = mean_variance(seen, nodes) if len(seen) else 2
        gains = [before - mean_variance(np.vstack([seen, row]), nodes) for row in pool]
        assert gains[pick] > 0.97 * max(gains)
        seen = np.vstack([seen, pool[pick]])


def test_a_long_batch_continues_as_a_fresh_call_would():
    pool = sample(TRIANGLE, 400, seed=0)
    picks = query_by_variance_reduction(pool, None, 150)
    rest = np.delete(np.arange(400), picks.indices[:140])
    again = query_by_variance_reduction(pool.take(rest), picks.take(slice(140)), 10)
    assert rest[again.indices].tolist() == picks.indices[140:].tolist()


def test_weightless_observations_do_not_count_and_autograd_survives():
    pool = grid(TRIANGLE, 10).parameters.requires_grad_()
    seen = sample(TRIANGLE, 10, seed=0)
    weighted = Samples(seen, np.zeros(10), weights=np.arange(10) < 5)
    picks = query_by_variance_reduction(pool, weighted, 5)
    assert torch.equal(
        picks.indices, query_by_variance_reduction(pool, seen.take(slice(5)), 5).indices
    )
    assert picks.parameters.requires_grad


def test_on_glued_cells_the_unobserved_ones_come_first():
    seen = sample(STRIP, 20, seed=0, cell_weights=[1, 0, 0])
    picks = query_by_variance_reduction(sample(STRIP, 200, seed=1), seen, 4, STRIP)
    assert set(picks.cell_ids.tolist()) == {1, 2}


@pytest.mark.parametrize("degree", [1, 3, 6, 12])
def test_d_optimal_points_on_a_line_are_the_lobatto_points(degree):
    inner = np.polynomial.Legendre.basis(degree).deriv().roots()
    picks = query_d_optimal(grid(LINE, 1000), None, degree + 1, LINE.with_degree(degree))
    expected = (np.concatenate([[-1], inner, [1]]) + 1) / 2
    np.testing.assert_allclose(picks.parameters[:, 1].sort().values, expected, atol=5e-3)


@pytest.mark.parametrize("space", [TRIANGLE, STRIP, BezierSpace.simploid((1, 1), 2)], ids=repr)
def test_d_optimal_points_of_a_quadratic_are_its_lattice(space):
    picks = query_d_optimal(grid(space, 12), [], space.n_controls, space)
    assert torch.equal(picks.parameters * 2, (picks.parameters * 2).round())
    assert fit(space, Samples(picks, np.zeros(len(picks)))).success


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_no_exchange_raises_the_determinant(seed):
    pool, seen = sample(TRIANGLE, 15, seed=seed), sample(TRIANGLE, 4, seed=seed + 1)
    basis = BezierModel(TRIANGLE, np.eye(6)).requires_grad_(False)
    picks = query_d_optimal(pool, seen, 4, TRIANGLE).indices.tolist()

    def determinant(rows):
        matrix = torch.cat([basis(seen), basis(pool.take(rows))])
        return torch.det(matrix.T @ matrix)

    for place, row in itertools.product(range(4), set(range(15)) - set(picks)):
        assert determinant([*picks[:place], row, *picks[place + 1 :]]) < 1.001 * determinant(picks)


@pytest.mark.parametrize("query", [query_by_variance_reduction, query_d_optimal])
def test_repeated_rows_and_bad_input(query):
    pool = [[1, 0], [1, 0], [0, 1], [0, 1], [1e-13, 1 - 1e-13]]
    assert sorted(query(pool, None, 5, LINE).indices.tolist()) == [0, 1, 2, 3, 4]
    for n in 0, 2.5, True, 6:
        with pytest.raises((ValueError, TypeError), match=r"^n"):
            query(pool, None, n, LINE)
    with pytest.raises(ValueError, match="observed has width 3"):
        query(pool, [[1, 0, 0]], 1, LINE)


@pytest.mark.parametrize("neural", [False, True])
def test_a_diverse_committee_batch_trades_disagreement_for_distance(neural):
    pool, random = sample(TRIANGLE, 1500, seed=0), np.random.default_rng(0)
    models = [BezierModel(TRIANGLE, random.normal(size=(6, 2))) for _ in range(4)]
    committee = Ensemble([torch.nn.Sequential(m) for m in models] if neural else models)
    scores = committee.members(pool.parameters).var(0).mean(1)
    expected = [int(scores.argmax())]
    for _ in range(5):
        distances = torch.cdist(pool.parameters, pool.parameters[expected]).min(1).values
        expected.append(int((scores * distances**2).argmax()))
    picks = query_by_committee(committee, pool.parameters, 6, diverse=True)
    assert picks.indices.tolist() == expected


def test_a_diverse_batch_spreads_out_even_if_the_members_agree():
    committee = Ensemble([BezierModel(LINE, np.zeros(4))] * 2)
    pool = Points.concatenate([grid(LINE, 2)] * 2)
    assert query_by_committee(committee, pool, 6, diverse=True).indices.tolist() == [
        0,
        2,
        1,
        3,
        4,
        5,
    ]


@pytest.mark.parametrize("own_region", [False, True])
def test_on_a_mesh_each_pick_lowers_the_mean_variance_the_most(own_region):
    space = triangulation(12, 3)[0]
    pool, seen = sample(space, 60, seed=0), sample(space, 15, seed=1)
    rows, known = (space.basis(each).to_dense().numpy() for each in (pool, seen))
    controls = scipy.sparse.eye_array(space.n_controls, format="csr")
    prior = layout_of(space).usual_kernel(controls).between(controls, controls)
    moments = rows[:20].T @ rows[:20] if own_region else gram(space)

    def explained(design):
        cross = design @ prior
        return np.trace(
            cross
            @ moments
            @ np.linalg.solve(cross @ design.T + 1e-4 * np.eye(len(design)), cross).T
        )

    region = pool.take(slice(20)) if own_region else None
    for pick in query_by_variance_reduction(pool, seen, 8, space, region=region).indices:
        gains = [explained(np.vstack([known, row])) - explained(known) for row in rows]
        assert gains[pick] > (1 - 1e-5) * max(gains)
        known = np.vstack([known, rows[pick]])
