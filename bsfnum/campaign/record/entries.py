"""How a campaign's file spells its header and its events, in format 3.

Everything is an object with named keys, and a key that has its usual value is left out. So a later
feature adds a key or a kind of event, and the files that do not use it stay readable here. A key or
a kind that is not known here is refused, since passing over it could change what the record means.
"""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from bsfnum._files.journal import Entry
from bsfnum.campaign.goals import Aims
from bsfnum.campaign.record.events import (
    KINDS,
    Change,
    Event,
    Header,
    Names,
    Revise,
    Run,
    Undo,
    kind_of,
)
from bsfnum.campaign.record.outputs import Output
from bsfnum.campaign.record.readings import SIDES, WORDS, Reading
from bsfnum.design import Design

FORMAT_VERSION = 3
FIT_ERRORS = "fit_errors"  # may go with any event: the errors of fits, by a digest of their data
_RUN_KEYS = ("failed", "excluded", "reason", "notes", "batch", "row", "replicate_of", "told_by")
_OUTPUT_KEYS = tuple(field.name for field in dataclasses.fields(Output))
Part = TypeVar("Part")


class ColumnNames(NamedTuple):
    """What the settings and the outputs are called, once an event has taken effect."""

    settings: Names
    outputs: Names | None

    @classmethod
    def of(cls, header: Header) -> "ColumnNames":
        return cls(header.design.names, header.names)

    def after(self, event: Event) -> "ColumnNames":
        if isinstance(event, Change):
            return ColumnNames(self.settings, self.outputs or event.outputs)
        if isinstance(event, Revise):
            settings = self.settings if event.design is None else event.design.names
            return ColumnNames(settings, event.names or self.outputs)
        return self

    def result_keys(self, width: int) -> Names:
        """Outputs that have no names go by number."""
        return self.outputs or tuple(map(str, range(width)))


# Writing


def to_entries(header: Header, events: Sequence[Event]) -> list[Entry]:
    entries = [_header_entry(header)]
    standing = [ColumnNames.of(header)]
    for event in events:
        _advance(standing, event)
        entries.append(to_entry(event, standing[-1]))
    return entries


def _advance(standing: list[ColumnNames], event: Event) -> None:
    """Keep the names after each event that stands, so that an undo finds the earlier ones."""
    if isinstance(event, Undo):
        standing.pop()
    else:
        standing.append(standing[-1].after(event))


def _header_entry(header: Header) -> Entry:
    entry = {
        "version": FORMAT_VERSION,
        "seed": header.seed,
        "design": header.design.description(),
        "aims": header.aims.description(),
    }
    if header.outputs:
        entry["outputs"] = [_output_entry(each) for each in header.outputs]
    return entry


def to_entry(event: Event, names: ColumnNames) -> Entry:
    entry: Entry = {"kind": kind_of(event), "time": event.time}
    if isinstance(event, Revise):
        entry["aims"] = event.aims.description()
        if event.design is not None:
            entry["design"] = event.design.description()
        if event.outputs:
            entry["outputs"] = [_output_entry(each) for each in event.outputs]
    if isinstance(event, Change) and event.outputs:
        entry["outputs"] = [{"name": name} for name in event.outputs]
    if isinstance(event, Change | Revise) and event.runs:
        entry["runs"] = [_run_entry(run, names) for run in event.runs]
    return entry


def _output_entry(output: Output) -> Entry:
    usual = dataclasses.asdict(Output(output.name))
    fields = dataclasses.asdict(output)
    return {"name": output.name} | {key: fields[key] for key in fields if fields[key] != usual[key]}


def _run_entry(run: Run, names: ColumnNames) -> Entry:
    planned = dict(zip(names.settings, run.planned, strict=True))
    entry: Entry = {"id": run.id, "planned": planned}
    if run.settings != run.planned:
        settings = zip(names.settings, run.settings, strict=True)
        entry["settings"] = {name: value for name, value in settings if value != planned[name]}
    if run.results or run.errors:
        keys = names.result_keys(len(run.results))
        entry["results"] = {key: _result_entry(run, number) for number, key in enumerate(keys)}
    for key in _RUN_KEYS:
        if getattr(run, key) != Run._field_defaults[key]:
            entry[key] = getattr(run, key)
    return entry


