import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given, settings

from bsfnum import BezierModel, BezierSpace, Ensemble, Points
from bsfnum.active_learning import committee_indices, query_by_committee
from bsfnum.sampling import grid, sample
from tests import oracles
from tests.inputs import LARGEST, committee_problems, hard_cases, line, random_committee

SPACE = BezierSpace.simplex(2, degree=3)
BASE = np.random.default_rng(0).normal(size=(10, 2))
COMMITTEES = {
    "random": [BASE, BASE[::-1], BASE**2],
    "agreeing": [BASE] * 3,
    "agreeing but for rounding": [BASE, np.nextafter(BASE, 9), np.nextafter(BASE, -9)],
    "a constant apart": [BASE, BASE + 1, BASE + 3],
    "symmetric": [np.eye(10)[corner] for corner in (0, 6, 9)],
    "huge": [BASE * 1e300, BASE * -1e299],
    "subnormal": [BASE * 1e-321, BASE * 3e-321],
}


@pytest.mark.filterwarnings("ignore:a committee of one")
def test_hard_cases(shared):
    for case in hard_cases(shared, "committee"):
        picks = committee_indices(case["predictions"], case["n"])
        assert picks.tolist() == case["expected"], case["name"]


@settings(max_examples=500)
@given(committee_problems())
def test_picks_are_those_of_rational_arithmetic(problem):
    assert committee_indices(*problem).tolist() == oracles.committee(*problem)


@pytest.mark.parametrize("name", COMMITTEES)
@pytest.mark.parametrize("n", [1, 17, 120])
def test_picks_are_the_exact_ranking_of_members(name, n):
    committee = Ensemble(BezierModel(SPACE, each) for each in COMMITTEES[name])
    pool = grid(SPACE, 14)
    expected = oracles.committee(committee.members(pool).detach(), n)
    assert query_by_committee(committee, pool, n).indices.tolist() == expected


def test_float32_committee_is_ranked_on_its_float32_predictions():
    committee = Ensemble(BezierModel(SPACE, each) for each in COMMITTEES["a constant apart"])
    pool = sample(SPACE, 200, seed=0).to(dtype=torch.float32)
    predictions = committee.float().members(pool).detach()
    assert predictions.dtype == torch.float32
    assert query_by_committee(committee, pool, 9).indices.tolist() == oracles.committee(
        predictions, 9
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_large_pool_of_ties_across_slices(dtype):
    predictions = np.random.default_rng(0).integers(3, size=(4, 150_000, 2))
    scores = (4 * (predictions**2).sum(0) - predictions.sum(0) ** 2).sum(1)
    picks = committee_indices(predictions.astype(dtype), 3000)
    assert np.array_equal(picks, np.argsort(-scores, kind="stable")[:3000])


def test_ties_that_differ_hundreds_of_bits_down():
    predictions = np.zeros((2, 40, 2))
    predictions[1, :, 0] = np.repeat([1, 2], 20)
    predictions[1, :, 1] = np.random.default_rng(0).integers(5, size=40) * 1e-200
    for n in 1, 25, 40:
        assert committee_indices(predictions, n).tolist() == oracles.committee(predictions, n)


def test_layouts_and_one_output():
    predictions = np.random.default_rng(0).normal(size=(3, 50, 2))
    expected = oracles.committee(predictions, 6)
    for form in (
        predictions.tolist(),
        np.asfortranarray(predictions),
        list(torch.tensor(predictions)),
    ):
        assert committee_indices(form, 6).tolist() == expected
    one = predictions[..., :1]
    assert committee_indices(one[..., 0], 6).tolist() == oracles.committee(one, 6)


def test_picks_keep_their_autograd_link():
    space, x = BezierSpace.simplex(1, degree=1), torch.tensor([0.1, 0.9, 0.5], requires_grad=True)
    committee = Ensemble([BezierModel(space, [0, 1]), BezierModel(space, [0, 2])])
    picks = query_by_committee(committee, Points(torch.stack([1 - x, x], 1)), n=2)
    picks.parameters[:, 1].sum().backward()
    assert x.grad.tolist() == [0, 1, 1]
    assert picks.indices.tolist() == [1, 2]


def test_one_member_warns_and_ties():
    with pytest.warns(UserWarning, match="one member"):
        picks = query_by_committee(random_committee(SPACE, members=1), grid(SPACE, 3), n=3)
    assert picks.indices.tolist() == [0, 1, 2]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("members", [0, 2, slice(None)])
def test_nonfinite_predictions_are_refused(value, members):
    predictions = np.ones((3, 40, 2))
    predictions[members, 33, 1] = value
    with pytest.raises(ValueError, match="row 33 hold NaN or infinity"):
        committee_indices(predictions, 1)


def test_overflowing_members_are_refused():
    space = BezierSpace.simplex(1, degree=1)
    committee = Ensemble([BezierModel(space, [LARGEST, LARGEST])] * 2)
    with pytest.raises(ValueError, match="row 1 hold NaN or infinity"):
        query_by_committee(committee, [[1, 0], [0.5, 0.5000005]])


def test_bad_input():
    committee, pool = random_committee(SPACE), grid(SPACE, 2)
    for n, error in (0, ValueError), (7, ValueError), (2.5, TypeError), (True, TypeError):
        with pytest.raises(error, match=r"^n[ =]"):
            query_by_committee(committee, pool, n)
    with pytest.raises(ValueError, match="candidates has width 2"):
        query_by_committee(committee, line([0, 1]))
    with pytest.raises(ValueError, match=r"candidates row 0 sums to 100, .*from_amounts"):
        query_by_committee(committee, pool.parameters * 100)
    with pytest.raises(TypeError, match="committee must be"):
        query_by_committee(list(committee.models), pool)
    with pytest.raises(ValueError, match=r"\(members, candidates, outputs\)"):
        committee_indices([1.0, 2.0], 1)


@pytest.mark.parametrize("name", ["random", "agreeing", "a constant apart"])
def test_a_million_candidates_take_under_100_mb(name):
    space = BezierSpace.simplex(3, degree=2)
    committee = Ensemble(BezierModel(space, each) for each in COMMITTEES[name] * 3)
    pool = sample(space, 1_000_000, seed=0)
    query_by_committee(committee, pool.take(slice(100)))
    tracemalloc.start()
    query_by_committee(committee, pool, n=16)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
