"""A space's basis as matrices."""

import math

import numpy as np
from scipy.sparse import csr_array

from bsfnum._kernels import bernstein
from bsfnum._kernels.runtime import Floats, Ints, doubles, integers
from bsfnum.bezier.shape import Shape
from bsfnum.bezier.space import BezierSpace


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


def gram(space: BezierSpace) -> Floats:
    """Give the mean of b bᵀ over the domain, in which each main cell counts equally."""
    total = np.zeros((space.n_controls, space.n_controls))
    for shape, cells in space.by_shape(space.main_cells):
        block = _cell_gram(shape) / len(space.main_cells)
        for controls in space.controls_of(cells):
            total[np.ix_(controls, controls)] += block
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
