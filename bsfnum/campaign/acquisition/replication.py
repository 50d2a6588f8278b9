"""One surprising result may be a discovery or a mistake, so the next batch repeats it."""

from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.model.doubts import Doubt, unconfirmed
from bsfnum.campaign.model.surrogate import Surrogate
from bsfnum.campaign.record.events import Run
from bsfnum.campaign.record.record import Record
from bsfnum.design import Design


class Repeat(NamedTuple):
    """A run to make again.

    Attributes:
        row: Its row in the catalogue, if there is one.
        is_hit: Whether its result beats every confirmed one in some objective.
    """

    run: Run
    row: int | None
    is_hit: bool


def due_repeats(record: Record, surrogate: Surrogate, offered: Design) -> list[Repeat]:
    """Give the unconfirmed runs that can be made again and have not been, with the hits first."""
    found = unconfirmed(record, surrogate)
    hits = {doubt.id for doubt in found if _is_hit(record, surrogate, doubt)}
    repeats = []
    for id in dict.fromkeys(doubt.id for doubt in found):
        run = record.runs[id]
        settings = record.settings([run])
        outputs = [record.columns.index(doubt.output) for doubt in found if doubt.id == id]
        if _has_been_repeated(record, run, outputs) or not _keeps_computed(record, settings):
            continue
        if offered.catalogue is None:
            if offered.neighbourhood.allows(settings)[0]:
                repeats.append(Repeat(run, None, id in hits))
            continue
        [rows] = offered.matches(settings, offered.catalogue[offered.offered])
        if rows:
            repeats.append(Repeat(run, int(offered.offered[rows[0]]), id in hits))
    return sorted(repeats, key=lambda each: not each.is_hit)


def is_settling(record: Record, surrogate: Surrogate) -> bool:
    """Tell whether a repeat of an unconfirmed result is due, or is under way."""
    ids = {doubt.id for doubt in unconfirmed(record, surrogate)}
    under_way = any(run.replicate_of in ids for run in record.having("pending", "partial"))
    return under_way or bool(due_repeats(record, surrogate, record.design))


def _is_hit(record: Record, surrogate: Surrogate, doubt: Doubt) -> bool:
    goal = record.aims.objectives.get(doubt.output)
    fit = surrogate.fit(record, record.columns.index(doubt.output))
    if goal is None or fit is None:
        return False
    others = np.delete(fit.values, np.append(fit.unconfirmed, fit.contradicted))
    return bool(goal.merit(np.array(doubt.value)) > goal.merit(others).max())


def _has_been_repeated(record: Record, run: Run, outputs: list[int]) -> bool:
    """Tell whether a repeat was asked for, or another run at its settings has yet to answer."""
    if any(each.replicate_of == run.id for each in record.runs.values()):
        return True
    runs = record.having("pending", "partial")
    waiting = [each for each in runs if all(each.result(k) is None for k in outputs)]
    return bool(record.design.matches(record.settings([run]), record.settings(waiting))[0])


def _keeps_computed(record: Record, settings: Floats) -> bool:
    values = {name: each(record.design, settings) for name, each in record.aims.computed.items()}
    unmeasured = {name: np.full(1, np.nan) for name in record.columns}
    return bool(record.aims.meets(unmeasured | values, unknown=True)[0])
