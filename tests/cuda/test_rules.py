"""The CUDA path against the same oracles as the CPU path."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings

from bsfnum import BezierModel, BezierSpace, Ensemble, Points
from bsfnum.active_learning import (
    committee_indices,
    farthest_indices,
    farthest_points,
    query_by_committee,
)
from bsfnum.sampling import grid, sample
from tests import oracles
from tests.active_learning.test_committee import COMMITTEES, SPACE
from tests.inputs import committee_problems, coverage_problems, hard_cases, random_committee

pytestmark = [
    pytest.mark.filterwarnings("ignore:a committee of one"),
    pytest.mark.filterwarnings("ignore:.* encountered in:RuntimeWarning"),  # the simulator's
]


def test_hard_cases(device, shared):
    for case in hard_cases(shared, "farthest"):
        pool = Points(case["candidates"], case["candidate_cells"]).to(device)
        seen = Points(case["observed"], case["observed_cells"]).to(device)
        picks = farthest_points(pool, seen, case["n"]).indices
        assert picks.tolist() == case["expected"], case["name"]
    for case in hard_cases(shared, "committee"):
        picks = committee_indices(torch.tensor(case["predictions"], device=device), case["n"])
        assert picks.tolist() == case["expected"], case["name"]


@settings(max_examples=150)
@given(coverage_problems())
def test_coverage_is_that_of_rational_arithmetic(device, problem):
    pool, seen, n, cells, seen_cells = problem
    picks = farthest_points(Points(pool, cells).to(device), Points(seen, seen_cells), n)
    assert picks.indices.tolist() == oracles.farthest(*problem)


@settings(max_examples=150)
@given(committee_problems())
def test_disagreement_is_that_of_rational_arithmetic(device, problem):
    picks = committee_indices(torch.tensor(problem[0], device=device), problem[1])
    assert picks.tolist() == oracles.committee(*problem)


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_strided_inputs_of_either_type(device, width, dtype):
    data = torch.tensor(np.random.default_rng(0).random((3, width, 60)), dtype=dtype, device=device)
    data = data.transpose(1, 2)[:, ::2]
    host = data.cpu()
    assert farthest_indices(data[0], data[1, :11], 12).tolist() == oracles.farthest(
        host[0], host[1, :11], 12
    )
    assert committee_indices(data, 12).tolist() == oracles.committee(host, 12)


@pytest.mark.parametrize("name", COMMITTEES)
def test_bezier_picks_are_the_ranking_of_the_cpu_s_predictions(device, name):
    committee = Ensemble(BezierModel(SPACE, each) for each in COMMITTEES[name])
    pool = grid(SPACE, 7)
    expected = oracles.committee(committee.members(pool).detach(), 9)
    picks = query_by_committee(committee.to(device), pool.to(device), 9)
    assert picks.indices.tolist() == expected


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_committee_wider_than_one_tile(device, dtype):
    space = BezierSpace.simploid((1, 1), degree=(1, 2))
    committee = random_committee(space, members=7, outputs=5).to(dtype)
    pool = sample(space, 20, seed=0).to(dtype=dtype)
    expected = oracles.committee(committee.members(pool).detach(), 5)
    assert query_by_committee(committee, pool.to(device), 5).indices.tolist() == expected


def test_picks_stay_on_the_device_with_their_autograd_link(device):
    rows = sample(SPACE, 10, seed=0).to(device).parameters.requires_grad_()
    for picks in (
        farthest_points(rows, None, 3),
        query_by_committee(random_committee(SPACE), rows, 3),
    ):
        assert picks.indices.device == picks.cell_ids.device == rows.device
        gradient = torch.autograd.grad(picks.parameters.sum(), rows)[0]
        assert gradient[:, 0].nonzero()[:, 0].tolist() == sorted(picks.indices.tolist())


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nonfinite_input_is_refused(device, value):
    data = torch.ones(3, 5, 2, device=device)
    data[1, 3, 0] = value
    with pytest.raises(ValueError, match="row 3 hold NaN"):
        committee_indices(data, 1)
    with pytest.raises(ValueError, match="row 3 holds NaN"):
        farthest_indices(data[1], None, 1)
