"""What a campaign has asked and been told, as the sum of its events."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Floats, Ints
from bsfnum.campaign.record.events import Ask, Change, Event, Header, Names, Revise, Run, Undo
from bsfnum.campaign.record.outputs import Output
from bsfnum.tables.table import free_name


class Measurements(NamedTuple):
    """One output's usable results, in the order told.

    Attributes:
        values: A censored result is its limit, a pass is 1 and a fail is 0.
        censoring: 1 where the result is above its value, -1 where it is below, and otherwise 0.
        errors: Each result's standard error, or NaN where none was told.
    """

    ids: Ints
    rounds: Ints
    settings: Floats
    values: Floats
    censoring: Ints
    errors: Floats

    def take(self, rows: Ints) -> "Measurements":
        return Measurements._make(field[rows] for field in self)


class Record:
    """It never changes: `after` gives the next one.

    Attributes:
        events: Those that stand, which leaves out what was undone.
        outputs: The outputs' names, once they have any.
        width: How many outputs there are, once that is known.
        runs: By ID, ascending.
        times: When each run last changed.
        next_id: Above every ID ever given, since one that was undone may be on a sheet.
        rounds: How many runs had results, and how many had failed, each time that results came.
        arrivals: The round in which each (ID, output) was first measured, in that order.
    """

    def __init__(self, header: Header, events: Iterable[Event] = ()) -> None:
        self.header, self.design, self.outputs = header, header.design, header.outputs
        self.aims, self.width = header.aims, len(header.outputs or ())
        self.events: list[Event] = []
        self.runs: dict[int, Run] = {}
        self.times: dict[int, str | None] = {}
        self.rounds: list[tuple[int, int]] = []
        self.arrivals: dict[tuple[int, int], int] = {}
        self.next_id = self.batches = self.observed = self.failed = 0
        standing: list[Event] = []
        for event in events:
            self._reserve(event)
            standing.pop() if isinstance(event, Undo) else standing.append(event)
        for event in standing:
            self._apply(event)

    def after(self, event: Event) -> "Record":
        if isinstance(event, Undo):
            record = Record(self.header, self.events[:-1])
            record.next_id = self.next_id
            return record
        record = copy.copy(self)
        record.__dict__.pop("measurements", None)
        for name in "events", "runs", "times", "rounds", "arrivals":
            setattr(record, name, getattr(self, name).copy())
        record._reserve(event)
        record._apply(event)
        return record

    def _reserve(self, event: Event) -> None:
        if isinstance(event, Change):
            self.next_id = max([self.next_id, *(run.id + 1 for run in event.runs)])

    def _apply(self, event: Event) -> None:
        self.events.append(event)
        if isinstance(event, Change | Revise):
            self.outputs = self.outputs or event.outputs
            self.width = self.width or len(self.outputs or ())
        if isinstance(event, Revise):
            self.design, self.aims = event.design or self.design, event.aims
        if not isinstance(event, Change):
            return
        self.batches += isinstance(event, Ask)
        before = len(self.arrivals)
        for run in event.runs:
            self.width = self.width or len(run.results)
            if len(run.settings) != len(self.design.names) or len(run.results) not in (
                0,
                self.width,
            ):
                raise ValueError(f"run {run.id} does not fit its campaign")
            for each, sign in (self.runs.get(run.id), -1), (run, 1):
                if each is not None and not each.excluded:
                    self.observed += sign * bool(each.results)
                    self.failed += sign * each.failed
            self.runs[run.id], self.times[run.id] = run, event.time
            for output, value in enumerate(run.results):
                if value is not None:
                    self.arrivals.setdefault((run.id, output), len(self.rounds) + 1)
        if len(self.arrivals) > before:
            self.rounds.append((self.observed, self.failed))

    @property
    def columns(self) -> Names:
        """What the outputs are called in a table."""
        names = ["value"] if self.width < 2 else [f"value{k}" for k in range(self.width)]
        return self.outputs or tuple(free_name(n, self.design.names, "result_") for n in names)

    def output(self, number: int) -> Output:
        """Give what has been declared of an output, which may be only its name."""
        return Output(self.columns[number])

    def is_pass_fail(self, number: int) -> bool:
        """Tell whether an output's results are passes and fails."""
        return False

    @property
    def note_names(self) -> Names:
        return tuple(dict.fromkeys(name for run in self.runs.values() for name in run.notes))

    def own_columns(self, notes: Iterable[str] = ()) -> dict[str, str]:
        """Name the record's own columns, which make way for any of the user's."""
        taken = [*self.design.names, *self.columns, *self.aims.computed]
        names = {name: free_name(name, taken, "run_") for name in ("status", "reason")}
        taken += notes
        return names | {n: free_name(n, taken, "run_") for n in ("batch", "time", "replicate_of")}

    def having(self, *statuses: str) -> list[Run]:
        return [run for run in self.runs.values() if run.status in statuses]

    @property
    def observations(self) -> list[Run]:
        """The runs with usable results, in the order told."""
        runs = (self.runs[id] for id in dict.fromkeys(id for id, _ in self.arrivals))
        return [run for run in runs if run.results and not run.excluded]

    @property
    def spent(self) -> int:
        """How many experiments have been made."""
        return sum(bool(run.results or run.failed) for run in self.runs.values())

    def settings(self, runs: Sequence[Run], planned: bool = False) -> Floats:
        rows = [run.planned if planned else run.settings for run in runs]
        return np.array(rows, np.float64).reshape(-1, len(self.design.names))

    def places(self, runs: Sequence[Run]) -> tuple[list[Run], Floats]:
        """Give the runs' settings, then the plans that differ from them, and each row's run."""
        moved = [run for run in runs if run.settings != run.planned]
        return [*runs, *moved], np.vstack([self.settings(runs), self.settings(moved, planned=True)])

    def results(self, runs: Sequence[Run]) -> Floats:
        """Give (runs, outputs) values, with NaN for those that are missing."""
        blank = (None,) * (self.width or 1)
        return np.array([run.results or blank for run in runs], np.float64).reshape(-1, len(blank))

    def values(self, runs: Sequence[Run]) -> dict[str, Floats]:
        """Give the measured and the computed outputs, by name."""
        computed = {
            n: each(self.design, self.settings(runs)) for n, each in self.aims.computed.items()
        }
        return dict(zip(self.columns, self.results(runs).T, strict=True)) | computed

    @cached_property
    def measurements(self) -> list[Measurements]:
        runs: list[list[Run]] = [[] for _ in range(self.width)]
        for id, output in self.arrivals:
            if not (run := self.runs[id]).excluded and run.result(output) is not None:
                runs[output].append(run)
        return [
            Measurements(
                np.array([run.id for run in own], np.int64),
                np.array([self.arrivals[run.id, output] for run in own], np.int64),
                self.settings(own),
                np.array([run.results[output] for run in own], np.float64),
                np.zeros(len(own), np.int64),
                np.full(len(own), np.nan),
            )
            for output, own in enumerate(runs)
        ]
