import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import BezierSpace, Points, Samples
from bsfnum._kernels import farthest
from bsfnum.active_learning import _screen, coverage, farthest_indices, farthest_points
from bsfnum.sampling import grid
from tests import oracles
from tests.inputs import WIDE_ROWS, coverage_problems, hard_cases, line


@pytest.mark.parametrize("chunk_size", [1, 3, 1024])
def test_hard_cases(shared, chunk_size):
    for case in hard_cases(shared, "farthest"):
        pool = Points(case["candidates"], case["candidate_cells"])
        seen = Points(case["observed"], case["observed_cells"])
        picks = farthest_points(pool, seen, n=case["n"], chunk_size=chunk_size)
        assert picks.indices.tolist() == case["expected"], case["name"]


@settings(max_examples=500)
@given(coverage_problems(), st.sampled_from([1, 2, 5, 1024]))
def test_picks_are_those_of_rational_arithmetic(problem, chunk_size):
    pool, seen, n, cells, seen_cells = problem
    picks = farthest_points(Points(pool, cells), Points(seen, seen_cells), n, chunk_size)
    assert picks.indices.tolist() == oracles.farthest(*problem)
    assert np.array_equal(picks.parameters, pool[picks.indices.numpy()])
    assert np.array_equal(picks.cell_ids, cells[picks.indices.numpy()])


@pytest.mark.parametrize(("width", "levels"), [(1, 10**6), (2, 40), (3, 10**4), (8, 3), (70, 2)])
@pytest.mark.parametrize("observed", [0, 700])
@pytest.mark.parametrize("arrange", [np.asarray, lambda rows: rows[np.argsort(rows[:, 0])]])
def test_large_pools(width, levels, observed, arrange):
    rng = np.random.default_rng(width)
    pool, seen = (arrange(rng.integers(levels, size=(k, width))) for k in (4000, observed))
    picks = farthest_indices(pool, seen, 200)
    assert picks.tolist() == oracles.farthest_on_integers(pool, seen, 200)


def test_few_candidates_among_many_observations():
    pool, seen = np.split(np.random.default_rng(0).integers(1000, size=(5007, 3)), [7])
    assert farthest_indices(pool, seen, 7).tolist() == oracles.farthest_on_integers(pool, seen, 7)


@pytest.mark.parametrize("chunk_size", [2, 1024])
def test_grid_whose_ties_differ_only_by_rounding(chunk_size):
    space = BezierSpace.simplex(2, degree=1)
    pool, seen = grid(space, 18).parameters, grid(space, 9).parameters
    picks = farthest_indices(pool, seen, len(pool), chunk_size)
    assert picks.tolist() == oracles.farthest(pool, seen, len(pool))


def test_ties_that_differ_hundreds_of_bits_down():
    pool = np.array([*itertools.permutations([1.0, 1e-200, 2e-200]), [1, 0, 3e-200]] * 2)
    for seen in [[0, 0, 0]], [[0, 0, 1e-300], [0, 1e-300, 0]]:
        assert farthest_indices(pool, seen, 14).tolist() == oracles.farthest(pool, seen, 14)


def test_repeated_rows_are_distinct_picks():
    picks = farthest_points(line([0, 0, 1, 1, 1 - 1e-13]), None, n=5)
    assert picks.indices.tolist() == [0, 2, 4, 1, 3]


@pytest.mark.parametrize("nothing", [None, [], np.empty((0, 2)), Points([]), Samples([], [])])
def test_no_observations(nothing):
    assert farthest_points(line([0, 0.5, 1]), nothing, n=2).indices.tolist() == [0, 2]


def test_picks_keep_their_autograd_link():
    x = torch.tensor([0.1, 0.5, 0.9], requires_grad=True)
    picks = farthest_points(Points(torch.stack([1 - x, x], 1)), [[1, 0]])
    picks.parameters[:, 1].sum().backward()
    assert x.grad.tolist() == [0, 0, 1]
    assert (picks.parameters.dtype, picks.indices.dtype) == (torch.float32, torch.int64)


def test_every_container_and_layout_gives_the_same_picks():
    pool = np.random.default_rng(0).integers(100, size=(60, 3)).astype(float)
    expected = oracles.farthest_on_integers(pool, pool[:4], 9)
    for form in (
        pool.tolist(),
        np.asfortranarray(pool),
        pool[::-1].copy()[::-1],
        np.broadcast_to(pool, pool.shape),
        pool.astype(">f8"),
        pool.astype(np.uint8),
        pd.DataFrame(pool),
        pd.DataFrame(pool).convert_dtypes(),
        torch.tensor(pool).half(),
        torch.tensor(pool).T.contiguous().T,
        list(torch.tensor(pool)),
    ):
        assert farthest_indices(form, pool[:4], 9).tolist() == expected
    assert farthest_indices([0, 5, 9, 10], [0], 2).tolist() == [3, 1]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"n": 0}, ValueError, "n must be at least 1"),
        ({"n": 2.5}, TypeError, "n must be an integer"),
        ({"n": True}, TypeError, "n must be an integer"),
        ({"n": 4}, ValueError, "n=4 exceeds the pool of 3"),
        ({"chunk_size": 0}, ValueError, "chunk_size must be at least 1"),
        ({"chunk_size": 8.0}, TypeError, "chunk_size must be an integer"),
        ({"candidates": []}, ValueError, "pool of 0"),
        ({"candidates": [[1, 0], [np.nan, 0]]}, ValueError, "candidates row 1 holds NaN"),
        ({"observed": [[np.inf, 0]]}, ValueError, "observed row 0 holds NaN or infinity"),
        ({"observed": [[1, 0, 0]]}, ValueError, "width 2, but observed has width 3"),
    ],
)
@pytest.mark.parametrize("rule", [farthest_points, farthest_indices])
def test_bad_input(rule, change, error, message):
    with pytest.raises(error, match=message):
        rule(**{"candidates": line([0, 0.5, 1]), "observed": [[1, 0]], "n": 1} | change)


