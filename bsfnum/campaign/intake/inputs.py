"""Read what `tell` is given, in any of its forms, as typed rows."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum._support.tensors import as_floats, as_rows, to_numpy
from bsfnum.campaign.batch import Batch
from bsfnum.campaign.intake.columns import Sheet, output_names
from bsfnum.campaign.intake.rows import Row, Rows, as_results, require_room
from bsfnum.campaign.record.record import Record
from bsfnum.design import Design
from bsfnum.design.cells import Cells, coordinates
from bsfnum.points import Points, Samples, unpack
from bsfnum.tables.table import ID, Table, TableLike, agree, fold, is_table
from bsfnum.typing import ArrayLike

if TYPE_CHECKING:
    from pandas import DataFrame, Index

Records = Sequence[Mapping[str, object]]  # a table as one dict a row
PlainRows = ArrayLike | Sequence[Sequence[str | float]]  # in the user's units
PointsLike: TypeAlias = "Points | Samples | PlainRows | TableLike | Records | Table"
ValuesLike: TypeAlias = "ArrayLike | Samples | TableLike | Records"


def as_table(data: Any, names: Sequence[str]) -> Any:
    """Take a Series as a table: a column if IDs index it, or a row if some of `names` do."""
    if isinstance(data, list | tuple) and data and all(isinstance(row, dict) for row in data):
        return {key: [row.get(key) for row in data] for each in data for key in each}
    if is_table(data) or not hasattr(data, "iloc"):
        return data
    if ID in map(fold, data.index.names):
        return data.to_frame(names[0] if data.name is None else data.name)
    return data.to_frame().T if set(map(fold, data.index)) & set(map(fold, names)) else data


def as_points(design: Design, points: PointsLike) -> Points:
    """Read `Points`, or plain rows of their coordinates."""
    first = design.factors[0]
    read = first.space.unpack if isinstance(first, Cells) else unpack
    return Points(*read(cast("Points | ArrayLike", points), "points"))


def plain_settings(design: Design, points: PointsLike) -> Floats:
    """Read `Points`, or plain rows in the user's units."""
    if isinstance(points, str | os.PathLike):
        raise TypeError(f"points is the path {points}; only tell and predictions read files")
    if isinstance(points, Batch) and points.design.names == design.names:
        columns = tuple(points.design.cells(points.settings).values())
        table = Table(design.names, columns, range(len(points)), "points")
        return design.checked(design.read(table), table.where)
    if isinstance(points, Points | Samples):
        return design.from_points(as_points(design, points))
    if not design.categorical:
        rows = coordinates(as_points(design, points))
    elif isinstance(points, list | tuple) or getattr(points, "dtype", None) == np.dtype(object):
        rows = np.array(points, object)
    else:
        raise TypeError(
            "an array of numbers cannot name a choice's options; pass the batch itself, a table, "
            "or lists such as [[150, 'tin']]"
        )
    first = design.factors[0]
    width = first.space.width if isinstance(first, Cells) else len(design.names)
    if len(rows) and rows.shape[1:] != (width,):
        raise ValueError(
            f"points has width {rows.shape[-1]} and shape {rows.shape}, but each row needs "
            f"{list(design.names[-width:])}"
        )
    columns = (np.zeros(len(rows)), *rows.reshape(-1, width).T)[-len(design.names) :]
    table = Table(design.names, columns, range(len(rows)), "points")
    settings = design.read(table)
    if (blank := np.isnan(settings).any(axis=1)).any():
        raise ValueError(f"{table.where(int(blank.argmax()))} has a blank or NaN; correct that row")
    return design.checked(settings, table.where)


def settings_of(record: Record, points: PointsLike) -> Floats:
    """Read places to predict at. A table's IDs count only if it lacks some of the settings."""
    design = record.design
    if not is_table(points := as_table(points, (ID, *design.names))):
        return plain_settings(design, points)
    table = Table.of(points, "the table").spelt_as([ID, *design.names])
    if ID in table and not all(name in table for name in design.names):
        return np.array([row.settings for row in Sheet(record, table).places()])
    table.require(design.names)
    return design.checked(design.read(table), table.where)


def plain_rows(record: Record, points: PointsLike) -> list[Row]:
    """Read points. A batch's IDs count if they are this campaign's."""
    settings = plain_settings(record.design, points)
    require_room(len(settings))
    ids: list[int | None] = [None] * len(settings)
    for row, id in enumerate(points.ids.tolist() if isinstance(points, Batch) else ()):
        if (run := record.runs.get(id)) and any(
            agree(each, settings[row]).all() for each in (run.planned, run.settings)
        ):
            ids[row] = id
    unstated = np.zeros(settings.shape[1], bool)
    return [Row(f"points row {k}", id, settings[k], unstated) for k, id in enumerate(ids)]


