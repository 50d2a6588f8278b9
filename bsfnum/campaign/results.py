"""Read what `tell` is given: points and values, apart or in one table."""

from collections import Counter
from typing import Any

import numpy as np

from bsfnum._inputs import as_floats, as_rows, to_numpy
from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.campaign.domain import Domain
from bsfnum.campaign.journal import Entry
from bsfnum.campaign.matching import Given, identify, read_points, read_sheet
from bsfnum.campaign.record import Record
from bsfnum.campaign.sheets import CELL, Sheet, as_names, fold, is_table
from bsfnum.points import Samples

Names = tuple[str, ...]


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


def read_places(domain: Domain, points: Any, skip_blank: bool = False) -> Given:
    """Read points in any of their forms."""
    if not is_table(points):
        return read_points(domain, points)
    sheet = Sheet(points, "the table")
    filled = ~np.isnan(sheet.read(domain.names)).all(axis=1)
    return read_sheet(domain, sheet, np.flatnonzero(filled | (not skip_blank)))


def read_values(
    domain: Domain, record: Record, values: Any, points: int
) -> tuple[Floats, Names | None]:
    """Give (points, outputs) values, and their names if they have any.

    Those of a single point may be one flat row, or a number.
    """
    names = None
    if is_table(values):
        sheet = Sheet(values, "values")
        names = _result_columns(domain, record, sheet, None, every=True)
        values = sheet.read(names)
    values = as_floats(values.values if isinstance(values, Samples) else values, "values")
    rows = as_rows(values.reshape(1, -1) if points == 1 and values.ndim < 2 else values, "values")
    if len(rows) != points:
        raise ValueError(f"values has {len(rows)} rows, but there are {points} points")
    return to_numpy(rows).astype(np.float64), names


def told(domain: Domain, record: Record, points: Any, values: Any) -> Entry | None:
    """Give the journal entry for some results, or None if there is nothing new among them."""
    given, numbers, names = _read(domain, record, points, values)
    if not len(numbers):
        return None
    if (record.outputs or record.observed.size) and numbers.shape[1] != record.values.shape[1]:
        have, need = numbers.shape[1], record.values.shape[1]
        raise ValueError(f"values has {have} output(s), but this campaign has {need}")
    if (missing := ~np.isfinite(numbers).all(axis=1)).any():
        raise ValueError(
            f"{given.where(int(missing.argmax()))} has the values {numbers[missing][0].tolist()}, "
            "and each must be a finite number; hold that row back, or record it with fail"
        )
    places, ids = identify(domain, record, given)
    new = _new_rows(record, given.ids, numbers)
    entry = {"kind": "tell", "outputs": record.outputs or names, "ids": ids[new].tolist()}
    return entry | places.take(new).entry() | {"values": numbers[new].tolist()} if new else None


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
        return read_sheet(domain, sheet, rows), numbers[rows], names
    if values is None:
        raise TypeError("tell needs values, unless points is Samples or a table that holds them")
    given = read_places(domain, points)
    if is_table(points) and hasattr(values, "reindex") and hasattr(points, "index"):
        index = points.index  # pandas pairs rows by label, so one may have been sorted alone
        if index.is_unique and len(index) == len(values) and index.isin(values.index).all():
            values = values.reindex(index)
    return given, *read_values(domain, record, values, given.places.size)


def _result_columns(
    domain: Domain, record: Record, sheet: Sheet, names: Any, every: bool = False
) -> Names:
    """Give the columns that hold the outputs, in the campaign's order."""
    known = output_columns(record)
    if names is None:
        names = [name for name in sheet.others(point_columns(domain)) if not sheet.is_blank(name)]
        if record.outputs or not names or set(map(fold, known)) & set(map(fold, names)):
            return known
        if len(names) != 1 and not every:
            sheet.read(domain.names)
            raise ValueError(
                f"name the table's result columns, as in tell(table, ['yield']); besides the "
                f"parts it has {names}"
            )
    names = output_names(domain, names)
    if record.outputs and set(map(fold, names)) != set(map(fold, known)):
        raise ValueError(f"this campaign's outputs are {list(known)}, not {list(names)}")
    return record.outputs or names


def _new_rows(record: Record, ids: Ints, values: Floats) -> list[int]:
    """Drop the rows that an earlier copy of the same table brought: same ID, same values."""

    def keys(ids: Ints, values: Floats) -> list[tuple[Any, ...]]:
        rows = zip(ids.tolist(), values.tolist(), strict=True)
        # Spreadsheets keep 15 digits, and pandas's parser may change the last of them.
        return [(id, *(f"{value:.9e}" for value in row)) for id, row in rows]

    if (ids < 0).all():
        return list(range(len(ids)))
    known, new = Counter(keys(record.answers, record.values)), []
    for row, key in enumerate(keys(ids, values)):
        known[key] -= 1
        if ids[row] < 0 or known[key] < 0:
            new.append(row)
    return new
