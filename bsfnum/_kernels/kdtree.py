"""A kd-tree over each cell's observations, walked leaf by leaf so that a search can pause.

Nodes are numbered as in a heap, from 1, and all leaves of a tree lie at one depth. A leaf's points
are stored in blocks of up to `LANES`, axis by axis, so one vector operation serves a whole block.
The walk is the usual nearest-side-first one, but it needs no stack: the last leaf is its state.
"""

from typing import Any, NamedTuple

import numpy as np

from bsfnum._kernels.runtime import in_slices, inlined, kernel, subroutine
from bsfnum._kernels.simd import LANES, fma, load, smallest, splat
from bsfnum._support.arrays import Floats, Ints

# Starting a block's sums from a window on this array sets its unused lanes to infinity.
_UNUSED = np.repeat([0.0, np.inf], LANES)
_SPREAD_SAMPLE = 16


class Forest(NamedTuple):
    """One tree for each cell. Node k of cell c is entry `bases[c] + k` of the node arrays."""

    bases: Ints  # (cells + 1,)
    spans: Ints  # (nodes, 2): each node's run in `rows`
    axes: Ints  # (nodes,)
    splits: Floats  # (nodes,): scaled; infinite where the right side is empty
    rows: Ints  # the observations, in leaf order
    blocks: Floats  # their scaled coordinates
    block: int  # points in a full block
    scale: float  # a power of two that keeps squared distances within range


@inlined
def _partition(keys: Floats, rows: Ints, start: int, stop: int, pivot: float, equal: bool) -> int:
    """Move keys below the pivot (or equal to it) to the front, with no branch to mispredict."""
    for at in range(start, stop):
        key, row = keys[at], rows[at]
        keys[at], rows[at] = keys[start], rows[start]
        keys[start], rows[start] = key, row
        start += (key < pivot) | (equal & (key == pivot))
    return start


@subroutine
def _select(keys: Floats, rows: Ints, start: int, stop: int, rank: int) -> None:
    """Quickselect with scattered pivots, which neither sorted nor repeated keys slow down."""
    state = start
    while stop - start > 1:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        pivot = keys[start + (state * (stop - start) >> 31)]
        below = _partition(keys, rows, start, stop, pivot, False)
        if rank < below:
            stop = below
        elif below > start:
            start = below
        else:
            start = _partition(keys, rows, start, stop, pivot, True)
            if rank < start:
                return


