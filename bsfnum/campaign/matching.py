"""Recognise points that come back rounded, reordered, or dosed a little off."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bsfnum._inputs import to_numpy
from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.campaign.domain import SAME, Domain, Places
from bsfnum.campaign.record import Record
from bsfnum.campaign.sheets import CELL, ID, Sheet
from bsfnum.points import Points, Samples

_NEAR = 0.0099  # of a part's range: an unnamed row this close to a pending point answers it
_ROUNDING = 0.005  # of the total: the coarsest that is undone in a row with no ID
_ASTRAY = 0.1  # of the total: a row this far from the ask that its ID names is a mistake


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


def read_sheet(domain: Domain, sheet: Sheet, rows: Ints) -> Given:
    """Read some rows of a table. A blank amount is zero, if the others then make up the total."""

    def where(row: int) -> str:
        return sheet.where(rows[row])

    def whole_numbers(name: str) -> Ints:
        values = sheet.read([name])[rows, 0]
        if (wrong := (values % 1 > 0) | (values < 0) | (values > 2**53)).any():
            raise ValueError(f"{where(wrong.argmax())} has {name} {values[wrong][0]}; correct it")
        return np.array(np.nan_to_num(values, nan=-1), np.int64)

    amounts = np.nan_to_num(sheet.read(domain.names)[rows])
    cells = whole_numbers(CELL) if domain.space.n_cells > 1 else np.zeros(len(rows), np.int64)
    ids = whole_numbers(ID) if sheet.has(ID) else np.full(len(rows), -1)
    return Given(domain.fractions(amounts, cells, where), amounts, ids, where)


def identify(domain: Domain, record: Record, given: Given) -> tuple[Places, Ints]:
    """Give the points to record, and the ID of the ask that each answers, or -1.

    A row that is a rounding of an asked or catalogued point stands for that point. Any other row
    is recorded as it was told.
    """
    places, ids, asked = given.places.join(), given.ids.copy(), record.asked
    typed, listed = _Typed(domain, given), domain.catalogue
    for row in np.flatnonzero(ids >= 0).tolist():
        named = asked.take(slice(ids[row], ids[row] + 1))
        if not named.size or _gaps(places, row, named).max() > _ASTRAY:
            raise ValueError(
                f"{given.where(row)} has {ID} {ids[row]}, but this campaign asked for no such "
                f"blend under it; correct the row, or clear its {ID} to record it as it is"
            )
        if len(typed.roundings(row, named, _ASTRAY)):
            places.put(row, named, 0)
    loose = ids < 0
    for known in filter(None, (asked, record.observed, listed)):
        same = np.where(loose, domain.find(places, known), -1)
        rows = np.flatnonzero(same >= 0)
        places.put(rows, known, same[rows])
        ids[rows], loose[rows] = same[rows] if known is asked else -1, False
    waiting, everyone = np.setdiff1d(record.waiting, ids), np.arange(asked.size)
    for row in np.flatnonzero(loose).tolist():
        if typed.slack[row].any():
            for among in waiting, everyone:
                found = among[typed.roundings(row, asked.take(among), _ROUNDING)]
                if len(found) == 1:
                    ids[row] = found[0]
                    places.put(row, asked, found[0])
                    break
            if ids[row] < 0 and listed is not None:
                near = listed.take(domain.listed_near(places.take([row])))
                found = typed.roundings(row, near, _ROUNDING)
                if len(np.unique(near.points[found], axis=0)) == 1:
                    places.put(row, near, found[0])
                    continue
        if ids[row] < 0 and len(waiting):
            gaps = (_gaps(places, row, asked.take(waiting)) / (domain.ranges + SAME)).max(axis=1)
            ids[row] = waiting[gaps.argmin()] if gaps.min() < _NEAR else -1
        waiting = waiting[waiting != ids[row]]
    return places, ids


def _gaps(places: Places, row: int, others: Places) -> Floats:
    """Give (others, width) differences in fractions, which are one across cells."""
    apart = others.cells != places.cells[row]
    return np.where(apart[:, None], 1, np.abs(others.points - places.points[row]))


class _Typed:
    """Rows of amounts as fractions, with how far rounding may have moved each."""

    def __init__(self, domain: Domain, given: Given) -> None:
        self.places, self.slack = given.places, np.zeros_like(given.places.points)
        if given.amounts is None or not given.places.size:
            return
        sums = given.amounts[0].sum() / given.places.points[0].sum()
        total = min(domain.total, 1.0, key=lambda each: abs(sums - each))
        self.places = Places(given.amounts / total, given.places.cells)
        for digits in range(6, -3, -1):  # the fewest decimals that show the whole of each column
            shown = np.isclose(given.amounts.round(digits), given.amounts, rtol=1e-7, atol=1e-15)
            self.slack[:, shown.all(axis=0)] = 0.5 * 10.0**-digits / total

    def roundings(self, row: int, others: Places, most: float) -> Ints:
        """List the points of `others` that round to a row, moving by at most `most`."""
        slack = np.minimum(self.slack[row], most) + SAME
        return np.flatnonzero((_gaps(self.places, row, others) <= slack).all(axis=1))
