"""The results that the other runs cannot explain, and what to say of them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from bsfnum.campaign.formatting import listed, number
from bsfnum.campaign.intake.receipt import Line
from bsfnum.campaign.model.surrogate import STALE, Surrogate
from bsfnum.campaign.record.record import Measurements, Record
from bsfnum.gp import OutputFit

_MOST_NAMED = 8
_SIGNS = {-1: "<", 0: "", 1: ">"}


class Doubt(NamedTuple):
    """One surprising result.

    Attributes:
        expected: What the other runs predict of it.
        meant: What it would be without a slip of the point or the sign, if it looks mistyped.
        is_contradicted: Whether a repeat has agreed with the other runs. If not, it is unconfirmed.
    """

    id: int
    output: str
    value: float
    censoring: int
    expected: float
    meant: float | None
    is_contradicted: bool

    @property
    def result(self) -> str:
        return f"{self.output} {_SIGNS[self.censoring]}{number(self.value, 9)}"

    @property
    def remark(self) -> str:
        state = "contradicted by its repeat" if self.is_contradicted else "unconfirmed"
        return f"{self.output} is {state}" + ("" if self.meant is None else ", and looks mistyped")

    def __str__(self) -> str:
        result = self.result
        if self.is_contradicted:
            return (
                f"{result} is contradicted by its repeat, so it is not used; correct or exclude it"
            )
        text = (
            f"{result} is far from the {number(self.expected, 3)} that the other runs suggest, so "
            "it is unconfirmed until it is run again"
        )
        if self.meant is None:
            return text
        return f"{text}; if it is mistyped for {number(self.meant, 9)}, correct it"


def _of_fit(name: str, data: Measurements, fit: OutputFit) -> list[Doubt]:
    rows = fit.surprises
    if not len(fit.unconfirmed) and not len(fit.contradicted):
        return []
    expected = fit.posterior.smooth.predict(fit.sites[rows])
    meant = fit.meant
    return [
        Doubt(
            int(data.ids[row]),
            name,
            float(data.values[row]),
            int(data.censoring[row]),
            float(expected[k]),
            None if np.isnan(meant[k]) else float(meant[k]),
            bool(row in fit.contradicted),
        )
        for k, row in enumerate(rows)
        if row in fit.unconfirmed or row in fit.contradicted
    ]


def doubts(
    record: Record, surrogate: Surrogate, outputs: Collection[str] | None = None
) -> list[Doubt]:
    """Give the surprising results of some outputs, or of all."""
    found = []
    for output, data in enumerate(record.measurements):
        name = record.columns[output]
        fit = surrogate.fit(record, output) if outputs is None or name in outputs else None
        if fit is not None:
            found += _of_fit(name, data, fit)
    return found


def unconfirmed(
    record: Record, surrogate: Surrogate, outputs: Collection[str] | None = None
) -> list[Doubt]:
    return [each for each in doubts(record, surrogate, outputs) if not each.is_contradicted]


def naming(found: list[Doubt]) -> str:
    """Name some unconfirmed results in an answer."""
    names = [f"{each.result} in run {each.id}" for each in found]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
    return f"{listed(names)} {'is' if len(found) == 1 else 'are'} unconfirmed"


def new_doubts(before: Record, after: Record, surrogate: Surrogate) -> Iterator[Line]:
    """Give a receipt's lines for the surprises that a change has brought."""
    for output, data in enumerate(after.measurements):
        name = after.columns[output]
        known = set(_results(before.measurements[output])) if output < before.width else set()
        new = data.take(np.flatnonzero([each not in known for each in _results(data)]))
        if not len(new.ids):
            continue
        named = set()
        latest = surrogate.latest.get(output)
        if latest is not None and latest.design is after.design:
            is_fresh = len(data.ids) <= STALE * len(latest.data.ids)
            sites = after.design.features(new.settings)
            # An ordinary result may yet contradict an unconfirmed one, so then only a refit tells.
            is_calm = is_fresh and not len(latest.fit.unconfirmed)
            if is_calm and latest.fit.expects(sites, new.values).all():
                continue
            earlier = _of_fit(name, latest.data, latest.fit)
            named = {
                (d.id, d.value, d.is_contradicted) for d in earlier if (d.id, d.value) in known
            }
        for doubt in doubts(after, surrogate, [name]):
            if (doubt.id, doubt.value, doubt.is_contradicted) not in named:
                yield Line("surprise", doubt.id, str(doubt))


def _results(data: Measurements) -> Iterator[tuple[int, float]]:
    return zip(data.ids.tolist(), data.values.tolist(), strict=True)
