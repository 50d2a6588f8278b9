"""The region that no point of a front dominates, as disjoint boxes. Every axis is maximised."""

from dataclasses import dataclass

import numpy as np

from bsfnum._kernels.fronts import dominated
from bsfnum._support.arrays import Floats, Ints

_MOST_BOXES = 4000


def undominated(points: Floats) -> Ints:
    """Give the rows that no other beats, and the first of equal ones, by descending first axis."""
    order = np.lexsort(-points.T[::-1])
    costs = -points[order]
    kept = ~dominated(costs, costs)
    kept[1:] &= (costs[1:] != costs[:-1]).any(axis=1)  # sorting has put equal rows together
    return order[kept]


def proper_front(points: Floats, least_trade: float) -> Ints:
    """Give the undominated rows, but for those that gain next to nothing for what they give up.

    A model's objectives are never quite flat, so without this a front grows long, useless tails.
    `least_trade` is the share of one objective's range that is worth all of another's.
    """
    if points.shape[1] < 2 or not len(points):
        return undominated(points)
    shares = (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(min=1e-300)
    return undominated(shares + least_trade * shares.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Boxes:
    """(boxes, axes) corners. An upper one may be infinite."""

    lows: Floats
    highs: Floats

    @classmethod
    def above(cls, reference: Floats, points: Floats) -> "Boxes":
        boxes = cls(reference[None], np.full((1, len(reference)), np.inf))
        for point in points[undominated(points)]:
            boxes = boxes.without(point)
        return boxes

    def without(self, point: Floats) -> "Boxes":
        """Cut out what a point dominates. Of too many boxes, the smallest are dropped."""
        cut = (self.lows < point).all(axis=1)
        lows, highs, low, high = (
            [self.lows[~cut]],
            [self.highs[~cut]],
            self.lows[cut],
            self.highs[cut],
        )
        for axis in reversed(range(len(point))):
            beyond = high[:, axis] > point[axis]
            lows.append(np.where(np.arange(len(point)) == axis, point, low[beyond]))
            highs.append(high[beyond])
            high[:, axis] = np.minimum(high[:, axis], point[axis])
        low, high = np.vstack(lows), np.vstack(highs)
        if len(low) > _MOST_BOXES:
            sides = np.minimum(high, 2 * low.max(axis=0) - low.min(axis=0)) - low
            kept = np.sort(np.argsort(-sides.prod(axis=1), kind="stable")[:_MOST_BOXES])
            low, high = low[kept], high[kept]
        return Boxes(low, high)
