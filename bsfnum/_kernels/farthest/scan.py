"""Lower the candidates' bounds, in float64. Rows are independent, so threads may share them."""

import numpy as np

from bsfnum._kernels import kdtree
from bsfnum._kernels.farthest.repeats import Repeats, is_repeat
from bsfnum._kernels.farthest.state import BOUNDED, SPENT, Picks, Pool
from bsfnum._kernels.kdtree import Forest
from bsfnum._kernels.runtime import in_slices, kernel
from bsfnum._kernels.simd import LANES, largest, load, maximum, smallest, splat
from bsfnum._support.arrays import Floats, Ints

_INTERLEAVE = 32


@kernel
def seed(forest: Forest, pool: Pool, start: int, stop: int) -> None:
    """Bound each candidate by its own leaf. Descents are interleaved to hide their latency."""
    for first in range(start, stop, _INTERLEAVE):
        last = min(first + _INTERLEAVE, stop)
        points, cells, leaves = pool.points[first:], pool.cells[first:], pool.leaves[first:]
        for at in range(last - first):
            leaves[at] = 1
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


@kernel
def advance(
    forest: Forest, pool: Pool, picks: Picks, repeats: Repeats, rows: Ints, level: float
) -> None:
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
            pool.settled[row] &= BOUNDED
        node = pool.leaves[row]
        if node and bound >= level and is_repeat(repeats, pool, row):
            bound = SPENT
        while node and bound >= level:
            node = kdtree.next_leaf(forest, cell, node, point, bound)
            if node:
                bound = min(bound, kdtree.leaf_distance(forest, cell, node, point))
        pool.bounds[row], pool.leaves[row], pool.seen[row] = bound, node, seen


@kernel
def _collect(bounds: Floats, start: int, stop: int, level: float, out: Ints) -> tuple[int, float]:
    found, tops, whole = start, splat(SPENT), stop - (stop - start) % LANES
    for first in range(start, whole, LANES):
        lanes = load(bounds, first)
        tops = maximum(tops, lanes)
        if largest(lanes) >= level:
            for row in range(first, first + LANES):
                out[found] = row
                found += bounds[row] >= level
    for row in range(whole, stop):
        tops, out[found] = maximum(tops, splat(bounds[row])), row
        found += bounds[row] >= level
    return found, largest(tops)


def rows_at(pool: Pool, out: Ints, level: float, threads: int) -> tuple[Ints, float, float]:
    """Give the rows whose bounds are at or above `level`, the largest bound, and that level."""

    def collect(part: slice) -> tuple[Ints, float]:
        stop, top = _collect(pool.bounds, part.start, part.stop, level, out)
        return out[part.start : stop], top

    rows, tops = zip(*in_slices(collect, len(out), 1, threads, most=1 << 19), strict=True)
    return np.concatenate(rows), max(tops), level
