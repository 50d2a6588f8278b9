"""Read what `tell` is given: points and values, apart or in one table."""

from typing import Any

import numpy as np

from bsfnum._inputs import as_floats, as_rows, to_numpy
from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.campaign.domain import Domain, Places
from bsfnum.campaign.journal import Entry
from bsfnum.campaign.matching import Given, identify, read_points, read_sheet
from bsfnum.campaign.record import Record
from bsfnum.campaign.sheets import CELL, ID, Sheet, as_names, as_table, fold, half_units, is_table
from bsfnum.points import Points, Samples

Names = tuple[str, ...]
_COPY_SLACK = 0.05  # of a value, or of its output's deviation: a larger change is no rounding


def point_columns(domain: Domain) -> Names:
    return domain.names + (CELL,) * (domain.space.n_cells > 1)


def output_names(domain: Domain, names: Any) -> Names:
    """Check the names of the outputs, which share a table with the parts."""
    parts = point_columns(domain)
    outputs = as_names([names] if isinstance(names, str) else names, "outputs")
    as_names(parts + outputs, "the names of parts and outputs")
    if not outputs:
        raise ValueError("outputs is empty; name at least one")
    return outputs


def output_columns(record: Record) -> Names:
    count = record.values.shape[1]
    return record.outputs or (
        ("value",) if count == 1 else tuple(f"value{k}" for k in range(count))
    )


def read_places(domain: Domain, record: Record, points: Any) -> Given:
    """Read points in any of their forms."""
    if not is_table(points := as_table(points, (ID, *domain.names))):
        return read_points(domain, points)
    sheet = Sheet(points, "the table")
    return read_sheet(domain, record, sheet, np.arange(len(sheet.index)))


def failed(domain: Domain, record: Record, points: Any, reason: str) -> Entry | None:
    """Give the journal entry for what `fail` was given, or None if all of it has failed already."""
    if is_table(points := as_table(points, (ID, *domain.names))):
        sheet = Sheet(points, "the table")
        for name in filter(sheet.has, output_columns(record)):
            if (measured := sheet.holds_numbers(name)).any():
                raise ValueError(
                    f"{sheet.where(int(measured.argmax()))} has a result in {name!r}; pass fail "
                    "only the rows that failed, with their results cleared"
                )
        present = [name for name in (ID, *domain.names) if sheet.has(name)]
        filled = ~np.isnan(sheet.read(present or domain.names)).all(axis=1)
        given = read_sheet(domain, record, sheet, np.flatnonzero(filled))
    else:
        given = read_points(domain, points)
    places, ids = identify(domain, record, given)
    repeated = np.ones(len(ids), bool)
    repeated[np.unique(ids, return_index=True)[1]] = False
    new = (ids < 0) | ~(repeated | np.isin(ids, record.lost))
    fields = {"kind": "fail", "reason": reason, "ids": ids[new].tolist()}
    return fields | places.take(new).entry() if new.any() else None


def read_values(
    domain: Domain, record: Record, values: Any, given: Given
) -> tuple[Given, Floats, Names | None]:
    """Give some points, their (points, outputs) values, and the outputs' names if they have any.

    Those of a single point may be one flat row, or a number. Values that come with points or IDs
    of their own are matched to `given`, and then say what was really dosed.
    """
    names, own, count = None, None, given.places.size
    if isinstance(values, tuple) and count > 1 and any(getattr(v, "ndim", 0) for v in values):
        raise TypeError("a tuple of arrays could be rows or outputs; stack them as (rows, outputs)")
    if is_table(values := as_table(values, output_columns(record))):
        sheet = Sheet(values, "values")
        names = _result_columns(domain, record, sheet, None, every=True)
        own = values if _has_points(domain, sheet) else None
        values = sheet.read(names)
    elif isinstance(values, Samples):
        own, values = values.points, values.values
    values = as_floats(values, "values")
    rows = as_rows(values.reshape(1, -1) if count == 1 and values.ndim < 2 else values, "values")
    if len(rows) != count:
        raise ValueError(f"values has {len(rows)} rows, but there are {count} points")
    numbers = to_numpy(rows).astype(np.float64)
    if own is None:
        return given, numbers, names
    theirs = read_places(domain, record, own)
    (mine, my_ids), (dosed, their_ids) = (identify(domain, record, g) for g in (given, theirs))
    order = _order(domain, _as_asked(record, mine, my_ids), _as_asked(record, dosed, their_ids))
    if theirs.amounts is None and not isinstance(own, Points):  # they hold nothing but IDs
        return given._replace(ids=theirs.ids[order]), numbers[order], names
    ids = np.maximum(given.ids, theirs.ids[order])
    return Given(dosed.take(order), None, ids, given.where), numbers[order], names


def _has_points(domain: Domain, sheet: Sheet) -> bool:
    return sheet.has(ID) or all(map(sheet.has, domain.names))


def _as_asked(record: Record, places: Places, ids: Ints) -> Places:
    places = places.copy()
    places.put(ids >= 0, record.asked, ids[ids >= 0])
    return places


