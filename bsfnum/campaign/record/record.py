"""What a campaign has asked and been told, as the sum of its events."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Floats, Ints
from bsfnum.campaign.record.events import Ask, Change, Event, Header, Names, Revise, Run, Undo
from bsfnum.campaign.record.outputs import Output
from bsfnum.campaign.record.readings import SIDES, WORDS, Reading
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


def _censoring(run: Run, output: int) -> int:
    return SIDES.get(run.marks[output], 0) if run.marks else 0


class Record:
    """It never changes: `after` gives the next one.

    Attributes:
        events: Those that stand, which leaves out what was undone.
        outputs: The outputs' names, once they have any.
        declared: What has been said of them, by name. `output` gives it by number.
        width: How many outputs there are, once that is known.
        runs: By ID, ascending.
        times: When each run last changed.
        next_id: Above every ID ever given, since one that was undone may be on a sheet.
        rounds: How many runs had results, and how many had failed, each time that results came.
        arrivals: The round in which each (ID, output) was first measured, in that order.
    """

    def __init__(self, header: Header, events: Iterable[Event] = ()) -> None:
        self.header = header
        self.design = header.design
        self.aims = header.aims
        self.outputs = header.names
        self.declared = {each.name: each for each in header.outputs or ()}
        self.width = len(header.outputs or ())
        self.events: list[Event] = []
        self.runs: dict[int, Run] = {}
        self.times: dict[int, str | None] = {}
        self.rounds: list[tuple[int, int]] = []
        self.arrivals: dict[tuple[int, int], int] = {}
        self.next_id = self.batches = self.observed = self.failed = 0
        standing: list[Event] = []
        for event in events:
            self._reserve(event)
            if isinstance(event, Undo):
                standing.pop()
            else:
                standing.append(event)
        for event in standing:
            self._apply(event)

    def after(self, event: Event) -> "Record":
        if isinstance(event, Undo):
            record = Record(self.header, self.events[:-1])
            record.next_id = self.next_id
            return record
        record = copy.copy(self)
        for name in "measurements", "_words":
            record.__dict__.pop(name, None)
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
        if isinstance(event, Revise):
            self._revise(event)
        elif isinstance(event, Change):
            self._change(event)

    def _revise(self, event: Revise) -> None:
        self.design = event.design or self.design
        self.aims = event.aims
        if event.outputs:
            self.outputs = event.names
            self.declared = {each.name: each for each in event.outputs}
            self.width = len(event.outputs)
        self.runs.update((run.id, run) for run in event.runs)

    def _change(self, event: Change) -> None:
        self.outputs = self.outputs or event.outputs
        self.width = self.width or len(self.outputs or ())
        if isinstance(event, Ask):
            self.batches += 1
        before = len(self.arrivals)
        for run in event.runs:
            self.width = self.width or len(run.results)
            results_fit = len(run.results) in (0, self.width)
            if len(run.settings) != len(self.design.names) or not results_fit:
                raise ValueError(f"run {run.id} does not fit its campaign")
            if run.id in self.runs:
                self._count(self.runs[run.id], -1)
            self._count(run, 1)
            self.runs[run.id] = run
            self.times[run.id] = event.time
            for output, value in enumerate(run.results):
                if value is not None:
                    self.arrivals.setdefault((run.id, output), len(self.rounds) + 1)
        if len(self.arrivals) > before:
            self.rounds.append((self.observed, self.failed))

    def _count(self, run: Run, step: int) -> None:
        if run.results and not run.excluded:
            self.observed += step
        if run.failed and not run.excluded:
            self.failed += step

    @property
    def columns(self) -> Names:
        """What the outputs are called in a table."""
        names = ["value"] if self.width < 2 else [f"value{k}" for k in range(self.width)]
        return self.outputs or tuple(free_name(n, self.design.names, "result_") for n in names)

    def output(self, number: int) -> Output:
        """Give what has been declared of an output, which may be only its name."""
        name = self.columns[number]
        return self.declared.get(name) or Output(name)

    def is_pass_fail(self, number: int) -> bool:
        """Tell whether an output's results are passes and fails."""
        return number in self._words

    def words(self, number: int) -> str | None:
        """Give the pair of words, such as "yes/no", in which a pass-or-fail output is shown."""
        return self._words.get(number)

    @cached_property
    def _words(self) -> dict[int, str]:
        words: dict[int, str] = {}
        for run in self.runs.values():
            for output, mark in enumerate(run.marks):
                if mark in WORDS:
                    words.setdefault(output, mark)
        return words

    def reading(self, run: Run, number: int) -> Reading | None:
        """Give a result. All those of a pass-or-fail output are in one pair of words."""
        reading = run.reading(number)
        if reading is not None and reading.is_binary and self.is_pass_fail(number):
            return Reading(reading.value, self._words[number])
        return reading

    def shown(self, run: Run, number: int) -> str | float | None:
        """Give a result as the user would write it: 88.4, ">500" or "pass"."""
        reading = self.reading(run, number)
        return None if reading is None else reading.written

    @property
    def error_columns(self) -> dict[int, str]:
        """The columns of standard errors, by the number of their output."""
        declared = enumerate(self.declared.values())
        return {number: each.error for number, each in declared if each.error is not None}

    @property
    def user_columns(self) -> Names:
        """The columns that the user has named: settings, outputs, errors and computed outputs."""
        errors = self.error_columns.values()
        return (*self.design.names, *self.columns, *errors, *self.aims.computed)

    @property
    def note_names(self) -> Names:
        return tuple(dict.fromkeys(name for run in self.runs.values() for name in run.notes))

    def own_columns(self, notes: Iterable[str] = ()) -> dict[str, str]:
        """Name the record's own columns, which make way for any of the user's."""
        taken = list(self.user_columns)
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
                np.array([_censoring(run, output) for run in own], np.int64),
                np.array([run.error(output) for run in own], np.float64),
            )
            for output, own in enumerate(runs)
        ]
