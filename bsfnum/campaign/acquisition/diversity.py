"""With specifications alone: recipes that meet them, and differ from those that already do."""

from dataclasses import dataclass, replace

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.acquisition.base import Acquisition, Candidates, Scores
from bsfnum.campaign.model.distances import gaps
from bsfnum.campaign.model.objectives import GoalModel


@dataclass(frozen=True)
class Diversity(Acquisition):
    """Scores the chance of meeting them, times the distance from the runs that likely do."""

    model: GoalModel
    met: Floats

    @classmethod
    def over(cls, model: GoalModel, made: Floats, pending: Floats) -> "Diversity":
        return cls(model, np.vstack([made[model.at(made).likely], pending]))

    def scores(self, candidates: Candidates) -> Scores:
        forecast = self.model.at(candidates.settings)
        distances = gaps(self.model.design, candidates.settings, self.met)
        return Scores(forecast.violation, forecast.log_chance + np.log(distances.clip(1e-9, 1)))

    def adding(self, candidates: Candidates) -> "Diversity":
        """A pending run keeps the others away, whatever its own chance."""
        model = self.model.condition_on_pending(candidates.settings)
        return Diversity(model, np.vstack([self.met, candidates.settings]))

    def rough(self) -> "Diversity":
        return replace(self, model=self.model.rough())
