"""Read a campaign's file of format 1, which held points and knew no runs."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bsfnum._files.journal import Entry
from bsfnum._support.arrays import Floats
from bsfnum.campaign.record.events import Ask, Event, Fail, Header, Run, Tell
from bsfnum.campaign.record.outputs import plain_outputs
from bsfnum.design import Design, Mixture
from bsfnum.design.factor import tidy

if TYPE_CHECKING:
    from bsfnum.points import Points


def read(entries: Sequence[Entry]) -> tuple[Header, list[Event]]:
    header = _header(entries[0])
    return header, list(_events(header.design, entries[1:]))


def _points(entry: Entry) -> "Points":
    from bsfnum.points import Points  # which needs torch, as only a version 1 file does

    return Points(entry["points"], entry["cells"])


def _header(entry: Entry) -> Header:
    from bsfnum.bezier.space import BezierSpace

    space = BezierSpace.from_description(entry["space"])
    listed = entry["catalogue"]
    if entry["mixture"]:
        design = Design(Mixture(**entry["mixture"]))
    elif entry["sums"]:
        amounts = np.array(listed["points"]) * np.array(entry["sums"])[:, None]
        parts = Mixture(entry["names"], total=entry["total"])
        design = Design.listing([parts], tidy(amounts, parts.total))
    else:
        design = Design.of(_points(listed), space) if listed else Design.of(space)
    return Header(design, entry["seed"], plain_outputs(entry["outputs"]))


def _settings(design: Design, entry: Entry) -> Floats:
    """Give an entry's points. Those of a catalogue keep their own amounts, whatever their sum."""
    settings = design.from_points(_points(entry))
    if design.catalogue is not None and isinstance(design.factors[0], Mixture):
        for row, found in enumerate(design.matches(settings, design.catalogue)):
            settings[row] = design.catalogue[found[0]] if found else settings[row]
    return settings


def _events(design: Design, entries: Sequence[Entry]) -> Iterator[Event]:
    """In version 1 an ID named a point, so all but its first outcome become replicates."""
    given = [entry.get("ids", [-1] * len(entry["cells"])) for entry in entries]
    fresh, spare = itertools.count(), itertools.count(sum(id < 0 for ids in given for id in ids))
    runs: dict[int, Run] = {}
    batches = itertools.count(1)
    for entry, ids in zip(entries, given, strict=True):
        kind = {"ask": Ask, "tell": Tell, "fail": Fail}.get(entry["kind"])
        if kind is None:
            raise ValueError(f"it holds an unknown event, {entry['kind']!r}")
        changed, batch = [], next(batches) if kind is Ask else None
        for row, settings in enumerate(map(tuple, _settings(design, entry).tolist())):
            if ids[row] < 0:
                run = Run(next(fresh), settings, settings, told_by=None if batch else "settings")
            elif (run := runs[ids[row]]).results:
                run = Run(next(spare), run.planned, settings, batch=run.batch, replicate_of=run.id)
            if kind is Ask:
                listed = None if design.catalogue is None else entry["indices"][row]
                run = run._replace(batch=batch, row=listed)
            elif kind is Fail:
                run = run._replace(settings=settings, failed=True, reason=entry["reason"])
            else:
                run = run.revived()._replace(settings=settings, results=tuple(entry["values"][row]))
            changed.append(run)
            runs[run.id] = run
        outputs = entry.get("outputs")
        yield kind(tuple(changed), outputs and tuple(outputs), time=None)
