"""Change a campaign's design or goals, and say what differs."""

from collections.abc import Iterator, Mapping, Sequence

from bsfnum.campaign import formatting
from bsfnum.campaign.goals import Aims, Goal
from bsfnum.campaign.intake import surprises
from bsfnum.campaign.intake.columns import output_names
from bsfnum.campaign.intake.receipt import Line, Receipt
from bsfnum.campaign.record.events import Revise
from bsfnum.campaign.record.record import Record
from bsfnum.campaign.state import State
from bsfnum.design import Design
from bsfnum.tables.table import fold


def revise(
    state: State,
    design: Design | None,
    goals: Mapping[str, Goal] | None,
    computed: Mapping[str, object] | None,
) -> Receipt:
    """Replace those of the three that are given, in one event."""
    with state.lock:
        before = state.record
        design = before.design if design is None else design.replacing(before.design)
        design = before.design if design == before.design else design
        aims = Aims.checked(
            before.aims.goals if goals is None else goals,
            before.aims.computed if computed is None else computed,
            design,
            before.columns if before.width else None,
        )
        if design is before.design and aims == before.aims:
            return Receipt()
        named = None if before.width else aims.measured or None
        after = state.commit(Revise(None if design is before.design else design, aims, named))
    lines = [Line("changed", None, text) for text in _differences(before, after)]
    if design is not before.design:
        lines += surprises.beyond_the_design(after, after.having("pending"), "is pending, and now")
    return Receipt(tuple(lines)).warn(stacklevel=3)


def _differences(before: Record, after: Record) -> Iterator[str]:
    if after.design is not before.design:
        old, new = formatting.factors(before.design), formatting.factors(after.design)
        was = {name: text for name, text in old if name in before.design.names}
        lines = [
            f"{n}: {was[n]} is now {t}" if n in was else f"the {n} {t} is new"
            for n, t in new
            if (n, t) not in old
        ]
        lines += [f"the {n} {t} is gone" for n, t in old if (n, t) not in new and n not in was]
        yield from lines or ["the design's catalogue or descriptors have changed"]
    for name in before.aims.goals | after.aims.goals:
        first, second = (
            each.goals[name].full_wording(name) if name in each.goals else "none"
            for each in (before.aims, after.aims)
        )
        if first != second:
            yield f"the goal for {name} was {first}, and is now {second}"
    formulas = before.aims.computed, after.aims.computed
    for name in formulas[0] | formulas[1]:
        if formulas[0].get(name) != formulas[1].get(name):
            yield f"the formula of {name} is {'new' if name in formulas[1] else 'gone'}"


def require_outputs(record: Record, outputs: Sequence[str] | None) -> None:
    if outputs is not None and set(map(fold, output_names(record.design, outputs))) != set(
        map(fold, record.columns)
    ):
        raise ValueError(
            f"a campaign keeps its outputs, {list(record.columns)}, and cannot take "
            f"{outputs}; start a new campaign, with this one's runs as its history"
        )