@inlined
def _widest_axis(points: Floats, rows: Ints, start: int, stop: int) -> int:
    widest, extent = 0, -1.0
    for axis in range(points.shape[1]):
        low, high = np.inf, -np.inf
        for at in range(start, stop, 1 + (stop - start) // _SPREAD_SAMPLE):
            low, high = min(low, points[rows[at], axis]), max(high, points[rows[at], axis])
        if high - low > extent:
            widest, extent = axis, high - low
    return widest


@kernel
def _split_level(forest: Forest, points: Floats, first: int, leaf: int, keys: Floats) -> None:
    """Split nodes `first` to `2 * first - 1` of every tree, at a whole number of leaves."""
    for cell in range(len(forest.bases) - 1):
        base = forest.bases[cell]
        for node in range(first, min(2 * first, (forest.bases[cell + 1] - base) // 2)):
            start, stop = forest.spans[base + node, 0], forest.spans[base + node, 1]
            middle = min(stop, start + ((stop - start - 1) // leaf // 2 + 1) * leaf)
            if middle < stop:
                axis = _widest_axis(points, forest.rows, start, stop)
                for at in range(start, stop):
                    keys[at] = points[forest.rows[at], axis]
                _select(keys, forest.rows, start, stop, middle)
                forest.axes[base + node] = axis
                forest.splits[base + node] = keys[middle] * forest.scale
            left = base + 2 * node
            forest.spans[left, 0], forest.spans[left, 1] = start, middle
            forest.spans[left + 1, 0], forest.spans[left + 1, 1] = middle, stop


@kernel
def _pack(forest: Forest, points: Floats, starts: Ints, stops: Ints) -> None:
    width = points.shape[1]
    for block in range(len(starts)):
        start, count = starts[block], stops[block] - starts[block]
        for at in range(count):
            for axis in range(width):
                value = points[forest.rows[start + at], axis] * forest.scale
                forest.blocks[start * width + axis * count + at] = value


def build(points: Floats, cells: Ints, block: int, leaf: int, scale: float) -> Forest:
    """Index points whose cells are 0, 1, ... with none empty. `leaf` is a multiple of `block`."""
    counts = np.bincount(cells)
    stops = np.cumsum(counts)
    depths = np.frexp((counts - 1) // leaf)[1].astype(np.int64)
    bases = np.concatenate([[0], np.cumsum(2 << depths)])
    nodes = int(bases[-1])
    forest = Forest(
        bases=bases,
        spans=np.zeros((nodes, 2), np.int64),
        axes=np.zeros(nodes, np.int64),
        splits=np.full(nodes, np.inf),
        rows=np.argsort(cells, kind="stable"),
        blocks=np.zeros(points.size + LANES),
        block=block,
        scale=scale,
    )
    forest.spans[bases[:-1] + 1, 0], forest.spans[bases[:-1] + 1, 1] = stops - counts, stops
    keys = np.empty(len(points))
    for depth in range(depths.max()):
        _split_level(forest, points, 1 << depth, leaf, keys)
    within_cell = np.arange(len(points)) - np.repeat(stops - counts, counts)
    edges = np.append(np.flatnonzero(within_cell % block == 0), len(points))
    in_slices(
        lambda part: _pack(forest, points, edges[:-1][part], edges[1:][part]),
        len(edges) - 1,
        10 * block * points.shape[1],
        threads=1,
    )
    return forest


@inlined
def block_distances(
    point: Floats, scale: float, data: Floats, at: int, stride: int, count: int
) -> Any:
    """Give squared distances to `count` scaled points, whose axes lie `stride` apart in `data`."""
    total = load(_UNUSED, LANES - count)
    for axis in range(len(point)):
        gap = load(data, at + axis * stride) - splat(point[axis] * scale)
        total = fma(gap, gap, total)
    return total


@inlined
def leaf_distance(forest: Forest, cell: int, node: int, point: Floats) -> float:
    """Give the least squared distance from `point` to a leaf's observations."""
    entry = forest.bases[cell] + node
    start, stop = forest.spans[entry, 0], forest.spans[entry, 1]
    least = np.inf
    while start < stop:
        count = min(forest.block, stop - start)
        lanes = block_distances(
            point, forest.scale, forest.blocks, start * len(point), count, count
        )
        least = min(least, smallest(lanes))
        start += count
    return least


@inlined
def is_leaf(forest: Forest, cell: int, node: int) -> bool:
    return bool(2 * node >= forest.bases[cell + 1] - forest.bases[cell])


@inlined
def _gap(forest: Forest, cell: int, node: int, point: Floats) -> float:
    entry = np.uint64(forest.bases[cell] + node)
    return float(point[np.uint64(forest.axes[entry])] * forest.scale - forest.splits[entry])


@inlined
def nearer_child(forest: Forest, cell: int, node: int, point: Floats) -> int:
    return 2 * node + (_gap(forest, cell, node, point) > 0)


@inlined
def first_leaf(forest: Forest, cell: int, node: int, point: Floats) -> int:
    """Descend from `node`, always to the side that `point` is on."""
    while not is_leaf(forest, cell, node):
        node = nearer_child(forest, cell, node, point)
    return node


@inlined
def next_leaf(forest: Forest, cell: int, node: int, point: Floats, limit: float) -> int:
    """Find the leaf after `node` that may hold a squared distance within `limit`, or 0.

    Rounding is monotone, so no computed distance beyond a split is below the computed gap.
    """
    while node > 1:
        gap = _gap(forest, cell, node >> 1, point)
        if ((node & 1) == (gap > 0)) & (gap * gap <= limit):
            return first_leaf(forest, cell, node ^ 1, point)
        node >>= 1
    return 0
