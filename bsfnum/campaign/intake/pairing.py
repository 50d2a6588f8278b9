"""Give points the values that were passed beside them."""

from dataclasses import replace

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.intake import results
from bsfnum.campaign.intake.columns import Sheet, names_runs
from bsfnum.campaign.intake.rows import Row, Rows, as_results
from bsfnum.campaign.record.readings import Reading
from bsfnum.campaign.record.record import Record
from bsfnum.tables.table import Column, Table


def with_table(record: Record, points: Rows, values: Table) -> Rows:
    """Pair rows by position, unless the values have IDs or settings to be joined on."""
    sheet = Sheet(record, values)
    outputs = sheet.result_columns(every=True)
    if names_runs(record, values):
        points = in_order_of(record, points, sheet.without_empty_rows().places())
        points = replace(points, from_table=True)
    else:
        _require_count(points, len(values))
    read = sheet.outcomes(points.rows)
    return Rows(read.rows, points.from_table, outputs, points.lines + read.lines)


def with_array(points: Rows, values: Floats) -> Rows:
    """Pair rows with (rows, outputs) values by position."""
    _require_count(points, len(values))
    pairs = zip(points.rows, as_results(values), strict=True)
    return replace(points, rows=[row._replace(results=own) for row, own in pairs])


def with_cells(record: Record, points: Rows, cells: Column) -> Rows:
    """Pair rows by position with (rows, outputs) cells, which may hold limits and words."""
    _require_count(points, len(cells))
    width = cells.shape[1]
    names = record.columns if width == len(record.columns) else tuple(map(str, range(width)))
    table = Table(names, tuple(cells.T), range(len(cells)), "values")
    columns = [_readings(table, name) for name in names]
    rows = [row.with_readings([each[k] for each in columns]) for k, row in enumerate(points.rows)]
    return replace(points, rows=rows)


def _readings(table: Table, name: str) -> list[Reading | None]:
    cells = table.cells(name)
    if all(cell is None or type(cell) is float for cell in cells):
        # Infinity passes here, as it does in an array: a loop takes it for a missing result.
        return [None if cell is None else Reading(cell) for cell in cells]
    advice = "give a number, a limit such as >500, or a pass or a fail, or record the run with fail"
    return results.readings_in(table, name, advice)


def in_order_of(record: Record, points: Rows, values: list[Row]) -> Rows:
    """Give the rows of `values`, each with the ID, status and notes of the point that it is."""
    _require_count(points, len(values))
    matches = record.design.matches(_places(record, values), _places(record, points.rows))
    free = dict(enumerate(points.rows))
    joined = []
    for row, nearby in zip(values, matches, strict=True):
        found = [k for k in nearby if k in free and _ids_agree(free[k], row)]
        if not found:
            raise ValueError(
                "values holds points or IDs that are not those of points; pass it alone, as "
                "tell(values), or pass only its results"
            )
        point = free.pop(found[0])._replace(where=row.where)
        if row.id is not None:
            point = point._replace(id=row.id)
            if row.stated.any():
                point = point._replace(settings=row.settings, stated=row.stated)
        joined.append(point)
    return replace(points, rows=joined)


def _ids_agree(a: Row, b: Row) -> bool:
    return a.id is None or b.id is None or a.id == b.id


def _places(record: Record, rows: list[Row]) -> Floats:
    """Give each row's settings, which are the recorded ones if it has an ID."""
    settings = [row.settings if row.id is None else record.runs[row.id].settings for row in rows]
    return np.array(settings, np.float64).reshape(-1, len(record.design.names))


def _require_count(points: Rows, count: int) -> None:
    if count != len(points.rows):
        raise ValueError(f"values has {count} rows, but there are {len(points.rows)} points")
