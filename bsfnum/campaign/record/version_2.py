"""Read a campaign's file of format 2, which held settings and results by position."""

from collections.abc import Sequence

from bsfnum._files.journal import Entry
from bsfnum.campaign.goals import Aims
from bsfnum.campaign.record.entries import event_kind
from bsfnum.campaign.record.events import Change, Event, Header, Revise, Run
from bsfnum.campaign.record.outputs import plain_outputs
from bsfnum.design import Design

FIT_ERRORS = "errors"


def read(entries: Sequence[Entry]) -> tuple[Header, list[Event]]:
    first = entries[0]
    design = Design.from_description(first["design"])
    aims = Aims.from_description(first["aims"])
    header = Header(design, first["seed"], plain_outputs(first["outputs"]), aims)
    return header, [_event(entry) for entry in entries[1:]]


def _event(entry: Entry) -> Event:
    kind = event_kind(entry)
    if issubclass(kind, Change):
        names = tuple(entry["outputs"]) if entry["outputs"] else None
        return kind(tuple(map(_run, entry["runs"])), names, time=entry["time"])
    if issubclass(kind, Revise):
        design = Design.from_description(entry["design"]) if entry["design"] else None
        aims = Aims.from_description(entry["aims"])
        return kind(design, aims, plain_outputs(entry["outputs"]), time=entry["time"])
    return kind(time=entry["time"])


def _run(entry: Entry) -> Run:
    fields: Entry = {"settings": entry["planned"]} | entry
    for key, value in fields.items():
        if isinstance(value, list):
            fields[key] = tuple(value)
    return Run(**fields)
