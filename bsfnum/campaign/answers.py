"""The best recipes and the front, as the model sees them."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas

from bsfnum._kernels.runtime import Floats
from bsfnum._tables import ID, Frame, free_name
from bsfnum.campaign.acquisition.boxes import undominated
from bsfnum.campaign.acquisition.outlook import Outlook
from bsfnum.campaign.acquisition.recommendation import Recommendation
from bsfnum.campaign.acquisition.search import Search
from bsfnum.campaign.goals import Maximize, Target
from bsfnum.campaign.receipt import SurpriseWarning
from bsfnum.campaign.record import Record
from bsfnum.campaign.surrogate import Surrogate

_LEVEL = 0.95


def _outlook(record: Record, surrogate: Surrogate) -> Outlook:
    if not record.aims.goals:
        raise RuntimeError("this campaign has no goals; give it some with set_goals")
    outlook = surrogate.outlook(record)
    if lacking := [name for name in record.aims.goals if name not in outlook.warps]:
        raise RuntimeError(
            f"there is no answer until {lacking} have results at two distinct points"
        )
    return outlook


def best(record: Record, surrogate: Surrogate, n: int, where: Mapping[str, Any] | None) -> Frame:
    outlook, design = _outlook(record, surrogate), record.design
    runs, random = record.settings(record.observations), np.random.default_rng(record.header.seed)
    failed = record.settings(record.having("failed"))
    failed = failed[[not found for found in design.matches(failed, runs)]]
    offered = design.holding(where)
    search = Search(offered, failed, standard := offered.comparable(runs), n, random)
    picks = search.picks(
        Recommendation.over(outlook, runs, standard if len(runs) else offered.filling)
    )
    frame, met = _described(record, surrogate, outlook, picks.settings)
    if not met[:1].all():
        warnings.warn(
            f"no recipe is likely to meet {record.aims.specifications}; these are the nearest",
            SurpriseWarning,
            stacklevel=3,
        )
    return frame


def front(record: Record, surrogate: Surrogate) -> Frame:
    outlook, runs = _outlook(record, surrogate), record.settings(record.observations)
    runs = runs[[found[0] == row for row, found in enumerate(record.design.matches(runs, runs))]]
    runs = np.delete(runs, list(record.design.breaches(runs)), axis=0)
    view = outlook.view(runs)
    runs, points = runs[view.likely], view.points[view.likely]
    return _described(
        record, surrogate, outlook, runs[undominated(points)] if view.objectives else runs
    )[0]


def _described(
    record: Record, surrogate: Surrogate, outlook: Outlook, settings: Floats
) -> tuple[Frame, np.ndarray]:
    """Give a row for each recipe, and mark those that likely meet the specifications."""
    design, aims, view = record.design, record.aims, outlook.view(settings)
    columns, sites, own = design.cells(settings), design.features(settings), dict[str, Any]()
    for name, fit in zip(record.columns, surrogate.fits(record), strict=False):
        if fit is not None:
            columns[name] = fit.predict(sites)
            own[f"{name}_low"], own[f"{name}_high"] = fit.interval(sites, _LEVEL)
    columns |= {name: formula(design, settings) for name, formula in aims.computed.items()}
    if aims.is_weighted:
        own["score"] = sum(
            (goal.weight or 1)
            * (
                -np.abs(columns[name] - goal.value)
                if isinstance(goal, Target)
                else columns[name] * (1 if isinstance(goal, Maximize) else -1)
            )
            for name, goal in aims.objectives.items()
        )
    own |= {f"{name}_chance": np.exp(each) for name, each in view.log_chances.items()}
    if aims.specifications:
        own |= {"chance": np.exp(view.log_chance), "meets": view.likely}
    made = record.observations
    ids = [
        made[found[0]].id if found else None
        for found in design.matches(settings, record.settings(made))
    ]
    own["made"] = np.array([id is not None for id in ids], bool)
    columns |= {free_name(name, columns, "model_"): values for name, values in own.items()}
    return pandas.DataFrame(columns | {ID: pandas.array(ids, "Int64")}), view.likely
