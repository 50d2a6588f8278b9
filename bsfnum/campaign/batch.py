"""The runs that `ask` gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.tensors import to_numpy
from bsfnum.campaign.record.events import Run
from bsfnum.campaign.record.record import Record
from bsfnum.design import Design
from bsfnum.points import Selection, as_selector
from bsfnum.tables.table import ID, Column
from bsfnum.typing import ArrayLike

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, init=False)
class Batch(Selection):
    """A `Selection` of runs, whose columns go by name: `batch["temp"]` is a NumPy array.

    Columns are in your own units. `parameters` holds a mixture's parts as fractions, and a choice
    as the number of its option.

    Attributes:
        ids: (rows,) int64, each run's `point_id`.
    """

    ids: Ints
    design: Design = field(repr=False)
    settings: Floats = field(repr=False)

    def __init__(self, points: Selection, ids: Ints, design: Design, settings: Floats) -> None:
        super().__init__(points.parameters, points.cell_ids, points.indices)
        self.__dict__.update(ids=ids, design=design, settings=settings)

    @classmethod
    def of(cls, record: Record, runs: Sequence[Run]) -> "Batch":
        points = record.design.to_points(settings := record.settings(runs))
        indices = np.array([run.id if run.row is None else run.row for run in runs], np.int64)
        selection = Selection(points.parameters, points.cell_ids, indices)
        return cls(
            selection, np.array([r.id for r in runs], np.int64), record.design.unlisted, settings
        )

    def __getitem__(self, name: str) -> Column:
        if not isinstance(name, str):
            raise TypeError(f"a batch's columns go by name; for rows, use batch.take([{name!r}])")
        if name not in (columns := self._columns()):
            raise KeyError(f"{name!r} is not among the batch's columns, {list(columns)}")
        return columns[name]

    def _columns(self) -> dict[str, Column]:
        return {ID: self.ids.copy()} | self.design.cells(self.settings)

    def to_frame(self) -> "DataFrame":
        """Give a DataFrame of `point_id` and the settings, in your own units."""
        import pandas

        return pandas.DataFrame(self._columns()).astype({ID: "Int64"})

    def take(self, indices: ArrayLike | slice) -> "Batch":
        rows = to_numpy(as_selector(indices, len(self), torch.device("cpu")))
        return Batch(super().take(rows), self.ids[rows], self.design, self.settings[rows])

    def to(
        self, device: torch.device | str | None = None, dtype: torch.dtype | None = None
    ) -> "Batch":
        return Batch(super().to(device, dtype), self.ids, self.design, self.settings)
