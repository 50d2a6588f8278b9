"""The best recipes and the front, as the model sees them."""

from collections.abc import Mapping

import numpy as np
import pandas

from bsfnum._support.arrays import Floats
from bsfnum._support.warnings import warn_caller
from bsfnum.campaign.acquisition.boxes import proper_front
from bsfnum.campaign.analysis import caveats
from bsfnum.campaign.analysis.recommendation import answering_model, made_settings, recommended
from bsfnum.campaign.intake.receipt import SurpriseWarning
from bsfnum.campaign.model.surrogate import Surrogate
from bsfnum.campaign.record.record import Record
from bsfnum.tables.table import ID, Column, free_name

LEVEL = 0.95


def own_column(record: Record, name: str) -> str:
    return free_name(name, [*record.design.names, *record.columns, *record.aims.computed], "model_")


def warn(texts: list[str]) -> None:
    """Give an answer's caveats as one warning, at the user's own call."""
    if texts:
        warn_caller("\n".join(texts), SurpriseWarning)


def best(
    record: Record,
    surrogate: Surrogate,
    n: int,
    where: Mapping[str, str | float] | None,
    made: bool,
) -> pandas.DataFrame:
    settings = recommended(record, surrogate, n, where, made)
    warn(caveats.of_recommendation(record, surrogate, settings))
    return described(record, surrogate, settings)


def front_settings(record: Record, surrogate: Surrogate) -> Floats:
    model = answering_model(record, surrogate)
    runs = made_settings(record)
    forecast = model.at(runs)
    runs = runs[forecast.likely]
    if not forecast.utilities:
        return runs
    return runs[proper_front(forecast.points[forecast.likely], model.defaults.least_trade)]


def front(record: Record, surrogate: Surrogate) -> pandas.DataFrame:
    settings = front_settings(record, surrogate)
    warn(caveats.of_unconfirmed(record, surrogate, settings))
    return described(record, surrogate, settings)


def described(record: Record, surrogate: Surrogate, settings: Floats) -> pandas.DataFrame:
    """Give a row for each recipe: what is expected of it, and whether it has been made."""
    design = record.design
    aims = record.aims
    sites = design.features(settings)
    columns = design.cells(settings)
    own: dict[str, Column] = {}
    confirmed = np.ones(len(settings), bool)
    for name, fit in surrogate.fits(record).items():
        marginal = fit.posterior.marginal(sites, noise=True)
        columns[name] = marginal.prediction
        own[f"{name}_low"], own[f"{name}_high"] = marginal.interval(LEVEL)
        if name in aims.goals or not aims.goals:
            confirmed &= ~fit.posterior.in_doubt(sites)
    columns |= {name: formula(design, settings) for name, formula in aims.computed.items()}
    model = surrogate.goal_model(record)
    if aims.is_weighted and not model.lacking:
        own["score"] = aims.score(columns)
    if aims.specifications and not model.lacking:
        forecast = model.at(settings)
        own |= {f"{name}_chance": np.exp(each) for name, each in forecast.log_chances.items()}
        own["chance"] = np.exp(forecast.log_chance)
        own["meets"] = forecast.likely
    if model.feasibility is not None:
        own["success"] = model.feasibility.posterior.predict(sites)
    made = record.observations
    matches = design.matches(settings, record.settings(made))
    own["made"] = np.array([bool(found) for found in matches], bool)
    own["confirmed"] = confirmed
    columns |= {own_column(record, name): values for name, values in own.items()}
    ids = [made[found[0]].id if found else None for found in matches]
    return pandas.DataFrame(columns | {ID: pandas.array(ids, "Int64")})
