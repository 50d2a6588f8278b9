"""Keep away from where runs fail."""

from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.record.record import Record
from bsfnum.gp import Classifier, Sites, fit_classifier

# A search finds wherever the chance is overrated, so no fixed risk holds the rate of failure down.
# The risk allowed starts at the first of these, and each recent failure cuts it. So does each risky
# pending run, so that a batch steps back from an edge and does not go over it as one.
_MOST, _LEAST, _CUT, _RECENT = 0.3, 0.003, 0.25, 12


class Risk(NamedTuple):
    """The chance of success, its best value at any run, and the share of that which may be lost."""

    classifier: Classifier
    best: float
    allowed: float

    @classmethod
    def of(cls, record: Record) -> "Risk | None":
        """Give None unless some runs have failed, and in a pattern."""
        runs = record.having("done", "partial", "failed")
        succeeded = np.array([not run.failed for run in runs], bool)
        # A goal's result that is no longer to be expected is as good as a failure.
        for output in (record.columns.index(name) for name in record.aims.measured):
            latest = max((r.batch or 0 for r in runs if r.result(output) is not None), default=0)
            for row, run in enumerate(runs):
                overdue = run.told_by == "loop" or (run.batch or latest) < latest
                succeeded[row] &= not (overdue and run.result(output) is None)
        if succeeded.all() or not succeeded.any():
            return None
        sites = record.design.features(record.settings(runs))
        if (classifier := fit_classifier(record.design.layout, sites, succeeded)) is None:
            return None
        allowed = max(_MOST * _CUT ** int((~succeeded[-_RECENT:]).sum()), _LEAST)
        risk = cls(classifier, float(classifier.chance(sites).max()), allowed)
        return risk.given(record.design.features(record.settings(record.having("pending"))))

    def given(self, pending: Sites) -> "Risk":
        risky = self.classifier.chance(pending) < self.best * (1 - _CUT * self.allowed)
        return self._replace(allowed=max(self.allowed * _CUT ** int(risky.sum()), _LEAST))

    def shared(self, count: int) -> "Risk":
        """Give the risk for each of that many runs that are chosen together."""
        return self._replace(allowed=max(self.allowed / count, _LEAST))

    def strictest(self) -> "Risk":
        return self._replace(allowed=_LEAST)

    def bars(self, sites: Sites) -> Floats:
        """Give how far each site's chance is below what is acceptable."""
        return np.asarray(
            (self.best * (1 - self.allowed) - self.classifier.chance(sites)).clip(min=0)
        )
