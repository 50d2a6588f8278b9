"""For many picks in few dimensions: apply picks to whole buckets of nearby candidates.

As in QuickFPS (Han et al. 2023), a pick skips any bucket whose box is farther away than its
largest bound. Rounding is monotone, so no computed distance is below that of the box, and the
bounds come out as they would from a full scan. All the candidates are in one cell.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsfnum._kernels import kdtree
from bsfnum._kernels.farthest.state import BOUNDED, SPENT, Picks, Pool
from bsfnum._kernels.kdtree import Forest
from bsfnum._kernels.runtime import in_slices, inlined, kernel
from bsfnum._kernels.simd import (
    LANES,
    fma,
    lane,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
)
from bsfnum._support.arrays import Floats, Ints

_MEAN_ROWS, _MOST_ROWS = 256, 4096  # in a bucket
_MARGIN = 1e-4  # far above rounding, so that a bucket's top row can be picked at such a level
_SAMPLE = 4  # rows for each bucket, from which the splits are chosen


class Buckets(NamedTuple):
    """The candidates in slots, bucket after bucket. Spare slots fill each one's last block."""

    starts: Ints  # (buckets + 1,)
    rows: NDArray[np.int32]  # (slots,)
    blocks: Floats  # scaled coordinates; within a block of `LANES` slots, axis by axis
    bounds: Floats  # (slots,): on the squared distances, and SPENT in spare slots
    boxes: Floats  # (buckets, width, 2): the least and greatest of each coordinate
    tops: Floats  # (buckets,): the largest bound
    seen: Ints  # (buckets,): how many picks its bounds cover


@kernel
def _descend(tree: Forest, points: Floats, depth: int, leaves: Ints) -> None:
    for first in range(0, len(points), 64):
        rows, nodes = points[first : first + 64], leaves[first : first + 64]
        for at in range(len(rows)):
            nodes[at] = 1
        for _ in range(depth):
            for at in range(len(rows)):
                node = np.uint64(nodes[at])
                above = rows[at, np.uint64(tree.axes[node])] * tree.scale > tree.splits[node]
                nodes[at] = 2 * nodes[at] + above


@kernel
def _place(
    buckets: Buckets, pool: Pool, scale: float, leaves: Ints, free: Ints, start: int, stop: int
) -> None:
    """Copy rows to their leaves' next free slots. Scattered writes stall less than reads would."""
    width = pool.points.shape[1]
    for row in range(start, stop):
        slot = free[leaves[row]]
        free[leaves[row]] += 1
        buckets.rows[slot], buckets.bounds[slot] = row, pool.bounds[row]
        at = (slot & -LANES) * width + (slot & (LANES - 1))
        for axis in range(width):
            buckets.blocks[np.uint64(at + axis * LANES)] = pool.points[row, axis] * scale


@kernel
def _enclose(buckets: Buckets, start: int, stop: int) -> None:
    """Fill the spare slots with copies of a neighbour, and find the boxes."""
    width = buckets.boxes.shape[1]
    for bucket in range(start, stop):
        first, last = buckets.starts[bucket], buckets.starts[bucket + 1]
        for axis in range(width):
            at = (last - LANES) * width + axis * LANES
            for spare in range(LANES):
                if buckets.bounds[last - LANES + spare] == SPENT:
                    buckets.blocks[at + spare] = buckets.blocks[at]
            low, high = splat(np.inf), splat(-np.inf)
            for slot in range(first, last, LANES):
                values = load(buckets.blocks, slot * width + axis * LANES)
                low, high = minimum(low, values), maximum(high, values)
            buckets.boxes[bucket, axis, 0] = smallest(low)
            buckets.boxes[bucket, axis, 1] = largest(high)


