"""Work out what a `tell`, a `fail` or a `correct` would do, given its typed table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum._support.checks import require_type
from bsfnum.campaign.intake.columns import Sheet
from bsfnum.campaign.intake.reconcile import Changed, Ledger
from bsfnum.campaign.intake.rows import Rows, require_room
from bsfnum.campaign.record.events import Names, Run
from bsfnum.campaign.record.outputs import checked_outputs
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
    outputs = tuple(each.name for each in checked_outputs(record.design, names)) if names else ()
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
    """Give the changes that put some cells in a run. A blank clears a result, error or note."""
    require_type(cells, Mapping, "cells")
    run = find_run(record, point_id)
    sheet = Sheet(record, Table.of({ID: run.id} | dict(cells), "cells"))
    table = sheet.table
    known = [*record.design.names, *record.columns, *record.error_columns.values()]
    known += [sheet.own["status"], sheet.own["reason"], *record.note_names]
    if len(table) != 1 or ID in cells or not cells or set(table.names) - {ID, "note", *known}:
        raise ValueError(
            f"cells must give one value each for some of {known} or 'note', not {cells!r:.200}"
        )
    blank = [name for name in table.names if not table.filled(name).any()]
    if unset := [name for name in blank if name in record.design.names]:
        raise ValueError(f"the settings {unset} cannot be blank; an absent part is 0")
    cleared = _cleared(sheet, run, blank)
    measured = any(name in table for name in record.columns)
    [row] = sheet.outcomes(sheet.places(), measured, whole=False).rows
    ledger = Ledger(record, "correct")
    ledger.amend(cleared, row, None)
    new = ledger.runs.get(run.id, cleared)
    if new != run:
        ledger.runs[run.id] = new
        ledger.lines = [line for line in ledger.lines if line.kind != "skipped"]
        before = _cells(record, run)
        for name in (name for name in blank if before.get(name) is not None):
            ledger.say("changed", new, f"{name} {shown(before[name])} is now blank")
        if new.status != run.status:
            ledger.say("changed", new, f"it was {run.status}, and is now {new.status}")
    if run.excluded and not new.excluded:  # so the model is about to use all its results
        row = row.with_readings(new.readings)._replace(where=f"run {run.id}")
    elif new.excluded:
        row = row._replace(status="excluded")
    ledger.require_no_faults([row])
    return ledger


def _cleared(sheet: Sheet, run: Run, blank: list[str]) -> Run:
    """Give the run without its `blank` cells, and without a status that is being replaced."""
    record = sheet.record
    named = zip(record.columns, run.readings, strict=False)
    run = run.with_readings([None if name in blank else each for name, each in named])
    columns = record.error_columns
    run = run.with_errors(
        [None if columns.get(k) in blank else e for k, e in enumerate(run.errors)]
    )
    run = run._replace(notes={name: cell for name, cell in run.notes.items() if name not in blank})
    if sheet.own["reason"] in blank:
        run = run._replace(reason="")
    status = sheet.own["status"]
    if status in sheet.table and fold(sheet.table.cells(status)[0]) not in ("excluded", "exclude"):
        run = run._replace(excluded=False, failed=False, reason="")
    return run


def _cells(record: Record, run: Run) -> dict[str, object]:
    """Give a run's results, errors and notes, by column."""
    cells: dict[str, object] = dict(zip(record.columns, run.readings, strict=False))
    cells |= {name: run.error(number) for number, name in record.error_columns.items()}
    return cells | dict(run.notes)
