from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bsfnum._kernels import exact
from bsfnum._kernels.runtime import kernel
from tests import oracles
from tests.inputs import FINITE, LARGEST, committee_problems


@kernel
def distance(register, a, b):
    exact.squared_distance(register, a, b)


@kernel
def spread(work, predictions, row):
    exact.spread(work, predictions, row)


def value_of(register):
    digits = sum(int(digit) << (27 * slot) for slot, digit in enumerate(register[:-2]))
    return Fraction(digits, 2 ** (2 * 1074 + 27 * 2 * exact.KEY_WORDS))


def exact_spread(predictions):
    x = oracles.rational(predictions)
    return (len(x) * (x * x).sum(axis=0) - x.sum(axis=0) ** 2).sum()


@given(st.lists(st.tuples(FINITE, FINITE), min_size=1, max_size=6))
def test_squared_distance_is_the_rational_one(pairs):
    a, b = np.array(pairs).T.copy()
    register = exact.registers(1)[0]
    distance(register, a, b)
    assert value_of(register) == ((oracles.rational(a) - oracles.rational(b)) ** 2).sum()


@given(committee_problems())
def test_spread_is_the_rational_one_when_registers_are_reused(problem):
    predictions, work = problem[0], exact.registers(3)
    for row in range(predictions.shape[1]):
        spread(work, predictions, row)
        assert value_of(work[0]) == exact_spread(predictions[:, row])


@pytest.mark.parametrize("full", [LARGEST, *(np.nextafter(2.0**e, 0) for e in range(0, 27, 4))])
def test_long_sums_of_full_digits_do_not_overflow(full):
    work, values = exact.registers(3), np.full(3000, full)
    distance(work[0], values, -np.nextafter(values, 0))
    assert value_of(work[0]) == 3000 * (Fraction(full) + Fraction(np.nextafter(full, 0))) ** 2
    for shape in (1000, 1, 3), (3, 1, 1000):
        predictions = values.reshape(shape).copy()
        predictions[0] *= -0.7
        spread(work, predictions, 0)
        assert value_of(work[0]) == exact_spread(predictions[:, 0])