def build(pool: Pool, scale: float, threads: int) -> Buckets:
    """Sort a seeded pool by the leaves of a kd-tree over a sample of it."""
    size, width = pool.points.shape
    depth = (size // _MEAN_ROWS).bit_length()
    sample = pool.points[np.random.default_rng(0).integers(size, size=_SAMPLE << depth)]
    tree = kdtree.build(sample, np.zeros(len(sample), np.int64), _SAMPLE, _SAMPLE, scale)
    leaves = pool.keys.ravel()[:size]  # borrowed: no row has a key yet
    in_slices(lambda p: _descend(tree, pool.points[p], depth, leaves[p]), size, depth, threads)
    room = -(-np.bincount(leaves) // LANES) * LANES
    firsts, slots = np.cumsum(room) - room, int(room.sum())
    starts = np.union1d(firsts, np.append(np.arange(0, slots, _MOST_ROWS), slots))
    count = len(starts) - 1
    buckets = Buckets(
        starts=starts,
        rows=np.empty(slots, np.int32),
        blocks=np.empty(slots * width),
        bounds=np.full(slots, SPENT),
        boxes=np.empty((count, width, 2)),
        tops=np.full(count, np.inf),
        seen=np.zeros(count, np.int64),
    )
    in_slices(lambda p: _place(buckets, pool, scale, leaves, firsts, p.start, p.stop), size, 1, 1)
    in_slices(lambda p: _enclose(buckets, p.start, p.stop), count, _MOST_ROWS * width, threads)
    return buckets


@inlined
def _apply(buckets: Buckets, bucket: int, picks: Picks, pick: int) -> float:
    """Lower a bucket's bounds to their distances from one pick, and give the largest."""
    width, room, top = buckets.boxes.shape[1], len(picks.rows), splat(SPENT)
    for slot in range(buckets.starts[bucket], buckets.starts[bucket + 1], LANES):
        total = splat(0.0)
        for axis in range(width):
            centre = splat(picks.blocks[np.uint64(axis * room + pick)])
            gap = load(buckets.blocks, slot * width + axis * LANES) - centre
            total = fma(gap, gap, total)
        total = minimum(total, load(buckets.bounds, slot))
        store(buckets.bounds, slot, total)
        top = maximum(top, total)
    return float(largest(top))


@kernel
def _refresh(buckets: Buckets, picks: Picks, chosen: Ints, level: float) -> None:
    """Apply new picks to each chosen bucket, until it is below `level` or has seen them all."""
    width, room, total = buckets.boxes.shape[1], len(picks.rows), picks.total[0]
    for bucket in chosen:
        seen, top = buckets.seen[bucket], buckets.tops[bucket]
        while seen < total and top >= level:
            reach = splat(0.0)
            for axis in range(width):
                centres = load(picks.blocks, axis * room + seen)
                low, high = buckets.boxes[bucket, axis, 0], buckets.boxes[bucket, axis, 1]
                gap = minimum(maximum(centres, splat(low)), splat(high)) - centres
                reach = fma(gap, gap, reach)
            count = min(LANES, total - seen)
            for at in range(count if smallest(reach) < top else 0):
                if lane(reach, at) < top:
                    top = _apply(buckets, bucket, picks, seen + at)
            seen += count
        buckets.seen[bucket], buckets.tops[bucket] = seen, top


@kernel
def _gather(buckets: Buckets, pool: Pool, chosen: Ints, level: float, out: Ints) -> tuple[int, int]:
    """List the rows of refreshed buckets that are at `level`, and share bounds with the pool.

    Return how many rows, and how many buckets `out` had room for.
    """
    found = 0
    for done, bucket in enumerate(chosen):
        if found + _MOST_ROWS > len(out):
            return found, done
        top = splat(SPENT)
        for first in range(buckets.starts[bucket], buckets.starts[bucket + 1], LANES):
            if largest(load(buckets.bounds, first)) >= level:
                for slot in range(first, first + LANES):
                    if buckets.bounds[slot] >= level:
                        row = out[found] = buckets.rows[slot]
                        bound = min(buckets.bounds[slot], pool.bounds[row])
                        buckets.bounds[slot] = pool.bounds[row] = bound
                        if pool.seen[row] < buckets.seen[bucket]:
                            pool.seen[row] = buckets.seen[bucket]
                            pool.settled[row] &= BOUNDED
                        found += bound >= level
            top = maximum(top, load(buckets.bounds, first))
        buckets.tops[bucket] = largest(top)
    return found, len(chosen)


def rows_at(
    buckets: Buckets, pool: Pool, picks: Picks, level: float, threads: int
) -> tuple[Ints, float, float]:
    """Give the rows at or above a level once every pick is applied, the top bound, and the level.

    That is `level`, or higher if this would reach more buckets than the next picks can use.
    """
    due = np.flatnonzero(buckets.tops >= level)
    behind = int(picks.total[0] - buckets.seen[due].min(initial=picks.total[0]))
    cost = _MEAN_ROWS * (16 + behind // LANES)
    in_slices(lambda part: _refresh(buckets, picks, due[part], level), len(due), cost, threads)
    tops, useful = buckets.tops[due], 2 + int(picks.total[0]) // 8
    if level and len(tops) > useful:
        level = max(level, np.partition(tops, -useful)[-useful] * (1 - _MARGIN))
    due, rows = due[tops >= level], [due[:0]]
    while len(due):
        out = np.empty(8 * _MOST_ROWS, np.int64)
        found, done = _gather(buckets, pool, due, level, out)
        rows.append(out[:found])
        due = due[done:]
    return np.sort(np.concatenate(rows)), float(buckets.tops.max()), level
