"""Which run a told row is: the one that its ID names, or else one with the very same settings."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from bsfnum._tables import agree, as_number, fold
from bsfnum.campaign.events import Run
from bsfnum.campaign.record import Record
from bsfnum.campaign.rows import Row

# The costs of taking a row for a run. Each outweighs any sum of those before it.
_LATER, _EQUAL_CELL, _DIFFERENT, _REPLICATE, _EMPTY, _NEVER = 1e-9, -1.0, 1e3, 1e4, 1e5, 1e6


def same_note(a: object, b: object) -> bool:
    numbers = as_number(a), as_number(b)
    return fold(a) == fold(b) or (None not in numbers and bool(agree(*numbers)))


def runs_at(record: Record, rows: Sequence[Row]) -> list[list[Run]]:
    """Give the runs that have each row's settings, or were planned with them."""
    runs = list(record.runs.values())
    moved = [run for run in runs if run.settings != run.planned]
    among = np.vstack([record.settings(runs), record.settings(moved, planned=True)])
    settings = np.reshape([row.settings for row in rows], (-1, among.shape[1]))
    runs += moved
    found = record.design.matches(settings, among)
    return [[*{runs[k].id: runs[k] for k in each}.values()] for each in found]


def of_points(record: Record, rows: Sequence[Row]) -> list[Run | None]:
    """Points settle a run that awaits them, and otherwise are new runs."""
    found: list[Run | None] = []
    taken: set[int] = set()
    for row, nearby in zip(rows, runs_at(record, rows), strict=True):
        if row.id is None:
            waiting = [run for run in nearby if run.status in ("pending", "failed")]
            waiting.sort(key=lambda run: run.failed)
        else:
            waiting = [run := record.runs[row.id]]
            if any(None not in pair for pair in zip(row.results, run.results, strict=False)):
                waiting = []
        free = [run for run in waiting if run.id not in taken]
        found.append(free[0] if free else None)
        taken.update(run.id for run in free[:1])
    return found


def of_table(record: Record, rows: Sequence[Row]) -> list[Run | None]:
    """Pair rows with runs, so that a table told again finds its own. The rest are new runs."""
    found: list[Run | None] = [None] * len(rows)
    groups: dict[int | None, list[int]] = defaultdict(list)
    for number, row in enumerate(rows):
        groups[row.id].append(number)
    unnamed, replicates = groups.pop(None, []), defaultdict(list)
    for run in record.runs.values():
        if run.id not in groups:
            replicates[run.replicate_of].append(run)

    def pair(numbers: list[int], runs: list[Run]) -> None:
        for row, run in _paired([rows[k] for k in numbers], runs):
            found[numbers[row]] = run

    for id, numbers in groups.items():
        pair(numbers, [record.runs[id], *replicates[id]])  # type: ignore[index]
    taken = {run.id for run in found if run}
    places: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for number, runs in zip(unnamed, runs_at(record, [rows[k] for k in unnamed]), strict=True):
        places[tuple(each.id for each in runs)].append(number)
    for ids, numbers in places.items():
        pair(numbers, [record.runs[id] for id in ids if id not in taken])
        taken.update(each.id for number in numbers if (each := found[number]))
    return found


def _paired(rows: list[Row], runs: list[Run]) -> list[tuple[int, Run]]:
    if len(rows) == len(runs) == 1 and rows[0].id is not None:
        return [(0, runs[0])]
    # Rows that repeat a run cell for cell need no search, however many replicates there are.
    copies: dict[object, list[Run]] = defaultdict(list)
    for run in reversed(runs):
        copies[run.results, run.failed, frozenset(run.notes.items())].append(run)
    pairs: dict[int, Run] = {}
    for number, row in enumerate(rows):
        same = copies[row.results, row.status == "failed", frozenset(row.notes.items())]
        if same and row.has_outcome and agree(row.settings, same[-1].settings).all():
            pairs[number] = same.pop()
    used = {run.id for run in pairs.values()}
    left, free = (
        [k for k in range(len(rows)) if k not in pairs],
        [r for r in runs if r.id not in used],
    )
    if left and free:
        costs = np.array([[_cost(rows[k], run) for run in free] for k in left])
        order = np.subtract.outer(np.arange(len(left)), np.arange(len(free))) ** 2
        for row, run in zip(*linear_sum_assignment(costs + _LATER * order), strict=True):
            if costs[row, run] < _NEVER:
                pairs[left[row]] = free[run]
    return list(pairs.items())


def _cost(row: Row, run: Run) -> float:
    both = [p for p in zip(row.results, run.results, strict=False) if None not in p]
    equal = sum(bool(agree(*pair)) for pair in both) + (row.status == "failed" and run.failed)
    differs = equal < len(both) or (row.status == "failed" and bool(run.results))
    cost = _EQUAL_CELL * equal + _DIFFERENT * (differs or (run.failed and bool(row.results)))
    if not row.has_outcome:
        return _EMPTY
    if row.id is not None:
        return cost + _REPLICATE * (run.id != row.id and (differs or not equal))
    # A run that came with an ID, or as points, is not what a row without one would be amending.
    copied = not differs and equal >= sum(each is not None for each in row.results) and equal > 0
    if not (copied or run.told_by == "settings" or run.status in ("pending", "failed")):
        return _NEVER
    # Nor is one that differs in a number that the design lacks, such as a temperature.
    apart = any(
        name in run.notes and as_number(cell) is not None and not same_note(cell, run.notes[name])
        for name, cell in row.notes.items()
    )
    return _NEVER if apart and not copied and (run.results or run.failed) else cost
