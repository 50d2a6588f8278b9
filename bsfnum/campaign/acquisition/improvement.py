"""Log expected improvement, of one objective or of a front's hypervolume.

Objectives are independent, so the expected gain within a box is a product over its axes, of
E(g - low)⁺ - E(g - high)⁺. One objective has one box, from the best so far upwards. The best so far
is the model's, not the luckiest measurement, among runs that likely meet the specifications.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from bsfnum._kernels.boxes import sum_boxes
from bsfnum._support.arrays import Floats, Ints
from bsfnum.campaign.acquisition.boxes import Boxes, proper_front
from bsfnum.campaign.model.distances import gaps
from bsfnum.campaign.model.objectives import BARRED, Normal, Outlook

# Plain expected improvement spends a small budget on corners, so deviations count for less.
_BOLDNESS = 0.8
_APART = 0.02  # the least gap between pending runs: a sure model would ask for one point twice
_MARGIN = 0.1  # of the front's extent, by which the reference point lies beyond its worst values


@dataclass(frozen=True)
class Improvement:
    """The gain is weighted by the chance of meeting the specifications.

    It is also weighted by the share of a result that would not be noise, which keeps a noisy
    campaign from running its best recipe over and over.
    """

    outlook: Outlook
    boxes: Boxes
    pending: Floats

    @classmethod
    def over(cls, outlook: Outlook, made: Floats, pending: Floats) -> "Improvement":
        view = outlook.view(np.vstack([made, pending]))
        points, met = view.points, view.points[view.likely]
        front = met[proper_front(met)] if len(met) else points
        # A front of few points says little of its extent, so the runs' spread counts too.
        extent = np.maximum(np.ptp(front, axis=0), points.std(axis=0)).clip(
            min=1e-9 * np.abs(points).max(axis=0)
        )
        return cls(outlook, Boxes.above(front.min(axis=0) - _MARGIN * extent, met), pending)

    @cached_property
    def _levels(self) -> tuple[list[Floats], Ints, Ints]:
        """Each axis's finite levels, and the corners as rows of their table. Row 0 is infinity."""
        levels, rows, first = [], [], 1
        for corners in np.vstack([self.boxes.lows, self.boxes.highs]).T:
            levels.append(finite := np.unique(corners[corners < np.inf]))
            rows.append(np.where(corners < np.inf, first + np.searchsorted(finite, corners), 0))
            first += len(finite)
        lows, highs = np.split(np.column_stack(rows), 2)
        return levels, lows, highs

    def log_gains(self, objectives: list[Normal]) -> Floats:
        levels, lows, highs = self._levels
        logs = [
            each.log_excess(own).clip(min=-1e180)
            for each, own in zip(objectives, levels, strict=True)
        ]
        if len(logs) == 1:
            return np.asarray(logs[0][0])
        # Each axis is scaled by its largest term, so only a hopeless candidate underflows.
        table = np.vstack([np.zeros(logs[0].shape[1]), *(np.exp(each - each[0]) for each in logs)])
        sums = sum_boxes(table, lows, highs).clip(min=1e-300)
        return np.asarray(np.log(sums) + sum(each[0] for each in logs))

    def scores(self, settings: Floats) -> Floats:
        view, design = self.outlook.view(settings, _BOLDNESS), self.outlook.design
        bars = view.bars + (_APART - gaps(design, settings, self.pending)).clip(min=0)
        return np.asarray(
            self.log_gains(view.objectives) + view.log_chance + view.signal + BARRED * bars
        )

    def adding(self, settings: Floats) -> "Improvement":
        view = (outlook := self.outlook.believing(settings)).view(settings)
        boxes = reduce(Boxes.without, view.points[view.likely], self.boxes)
        return Improvement(outlook, boxes, np.vstack([self.pending, settings]))

    def rough(self) -> "Improvement":
        return replace(self, outlook=self.outlook.rough())
