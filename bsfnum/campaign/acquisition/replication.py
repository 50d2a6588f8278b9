"""A lone surprising result that would win is run again, and so neither trusted nor ignored."""

import numpy as np

from bsfnum.campaign.goals import Target, merit
from bsfnum.campaign.model.surrogate import Surrogate
from bsfnum.campaign.record.events import Run
from bsfnum.campaign.record.record import Record
from bsfnum.design import Design

_FAR = 6.0  # median misses, which is four deviations
_FEWEST = 8  # results, below which nothing is surprising


def unconfirmed(record: Record, surrogate: Surrogate, offered: Design) -> Run | None:
    """Give a run that has the best value of a goal, if the other runs give no hint of it.

    That is so if the fit does not believe it, if its lead is greater than the range of all the
    others, or if they put it far off, in their worse half.
    """
    for name, goal in record.aims.objectives.items():
        if name in record.aims.computed or not record.width:
            continue
        data = record.measurements[output := record.columns.index(name)]
        if len(data.ids) < _FEWEST or (fit := surrogate.fit(record, output)) is None:
            continue
        merits = merit(
            goal, data.values if isinstance(goal, Target) else fit.warp.exactly(data.values)
        )
        order = np.argsort(merits)
        (worst, second, best), row = merits[order[[0, -2, -1]]], int(order[-1])
        misses = np.abs(fit.warp.exactly(data.values) - fit.warp.exactly(fit.left_out))
        surprising = merit(goal, fit.left_out) < np.median(merit(goal, data.values))
        surprising &= misses > _FAR * np.median(misses)
        surprising[fit.outliers] = True
        run = record.runs[int(data.ids[row])]
        # At a floor or a ceiling many runs tie, and one that is no surprise makes a repeat idle.
        if (
            surprising[merits == best].all() or best - second > second - worst
        ) and _is_worth_repeating(record, run, offered):
            return run._replace(row=_row(offered, data.settings[[row]]))
    return None


def _is_worth_repeating(record: Record, run: Run, offered: Design) -> bool:
    settings = record.settings([run])
    if not record.aims.meets(record.values([run]), unknown=True)[0]:
        return False
    others = [
        each for each in record.runs.values() if not each.excluded or each.replicate_of == run.id
    ]
    if any(each.replicate_of == run.id for each in others):
        return False
    if len(record.design.matches(settings, record.settings(others))[0]) > 1:
        return False
    if offered.catalogue is None:
        return bool(offered.neighbourhood.allows(settings)[0])
    return _row(offered, settings) is not None


def _row(design: Design, settings: np.ndarray) -> int | None:
    if design.catalogue is None:
        return None
    [found] = design.matches(settings, design.catalogue[design.offered])
    return int(design.offered[found[0]]) if found else None
