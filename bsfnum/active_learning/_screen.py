"""Coverage of wide rows: matrix products find the few that matter, and the exact search picks.

Each row keeps an upper bound on its squared distance to the sites, which are the observations and
the picks. It meets further sites, in blocks, only while that bound is among the largest.

Error bound: for centred rows x and s of width D, |x|**2 + |s|**2 - 2 x.s is within
(2 D + 16) u (|x|**2 + |s|**2) of the true squared distance, in any order of summing and with the
centring's own rounding. On the CPU the products are NumPy's, in the pool's precision; on a GPU they
are torch's, in float64. Torch's float32 products may silently round far more than that.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bsfnum._kernels import farthest
from bsfnum._kernels.runtime import doubles
from bsfnum._support.arrays import Ints
from bsfnum._support.tensors import to_numpy

Array = Any  # a NumPy array, or a tensor on a GPU

FEWEST_ROWS = 1024  # that repay the screen on a CPU
FIRST_SITES = 16  # every row meets these; later blocks double
LEADERS = 32, 256  # the fewest and the most rows that go to the exact search at once, ties apart
_BLOCK_VALUES, _GPU_BLOCK_VALUES = 1 << 17, 1 << 26


def _host(array: Array) -> Any:
    return to_numpy(array) if isinstance(array, Tensor) else array


class _Bounds:
    """The rows' upper bounds, and the sites that each has met."""

    def __init__(self, points: Array, sites: Array, room: int, chunk_size: int) -> None:
        self.points, (size, width) = points, points.shape
        xp: Any = torch if isinstance(points, Tensor) else np
        self.xp, self.place = xp, {"device": points.device}
        # A GPU needs large blocks, and has them filled in far fewer steps.
        self.rows_a_block = max(1, _GPU_BLOCK_VALUES // max(width, chunk_size))
        kind, self.sites_a_block, self.growth = xp.float64, chunk_size, 8
        if xp is np:
            self.rows_a_block = min(chunk_size, max(64, _BLOCK_VALUES // width))
            self.sites_a_block = min(chunk_size, 128)
            kind, self.growth = points.dtype if width < 1 << 14 else np.float64, 2
        limits = xp.finfo(kind)
        self.error = (2 * width + 16) * float(limits.eps)  # twice the bound
        self.underflow = 8 * width * float(limits.tiny)
        self.center = xp.asarray(points[:: -(-size // 256)], dtype=kind).mean(0)
        self.sites = xp.empty((room, width), dtype=xp.float64, **self.place)
        self.factors = xp.empty((room, width), dtype=kind, **self.place)
        self.site_norms = xp.empty(room, dtype=kind, **self.place)
        self.count = 0
        self.add(sites)
        self.norms = xp.empty(size, dtype=kind, **self.place)
        self.upper = xp.empty(size, dtype=kind, **self.place)
        first = min(FIRST_SITES * self.growth // 2, chunk_size, self.count)
        self.met, self.edges = xp.full((size,), first, **self.place), [first]
        for start in range(0, size, self.rows_a_block):
            rows = slice(start, start + self.rows_a_block)
            centred = points[rows] - self.center
            self.norms[rows] = self._norms(centred)
            self.upper[rows] = xp.amin(self._products(centred, 0, first), 0) + self.norms[rows]
        # False for NaN and infinity too.
        self.usable = bool(self.norms.max() + self.site_norms[: self.count].max() < limits.max / 8)

    def _centred(self, rows: Array) -> Array:
        centred = self.xp.asarray(self.points[rows], dtype=self.center.dtype)
        centred -= self.center
        return centred

    def _norms(self, centred: Array) -> Array:
        return self.xp.linalg.vecdot(centred, centred) * (1 + self.error) + self.underflow

    def _products(self, centred: Array, start: int, stop: int) -> Array:
        """Give (sites, rows) upper bounds, less the rows' norms."""
        products = self.factors[start:stop] @ centred.T
        products += self.site_norms[start:stop, None]
        return products

    def add(self, sites: Array) -> None:
        new = slice(self.count, self.count + len(sites))
        self.sites[new], self.factors[new] = sites, sites - self.center
        self.site_norms[new] = self._norms(self.factors[new])
        self.factors[new] *= -2
        self.count = new.stop

    def _catch_up(self, level: float) -> Array:
        """Give the rows that are still at or above `level` when they have met every site."""
        xp, edges = self.xp, self.edges
        while edges[-1] < self.count:
            step = min(self.sites_a_block, max(FIRST_SITES, edges[-1] * (self.growth - 1)))
            edges.append(min(self.count, edges[-1] + step))
        live = xp.where(self.upper >= level)[0]
        start = int(self.met[live].min())
        for stop in (edge for edge in edges if edge > start):
            if stop < self.count and stop - start < FIRST_SITES:  # join small rounds of picks
                continue
            due = live[self.met[live] < stop]
            for at in range(0, len(due), self.rows_a_block):
                rows = due[at : at + self.rows_a_block]
                least = xp.amin(self._products(self._centred(rows), start, stop), 0)
                self.upper[rows] = xp.minimum(self.upper[rows], least + self.norms[rows])
            self.met[due], start = stop, stop
            live = live[self.upper[live] >= level]
        return live

    def _largest(self, values: Array, rank: int) -> float:
        if self.xp is np:
            return float(np.partition(values, -rank)[-rank])
        return float(values.topk(rank, sorted=False).values.min())

    def leaders(self, wanted: int) -> tuple[Array, float]:
        """Give about `wanted` rows, in order, and a level that every other distance is below."""
        rank = wanted
        while True:
            # A level that fell too far at once would send many rows through every site.
            rank = min(rank * self.growth, max(2 * wanted, len(self.upper) * self.growth // 32))
            level = max(self._largest(self.upper, rank), 0.0) if rank < len(self.upper) else 0.0
            live = self._catch_up(level)
            if len(live) > wanted:
                level = self._largest(self.upper[live], wanted)
                return live[self.upper[live] >= level], level
            if level == 0:
                return live, level

    def near(self, rows: Array) -> Array:
        """Give the sites that may be the nearest to one of `rows`."""
        flags = self.xp.zeros(self.count, dtype=bool, **self.place)
        for at in range(0, len(rows), self.rows_a_block):
            part = rows[at : at + self.rows_a_block]
            centred, norms = self._centred(part), self.norms[part]
            limits = self.upper[part] - norms * (1 - 2 * self.error) + 4 * self.underflow
            for start in range(0, self.count, self.sites_a_block):
                stop = min(self.count, start + self.sites_a_block)
                lower = self._products(centred, start, stop)
                lower -= 2 * self.error * self.site_norms[start:stop, None]
                flags[start:stop] |= (lower <= limits).any(1)
        return self.sites[: self.count][flags]


@np.errstate(over="ignore", under="ignore", invalid="ignore")
def search(points: Array, observed: Array, n: int, chunk_size: int) -> Ints | None:
    """Give the rows of the n picks, or None if a value is not finite or its square is too large."""
    picks = np.zeros(int(not len(observed)), np.int64)
    bounds = _Bounds(
        points, observed if len(observed) else points[:1], len(observed) + n, chunk_size
    )
    if not bounds.usable:
        return None
    bounds.upper[: len(picks)] = farthest.SPENT
    fewest, most = LEADERS
    wanted = min(most, fewest + 3 * n // 2)
    while len(picks) < n:
        rows, level = bounds.leaders(wanted)
        new = _pick(points[rows], bounds.near(rows), min(n - len(picks), len(rows)), level)
        chosen = rows[bounds.xp.asarray(new, **bounds.place)]
        bounds.upper[chosen] = farthest.SPENT
        bounds.add(points[chosen])
        picks = np.concatenate([picks, _host(chosen)])
        # With no pick, the leaders are too close to the level to be told from the rows below it.
        likely = min(3 * len(new), 3 * (n - len(picks)) // 2)
        wanted = min(most, fewest + likely) if len(new) else 4 * len(rows)
    return picks


def _pick(points: Array, sites: Array, n: int, level: float) -> Ints:
    """Pick exactly, for as long as the distances are above `level`."""
    points, sites = doubles(_host(points)), doubles(_host(sites))
    scale = farthest.scale_for(max(np.abs(points).max(), np.abs(sites).max(), math.sqrt(level)))
    cells, site_cells = (np.zeros(len(rows), np.int64) for rows in (points, sites))
    floor = level and max(level * scale * scale, 8 * farthest.TINY)
    return farthest.select(points, cells, sites, site_cells, n, scale=scale, threads=1, floor=floor)