def _result_entry(run: Run, output: int) -> Entry:
    entry: Entry = {}
    reading = run.reading(output)
    if reading is not None:
        entry["value"] = reading.value
        if reading.censoring:
            entry["censored"] = reading.mark
        if reading.is_word:
            entry["words"] = reading.mark
    if run.error(output) is not None:
        entry["error"] = run.error(output)
    return entry


# Reading


def read_header(entry: Entry) -> Header:
    _require_known(entry, ("version", "seed", "design", "aims", "outputs"), "key of its header")
    design = _read_design(entry["design"])
    return Header(design, entry["seed"], _read_outputs(entry), _read_aims(entry["aims"]))


def read_events(header: Header, entries: Sequence[Entry]) -> Iterator[Event]:
    standing = [ColumnNames.of(header)]
    for entry in entries:
        event = _read_event(entry)
        _advance(standing, event)
        if isinstance(event, Change | Revise):
            runs = tuple(_read_run(each, standing[-1]) for each in entry.get("runs", ()))
            event = dataclasses.replace(event, runs=runs)
        yield event


def event_kind(entry: Entry) -> type[Event]:
    _require_known([entry["kind"]], KINDS, "event")
    return KINDS[entry["kind"]]


def _read_event(entry: Entry) -> Event:
    """Give an event without its runs, which go by the names that it may itself bring."""
    kind = event_kind(entry)
    keys = ["kind", FIT_ERRORS, *(field.name for field in dataclasses.fields(kind))]
    _require_known(entry, keys, "key of an event")
    outputs = _read_outputs(entry)
    if issubclass(kind, Change):
        for each in entry.get("outputs", ()):
            _require_known(each, ["name"], "key of a told output")
        names = None if outputs is None else tuple(each.name for each in outputs)
        return kind((), names, time=entry["time"])
    if issubclass(kind, Revise):
        design = _read_design(entry["design"]) if "design" in entry else None
        return kind(design, _read_aims(entry["aims"]), outputs, time=entry["time"])
    return kind(time=entry["time"])


def _read_outputs(entry: Entry) -> tuple[Output, ...] | None:
    if "outputs" not in entry:
        return None
    for each in entry["outputs"]:
        _require_known(each, _OUTPUT_KEYS, "key of an output")
    return tuple(_understood(Output, "an output", **each) for each in entry["outputs"])


def _read_design(entry: Entry) -> Design:
    _require_known(entry, ("factors", "limits", "catalogue"), "key of a design")
    return _understood(Design.from_description, "a design", entry)


def _read_aims(entry: Entry) -> Aims:
    _require_known(entry, ("goals", "computed"), "key of its aims")
    return _understood(Aims.from_description, "a goal or a formula", entry)


def _read_run(entry: Entry, names: ColumnNames) -> Run:
    _require_known(entry, ("id", "planned", "settings", "results", *_RUN_KEYS), "key of a run")
    planned = entry["planned"]
    settings = planned | entry.get("settings", {})
    _require_known(settings, set(names.settings), "setting")
    run = Run(
        entry["id"],
        tuple(planned[name] for name in names.settings),
        tuple(settings[name] for name in names.settings),
        **{key: entry[key] for key in _RUN_KEYS if key in entry},
    )
    if "results" not in entry:
        return run
    keys = names.result_keys(len(entry["results"]))
    _require_known(entry["results"], keys, "output")
    results = [entry["results"].get(key, {}) for key in keys]
    run = run.with_readings([_read_result(each) for each in results])
    return run.with_errors([each.get("error") for each in results])


def _read_result(entry: Mapping[str, Any]) -> Reading | None:
    _require_known(entry, ("value", "censored", "words", "error"), "key of a result")
    if "value" not in entry:
        return None
    mark = entry.get("censored") or entry.get("words") or ""
    _require_known([mark], ("", *SIDES, *WORDS), "kind of result")
    return Reading(entry["value"], mark)


def _require_known(found: Collection[str], known: Collection[str], what: str) -> None:
    for each in found:
        if each not in known:
            raise ValueError(f"it holds an unknown {what}, {each!r}; upgrade bsfnum")


def _understood(read: Callable[..., Part], what: str, *arguments: Any, **keys: Any) -> Part:
    """Let a part read itself. Entries have checksums, so one that it refuses is a later kind."""
    try:
        return read(*arguments, **keys)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"it holds {what} of an unknown kind ({error}); upgrade bsfnum") from error
