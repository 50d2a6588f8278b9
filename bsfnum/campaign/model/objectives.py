"""What each goal's output is expected to be, at any setting."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bsfnum._support.arrays import Bools, Floats
from bsfnum.campaign.goals import Aims, Objective, Utility
from bsfnum.campaign.model.feasibility import Feasibility
from bsfnum.design import Design
from bsfnum.gp import Defaults, Marginal, Posterior, Sites
from bsfnum.gp.transforms import Linear

_ROUNDING = 1e-12  # deviations, by which a computed output may pass its specification
_LOG_IMPOSSIBLE = -1e3


@dataclass(frozen=True)
class GoalModel:
    """The posteriors of a campaign's goals. It never changes.

    Attributes:
        posteriors: Of the measured outputs. A goal whose output has none yet is left out.
        computed: The scale of each computed output that has a goal.
    """

    design: Design
    aims: Aims
    defaults: Defaults
    posteriors: dict[str, Posterior]
    computed: dict[str, Linear]
    feasibility: Feasibility | None

    def condition_on_pending(self, settings: Floats) -> "GoalModel":
        sites = self.design.features(settings)
        posteriors = {n: each.condition_on_pending(sites) for n, each in self.posteriors.items()}
        feasibility = self.feasibility and self.feasibility.given(sites)
        return replace(self, posteriors=posteriors, feasibility=feasibility)

    def rough(self) -> "GoalModel":
        return replace(self, posteriors={name: p.leader() for name, p in self.posteriors.items()})

    def confirmed(self) -> "GoalModel":
        return replace(self, posteriors={name: p.confirmed for name, p in self.posteriors.items()})

    @property
    def lacking(self) -> list[str]:
        """The goals that are left out."""
        return [n for n in self.aims.goals if n not in self.posteriors and n not in self.computed]

    @cached_property
    def objectives(self) -> dict[str, Objective]:
        return {n: goal for n, goal in self.aims.objectives.items() if n not in self.lacking}

    def at(self, settings: Floats) -> "Forecast":
        sites = self.design.features(settings)
        marginals = {name: each.marginal(sites) for name, each in self.posteriors.items()}
        for name, scale in self.computed.items():
            values = self.aims.computed[name](self.design, settings)
            marginals[name] = Marginal.certain(scale, np.nan_to_num(values, nan=scale.centre))
        return Forecast(self, sites, marginals)


@dataclass(frozen=True)
class Forecast:
    """The goals at some settings."""

    model: GoalModel
    sites: Sites
    marginals: dict[str, Marginal]

    def __len__(self) -> int:
        return int(self.sites.shape[0])

    @cached_property
    def utilities(self) -> list[Utility]:
        """One for each axis of the front, in the outputs' own units, or one for a single score."""
        goals = self.model.objectives
        if len(goals) == 1:
            return [goal.sole_utility(self.marginals[name]) for name, goal in goals.items()]
        terms = [goal.utility(self.marginals[name]) for name, goal in goals.items()]
        if terms and self.model.aims.is_weighted:
            return [Utility.weighted_sum(terms, [goal.weight or 1 for goal in goals.values()])]
        return terms

    def hedged(self, deviations: float) -> "Forecast":
        """Move every objective that far to its worse side."""
        goals = self.model.objectives.items()
        moved = {name: goal.hedged(self.marginals[name], deviations) for name, goal in goals}
        return replace(self, marginals=self.marginals | moved)

    @property
    def points(self) -> Floats:
        """The (settings, utilities) expected values."""
        expected = [each.expected for each in self.utilities]
        return np.reshape(expected, (len(expected), len(self))).T

    @cached_property
    def _misses(self) -> dict[str, Floats]:
        """How far each median is from its specification, in deviations of that output."""
        misses = {}
        for name, window in self.model.aims.specifications.items():
            if name in self.marginals:
                marginal = self.marginals[name]
                low, high = np.clip(marginal.transform.latent_ends(*window.ends), -1e100, 1e100)
                miss = np.maximum(low - marginal.median, marginal.median - high)
                misses[name] = np.where(miss > _ROUNDING, miss, 0)
        return misses

    @property
    def miss(self) -> Floats:
        return sum(self._misses.values(), np.zeros(len(self)))

    @cached_property
    def log_chances(self) -> dict[str, Floats]:
        """Of meeting each specification."""
        logs = {}
        for name, window in self.model.aims.specifications.items():
            if name in self.model.posteriors:
                logs[name] = self.marginals[name].log_chance(*window.ends)
            elif name in self.model.computed:
                logs[name] = np.where(self._misses[name] > 0, _LOG_IMPOSSIBLE, 0.0)
        return logs

    @property
    def log_chance(self) -> Floats:
        return sum(self.log_chances.values(), np.zeros(len(self)))

    @property
    def likely(self) -> Bools:
        return np.asarray(self.log_chance >= np.log(0.5))

    @property
    def violation(self) -> Floats:
        """Above zero where runs tend to fail, and above one where a computed output fails."""
        feasibility = self.model.feasibility
        total = np.zeros(len(self)) if feasibility is None else feasibility.violation(self.sites)
        for name in self.model.computed.keys() & self.model.aims.specifications.keys():
            total += np.where(self._misses[name] > 0, 1 + self._misses[name], 0)
        return total

    @property
    def venture(self) -> Floats:
        """Above zero on the way from a run to a surprising result, where a cliff may lie."""
        distance, neighbours = self.model.design.distance, self.model.defaults.neighbours
        worst = np.zeros(len(self))
        for posterior in self.model.posteriors.values():
            if posterior.isolated is not None and len(self):
                shares = posterior.isolated.approach(self.sites, distance, neighbours)
                worst = np.maximum(worst, shares)
        return worst

    @property
    def log_signal(self) -> Floats:
        """The log of the share of a result's variance that is not noise, at its best objective."""
        shares = []
        for name, posterior in self.model.posteriors.items():
            if name in self.model.objectives:
                variances = self.marginals[name].above ** 2
                shares.append(variances / (variances + posterior.noise(self.sites)))
        return np.log(np.max(shares, axis=0).clip(min=1e-300)) if shares else np.zeros(len(self))
