"""The domain and polynomial degree of a Bézier model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from bsfnum._kernels import checks
from bsfnum._kernels.bernstein import Tables
from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import as_count
from bsfnum._support.simplex import ROW_TOLERANCE
from bsfnum._support.tensors import first_row, require_finite, to_numpy
from bsfnum.bezier.gluing import Mesh, as_labels, coordinate_order, glue
from bsfnum.bezier.shape import Shape, as_degrees
from bsfnum.points import Points, PointsLike, Samples, as_parameters, unpack
from bsfnum.typing import ArrayLike, CellLike, MultiIndex

if TYPE_CHECKING:
    from bsfnum.bezier.basis import BasisOperator

_CHECK_ROWS = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class BezierSpace:
    """Polynomials in Bernstein form on one or more cells. Build one with a class method.

    Control points are ordered by descending multi-index: (2,0,0), (1,1,0), (1,0,1), (0,2,0)...

    Examples:
        >>> from bsfnum import BezierSpace
        >>> triangle = BezierSpace.simplex(2, degree=2)
        >>> triangle.width, triangle.n_controls, triangle.control_index((1, 0, 1))
        (3, 6, 2)
        >>> strip = BezierSpace.glued([["a", "b", "c"], ["b", "c", "d"]], degree=2)
        >>> strip.n_controls, strip.cell_id(["d", "c", "b"]), strip.vertices(0)
        (9, 1, ['a', 'b', 'c'])
    """

    shapes: tuple[Shape, ...]
    cell_shapes: Ints  # (cells,): each cell's entry in `shapes`
    controls: Ints  # the control point of each basis function, cell after cell
    mesh: Mesh | None = None  # for a glued space

    @classmethod
    def simplex(cls, dimension: int, degree: int) -> "BezierSpace":
        """Make the space of a `degree` on a simplex, whose points have `dimension` + 1 columns."""
        return cls.simploid([as_count(dimension, "dimension", minimum=0)], degree)

    @classmethod
    def simploid(cls, dimensions: Sequence[int], degree: int | Sequence[int]) -> "BezierSpace":
        """Make the space on a product of simplices, whose coordinates stand side by side in a row.

        Args:
            dimensions: Of each factor, such as (2, 1) for a prism.
            degree: One for all factors, or one for each.
        """
        if np.ndim(dimensions) != 1 or not len(dimensions):
            raise ValueError(f"dimensions must list the factors, like (2, 1), not {dimensions!r}")
        factors = tuple(as_count(dimension, "dimensions", minimum=0) for dimension in dimensions)
        shape = Shape(factors, as_degrees(degree, len(factors)))
        return cls((shape,), np.zeros(1, np.int64), np.arange(shape.n_controls))

    @classmethod
    def glued(cls, cells: Iterable[ArrayLike], degree: int | Sequence[int]) -> "BezierSpace":
        """Make the continuous space on cells that share faces.

        Args:
            cells: Each cell's vertex labels, integers or strings: a flat list for a simplex, or a
                nested one with an axis for each factor, such as [[a, b], [d, c]] for a square. They
                get the IDs 0, 1, ..., and their faces follow.
            degree: At least 1. One for each factor is allowed where shared edges agree.
        """
        return cls(*glue(cells, degree))

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "BezierSpace":
        if "cells" in description:
            return cls.glued(description["cells"], description["degree"])
        return cls.simploid(description["dimensions"], description["degree"])

    def description(self) -> dict[str, Any]:
        """Give the space as JSON values, which `from_description` reads."""
        if self.mesh is None:
            return {"degree": self.degree, "dimensions": self.shapes[0].dimensions}
        return {"degree": self.degree, "cells": [*map(self.vertices, range(self.n_given))]}

    def with_degree(self, degree: int | Sequence[int]) -> "BezierSpace":
        """Make the space of another `degree` on the same cells, with the same cell IDs."""
        if self.mesh is None:
            return self.simploid(self.shapes[0].dimensions, degree)
        return self.glued(map(self.vertices, range(self.n_given)), degree)

    @property
    def degree(self) -> int | tuple[int, ...]:
        """The degree, or one for each factor where they differ."""
        degrees = self.shapes[0].degrees
        return degrees[0] if len(set(degrees)) == 1 else degrees

    @cached_property
    def n_controls(self) -> int:
        return int(self.controls.max()) + 1

    @property
    def n_cells(self) -> int:
        """The number of cell IDs: the given cells, and the faces of glued ones."""
        return len(self.cell_shapes)

    @property
    def n_given(self) -> int:
        return 1 if self.mesh is None else self.mesh.n_given

    @property
    def main_cells(self) -> Ints:
        """The IDs of the cells that are not a face of another."""
        return np.zeros(1, np.int64) if self.mesh is None else self.mesh.main_cells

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
            and self.mesh == other.mesh
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BezierSpace) and self.compatible(other)

    def __hash__(self) -> int:
        return hash((self.shapes, self.n_cells, self.n_controls))

    def __repr__(self) -> str:
        shape = self.shapes[0]
        if self.mesh is not None:
            return f"BezierSpace.glued(<{self.n_given} cells>, degree={self.degree})"
        if len(shape.dimensions) == 1:
            return f"BezierSpace.simplex({shape.dimensions[0]}, degree={shape.degrees[0]})"
        return f"BezierSpace.simploid({shape.dimensions}, degree={shape.degrees})"

    def cell_id(self, cell: CellLike | set[Any] | frozenset[Any]) -> int:
        """Give the ID of a `cell` or face from its labels, in any order. An integer is an ID."""
        if isinstance(cell, str | set | frozenset) or np.ndim(cell):
            return self._labelled().find(list(cell) if isinstance(cell, set | frozenset) else cell)
        number = as_count(cell, "cell", minimum=0)
        if number >= self.n_cells:
            raise ValueError(f"cell {number} is not among this space's {self.n_cells} cell(s)")
        return number

    def vertices(self, cell: CellLike) -> list[Any]:
        """Give the labels of a glued `cell` or face, nested and ordered as its coordinates are."""
        number, mesh = self.cell_id(cell), self._labelled()
        sizes = [d + 1 for d in self.shapes[self.cell_shapes[number]].dimensions]
        labels: list[Any] = mesh.labels[mesh.vertices_of(number)].reshape(sizes).tolist()
        return labels

    def _labelled(self) -> Mesh:
        if self.mesh is None:
            raise ValueError(f"{self} has no vertex labels; build it with BezierSpace.glued")
        return self.mesh

    def place(self, cell: CellLike, parameters: ArrayLike) -> Points:
        """Make `Points` in one cell from `parameters`, which are rows of that cell's own width.

        If `cell` is labels, the coordinates follow their order; for an ID, that of `vertices`.
        """
        number, rows = self.cell_id(cell), as_parameters(parameters, "parameters")
        labelled = isinstance(cell, str) or bool(np.ndim(cell))
        labels = as_labels(cell, "a cell's labels") if labelled else None
        own = self.shapes[self.cell_shapes[number]].width
        width = own if labels is None else sum(labels.shape)
        rows = rows if len(rows) else rows.reshape(0, width)
        if rows.shape[1] != width and (labelled or rows.shape[1] != self.width):
            raise ValueError(f"rows in cell {cell} have width {rows.shape[1]}, but need {width}")
        if labels is not None:
            order = coordinate_order(labels, np.array(self.vertices(number), object))
            rows = pad(rows, (0, 1), value=1.0)[:, order] if rows.shape[1] > 1 else rows
        return Points(pad(rows, (0, self.width - rows.shape[1])), number)

    def repeat(self, rows: Floats, cells: Ints) -> Points:
        """Put the same unpadded rows in each of some cells of one shape."""
        padded = np.pad(rows, ((0, 0), (0, self.width - rows.shape[1])))
        return Points(torch.from_numpy(np.tile(padded, (len(cells), 1))), cells.repeat(len(rows)))

    def control_index(self, index: MultiIndex, *, cell: CellLike = 0) -> int:
        """Find the coefficient row of the multi-index `index`, such as (2, 1, 0), in one `cell`.

        The entries follow the cell's coordinates, as in `place`.
        """
        number = self.cell_id(cell)
        shape = self.shapes[self.cell_shapes[number]]
        if np.ndim(cell):
            labels = as_labels(cell, "a cell's labels")
            order = coordinate_order(labels, np.array(self.vertices(number), object))
            local = shape.position(index, order)
        else:
            local = shape.position(index, np.arange(shape.width))
        return int(self.controls[self.tables.offsets[number] + local])

    def basis(self, points: PointsLike) -> "BasisOperator":
        """Give the (rows, controls) basis at `points`, with `matmat`, `rmatmat` and `to_dense`."""
        from bsfnum.bezier.basis import BasisOperator

        return BasisOperator(self, points)

    def adjacency(self) -> Tensor:
        """Give the control net as (edges, 2) pairs of coefficient rows."""
        pairs = [
            self.controls_of(cells)[:, shape.edges()].reshape(-1, 2)
            for shape, cells in self.by_shape(self.main_cells)
        ]
        low, high = np.sort(np.concatenate(pairs), axis=1).T
        codes = np.unique(low * self.n_controls + high)
        return torch.from_numpy(np.column_stack(np.divmod(codes, self.n_controls)))

    def by_shape(self, cells: Ints) -> Iterator[tuple[Shape, Ints]]:
        """Group some cell IDs by their shape."""
        for kind in np.unique(self.cell_shapes[cells]):
            yield self.shapes[kind], cells[self.cell_shapes[cells] == kind]

    def controls_of(self, cells: Ints) -> Ints:
        """Give the (cells, functions) control points of cells of one shape."""
        functions = np.arange(self.shapes[self.cell_shapes[cells[0]]].n_controls)
        return self.controls[self.tables.offsets[cells, None] + functions]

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

    def validate(self, points: PointsLike, name: str = "points") -> None:
        """Raise ValueError unless `points` lie in their cells, to 1e-6 for each factor.

        The message calls them `name`.
        """
        self.validate_rows(*self.unpack(points, name), name)

    def unpack(self, points: PointsLike, name: str) -> tuple[Tensor, Tensor]:
        """Give coordinates and cell IDs. Plain rows are accepted only if there is one cell."""
        if self.n_given > 1 and not isinstance(points, Points | Samples):
            raise TypeError(
                f"{name} must be Points, because {self} has several cells; use "
                "Points(rows, cell_ids), Points.from_cells or bsfnum.geometry.locate"
            )
        return unpack(points, name)

    def arrays(self, parameters: Tensor, cell_ids: Tensor, name: str) -> tuple[Floats, Ints]:
        """Validate points, and give float64 coordinates and cell IDs, which may be views."""
        self.validate_rows(parameters, cell_ids, name)
        rows = np.asarray(to_numpy(parameters), np.float64)
        return rows.reshape(-1, self.width), to_numpy(cell_ids)

    def validate_rows(self, parameters: Tensor, cell_ids: Tensor, name: str) -> None:
        """Do as `validate` does, for coordinates and cell IDs held apart."""
        if parameters.shape[1] != self.width and parameters.shape != (0, 0):
            raise ValueError(
                f"{name} has width {parameters.shape[1]}, but {self} needs width {self.width}: "
                "a simplex of dimension d has d + 1 coordinates"
            )
        if not parameters.shape[0]:
            return
        if parameters.is_cpu:
            arrays = to_numpy(parameters), to_numpy(cell_ids), self.cell_shapes, self._sum_ends
            if checks.all_inside(*arrays, ROW_TOLERANCE, torch.get_num_threads()):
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

    @cached_property
    def _sum_ends(self) -> Floats:
        ends = np.full((len(self.shapes), self.width), -1.0)
        ends[:, -1] = 0
        for kind, shape in enumerate(self.shapes):
            ends[kind, [factor.stop - 1 for factor in shape.factors]] = 1
        return ends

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
