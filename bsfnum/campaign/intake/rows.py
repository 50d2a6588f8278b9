"""What the user said, one run a row, before it is compared with the record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsfnum._support.arrays import Floats
from bsfnum.campaign.intake.receipt import Line
from bsfnum.campaign.record.events import Names
from bsfnum.campaign.record.readings import Marks, Readings, Results, joined, split
from bsfnum.campaign.record.record import Record
from bsfnum.gp import MAX_POINTS
from bsfnum.tables.table import Cell, agree


class Row(NamedTuple):
    """One run's row.

    Attributes:
        where: What an error calls it.
        settings: Whole. Those that it leaves blank come from the run that its ID names.
        stated: Marks the settings that it gives itself.
        results: With `marks` and `errors`, as a run has them.
    """

    where: str
    id: int | None
    settings: Floats
    stated: NDArray[np.bool_]
    results: Results = ()
    status: Literal["failed", "excluded"] | None = None
    reason: str = ""
    notes: Mapping[str, Cell] = {}
    marks: Marks = ()
    errors: Results = ()

    @property
    def readings(self) -> Readings:
        return joined(self.results, self.marks)

    def with_readings(self, readings: Readings) -> "Row":
        results, marks = split(readings)
        return self._replace(results=results, marks=marks)

    @property
    def has_outcome(self) -> bool:
        return bool(self.results or self.status)


@dataclass
class Rows:
    """Some rows, and how they came.

    Attributes:
        from_table: A table may be told again, whereas points always add runs.
        outputs: The names of the results, if they came with any.
        lines: What the receipt should say of the columns.
    """

    rows: list[Row]
    from_table: bool
    outputs: Names | None = None
    lines: list[Line] = field(default_factory=list)


def point_rows(record: Record, settings: Floats, ids: Sequence[int] | None) -> list[Row]:
    """Give the rows of some points. A batch's `ids` count if they are this campaign's."""
    require_room(len(settings))
    unstated = np.zeros(settings.shape[1], bool)
    rows = []
    for number, own in enumerate(settings):
        run = None if ids is None else record.runs.get(ids[number])
        id = None
        if run is not None and (agree(run.planned, own).all() or agree(run.settings, own).all()):
            id = run.id
        rows.append(Row(f"points row {number}", id, own, unstated))
    return rows


def as_results(values: Floats) -> list[Results]:
    """Give (rows, outputs) numbers, in which NaN is missing, as runs hold them."""
    rows = (tuple(None if each != each else each for each in row) for row in values.tolist())
    return [row if any(each is not None for each in row) else () for row in rows]


def require_room(runs: int) -> None:
    if runs > MAX_POINTS:
        raise ValueError(
            f"a campaign holds at most {MAX_POINTS:,} experiments, and this would make {runs:,}"
        )
