import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bsfnum.gp import Marginal
from bsfnum.gp.transforms import Linear, Logarithmic

TRANSFORMS = [Linear(3, 2), Logarithmic(2, 1.5, 0.01), Logarithmic(2, 1.5, 0.01, ceiling=3)]


def marginal(transform, freedom, below=0.5, above=0.5):
    return Marginal(transform, freedom, np.array([0.3]), np.array([below]), np.array([above]))


@pytest.mark.parametrize("freedom", [3, 10, 300])
def test_quantiles_are_within_two_percent_of_student_s(freedom):
    for probability in 0.025, 0.2, 0.9, 0.975:
        ours = marginal(Linear(-0.3, 1), freedom, 1, 1).quantile(probability)
        assert ours == pytest.approx(stats.t.ppf(probability, freedom), rel=0.02)


@given(st.sampled_from(TRANSFORMS), st.integers(2, 99), st.floats(0.01, 0.99), st.floats(0.1, 3))
def test_an_interval_has_the_chance_that_it_states(transform, freedom, level, above):
    lopsided = marginal(transform, freedom, above=above)
    low, high = lopsided.interval(level)
    assert np.exp(lopsided.log_chance(low.item(), high.item())) == pytest.approx(level)


def test_what_lies_beyond_a_bound_counts_as_on_it():
    bounded = marginal(Linear(0, 1, high=0.3), 1e6)
    assert bounded.interval(0.95)[1] == 0.3
    chances = [np.exp(bounded.log_chance(*ends)).item() for ends in [(-9, 0.3), (0.3, 9), (1, 9)]]
    assert chances == pytest.approx([1, 0.5, 0])
