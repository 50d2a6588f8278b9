"""A space's basis as matrices."""

import math

import numpy as np
import torch
from scipy.sparse import csr_array, sparray
from torch import Tensor

from bsfnum._kernels import bernstein
from bsfnum._kernels.runtime import doubles, integers
from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.memory import require_memory
from bsfnum._support.tensors import as_floats
from bsfnum.bezier.shape import Shape
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import PointsLike
from bsfnum.typing import ArrayLike


def sparse_design(space: BezierSpace, points: Floats, cells: Ints) -> csr_array:
    """Give the (rows, controls) basis values at some points."""
    tables = space.tables
    local = bernstein.local_basis(tables, doubles(points), integers(cells))
    sizes = tables.offsets[cells + 1] - tables.offsets[cells]
    row, function = np.nonzero(np.arange(tables.largest) < sizes[:, None])
    columns = tables.controls[tables.offsets[cells[row]] + function]
    starts = np.concatenate([[0], np.cumsum(sizes)])
    return csr_array((local[row, function], columns, starts), (len(points), space.n_controls))


def design(space: BezierSpace, points: Floats, cells: Ints | None = None) -> Floats:
    """Give those values densely, in Fortran order. The default cell is 0."""
    cells = np.zeros(len(points), np.int64) if cells is None else cells
    if space.n_cells == 1:
        return bernstein.local_basis(space.tables, doubles(points), integers(cells))
    return np.asarray(sparse_design(space, points, cells).toarray(order="F"))


class BasisOperator:
    """The (rows, controls) basis values at fixed points, which `matrix` holds sparsely."""

    def __init__(self, space: BezierSpace, points: PointsLike) -> None:
        rows, cells = space.unpack(points, "points")
        self.matrix = sparse_design(space, *space.arrays(rows, cells, "points"))
        self.shape, self._like = self.matrix.shape, rows.new_empty(0)

    def _product(self, matrix: sparray, data: ArrayLike, name: str) -> Tensor:
        values, entries = as_floats(data, name), matrix.tocoo()
        if values.shape[:1] != matrix.shape[1:]:
            raise ValueError(
                f"{name} has shape {(*values.shape,)}, but needs {matrix.shape[1]} rows"
            )
        rows, columns = (torch.as_tensor(k, device=values.device).long() for k in entries.coords)
        terms = (values[columns].movedim(0, -1) * values.new_tensor(entries.data)).movedim(-1, 0)
        return values.new_zeros(matrix.shape[0], *values.shape[1:]).index_add(0, rows, terms)

    def matmat(self, coefficients: ArrayLike) -> Tensor:
        """Multiply (controls, columns) coefficients."""
        return self._product(self.matrix, coefficients, "coefficients")

    def rmatmat(self, values: ArrayLike) -> Tensor:
        """Multiply (rows, columns) values by the transpose."""
        return self._product(self.matrix.T, values, "values")

    def to_dense(self) -> Tensor:
        """Give the whole matrix, in the points' dtype and on their device."""
        require_memory(2 * math.prod(self.shape), "this dense basis", "use matmat")
        return torch.from_numpy(self.matrix.toarray()).to(self._like)


def gram(space: BezierSpace, odds: Floats | None = None) -> Floats:
    """Give the mean of b bᵀ over cells with these odds: by default even, for the main cells."""
    odds = np.bincount(space.main_cells).astype(float) if odds is None else odds
    total, whole = np.zeros((space.n_controls, space.n_controls)), odds.sum()
    for shape, cells in space.by_shape(np.flatnonzero(odds)):
        block = _cell_gram(shape) / whole
        for controls, weight in zip(space.controls_of(cells), odds[cells], strict=True):
            total[np.ix_(controls, controls)] += weight * block
    return total


def _cell_gram(shape: Shape) -> Floats:
    """On a d-simplex, the mean of t**k is d! k! / (|k| + d)!."""
    logs = np.array([math.lgamma(k + 1) for k in range(2 * max(shape.degrees) + shape.width + 1)])
    scales = np.log(shape.multinomials())
    total = np.add.outer(scales, scales)
    for dimension, degree in zip(shape.dimensions, shape.degrees, strict=True):
        total += logs[dimension] - logs[2 * degree + dimension]
    for exponents in shape.indices.T:
        total += logs[np.add.outer(exponents, exponents)]
    return np.asarray(np.exp(total))