@pytest.mark.parametrize(("dtype", "n"), [(np.float64, 16), (np.float32, 16), (np.float64, 4096)])
def test_a_million_candidates_take_under_100_mb(dtype, n):
    pool = Points(np.random.default_rng(0).dirichlet(np.ones(4), 1_000_000).astype(dtype))
    seen = pool.take(slice(2000))
    farthest_points(pool.take(slice(10_000)), None, n=200)
    farthest_points(seen, None, n=2)
    tracemalloc.start()
    farthest_points(pool, seen, n=n)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@settings(max_examples=200)
@given(coverage_problems())
def test_buckets_give_the_picks_of_rational_arithmetic(monkeypatch, problem):
    monkeypatch.setattr(farthest.direct, "MOST_PICKS", 0)
    monkeypatch.setattr(farthest, "_buckets_pay", lambda *_: True)
    monkeypatch.setattr(farthest.buckets, "_MEAN_ROWS", 2)
    pool, seen, n, _, _ = problem
    assert farthest_indices(pool, seen, n).tolist() == oracles.farthest(pool, seen, n)


@pytest.mark.parametrize(("width", "levels"), [(1, 10**6), (2, 60), (3, 10**4), (5, 4)])
@pytest.mark.parametrize("observed", [0, 200])
def test_many_picks_from_a_pool_with_a_dense_cluster_and_a_repeated_row(width, levels, observed):
    rng = np.random.default_rng(width)
    pool, seen = (rng.integers(levels, size=(k, width)) for k in (15_001, observed))
    pool[::3], pool[1::3] = pool[5], pool[1::3] // 30
    picks = farthest_indices(pool, seen, 700)
    assert picks.tolist() == oracles.farthest_on_integers(pool, seen, 700)


def test_more_tied_rows_than_one_pass_over_the_buckets_can_list():
    pool = np.random.default_rng(0).integers(12, size=(120_000, 2))
    assert farthest_indices(pool, None, 150).tolist() == oracles.farthest_on_integers(
        pool, pool[:0], 150
    )


@settings(max_examples=400)
@given(coverage_problems())
def test_small_jobs_in_one_cell_are_exact(problem):
    pool, seen, n, _, _ = problem
    assert farthest_indices(pool, seen, n).tolist() == oracles.farthest(pool, seen, n)


@settings(max_examples=400)
@given(coverage_problems(), st.sampled_from([np.float32, np.float64]))
def test_the_screen_gives_the_picks_of_rational_arithmetic(monkeypatch, problem, dtype):
    monkeypatch.setattr(coverage, "WIDE", 1)
    for name, value in {"FEWEST_ROWS": 1, "FIRST_SITES": 2, "LEADERS": (1, 3)}.items():
        monkeypatch.setattr(_screen, name, value)
    pool, seen = (
        rows.clip(-3e38, 3e38).astype(dtype) if dtype is np.float32 else rows
        for rows in problem[:2]
    )
    picks = farthest_indices(pool, seen, problem[2], chunk_size=3)
    assert picks.tolist() == oracles.farthest(pool.astype(float), seen.astype(float), problem[2])


@pytest.mark.parametrize("kind", WIDE_ROWS)
@pytest.mark.parametrize("observed", [0, 300])
def test_wide_float32_rows(kind, observed):
    seen, pool = np.split(WIDE_ROWS[kind](np.random.default_rng(0), 2500), [observed])
    picks = farthest_indices(pool.astype(np.float32), seen, 150)
    assert picks.tolist() == oracles.farthest_on_integers(pool, seen, 150)


@pytest.mark.parametrize("kind", ["spread", "fingerprints"])
@pytest.mark.parametrize("name", ["candidates", "observed"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_wide_rows_that_are_not_finite_are_refused(kind, name, value):
    rng = np.random.default_rng(0)
    rows = {each: WIDE_ROWS[kind](rng, 2000).astype(float) for each in ("candidates", "observed")}
    rows[name][1999, 5] = value
    with pytest.raises(ValueError, match=f"{name} row 1999 holds NaN"):
        farthest_indices(**rows)


@pytest.mark.parametrize("rule", [farthest_indices, lambda *data: farthest_points(*data).indices])
def test_two_tables_are_matched_by_column_name(rule):
    pool = pd.DataFrame({"a": [1, 0], "b": [0, 1]})
    assert rule(pool, pool.iloc[:1][["b", "a"]]).tolist() == [1]
