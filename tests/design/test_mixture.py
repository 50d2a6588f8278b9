import itertools
import math
import tracemalloc

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import Mixture
from bsfnum.design import doses

PARTS = list("abcdef")


def test_a_sliver_is_sampled_at_once_and_uniformly():
    rows = Mixture(PARTS, bounds=(0.16, 1)).sample(4000, seed=0).parameters.numpy()
    assert rows.min() >= 0.16
    np.testing.assert_allclose(rows.sum(axis=1), 1)
    for part in (rows.T - 0.16) / 0.04:
        assert scipy.stats.kstest(part, "beta", (1, 5)).pvalue > 1e-3


def test_bounded_samples_match_rejection_sampling():
    mixture = Mixture(PARTS[:4], {"a": (10, 30), "b": (None, 15), "d": (20, 60)}, total=100)
    rows = np.random.default_rng(0).dirichlet(np.ones(4), 100_000) * 100
    low, high = np.transpose(mixture.bounds)
    kept = rows[((low <= rows) & (rows <= high)).all(axis=1)]
    for ours, theirs in zip(mixture.sample(4000, seed=0).parameters.T * 100, kept.T, strict=True):
        assert scipy.stats.ks_2samp(ours, theirs).pvalue > 1e-3


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.integers(0, 5), st.integers(0, 9), st.integers(1, 4)), min_size=2, max_size=4
    ),
    st.integers(1, 4),
)
def test_stepped_blends_are_those_of_brute_force(parts, most):
    doses = [
        [k for k in range(low, min(low + room, 12) + 1) if k % step == 0]
        for low, room, step in parts
    ]
    expected = {row for row in itertools.product(*doses) if sum(row) == 12}
    expected = {row for row in expected if np.count_nonzero(row) <= most}
    bounds = [(low / 10, min(low + room, 12) / 10) for low, room, _ in parts]
    arguments = PARTS[: len(parts)], bounds, [step / 10 for *_, step in parts], 1.2, most
    if not expected:
        with pytest.raises(ValueError, match="infeasible"):
            Mixture(*arguments)
        return
    mixture = Mixture(*arguments)
    rows = mixture.sample(mixture.size, seed=0).parameters * 12
    assert sorted(map(tuple, rows.round().tolist())) == sorted(expected)


@pytest.mark.parametrize(
    ("bounds", "most", "size"),
    [(None, 1, 6), ((0, 0.5), 2, 15), ({"a": (0.1, 1)}, 1, 1), ({"a": (0, 0.9)}, 1, 5)],
)
def test_few_parts_may_leave_few_blends(bounds, most, size):
    mixture = Mixture(PARTS, bounds, max_parts=most)
    assert mixture.size == size == len(mixture.sample(size, seed=0).parameters.unique(dim=0))


def test_continuous_blends_keep_to_max_parts_and_use_every_part():
    bounds = [(0.1, 0.2), (0, 0.1), (0, 0.3), (0, 0.6), (0, 0.5), (0, 1)]
    rows = Mixture(PARTS, bounds, max_parts=3).sample(2000, seed=0).parameters.numpy()
    np.testing.assert_allclose(rows.sum(axis=1), 1)
    assert ((np.transpose(bounds)[0] <= rows) & (rows <= np.transpose(bounds)[1])).all()
    assert np.count_nonzero(rows, axis=1).max() == 3
    assert (rows > 0).mean(axis=0).min() > 0.05


def test_counts_beyond_int64_are_exact():
    mixture = Mixture([f"p{k}" for k in range(13)], step=0.1, total=100)
    assert mixture.size == math.comb(1012, 12)
    rows = mixture.sample(2000, seed=0).parameters.numpy() * 1000
    np.testing.assert_allclose(rows, rows.round(), atol=1e-9)
    np.testing.assert_allclose(rows.sum(axis=1), 1000)
    np.testing.assert_allclose(rows.mean(axis=0), 1000 / 13, rtol=0.1)


def test_limits_may_leave_one_blend():
    mixture = Mixture(PARTS[:3], bounds=(1 / 3, None))
    np.testing.assert_allclose(mixture.sample(1).parameters, [[1 / 3] * 3])
    with pytest.raises(ValueError, match="1 blend"):
        mixture.sample(2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bounds": (0.17, 1)}, "infeasible"),
        ({"bounds": (0, 0.16)}, "infeasible"),
        ({"bounds": {"a": (0.5, 0.2)}}, "'a'"),
        ({"bounds": {"a": (0, math.nan)}}, "'a'"),
        ({"bounds": {"a": (0, 50)}}, "total=100"),
        ({"bounds": {"z": (0, 1)}}, "'z'"),
        ({"bounds": [(0, 1)] * 5}, "each of 6"),
        ({"step": 0.3}, "infeasible"),
        ({"step": 5}, "units"),
        ({"step": 1e-9}, "so fine"),
        ({"bounds": (0, 0.3), "max_parts": 3}, "max_parts=3"),
        ({"max_parts": 0}, "max_parts"),
        ({"total": 0}, "total"),
        ({"names": ["a", "A "]}, "differ"),
        ({"names": ["a"]}, "two or more"),
    ],
)
def test_bad_mixtures_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        Mixture(**{"names": PARTS} | options)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 20), st.sampled_from([1, 1, 2, 5])),
        min_size=2,
        max_size=5,
    ),
    st.sampled_from([None, 1, 2, 3]),
)
def test_counting_without_a_table_agrees_with_the_table(parts, most):
    bounds, steps = [(low, low + more) for low, more, _ in parts], [step for *_, step in parts]
    counted = doses.Doses(bounds, steps, 20, most)
    if counted.size:
        assert counted._count() == counted.size


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, math.comb(10**6 + 19, 19)),
        ({"bounds": (0.01, 0.1)}, None),
        (
            {"max_parts": 5},
            sum(math.comb(20, k) * math.comb(10**6 - 1, k - 1) for k in range(1, 6)),
        ),
        ({"step": {"0": 0.05, "1": 1e-6}}, sum(math.comb(50_000 * k + 18, 18) for k in range(21))),
    ],
)
def test_fine_steps_take_little_memory(options, size):
    tracemalloc.start()
    mixture = Mixture([*map(str, range(20))], **{"step": 1e-6} | options)
    rows = mixture.sample(2000, seed=0).parameters.numpy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert mixture.size == (size or mixture.size)
    np.testing.assert_allclose(rows / mixture.step, np.rint(rows / mixture.step), rtol=0, atol=1e-6)
    np.testing.assert_allclose(rows.sum(axis=1), 1)
    np.testing.assert_allclose(rows.mean(axis=0), 0.05, atol=0.01)
    assert (rows.clip(*np.transpose(mixture.bounds)) == rows).all()
    assert (rows > 0).sum(axis=1).max() <= (mixture.max_parts or 20)
