"""What a user should know before acting on an answer."""

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.formatting import listed
from bsfnum.campaign.model.distances import gaps
from bsfnum.campaign.model.doubts import Doubt, naming, unconfirmed
from bsfnum.campaign.model.objectives import Forecast
from bsfnum.campaign.model.surrogate import FEWEST, Surrogate
from bsfnum.campaign.record.record import Record

_FAR = 0.5  # of the distance between two random settings
_REACH = 2.0  # deviations, which take in both an unconfirmed result and what was expected of it


def of_recommendation(record: Record, surrogate: Surrogate, settings: Floats) -> list[str]:
    """Say what is wrong with the first of some recipes, and what might displace any of them."""
    if not len(settings):
        return ["no recipe is left that has not failed"]
    model = surrogate.goal_model(record)
    forecast = model.at(settings[:1])
    texts = []
    if not forecast.likely[0]:
        windows = record.aims.specifications
        hard = [name for name, log in forecast.log_chances.items() if log[0] < np.log(0.5)]
        wishes = listed(windows[name].wording(name) for name in hard or windows)
        texts.append(f"no recipe is likely to meet {wishes}; this is the nearest")
    else:
        texts += _measured_outside(record, settings[:1])
    counts = [len(record.measurements[record.columns.index(n)].ids) for n in record.aims.measured]
    if min(counts, default=FEWEST) < FEWEST:
        texts.append(f"with only {min(counts)} results, this is little more than a guess")
    elif counts and gaps(record.design, settings[:1], record.settings(record.observations)) > _FAR:
        texts.append("this recipe is far from every run, so make it before you rely on it")
    if (
        model.feasibility is not None
        and model.feasibility.posterior.predict(forecast.sites)[0] < 0.5
    ):
        texts.append("runs like this one tend to fail")
    return texts + of_unconfirmed(record, surrogate, settings)


def _measured_outside(record: Record, setting: Floats) -> list[str]:
    """Name each specification that a recipe has been measured against, and has never met."""
    texts = []
    for name, window in record.aims.specifications.items():
        if name in record.aims.computed:
            continue
        data = record.measurements[record.columns.index(name)]
        own = data.take(np.array(record.design.matches(setting, data.settings)[0], np.int64))
        low, high = window.ends
        too_low = (own.values < low) & (own.censoring <= 0)
        too_high = (own.values > high) & (own.censoring >= 0)
        if len(own.ids) and (too_low | too_high).all():
            texts.append(
                f"run {own.ids[0]} of this recipe did not meet {window.wording(name)}; the other "
                "runs suggest that this was noise, so repeat it before you rely on it"
            )
    return texts


def of_whole_model(record: Record, surrogate: Surrogate) -> list[str]:
    """Name every unconfirmed result, for an answer that any of them could change."""
    return _could_change(unconfirmed(record, surrogate))


def _could_change(found: list[Doubt]) -> list[str]:
    if not found:
        return []
    return [f"{naming(found)}, and could change this answer; correct it, or run it again"]


def of_unconfirmed(record: Record, surrogate: Surrogate, settings: Floats) -> list[str]:
    """Name the unconfirmed results that could change an answer, whichever way they turn out.

    One could if its run, at the better of what was measured and what was expected, would meet the
    specifications and be beaten by no recipe of the answer. So could one beside such a recipe.
    """
    found = unconfirmed(record, surrogate, record.aims.goals)
    if not found:
        return []
    model = surrogate.goal_model(record)
    doubted = model.at(record.settings([record.runs[each.id] for each in found]))
    answer = model.at(settings)
    hopes = _merits(doubted, _REACH)
    rivals = _merits(answer, 0)[answer.likely]
    matters = np.ones(len(found), bool)
    if record.aims.objectives:
        matters = np.array([not (rivals > hope).all(axis=1).any() for hope in hopes])
    for name, window in record.aims.specifications.items():
        low, high = window.ends
        marginal = doubted.marginals[name]
        matters &= (marginal.at(-_REACH) <= high) & (low <= marginal.at(_REACH))
    if len(settings):
        nearest = _nearest_runs(record, settings)
        matters |= np.isin([each.id for each in found], nearest)
    return _could_change([each for each, counts in zip(found, matters, strict=True) if counts])


def _merits(forecast: Forecast, reach: float) -> Floats:
    """Give the (settings, objectives) best merits within that many deviations, or their score."""
    aims = forecast.model.aims
    columns = []
    for name, goal in aims.objectives.items():
        marginal = forecast.marginals[name]
        columns.append(goal.best_between(marginal.at(-reach), marginal.at(reach)))
    merits = np.reshape(columns, (len(columns), len(forecast))).T
    if aims.is_weighted:
        return merits @ np.array([[goal.weight] for goal in aims.objectives.values()], np.float64)
    return merits


def _nearest_runs(record: Record, settings: Floats) -> list[int]:
    design = record.design
    runs = record.observations
    sites = design.features(record.settings(runs))
    distances = design.distance.squared_distances(design.features(settings), sites)
    return [runs[row].id for row in distances.argmin(axis=1).tolist()]
