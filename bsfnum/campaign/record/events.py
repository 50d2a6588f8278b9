"""What can happen to a campaign."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from bsfnum.campaign.goals import Aims
from bsfnum.campaign.record.outputs import Output
from bsfnum.campaign.record.readings import (
    Marks,
    Reading,
    Readings,
    Results,
    joined,
    split,
    unless_blank,
)
from bsfnum.design import Design
from bsfnum.tables.table import Cell

Names = tuple[str, ...]
Status = Literal["pending", "partial", "done", "failed", "excluded"]


class Run(NamedTuple):
    """One experiment, as it stands.

    Attributes:
        planned: Its settings when they were asked for, or first told.
        results: A censored result is its limit, a pass is 1 and a fail is 0.
        batch: The number of the `ask` that gave it.
        row: Its row in the catalogue at that time.
        told_by: How a table named it, if one has. After "loop", no more results are to come.
        marks: Which results are not plain numbers. `readings` gives the two together.
        errors: Each output's standard error, where one was told.
    """

    id: int
    planned: tuple[float, ...]
    settings: tuple[float, ...]
    results: Results = ()
    failed: bool = False
    excluded: bool = False
    reason: str = ""
    notes: Mapping[str, Cell] = {}
    batch: int | None = None
    row: int | None = None
    replicate_of: int | None = None
    told_by: Literal["id", "settings", "loop"] | None = None
    marks: Marks = ()
    errors: Results = ()

    @property
    def status(self) -> Status:
        if self.excluded or self.failed:
            return "excluded" if self.excluded else "failed"
        return "pending" if not self.results else "partial" if None in self.results else "done"

    def result(self, output: int) -> float | None:
        return self.results[output] if self.results else None

    def reading(self, output: int) -> Reading | None:
        value = self.result(output)
        if value is None:
            return None
        return Reading(value, self.marks[output] if self.marks else "")

    def error(self, output: int) -> float | None:
        return self.errors[output] if self.errors else None

    @property
    def readings(self) -> Readings:
        return joined(self.results, self.marks)

    def with_readings(self, readings: Readings) -> "Run":
        results, marks = split(readings)
        return self._replace(results=results, marks=marks)

    def with_errors(self, errors: Sequence[float | None]) -> "Run":
        return self._replace(errors=unless_blank(errors))

    def revived(self) -> "Run":
        """Give the run as one that did not fail after all."""
        if not self.failed:
            return self
        return self._replace(failed=False, reason=self.reason and f"at first failed: {self.reason}")


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S")


@dataclass(frozen=True)
class Event:
    """Something that happened, at a time in UTC that is unknown for a version 1 file."""

    time: str | None = field(default_factory=_now, kw_only=True)


@dataclass(frozen=True)
class Change(Event):
    """Some runs are new, or now stand thus. `outputs` names the results, if it is the first to."""

    runs: tuple[Run, ...]
    outputs: Names | None = None


class Ask(Change): ...


class Tell(Change): ...


class Fail(Change): ...


class Correct(Change): ...


class Exclude(Change): ...


@dataclass(frozen=True)
class Revise(Event):
    """The goals now stand thus, and so do the design and the outputs unless they are None.

    Attributes:
        runs: Those that it rewrites, as when a column of notes becomes one of standard errors.
    """

    design: Design | None
    aims: Aims
    outputs: tuple[Output, ...] | None = None
    runs: tuple[Run, ...] = ()

    @property
    def names(self) -> Names | None:
        return _names(self.outputs)


class Undo(Event):
    """The latest event that still stands is taken back."""


KINDS: dict[str, type[Event]] = {
    "ask": Ask,
    "tell": Tell,
    "fail": Fail,
    "correct": Correct,
    "exclude": Exclude,
    "revision": Revise,
    "undo": Undo,
}


def kind_of(event: Event) -> str:
    return next(name for name, kind in KINDS.items() if type(event) is kind)


def _names(outputs: tuple[Output, ...] | None) -> Names | None:
    return None if outputs is None else tuple(each.name for each in outputs)


class Header(NamedTuple):
    """How a campaign began."""

    design: Design
    seed: int
    outputs: tuple[Output, ...] | None
    aims: Aims = Aims()

    @property
    def names(self) -> Names | None:
        return _names(self.outputs)
