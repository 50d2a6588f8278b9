"""The Bernstein basis, and Bézier predictions whose bits do not depend on the batch.

Rows go through in blocks, one row a lane. Each prediction is one chain of fused multiply-adds in
control-point order, so it is the same in any batch, in any committee and on any processor that
fuses them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsfnum._kernels.runtime import doubles, in_slices, inlined, integers, kernel, subroutine
from bsfnum._kernels.simd import LANES, fma, lane, load, round_to_float32, splat, store, total
from bsfnum._support.arrays import Floats, Ints


class Tables(NamedTuple):
    """A space, flattened. Each basis function is a scale times a few powers of coordinates.

    Power 0 is the constant one, and power `axis * degree + e` is coordinate `axis` raised to e.
    """

    powers: Ints  # (functions, terms): the powers that each function multiplies
    scales: Floats  # (functions,): multinomial coefficients
    first: Ints  # (cells,): each cell's first function; cells of one shape share theirs
    offsets: Ints  # (cells + 1,): each cell's run in `controls`
    controls: Ints  # the control point of each function of each cell
    degree: int  # the highest power of any coordinate
    largest: int  # the most functions in any cell


class Scratch(NamedTuple):
    """Working memory for one block of rows, `LANES` values to an entry."""

    powers: Floats
    basis: Floats
    values: Floats


def scratch_for(tables: Tables, width: int, columns: int) -> Scratch:
    powers = np.empty((width * max(tables.degree, 1) + 1) * LANES)
    powers.fill(1)
    return Scratch(powers, np.empty(tables.largest * LANES), np.empty(columns * LANES))


@subroutine
def block_basis(tables: Tables, points: Floats, cells: Ints, start: int, work: Scratch) -> int:
    """Fill `work.basis` for the rows from `start` that share its cell; return how many."""
    cell, count = cells[start], 1
    while count < LANES and start + count < len(cells) and cells[start + count] == cell:
        count += 1
    powers, width = work.powers, points.shape[1]
    for row in range(count):
        for axis in range(width):
            powers[(axis * tables.degree + 1) * LANES + row] = points[start + row, axis]
    for axis in range(width):
        at = axis * tables.degree
        power = coordinate = load(powers, (at + 1) * LANES)
        for exponent in range(2, tables.degree + 1):
            power = power * coordinate
            store(powers, (at + exponent) * LANES, power)
    for local in range(tables.offsets[cell + 1] - tables.offsets[cell]):
        function = tables.first[cell] + local
        product = splat(tables.scales[function])
        for term in range(tables.powers.shape[1]):
            product = product * load(powers, tables.powers[function, term] * LANES)
        store(work.basis, local * LANES, product)
    return count


@subroutine
def block_values(tables: Tables, cell: int, columns: Floats, single: bool, work: Scratch) -> None:
    """Multiply `work.basis` by each row of `columns`, (columns, controls), into `work.values`."""
    controls = tables.controls[tables.offsets[cell] : tables.offsets[cell + 1]]
    # Two columns at a time keep enough sums in flight to fill the multiply-add units.
    for left in range(0, len(columns), 2):
        right = min(left + 1, len(columns) - 1)
        a = b = splat(0.0)
        for local in range(len(controls)):
            control = np.uint64(controls[local])
            basis = load(work.basis, local * LANES)
            a = fma(basis, splat(columns[left, control]), a)
            b = fma(basis, splat(columns[right, control]), b)
        if single:
            a, b = round_to_float32(a), round_to_float32(b)
        store(work.values, left * LANES, a)
        store(work.values, right * LANES, b)


@inlined
def _unpack(values: Floats, count: int, target: Floats) -> None:
    for row in range(count):
        target[row] = values[row]


@kernel
def _predict(
    tables: Tables, points: Floats, cells: Ints, columns: Floats, work: Scratch, out: Floats
) -> None:
    members, _, outputs = out.shape
    start = 0
    while start < len(points):
        count = block_basis(tables, points, cells, start, work)
        block_values(tables, cells[start], columns, False, work)
        for output in range(outputs):
            for member in range(members):
                values = work.values[(output * members + member) * LANES :]
                _unpack(values, count, out[member, start:, output])
        start += count


@kernel
def _basis(tables: Tables, points: Floats, cells: Ints, work: Scratch, out: Floats) -> None:
    start = 0
    while start < len(points):
        count = block_basis(tables, points, cells, start, work)
        for local in range(tables.offsets[cells[start] + 1] - tables.offsets[cells[start]]):
            _unpack(work.basis[local * LANES :], count, out[local, start:])
        start += count


def as_columns(coefficients: NDArray[Any]) -> Floats:
    """Lay (members, controls, outputs) out as one row a column, members innermost."""
    return doubles(coefficients.transpose(2, 0, 1).reshape(-1, coefficients.shape[1]))


def in_cell_order(
    work: Callable[[Any, Floats, Ints], None],
    tables: Tables,
    points: NDArray[Any],
    cells: Ints,
    columns: int,
    threads: int,
) -> None:
    """Call `work(rows, points, cells)` on slices, each sorted by cell so that blocks are full."""

    def run(part: slice) -> None:
        rows: slice | Ints = part
        if len(tables.first) > 1:
            rows = part.start + np.argsort(cells[part])
        work(rows, doubles(points[rows]), integers(cells[rows]))

    in_slices(run, len(points), tables.largest * (columns + tables.powers.shape[1]), threads)


def predict(
    tables: Tables, points: NDArray[Any], cells: Ints, coefficients: NDArray[Any], threads: int
) -> NDArray[Any]:
    """Evaluate (members, controls, outputs) coefficients; give (members, rows, outputs).

    The arithmetic is float64, rounded once to float32 if both inputs are float32.
    """
    members, _, outputs = coefficients.shape
    columns = as_columns(coefficients)
    out = np.empty((members, len(points), outputs), np.result_type(points, coefficients))

    def work(rows: Any, points: Floats, cells: Ints) -> None:
        values = np.empty((members, len(points), outputs))
        scratch = scratch_for(tables, points.shape[1], len(columns))
        _predict(tables, points, cells, columns, scratch, values)
        out[:, rows] = values

    in_cell_order(work, tables, points, cells, 16 * len(columns), threads)
    return out


def local_basis(tables: Tables, points: Floats, cells: Ints) -> Floats:
    """Evaluate each row's own cell's functions: (rows, tables.largest), zero-padded."""
    out = np.zeros((tables.largest, len(points)))
    _basis(tables, points, cells, scratch_for(tables, points.shape[1], 0), out)
    return out.T


@kernel
def _pull_back(
    tables: Tables,
    points: Floats,
    cells: Ints,
    columns: Floats,
    gradient: Floats,
    work: Scratch,
    slopes: Floats,
    to_columns: Floats,
    to_points: Floats,
) -> None:
    """Add the gradient's products with the basis to `to_columns`, and set `to_points`.

    Either may be empty. `slopes` is scratch, and gathers the gradient by each power.
    """
    start, terms, degree = 0, tables.powers.shape[1], tables.degree
    while start < len(points):
        count, cell = block_basis(tables, points, cells, start, work), cells[start]
        for column in range(len(columns)):
            for row in range(LANES):
                work.values[column * LANES + row] = (
                    gradient[start + row, column] if row < count else 0
                )
        for at in range(0, len(slopes), LANES):
            store(slopes, at, splat(0.0))
        for local in range(tables.offsets[cell + 1] - tables.offsets[cell]):
            control, function = (
                tables.controls[tables.offsets[cell] + local],
                tables.first[cell] + local,
            )
            basis, weight = load(work.basis, local * LANES), splat(0.0)
            for column in range(len(columns)):
                pulled = load(work.values, column * LANES)
                weight = fma(pulled, splat(columns[column, control]), weight)
                if len(to_columns):
                    to_columns[column, control] += total(pulled * basis)
            for term in range(terms if len(to_points) else 0):
                others = weight * splat(tables.scales[function])
                for other in range(terms):
                    if other != term:
                        others = others * load(work.powers, tables.powers[function, other] * LANES)
                at = tables.powers[function, term] * LANES
                store(slopes, at, load(slopes, at) + others)
        for axis in range(to_points.shape[1] if len(to_points) else 0):
            at = axis * degree * LANES
            slope = load(slopes, at + LANES)
            for exponent in range(1, degree):
                lower = load(work.powers, at + exponent * LANES) * splat(exponent + 1.0)
                slope = fma(lower, load(slopes, at + (exponent + 1) * LANES), slope)
            for row in range(count):
                to_points[start + row, axis] = lane(slope, row)
        start += count


def pull_back(
    tables: Tables,
    points: NDArray[Any],
    cells: Ints,
    coefficients: NDArray[Any],
    gradient: NDArray[Any],
    wanted: tuple[bool, bool],
) -> tuple[Floats, Floats]:
    """Turn a gradient by `predict`'s result into those `wanted`: by points, and by coefficients."""
    (members, controls, _), columns = coefficients.shape, as_columns(coefficients)
    flat = gradient.transpose(1, 2, 0).reshape(len(points), len(columns))
    to_points = np.empty((len(points) * wanted[0], points.shape[1]))
    to_columns = np.zeros((len(columns) * wanted[1], controls))

    def work(rows: Any, points: Floats, cells: Ints) -> None:
        scratch = scratch_for(tables, points.shape[1], len(columns))
        slopes, own = (
            np.empty(len(scratch.powers)),
            np.empty((len(points) * wanted[0], points.shape[1])),
        )
        _pull_back(
            tables, points, cells, columns, doubles(flat[rows]), scratch, slopes, to_columns, own
        )
        if wanted[0]:
            to_points[rows] = own

    in_cell_order(work, tables, points, cells, 16 * len(columns), threads=1)
    return to_points, to_columns.reshape(-1, members, controls).transpose(1, 2, 0)
