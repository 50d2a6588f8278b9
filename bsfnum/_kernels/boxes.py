"""Sums of products over boxes, which give an expected gain in hypervolume."""

import numpy as np

from bsfnum._kernels.runtime import doubles, in_slices, integers, kernel
from bsfnum._support.arrays import Floats, Ints

_LANES = 256  # candidates whose table stays in cache while every box passes over it


@kernel
def _sum_boxes(table: Floats, lows: Ints, highs: Ints, product: Floats, out: Floats) -> None:
    for box in range(len(lows)):
        for at in range(len(out)):
            product[at] = 1.0
        for axis in range(lows.shape[1]):
            low, high = table[lows[box, axis]], table[highs[box, axis]]
            for at in range(len(out)):
                product[at] *= max(low[at] - high[at], 0.0)
        for at in range(len(out)):
            out[at] += product[at]


def sum_boxes(table: Floats, lows: Ints, highs: Ints) -> Floats:
    """Give, for each column of `table`, the sum over boxes of Π (table[low] - table[high]).

    `lows` and `highs` are (boxes, axes) rows of the table.
    """
    out, lows, highs = np.zeros(table.shape[1]), integers(lows), integers(highs)

    def work(part: slice) -> None:
        _sum_boxes(doubles(table[:, part]), lows, highs, np.empty(_LANES), out[part])

    in_slices(work, len(out), lows.size, threads=1, most=_LANES)
    return out
