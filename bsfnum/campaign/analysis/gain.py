"""What some more runs are expected to bring."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Bools, Floats
from bsfnum.campaign.acquisition.base import Candidates
from bsfnum.campaign.acquisition.improvement import Improvement
from bsfnum.campaign.acquisition.replication import is_settling
from bsfnum.campaign.model.objectives import GoalModel
from bsfnum.campaign.model.surrogate import Surrogate, awaiting
from bsfnum.campaign.record.record import Record

FIRST = "chance of meeting the specifications"
VOLUME = "share of hypervolume"
MORE = "more recipes within the specifications"
_DRAWS = 2000
_RIVALS = 32  # of the runs so far, which are enough to hold the best of them


class Gain(NamedTuple):
    """An amount in some unit.

    Attributes:
        share: The amount, beside the best run's lead over the median setting.
    """

    amount: float
    unit: str
    share: float


def expected_gain(record: Record, surrogate: Surrogate, settings: Floats) -> Gain | None:
    """Give what these runs add to those that are made or pending, or None without a model."""
    search = surrogate.search_model(record)
    if search.lacking or not record.observed:
        return None
    return _gain(record, surrogate.goal_model(record).confirmed(), settings)


def is_little(
    record: Record, surrogate: Surrogate, settings: Floats, gain: Gain, least: float | None = None
) -> bool:
    """Tell whether the runs that promise `gain` are not worth making.

    They are worth it if a repeat is due, or if the search, which is slower to rule a factor out,
    expects more of them.

    Args:
        least: The amount that is worth it. By default, a share of the best run's lead is.
    """

    def falls_short(each: Gain) -> bool:
        return each.share < surrogate.defaults.little_gain if least is None else each.amount < least

    if not falls_short(gain) or is_settling(record, surrogate):
        return False
    fits = surrogate.fits(record)
    model = surrogate.goal_model(record)
    reweighed = {name: fits[name].search_posterior for name in model.posteriors}
    return falls_short(_gain(record, replace(model, posteriors=reweighed), settings))


def _gain(record: Record, model: GoalModel, settings: Floats) -> Gain:
    chances = np.exp(model.at(settings).log_chance)
    if not model.objectives:
        return Gain(float(chances.sum()), MORE, float(chances.sum()))
    made = record.design.comparable(record.settings(record.observations))
    pending = record.settings(record.having("pending"))
    runs = np.vstack([made, pending])
    forecast = model.at(runs)
    if not forecast.likely.any():
        return Gain(float(1 - np.prod(1 - chances)), FIRST, 1.0)
    if len(forecast.utilities) > 1:
        volume = _added_volume(Improvement.over(awaiting(record, model), made, pending), settings)
        share = volume / max(float(np.ptp(forecast.points, axis=0).prod()), 1e-300)
        return Gain(share, VOLUME, share)

    hopes = forecast.points[:, 0] + forecast.utilities[0].deviation
    likely = np.flatnonzero(forecast.likely)
    leaders = runs[likely[np.argsort(-hopes[likely], kind="stable")[:_RIVALS]]]
    amount = _added_merit(model, leaders, settings)
    typical = np.median(_predicted_merits(model, record.design.filling))
    lead = float(_predicted_merits(model, leaders).max() - typical)
    unit = "in the score" if record.aims.is_weighted else f"in {next(iter(model.objectives))}"
    return Gain(amount, unit, amount / max(abs(lead), 1e-300))


def _added_volume(improvement: Improvement, settings: Floats) -> float:
    """Add up the runs' expected gains, each as if those before it went as predicted."""
    total = 0.0
    for setting in settings[:, None]:
        forecast = improvement.model.at(setting)
        # A noisy result reveals only some of an improvement that is there.
        logs = improvement.log_gains(forecast.utilities) + forecast.log_chance
        total += float(np.exp(logs + forecast.log_signal / 2)[0])
        improvement = improvement.adding(Candidates(setting))
    return total


def _merits(model: GoalModel, values: dict[str, Floats]) -> Floats:
    if model.aims.is_weighted:
        return model.aims.score(values)
    [(name, goal)] = model.objectives.items()
    return goal.merit(values[name])


def _predicted_merits(model: GoalModel, settings: Floats) -> Floats:
    marginals = model.at(settings).marginals
    return _merits(model, {name: each.prediction for name, each in marginals.items()})


def _added_merit(model: GoalModel, leaders: Floats, settings: Floats) -> float:
    """Give the mean, over joint draws, of how far the best new run beats the best old one."""
    both = np.vstack([leaders, settings])
    sites = model.design.features(both)
    random = np.random.default_rng(0)
    values = {name: each.draw(sites, _DRAWS, random) for name, each in model.posteriors.items()}
    for name in model.computed:
        values[name] = model.aims.computed[name](model.design, both)[:, None].repeat(_DRAWS, 1)
    merits = _merits(model, values)
    met: Bools = model.aims.meets({name: each.ravel() for name, each in values.items()})
    counted = np.where(met.reshape(merits.shape), merits, -np.inf)
    before = counted[: len(leaders)].max(axis=0)
    # Where no leader turns out to meet the specifications, the least of them is what was had.
    before = np.maximum(before, merits[: len(leaders)].min(axis=0))
    after = counted[len(leaders) :].max(axis=0, initial=-np.inf)
    return float((after - before).clip(min=0).mean())
