"""Greedy farthest-point selection (Gonzalez 1985), exact and lazy.

Each candidate keeps an upper bound on its squared distance to the observations and picks of its
cell. The search lowers a *level* step by step. A candidate resumes its scan only while its bound
is at or above the level, so most stop after one leaf of the tree. Those that finish above the
level are the only possible winners, and picks are made among them until they fall below it.

Error bound: with width D and u = 2**-53, a computed squared distance is within (D + 2) * u of the
true one, relatively, fused or not, plus an underflow term far below `TINY`. So a value above
`widen(other)` is truly the larger, and anything closer is settled in integer arithmetic.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsfnum._kernels import exact, kdtree
from bsfnum._kernels.kdtree import Forest
from bsfnum._kernels.runtime import (
    SLICE_WORK,
    Floats,
    Ints,
    in_slices,
    inlined,
    kernel,
    subroutine,
)
from bsfnum._kernels.simd import LANES, lane, smallest

TINY = 2.0**-1000
SPENT = -1.0  # the bound of a row that is picked, or that repeats an earlier row
_LEAF_BLOCKS = 2
_INTERLEAVE = 32
_PAUSED, _LEVEL_DONE, _FINISHED = 0, 1, 2


class _Pool(NamedTuple):
    """The candidates, and how far the search has come with each."""

    points: Floats
    cells: Ints
    bounds: Floats
    leaves: NDArray[np.int32]  # the last leaf scanned; 0 once the tree is finished
    seen: NDArray[np.int32]  # how many of its cell's picks the bound covers
    keys: Ints  # the exact distance, where `settled`
    settled: NDArray[np.bool_]
    twins: Ints  # a hash table of rows, which may forget


class _Picks(NamedTuple):
    """The picks so far, in order and by cell."""

    order: Ints
    total: Ints  # one element
    starts: Ints  # (cells + 1,): each cell's room in `rows`
    counts: Ints
    rows: Ints
    blocks: Floats  # scaled coordinates; within a cell, axis by axis


def scale_for(largest: float) -> float:
    """Choose the power of two that leaves the most room below the largest coordinate."""
    return math.ldexp(1.0, min(480 - math.frexp(largest)[1], 1000))


@inlined
def widen(distance: float, width: int) -> float:
    return distance * (1 + (width + 4) * 2.0**-51) + TINY


@kernel
def _seed(forest: Forest, pool: _Pool, start: int, stop: int) -> None:
    """Bound each candidate by its own leaf. Descents are interleaved to hide their latency."""
    for first in range(start, stop, _INTERLEAVE):
        last = min(first + _INTERLEAVE, stop)
        points, cells, leaves = pool.points[first:], pool.cells[first:], pool.leaves[first:]
        moved = True
        while moved:
            moved = False
            for at in range(last - first):
                cell = cells[at]
                if not kdtree.is_leaf(forest, cell, leaves[at]):
                    leaves[at] = kdtree.nearer_child(forest, cell, leaves[at], points[at])
                    moved = True
        for at in range(last - first):
            pool.bounds[first + at] = kdtree.leaf_distance(
                forest, cells[at], leaves[at], points[at]
            )


@inlined
def _repeats_earlier_row(pool: _Pool, row: int) -> bool:
    """Notice most repeated rows. One loses to its twin, and is then at distance zero."""
    code = pool.cells[row]
    for value in pool.points[row]:
        code = (code ^ (code >> 29) ^ np.float64(value).view(np.int64)) * 0x2545F4914F6CDD1D
    slot = (code >> 40) & (len(pool.twins) - 1)
    twin = pool.twins[slot]
    same = twin < row and pool.cells[twin] == pool.cells[row]
    for axis in range(pool.points.shape[1]):
        same = same and pool.points[twin, axis] == pool.points[row, axis]
    if not same:
        pool.twins[slot] = row
    return bool(same)


@kernel
def _advance(forest: Forest, pool: _Pool, picks: _Picks, rows: Ints, level: float) -> None:
    """Scan on for each row, until its bound is below `level` or is its distance."""
    for row in rows:
        point, cell, bound = pool.points[row], pool.cells[row], pool.bounds[row]
        seen, start = pool.seen[row], picks.starts[cell]
        room = picks.starts[cell + 1] - start
        while seen < picks.counts[cell] and bound >= level:
            count = min(forest.block, picks.counts[cell] - seen)
            at = start * len(point) + seen
            lanes = kdtree.block_distances(point, forest.scale, picks.blocks, at, room, count)
            bound = min(bound, smallest(lanes))
            seen += count
            pool.settled[row] = False
        node = pool.leaves[row]
        if node and bound >= level and _repeats_earlier_row(pool, row):
            bound = SPENT
        while node and bound >= level:
            node = kdtree.next_leaf(forest, cell, node, point, bound)
            if node:
                bound = min(bound, kdtree.leaf_distance(forest, cell, node, point))
        pool.bounds[row], pool.leaves[row], pool.seen[row] = bound, node, seen


@subroutine
def _exact_distance(
    forest: Forest, observed: Floats, pool: _Pool, picks: _Picks, row: int, out: Ints, spare: Ints
) -> None:
    """Set the register `out` to the exact distance of a row whose scan is complete."""
    point, cell = pool.points[row], pool.cells[row]
    limit, found = widen(pool.bounds[row], len(point)), False
    # The cell's picks come first, as if they were leaf 0; then the leaves within reach.
    node, origin = 0, picks.starts[cell]
    start, stop = origin, origin + picks.counts[cell]
    while True:
        for first in range(start, stop, forest.block):
            count = min(forest.block, stop - first)
            if node:
                source, rows, data = observed, forest.rows, forest.blocks
                at, stride = first * len(point), count
            else:
                source, rows, data = pool.points, picks.rows, picks.blocks
                at, stride = origin * len(point) + first - origin, picks.starts[cell + 1] - origin
            lanes = kdtree.block_distances(point, forest.scale, data, at, stride, count)
            for site in range(count if smallest(lanes) <= limit else 0):
                if lane(lanes, site) <= limit:
                    exact.squared_distance(spare, point, source[rows[first + site]])
                    if not found or exact.exceeds(out, spare):
                        exact.copy(spare, out)
                    found = True
        if node:
            node = kdtree.next_leaf(forest, cell, node, point, limit)
        else:
            node = kdtree.first_leaf(forest, cell, node + 1, point)
        if not node:
            return
        start, stop = forest.spans[forest.bases[cell] + node]


@inlined
def _compare_keys(a: Ints, b: Ints) -> int:
    for word in range(exact.KEY_WORDS):
        if a[word] != b[word]:
            return 1 if a[word] > b[word] else -1
    return 0


@subroutine
def _record(forest: Forest, pool: _Pool, picks: _Picks, row: int, live: Ints, level: float) -> int:
    """Pick `row`, and update the live rows. Those still at the level move to the front."""
    point, cell, width = pool.points[row], pool.cells[row], pool.points.shape[1]
    start, count = picks.starts[cell], picks.counts[cell]
    room = picks.starts[cell + 1] - start
    for axis in range(width):
        picks.blocks[start * width + axis * room + count] = point[axis] * forest.scale
    picks.rows[start + count] = picks.order[picks.total[0]] = row
    picks.counts[cell] += 1
    picks.total[0] += 1
    pool.bounds[row] = SPENT
    kept = 0
    for entry in live:
        other = np.uint64(entry)
        bound = pool.bounds[other]
        if pool.cells[other] == cell:
            distance = 0.0
            for axis in range(width):
                gap = pool.points[other, axis] * forest.scale - point[axis] * forest.scale
                distance += gap * gap
            pool.settled[other] &= distance > widen(bound, width)
            pool.bounds[other] = bound = min(bound, distance)
            pool.seen[other] = count + 1
        live[kept] = entry
        kept += bound >= level
    return kept


@kernel
def _pick(
    forest: Forest,
    observed: Floats,
    pool: _Pool,
    picks: _Picks,
    live: Ints,
    level: float,
    work: Ints,
) -> tuple[int, int]:
    """Pick from `live`, every row at or above `level`. Return why it stopped, and the rows left."""
    width, budget = pool.points.shape[1], SLICE_WORK
    while picks.total[0] < len(picks.order):
        best = SPENT
        for row in live:
            best = max(best, pool.bounds[row])
        if best < 0 or (level > 0 and best <= widen(level, width)):
            return _LEVEL_DONE, len(live)
        tied, winner = 0, -1
        for row in live:
            if widen(pool.bounds[row], width) >= best:
                tied, winner = tied + 1, row
        if tied > 1 or best <= TINY:
            winner = -1
            for row in live:
                if widen(pool.bounds[row], width) < best:
                    continue
                if not pool.settled[row]:
                    if budget < 0:
                        return _PAUSED, len(live)
                    budget -= (len(observed) + picks.total[0] + 1000) * width // 8
                    _exact_distance(forest, observed, pool, picks, row, work[0], work[1])
                    exact.write_key(work[0], pool.keys[row])
                    pool.settled[row] = True
                order = 1 if winner < 0 else _compare_keys(pool.keys[row], pool.keys[winner])
                if order == 0 and pool.keys[row, -1] & 1:
                    _exact_distance(forest, observed, pool, picks, row, work[0], work[1])
                    _exact_distance(forest, observed, pool, picks, winner, work[2], work[1])
                    order = exact.exceeds(work[0], work[2])
                if order > 0:
                    winner = row
            if pool.keys[winner, 0] == 0:
                return _FINISHED, len(live)
        budget -= len(live) * (width + 8)
        live = live[: _record(forest, pool, picks, winner, live, level)]
        if budget < 0:
            return _PAUSED, len(live)
    return _FINISHED, len(live)


def _search(
    points: Floats,
    cells: Ints,
    observed: Floats,
    observed_cells: Ints,
    n: int,
    *,
    scale: float,
    chunk_size: int,
    threads: int,
    floor: float,
) -> Ints:
    """Make up to n picks above `floor`. Cells are numbered from 0, and each has an observation."""
    size, width = points.shape
    block = min(LANES, chunk_size)
    # A few candidates do not repay a deep tree over many observations.
    leaf = block * max(_LEAF_BLOCKS, len(observed) // size)
    forest = kdtree.build(observed, observed_cells, block, leaf, scale)
    n_cells = len(forest.bases) - 1
    room = np.minimum(np.bincount(cells, minlength=n_cells), n) if n_cells > 1 else np.array([n])
    starts = np.concatenate([[0], np.cumsum(room)])
    picks = _Picks(
        order=np.empty(n, np.int64),
        total=np.zeros(1, np.int64),
        starts=starts,
        counts=np.zeros(n_cells, np.int64),
        rows=np.empty(starts[-1], np.int64),
        blocks=np.zeros(starts[-1] * width + LANES),
    )
    pool = _Pool(
        points=points,
        cells=cells,
        bounds=np.empty(size),
        leaves=np.ones(size, np.int32),
        seen=np.zeros(size, np.int32),
        keys=np.empty((size, exact.KEY_WORDS), np.int64),
        settled=np.zeros(size, np.bool_),
        twins=np.full(1 << min(16, size.bit_length()), size),
    )
    in_slices(lambda part: _seed(forest, pool, part.start, part.stop), size, leaf * width, threads)

    def reach(level: float) -> Ints:
        rows = np.flatnonzero(pool.bounds >= level)
        cost = (len(observed) + int(picks.total[0])) * width // 4
        in_slices(
            lambda part: _advance(forest, pool, picks, rows[part], level), len(rows), cost, threads
        )
        return rows[pool.bounds[rows] >= level]

    # Each step shrinks a ball of that radius by about the same volume, whatever the width.
    step = 1 - max(1 / (width + 2), 0.02)
    work, level, status = exact.registers(3), math.inf, _LEVEL_DONE
    while status != _FINISHED and level > floor:
        level = float(pool.bounds.max()) * step
        level = max(level if level > 4 * TINY else 0.0, floor)
        live, status = reach(level), _PAUSED
        while status == _PAUSED:
            status, left = _pick(forest, observed, pool, picks, live, level, work)
            live = live[:left]
    return picks.order[: picks.total[0]]


def _number_cells(cells: Ints, observed_cells: Ints) -> tuple[Ints, Ints, Ints]:
    """Renumber both sets of cells from 0, and list the first row of each unobserved cell."""
    if len(observed_cells) and not observed_cells.any() and not cells.any():
        return np.zeros(len(cells), np.int64), np.zeros(len(observed_cells), np.int64), cells[:0]
    names = np.union1d(cells, observed_cells)
    cells, observed_cells = np.searchsorted(names, cells), np.searchsorted(names, observed_cells)
    first = np.full(len(names), len(cells))
    np.minimum.at(first, cells, np.arange(len(cells)))
    first[observed_cells] = len(cells)
    return cells, observed_cells, np.sort(first[first < len(cells)])


def select(
    points: Floats,
    cells: Ints,
    observed: Floats,
    observed_cells: Ints,
    n: int,
    *,
    scale: float,
    threads: int,
    chunk_size: int = LANES,
    floor: float = 0.0,
) -> Ints:
    """Give the rows of the n farthest-point picks, in order.

    With a `floor`, a scaled and squared distance, stop early once no row is surely above it.
    """
    cells, observed_cells, first = _number_cells(cells, observed_cells)
    if len(first) >= n:
        return first[:n]
    if len(first):
        observed = np.concatenate([observed, points[first]])
        observed_cells = np.concatenate([observed_cells, cells[first]])
    rest = _search(
        points,
        cells,
        observed,
        observed_cells,
        n - len(first),
        scale=scale,
        chunk_size=chunk_size,
        threads=threads,
        floor=floor,
    )
    picks = np.concatenate([first, rest])
    if floor or len(picks) == n:
        return picks
    # Every other row is at distance zero.
    return np.concatenate([picks, np.setdiff1d(np.arange(n), picks)[: n - len(picks)]])
