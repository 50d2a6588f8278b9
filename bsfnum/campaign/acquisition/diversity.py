"""Recipes that meet the specifications, and differ from those that already do."""

from dataclasses import dataclass, replace

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.model.distances import gaps
from bsfnum.campaign.model.objectives import BARRED, Outlook


@dataclass(frozen=True)
class Variety:
    """Scores the chance of meeting them, times the distance from the runs that likely do."""

    outlook: Outlook
    met: Floats

    @classmethod
    def over(cls, outlook: Outlook, made: Floats, pending: Floats) -> "Variety":
        return cls(outlook, np.vstack([made[outlook.view(made).likely], pending]))

    def scores(self, settings: Floats) -> Floats:
        view, distances = self.outlook.view(settings), gaps(self.outlook.design, settings, self.met)
        return np.asarray(view.log_chance + np.log(distances.clip(1e-9, 1)) + BARRED * view.bars)

    def adding(self, settings: Floats) -> "Variety":
        """A pending run keeps the others away, whatever its own chance."""
        return Variety(self.outlook.believing(settings), np.vstack([self.met, settings]))

    def rough(self) -> "Variety":
        return replace(self, outlook=self.outlook.rough())
