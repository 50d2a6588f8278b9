"""For small jobs in one cell: every distance, by one short kernel that is quick to compile."""

import numpy as np

from bsfnum._kernels.farthest.state import SPENT, TINY, widen
from bsfnum._kernels.kdtree import block_distances
from bsfnum._kernels.runtime import kernel
from bsfnum._kernels.simd import LANES, load, minimum, store
from bsfnum._support.arrays import Floats, Ints

MOST_WORK = 4_000_000  # coordinate differences; the tree is the faster beyond them
MOST_PICKS = 32
_MOST_TIED = 64  # rows that are settled one at a time


@kernel
def _lower(axes: Floats, sites: Floats, bounds: Floats) -> None:
    for first in range(0, len(bounds), LANES):
        least = load(bounds, first)
        for site in range(len(sites)):
            distances = block_distances(sites[site], 1.0, axes, first, len(bounds), LANES)
            least = minimum(least, distances)
        store(bounds, first, least)


def _settle(tied: Floats, sites: Floats) -> tuple[int, int] | None:
    """Find the first farthest row, and its distance, in Python's integers.

    The scale leaves 480 bits above the point, so all but the oddest coordinates are whole.
    """
    distances = np.square(tied[:, None] - sites).sum(axis=2)
    rows, near = np.nonzero(distances <= widen(distances.min(axis=1), tied.shape[1])[:, None])
    pairs = np.stack([tied[rows], sites[near]])
    if len(rows) > 8 * _MOST_TIED or (pairs != np.rint(pairs)).any():
        return None
    exact: dict[int, int] = {}
    for row, a, b in zip(rows.tolist(), *pairs.tolist(), strict=True):
        distance = sum((int(x) - int(y)) ** 2 for x, y in zip(a, b, strict=True))
        exact[row] = min(distance, exact.get(row, distance))
    return max(exact.items(), key=lambda item: item[1])


def search(points: Floats, observed: Floats, n: int, scale: float) -> Ints | None:
    """Make up to n picks at distances above zero, or give None if the ties are too much work."""
    if scale < 1:  # it could round the smallest coordinates
        return None
    (size, width), known = points.shape, len(observed)
    axes = np.zeros((width, -(-size // LANES) * LANES))
    np.multiply(points.T, scale, out=axes[:, :size])
    sites = np.empty((known + n, width))
    np.multiply(observed, scale, out=sites[:known])
    bounds = np.full(axes.shape[1], np.inf)
    bounds[size:] = SPENT
    picks, applied = list[int](), 0
    for count in range(known, known + n):
        _lower(axes, sites[applied:count], bounds)
        row = int(bounds.argmax())
        best, bounds[row] = float(bounds[row]), SPENT
        if best <= TINY or best <= widen(float(bounds.max()), width):
            bounds[row] = best
            tied = np.flatnonzero(widen(bounds, width) >= best)
            settled = _settle(axes.T[tied], sites[:count]) if len(tied) <= _MOST_TIED else None
            if settled is None:
                return None
            if settled[1] == 0:
                break
            row = int(tied[settled[0]])
        picks.append(row)
        bounds[row], sites[count], applied = SPENT, axes[:, row], count
    return np.array(picks, np.int64)
