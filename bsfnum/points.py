"""Points, observations at points, and points chosen from a pool."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bsfnum._support.checks import as_count, require_type
from bsfnum._support.tensors import as_floats, as_integers, as_rows, first_row, require_finite
from bsfnum.typing import ArrayLike, CellLike


class Cells(Protocol):
    """What `from_cells` needs of a space."""

    def place(self, cell: CellLike, parameters: ArrayLike) -> "Points": ...

    def validate(self, points: "PointsLike", name: str = ...) -> None: ...


def as_parameters(data: object, name: str, *, copy: bool = False) -> Tensor:
    """Give coordinates as (rows, width). An empty list is no rows, of no particular width."""
    parameters = as_floats(data, name, copy=copy)
    if parameters.shape == (0,):
        return parameters.reshape(0, 0)
    if parameters.ndim != 2 or (parameters.shape[0] and not parameters.shape[1]):
        raise ValueError(
            f"{name} must have shape (rows, width), not {tuple(parameters.shape)}; "
            "write one point as [[...]], and a setting x in [0, 1] as the row [1 - x, x]"
        )
    return parameters


def _as_cell_ids(cell_ids: ArrayLike | None, parameters: Tensor) -> Tensor:
    rows = parameters.shape[0]
    if cell_ids is None:
        return torch.zeros(rows, dtype=torch.int64, device=parameters.device)
    ids = as_integers(cell_ids, "cell_ids").to(parameters.device)
    if ids.shape not in ((), (rows,), (rows, 1)):
        raise ValueError(
            f"cell_ids has shape {tuple(ids.shape)}; give one ID for each of {rows} rows"
        )
    ids = ids.reshape(-1).expand(rows).contiguous()
    if (ids < 0).any():
        raise ValueError(f"cell_ids row {first_row(ids < 0)} is negative; IDs count from 0")
    return ids


def _entries(data: Iterable[Any], fields: str) -> list[Any]:
    """Read a list of tuples with the given fields, or a mapping from the first to the rest."""
    size = len(fields.split(","))
    if isinstance(data, Mapping):
        data = [(cell, rest) if size == 2 else (cell, *rest) for cell, rest in data.items()]
    entries = list(data)
    for number, entry in enumerate(entries):
        if not isinstance(entry, tuple | list) or len(entry) != size:
            raise ValueError(f"entry {number} of data must be ({fields})")
    return entries


def as_selector(rows: ArrayLike | slice, size: int, device: torch.device) -> Tensor:
    """Read row numbers, a boolean mask or a slice as row numbers."""
    if isinstance(rows, slice):
        return torch.as_tensor(np.arange(size)[rows].copy(), device=device)
    flags = rows if isinstance(rows, Tensor) else np.array(rows)
    if flags.dtype in (torch.bool, np.dtype(bool)):
        if flags.shape != (size,):
            raise ValueError(f"the mask has shape {tuple(flags.shape)}, but there are {size} rows")
        return torch.as_tensor(flags, device=device).nonzero()[:, 0]
    numbers = as_integers(rows, "indices").reshape(-1).to(device)
    outside = (numbers < -size) | (numbers >= size)
    if outside.any():
        raise ValueError(f"index {int(numbers[first_row(outside)])} is outside the {size} rows")
    return numbers


@dataclass(frozen=True, eq=False, init=False)
class Points:
    """Rows of barycentric coordinates, each in one cell of a space.

    A tensor is shared, so it keeps its device and autograd link; other data is copied. Row sums
    are checked where the points meet a space.

    Attributes:
        parameters: (rows, width) finite coordinates.
        cell_ids: (rows,) int64. The default is cell 0, and a single ID serves every row.

    Examples:
        >>> from bsfnum import Points
        >>> Points([[1, 0], [0.5, 0.5]]).cell_ids
        tensor([0, 0])
        >>> points = Points.from_amounts([[20, 60], [5, 5]])
        >>> points.take([0]).parameters.tolist()
        [[0.25, 0.75]]
    """

    parameters: Tensor
    cell_ids: Tensor

    def __init__(self, parameters: ArrayLike, cell_ids: ArrayLike | None = None) -> None:
        rows = as_parameters(parameters, "parameters", copy=True)
        require_finite(rows, "parameters")
        object.__setattr__(self, "parameters", rows)
        object.__setattr__(self, "cell_ids", _as_cell_ids(cell_ids, rows))

    @staticmethod
    def _unchecked(rows: NDArray[np.float64], cells: NDArray[np.int64]) -> "Points":
        """Wrap arrays that the library has just made, and knows to be sound."""
        points = object.__new__(Points)
        vars(points).update(parameters=torch.from_numpy(rows), cell_ids=torch.from_numpy(cells))
        return points

    @staticmethod
    def from_amounts(
        amounts: ArrayLike,
        cell_ids: ArrayLike | None = None,
        *,
        dimensions: Sequence[int] | None = None,
    ) -> "Points":
        """Divide rows of percentages, grams or rounded fractions by their sums, in float64.

        Args:
            amounts: (rows, width), non-negative.
            cell_ids: As for `Points`.
            dimensions: For a product of simplices, its factors. Each is scaled alone.
        """
        rows = as_parameters(amounts, "amounts").double()
        require_finite(rows, "amounts")
        if (rows < 0).any():
            raise ValueError(f"amounts row {first_row(rows < 0)} is negative; correct or drop it")
        widths = [rows.shape[1]]
        if dimensions is not None:
            widths = [
                as_count(dimension, "dimensions", minimum=0) + 1
                for dimension in np.ravel(dimensions)
            ]
        if sum(widths) != rows.shape[1]:
            raise ValueError(
                f"amounts has width {rows.shape[1]}; dimensions {dimensions} need {sum(widths)}"
            )
        factors = []
        for factor in rows.split(widths, dim=1):
            total = factor.sum(dim=1, keepdim=True)
            if (unusable := (total == 0) | total.isinf()).any():
                row = first_row(unusable)
                raise ValueError(
                    f"amounts row {row} sums to {total[row].item()}; correct or drop it"
                )
            factors.append(factor / total)
        return Points(torch.cat(factors, dim=1), cell_ids)

    @staticmethod
    def from_cells(
        space: Cells, data: Iterable[tuple[CellLike, ArrayLike]] | Mapping[Any, ArrayLike]
    ) -> "Points":
        """Assemble points of a `BezierSpace`, `space`, cell by cell.

        `data` is (cell, rows) pairs, or a mapping of cell to rows. A cell is an ID or vertex
        labels, and may be a face. Its rows have its own width, in the order of those labels, and
        are padded here.
        """
        points = Points.concatenate(space.place(*entry) for entry in _entries(data, "cell, rows"))
        space.validate(points)
        return points

    @staticmethod
    def concatenate(parts: Iterable["Points"]) -> "Points":
        """Join `parts` of one width, keeping their cell IDs."""
        parts = list(parts)
        for part in parts:
            require_type(part, Points, "each part")
        filled = [part for part in parts if part.parameters.shape != (0, 0)]
        if len(widths := {part.parameters.shape[1] for part in filled}) > 1:
            raise ValueError(f"points of widths {sorted(widths)} cannot be joined")
        if not filled:
            return Points([])
        parameters = torch.cat([part.parameters for part in filled])
        return Points(parameters, torch.cat([part.cell_ids for part in filled]))

    def __len__(self) -> int:
        return len(self.parameters)

    def take(self, indices: ArrayLike | slice) -> "Points":
        """Give the rows named by `indices`: row numbers, a boolean mask or a slice."""
        rows = as_selector(indices, len(self), self.parameters.device)
        return Points(self.parameters[rows], self.cell_ids[rows])

    def to(
        self, device: torch.device | str | None = None, dtype: torch.dtype | None = None
    ) -> "Points":
        """Give the points on another `device`, or with another floating `dtype`."""
        return Points(self.parameters.to(device=device, dtype=dtype), self.cell_ids)


@dataclass(frozen=True, eq=False, init=False)
class Selection(Points):
    """Points chosen from a pool, best first.

    Attributes:
        indices: (rows,) int64, their rows in that pool.
    """

    indices: Tensor

    def __init__(
        self, parameters: ArrayLike, cell_ids: ArrayLike | None, indices: ArrayLike
    ) -> None:
        super().__init__(parameters, cell_ids)
        rows = as_integers(indices, "indices")
        if rows.shape != (len(self),):
            raise ValueError(f"indices has shape {tuple(rows.shape)} for {len(self)} points")
        object.__setattr__(self, "indices", rows.to(self.parameters.device))

    def take(self, indices: ArrayLike | slice) -> "Selection":
        """Keep some of the picks. Their `indices` still refer to the pool."""
        rows = as_selector(indices, len(self), self.parameters.device)
        return Selection(self.parameters[rows], self.cell_ids[rows], self.indices[rows])

    def to(
        self, device: torch.device | str | None = None, dtype: torch.dtype | None = None
    ) -> "Selection":
        """Move the picks to another device or floating type."""
        return Selection(super().to(device, dtype).parameters, self.cell_ids, self.indices)


def unpack(points: "PointsLike", name: str) -> tuple[Tensor, Tensor]:
    """Give the coordinates and cell IDs of `Points` or of plain rows, without copying them."""
    if isinstance(points, Samples):
        points = points.points
    if isinstance(points, Points):
        return points.parameters, points.cell_ids
    parameters = as_parameters(points, name)
    return parameters, _as_cell_ids(None, parameters)


@dataclass(frozen=True, eq=False, init=False)
class Samples:
    """Observed values at points.

    Args:
        points: Where they were observed: `Points`, or plain (rows, width) coordinates.
        values: (rows, outputs), finite. 1-D values are one output.
        cell_ids: The cells of plain rows, as for `Points`.
        weights: (rows,) non-negative weights, ones by default. Only their ratios matter.

    Attributes:
        points: Always `Points`.
        values: A (rows, outputs) tensor.
        weights: A (rows,) float64 tensor.

    Examples:
        >>> from bsfnum import Samples
        >>> samples = Samples([[1, 0], [0.5, 0.5], [0, 1]], [2, 3, 5])
        >>> samples.take([0, 2]).values.tolist()
        [[2.0], [5.0]]
    """

    points: Points
    values: Tensor
    weights: Tensor

    def __init__(
        self,
        points: Points | ArrayLike,
        values: ArrayLike,
        cell_ids: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        if not isinstance(points, Points):
            points = Points(points, cell_ids)
        elif cell_ids is not None:
            raise ValueError("points already has cell IDs; omit cell_ids, or pass plain rows")
        values = as_rows(values, "values", copy=True)
        if len(values) != len(points):
            raise ValueError(f"values has {len(values)} rows, but there are {len(points)} points")
        require_finite(values, "values")
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "weights", _as_weights(weights, values))

    @staticmethod
    def from_cells(
        space: Cells,
        data: Iterable[tuple[CellLike, ArrayLike, ArrayLike]]
        | Mapping[Any, tuple[ArrayLike, ArrayLike]],
        *,
        weights: ArrayLike | None = None,
    ) -> "Samples":
        """Assemble samples on `space` cell by cell, as `Points.from_cells` does.

        `data` is (cell, rows, values) triples, or a mapping of cell to (rows, values). `weights`
        has one number for each row of the whole.
        """
        entries = _entries(data, "cell, rows, values")
        parts = [Samples(space.place(cell, rows), values) for cell, rows, values in entries]
        values = [part.values for part in parts if len(part)]
        if len(outputs := {each.shape[1] for each in values}) > 1:
            raise ValueError(f"values has {sorted(outputs)} outputs in different cells")
        points = Points.concatenate(part.points for part in parts)
        space.validate(points, "samples")
        return Samples(points, torch.cat(values) if values else [], weights=weights)

    def __len__(self) -> int:
        return len(self.points)

    def take(self, indices: ArrayLike | slice) -> "Samples":
        """Give the rows named by `indices`: row numbers, a boolean mask or a slice."""
        rows = as_selector(indices, len(self), self.values.device)
        return Samples(self.points.take(rows), self.values[rows], weights=self.weights[rows])


PointsLike = Points | Samples | ArrayLike
"""`Points`, the points of `Samples`, or plain (rows, width) coordinates in cell 0."""


def _as_weights(weights: ArrayLike | None, values: Tensor) -> Tensor:
    if weights is None:
        return torch.ones(len(values), dtype=torch.float64, device=values.device)
    column = as_rows(weights, "weights", copy=True)
    if column.shape != (len(values), 1):
        raise ValueError(
            f"weights has shape {tuple(column.shape)}; give one for each of {len(values)} rows"
        )
    require_finite(column, "weights")
    if (column < 0).any():
        raise ValueError(f"weights row {first_row(column < 0)} is negative; use 0 to ignore a row")
    return column[:, 0].to(values.device, torch.float64)
