"""Compare told rows with the record, and give the runs that change and the receipt's lines."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.intake import consistency, matching
from bsfnum.campaign.intake.consistency import Placed
from bsfnum.campaign.intake.receipt import Kind, Line
from bsfnum.campaign.intake.rows import Row, Rows, require_room
from bsfnum.campaign.record.events import Change, Names, Run
from bsfnum.campaign.record.outputs import Output
from bsfnum.campaign.record.readings import Reading
from bsfnum.campaign.record.record import Record
from bsfnum.tables.table import ID, agree, shown

Changed = Literal["correct", "replicate"] | None
_ASTRAY = 0.2 + 1e-9  # of a factor's range: a dose further than this from its plan may be a slip
_SHOWN = 1e-4  # of a range: less than this is no change, if it is a rounding
_MOST_FAULTS = 8


class Ledger:
    """The work of one call, which touches nothing until its `runs` are committed as an event.

    Attributes:
        outputs: The names of the results, if they came with any.
    """

    def __init__(self, record: Record, changed: Changed = None) -> None:
        if changed not in (None, "correct", "replicate"):
            raise ValueError(f"changed must be 'correct' or 'replicate', not {changed!r}")
        self.record, self.changed = record, changed
        self.runs: dict[int, Run] = {}
        self.lines: list[Line] = []
        self.outputs: Names | None = None
        self._next_id = record.next_id
        self._faults: list[str] = []

    @property
    def _names(self) -> Names:
        return self.outputs or self.record.columns

    def say(self, kind: Kind, run: Run | None, text: str) -> None:
        self.lines.append(Line(kind, run and run.id, text))

    def enter(self, told: Rows) -> "Ledger":
        """Take in all the rows, or refuse them all."""
        record = self.record
        self.outputs = told.outputs
        self.lines += told.lines
        for row in told.rows:
            self._check(row, told)
        find = matching.of_table if told.from_table else matching.of_points
        for row, run in zip(told.rows, find(record, told.rows), strict=True):
            told_by: Literal["id", "settings"] = "settings" if row.id is None else "id"
            if run is not None:
                self.amend(run, row, told_by if told.from_table else None)
            elif row.has_outcome:
                self._add(
                    row,
                    None if row.id is None else record.runs[row.id],
                    told_by if told.from_table else None,
                )
            else:
                self.say("ignored", None, f"{row.where} is no pending run, and has no result")
        self.require_no_faults(told.rows)
        require_room(len(record.runs) + self._next_id - record.next_id)
        return self

    def require_no_faults(self, rows: Sequence[Row]) -> None:
        """Refuse the call if any row, once all are in, is at odds with the record."""
        faults = [*self._unfit_results(rows), *self._faults]
        if faults:
            lines = faults[:_MOST_FAULTS]
            if len(faults) > _MOST_FAULTS:
                lines.append(f"And {len(faults) - _MOST_FAULTS} more.")
            raise ValueError("\n".join([*lines, "Nothing was recorded."]))

    def _unfit_results(self, rows: Sequence[Row]) -> Iterator[str]:
        record = self.record
        measured = [row for row in rows if row.results]
        width = len(measured[0].results) if measured else 0
        names = self._names if width == len(self._names) else tuple(map(str, range(width)))
        for number, name in enumerate(names):
            output = record.declared.get(name) or Output(name)
            told, used = [], []
            for row in measured:
                reading = row.readings[number]
                if reading is not None:
                    told.append(Placed(row.where, reading))
                    if row.status != "excluded":
                        used.append(told[-1])
            yield from consistency.against_log_scale(output, used)
            if record.is_pass_fail(number) or any(each.reading.is_word for each in told):
                status = record.own_columns()["status"]
                yield from consistency.against_kind(output, told, self._standing(number), status)

    def _standing(self, output: int) -> list[Placed]:
        """Give an output's recorded results, less those that this call replaces."""
        standing = []
        for run in self.record.runs.values():
            reading = run.reading(output)
            now = self.runs.get(run.id, run).reading(output)
            # A pass that becomes a fail still shows what kind of output this is.
            if reading and now and (now == reading or (now.is_word and reading.is_word)):
                standing.append(Placed(f"run {run.id}", reading))
        return standing

    def _check(self, row: Row, told: Rows) -> None:
        width = self.record.width
        if width and len(told.outputs or row.results) not in (0, width):
            have = len(told.outputs or row.results)
            raise ValueError(f"values has {have} output(s), but this campaign has {width}")
        if any(each is not None and np.isinf(each) for each in row.results) or not (
            told.from_table or row.has_outcome
        ):
            raise ValueError(
                f"{row.where} has the values {list(row.results) or 'nan'}, and needs a finite "
                "number, with NaN for a missing one; hold that row back, or record it with fail"
            )

    def _cells(self, settings: Sequence[float] | Floats) -> list[object]:
        cells = self.record.design.cells(np.array([settings], np.float64))
        return [column.tolist()[0] for column in cells.values()]

    def _moves(
        self, old: Sequence[float], row: Row, columns: Sequence[int]
    ) -> list[tuple[str, str, str]]:
        """Give the name of each of some settings, and its old and its told value."""
        if not len(columns):
            return []
        names, before, after = self.record.design.names, self._cells(old), self._cells(row.settings)
        return [(names[k], shown(before[k]), shown(after[k])) for k in columns]

    def _add(
        self, row: Row, original: Run | None, told_by: Literal["id", "settings"] | None
    ) -> None:
        """Make a new run, which is a replicate if the row names another."""
        settings = tuple(row.settings.tolist())
        run = Run(self._next_id, settings, settings, told_by=told_by)
        if original is not None:
            self._require_dose_near_plan(original, row)
            first = original.id if row.id is None else row.id
            run = run._replace(planned=original.planned, batch=original.batch, replicate_of=first)
        self._next_id += 1
        self.runs[run.id] = run = self._filled(run, row)
        whole = "new" if original is None else "replicate"
        self.say("added", run, whole if run.status == "done" else run.status)
        if told_by:
            source = "" if original is None else f", a replicate of run {run.replicate_of}"
            self.say("named", run, f"the ID of {row.where}{source}")

    def amend(self, run: Run, row: Row, told_by: Literal["id", "settings"] | None) -> None:
        """Bring a run up to date with its row."""
        moved = np.flatnonzero(row.stated & ~agree(run.settings, row.settings))
        if run.results and len(moved):  # a sheet saved as CSV holds only the decimals that it shows
            gaps = self.record.design.deviations(row.settings[None], np.array([run.settings]))[0]
            shown_as = [
                gaps[k] < _SHOWN and _rounds(run.settings[k], row.settings[k]) for k in moved
            ]
            moved = moved[~np.array(shown_as)] if run.told_by else moved
        if row.id is None and len(moved) and self._is_same_blend(run, row):
            moved = moved[:0] if run.results else moved
            row = row._replace(stated=np.zeros_like(row.stated))
        differences = self._moves(
            run.settings, row, [k for k in moved.tolist() if _is_settled(run, row, k)]
        )
        differences += self._differing_results(run, row)
        if row.status == "failed" and run.results:
            differences.append(("the status", repr(run.status), "'failed'"))
        pairs = zip(run.readings, row.readings, strict=False)
        repeats = bool(run.results and row.results) and all(
            b is None or (a is not None and a.agrees_with(b)) for a, b in pairs
        )
        is_rerun = bool(differences) or _completes(row, run)
        if is_rerun and self.changed == "replicate" and row.has_outcome and not repeats:
            return self._add(row, run, told_by)
        if differences and self.changed != "correct":
            cells = ", and ".join(
                f"{name} {new} where it has {old}" for name, old, new in differences
            )
            cure = self._cure(run, row)
            self._faults.append(
                f"{row.where} differs from the record of run {run.id}: it gives {cells}. {cure}"
            )
            return None
        self._require_dose_near_plan(run, row)
        settings = np.array(run.settings)
        settings[moved] = row.settings[moved]
        new = self._filled(run._replace(settings=tuple(settings.tolist())), row)
        if new.status == "pending" and row.reason not in ("", run.reason):
            self.say(
                "surprise", run, "it has a reason, but is pending until its status is 'failed'"
            )
        if new == run:
            if run.excluded and row.status is None:
                self.say("ignored", run, "it stays excluded, until correct gives it another status")
            return self.say("skipped", run, "pending" if run.status == "pending" else "recorded")
        if told_by and (new.results or new.failed):
            new = new._replace(told_by=run.told_by or told_by)
        self.runs[run.id] = new
        self._report(run, new, self._moves(run.settings, row, moved.tolist()), row)
        return None

    def _differing_results(self, run: Run, row: Row) -> Iterator[tuple[str, str, str]]:
        """Give the name, and the old and the told value, of each result or error in dispute."""
        for name, old, new in zip(self._names, run.readings, row.readings, strict=False):
            if old and new and not new.agrees_with(old) and not new.completes(old):
                yield name, str(old), str(new)
        for number, name in self.record.error_columns.items():
            recorded = run.error(number)
            told = row.errors[number] if row.errors else None
            if recorded is not None and told is not None and not agree(recorded, told):
                yield name, shown(recorded), shown(told)

    def _cure(self, run: Run, row: Row) -> str:
        """Advise on a row that differs from the record, which may be one that was corrected."""
        changes = (event for event in self.record.events if isinstance(event, Change))
        earlier = (old for event in changes for old in event.runs if old.id == run.id)
        if len(self._faults) < _MOST_FAULTS and any(
            (old.results or old.failed)
            and old.failed == (row.status == "failed")
            and agree(old.settings, row.settings)[row.stated].all()
            and all(b is None or a == b for a, b in zip(old.readings, row.readings, strict=False))
            and all(b is None or old.error(k) == b for k, b in enumerate(row.errors))
            for old in earlier
        ):
            return (
                "The record had that, and has been corrected since: update the row, or pass "
                'changed="correct" to go back.'
            )
        cure = 'Pass changed="correct" to replace that, or changed="replicate" if it was run again.'
        if row.status == "failed":
            cure += " To set its results aside, use exclude."
        return cure

    def _is_same_blend(self, run: Run, row: Row) -> bool:
        return bool(self.record.design.matches(row.settings[None], np.array([run.settings]))[0])

    def _require_dose_near_plan(self, run: Run, row: Row) -> None:
        moved = row.stated & ~agree(run.settings, row.settings)
        if self.changed == "correct" or not moved.any():
            return
        record, told = self.record, row.settings[None]
        cure = 'Correct the row, or pass changed="correct" if that is what was run.'
        far = moved & (record.design.deviations(told, np.array([run.planned]))[0] > _ASTRAY)
        if moves := self._moves(run.planned, row, np.flatnonzero(far).tolist()):
            cells = ", and ".join(
                f"{name} {new} where the plan has {old}" for name, old, new in moves
            )
            cells += ", which is over a fifth of the factor's range away"
        others = [each for each in record.having("pending") if each.id != run.id]
        if same := np.flatnonzero(agree(told, record.settings(others)).all(axis=1)).tolist():
            self._faults.append(
                f"{row.where} has {ID} {run.id}, but the settings of another point, run "
                f"{others[same[0]].id}. {cure}"
            )
        elif moves:
            self._faults.append(f"{row.where} gives run {run.id} {cells}. {cure}")

    @staticmethod
    def _filled(run: Run, row: Row) -> Run:
        """Give the run with the row's results, errors, status, reason and notes."""
        if row.results:
            old = run.readings or [None] * len(row.results)
            readings = [_newer(a, b) for a, b in zip(old, row.readings, strict=True)]
            run = run.revived().with_readings(readings)
        if row.errors:
            run = run.with_errors([_newer_error(run.error(k), e) for k, e in enumerate(row.errors)])
        if row.status == "failed":
            run = run.with_readings(())._replace(failed=True)
        notes = {
            name: cell
            for name, cell in row.notes.items()
            if name not in run.notes or not matching.same_note(cell, run.notes[name])
        }
        return run._replace(
            excluded=run.excluded or row.status == "excluded",
            reason=row.reason or run.reason,
            notes={**run.notes, **notes},
        )

    def _report(self, old: Run, new: Run, moves: list[tuple[str, str, str]], row: Row) -> None:
        gained = [k for k, v in enumerate(new.results) if v is not None and old.result(k) is None]
        set_aside = (new.failed and not old.failed) or (new.excluded and not old.excluded)
        if gained or set_aside or _completes(new, old):
            whole = "completed" if old.results else "new"
            self.say("added", new, whole if new.status == "done" else new.status)
        moves += [
            (name, str(reading), str(new.reading(k) or "blank"))
            for k, (name, reading) in enumerate(zip(self._names, old.readings, strict=False))
            if reading is not None and reading != new.reading(k)
        ]
        moves += [
            (name, "blank" if old.error(k) is None else shown(old.error(k)), shown(new.error(k)))
            for k, name in self.record.error_columns.items()
            if old.error(k) != new.error(k) and (old.error(k) is not None or k not in gained)
        ]
        texts = ({"reason": run.reason or None, **run.notes} for run in (old, new))
        before, after = texts
        moves += [
            (name, "blank" if before.get(name) is None else shown(before[name]), shown(cell))
            for name, cell in after.items()
            if cell != before.get(name)
            and (before.get(name) is not None or (new.status == old.status and not gained))
        ]
        if moves:
            self.say("changed", new, ", ".join(f"{name} {a} is now {b}" for name, a, b in moves))
        if old.failed and not new.failed:
            self.say("changed", new, "it had failed, and now has a result")
        if gained and old.excluded:
            self.say("surprise", new, "it is excluded, so the model does not use its new result")


def _completes(later: Row | Run, earlier: Run) -> bool:
    """Tell whether any result completes an earlier limit."""
    pairs = zip(earlier.readings, later.readings, strict=False)
    return any(old and new and new.completes(old) for old, new in pairs)


def _newer(old: Reading | None, told: Reading | None) -> Reading | None:
    if old is None or told is None:
        return old or told
    if told.agrees_with(old):
        return old
    if old.is_word and told.is_binary and not told.is_word:
        return Reading(told.value, old.mark)
    return told


def _newer_error(old: float | None, told: float | None) -> float | None:
    if told is None or (old is not None and agree(old, told)):
        return old
    return told


def _is_settled(run: Run, row: Row, column: int) -> bool:
    """Tell whether a setting is on record as what was run, and not just as a plan."""
    recorded = run.settings[column]
    if not run.results:
        return recorded != run.planned[column]
    # A run that no table has told yet holds its plan, which a sheet may show to fewer decimals.
    return run.told_by in ("id", "settings") or not _rounds(recorded, row.settings[column])


def _rounds(a: float, b: float) -> bool:
    """Tell whether one number is the other to fewer decimals."""
    return any(agree([round(x, k) for k in range(10)], y).any() for x, y in ((a, b), (b, a)))
