"""The door of a campaign: whatever a caller passed becomes one typed table, or plain arrays.

Tensors, `Points`, `Samples`, batches and pandas objects are read here, and go no further.
"""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
import torch
from torch import Tensor

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.tensors import as_floats, as_rows, to_numpy
from bsfnum.campaign.batch import Batch
from bsfnum.campaign.intake import pairing, results, telling
from bsfnum.campaign.intake.columns import names_runs
from bsfnum.campaign.intake.reconcile import Changed, Ledger
from bsfnum.campaign.intake.rows import Row, Rows, point_rows
from bsfnum.campaign.record.events import Names
from bsfnum.campaign.record.record import Record
from bsfnum.design import Design
from bsfnum.design.cells import Cells, coordinates
from bsfnum.points import Points, Samples, unpack
from bsfnum.tables.table import ID, Column, Table, TableLike, fold, is_table
from bsfnum.typing import ArrayLike

if TYPE_CHECKING:
    from pandas import Index

Records = Sequence[Mapping[str, object]]  # a table as one dict a row
PlainRows = ArrayLike | Sequence[Sequence[str | float]]  # in the user's units
PointsLike: TypeAlias = "Points | Samples | PlainRows | TableLike | Records | Table"
ValuesLike: TypeAlias = "ArrayLike | Samples | TableLike | Records"


# What each call is given


def told(
    record: Record, points: PointsLike, values: "ValuesLike | None", changed: Changed
) -> Ledger:
    """Work out what a `tell` would do."""
    table = as_table(points, (ID, *record.design.names), "the table")
    if table is None:
        rows = Rows(plain_rows(record, points), from_table=False)
        values = _own_values(points) if values is None else values
        return Ledger(record, changed).enter(with_values(record, rows, values))
    names = as_outputs(values)
    if values is None or (names and not _are_results(names, record, table)):
        return telling.table_told(record, table, names, changed, _unshifted(points))
    index = cast("Index", table.rows) if hasattr(points, "iloc") else None
    rows = with_values(record, telling.unmeasured_rows(record, table), values, index)
    return Ledger(record, changed).enter(rows)


def failed(record: Record, points: PointsLike, reason: str, changed: Changed) -> Ledger:
    """Work out what a `fail` would do. Its points may be IDs too."""
    if _are_ids(points):
        points = {ID: points}
    table = as_table(points, (ID, *record.design.names), "the table")
    if table is None:
        rows = Rows(plain_rows(record, points), from_table=False)
    else:
        rows = telling.failed_rows(record, table)
    return telling.failed(record, rows, reason, changed)


def settings_of(record: Record, points: PointsLike) -> Floats:
    """Read places to predict at."""
    table = as_table(points, (ID, *record.design.names), "the table")
    if table is None:
        return _plain_settings(record.design, points)
    return telling.table_settings(record, table)


def as_outputs(values: object) -> Names:
    """Give the names of result columns, if that is what `values` is."""
    if isinstance(values, str):
        return (values,)
    if isinstance(values, list | tuple) and all(isinstance(each, str) for each in values):
        return tuple(values)
    return ()


def _are_results(texts: Sequence[str], record: Record, table: Table) -> bool:
    """Tell whether a list of text is results, such as [">500", "pass"], and names no column."""
    columns = set(map(fold, [*table.names, *record.columns]))
    return columns.isdisjoint(map(fold, texts)) and any(map(results.is_result, texts))


def _are_ids(points: object) -> bool:
    if isinstance(points, list | tuple | np.ndarray):
        return len(points) > 0 and all(isinstance(each, int | np.integer) for each in points)
    return isinstance(points, int | np.integer)


# Tables


