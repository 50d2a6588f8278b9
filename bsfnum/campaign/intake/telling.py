"""Work out what a `tell` or a `correct` would do."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bsfnum._support.checks import require_type
from bsfnum.campaign.intake import inputs
from bsfnum.campaign.intake.columns import Sheet
from bsfnum.campaign.intake.inputs import PointsLike, ValuesLike
from bsfnum.campaign.intake.reconcile import Changed, Ledger
from bsfnum.campaign.record.events import Names, Run
from bsfnum.campaign.record.record import Record
from bsfnum.tables.table import ID, Table, TableLike, fold, is_table, shown

_SHIFT_CURE = (
    "its rows seem to end in a separator, which made pandas shift every column to the left; read "
    "the file with index_col=False"
)


def as_outputs(values: object) -> Names:
    """Give the names of result columns, if that is what `values` is."""
    names = (values,) if isinstance(values, str) else values
    return (
        tuple(names)
        if isinstance(names, list | tuple) and all(isinstance(n, str) for n in names)
        else ()
    )


def told(
    record: Record, points: PointsLike, values: "ValuesLike | None", changed: Changed
) -> tuple[Ledger, Names | None]:
    """Give the changes, and the outputs' names if they came with any."""
    points = inputs.as_table(points, (ID, *record.design.names))
    if not is_table(points) or not (values is None or as_outputs(values)):
        rows = inputs.results(record, points, values)
        return Ledger(record, changed).enter(rows), rows.outputs

    def enter(table: TableLike) -> tuple[Ledger, Names | None]:
        rows = inputs.sheet_rows(record, Table.of(table, "the table"), values)
        return Ledger(record, changed).enter(rows), rows.outputs

    def faults(table: TableLike) -> float:
        """Count the runs that would lie outside the design. With no result, it is worse."""
        try:
            runs = [run for run in enter(table)[0].runs.values() if run.results]
        except ValueError:
            return np.inf
        return len(record.design.breaches(record.settings(runs)))

    if (unshifted := _unshifted(points)) is not None and (fewer := faults(unshifted)) < np.inf:
        if fewer < faults(points):
            raise ValueError(f"the table cannot be read as it is: {_SHIFT_CURE}")
        ledger, outputs = enter(points)
        if not any(line.text != "pending" for line in ledger.lines):
            ledger.say("surprise", None, f"the table has no results; if it had, {_SHIFT_CURE}")
        return ledger, outputs
    return enter(points)


def _unshifted(frame: Any) -> Any:
    """Give what a DataFrame would be if its index were its first columns, if that is possible."""
    if not hasattr(frame, "iloc") or any(frame.index.names) or frame.empty:
        return None
    if frame.iloc[:, -frame.index.nlevels :].notna().any(axis=None):
        return None
    whole = frame.set_axis(range(-len(frame.columns), 0), axis=1).reset_index()
    return whole.iloc[:, : len(frame.columns)].set_axis(frame.columns, axis=1)


def find_run(record: Record, point_id: Any) -> Run:
    point_id = point_id.item() if getattr(point_id, "ndim", None) == 0 else point_id
    if isinstance(point_id, bool) or not isinstance(point_id, int | float):
        raise TypeError(f"{ID} must be an integer, not {point_id!r:.80}")
    if point_id not in record.runs:
        raise ValueError(f"{ID} {point_id} names no run of this campaign")
    return record.runs[int(point_id)]


def corrected(record: Record, point_id: int, cells: Mapping[str, object]) -> Ledger:
    """Give the changes that put some cells in a run. A blank one clears a result or a note."""
    require_type(cells, Mapping, "cells")
    run, ledger = find_run(record, point_id), Ledger(record, "correct")
    sheet = Sheet(record, Table.of({ID: run.id} | dict(cells), "cells"))
    table, status, reason = sheet.table, sheet.own["status"], sheet.own["reason"]
    known = [*record.design.names, *record.columns, status, reason, *record.note_names]
    if len(table) != 1 or ID in cells or not cells or set(table.names) - {ID, "note", *known}:
        raise ValueError(
            f"cells must give one value each for some of {known} or 'note', not {cells!r:.200}"
        )
    blank = [name for name in table.names if not table.filled(name).any()]
    if unset := [name for name in blank if name in record.design.names]:
        raise ValueError(f"the settings {unset} cannot be blank; an absent part is 0")
    results = tuple(
        None if n in blank else v for n, v in zip(record.columns, run.results, strict=False)
    )
    cleared = run._replace(
        results=results if any(each is not None for each in results) else (),
        notes={name: cell for name, cell in run.notes.items() if name not in blank},
        reason="" if reason in blank else run.reason,
    )
    if status in table and fold(table.cells(status)[0]) not in ("excluded", "exclude"):
        cleared = cleared._replace(excluded=False, failed=False, reason="")
    measured = any(name in table for name in record.columns)
    [row] = sheet.outcomes(sheet.places(), measured, whole=False).rows
    ledger.amend(cleared, row, None)
    new = ledger.runs.get(run.id, cleared)
    if new != run:
        ledger.runs[run.id] = new
        ledger.lines = [line for line in ledger.lines if line.kind != "skipped"]
        before = dict(zip(record.columns, run.results, strict=False)) | dict(run.notes)
        for name in (name for name in blank if before.get(name) is not None):
            ledger.say("changed", new, f"{name} {shown(before[name])} is now blank")
        if new.status != run.status:
            ledger.say("changed", new, f"it was {run.status}, and is now {new.status}")
    return ledger
