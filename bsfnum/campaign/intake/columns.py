"""Read a table's columns as IDs, settings, results, statuses and notes, or say why not."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bsfnum._support.arrays import Bools
from bsfnum.campaign.intake import headers, results
from bsfnum.campaign.intake.bench_columns import Aids, as_weighed
from bsfnum.campaign.intake.receipt import Line
from bsfnum.campaign.intake.rows import Row, Rows, require_room
from bsfnum.campaign.record.events import Names
from bsfnum.campaign.record.outputs import checked_outputs
from bsfnum.campaign.record.readings import Reading, unless_blank
from bsfnum.campaign.record.record import Record
from bsfnum.tables.table import ID, Cell, Table, as_number, clean, fold, shown

_STATUSES = {"failed": "failed", "fail": "failed", "excluded": "excluded", "exclude": "excluded"}
_PLAIN_STATUSES = ("pending", "partial", "done", "ok")
_SUMMARY = re.compile(r"(average|avg|mean|median|sum|total|st\.? ?dev)s?[.:]?")
_ROUNDED = 0.05  # of a column's deviation: how far from its mean a rounded average may be
_SUMMARY_CURE = "if it is a summary, such as an average, delete it"


def names_runs(record: Record, table: Table) -> bool:
    """Tell whether a table says which run each row is, by an ID or by all its settings."""
    settings = record.design.names
    table = table.spelt_as([ID, *settings, *record.columns])
    return ID in table or all(name in table for name in settings)


class Sheet:
    """A table whose columns are spelt as the campaign spells them. Empty rows are left out.

    Attributes:
        others: The columns that are neither IDs, settings nor the record's own.
    """

    def __init__(self, record: Record, table: Table, outputs: Sequence[str] = ()) -> None:
        self.record, self.own = record, record.own_columns(record.note_names)
        ours = [ID, *record.design.names, self.own["status"], self.own["reason"]]
        ours += [*record.aims.computed, *record.error_columns.values(), *Aids.of(record).names]
        self.outputs = tuple(outputs) or record.columns
        ours = [name for name in ours if fold(name) not in map(fold, self.outputs)]
        table = table.spelt_as([*ours, *self.outputs])
        self.table = replace(table, names=_distinct(table.names, record.note_names))
        # A copy of `runs` has all of these, and they say nothing new.
        if all(name in self.table for name in self.own.values()):
            ours += self.own.values()
        self.others = [name for name in self.table.names if name not in ours]

    def without_empty_rows(self) -> "Sheet":
        names = [name for name in self.table.names if not self._is_row_number(name)]
        filled = np.any([np.zeros(len(self.table), bool), *map(self.table.filled, names)], axis=0)
        require_room(int(filled.sum()))
        self.table = self.table.take(filled)
        return self

    def _is_row_number(self, name: str) -> bool:
        """Tell whether a column is numbers under no header, as an index that was saved is."""
        cells = self.table.cells(name) if name.startswith("Unnamed: ") else ["named"]
        return all(cell is None or as_number(cell) is not None for cell in cells)

    # Which runs

    def places(self) -> list[Row]:
        """Give each row's ID and settings. With an ID, a factor left blank is as recorded."""
        table, design, ids = self.table, self.record.design, self._ids()
        self._refuse_summaries(ids)
        self.table = table = as_weighed(self.record, table, ids)
        settings, named = design.read(table), np.array([id is not None for id in ids], bool)
        stated = ~np.isnan(settings)
        if not named.all():
            if ID in table and (unplaced := ~named & ~stated.any(axis=1)).any():
                raise ValueError(
                    f"{table.where(int(unplaced.argmax()))} has neither a {ID} nor settings, so it "
                    f"names no run; fill them in or, {_SUMMARY_CURE}"
                )
            if ID not in table and not any(name in table for name in design.names):
                table.require([ID])
            table.require(design.names)
        recorded = np.full(settings.shape, np.nan)
        recorded[named] = self.record.settings([self.record.runs[i] for i in ids if i is not None])
        for (factor, own), (_, known) in zip(
            design.split(settings), design.split(recorded), strict=True
        ):
            absent = np.array([name not in table for name in factor.names])
            np.copyto(own, known, where=np.isnan(own).all(axis=1, keepdims=True) | absent)
        stated |= np.isnan(settings)  # what is still blank is an amount of zero
        settings = design.checked(settings, table.where)
        return [Row(table.where(k), id, settings[k], stated[k]) for k, id in enumerate(ids)]

    def _ids(self) -> list[int | None]:
        ids: list[int | None] = []
        for row, cell in enumerate(self.table.cells(ID)):
            number = None if cell is None or isinstance(cell, bool) else as_number(cell)
            if cell is not None and number not in self.record.runs:
                undone = number is not None and number % 1 == 0 <= number < self.record.next_id
                cure = f"correct it, or clear it to add a new run; {_SUMMARY_CURE}"
                raise ValueError(
                    f"{self.table.where(row)} has {ID} {shown(cell)}, which names "
                    f"{'a run that was undone' if undone else 'no run of this campaign'}; {cure}"
                )
            ids.append(None if number is None else int(number))
        return ids

    def _refuse_summaries(self, ids: Sequence[int | None]) -> None:
        """Refuse a row with no ID that alone is labelled as a summary, or averages the rest."""
        table, design = self.table, self.record.design
        numeric = [name for f in design.factors if f.codes is None for name in f.names]
        for name in (*self.others, *numeric):
            cells = table.cells(name)
            rows = [
                k for k, c in enumerate(cells) if isinstance(c, str) and _SUMMARY.fullmatch(fold(c))
            ]
            for row in rows:
                if ids[row] is None and cells.count(cells[row]) == 1:
                    raise ValueError(
                        f"{table.where(row)} has no {ID}, and is labelled {cells[row]!r}; "
                        f"{_SUMMARY_CURE}, or else reword that cell"
                    )
        if len(ids) < 3 or ids[-1] is not None or None in ids[:-1]:
            return
        columns = [
            np.array([math.nan if c is None else as_number(c) for c in table.cells(name)], float)
            for name in (*numeric, *self.outputs)
        ]
        varied = [c for c in columns if not np.isnan(c[-1]) and len(set(c[~np.isnan(c)])) > 2]
        averages = [abs(np.nanmean(c[:-1]) - c[-1]) < _ROUNDED * np.nanstd(c) for c in varied]
        if len(averages) > 1 and all(averages):
            raise ValueError(
                f"{table.where(len(ids) - 1)} has no {ID}, and holds the averages of the rows "
                "above it; delete it, or tell it alone if it is a run"
            )

    # What came of them

    def result_columns(self, every: bool) -> Names | None:
        """Give the outputs' names, if they have any. With `every`, all other columns are such."""
        if self.record.outputs or self.outputs != self.record.columns:
            return self.outputs
        names = [name for name in self.others if not self._is_row_number(name)]
        filled = [name for name in names if self.table.filled(name).any()]
        present = all(name in names for name in self.outputs)
        # A blank default column beside a filled one leaves it open which is the result.
        if present and (not filled or any(name in filled for name in self.outputs)):
            return None
        if present or not names or (len(names) > 1 and not every):
            raise ValueError(
                "name the table's result columns, as in tell(table, ['yield']), or name them "
                f"once with Campaign(..., outputs=); besides the settings it has {names}"
            )
        self.outputs = tuple(each.name for each in checked_outputs(self.record.design, names))
        return self.outputs

    def outcomes(
        self, rows: Sequence[Row], measured: bool = True, failed: bool = False, whole: bool = True
    ) -> Rows:
        """Add the statuses, notes and, if `measured`, results. With `failed`, every row has.

        Unless the table is `whole`, nothing is made of the columns that it lacks.
        """
        table = self.table
        statuses: list[Any] = ["failed" if failed else each for each in self._statuses()]
        reasons = [[] if c is None else [str(c).strip()] for c in table.cells(self.own["reason"])]
        readings: list[list[Reading | None]] = []  # a column for each output
        if measured:
            readings = [self._readings(k, statuses, reasons) for k in range(len(self.outputs))]
        errors = [self._errors(k, statuses, reasons) for k in range(self.record.width)]
        told = Rows([], from_table=True)
        notes = self._notes(told.lines)
        unmarked = np.array([each is None for each in statuses], bool)
        if whole:
            told.lines += headers.in_settings(table, self.record.design.names, notes)
        told.lines += headers.in_statuses(table, self.own["status"], unmarked, notes)
        if whole and measured and not failed:
            told.lines += self._misplaced_results(readings, unmarked, notes)
        for k, row in enumerate(rows):
            if any(column[k] is not None for column in readings):
                row = row.with_readings([column[k] for column in readings])
            own = {name: cells[k] for name, cells in notes.items() if cells[k] is not None}
            told.rows.append(
                row._replace(
                    errors=unless_blank([column[k] for column in errors]) or row.errors,
                    status=statuses[k] or row.status,
                    reason="; ".join(reasons[k]) or row.reason,
                    notes={**row.notes, **own},
                )
            )
        return told

    def _misplaced_results(
        self, readings: Sequence[Sequence[Reading | None]], unmarked: Bools, notes: headers.Notes
    ) -> list[Line]:
        blanks = {
            name: unmarked & np.array([each is None for each in column], bool)
            for name, column in zip(self.outputs, readings, strict=True)
        }
        lines = list(headers.in_results(self.table, blanks, notes))
        telling = (*self.outputs, *self.record.error_columns.values(), self.own["status"])
        if not any(name in self.table for name in telling):
            self.table.require(self.outputs)
        return lines

    def _statuses(self) -> list[Any]:
        cells = (
            self.table.cells(name := self.own["status"])
            if self.own["status"] not in self.outputs
            else [None] * len(self.table)
        )
        for row, cell in enumerate(cells):
            if cell is not None and fold(cell) not in (*_STATUSES, *_PLAIN_STATUSES):
                raise ValueError(
                    f"{self.table.where(row)} has {shown(cell)} in column {name!r}; write "
                    "'failed', 'excluded', 'done' or nothing there, and any remark under "
                    f"{self.own['reason']!r}"
                )
        return [_STATUSES.get(fold(cell)) for cell in cells]

    def _readings(
        self, output: int, statuses: Sequence[Any], reasons: Sequence[list[str]]
    ) -> list[Reading | None]:
        """Give an output's results. Other text joins the reasons, in a row that has a status."""
        name = self.outputs[output]
        cells = self.table.cells(name)
        pass_fail = self.record.is_pass_fail(output) or any(
            results.as_word(cell) not in (None, results.FAIL, results.FAILED)
            for cell, status in zip(cells, statuses, strict=True)
            if status != "failed"
        )
        for row, status in enumerate(statuses):
            if status is None or cells[row] is None:
                continue
            if _is_reason(cells[row], status, pass_fail):
                reasons[row].append(clean(cells[row]))
                cells[row] = None
            elif status == "failed":
                raise ValueError(
                    f"{self.table.where(row)} has a result in {name!r}, and yet has failed; "
                    "clear the one that is wrong, or mark it 'excluded' to keep the result "
                    "out of the model"
                )
        advice = results.not_a_result(self.own["status"])
        return results.readings_in(self.table.with_only(name, cells), name, advice)

    def _errors(
        self, output: int, statuses: Sequence[Any], reasons: Sequence[list[str]]
    ) -> list[float | None]:
        """Give an output's standard errors. Text joins the reasons, in a row that has a status."""
        name = self.record.error_columns.get(output)
        if name is None:
            return [None] * len(self.table)
        cells = self.table.cells(name)
        for row, status in enumerate(statuses):
            if status is not None and cells[row] is not None and as_number(cells[row]) is None:
                reasons[row].append(clean(cells[row]))
                cells[row] = None
        return results.errors_in(self.table.with_only(name, cells), name)

    def _notes(self, lines: list[Line]) -> dict[str, list[Cell]]:
        notes = {}
        for name in self.others:
            if name in self.outputs or not self.table.filled(name).any():
                continue
            if self._is_row_number(name):
                lines.append(Line("ignored", None, f"column {name!r} is numbers with no header"))
            else:
                notes[name] = [*map(_as_note, self.table.cells(name))]
        if computed := [n for n in self.record.aims.computed if self.table.filled(n).any()]:
            lines.append(
                Line("ignored", None, f"not read, as a formula gives it: {', '.join(computed)}")
            )
        if notes:
            text = f"kept as notes, which the model does not use: {', '.join(map(repr, notes))}"
            lines.append(Line("ignored", None, text))
        return notes


def _is_reason(cell: object, status: str, pass_fail: bool) -> bool:
    """Tell whether a result's cell says why its run has failed or is excluded."""
    if status == "failed":
        return as_number(cell) is None
    if results.as_word(cell) is not None:
        return not pass_fail
    return not results.is_result(cell)


def _distinct(names: Sequence[str], notes: Sequence[str]) -> Names:
    """Spell each note column as the record does, and number those that repeat."""
    known, distinct = {fold(name): name for name in notes}, list[str]()
    for name in names:
        name = known.get(fold(name), name)
        distinct.append(f"{name} ({len(distinct) + 1})" if name in distinct else name)
    return tuple(distinct)


def _as_note(cell: Any) -> Cell:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, str):
        return str(cell)
    plain = isinstance(cell, int | None) or (isinstance(cell, float) and math.isfinite(cell))
    return cell if plain else str(cell)