def as_table(data: Any, names: Sequence[str], title: str) -> Table | None:
    """Type whatever is a table. A Series is a column if IDs index it, or a row if `names` do."""
    if is_table(data):
        return Table.of(data, title)
    if isinstance(data, list | tuple) and data and all(isinstance(row, dict) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return Table.of({key: [row.get(key) for row in data] for key in keys}, title)
    if not hasattr(data, "iloc"):
        return None
    if ID in map(fold, data.index.names):
        return Table.of(data.to_frame(names[0] if data.name is None else data.name), title)
    if set(map(fold, data.index)) & set(map(fold, names)):
        return Table.of(data.to_frame().T, title)
    return None


def _unshifted(frame: Any) -> Table | None:
    """Give what a DataFrame would be if its index were its first columns, if that is possible."""
    if not hasattr(frame, "iloc") or frame.ndim != 2 or any(frame.index.names) or frame.empty:
        return None
    if frame.iloc[:, -frame.index.nlevels :].notna().any(axis=None):
        return None
    width = len(frame.columns)
    whole = frame.set_axis(range(-width, 0), axis=1).reset_index()
    return Table.of(whole.iloc[:, :width].set_axis(frame.columns, axis=1), "the table")


def _order_by_label(labels: "Index", wanted: "Index") -> Ints:
    """Pair pandas rows by label, unless the labels may be those of a fresh object."""
    if labels.equals(wanted) or len(labels) != len(wanted):
        return np.arange(len(labels))
    fresh = labels.tolist() == list(range(len(labels)))
    if fresh or not (wanted.is_unique and wanted.isin(labels).all()):
        raise ValueError(
            "points and values have different indexes; pass values.to_numpy() to pair their rows "
            "by position, or values.loc[points.index] to pair them by label"
        )
    return np.asarray(labels.get_indexer(wanted))


# Points


def as_points(design: Design, points: PointsLike) -> Points:
    """Read `Points`, or plain rows of their coordinates."""
    first = design.factors[0]
    read = first.space.unpack if isinstance(first, Cells) else unpack
    return Points(*read(cast("Points | ArrayLike", points), "points"))


def plain_rows(record: Record, points: PointsLike) -> list[Row]:
    """Read points that are no table. A batch brings its IDs."""
    ids = points.ids.tolist() if isinstance(points, Batch) else None
    return point_rows(record, _plain_settings(record.design, points), ids)


def _plain_settings(design: Design, points: PointsLike) -> Floats:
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
    columns = tuple(rows.reshape(-1, width).T)
    if width < len(design.names):  # plain rows lie in the first of several cells
        columns = (np.zeros(len(rows)), *columns)
    table = Table(design.names, columns, range(len(rows)), "points")
    settings = design.read(table)
    blank = np.isnan(settings).any(axis=1)
    if blank.any():
        raise ValueError(f"{table.where(int(blank.argmax()))} has a blank or NaN; correct that row")
    return design.checked(settings, table.where)


# Values


def with_values(record: Record, points: Rows, values: Any, index: "Index | None" = None) -> Rows:
    """Give rows their values. `index` has the rows' labels, if they came from pandas."""
    by_label = index is not None and hasattr(values, "iloc")
    table = as_table(values, record.columns, "values")
    if table is not None:
        if by_label and not names_runs(record, table):
            table = table.take(_order_by_label(table.rows, index))
        return pairing.with_table(record, points, table)
    if by_label:
        values = values.iloc[_order_by_label(values.index, index)]
    if isinstance(values, Samples):
        points = pairing.in_order_of(record, points, plain_rows(record, values.points))
        values = values.values
    count = len(points.rows)
    if isinstance(values, tuple) and count > 1 and any(getattr(v, "ndim", 0) for v in values):
        raise TypeError("a tuple of arrays could be rows or outputs; stack them as (rows, outputs)")
    cells = _value_cells(values, count)
    if cells is not None:
        return pairing.with_cells(record, points, cells)
    return pairing.with_array(points, _value_rows(values, count))


def _own_values(points: PointsLike) -> ArrayLike:
    if not isinstance(points, Samples):
        raise TypeError("tell needs values, unless points is Samples or a table that holds them")
    if (points.weights != points.weights[:1]).any():
        raise ValueError("a campaign takes no weights; tell each replicate as a row of its own")
    return points.values


def _value_cells(values: object, count: int) -> Column | None:
    """Shape values as `_value_rows` does, if they hold any text or booleans."""
    if isinstance(values, Tensor) and values.dtype != torch.bool:
        return None
    cells = np.array(_plain(values), object)
    if cells.ndim > 2 or not any(isinstance(cell, str | bool) for cell in cells.flat):
        return None
    import pandas

    cells[pandas.isna(cells)] = None
    if cells.ndim == 2:
        return cells
    return cells.reshape(1, -1) if count == 1 else cells.reshape(-1, 1)


def _plain(values: Any) -> Any:
    """Give nested lists of Python's own values, in which a boolean is still one."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, list | tuple):
        return [_plain(each) for each in values]
    return None if isinstance(values, str) and not values.strip() else values


def _value_rows(values: object, count: int) -> Floats:
    """Give (rows, outputs) values. A flat list is one output, unless it is for a single point."""
    numbers = as_floats(values, "values")
    if count == 1 and numbers.ndim < 2:
        numbers = numbers.reshape(1, -1)
    return to_numpy(as_rows(numbers, "values").double())
