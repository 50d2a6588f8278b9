"""The best recipes and the front, as the model sees them."""

import warnings
from collections.abc import Collection, Mapping

import numpy as np
import pandas

from bsfnum._support.arrays import Floats
from bsfnum.campaign.acquisition.boxes import proper_front
from bsfnum.campaign.acquisition.search import Search
from bsfnum.campaign.analysis.recommendation import Recommendation
from bsfnum.campaign.formatting import listed, wish
from bsfnum.campaign.intake.receipt import SurpriseWarning
from bsfnum.campaign.model.objectives import Outlook
from bsfnum.campaign.model.surrogate import FEWEST, Surrogate
from bsfnum.campaign.record.record import Record
from bsfnum.design import Design
from bsfnum.tables.table import ID, Column, free_name

_LEVEL = 0.95


def own_column(record: Record, name: str) -> str:
    return free_name(name, [*record.design.names, *record.columns, *record.aims.computed], "model_")


def _outlook(record: Record, surrogate: Surrogate) -> Outlook:
    if not record.aims.goals:
        raise RuntimeError("this campaign has no goals; give it some with set_goals")
    outlook = surrogate.outlook(record)
    if lacking := outlook.lacking:
        raise RuntimeError(
            f"there is no answer until {lacking} have results at two distinct points"
        )
    return outlook


def _made(record: Record) -> Floats:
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
    outlook, design = _outlook(record, surrogate), record.design
    runs, random = record.settings(record.observations), np.random.default_rng(record.header.seed)
    failed = record.settings(record.having("failed"))
    failed = failed[[not found for found in design.matches(failed, runs)]]
    offered = design.holding(where)
    standard = offered.comparable(runs) if len(runs) else offered.filling
    needed = [record.columns.index(name) for name in record.aims.measured]
    whole = ~np.isnan(record.results(record.observations)[:, needed]).any(axis=1)
    scores = Recommendation.over(outlook, runs[whole], standard)
    if made:
        if not len(known := _made(record)):
            return known
        offered = Design.listing(design.factors, known).holding(where)
    return Search(offered, failed, standard, n, random).picks(scores).settings


def best(
    record: Record,
    surrogate: Surrogate,
    n: int,
    where: Mapping[str, str | float] | None,
    made: bool,
) -> pandas.DataFrame:
    frame = described(record, surrogate, recommended(record, surrogate, n, where, made))
    if doubt := doubts(record, frame):
        warnings.warn(doubt, SurpriseWarning, stacklevel=3)
    return frame


def doubts(record: Record, recipes: pandas.DataFrame) -> str:
    """Say what is wrong with the first of some recipes, if anything is."""
    if not len(recipes):
        return "no recipe is left that has not failed"
    row, windows = recipes.iloc[0], record.aims.specifications
    if not row.get(own_column(record, "meets"), True):
        chances = {name: row[own_column(record, f"{name}_chance")] for name in windows}
        hard = listed(
            wish(n, windows[n]) for n in [n for n in windows if chances[n] < 0.5] or windows
        )
        return f"no recipe is likely to meet {hard}; this is the nearest"
    counts = [len(record.measurements[record.columns.index(n)].ids) for n in record.aims.measured]
    if min(counts, default=FEWEST) < FEWEST:
        return f"with only {min(counts)} results, this is little more than a guess"
    return "runs like this one tend to fail" * bool(row.get(own_column(record, "success"), 1) < 0.5)


def front(record: Record, surrogate: Surrogate) -> pandas.DataFrame:
    view = _outlook(record, surrogate).view(runs := _made(record))
    runs, points = runs[view.likely], view.points[view.likely]
    return described(record, surrogate, runs[proper_front(points)] if view.objectives else runs)


def suspects(
    record: Record, surrogate: Surrogate, names: Collection[str] | None = None
) -> list[int]:
    """Give the IDs of the runs with a result that the model does not believe."""
    outputs = zip(record.columns, record.measurements, surrogate.fits(record), strict=False)
    fits = [(data, fit) for name, data, fit in outputs if fit and (names is None or name in names)]
    return sorted({int(id) for data, fit in fits for id in data.ids[fit.outliers]})


def described(record: Record, surrogate: Surrogate, settings: Floats) -> pandas.DataFrame:
    """Give a row for each recipe: what is expected of it, and whether it has been made."""
    design, aims, outlook = record.design, record.aims, surrogate.outlook(record)
    columns, sites, own = design.cells(settings), design.features(settings), dict[str, Column]()
    for name, fit in zip(record.columns, surrogate.fits(record), strict=False):
        if fit is not None:
            columns[name] = fit.predict(sites)
            own[f"{name}_low"], own[f"{name}_high"] = fit.interval(sites, _LEVEL)
    columns |= {name: formula(design, settings) for name, formula in aims.computed.items()}
    if aims.goals and not outlook.lacking:
        view = outlook.view(settings)
        own |= {"score": aims.score(columns)} if aims.is_weighted else {}
        own |= {f"{name}_chance": np.exp(each) for name, each in view.log_chances.items()}
        own |= (
            {"chance": np.exp(view.log_chance), "meets": view.likely} if aims.specifications else {}
        )
    if outlook.risk is not None:
        own["success"] = outlook.risk.classifier.chance(sites)
    made = record.observations
    ids = [
        made[found[0]].id if found else None
        for found in design.matches(settings, record.settings(made))
    ]
    own["made"] = np.array([id is not None for id in ids], bool)
    columns |= {own_column(record, name): values for name, values in own.items()}
    return pandas.DataFrame(columns | {ID: pandas.array(ids, "Int64")})
