"""One kind of cell: a product of simplices, with a degree for each factor."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import as_count

MAX_TABLE = 50_000_000  # control points times coordinates
MAX_SCALE_BITS = 1000  # multinomial coefficients must stay within float64


def count_lattice(dimensions: Sequence[int], totals: Sequence[int]) -> int:
    """Count the rows of `lattice`, or give a huge number at once where they are past counting."""
    if any(min(pair) > 100 for pair in zip(dimensions, totals, strict=True)):
        return 1 << 200
    return math.prod(math.comb(d + total, d) for d, total in zip(dimensions, totals, strict=True))


def lattice(dimensions: Sequence[int], totals: Sequence[int]) -> Ints:
    """List the multi-indices whose factors sum to `totals`, in descending order."""
    columns, rows = [], 1
    for dimension, total in zip(dimensions, totals, strict=True):
        left = np.full(rows, total)
        for _ in range(dimension):
            parents = np.repeat(np.arange(len(left)), left + 1)
            rest = np.arange(len(parents)) - (np.cumsum(left + 1) - left - 1)[parents]
            columns.append((parents, left[parents] - rest))
            left = rest
        rows = len(left)
        columns.append((np.arange(rows), left))
    indices, ancestors = np.empty((rows, len(columns)), np.int64), np.arange(rows)
    for axis, (parents, values) in reversed(list(enumerate(columns))):
        indices[:, axis], ancestors = values[ancestors], parents[ancestors]
    return indices


def as_degrees(degree: Any, factors: int) -> tuple[int, ...]:
    """Read one degree for all factors, or one for each."""
    if np.ndim(degree) == 0:
        return (as_count(degree, "degree", minimum=0),) * factors
    degrees = tuple(as_count(each, "degree", minimum=0) for each in degree)
    if len(degrees) != factors:
        raise ValueError(f"degree has {len(degrees)} entries for {factors} simplex factor(s)")
    return degrees


@dataclass(frozen=True)
class Shape:
    """The Bernstein basis of a product of simplices. Coordinates run factor after factor."""

    dimensions: tuple[int, ...]
    degrees: tuple[int, ...]

    def __post_init__(self) -> None:
        name = f"dimensions {self.dimensions} at degrees {self.degrees}"
        if count_lattice(self.dimensions, self.degrees) * self.width > MAX_TABLE:
            raise ValueError(
                f"the space with {name} is too large for memory: control points times "
                f"coordinates may be at most {MAX_TABLE:,}; lower the degree or the dimension"
            )
        pairs = zip(self.dimensions, self.degrees, strict=True)
        if sum(degree * math.log2(max(d, 1) + 1) for d, degree in pairs) > MAX_SCALE_BITS:
            raise ValueError(f"the basis with {name} is too large for float64; lower the degree")

    @cached_property
    def width(self) -> int:
        return sum(self.dimensions) + len(self.dimensions)

    @cached_property
    def n_controls(self) -> int:
        return count_lattice(self.dimensions, self.degrees)

    @cached_property
    def factors(self) -> tuple[slice, ...]:
        """The coordinates of each factor."""
        edges = itertools.accumulate((d + 1 for d in self.dimensions), initial=0)
        return tuple(itertools.starmap(slice, itertools.pairwise(edges)))

    @cached_property
    def indices(self) -> Ints:
        """The (controls, width) multi-indices."""
        return lattice(self.dimensions, self.degrees)

    @property
    def center(self) -> Floats:
        sizes = np.add(self.dimensions, 1)
        return np.repeat(1 / sizes, sizes)

    @property
    def axis_degrees(self) -> Ints:
        """The degree of each coordinate's factor."""
        return np.repeat(self.degrees, np.add(self.dimensions, 1))

    def raised(self, axes: slice | list[int]) -> Ints:
        """Give the control points one step from each lower index, along axes of one factor."""
        # Adding one to an axis keeps the order, so row k of every column has the same parent.
        return np.stack([np.flatnonzero(axis) for axis in self.indices.T[axes]], axis=1)

    @cached_property
    def corners(self) -> Ints:
        """The control points at the vertices, with the last factor's changing fastest."""
        return np.flatnonzero(
            ((self.indices == self.axis_degrees) | (self.indices == 0)).all(axis=1)
        )

    def multinomials(self) -> Floats:
        """Give each basis function's coefficient, correctly rounded from exact integers."""
        factorials = np.array([math.factorial(k) for k in range(max(self.degrees) + 1)], object)
        below = np.ones(self.n_controls, object)
        for exponents in self.indices.T:
            rows = np.flatnonzero(exponents > 1)
            below[rows] *= factorials[exponents[rows]]
        return np.array(math.prod(factorials[list(self.degrees)]) // below, np.float64)

    def powers(self, stride: int, terms: int) -> Ints:
        """Give each function's non-zero exponents as `axis * stride + exponent`, zero-padded."""
        rows, axes = np.nonzero(self.indices)
        table = np.zeros((self.n_controls, terms), np.int64)
        table[rows, np.arange(len(rows)) - np.searchsorted(rows, rows)] = (
            axes * stride + self.indices[rows, axes]
        )
        return table

    def edges(self) -> Ints:
        """Give the (edges, 2) pairs of control points that are one step apart in one factor."""
        pairs = [np.empty((0, 2), np.int64)]
        for factor in self.factors:
            raised = self.raised(factor)
            ends = np.transpose(np.triu_indices(raised.shape[1], 1))
            pairs.append(raised[:, ends].reshape(-1, 2))
        return np.concatenate(pairs)

    def break_sticks(self, shares: Floats) -> Floats:
        """Give (rows, width) points, where each break keeps a share of what its factor has left."""
        rows, breaks = np.empty((len(shares), self.width)), iter(shares.T)
        for factor in self.factors:
            left = np.ones(len(shares))
            for axis in range(factor.start, factor.stop - 1):
                rest = left * next(breaks)
                rows[:, axis], left = left - rest, rest
            rows[:, factor.stop - 1] = left
        return rows

    def position(self, index: Iterable[Any], order: Ints) -> int:
        """Find a multi-index, flat or one tuple a factor, whose entry `order[a]` is for axis a."""
        flat = [k for part in index for k in (part if np.ndim(part) else [part])]
        flat = [as_count(k, f"each entry of control index {index}", minimum=0) for k in flat]
        if len(flat) == self.width > order.max():
            same = (self.indices == np.array(flat)[order]) | (order < 0)
            for row in np.flatnonzero(same.all(axis=1)):
                return int(row)
        degree = self.degrees[0] if len(self.degrees) == 1 else self.degrees
        raise ValueError(
            f"control index {index} is not in a cell of degree {degree}: it needs {self.width} "
            f"entries that sum to {degree}" + (", factor by factor" * (len(self.degrees) > 1))
        )
