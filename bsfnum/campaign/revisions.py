"""Change a campaign's design, outputs or goals, and say what differs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bsfnum.campaign import formatting
from bsfnum.campaign.goals import Aims, Goal
from bsfnum.campaign.intake import declarations, surprises
from bsfnum.campaign.intake.receipt import Line, Receipt
from bsfnum.campaign.record.events import Revise
from bsfnum.campaign.record.outputs import (
    Output,
    checked_outputs,
    plain_outputs,
    require_free_error_columns,
)
from bsfnum.campaign.record.record import Record
from bsfnum.campaign.state import State
from bsfnum.design import Design
from bsfnum.tables.table import fold


def revise(
    state: State,
    design: Design | None,
    goals: Mapping[str, Goal] | None,
    computed: Mapping[str, object] | None,
    outputs: tuple[Output, ...] | None = None,
) -> Receipt:
    """Replace those of the four that are given, in one event. `outputs` keep their names."""
    with state.lock:
        before = state.record
        design = before.design if design is None else design.replacing(before.design)
        design = before.design if design == before.design else design
        declared = tuple(map(before.output, range(before.width)))
        outputs = declared if outputs is None else outputs
        aims = Aims.checked(
            before.aims.goals if goals is None else goals,
            before.aims.computed if computed is None else computed,
            design,
            tuple(each.name for each in outputs) or None,
        )
        require_free_error_columns(outputs, aims.computed)
        if design is before.design and aims == before.aims and outputs == declared:
            return Receipt()
        event = Revise(None if design is before.design else design, aims)
        output_lines: list[Line] = []
        if outputs != declared:
            runs, output_lines = declarations.redeclared(before, outputs)
            event = replace(event, outputs=outputs, runs=runs)
        elif not before.width:
            event = replace(event, outputs=plain_outputs(aims.measured))
        after = state.commit(event)
    lines = [Line("changed", None, text) for text in _differences(before, after)]
    lines += output_lines
    if design is not before.design:
        lines += surprises.beyond_the_design(after, after.having("pending"), "is pending, and now")
    for number, old in enumerate(declared):
        if (old.low, old.high) != (outputs[number].low, outputs[number].high):
            lines += surprises.beyond_the_bounds(after, after.observations, number)
    return Receipt(tuple(lines)).warn()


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


def planned_outputs(record: Record, planned: Sequence[Output] | None) -> tuple[Output, ...]:
    """Give the record's outputs as a plan declares them, in the record's order and spelling."""
    if planned is None:
        return tuple(map(Output, record.columns[: record.width]))
    by_name = {fold(each.name): each for each in checked_outputs(record.design, planned)}
    if by_name.keys() != set(map(fold, record.columns)):
        raise ValueError(
            f"a campaign keeps its outputs, {list(record.columns)}, and cannot take "
            f"{[each.name for each in planned]}; start a new campaign, with this one's runs as "
            "its history"
        )
    return tuple(replace(by_name[fold(name)], name=name) for name in record.columns)
