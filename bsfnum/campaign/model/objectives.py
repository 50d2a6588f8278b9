"""What each goal's output is expected to be, at any setting."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsfnum._support.arrays import Floats
from bsfnum.campaign.goals import Aims, Maximize, Objective, Target
from bsfnum.campaign.model.feasibility import Risk
from bsfnum.design import Design
from bsfnum.gp import Posterior, Warp, normal

BARRED = -1e200  # added to a score, for each unit by which a setting is ruled out
_SURE = 1e-9  # the deviation of a computed output, and the least of any, in warped units


class Normal(NamedTuple):
    """A quantity to maximise: a normal one, or if `folded`, minus the size of a normal one."""

    mean: Floats
    deviation: Floats
    folded: bool = False

    @property
    def expected(self) -> Floats:
        return -normal.mean_distance(self.mean, self.deviation) if self.folded else self.mean

    def log_excess(self, levels: Floats) -> Floats:
        """Give the (levels, settings) log expected amounts by which it exceeds each level."""
        levels, deviation = levels[:, None], self.deviation
        if self.folded:
            logs = normal.log_tent(np.abs(self.mean) / deviation, (-levels).clip(min=0) / deviation)
        else:
            logs = normal.log_excess((self.mean - levels) / deviation)
        return np.asarray(logs + np.log(deviation))


class View(NamedTuple):
    """The goals at some settings.

    Attributes:
        objectives: One for each axis of the front, or one for a score.
        log_chances: Of meeting each specification.
        misses: How far the predictions are from meeting them all, in deviations of the outputs.
        signal: The log of the share of a result's variance that is not noise, at its best output.
        bars: Above zero where a computed output breaks its specification, or runs tend to fail.
    """

    objectives: list[Normal]
    log_chances: dict[str, Floats]
    misses: Floats
    bars: Floats
    signal: Floats

    @property
    def log_chance(self) -> Floats:
        return sum(self.log_chances.values(), np.zeros(len(self.bars)))

    @property
    def likely(self) -> NDArray[np.bool_]:
        return np.asarray(self.log_chance >= np.log(0.5))

    @property
    def points(self) -> Floats:
        """The (settings, objectives) expected values."""
        return np.reshape(
            [each.expected for each in self.objectives], (len(self.objectives), len(self.bars))
        ).T


@dataclass(frozen=True)
class Outlook:
    """It never changes: `believing` gives the next one.

    Attributes:
        posteriors: Of the measured outputs. A goal whose output has none yet is left out.
        warps: Of those, and of the computed outputs.
    """

    design: Design
    aims: Aims
    posteriors: dict[str, Posterior]
    warps: dict[str, Warp]
    risk: Risk | None

    def believing(self, settings: Floats) -> "Outlook":
        sites = self.design.features(settings)
        posteriors = {name: each.believing(sites) for name, each in self.posteriors.items()}
        return replace(self, posteriors=posteriors, risk=self.risk and self.risk.given(sites))

    def rough(self) -> "Outlook":
        return replace(self, posteriors={name: p.leader() for name, p in self.posteriors.items()})

    @property
    def objectives(self) -> dict[str, Objective]:
        return {name: goal for name, goal in self.aims.objectives.items() if name in self.warps}

    @property
    def lacking(self) -> list[str]:
        """The goals that are left out."""
        return [name for name in self.aims.goals if name not in self.warps]

    def _moments(self, settings: Floats, sites: Floats) -> dict[str, tuple[Floats, Floats]]:
        moments = {}
        for name, warp in self.warps.items():
            if name in self.posteriors:
                mean, variance = self.posteriors[name].moments(sites)
            else:
                values = self.aims.computed[name](self.design, settings)
                mean, variance = np.nan_to_num(warp.exactly(values)), np.zeros(len(values))
            moments[name] = mean, np.sqrt(variance).clip(min=_SURE)
        return moments

    def view(self, settings: Floats, boldness: float = 1.0) -> View:
        """`boldness` multiplies the objectives' deviations."""
        sites = self.design.features(settings)
        moments, log_chances, misses = self._moments(settings, sites), {}, np.zeros(len(settings))
        bars = np.zeros(len(settings)) if self.risk is None else self.risk.bars(sites)
        for name, window in self.aims.specifications.items():
            if name in moments:
                (mean, deviation), (low, high) = (
                    moments[name],
                    self.warps[name].exactly(np.array(window.ends)),
                )
                misses += (miss := np.maximum(low - mean, mean - high).clip(min=0))
                if name in self.posteriors:
                    log_chances[name] = normal.log_between(
                        (low - mean) / deviation, (high - mean) / deviation
                    )
                else:
                    bars += np.where(miss > 1e-12, 1 + miss, 0)
                    log_chances[name] = np.where(miss > 1e-12, -1e3, 0.0)
        objectives = []
        for name, goal in self.objectives.items():
            (mean, deviation), warp = moments[name], self.warps[name]
            deviation = deviation * boldness
            if self.aims.is_weighted or isinstance(goal, Target):  # these have the user's units
                mean, deviation = warp.inverse(mean), warp.deviation(mean, deviation**2)
                deviation = deviation.clip(min=1e-15 * np.abs(mean) + 1e-300)
            if isinstance(goal, Target):
                objectives.append(Normal(mean - goal.value, deviation, folded=True))
            else:
                objectives.append(Normal(mean if isinstance(goal, Maximize) else -mean, deviation))
        if self.aims.is_weighted and objectives:
            objectives = [
                _score(objectives, [goal.weight or 1 for goal in self.objectives.values()])
            ]
        shares = [
            moments[name][1] ** 2 / (moments[name][1] ** 2 + posterior.noise)
            for name, posterior in self.posteriors.items()
            if name in self.objectives
        ]
        signal = np.log(np.max(shares, axis=0)) if shares else np.zeros(len(settings))
        return View(objectives, log_chances, misses, bars, signal)


def _score(terms: list[Normal], weights: list[float]) -> Normal:
    """Give the normal with the mean and variance of a weighted sum."""
    means, variances = [], []
    for term, weight in zip(terms, weights, strict=True):
        means.append(weight * (expected := term.expected))
        lost = (np.abs(expected) - np.abs(term.mean)) * (np.abs(expected) + np.abs(term.mean))
        variances.append(weight**2 * np.maximum(term.deviation**2 - lost, term.deviation**2 / 4))
    return Normal(np.sum(means, axis=0), np.sqrt(np.sum(variances, axis=0)).clip(min=1e-300))
