"""What the search knows about candidates and picks, and how far float64 can be trusted."""

import math
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from bsfnum._kernels.runtime import inlined
from bsfnum._support.arrays import Floats, Ints

Distance = TypeVar("Distance", float, Floats)

TINY = 2.0**-1000
SPENT = -1.0  # the bound of a row that is picked, or that repeats a site or an earlier row
BOUNDED, EXACT = 1, 3  # so that `& BOUNDED` demotes an exact key and leaves a missing one


class Pool(NamedTuple):
    """The candidates, and how far the search has come with each."""

    points: Floats
    cells: Ints
    bounds: Floats
    leaves: NDArray[np.int32]  # the last leaf scanned; 0 once the tree is finished
    seen: NDArray[np.int32]  # how many of its cell's picks the bound covers
    keys: Ints  # of the exact distance to some site, unless `settled` is 0
    settled: NDArray[np.int8]  # EXACT if that site is the nearest, or else BOUNDED


class Picks(NamedTuple):
    """The picks so far, in order and by cell."""

    order: Ints
    total: Ints  # one element
    starts: Ints  # (cells + 1,): each cell's room in `rows`
    counts: Ints
    rows: Ints
    blocks: Floats  # scaled coordinates; within a cell, axis by axis


def scale_for(largest: float) -> float:
    """Choose the power of two that leaves the most room below the largest coordinate."""
    return math.ldexp(1.0, min(480 - math.frexp(largest)[1], 1000))


@inlined
def widen(distance: Distance, width: int) -> Distance:
    return distance * (1 + (width + 4) * 2.0**-51) + TINY
