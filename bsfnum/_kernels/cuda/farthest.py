"""Farthest-point kernels for the GPU. See the CPU module for the error bound."""

import functools
import math
from typing import Any

from numba import cuda, float64, int64, uint64

from bsfnum._kernels import farthest
from bsfnum._kernels.farthest import SPENT

TILE = 8  # sites in flight for each thread; the array of sites ends with this many spare rows
PICK_THREADS = 512  # `pick` runs as one block of at most this many threads, a power of two
_REGISTER_WIDTH = 32

_widen = cuda.jit(device=True)(farthest.widen)


@cuda.jit(device=True)
def _first_not_below(values: Any, low: int, high: int, limit: Any, inclusive: bool) -> int:
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < limit or (inclusive and values[middle] == limit):
            low = middle + 1
        else:
            high = middle
    return low


@functools.cache
def observe_kernel(width: int) -> Any:
    """Compile for one width, so that a narrow candidate stays in its thread's registers."""
    narrow = width <= _REGISTER_WIDTH
    held = width if narrow else 1

    @cuda.jit
    def observe(
        points: Any,
        cells: Any,
        rows: Any,
        sites: Any,
        site_cells: Any,
        keys: Any,
        key_axis: int,
        scale: float,
        bounds: Any,
    ) -> None:
        """Lower the bounds of `rows` to the nearest sites of their cells.

        Sites are scaled and flat, in order of cell and then of `keys`, their coordinates on
        `key_axis`. A row works outwards from its own key until that gap alone reaches its bound:
        rounding is monotone, so no computed distance beyond is less.
        """
        if cuda.grid(1) >= len(rows):
            return
        row = rows[cuda.grid(1)]
        point, totals = cuda.local.array(held, float64), cuda.local.array(TILE, float64)
        for axis in range(held):
            point[axis] = float64(points[row, axis]) * scale
        key, bound = float64(points[row, key_axis]) * scale, bounds[row]
        first = _first_not_below(site_cells, 0, len(keys), cells[row], False)
        stop = _first_not_below(site_cells, first, len(keys), cells[row], True)
        # Whole tiles from the cell's start, so that neighbouring threads read the same ones.
        right = _first_not_below(keys, first, stop, key, False)
        left = right = right - (right - first) % TILE
        while True:
            above = max(keys[uint64(right)] - key, 0.0) if right < stop else math.inf
            below = key - keys[uint64(left - 1)] if left > first else math.inf
            if bound <= min(above, below) * min(above, below):
                break
            if above <= below:
                site, right = right, right + TILE
            else:
                site = left = left - TILE
            for k in range(TILE):
                totals[k] = 0.0
            for axis in range(width):
                value = point[axis] if narrow else float64(points[row, axis]) * scale
                for k in range(TILE):
                    gap = value - sites[uint64((site + k) * width + axis)]
                    totals[k] += gap * gap
            for k in range(TILE):
                if (totals[k] < bound) & (k < stop - site):
                    bound = totals[k]
        bounds[row] = bound

    return observe


@cuda.jit
def pick(axes: Any, cells: Any, bounds: Any, level: float, picks: Any) -> None:
    """Pick greedily among the leading rows, for as long as float64 leaves no doubt.

    `axes` is their (width, rows) scaled coordinates, and no other row's bound exceeds `level`.
    """
    bests = cuda.shared.array(PICK_THREADS, float64)
    seconds = cuda.shared.array(PICK_THREADS, float64)
    rows = cuda.shared.array(PICK_THREADS, int64)
    thread, threads, winner = cuda.threadIdx.x, cuda.blockDim.x, -1
    for count in range(len(picks)):
        best, second, best_row = -math.inf, level, 0
        for row in range(thread, len(bounds), threads):
            bound = bounds[row]
            if winner >= 0 and bound > level and cells[row] == cells[winner]:
                distance = 0.0
                for axis in range(len(axes)):
                    gap = axes[axis, row] - axes[axis, winner]
                    distance += gap * gap
                bounds[row] = bound = SPENT if row == winner else min(bound, distance)
            second = max(second, min(best, bound))
            if bound > best:
                best, best_row = bound, row
        bests[thread], seconds[thread], rows[thread] = best, second, best_row
        cuda.syncthreads()
        half = threads >> 1
        while half:
            if thread < half:
                other = thread + half
                runner_up = min(bests[thread], bests[other])
                seconds[thread] = max(seconds[thread], max(seconds[other], runner_up))
                if bests[other] > bests[thread]:
                    bests[thread], rows[thread] = bests[other], rows[other]
            cuda.syncthreads()
            half >>= 1
        if bests[0] <= _widen(seconds[0], len(axes)):
            return
        winner = rows[0]
        if thread == 0:
            picks[count] = winner
        cuda.syncthreads()
