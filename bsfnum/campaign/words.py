"""Numbers, goals and designs, for people who do not read Python."""

from collections.abc import Iterable
from typing import Any

from bsfnum.campaign.goals import Goal, Maximize, Target, Within
from bsfnum.design import Choice, Design, Mixture, Range


def number(value: Any, digits: int = 4) -> str:
    if not isinstance(value, float):
        return str(value)
    if value != value:
        return ""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 10**digits <= abs(rounded) < 1e12 else f"{rounded:.{digits}g}"


def chance(value: float) -> str:
    return "over 99%" if value > 0.99 else "under 1%" if value < 0.01 else f"{value:.0%}"


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def wish(name: str, goal: Goal, weighted: bool = False) -> str:
    if weighted and not isinstance(goal, Within) and goal.weight is not None:
        return f"{wish(name, goal)}, with weight {number(goal.weight, 9)}"
    if isinstance(goal, Within):
        low, high = number(goal.low, 9), number(goal.high, 9)
        if goal.low is None or goal.high is None:
            return f"{name} at most {high}" if goal.low is None else f"{name} at least {low}"
        return f"{name} from {low} to {high}"
    if isinstance(goal, Target):
        return f"{name} nearest {number(goal.value, 9)}"
    return f"the {'highest' if isinstance(goal, Maximize) else 'lowest'} {name}"


def factors(design: Design) -> list[tuple[str, str]]:
    """Give what each column may be, and the limits."""
    rows = []
    for factor in design.factors:
        if isinstance(factor, Choice):
            rows.append(
                (
                    factor.name,
                    ", ".join(map(str, factor.options[:12]))
                    + " \N{HORIZONTAL ELLIPSIS}" * (len(factor.options) > 12),
                )
            )
        for name, axis in zip(factor.names, factor.axes, strict=False):
            span = (
                f"{number(axis.low, 9)} to {number(axis.high, 9)}"
                + f" in steps of {number(axis.step, 9)}" * bool(axis.step)
            )
            span = ", ".join(number(each, 9) for each in axis.values[:20]) if axis.values else span
            rows.append(
                (
                    name,
                    span
                    + (
                        f", of {number(factor.total, 9)}"
                        if isinstance(factor, Mixture)
                        else ", logarithmic" * (isinstance(factor, Range) and factor.log)
                    ),
                )
            )
        if isinstance(factor, Mixture) and factor.max_parts:
            rows.append(("limit", f"at most {factor.max_parts} of {listed(factor.names)}"))
    if design.catalogue is not None:
        rows.append(("catalogue", counted(len(design.catalogue), "row")))
    return rows + [("limit", str(limit)) for limit in design.limits]
