"""The recipes that the model thinks best, as opposed to those most worth trying."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.acquisition.base import Acquisition, Candidates, Scores
from bsfnum.campaign.acquisition.batch import pick_batch
from bsfnum.campaign.acquisition.boxes import proper_front
from bsfnum.campaign.acquisition.pool import Pool
from bsfnum.campaign.model.distances import gaps
from bsfnum.campaign.model.feasibility import Feasibility
from bsfnum.campaign.model.objectives import GoalModel
from bsfnum.campaign.model.surrogate import Surrogate
from bsfnum.campaign.record.record import Record
from bsfnum.design import Design

SAFE = 0.9  # the chance of meeting every specification that a recommendation should have
_APART = 0.1  # the least gap between two recommendations on an open design
_TIE_BREAK = 0.01  # what the other objectives count for, beside the worst


@dataclass(frozen=True)
class Recommendation(Acquisition):
    """Ranks safe settings by the objectives, and then the others by how near they come.

    The highest of many predictions is apt to be too high, the more so the less sure it is. So each
    counts for a little less than its median. It takes no step from a run towards a surprising
    result, since a cliff may lie anywhere between them. Of several objectives it takes the
    compromise: the worst is as far along the front as it can be.

    Attributes:
        runs: The settings that are known not to fail.
        ideal, extent: The front's best values, and how far its worst are from them.
    """

    model: GoalModel
    feasibility: Feasibility | None
    runs: Floats
    ideal: Floats
    extent: Floats
    taken: Floats

    @classmethod
    def over(cls, model: GoalModel, runs: Floats, standard: Floats) -> "Recommendation":
        """The front of the settings `standard` sets the scale."""
        forecast = model.at(standard)
        front = forecast.points[forecast.likely] if forecast.likely.any() else forecast.points
        if front.shape[1]:
            front = front[proper_front(front, model.defaults.least_trade)]
        # An objective that hardly varies along the front must not decide the compromise.
        spreads = model.confirmed().at(standard).points.std(axis=0)
        extent = np.maximum(np.ptp(front, axis=0), spreads / 2)
        return cls(
            replace(model, feasibility=None),
            model.feasibility and model.feasibility.scaled(0),
            runs,
            front.max(axis=0),
            np.where(extent > 0, extent, 1),
            runs[:0],
        )

    def scores(self, candidates: Candidates) -> Scores:
        design = self.model.design
        settings = candidates.settings
        forecast = self.model.at(settings)
        chances = np.exp(forecast.log_chance)
        values = chances
        if forecast.utilities:
            cautious = forecast.hedged(self.model.defaults.caution).points
            shares = (cautious - self.ideal) / self.extent
            values = shares.min(axis=1) + _TIE_BREAK * shares.sum(axis=1)

        ruled_out = forecast.violation
        if self.feasibility is not None:
            is_new = gaps(design, settings, self.runs) > 0
            ruled_out += np.where(is_new, self.feasibility.violation(forecast.sites), 0)
        # Each fault is worse than any amount of those after it.
        unsafe = chances < SAFE
        faults = [ruled_out > 0, unsafe & (forecast.miss > 0), unsafe]
        sizes = [6 + _squashed(ruled_out), 4 + _squashed(forecast.miss), 2 + SAFE - chances]
        violation = np.select(faults, sizes, default=forecast.venture)
        if design.catalogue is None and len(self.taken):
            violation[gaps(design, settings, self.taken) < _APART] += 1
        return Scores(violation, values)

    def adding(self, candidates: Candidates) -> "Recommendation":
        return replace(self, taken=np.vstack([self.taken, candidates.settings]))

    def rough(self) -> "Recommendation":
        return replace(self, model=self.model.rough())


def _squashed(sizes: Floats) -> Floats:
    """Keep the order of some sizes, and bring them below one."""
    return sizes / (1 + sizes)


def answering_model(record: Record, surrogate: Surrogate) -> GoalModel:
    """Give the model of the goals, or say why there is no answer yet."""
    if not record.aims.goals:
        raise RuntimeError("this campaign has no goals; give it some with set_goals")
    model = surrogate.goal_model(record)
    if model.lacking:
        raise RuntimeError(
            f"there is no answer until {model.lacking} have results at two distinct points"
        )
    return model


def made_settings(record: Record) -> Floats:
    """Give the distinct settings that have results, and that the design still allows."""
    runs = record.settings(record.observations)
    runs = runs[[found[0] == row for row, found in enumerate(record.design.matches(runs, runs))]]
    return np.delete(runs, list(record.design.breaches(runs)), axis=0)


def recommended(
    record: Record,
    surrogate: Surrogate,
    n: int,
    where: Mapping[str, str | float] | None = None,
    made: bool = False,
) -> Floats:
    model = answering_model(record, surrogate)
    design = record.design
    runs = record.settings(record.observations)
    failed = record.settings(record.having("failed"))
    failed = failed[[not found for found in design.matches(failed, runs)]]
    offered = design.holding(where)
    standard = offered.comparable(runs) if len(runs) else offered.filling
    needed = [record.columns.index(name) for name in record.aims.measured]
    whole = ~np.isnan(record.results(record.observations)[:, needed]).any(axis=1)
    ranking = Recommendation.over(model, runs[whole], standard)
    if made:
        known = made_settings(record)
        if not len(known):
            return known
        offered = Design.listing(design.factors, known).holding(where)
    random = np.random.default_rng(record.header.seed)
    return pick_batch(
        ranking, Pool.around(offered, failed, standard, n, random), n, random
    ).settings
