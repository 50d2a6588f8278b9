"""With no goals: the runs that most lower the mean variance over the design."""

from dataclasses import dataclass

import numpy as np

from bsfnum._support.arrays import Bools, Floats
from bsfnum.campaign.acquisition.base import Acquisition, Candidates, Scores
from bsfnum.campaign.acquisition.pool import Pool
from bsfnum.campaign.model.surrogate import Surrogate, is_informed
from bsfnum.campaign.record.record import Record
from bsfnum.gp.planning import node_count, plan
from bsfnum.gp.reduction import VarianceReduction


@dataclass(frozen=True)
class Learning(Acquisition):
    """Variance reduction over one pool. `adding` updates it in place."""

    reduction: VarianceReduction

    is_pointwise = False

    @classmethod
    def over(
        cls, record: Record, surrogate: Surrogate, pool: Pool, n: int, random: np.random.Generator
    ) -> tuple["Learning", Pool]:
        """Give the scores for n picks, and the part of the pool that they are for."""
        design = record.design
        failed = record.having("failed")
        visited = record.settings(record.observations + record.having("pending") + failed)
        nodes = pool.design.draw(node_count(len(visited) + n), random)[0]
        feasibility = surrogate.feasibility(record)
        if feasibility is not None:  # there is nothing to learn where runs fail
            each_run = feasibility.scaled(1 / n)
            pool = pool.take(_safest(each_run.violation(design.features(pool.settings)), 4 * n))
            nodes = nodes[_safest(each_run.violation(design.features(nodes)), len(nodes) // 4)]
        informed = [k for k, data in enumerate(record.measurements) if is_informed(data)]
        fits = [surrogate.fit(record, output) for output in informed]
        reduction = plan(
            design.layout,
            [fit for fit in fits if fit is not None],
            design.features(pool.settings),
            design.features(nodes),
            design.features(visited),
            len(failed),
            n,
            surrogate.defaults,
        )
        return cls(reduction), pool

    def scores(self, candidates: Candidates) -> Scores:
        values = self.reduction.scores()[candidates.numbers]
        return Scores(np.zeros(len(values)), values)

    def adding(self, candidates: Candidates) -> "Learning":
        assert candidates.numbers is not None
        self.reduction.take(candidates.numbers.tolist())
        return self


def _safest(violations: Floats, least: int) -> Bools:
    """Mark the rows with no violation or, if they are too few, those with the least."""
    return np.asarray(violations <= np.sort(violations)[min(least, len(violations) - 1)])
