"""Pick among the candidates whose scans are complete, settling near ties exactly."""

import numpy as np

from bsfnum._kernels import exact, kdtree
from bsfnum._kernels.farthest.state import BOUNDED, EXACT, SPENT, TINY, Picks, Pool, widen
from bsfnum._kernels.kdtree import Forest
from bsfnum._kernels.runtime import SLICE_WORK, inlined, kernel, subroutine
from bsfnum._kernels.simd import LANES, fma, lane, load, smallest, splat
from bsfnum._support.arrays import Floats, Ints

PAUSED, LEVEL_DONE, FINISHED = 0, 1, 2


@subroutine
def _exact_distance(
    forest: Forest,
    observed: Floats,
    pool: Pool,
    picks: Picks,
    row: int,
    rival: Ints,
    out: Ints,
    spare: Ints,
) -> None:
    """Put the exact distance of a fully scanned row in the register `out`, and in its key.

    Stop short at any site that shows the row is no farther away than the key `rival`.
    """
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
                        exact.write_key(out, pool.keys[row])
                        if not _may_exceed(pool.keys[row], rival):
                            pool.settled[row] = BOUNDED
                            return
                    found = True
        if node:
            node = kdtree.next_leaf(forest, cell, node, point, limit)
        else:
            node = kdtree.first_leaf(forest, cell, node + 1, point)
        if not node:
            pool.settled[row] = EXACT
            return
        start, stop = forest.spans[forest.bases[cell] + node]


@inlined
def _compare_keys(a: Ints, b: Ints) -> int:
    for word in range(exact.KEY_WORDS):
        if a[word] != b[word]:
            return 1 if a[word] > b[word] else -1
    return 0


@inlined
def _may_exceed(key: Ints, rival: Ints) -> bool:
    order = _compare_keys(key, rival)
    return bool(order > 0 or (order == 0 and key[-1] & 1 == 1))


@inlined
def _distance(a: Floats, b: Floats, scale: float) -> float:
    """Give a scaled, squared distance. The error bound holds for any order of summing."""
    total, whole = 0.0, len(a) & -LANES
    if whole:
        lanes, factor = splat(0.0), splat(scale)
        for axis in range(0, whole, LANES):
            gaps = load(a, axis) * factor - load(b, axis) * factor
            lanes = fma(gaps, gaps, lanes)
        for at in range(LANES):
            total += lane(lanes, at)
    for axis in range(whole, len(a)):
        gap = a[np.uint64(axis)] * scale - b[np.uint64(axis)] * scale
        total += gap * gap
    return total


@subroutine
def _record(forest: Forest, pool: Pool, picks: Picks, row: int, live: Ints, level: float) -> int:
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
            distance = _distance(pool.points[other], point, forest.scale)
            pool.settled[other] &= EXACT if distance > widen(bound, width) else BOUNDED
            pool.bounds[other] = bound = min(bound, distance)
            pool.seen[other] = count + 1
        live[kept] = entry
        kept += bound >= level
    return kept


@kernel
def pick(
    forest: Forest,
    observed: Floats,
    pool: Pool,
    picks: Picks,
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
            return LEVEL_DONE, len(live)
        tied, winner = 0, -1
        for row in live:
            if widen(pool.bounds[row], width) >= best:
                tied, winner = tied + 1, row
        if tied > 1 or best <= TINY:
            winner, zero = -1, work[3, : exact.KEY_WORDS]
            for row in live:
                if widen(pool.bounds[row], width) < best:
                    continue
                key, rival = pool.keys[row], zero if winner < 0 else pool.keys[winner]
                known = pool.settled[row]
                if not known or (known == BOUNDED and _may_exceed(key, rival)):
                    if budget < 0:
                        return PAUSED, len(live)
                    budget -= (len(observed) + picks.total[0] + 1000) * width // 8
                    _exact_distance(forest, observed, pool, picks, row, rival, work[0], work[1])
                if winner < 0 or _compare_keys(key, rival) > 0:
                    winner = row
                elif _may_exceed(key, rival):  # equal but truncated keys
                    _exact_distance(forest, observed, pool, picks, row, zero, work[0], work[1])
                    _exact_distance(forest, observed, pool, picks, winner, zero, work[2], work[1])
                    if exact.exceeds(work[0], work[2]):
                        winner = row
            if pool.keys[winner, 0] == 0:
                return FINISHED, len(live)
        budget -= len(live) * (width + 8)
        live = live[: _record(forest, pool, picks, winner, live, level)]
        if budget < 0:
            return PAUSED, len(live)
    return FINISHED, len(live)
