"""Keep away from where runs fail."""

from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.record.events import Run
from bsfnum.campaign.record.record import Record
from bsfnum.gp import Defaults, Posterior, Sites, fit_classifier, has_pattern


class Feasibility(NamedTuple):
    """The chance that a run succeeds, and how much of it an ask may give up.

    A search finds wherever the chance is overrated, so no fixed risk holds the rate of failure
    down. Each recent failure cuts the risk that is allowed. So does each risky pending run, so that
    a batch steps back from an edge, and does not go over it as one.

    Attributes:
        posterior: Gives the chance that answers state.
        guide: Its weightiest process, which asks go by. The others keep too far from an edge.
        best: The guide's highest chance at any run.
        allowed: The share of that which may be lost.
    """

    posterior: Posterior
    guide: Posterior
    best: float
    allowed: float

    @classmethod
    def of(cls, record: Record, defaults: Defaults) -> "Feasibility | None":
        """Give None unless some runs have failed, and in a pattern."""
        runs = record.having("done", "partial", "failed")
        needed = [record.columns.index(name) for name in record.aims.measured]
        succeeded = np.array([_has_succeeded(run, needed) for run in runs], bool)
        if succeeded.all() or not succeeded.any():
            return None
        design = record.design
        sites = design.features(record.settings(runs))
        fit = fit_classifier(design.layout, sites, succeeded, defaults)
        if not has_pattern(fit):
            return None
        posterior = fit.subset_posterior
        guide = posterior.leader()
        start = cls(posterior, guide, float(guide.predict(sites).max()), defaults.most_risk)
        recent = int(np.count_nonzero(~succeeded[-defaults.recent_runs :]))
        pending = design.features(record.settings(record.having("pending")))
        return start.scaled(defaults.risk_cut**recent).given(pending)

    def scaled(self, factor: float) -> "Feasibility":
        """Multiply the risk that is allowed. Zero gives the least."""
        return self._replace(allowed=max(factor * self.allowed, self.posterior.defaults.least_risk))

    def given(self, pending: Sites) -> "Feasibility":
        cut = self.posterior.defaults.risk_cut
        risky = self.guide.predict(pending) < self.best * (1 - cut * self.allowed)
        return self.scaled(cut ** int(risky.sum()))

    def violation(self, sites: Sites) -> Floats:
        """Give how far each site's chance is below what is acceptable."""
        return (self.best * (1 - self.allowed) - self.guide.predict(sites)).clip(min=0)


def _has_succeeded(run: Run, needed: list[int]) -> bool:
    """A blank waits for its result, unless `run` measured it: a function has no more to give."""
    lacks_a_goal = any(run.result(output) is None for output in needed)
    return not (run.failed or (lacks_a_goal and run.told_by == "loop"))
