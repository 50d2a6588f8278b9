"""Runs for when there is no model yet: every option in turn, the bounds, then the widest gaps."""

from dataclasses import dataclass, replace

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.acquisition.base import Acquisition, Candidates, Scores
from bsfnum.campaign.model.distances import gaps
from bsfnum.campaign.model.objectives import GoalModel
from bsfnum.design.factor import Factor

# Each outweighs the next. A gap is about one at most.
_REPEATED_OPTION, _CENTRE, _NEW_BOUND = -1e5, 1e3, 3.0
_CENTRAL = 100  # random candidates, of which the most central is taken


@dataclass(frozen=True)
class InitialDesign(Acquisition):
    """Earlier runs count as covering their options, bounds and surroundings.

    Attributes:
        ends: The least and the greatest of each column among the candidates.
        centre: A candidate near their mean.
    """

    model: GoalModel
    runs: Floats
    ends: Floats
    centre: Floats

    @classmethod
    def over(cls, model: GoalModel, runs: Floats, pool: Floats) -> "InitialDesign":
        centre = model.design.most_central(pool[:_CENTRAL])
        return cls(model, runs, np.array([pool.min(axis=0), pool.max(axis=0)]), centre)

    def scores(self, candidates: Candidates) -> Scores:
        design = self.model.design
        settings = candidates.settings
        values = np.zeros(len(settings))
        columns = map(design.split, (settings, self.runs, self.ends))
        for (factor, own), (_, runs), (_, ends) in zip(*columns, strict=True):
            if factor.codes is not None:
                codes = runs[runs >= 0].astype(np.int64)
                uses = np.bincount(codes, minlength=factor.codes.max() + 1)
                values += _REPEATED_OPTION * uses[own[:, 0].astype(np.int64)]
                continue
            for end in ends[: _sides(factor)]:
                reached = (own == end) & (ends[0] < ends[1])
                values += _NEW_BOUND * (reached & ~(runs == end).any(axis=0)).sum(axis=1)
        if not len(self.runs):
            values[(settings == self.centre).all(axis=1)] += _CENTRE
        values += gaps(design, settings, self.runs)
        return Scores(self.model.at(settings).violation, values)

    def adding(self, candidates: Candidates) -> "InitialDesign":
        return replace(self, runs=np.vstack([self.runs, candidates.settings]))


def _sides(factor: Factor) -> int:
    """Count the bounds of each column that are worth a run: the lower, or the upper too."""
    # A mixture's upper bounds are as many separate corners, which a batch cannot spare.
    if factor.is_blend:
        return 1
    return 2 if factor.axes else 0
