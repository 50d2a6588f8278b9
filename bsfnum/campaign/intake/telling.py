"""Work out what a `tell`, a `fail` or a `correct` would do, given its typed table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum._support.checks import require_type
from bsfnum.campaign.intake.columns import Sheet, output_names
from bsfnum.campaign.intake.reconcile import Changed, Ledger
from bsfnum.campaign.intake.rows import Rows, require_room
from bsfnum.campaign.record.events import Names, Run
from bsfnum.campaign.record.record import Record
from bsfnum.tables.table import ID, Table, fold, shown

_SHIFT_CURE = (
    "its rows seem to end in a separator, which made pandas shift every column to the left; read "
    "the file with index_col=False"
)


def table_told(
    record: Record, table: Table, names: Names, changed: Changed, unshifted: Table | None
) -> Ledger:
    """Compare a table that holds its own results with the record.

    Args:
        names: Its result columns, if the caller has named them.
        unshifted: What the table should have been, if pandas may have shifted its columns.
    """
    if unshifted is None:
        return _entered(record, table, names, changed)
    try:
        rival = _entered(record, unshifted, names, changed)
    except ValueError:
        return _entered(record, table, names, changed)
    try:
        ledger = _entered(record, table, names, changed)
    except ValueError:
        ledger = None
    if ledger is None or _runs_outside(rival) < _runs_outside(ledger):
        raise ValueError(f"the table cannot be read as it is: {_SHIFT_CURE}")
    if all(line.text == "pending" for line in ledger.lines):
        ledger.say("surprise", None, f"the table has no results; if it had, {_SHIFT_CURE}")
    return ledger


def _entered(record: Record, table: Table, names: Names, changed: Changed) -> Ledger:
    outputs = output_names(record.design, names) if names else ()
    if outputs and record.outputs:
        if set(map(fold, outputs)) != set(map(fold, record.outputs)):
            raise ValueError(
                f"this campaign's outputs are {list(record.outputs)}, not {list(outputs)}"
            )
        outputs = record.outputs
    sheet = Sheet(record, table, outputs).without_empty_rows()
    places = sheet.places()
    named = outputs or sheet.result_columns(every=False)
    return Ledger(record, changed).enter(replace(sheet.outcomes(places), outputs=named))


def _runs_outside(ledger: Ledger) -> int:
    """Count the runs with results that would lie outside the design."""
    runs = [run for run in ledger.runs.values() if run.results]
    return len(ledger.record.design.breaches(ledger.record.settings(runs)))


def unmeasured_rows(record: Record, table: Table) -> Rows:
    """Read a table of points, whose values come beside it."""
    require_room(len(table))
    sheet = Sheet(record, table)
    return sheet.outcomes(sheet.places(), measured=False)


def failed_rows(record: Record, table: Table) -> Rows:
    """Read a table of runs that have all failed."""
    sheet = Sheet(record, table).without_empty_rows()
    return sheet.outcomes(sheet.places(), failed=True)


def failed(record: Record, told: Rows, reason: str, changed: Changed) -> Ledger:
    rows = [row._replace(status="failed", reason=reason or row.reason) for row in told.rows]
    return Ledger(record, changed).enter(replace(told, rows=rows))


def table_settings(record: Record, table: Table) -> Floats:
    """Read places to predict at. The table's IDs count only if it lacks some of the settings."""
    design = record.design
    table = table.spelt_as([ID, *design.names])
    if ID in table and not all(name in table for name in design.names):
        return np.array([row.settings for row in Sheet(record, table).places()])
    table.require(design.names)
    return design.checked(design.read(table), table.where)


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
