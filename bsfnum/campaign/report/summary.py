"""The report's opening sentences."""

from typing import TYPE_CHECKING

import numpy as np

from bsfnum.campaign.analysis.answers import own_column
from bsfnum.campaign.analysis.status import Status
from bsfnum.campaign.formatting import counted, listed, number
from bsfnum.campaign.goals import Aims
from bsfnum.campaign.record.record import Record

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_SETTINGS = 8


def purpose(record: Record) -> str:
    aims: Aims = record.aims
    if not aims.goals:
        return f"to learn how the settings affect {listed(record.columns)}"
    sought = [goal.wording(name) for name, goal in aims.objectives.items()] or ["varied recipes"]
    kept = [goal.wording(name) for name, goal in aims.specifications.items()]
    return f"to find {listed(sought)}" + (f", with {listed(kept)}" if kept else "")


def summary(
    record: Record,
    status: Status,
    best: "DataFrame | None",
    effects: "DataFrame | None",
    explained: dict[str, float],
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
    advice = _advice(record, status, explained)
    if status.unconfirmed:
        runs = listed(map(str, status.unconfirmed[:8]))
        advice = f"First check or repeat run {runs}, which the other runs cannot explain. {advice}"
    return [first, _finding(record, best, effects), advice]


def _finding(record: Record, best: "DataFrame | None", effects: "DataFrame | None") -> str:
    if best is None:
        if effects is None:
            return "There is a model of the response over the whole space."
        leaders = effects[effects.importance > 0].groupby("output", sort=False).first().factor
        pairs = [f"{factor} for {output}" for output, factor in leaders.items()]
        return f"What matters most is {listed(pairs)}." if pairs else "No result has varied so far."
    row, names = best.iloc[0], record.design.names
    used = [
        name
        for name in names
        if row[name] != 0 or not any(name in each.names for each in record.design.mixtures)
    ]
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
