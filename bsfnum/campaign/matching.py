"""Recognise points that come back rounded, reordered, or dosed a little off."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bsfnum._inputs import to_numpy
from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.campaign.domain import SAME, Domain, Places
from bsfnum.campaign.record import Record
from bsfnum.campaign.sheets import CELL, ID, Sheet, half_units
from bsfnum.points import Points, Samples

_NEAR = 0.0099  # of a part's range: a row with no ID this close to a pending point settles it
_ROUNDING = 0.005  # of the total: the coarsest that is undone in a row with no ID
_ASTRAY = 0.1  # of the total: a row this far from the point that its ID names is a mistake


class Given(NamedTuple):
    """Points as they were passed."""

    places: Places
    amounts: Floats | None  # the numbers as typed, unless they came as `Points`
    ids: Ints  # -1 where none was given
    where: Callable[[int], str]


def read_points(domain: Domain, points: Any) -> Given:
    """Read `Points`, or plain rows of amounts or fractions."""
    parameters, cell_ids = domain.space.unpack(points, "points")
    ids, where = np.full(len(parameters), -1), "points row {}".format
    if isinstance(points, Points | Samples) or parameters.shape[1] != domain.space.width:
        domain.space.validate(points)
        return Given(Places.of(points, domain.space.width), None, ids, where)
    amounts = to_numpy(parameters).astype(np.float64)
    return Given(domain.fractions(amounts, to_numpy(cell_ids), where), amounts, ids, where)


def read_sheet(domain: Domain, record: Record, sheet: Sheet, rows: Ints) -> Given:
    """Read some rows of a table. A blank amount is zero, if the others then make up the total."""

    def where(row: int) -> str:
        return sheet.where(rows[row])

    def whole_numbers(name: str) -> Ints:
        values = sheet.read([name])[rows, 0]
        if (wrong := (values % 1 > 0) | (values < 0) | (values > 2**53)).any():
            raise ValueError(f"{where(wrong.argmax())} has {name} {values[wrong][0]}; correct it")
        return np.array(np.nan_to_num(values, nan=-1), np.int64)

    ids = whole_numbers(ID) if sheet.has(ID) else np.full(len(rows), -1)
    named_only = sheet.has(ID) and not any(map(sheet.has, domain.names))
    if (unknown := (ids >= record.asked.size) | (named_only & (ids < 0))).any():
        row = int(unknown.argmax())
        shown = ids[row] if ids[row] >= 0 else "blank"
        raise ValueError(f"{where(row)} has {ID} {shown}, which names no point of this campaign")
    if named_only:
        return Given(record.asked.take(ids), None, ids, where)
    typed = sheet.read(domain.names)[rows]
    cells = whole_numbers(CELL) if domain.space.n_cells > 1 else np.zeros(len(rows), np.int64)
    amounts, gapped = np.nan_to_num(typed), np.isnan(typed).any(axis=1)
    return Given(domain.fractions(amounts, cells, where, strict=gapped), amounts, ids, where)


def identify(domain: Domain, record: Record, given: Given) -> tuple[Places, Ints]:
    """Give the points to record, and their IDs, which are -1 for new points.

    A row is known by its ID, or as the very same point, or as a rounding of a pending, failed or
    catalogued point, which it then stands for. Any other row is recorded as it was told.
    """
    places, ids, asked = given.places.copy(), given.ids.copy(), record.asked
    typed, listed = _Typed(domain, given), domain.catalogue
    for row in np.flatnonzero(ids >= 0).tolist():
        named = asked.take([ids[row]])
        if len(typed.roundings(row, named, by_id=True)):
            places.put(row, named, 0)
        elif _gaps(places, row, named).max() > _ASTRAY or len(
            typed.roundings(row, asked.take(record.waiting), by_id=False)
        ):
            raise ValueError(
                f"{given.where(row)} has {ID} {ids[row]}, but the amounts of another point; "
                f"correct the row, or clear its {ID} to record it as it is"
            )
    loose = ids < 0
    for known in filter(None, (asked, listed)):
        same = np.where(loose, domain.find(places, known), -1)
        rows = np.flatnonzero(same >= 0)
        places.put(rows, known, same[rows])
        ids[rows], loose[rows] = same[rows] if known is asked else -1, False
    waiting = np.setdiff1d(record.waiting, ids)
    unanswered = asked.take(np.union1d(record.waiting, record.lost))
    for row in np.flatnonzero(loose).tolist():
        if typed.slack.any():
            near = unanswered
            if listed is not None:
                near = near.join(listed.take(domain.listed_near(places.take([row]))))
            found = typed.roundings(row, near, by_id=False)
            if sum(found < unanswered.size) == 1 or len(np.unique(near.points[found], axis=0)) == 1:
                places.put(row, near, found[0])
                ids[row] = domain.find(places.take([row]), asked)[0]
                waiting = waiting[waiting != ids[row]]
                continue
        gaps = (_gaps(places, row, asked.take(waiting)) / typed.ranges).max(axis=1)
        if gaps.min(initial=1) < _NEAR:
            ids[row], waiting = waiting[gaps.argmin()], np.delete(waiting, gaps.argmin())
    return places, ids


def _gaps(places: Places, row: int, others: Places) -> Floats:
    """Give (others, width) differences in fractions, which are one across cells."""
    apart = others.cells != places.cells[row]
    return np.where(apart[:, None], 1, np.abs(others.points - places.points[row]))


class _Typed:
    """Rows of amounts as fractions, with how far rounding may have moved each."""

    def __init__(self, domain: Domain, given: Given) -> None:
        self.places, self.slack = given.places, np.zeros(domain.space.width)
        self.ranges = np.where(domain.ranges > SAME, domain.ranges, 1)  # a fixed part is exempt
        self.on_steps = np.zeros(given.places.size, bool)
        if given.amounts is None or not given.places.size:
            return
        sums = given.amounts[0].sum() / given.places.points[0].sum()
        total = min(domain.total, 1.0, key=lambda each: abs(sums - each))
        self.places = Places(given.amounts / total, given.places.cells)
        self.slack = np.minimum(half_units(given.amounts).min(axis=0) / total, self.ranges / 20)
        if domain.mixture is not None and domain.mixture.step is not None:
            doses = given.places.points * domain.total / domain.mixture.step
            self.on_steps[:] = np.isclose(doses, doses.round(), rtol=1e-6).all(axis=1)

    def roundings(self, row: int, others: Places, by_id: bool) -> Ints:
        """List the points of `others` that round to a row.

        With no ID to vouch for it, a blend on the steps is itself, and an absent part is absent.
        """
        slack = self.slack
        if not by_id:
            doubtful = (self.places.points[row] > 0) & ~self.on_steps[row]
            slack = np.minimum(slack, _ROUNDING) * doubtful
        return np.flatnonzero((_gaps(self.places, row, others) <= slack + SAME).all(axis=1))
