"""Notice candidates that repeat an observation or an earlier candidate, by hashing.

Such a row can only be picked at distance zero, so it needs no scan. A miss costs only time.
"""

from typing import NamedTuple

import numpy as np

from bsfnum._kernels.farthest.state import Pool
from bsfnum._kernels.runtime import in_slices, inlined, kernel
from bsfnum._support.arrays import Floats, Ints

_PROBES = 4


class Repeats(NamedTuple):
    """Two hash tables of rows, with -1 in empty slots. Their lengths are powers of two."""

    observed: Floats
    observed_cells: Ints
    sites: Ints
    candidates: Ints  # filled during the search, and it may forget


@inlined
def _hash(point: Floats, cell: int) -> int:
    code = cell
    for value in point:
        code = (code ^ (code >> 29) ^ int(np.float64(value).view(np.int64))) * 0x2545F4914F6CDD1D
    return (code ^ (code >> 29)) * 0x2545F4914F6CDD1D >> 32


@inlined
def _same(points: Floats, cells: Ints, row: int, point: Floats, cell: int) -> bool:
    same = row >= 0 and cells[row] == cell
    for axis in range(len(point)):
        same = same and points[row, axis] == point[axis]
    return bool(same)


@kernel
def _insert(repeats: Repeats, start: int, stop: int) -> None:
    for row in range(start, stop):
        code = _hash(repeats.observed[row], repeats.observed_cells[row])
        for probe in range(_PROBES):
            slot = (code + probe) & (len(repeats.sites) - 1)
            if repeats.sites[slot] < 0:
                repeats.sites[slot] = row
                break


def index(observed: Floats, observed_cells: Ints, candidates: int) -> Repeats:
    sizes = 2 << len(observed).bit_length(), 1 << min(16, candidates.bit_length())
    repeats = Repeats(observed, observed_cells, *(np.full(size, -1) for size in sizes))
    cost = 10 * observed.shape[1]
    in_slices(lambda part: _insert(repeats, part.start, part.stop), len(observed), cost, threads=1)
    return repeats


@inlined
def is_repeat(repeats: Repeats, pool: Pool, row: int) -> bool:
    point, cell = pool.points[row], pool.cells[row]
    code = _hash(point, cell)
    for probe in range(_PROBES):
        site = repeats.sites[(code + probe) & (len(repeats.sites) - 1)]
        if site < 0:
            break
        if _same(repeats.observed, repeats.observed_cells, site, point, cell):
            return True
    slot = code & (len(repeats.candidates) - 1)
    twin = repeats.candidates[slot]
    if twin < row and _same(pool.points, pool.cells, twin, point, cell):
        return True
    repeats.candidates[slot] = row
    return False
