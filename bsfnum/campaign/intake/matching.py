"""Which run a told row is: the one that its ID names, or else one with the very same settings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from bsfnum._support.arrays import Floats
from bsfnum._support.memory import require_memory
from bsfnum.campaign.intake.rows import Row
from bsfnum.campaign.record.events import Run
from bsfnum.campaign.record.readings import SIDES
from bsfnum.campaign.record.record import Record
from bsfnum.tables.table import agree, as_number, fold

# The costs of taking a row for a run, each of which outweighs those before it.
_LATER, _EQUAL_NOTE, _EQUAL_CELL = 1e-9, -0.01, -1.0
_DIFFERENT, _REPLICATE, _EMPTY, _NEVER = 1e3, 1e4, 1e5, 1e6


def _note_key(cell: object) -> str:
    return fold(cell) if (number := as_number(cell)) is None else f"{number:.15g}"


def same_note(a: object, b: object) -> bool:
    return _note_key(a) == _note_key(b)


def runs_at(record: Record, settings: Sequence[Floats] | Floats) -> list[list[Run]]:
    """Give the runs that have each of some settings, or were planned with them."""
    runs, among = record.places(list(record.runs.values()))
    found = record.design.matches(np.reshape(settings, (-1, among.shape[1])), among)
    return [[*{runs[k].id: runs[k] for k in each}.values()] for each in found]


def of_points(record: Record, rows: Sequence[Row]) -> list[Run | None]:
    """Points settle a run that awaits them, and otherwise are new runs."""
    found: list[Run | None] = []
    taken: set[int] = set()
    for row, nearby in zip(rows, runs_at(record, [r.settings for r in rows]), strict=True):
        if row.id is None:
            unsettled = [run for run in nearby if run.status in ("pending", "failed")]
            unsettled.sort(key=lambda run: run.failed)
        else:
            run = record.runs[row.id]
            unsettled = [run] if _awaits(run, row) else []
        free = [run for run in unsettled if run.id not in taken]
        found.append(free[0] if free else None)
        taken.update(run.id for run in free[:1])
    return found


def _awaits(run: Run, row: Row) -> bool:
    """Tell whether some points' results fill a run's blanks or complete its limits."""
    pairs = zip(run.readings, row.readings, strict=False)
    both = [(old, new) for old, new in pairs if old is not None and new is not None]
    if not any(new.completes(old) for old, new in both):
        return not both
    return all(new.completes(old) or new.agrees_with(old) for old, new in both)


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
        for row, run in _paired(record, [rows[k] for k in numbers], runs):
            found[numbers[row]] = run

    for id, numbers in groups.items():
        pair(numbers, [record.runs[id], *replicates[id]])  # type: ignore[index]
    taken = {run.id for run in found if run}
    places: dict[tuple[int, ...], list[int]] = defaultdict(list)
    nearby = runs_at(record, [rows[k].settings for k in unnamed])
    for number, runs in zip(unnamed, nearby, strict=True):
        places[tuple(each.id for each in runs)].append(number)
    for ids, numbers in places.items():
        pair(numbers, [record.runs[id] for id in ids if id not in taken])
        taken.update(each.id for number in numbers if (each := found[number]))
    return found


def _paired(record: Record, rows: list[Row], runs: list[Run]) -> list[tuple[int, Run]]:
    if not runs or (len(rows) == len(runs) == 1 and rows[0].id is not None):
        return list(enumerate(runs))
    require_memory(4 * len(rows) * len(runs), "pairing so many replicates", "give each row its ID")
    costs = _costs(record, rows, runs)
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return [(int(row), runs[run]) for row, run in pairs if costs[row, run] < _NEVER]


def _side(each: Row | Run, output: int) -> int:
    return SIDES.get(each.marks[output], 0) if each.marks else 0


def _costs(record: Record, rows: list[Row], runs: list[Run]) -> Floats:
    """Give the (rows, runs) costs, where the rows all have one ID or none."""

    def down(values: Iterable[object]) -> NDArray[Any]:
        return np.array(list(values))[:, None]

    failed, has_results = np.array([(run.failed, bool(run.results)) for run in runs]).T
    fails, measures = down(r.status == "failed" for r in rows), down(bool(r.results) for r in rows)
    equal, differs = (fails & failed).astype(np.int16), fails & has_results
    lacking = differs.copy()  # the row says something that the run does not
    for output, values in enumerate(record.results(runs).T[: record.width]):
        told = down(row.results[output] if row.results else None for row in rows).astype(float)
        sides = np.array([_side(run, output) for run in runs])
        told_sides = down(_side(row, output) for row in rows)
        same = agree(values, told) & (sides == told_sides)
        beyond = np.where(sides > 0, told >= values, told <= values)
        completes = (sides != 0) & (told_sides != -sides) & beyond
        equal += same
        lacking |= ~same & ~np.isnan(told)
        differs |= ~same & ~completes & ~np.isnan(told) & ~np.isnan(values)
    costs = _EQUAL_CELL * equal + _DIFFERENT * (differs | (measures & failed))
    costs += _LATER * np.subtract.outer(np.arange(len(rows)), np.arange(len(runs))) ** 2
    apart, labelled = np.zeros((2, *costs.shape), bool)
    for name in {name for row in rows for name in row.notes}:
        cells = [each.notes.get(name) for each in (*rows, *runs)]  # type: ignore[attr-defined]
        codes = np.unique([_note_key(cell) for cell in cells], return_inverse=True)[1]
        filled = down(c is not None for c in cells[: len(rows)]) & [
            c is not None for c in cells[len(rows) :]
        ]
        same = codes[: len(rows), None] == codes[len(rows) :]
        costs += _EQUAL_NOTE * (filled & same)
        labelled |= filled & same & (filled & ~same)[:, :1]  # as this run, and not as the first
        apart |= filled & ~same & down(as_number(cell) is not None for cell in cells[: len(rows)])
    if rows[0].id is not None:
        replicate = np.array([run.id != rows[0].id for run in runs])
        costs += _REPLICATE * (replicate & (equal == 0) & ~labelled)
    else:
        # A row without an ID may repeat any run. But it does not amend one that came with an ID or
        # as points, nor one that differs in a number that the design lacks, such as a temperature.
        free = np.array([run.told_by == "settings" or not run.results for run in runs])
        costs[~free & (lacking | (equal == 0))] = _NEVER
        costs[apart & (failed | has_results) & (equal == 0)] = _NEVER
    return np.where(down(row.has_outcome for row in rows), costs, _EMPTY)
