"""Rank candidates by the variance of a committee's predictions, exactly.

With K members and d = x - x[0], the spread S = sum over outputs of K * sum(d**2) - sum(d)**2 is a
fixed multiple of the mean population variance. Because d[0] = 0, K * sum(d**2) <= (K + 1) * S, so
the subtraction cannot cancel badly: for M outputs and u = 2**-53, float64 gives S to a relative
error below (K + 1) * (3 * K + M + 10) * u, fused or not.

S spans 2**-2148 to 2**2050, so a row's *score* is its fourth root, which float64 can hold. A score
is zero only if the members agree exactly. If rounding leaves the top n in doubt, the rows whose
scores could reach it are ranked in integer arithmetic.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bsfnum._kernels import bernstein, exact
from bsfnum._kernels.bernstein import Scratch, Tables
from bsfnum._kernels.runtime import doubles, in_slices, inlined, kernel, subroutine
from bsfnum._kernels.simd import LANES, fma, load, splat, store
from bsfnum._support.arrays import Floats, Ints

# Outside this range a square may have overflowed or underflowed, so S is found again, rescaled.
SAFE_LOW, SAFE_HIGH = 2.0**-900, 2.0**900
RESCALE, RESCALE_ROOT = 2.0**600, 2.0**300
_STAGING_COST = 200  # per prediction; keeps a slice's copy of them within a few megabytes

Score = TypeVar("Score", float, Floats)
Fetch = Callable[[Ints], NDArray[Any]]


@subroutine
def _rescaled_score(values: Floats, lane: int, members: int, tiny: bool) -> float:
    # Tiny spreads scale the differences up, huge ones scale the values down first.
    before, after = (1.0, RESCALE) if tiny else (1 / RESCALE, 1.0)
    spread = 0.0
    for at in range(lane, len(values), members * LANES):
        total = squares = 0.0
        for member in range(members):
            gap = (values[at + member * LANES] * before - values[at] * before) * after
            total += gap
            squares += gap * gap
        spread += members * squares - total * total
    return math.sqrt(math.sqrt(spread)) * (1 / RESCALE_ROOT if tiny else RESCALE_ROOT)


@subroutine
def _block_scores(values: Floats, members: int, spreads: Floats, out: Floats) -> None:
    """Score one block of lanes, laid out (outputs, members, LANES). NaN marks non-finite rows."""
    spread = splat(0.0)
    for at in range(0, len(values), members * LANES):
        first = load(values, at)
        total = squares = splat(0.0)
        for member in range(members):
            gap = load(values, at + member * LANES) - first
            total = total + gap
            squares = fma(gap, gap, squares)
        spread = spread + (splat(members) * squares - total * total)
    store(spreads, 0, spread)
    for lane in range(len(out)):
        if SAFE_LOW < spreads[lane] < SAFE_HIGH:
            out[lane] = math.sqrt(math.sqrt(spreads[lane]))
        else:
            out[lane] = _rescaled_score(values, lane, members, abs(spreads[lane]) <= SAFE_LOW)


@kernel
def _array_scores(
    predictions: Floats, offset: int, values: Floats, spreads: Floats, out: Floats
) -> None:
    members, _, outputs = predictions.shape
    for start in range(0, len(out), LANES):
        block = out[start : start + LANES]
        for member in range(members):
            rows = predictions[member, offset + start :]
            for output in range(outputs):
                lanes = values[(output * members + member) * LANES :]
                for lane in range(len(block)):
                    lanes[lane] = rows[lane, output]
        _block_scores(values, members, spreads, block)


@kernel
def _bezier_scores(
    tables: Tables,
    points: Floats,
    cells: Ints,
    columns: Floats,
    members: int,
    single: bool,
    work: Scratch,
    spreads: Floats,
    out: Floats,
) -> None:
    start = 0
    while start < len(points):
        count = bernstein.block_basis(tables, points, cells, start, work)
        bernstein.block_values(tables, cells[start], columns, single, work)
        _block_scores(work.values, members, spreads, out[start : start + count])
        start += count


def array_scores(predictions: NDArray[Any], threads: int) -> Floats:
    """Score each row of (members, rows, outputs) predictions."""
    members, rows, outputs = predictions.shape
    scores = np.empty(rows)
    in_place = predictions.dtype == np.float64 and predictions.flags.carray

    def work(part: slice) -> None:
        source = predictions if in_place else doubles(predictions[:, part])
        values = np.zeros(members * outputs * LANES)
        _array_scores(source, part.start if in_place else 0, values, np.empty(LANES), scores[part])

    in_slices(work, rows, _STAGING_COST * members * outputs, threads)
    return scores


def bezier_scores(
    tables: Tables, points: NDArray[Any], cells: Ints, coefficients: NDArray[Any], threads: int
) -> Floats:
    """Score the predictions of `bernstein.predict` without storing them."""
    columns = bernstein.as_columns(coefficients)
    single = bool(np.result_type(points, coefficients) == np.float32)
    members, scores = len(coefficients), np.empty(len(points))

    def work(rows: Any, points: Floats, cells: Ints) -> None:
        scratch = bernstein.scratch_for(tables, points.shape[1], len(columns))
        spreads, out = np.empty(LANES), np.empty(len(points))
        _bezier_scores(tables, points, cells, columns, members, single, scratch, spreads, out)
        scores[rows] = out

    bernstein.in_cell_order(work, tables, points, cells, len(columns), threads)
    return scores


def lowest_contender(nth_score: Score, members: int, outputs: int) -> Score:
    """Give the least score that rounding could have kept out of the top n."""
    return nth_score * (1 - (members + 1) * (3 * members + outputs + 10) * 2.0**-52)


@inlined
def _repeats_previous(predictions: Floats, row: int) -> bool:
    for member in range(predictions.shape[0]):
        for output in range(predictions.shape[2]):
            if predictions[member, row, output] != predictions[member, row - 1, output]:
                return False
    return True


@kernel
def _exact_keys(predictions: Floats, work: Ints, keys: Ints) -> None:
    for row in range(len(keys)):
        if row == 0 or not _repeats_previous(predictions, row):
            exact.spread(work, predictions, row)
        exact.write_key(work[0], keys[row])


def _leaders(keys: Ints, n: int) -> Ints:
    """Find the n largest keys, best first, with every further one that may yet equal the last."""
    tied, ahead = np.arange(len(keys)), []
    for word in range(exact.KEY_WORDS):
        column = keys[tied, word]
        cutoff = np.partition(column, -n)[-n]
        ahead.append(tied[column > cutoff])
        n -= len(ahead[-1])
        tied = tied[column == cutoff]
    truncated = keys[tied[0], -1] & 1
    chosen = np.concatenate([*ahead, tied if truncated else tied[:n]])
    return chosen[np.lexsort(-keys[chosen].T[::-1])]


def _rational_order(rows: Ints, fetch: Fetch, step: int) -> Ints:
    """Order rows whose spreads agree in every bit of their keys: the last resort."""
    spreads: list[Fraction] = []
    for start in range(0, len(rows), step):
        known: dict[bytes, Fraction] = {}
        for row in fetch(rows[start : start + step]).transpose(1, 2, 0):
            name = row.tobytes()
            if name not in known:
                outputs = [[Fraction(x) for x in output] for output in row.tolist()]
                terms = (len(xs) * sum(x * x for x in xs) - sum(xs) ** 2 for xs in outputs)
                known[name] = Fraction(sum(terms))
            spreads.append(known[name])
    return rows[sorted(range(len(rows)), key=spreads.__getitem__, reverse=True)]


def rank_exactly(rows: Ints, n: int, fetch: Fetch, columns: int, threads: int) -> Ints:
    """Give the n of `rows` that disagree most, best first; ties keep their order.

    `fetch(rows)` returns their (members, rows, outputs) predictions, `columns` values a row.
    """
    keys = np.empty((len(rows), exact.KEY_WORDS), np.int64)

    def work(part: slice) -> None:
        _exact_keys(doubles(fetch(rows[part])), exact.registers(3), keys[part])

    in_slices(work, len(rows), _STAGING_COST * columns, threads)
    order = _leaders(keys, n)
    rows, keys = rows[order], keys[order]
    undecided = (keys[1:] == keys[:-1]).all(axis=1) & (keys[1:, -1] & 1 == 1)
    edges = np.flatnonzero(np.diff(undecided, prepend=False, append=False))
    for start, last in edges.reshape(-1, 2):
        run = slice(start, last + 1)
        rows[run] = _rational_order(rows[run], fetch, max(1, (1 << 18) // columns))
    return rows[:n]
