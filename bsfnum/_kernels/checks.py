"""Checks of a whole pool, on the kernels' own threads.

Torch's threads spin for milliseconds after each of its operations, and would take a core from the
kernel that follows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bsfnum._kernels.runtime import doubles, in_slices, integers, kernel
from bsfnum._support.arrays import Floats, Ints


def magnitude(data: NDArray[Any], threads: int) -> float:
    """Give the largest absolute value in some rows, or NaN if there is one."""

    def extremes(part: slice) -> tuple[float, float]:
        return -data[part].min(), data[part].max()

    return float(np.max(in_slices(extremes, len(data), 10 * data.shape[1], threads), initial=0))


@kernel
def _inside(points: Floats, cells: Ints, kinds: Ints, ends: Floats, tolerance: float) -> bool:
    for row in range(len(points)):
        if not 0 <= cells[row] < len(kinds):
            return False
        kind, total, sound = np.uint64(kinds[cells[row]]), 0.0, True
        for axis in range(points.shape[1]):
            total += points[row, axis]
            sound &= points[row, axis] >= -tolerance
            if ends[kind, axis] >= 0:
                sound &= abs(total - ends[kind, axis]) <= tolerance
                total = 0.0
        if not sound:
            return False
    return True


def all_inside(
    points: NDArray[Any], cells: Ints, kinds: Ints, ends: Floats, tolerance: float, threads: int
) -> bool:
    """Tell whether every row lies in its cell.

    `kinds` gives each cell's row of `ends`, which has the required sum at the last coordinate of
    each run of them, and -1 elsewhere.
    """

    def inside(part: slice) -> bool:
        return _inside(doubles(points[part]), integers(cells[part]), kinds, ends, tolerance)

    return all(in_slices(inside, len(points), 10 * points.shape[1], threads))