def failures(record: Record, points: PointsLike, reason: str) -> Rows:
    """Read what `fail` is given, which may be IDs too."""
    if isinstance(points, int | np.integer) or (
        isinstance(points, list | tuple | np.ndarray)
        and len(points)
        and all(isinstance(each, int | np.integer) for each in points)
    ):
        points = {ID: points}
    if is_table(points := as_table(points, (ID, *record.design.names))):
        sheet = Sheet(record, Table.of(points, "the table")).without_empty_rows()
        told = sheet.outcomes(sheet.places(), failed=True)
    else:
        told = Rows(plain_rows(record, points), from_table=False)
    told.rows = [row._replace(status="failed", reason=reason or row.reason) for row in told.rows]
    return told


def results(record: Record, points: PointsLike, values: "ValuesLike | None") -> Rows:
    """Read what `tell` is given, unless it is one table."""
    if values is None:
        if not isinstance(points, Samples):
            plain_settings(record.design, points)
            raise TypeError(
                "tell needs values, unless points is Samples or a table that holds them"
            )
        if (points.weights != points.weights[:1]).any():
            raise ValueError("a campaign takes no weights; tell each replicate as a row of its own")
        values = points.values
    values = as_table(values, record.columns)
    if not is_table(points):
        return with_values(record, Rows(plain_rows(record, points), from_table=False), values)
    if hasattr(points, "iloc") and hasattr(values, "iloc") and not _names_runs(record, values):
        values = _aligned(values, cast("DataFrame", points).index)
    sheet = Sheet(record, Table.of(points, "the table"))
    require_room(len(sheet.table))
    return with_values(record, sheet.outcomes(sheet.places(), measured=False), values)


def sheet_rows(record: Record, table: Table, names: Any) -> Rows:
    """Read a table that holds its own results, under `names` if they are given."""
    outputs = () if names is None else output_names(record.design, names)
    if outputs and record.outputs:
        if set(map(fold, outputs)) != set(map(fold, record.outputs)):
            raise ValueError(
                f"this campaign's outputs are {list(record.outputs)}, not {list(outputs)}"
            )
        outputs = record.outputs
    sheet = Sheet(record, table, outputs).without_empty_rows()
    rows, named = sheet.places(), outputs or sheet.result_columns(every=False)
    return replace(sheet.outcomes(rows), outputs=named)


def _names_runs(record: Record, values: ValuesLike) -> bool:
    return is_table(values) and Sheet(record, Table.of(values, "values")).names_runs


def with_values(record: Record, told: Rows, values: ValuesLike) -> Rows:
    """Give rows their values. Those with IDs or settings of their own are joined on them."""
    if is_table(values := as_table(values, record.columns)):
        sheet = Sheet(record, Table.of(values, "values"))
        outputs = sheet.result_columns(every=True)
        if sheet.names_runs:
            rows = _joined(record, told.rows, sheet.without_empty_rows().places())
        else:
            rows = _counted(told.rows, len(sheet.table))
        read = sheet.outcomes(rows)
        return Rows(
            read.rows, told.from_table or sheet.names_runs, outputs, told.lines + read.lines
        )
    rows = told.rows
    if isinstance(values, Samples):
        rows, values = _joined(record, rows, plain_rows(record, values.points)), values.values
    if isinstance(values, tuple) and len(rows) > 1 and any(getattr(v, "ndim", 0) for v in values):
        raise TypeError("a tuple of arrays could be rows or outputs; stack them as (rows, outputs)")
    values = as_floats(values, "values")
    values = as_rows(
        values.reshape(1, -1) if len(rows) == 1 and values.ndim < 2 else values, "values"
    )
    pairs = zip(_counted(rows, len(values)), as_results(to_numpy(values.double())), strict=True)
    return replace(told, rows=[row._replace(results=each) for row, each in pairs])


def _counted(rows: list[Row], count: int) -> list[Row]:
    if count != len(rows):
        raise ValueError(f"values has {count} rows, but there are {len(rows)} points")
    return rows


def _joined(record: Record, points: list[Row], values: list[Row]) -> list[Row]:
    """Give the rows of `values`, each with the ID, status and notes of the point that it is."""
    settings = [
        record.settings([record.runs[r.id]])[0] if r.id is not None else r.settings
        for r in (*_counted(points, len(values)), *values)
    ]
    free, joined = set(range(len(points))), []
    places = np.reshape(settings, (-1, len(record.design.names)))
    for row, found in zip(
        values, record.design.matches(places[len(points) :], places[: len(points)]), strict=True
    ):
        found = [
            k
            for k in found
            if k in free and (points[k].id == row.id or None in (points[k].id, row.id))
        ]
        if not found:
            raise ValueError(
                "values holds points or IDs that are not those of points; pass it alone, as "
                "tell(values), or pass only its results"
            )
        free.remove(found[0])
        point = points[found[0]]
        own = row if row.id is not None and row.stated.any() else point
        id = point.id if row.id is None else row.id
        joined.append(
            point._replace(where=row.where, id=id, settings=own.settings, stated=own.stated)
        )
    return joined


def _aligned(values: "DataFrame", index: "Index") -> "DataFrame":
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
