"""Greedy farthest-point selection (Gonzalez 1985), exact and lazy.

Each candidate keeps an upper bound on its squared distance to the observations and picks of its
cell. The search lowers a *level* step by step. A candidate resumes its scan only while its bound
is at or above the level, so most stop after one leaf of the tree. Those that finish above the
level are the only possible winners, and picks are made among them until they fall below it. Many
picks in few dimensions reach the candidates through `buckets` instead of one row at a time.

Error bound: with width D and u = 2**-53, a computed squared distance is within (D + 2) * u of the
true one, relatively, fused or not, plus an underflow term far below `TINY`. So a value above
`widen(other)` is truly the larger, and anything closer is settled in integer arithmetic.
"""

import math
from functools import partial

import numpy as np

from bsfnum._kernels import exact, kdtree
from bsfnum._kernels.farthest import buckets, direct, repeats, scan
from bsfnum._kernels.farthest.choose import FINISHED, LEVEL_DONE, PAUSED, pick
from bsfnum._kernels.farthest.state import SPENT, TINY, Picks, Pool, scale_for, widen
from bsfnum._kernels.runtime import in_slices, integers
from bsfnum._kernels.simd import LANES
from bsfnum._support.arrays import Floats, Ints

__all__ = ["SPENT", "TINY", "scale_for", "select", "widen"]

_LEAF_BLOCKS = 2
_LEVEL_COST = 50_000  # in updates of one row


def _buckets_pay(size: int, width: int, observed: int, n: int) -> bool:
    """Tell whether the picks will repay sorting the pool. Boxes prune less with each dimension."""
    return 8192 <= size < 2**31 and n >= max(12 << width, 2 * observed)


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
    picks = Picks(
        order=np.empty(n, np.int64),
        total=np.zeros(1, np.int64),
        starts=starts,
        counts=np.zeros(n_cells, np.int64),
        rows=np.empty(starts[-1], np.int64),
        blocks=np.zeros(starts[-1] * width + LANES),
    )
    pool = Pool(
        points=points,
        cells=cells,
        bounds=np.empty(size),
        leaves=np.empty(size, np.int32),
        seen=np.zeros(size, np.int32),
        keys=np.empty((size, exact.KEY_WORDS), np.int64),
        settled=np.zeros(size, np.int8),
    )
    in_slices(
        lambda part: scan.seed(forest, pool, part.start, part.stop), size, leaf * width, threads
    )

    known = repeats.index(observed, observed_cells, size)

    if n_cells == 1 and block == LANES and _buckets_pay(size, width, len(observed), n):
        sorted_pool = buckets.build(pool, scale, threads)
        rows_at, level_cost = partial(buckets.rows_at, sorted_pool, pool, picks), _LEVEL_COST
    else:
        rows_at, level_cost = (
            partial(scan.rows_at, pool, np.empty(size, np.int64)),
            _LEVEL_COST + size,
        )

    def finish_scans(rows: Ints, level: float) -> Ints:
        cost = (len(observed) + int(picks.total[0])) * width // 4
        in_slices(
            lambda part: scan.advance(forest, pool, picks, known, rows[part], level),
            len(rows),
            cost,
            threads,
        )
        return rows[pool.bounds[rows] >= level]

    # The longest step shrinks a ball of that radius by about the same volume, whatever the width.
    step = longest = max(1 / (width + 2), 0.02)
    work, level, status = exact.registers(4), math.inf, LEVEL_DONE
    top = rows_at(level, threads)[1]
    while status != FINISHED and level > floor:
        level = min(top, level) * (1 - step)
        level = max(level if level > 4 * TINY else 0.0, floor)
        rows, top, level = rows_at(level, threads)
        live, status, before = finish_scans(rows, level), PAUSED, int(picks.total[0])
        reached = len(live)
        while status == PAUSED:
            status, left = pick(forest, observed, pool, picks, live, level, work)
            live = live[:left]
        # Each pick passes over the live rows: keep that work near the cost of one more level.
        crowded = reached * (picks.total[0] - before) > level_cost
        step = max(step * 0.7, longest / 50) if crowded else min(step * 1.4, longest)
    return picks.order[: picks.total[0]]


def _number_cells(cells: Ints, observed_cells: Ints) -> tuple[Ints, Ints, Ints]:
    """Renumber both sets of cells from 0, and list the first row of each unobserved cell."""
    if not observed_cells.any() and not cells.any():
        return integers(cells), integers(observed_cells), cells[: int(not len(observed_cells))]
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
    rest, left = None, n - len(first)
    small = left <= direct.MOST_PICKS and points.size * (len(observed) + left) <= direct.MOST_WORK
    if small and chunk_size >= LANES and not (floor or observed_cells.any()):
        rest = direct.search(points, observed, left, scale)
    if rest is None:
        rest = _search(
            points,
            cells,
            observed,
            observed_cells,
            left,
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
