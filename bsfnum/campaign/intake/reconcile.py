"""Compare told rows with the record, and give the runs that change and the receipt's lines."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.intake import matching
from bsfnum.campaign.intake.receipt import Kind, Line
from bsfnum.campaign.intake.rows import Row, Rows, require_room
from bsfnum.campaign.record.events import Change, Names, Run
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
        self.require_no_faults()
        require_room(len(record.runs) + self._next_id - record.next_id)
        return self

    def require_no_faults(self) -> None:
        if faults := self._faults:
            lines = faults[:_MOST_FAULTS]
            if len(faults) > _MOST_FAULTS:
                lines.append(f"And {len(faults) - _MOST_FAULTS} more.")
            raise ValueError("\n".join([*lines, "Nothing was recorded."]))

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
        differences += [
            (name, shown(old), shown(new))
            for name, old, new in zip(self._names, run.results, row.results, strict=False)
            if old is not None and new is not None and not agree(old, new)
        ]
        if row.status == "failed" and run.results:
            differences.append(("the status", repr(run.status), "'failed'"))
        pairs = zip(run.results, row.results, strict=False)
        repeats = bool(run.results and row.results) and all(
            b is None or (a is not None and agree(a, b)) for a, b in pairs
        )
        if differences and self.changed == "replicate" and row.has_outcome and not repeats:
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

    def _cure(self, run: Run, row: Row) -> str:
        """Advise on a row that differs from the record, which may be one that was corrected."""
        changes = (event for event in self.record.events if isinstance(event, Change))
        earlier = (old for event in changes for old in event.runs if old.id == run.id)
        if len(self._faults) < _MOST_FAULTS and any(
            (old.results or old.failed)
            and old.failed == (row.status == "failed")
            and agree(old.settings, row.settings)[row.stated].all()
            and all(b is None or a == b for a, b in zip(old.results, row.results, strict=False))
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
        """Give the run with the row's results, status, reason and notes."""
        if row.results:
            old = run.results or (None,) * len(row.results)
            results = tuple(
                a if b is None or (a is not None and agree(a, b)) else b
                for a, b in zip(old, row.results, strict=True)
            )
            run = run.revived()._replace(results=results)
        if row.status == "failed":
            run = run._replace(failed=True, results=())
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
        if gained or (new.failed and not old.failed) or new.excluded > old.excluded:
            whole = "completed" if old.results else "new"
            self.say("added", new, whole if new.status == "done" else new.status)
        moves += [
            (name, shown(before), shown(new.result(k)) if new.results else "blank")
            for k, (name, before) in enumerate(zip(self._names, old.results, strict=False))
            if before is not None and before != new.result(k)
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
