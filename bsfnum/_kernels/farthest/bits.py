"""For rows of only two values, such as fingerprints and one-hot codes.

A squared distance is then a fixed multiple of the number of places that differ. Those counts are
exact, so ties cost nothing: at each count, from the top down, the first row to keep it is the pick.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from bsfnum._kernels.runtime import SLICE_WORK, kernel
from bsfnum._support.arrays import Ints

Words = NDArray[np.uint64]

_BLOCK_VALUES = 1 << 17  # compared while they are in the cache


@intrinsic
def _count_ones(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


def pack(*arrays: NDArray[Any]) -> list[Words] | None:
    """Give each array's rows as bits, or None unless all hold the same two finite values."""
    width = arrays[0].shape[1]
    step, packed = max(1, _BLOCK_VALUES // width), []
    low, high = arrays[0][:64].min(), arrays[0][:64].max()
    if not -np.inf < low < high < np.inf:
        return None
    for array in arrays:
        packed.append(octets := np.zeros((len(array), -(-width // 64) * 8), np.uint8))
        for start in range(0, len(array), step):
            block = array[start : start + step]
            ones = block == high
            if np.count_nonzero(ones) + np.count_nonzero(block == low) < block.size:
                return None
            octets[start : start + step, : -(-width // 8)] = np.packbits(ones, axis=1)
    return [octets.view(np.uint64) for octets in packed]


@kernel
def _sweep(
    rows: Words,
    sites: Words,
    bounds: Ints,
    seen: Ints,
    level: int,
    start: int,
    picks: Ints,
    made: int,
) -> tuple[int, int]:
    """Pick the rows from `start` that stay at `level`. Give the next row, and the picks made."""
    known, budget = len(sites) - len(picks), SLICE_WORK
    for row in range(start, len(rows)):
        if made == len(picks) or budget < 0:
            return row, made
        bound, site = bounds[row], seen[row]
        while bound >= level and site < known + made:
            count = 0
            for word in range(rows.shape[1]):
                count += _count_ones(rows[row, word] ^ sites[site, word])
            bound, site = min(bound, count), site + 1
        budget -= (site - seen[row]) * rows.shape[1]
        bounds[row], seen[row] = bound, site
        if bound == level:
            for word in range(rows.shape[1]):
                sites[known + made, word] = rows[row, word]
            picks[made], bounds[row] = row, -1
            made += 1
    return len(rows), made


def search(rows: Words, observed: Words, n: int) -> Ints:
    """Give the rows of the n farthest-point picks, in order."""
    sites = np.concatenate([observed, np.empty((n, rows.shape[1]), np.uint64)])
    # More than any count, so that with no observation the first row is the first pick.
    bounds, seen = np.full(len(rows), 64 * rows.shape[1] + 1), np.zeros(len(rows), np.int64)
    picks, made = np.empty(n, np.int64), 0
    while made < n:
        level, row = int(bounds.max()), 0
        while made < n and row < len(rows):
            row, made = _sweep(rows, sites, bounds, seen, level, row, picks, made)
    return picks
