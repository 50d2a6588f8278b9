"""A campaign in plain words."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bsfnum.campaign.answers import own_column
from bsfnum.campaign.goals import Aims, Goal, Maximize, Target, Within
from bsfnum.campaign.record import Record
from bsfnum.campaign.status import Status
from bsfnum.design import Choice, Design, Mixture, Range

_MOST_SETTINGS = 8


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


def wish(name: str, goal: Goal) -> str:
    if isinstance(goal, Within):
        low, high = number(goal.low, 9), number(goal.high, 9)
        if goal.low is None or goal.high is None:
            return f"{name} at most {high}" if goal.low is None else f"{name} at least {low}"
        return f"{name} from {low} to {high}"
    if isinstance(goal, Target):
        return f"{name} nearest {number(goal.value, 9)}"
    return f"the {'highest' if isinstance(goal, Maximize) else 'lowest'} {name}"


def purpose(record: Record) -> str:
    aims: Aims = record.aims
    if not aims.goals:
        return f"to learn how the settings affect {listed(record.columns)}"
    sought = [wish(name, goal) for name, goal in aims.objectives.items()] or ["varied recipes"]
    kept = [wish(name, goal) for name, goal in aims.specifications.items()]
    return f"to find {listed(sought)}" + (f", with {listed(kept)}" if kept else "")


def summary(
    record: Record, status: Status, best: Any, effects: Any, explained: dict[str, float]
) -> list[str]:
    """Give three sentences: where it stands, what it has found, and what to do next."""
    counts = status.counts
    others = [
        f"{counts[each]} {each}" for each in ("failed", "excluded", "pending") if counts[each]
    ]
    runs = counted(record.observed, "run")
    first = f"This campaign aims {purpose(record)}, and has results from {runs}"
    first += f", besides {listed(others)}." if others else "."
    if not explained:
        return [
            first,
            "That is too few to say anything about the recipes.",
            "Run the pending experiments next." if counts["pending"] else "Ask for a batch next.",
        ]
    return [first, _finding(record, best, effects), _advice(record, status, explained)]


def _finding(record: Record, best: Any, effects: Any) -> str:
    if best is None and effects is None:
        return "There is a model of the response over the whole space."
    if best is None:
        leaders = effects[effects.importance > 0].groupby("output", sort=False).first().factor
        pairs = [f"{factor} for {output}" for output, factor in leaders.items()]
        return f"What matters most is {listed(pairs)}." if pairs else "No result has varied so far."
    row, names = best.iloc[0], record.design.names
    used = [name for name in names if row[name] != 0 or name not in _parts(record.design)]
    recipe = listed(f"{name} {number(row[name], 5)}" for name in used)
    recipe = recipe if len(used) <= _MOST_SETTINGS else "the one in the table below"
    outcome = listed(f"{name} {number(row[name], 3)}" for name in record.aims.goals)
    if not row.get(own_column(record, "meets"), True):
        return f"Nothing seems to meet the specifications; the nearest is {recipe}, with {outcome}."
    kind = (
        "compromise"
        if len(record.aims.objectives) > 1 and not record.aims.is_weighted
        else "recipe"
    )
    return f"The best {kind} so far is {recipe}, which should give {outcome}."


def _advice(record: Record, status: Status, explained: dict[str, float]) -> str:
    name = min(
        (n for n in explained if n in record.aims.goals or not record.aims.goals),
        key=explained.__getitem__,
        default=None,
    )
    if name is not None and explained[name] < 0.3:
        return f"The model cannot yet predict {name} well, so make more runs before relying on it."
    if status.expected_gain is None:
        share = f"{np.floor(100 * min(explained.values())):.0f}%"
        return f"The model predicts at least {share} of the variation in runs that it has not seen."
    if not status.worthwhile:
        return "Another batch is unlikely to do better, so confirm this recipe and stop."
    return f"Another batch of {status.batch_size} is expected to {status.gain_in_words}."


def _parts(design: Design) -> set[str]:
    return {name for each in design.factors if isinstance(each, Mixture) for name in each.names}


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