def _order(domain: Domain, places: Places, others: Places) -> Ints:
    """Give the row of `others` that is each of `places`."""
    wanted, held = domain.find(places, places), domain.find(others, places)
    if not np.array_equal(np.sort(wanted), np.sort(held)):
        raise ValueError(
            "values holds points or IDs that are not those of points; pass it alone, as "
            "tell(values), or pass only its results"
        )
    return held.argsort(kind="stable")[wanted.argsort(kind="stable").argsort()]


def entry(record: Record, places: Places, ids: Ints, values: Floats, names: Names | None) -> Entry:
    """Give the journal entry for some finite results."""
    _require_outputs(record, values)
    fields = {"kind": "tell", "outputs": record.outputs or names, "ids": ids.tolist()}
    return fields | places.entry() | {"values": values.tolist()}


def _require_outputs(record: Record, values: Floats) -> None:
    have, need = values.shape[1], record.values.shape[1]
    if (record.outputs or record.observed.size) and have != need:
        raise ValueError(f"values has {have} output(s), but this campaign has {need}")


def told(domain: Domain, record: Record, points: Any, values: Any) -> Entry | None:
    """Give the journal entry for what `tell` was given, or None if none of it is new."""
    given, numbers, names = _read(domain, record, as_table(points, (ID, *domain.names)), values)
    if not len(numbers):
        return None
    _require_outputs(record, numbers)
    if (missing := ~np.isfinite(numbers).all(axis=1)).any():
        raise ValueError(
            f"{given.where(int(missing.argmax()))} has the values {numbers[missing][0].tolist()}, "
            "and each must be a finite number; hold that row back, or record it with fail"
        )
    places, ids = identify(domain, record, given)
    new = _new_rows(record, given.ids, places, numbers)
    return entry(record, places.take(new), ids[new], numbers[new], names) if new else None


def _read(
    domain: Domain, record: Record, points: Any, values: Any
) -> tuple[Given, Floats, Names | None]:
    if values is None and isinstance(points, Samples):
        if (points.weights != points.weights[:1]).any():
            raise ValueError("a campaign takes no weights; tell each replicate as a row of its own")
        values = points.values
    named = isinstance(values, str) or (
        isinstance(values, list | tuple) and values and all(isinstance(v, str) for v in values)
    )
    if is_table(points) and (values is None or named):
        sheet = Sheet(points, "the table")
        names = _result_columns(domain, record, sheet, values)
        numbers = sheet.read(names)
        rows = np.flatnonzero(~np.isnan(numbers).all(axis=1))
        return read_sheet(domain, record, sheet, rows), numbers[rows], names
    if values is None:
        raise TypeError("tell needs values, unless points is Samples or a table that holds them")
    values = as_table(values, output_columns(record))
    labelled = hasattr(points, "iloc") and hasattr(values, "iloc")
    if labelled and not (is_table(values) and _has_points(domain, Sheet(values, "values"))):
        values = _aligned(values, points.index)
    return read_values(domain, record, values, read_places(domain, record, points))


def _aligned(values: Any, index: Any) -> Any:
    """Pair pandas rows by label, unless the labels may be those of a fresh object."""
    if values.index.equals(index) or len(values) != len(index):
        return values
    fresh = values.index.tolist() == list(range(len(values)))
    if fresh or not (index.is_unique and index.isin(values.index).all()):
        raise ValueError(
            "points and values have different indexes; pass values.to_numpy() to pair their rows "
            "by position, or values.loc[points.index] to pair them by label"
        )
    return values.reindex(index)


def _result_columns(
    domain: Domain, record: Record, sheet: Sheet, names: Any, every: bool = False
) -> Names:
    """Give the columns that hold the outputs, in the campaign's order."""
    known = output_columns(record)
    if names is None:
        names, present = sheet.others(point_columns(domain)), all(map(sheet.has, known))
        filled = [name for name in names if not sheet.is_blank(name)]
        # A blank default column beside a filled one leaves it open which is the result.
        if record.outputs or (present and (not filled or fold(known[0]) in map(fold, filled))):
            return known
        if present or not names or (len(names) > 1 and not every):
            raise ValueError(
                "name the table's result columns, as in tell(table, ['yield']), or name them "
                f"once with Campaign(..., outputs=); besides the parts it has {names}"
            )
    names = output_names(domain, names)
    if record.outputs and set(map(fold, names)) != set(map(fold, known)):
        raise ValueError(f"this campaign's outputs are {list(known)}, not {list(names)}")
    return record.outputs or names


def _new_rows(record: Record, ids: Ints, places: Places, values: Floats) -> list[int]:
    """Drop the rows that an earlier copy of the table brought, perhaps to other decimals."""
    unclaimed, new = np.ones(record.observed.size, bool), []
    if (ids < 0).all() or not record.observed.size:
        return list(range(len(ids)))
    most = _COPY_SLACK * np.maximum(np.abs(values), record.values.std(axis=0))
    slack = np.minimum(half_units(values), most) + 1e-6 * np.abs(values)
    for row, point in enumerate(ids.tolist()):
        copies = np.flatnonzero((record.answers == point) & unclaimed)
        same = (np.abs(record.values[copies] - values[row]) <= slack[row]).all(axis=1)
        same &= (np.abs(record.observed.points[copies] - places.points[row]) < 0.01).all(axis=1)
        unclaimed[copies[same][:1]] = False
        if not same.any():
            new.append(row)
    return new
