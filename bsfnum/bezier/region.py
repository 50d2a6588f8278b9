"""The part of a cell within which a model holds."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.optimize

from bsfnum._support.arrays import Bools, Floats, as_array
from bsfnum._support.simplex import ROW_TOLERANCE
from bsfnum.bezier.shape import Shape

_DIRECTIONS = 40  # in which vertices are sought, besides both ways along each coordinate
_ROUNDING = 1e-12
# The least tolerances that HiGHS takes.
_SOLVER_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class Region:
    """The points t of one cell for which `matrix @ t <= ends`. It may be flat, or empty.

    Each row is scaled so that its largest weight is one. Repeated rows are dropped.

    Attributes:
        dimensions: Of the cell's simplices.
    """

    def __init__(self, dimensions: Sequence[int], matrix: Floats, ends: Floats) -> None:
        self.dimensions = tuple(dimensions)
        self._cell = Shape(self.dimensions, (1,) * len(self.dimensions))
        if matrix.shape != (len(ends), self._cell.width):
            raise ValueError(
                f"a region with {len(ends)} limit(s) on {self._cell.width} coordinates cannot "
                f"have a matrix of shape {matrix.shape}"
            )
        rows = np.column_stack([matrix, ends])
        if not np.isfinite(rows).all():
            raise ValueError("the limits of a region must be finite")
        sizes = np.abs(matrix).max(axis=1, keepdims=True)
        rows = np.unique(rows / np.where(sizes > 0, sizes, 1), axis=0)
        self.matrix = rows[:, :-1]
        self.ends = rows[:, -1]

    @classmethod
    def between(cls, dimensions: Sequence[int], low: Floats, high: Floats) -> "Region":
        """Bound each coordinate. A bound of zero or one says nothing, and is left out."""
        axes = np.eye(len(low))
        raised = low > 0
        lowered = high < 1
        matrix = np.vstack([-axes[raised], axes[lowered]])
        return cls(dimensions, matrix, np.concatenate([-low[raised], high[lowered]]))

    @classmethod
    def around(cls, dimensions: Sequence[int], points: Floats) -> "Region":
        """Enclose points, by bounds on each coordinate and along each of their principal axes."""
        box = cls.between(dimensions, points.min(axis=0), points.max(axis=0))
        free = scipy.linalg.null_space(box._sums)  # the directions that stay in the cell
        offsets = (points - points.mean(axis=0)) @ free
        axes = (free @ np.linalg.eigh(offsets.T @ offsets)[1]).T
        matrix = np.vstack([axes, -axes])
        return box & cls(dimensions, matrix, (points @ matrix.T).max(axis=0))

    def __and__(self, other: "Region") -> "Region":
        matrix = np.vstack([self.matrix, other.matrix])
        return Region(self.dimensions, matrix, np.concatenate([self.ends, other.ends]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Region) and self.description() == other.description()

    def __repr__(self) -> str:
        return f"<Region of {len(self.ends)} linear limit(s)>"

    def description(self) -> dict[str, Any]:
        """Give JSON values, which `from_description` reads."""
        return {
            "dimensions": list(self.dimensions),
            "matrix": self.matrix.tolist(),
            "ends": self.ends.tolist(),
        }

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Region":
        dimensions = description["dimensions"]
        width = sum(dimensions) + len(dimensions)
        matrix = np.array(description["matrix"], np.float64).reshape(-1, width)
        return cls(dimensions, matrix, np.array(description["ends"], np.float64))

    def excess(self, points: Floats) -> Floats:
        """Give by how much each of (..., width) points passes each limit."""
        return np.asarray(points @ self.matrix.T - self.ends)

    def contains(self, points: object) -> Bools:
        """Mark which of `Points`, or of plain (rows, width) coordinates, lie within, to 1e-6."""
        rows = as_array(getattr(points, "parameters", points), "points").astype(np.float64)
        if rows.ndim != 2 or rows.shape[1] != self._cell.width:
            raise ValueError(f"points must have shape (rows, {self._cell.width}), not {rows.shape}")
        return np.asarray((self.excess(rows) <= ROW_TOLERANCE).all(axis=1))

    @property
    def _sums(self) -> Floats:
        """The (simplices, width) matrix that adds up each simplex's coordinates."""
        return np.repeat(np.eye(len(self.dimensions)), np.add(self.dimensions, 1), axis=1)

    def _lowest(self, direction: Floats) -> Floats | None:
        """Give a vertex at which `direction @ t` is least, or None if the region is empty."""
        found = scipy.optimize.linprog(
            direction,
            A_ub=self.matrix,
            b_ub=self.ends,
            A_eq=self._sums,
            b_eq=np.ones(len(self.dimensions)),
            method="highs-ds",
            options=_SOLVER_OPTIONS,
        )
        return None if found.x is None else np.asarray(found.x.clip(min=0))

    @cached_property
    def vertices(self) -> Floats:
        """Some vertices, which reach both ends of every coordinate. An empty region has none."""
        axes = np.eye(self._cell.width)
        extremes = [self._lowest(direction) for direction in np.vstack([axes, -axes])]
        found = [each for each in extremes if each is not None]
        if not found:
            return np.empty((0, len(axes)))
        widths = np.ptp(found, axis=0).clip(min=ROW_TOLERANCE)
        directions = np.random.default_rng(0).normal(size=(_DIRECTIONS, len(axes))) / widths
        others = [self._lowest(direction) for direction in directions]
        rows = np.array(found + [each for each in others if each is not None])
        return np.asarray(rows[np.unique(rows.round(12), axis=0, return_index=True)[1]])

    @property
    def is_empty(self) -> bool:
        return not len(self.vertices)

    def sample(self, count: int, seed: int = 0) -> Floats:
        """Draw points that reach the vertices, the faces and the middle. They are not uniform.

        Each is a random blend of a few vertices, so a thin or flat region is no harder.
        """
        if self.is_empty:
            raise ValueError("the model's region is empty; set model.region = None to ignore it")
        random = np.random.default_rng(seed)
        most = sum(self.dimensions) + 2
        sizes = random.integers(1, most + 1, size=(count, 1))
        weights = random.exponential(size=(count, most))
        weights[np.arange(most) > sizes] = 0
        weights /= weights.sum(axis=1, keepdims=True)
        chosen = random.integers(len(self.vertices), size=(count, most))
        rows = np.zeros((count, self._cell.width))
        for shares, vertices in zip(weights.T, chosen.T, strict=True):
            rows += shares[:, None] * self.vertices[vertices]
        return rows

    def fold_in(self, points: Floats) -> Floats:
        """Map a mesh of the whole cell onto the region, for drawing.

        The cell shrinks to the least one that holds the region. What still lies outside moves
        straight towards the middle, as far as the boundary.
        """
        low = self.vertices.min(axis=0)
        room = (1 - self._sums @ low) @ self._sums
        middle = self.vertices.mean(axis=0)
        offsets = low + room * points - middle
        approach = (offsets @ self.matrix.T).clip(min=_ROUNDING)
        gaps = (-self.excess(middle)).clip(min=_ROUNDING)
        shares = (gaps / approach).min(axis=1, initial=1)
        return np.asarray(middle + shares[:, None] * offsets)


def intersection(*regions: Region | None) -> Region | None:
    """Give the region that all share. None stands for the whole cell, here and in the result."""
    common = None
    for region in regions:
        if region is not None and len(region.ends):
            common = region if common is None else common & region
    return common
