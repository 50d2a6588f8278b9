"""Runs for when there is no model yet: every option in turn, the bounds, then the widest gaps."""

from dataclasses import dataclass, replace

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.model.distances import gaps
from bsfnum.campaign.model.objectives import BARRED, Outlook
from bsfnum.design import Mixture
from bsfnum.design.cells import Cells

# Each outweighs the next. A gap is about one at most.
_REPEATED_OPTION, _CENTRE, _NEW_BOUND = -1e5, 1e3, 3.0
_CENTRAL = 100  # random candidates, of which the most central is taken
_ON_BOUND = 0.6  # what a gap counts for on the boundary, where half of it is outside the design


@dataclass(frozen=True)
class Spread:
    """Earlier runs count as covering their options, bounds and surroundings.

    Attributes:
        ends: The least and the greatest of each column among the candidates.
        centre: A candidate near their mean.
    """

    outlook: Outlook
    runs: Floats
    ends: Floats
    centre: Floats

    @classmethod
    def over(cls, outlook: Outlook, runs: Floats, pool: Floats) -> "Spread":
        centre = outlook.design.most_central(pool[:_CENTRAL])
        return cls(outlook, runs, np.array([pool.min(axis=0), pool.max(axis=0)]), centre)

    def scores(self, settings: Floats) -> Floats:
        design = self.outlook.design
        scores, on_bound = BARRED * self.outlook.view(settings).bars, np.zeros(len(settings), bool)
        for (factor, own), (_, runs), (_, ends) in zip(
            *map(design.split, (settings, self.runs, self.ends)), strict=True
        ):
            if factor.codes is not None:
                uses = np.bincount(
                    runs[runs >= 0].astype(np.int64), minlength=factor.codes.max() + 1
                )
                scores += _REPEATED_OPTION * uses[own[:, 0].astype(np.int64)]
                continue
            # A mixture's upper bounds are as many separate corners, which a batch cannot spare.
            sides = 1 if isinstance(factor, Mixture | Cells) else 2 if factor.axes else 0
            for end in ends[:sides]:
                reached = (own == end) & (ends[0] < ends[1])
                scores += _NEW_BOUND * (reached & ~(runs == end).any(axis=0)).sum(axis=1)
                on_bound |= reached.any(axis=1)
        if not len(self.runs):
            scores += _CENTRE * (settings == self.centre).all(axis=1)
        return scores + gaps(design, settings, self.runs) * np.where(on_bound, _ON_BOUND, 1)

    def adding(self, settings: Floats) -> "Spread":
        return replace(self, runs=np.vstack([self.runs, settings]))

    def rough(self) -> "Spread":
        return self
