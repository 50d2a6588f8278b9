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
from bsfnum.campaign.acquisition.base import Acquisition, Candidates, Scores
from bsfnum.campaign.acquisition.boxes import Boxes, proper_front
from bsfnum.campaign.goals import Utility
from bsfnum.campaign.model.distances import gaps
from bsfnum.campaign.model.objectives import GoalModel


@dataclass(frozen=True)
class Improvement(Acquisition):
    """The gain is weighted by the chance of meeting the specifications.

    It is also weighted by the share of a result that would not be noise, which keeps a noisy
    campaign from running its best recipe over and over.
    """

    model: GoalModel
    boxes: Boxes
    pending: Floats

    @classmethod
    def over(cls, model: GoalModel, made: Floats, pending: Floats) -> "Improvement":
        forecast = model.at(np.vstack([made, pending]))
        points = forecast.points
        met = points[forecast.likely]
        front = met[proper_front(met, model.defaults.least_trade)] if len(met) else points
        # A front of few points says little of its extent, so the runs' spread counts too.
        extent = np.maximum(np.ptp(front, axis=0), points.std(axis=0))
        extent = extent.clip(min=1e-9 * np.abs(points).max(axis=0))
        reference = front.min(axis=0) - model.defaults.reference_margin * extent
        return cls(model, Boxes.above(reference, met), pending)

    @cached_property
    def _levels(self) -> tuple[list[Floats], Ints, Ints]:
        """Each axis's finite levels, and the corners as rows of their table. Row 0 is infinity."""
        levels = []
        rows = []
        first = 1
        for corners in np.vstack([self.boxes.lows, self.boxes.highs]).T:
            finite = np.unique(corners[corners < np.inf])
            levels.append(finite)
            rows.append(np.where(corners < np.inf, first + np.searchsorted(finite, corners), 0))
            first += len(finite)
        lows, highs = np.split(np.column_stack(rows), 2)
        return levels, lows, highs

    def log_gains(self, utilities: list[Utility]) -> Floats:
        levels, lows, highs = self._levels
        logs = [
            each.log_excess(own).clip(min=-1e180)
            for each, own in zip(utilities, levels, strict=True)
        ]
        if len(logs) == 1:
            return np.asarray(logs[0][0])
        # Each axis is scaled by its largest term, so only a hopeless candidate underflows.
        table = np.vstack([np.zeros(logs[0].shape[1]), *(np.exp(each - each[0]) for each in logs)])
        sums = sum_boxes(table, lows, highs).clip(min=1e-300)
        return np.asarray(np.log(sums) + sum(each[0] for each in logs))

    def scores(self, candidates: Candidates) -> Scores:
        defaults = self.model.defaults
        forecast = self.model.at(candidates.settings)
        values = self.log_gains(forecast.utilities) + forecast.log_chance
        values += defaults.signal_power * forecast.log_signal
        distances = gaps(self.model.design, candidates.settings, self.pending)
        return Scores(forecast.violation + (defaults.least_gap - distances).clip(min=0), values)

    def adding(self, candidates: Candidates) -> "Improvement":
        model = self.model.condition_on_pending(candidates.settings)
        forecast = model.at(candidates.settings)
        boxes = reduce(Boxes.without, forecast.points[forecast.likely], self.boxes)
        return Improvement(model, boxes, np.vstack([self.pending, candidates.settings]))

    def rough(self) -> "Improvement":
        return replace(self, model=self.model.rough())
