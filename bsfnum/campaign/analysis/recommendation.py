"""The recipes that the model thinks best, as opposed to those most worth trying."""

from dataclasses import dataclass, replace

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.acquisition.boxes import proper_front
from bsfnum.campaign.model.distances import gaps
from bsfnum.campaign.model.feasibility import Risk
from bsfnum.campaign.model.objectives import Outlook

SAFE = 0.9  # the chance of meeting every specification that a recommendation should have
_APART = 0.1  # the least gap between two recommendations on an open design
_TIER = 1e4


@dataclass(frozen=True)
class Recommendation:
    """Ranks by the objectives among safe settings, then by the chance, then by the miss.

    Of several objectives it takes the compromise: the worst is as far along the front as it can be.

    Attributes:
        ideal, extent: The front's best values, and how far its worst are from them.
    """

    outlook: Outlook
    risk: Risk | None
    runs: Floats
    ideal: Floats
    extent: Floats
    taken: Floats

    @classmethod
    def over(cls, outlook: Outlook, runs: Floats, standard: Floats) -> "Recommendation":
        """`runs` are known not to fail, and the front of `standard` sets the scale."""
        view = outlook.view(standard)
        front = points = view.points[view.likely] if view.likely.any() else view.points
        if points.shape[1]:
            front = points[proper_front(points)]
        # An objective that hardly varies along the front must not decide the compromise.
        extent = np.maximum(np.ptp(front, axis=0), view.points.std(axis=0) / 2)
        risk, outlook = outlook.risk and outlook.risk.strictest(), replace(outlook, risk=None)
        return cls(
            outlook, risk, runs, front.max(axis=0), np.where(extent > 0, extent, 1), runs[:0]
        )

    def scores(self, settings: Floats) -> Floats:
        view, design = self.outlook.view(settings), self.outlook.design
        merits = chances = np.exp(view.log_chance)
        if view.objectives:
            shares = (view.points - self.ideal) / self.extent
            merits = np.arcsinh(shares.min(axis=1) + 0.01 * shares.sum(axis=1))
        # Among those predicted to miss, the nearest comes first, however little is known of it.
        scores = np.where(
            chances >= SAFE,
            merits,
            np.where(view.misses > 0, -_TIER - view.misses, chances) - _TIER,
        )
        bars = view.bars
        if self.risk is not None:  # a recipe that has been made is known not to fail
            bars = bars + self.risk.bars(design.features(settings)) * (
                gaps(design, settings, self.runs) > 0
            )
        scores -= np.where(bars > 0, 4 * _TIER + np.arcsinh(bars), 0)
        if design.catalogue is None and len(self.taken):
            scores -= _TIER / 2 * (gaps(design, settings, self.taken) < _APART)
        return np.asarray(scores)

    def adding(self, settings: Floats) -> "Recommendation":
        return replace(self, taken=np.vstack([self.taken, settings]))

    def rough(self) -> "Recommendation":
        return replace(self, outlook=self.outlook.rough())
