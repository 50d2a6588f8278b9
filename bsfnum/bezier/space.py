"""The domain and polynomial degree of a Bézier model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bsfnum._inputs import as_count, first_row, require_finite
from bsfnum._kernels.bernstein import Tables
from bsfnum._kernels.runtime import Ints
from bsfnum.bezier.shape import Shape, as_degrees
from bsfnum.points import unpack

# A hair over 1e-6, so that a row exactly 1e-6 off passes however it was rounded.
ROW_TOLERANCE = 1.0001e-6
_CHECK_ROWS = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class BezierSpace:
    """Polynomials in Bernstein form on one or more cells. Build one with a class method.

    Control points are ordered by descending multi-index: (2,0,0), (1,1,0), (1,0,1), (0,2,0)...
    """

    shapes: tuple[Shape, ...]
    cell_shapes: Ints  # (cells,): each cell's entry in `shapes`
    controls: Ints  # the control point of each basis function, cell after cell

    @classmethod
    def simplex(cls, dimension: int, degree: int) -> "BezierSpace":
        """Make the space on a simplex, whose points have `dimension + 1` coordinates."""
        return cls.simploid([as_count(dimension, "dimension", minimum=0)], degree)

    @classmethod
    def simploid(cls, dimensions: Sequence[int], degree: int | Sequence[int]) -> "BezierSpace":
        """Make the space on a product of simplices, with one degree or one for each factor."""
        if np.ndim(dimensions) != 1 or not len(dimensions):
            raise ValueError(f"dimensions must list the factors, like (2, 1), not {dimensions!r}")
        factors = tuple(as_count(dimension, "dimensions", minimum=0) for dimension in dimensions)
        shape = Shape(factors, as_degrees(degree, len(factors)))
        return cls((shape,), np.zeros(1, np.int64), np.arange(shape.n_controls))

    @cached_property
    def n_controls(self) -> int:
        return int(self.controls.max()) + 1

    @property
    def n_cells(self) -> int:
        return len(self.cell_shapes)

    @cached_property
    def width(self) -> int:
        """The number of coordinates in a row. Narrower cells are padded with zeros."""
        return max(shape.width for shape in self.shapes)

    def compatible(self, other: "BezierSpace") -> bool:
        """Tell whether the same coefficients mean the same function in both spaces."""
        return self is other or (
            self.shapes == other.shapes
            and np.array_equal(self.cell_shapes, other.cell_shapes)
            and np.array_equal(self.controls, other.controls)
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BezierSpace) and self.compatible(other)

    def __hash__(self) -> int:
        return hash((self.shapes, self.n_cells, self.n_controls))

    def __repr__(self) -> str:
        shape = self.shapes[0]
        if len(shape.dimensions) == 1:
            return f"BezierSpace.simplex({shape.dimensions[0]}, degree={shape.degrees[0]})"
        return f"BezierSpace.simploid({shape.dimensions}, degree={shape.degrees})"

    def control_index(self, index: Iterable[Any], *, cell: int = 0) -> int:
        """Find the coefficient row of a multi-index, such as (2, 1, 0), in one cell."""
        if as_count(cell, "cell", minimum=0) >= self.n_cells:
            raise ValueError(f"cell {cell} is not among this space's {self.n_cells} cell(s)")
        local = self.shapes[self.cell_shapes[cell]].position(index)
        return int(self.controls[self.tables.offsets[cell] + local])

    def adjacency(self) -> Tensor:
        """Give the control net as (edges, 2) pairs of coefficient rows."""
        pairs = [net[:, shape.edges()].reshape(-1, 2) for shape, _, net in self.groups()]
        return torch.from_numpy(np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0))

    def groups(self) -> Iterator[tuple[Shape, Ints, Ints]]:
        """Yield each shape, its cells, and their (cells, functions) control points."""
        for kind, shape in enumerate(self.shapes):
            cells = np.flatnonzero(self.cell_shapes == kind)
            slots = self.tables.offsets[cells, None] + np.arange(shape.n_controls)
            yield shape, cells, self.controls[slots]

    @cached_property
    def tables(self) -> Tables:
        """The space as the kernels read it."""
        degree = max(1, *(max(shape.degrees) for shape in self.shapes))
        terms = max(1, *(int(np.count_nonzero(s.indices, axis=1).max()) for s in self.shapes))
        sizes = np.array([shape.n_controls for shape in self.shapes])
        return Tables(
            powers=np.concatenate([shape.powers(degree, terms) for shape in self.shapes]),
            scales=np.concatenate([shape.multinomials() for shape in self.shapes]),
            first=(np.cumsum(sizes) - sizes)[self.cell_shapes],
            offsets=np.concatenate([[0], np.cumsum(sizes[self.cell_shapes])]),
            controls=self.controls,
            degree=degree,
            largest=int(sizes.max()),
        )

    def validate(self, points: Any, name: str = "points") -> None:
        """Refuse points that do not lie in their cells, to 1e-6 for each factor."""
        self.validate_rows(*unpack(points, name), name)

    def validate_rows(self, parameters: Tensor, cell_ids: Tensor, name: str) -> None:
        """Do as `validate` does, for coordinates and cell IDs held apart."""
        if parameters.shape[1] != self.width and parameters.shape != (0, 0):
            raise ValueError(
                f"{name} has width {parameters.shape[1]}, but {self} needs width {self.width}: "
                "a simplex of dimension d has d + 1 coordinates"
            )
        if not len(parameters):
            return
        low, high = torch.aminmax(cell_ids)
        if int(low) < 0 or int(high) >= self.n_cells:
            row = first_row((cell_ids < 0) | (cell_ids >= self.n_cells))
            raise ValueError(
                f"{name} row {row} has cell ID {int(cell_ids[row])}, "
                f"but the space's IDs run from 0 to {self.n_cells - 1}"
            )
        parameters = parameters.detach()
        for start in range(0, len(parameters), _CHECK_ROWS):
            rows = parameters[start : start + _CHECK_ROWS]
            errors = self._sum_errors(rows, cell_ids[start : start + _CHECK_ROWS])
            if not (errors.max().item() <= ROW_TOLERANCE and rows.min().item() >= -ROW_TOLERANCE):
                require_finite(parameters, name)
                bad = (errors > ROW_TOLERANCE).any(dim=1) | (rows.double() < -ROW_TOLERANCE).any(1)
                row = start + first_row(bad)
                raise ValueError(f"{name} row {row} {self._fault(parameters[row], cell_ids[row])}")

    def _sum_errors(self, rows: Tensor, cell_ids: Tensor) -> Tensor:
        """Give (rows, sums): how far each factor's sum is from one, and the padding's from zero."""
        members, targets = (table.to(rows.device) for table in self._sum_tables)
        rows = rows.double()
        errors = (rows @ members[0]).sub_(targets[0])
        if len(self.shapes) > 1:
            kinds = torch.from_numpy(self.cell_shapes).to(rows.device)[cell_ids]
            for kind in range(1, len(self.shapes)):
                chosen = kinds == kind
                errors[chosen] = rows[chosen] @ members[kind] - targets[kind]
        return errors.abs_()

    @cached_property
    def _sum_tables(self) -> tuple[Tensor, Tensor]:
        sums = max(len(shape.factors) + (shape.width < self.width) for shape in self.shapes)
        members = np.zeros((len(self.shapes), self.width, sums))
        targets = np.zeros((len(self.shapes), sums))
        for kind, shape in enumerate(self.shapes):
            members[kind, shape.width :, -1] = 1
            for column, factor in enumerate(shape.factors):
                members[kind, factor, column] = targets[kind, column] = 1
        return torch.from_numpy(members), torch.from_numpy(targets)

    def _fault(self, row: Tensor, cell: Tensor) -> str:
        shape, values = self.shapes[self.cell_shapes[int(cell)]], row.tolist()
        if min(values) < -ROW_TOLERANCE:
            return f"has the negative coordinate {min(values):.9g}; correct or drop that row"
        if sum(values[shape.width :]) > ROW_TOLERANCE:
            return f"is in cell {int(cell)}, of width {shape.width}; pad the rest with zeros"
        totals = ", ".join(f"{sum(values[factor]):.9g}" for factor in shape.factors)
        if len(shape.factors) == 1:
            return (
                f"sums to {totals}, not 1; pass percentages, grams or rounded fractions "
                "through Points.from_amounts"
            )
        return (
            f"has factors that sum to {totals}, not 1 each; pass percentages, grams or rounded "
            f"fractions through Points.from_amounts(..., dimensions={shape.dimensions})"
        )
