"""What can happen to a campaign, and how its file spells that."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from bsfnum._files.journal import Entry
from bsfnum.campaign.goals import Aims
from bsfnum.design import Design
from bsfnum.tables.table import Cell

FORMAT_VERSION = 2
Names = tuple[str, ...]
Results = tuple[float | None, ...]  # one for each output, or empty if there are none
Status = Literal["pending", "partial", "done", "failed", "excluded"]


class Run(NamedTuple):
    """One experiment, as it stands.

    Attributes:
        planned: Its settings when they were asked for, or first told.
        batch: The number of the `ask` that gave it.
        row: Its row in the catalogue at that time.
        told_by: How a table named it, if one has. After "loop", no more results are to come.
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

    @property
    def status(self) -> Status:
        if self.excluded or self.failed:
            return "excluded" if self.excluded else "failed"
        return "pending" if not self.results else "partial" if None in self.results else "done"

    def result(self, output: int) -> float | None:
        return self.results[output] if self.results else None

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
    """The goals now stand thus, and so does the design unless it is None.

    `outputs` names the results, if the goals are the first to.
    """

    design: Design | None
    aims: Aims
    outputs: Names | None = None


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


def to_entry(event: Event) -> Entry:
    entry = {each.name: getattr(event, each.name) for each in dataclasses.fields(event)}
    if isinstance(event, Change):
        entry["runs"] = [*map(_run_entry, event.runs)]
    if isinstance(event, Revise):
        entry["aims"] = event.aims.description()
        entry["design"] = event.design and event.design.description()
    return {"kind": kind_of(event)} | entry


def from_entry(entry: Entry) -> Event:
    fields = dict(entry)
    if (kind := fields.pop("kind")) not in KINDS:
        raise ValueError(f"it holds an unknown event, {kind!r}; upgrade bsfnum")
    if "runs" in fields:
        fields["runs"] = tuple(map(_read_run, fields["runs"]))
    if fields.get("outputs"):
        fields["outputs"] = tuple(fields["outputs"])
    if "aims" in fields:
        fields["aims"] = Aims.from_description(fields["aims"])
    if fields.get("design"):
        fields["design"] = Design.from_description(fields["design"])
    return KINDS[kind](**fields)


def _run_entry(run: Run) -> Entry:
    usual = Run._field_defaults | {"settings": run.planned}
    return {k: value for k, value in run._asdict().items() if k not in usual or value != usual[k]}


def _read_run(entry: Entry) -> Run:
    fields: Entry = {
        k: tuple(each) if isinstance(each, list) else each for k, each in entry.items()
    }
    return Run(**{"settings": fields["planned"]} | fields)


class Header(NamedTuple):
    """How a campaign began."""

    design: Design
    seed: int
    outputs: Names | None
    aims: Aims = Aims()

    def entry(self) -> Entry:
        described = {"design": self.design.description(), "aims": self.aims.description()}
        return self._asdict() | described | {"version": FORMAT_VERSION}

    @classmethod
    def read(cls, entry: Entry) -> "Header":
        outputs = entry["outputs"] and tuple(entry["outputs"])
        design, aims = (
            Design.from_description(entry["design"]),
            Aims.from_description(entry["aims"]),
        )
        return cls(design, entry["seed"], outputs, aims)
