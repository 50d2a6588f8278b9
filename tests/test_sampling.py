import numpy as np
import pytest
import torch
from scipy import stats

from bsfnum import BezierSpace
from bsfnum.sampling import grid, sample
from tests import oracles

SPACE = BezierSpace.simploid((3, 1), degree=1)


@pytest.mark.parametrize(("method", "distance"), [("random", 0.03), ("sobol", 0.008)])
def test_coordinates_have_the_uniform_distribution_s_beta_marginals(method, distance):
    points = sample(SPACE, 4096, method=method, seed=0)
    SPACE.validate(points)
    for column, dimension in zip(points.parameters.T, [3, 3, 3, 3, 1, 1], strict=True):
        assert stats.kstest(column, stats.beta(1, dimension).cdf).statistic < distance


@pytest.mark.parametrize("method", ["random", "sobol"])
def test_seeds_repeat_and_global_state_is_left_alone(method):
    state = torch.get_rng_state()
    a, b, c, d, e = (sample(SPACE, 5, method, seed=s).parameters for s in (1, 1, 2, None, None))
    assert torch.equal(a, b)
    assert not torch.equal(a, c)
    assert not torch.equal(d, e)
    assert torch.equal(state, torch.get_rng_state())


def test_grid_lists_every_multiple():
    assert np.array_equal(
        grid(SPACE, 5).parameters, np.array(oracles.multi_indices((3, 1), (5, 5))) / 5
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sample(SPACE, 0), "n must be at least 1"),
        (lambda: sample(SPACE, 3, method="halton"), "method must be"),
        (lambda: sample(SPACE, 10**13), "GiB of memory"),
        (lambda: grid(SPACE, 0), "resolution must be at least 1"),
        (lambda: grid(BezierSpace.simplex(20, degree=1), 100), "too large"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
