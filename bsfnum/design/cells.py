"""Where designs meet `Points`: the cells of a Bézier space, as the only factor of a design.

This is the one module of the folder that loads torch, so the others import it on first use.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.tensors import to_numpy
from bsfnum.bezier.basis import sparse_design
from bsfnum.bezier.smooth import as_sites, default_space, layout_of, smooth_space
from bsfnum.bezier.space import BezierSpace
from bsfnum.design.amounts import checked_amounts, equal_parts, fractions, making_way
from bsfnum.design.catalogue import HAS_A_SPACE
from bsfnum.design.factor import Factor, Where
from bsfnum.gp import Layout, Sites
from bsfnum.points import Points, unpack
from bsfnum.sampling import sample
from bsfnum.tables.table import Column
from bsfnum.typing import ArrayLike


def coordinates(points: Points) -> Floats:
    """Give a float64 copy of the points' (rows, columns) parameters."""
    return to_numpy(points.parameters).astype(np.float64)


def cell_settings(space: BezierSpace, points: Points) -> Floats:
    """Check points of a space, and give their coordinates, after the cell if there are several."""
    space.validate(points)
    rows = coordinates(points).reshape(-1, space.width)
    if space.n_cells == 1:
        return rows
    return np.column_stack([to_numpy(points.cell_ids), rows])


@dataclass(frozen=True)
class Cells(Factor):
    """Its columns are `cell`, if there are several, and then the coordinates `t0`, `t1`..."""

    space: BezierSpace
    is_blend = True

    def __post_init__(self) -> None:
        names = tuple(f"t{axis}" for axis in range(smooth_space(self.space).width))
        self._set(names=("cell",) * (self.space.n_cells > 1) + names)

    @property
    def cell_space(self) -> BezierSpace:
        return self.space

    def own_layout(self) -> Layout:
        return layout_of(self.space)

    def settings(self, points: Points) -> Floats:
        return cell_settings(self.space, points)

    def cell_ids(self, settings: Floats) -> Ints:
        return np.array(settings[:, : -self.space.width].sum(axis=1), np.int64)

    def _factors(self, settings: Floats) -> Iterator[tuple[Ints, slice]]:
        """Give the rows and columns of each set of coordinates that sums to one."""
        kinds = self.space.cell_shapes[self.cell_ids(settings)]
        for kind, shape in enumerate(self.space.shapes):
            rows = np.flatnonzero(kinds == kind)
            yield from ((rows, factor) for factor in shape.factors)

    def checked(self, settings: Floats, where: Where) -> Floats:
        count, ids = self.space.n_cells, settings[:, : -self.space.width]
        if (wrong := ~np.isin(ids, np.arange(count))).any():
            raise ValueError(
                f"{where(int(wrong.argmax()))} has no cell from 0 to {count - 1}; correct or drop "
                "that row"
            )
        filled, told = np.nan_to_num(settings), settings[:, -self.space.width :]
        points = filled[:, -self.space.width :]
        for rows, factor in self._factors(settings):
            named = [where(row) for row in rows.tolist()]
            points[rows, factor] = checked_amounts(told[rows, factor], 1, named.__getitem__)
        self.space.validate(Points(self.to_points(filled), self.cell_ids(filled)))
        return filled

    def to_points(self, settings: Floats) -> Floats:
        points = settings[:, -self.space.width :].copy()
        for rows, factor in self._factors(settings):
            points[rows, factor] = fractions(points[rows, factor], 1)
        return points

    def cells(self, settings: Floats) -> list[Column]:
        columns = [self.cell_ids(settings), *settings[:, -self.space.width :].T.copy()]
        return columns[-len(self.names) :]

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        return self.settings(sample(self.space, count, "sobol", seed=int(random.integers(2**62))))

    def neighbours(self, settings: Floats, reach: Floats, random: np.random.Generator) -> Floats:
        moved = settings.copy()
        points = moved[:, -self.space.width :]
        for rows, factor in self._factors(settings):
            giver, taker = random.integers(factor.start, factor.stop, size=(2, len(rows)))
            amounts = np.minimum(
                reach[rows] * np.abs(random.normal(size=len(rows))), points[rows, giver]
            )
            points[rows, giver] -= amounts
            points[rows, taker] += amounts
        return moved

    def with_column(self, settings: Floats, column: int, values: Floats) -> Floats:
        if self.space.n_cells > 1:
            raise ValueError("the coordinates of glued cells are no factors, and have no effects")
        [own] = [each for each in self.space.shapes[0].factors if each.start <= column < each.stop]
        moved = settings.copy()
        moved[:, own] = making_way(settings[:, own], column - own.start, values)
        return moved

    def landmarks(self, settings: Floats, random: np.random.Generator) -> Floats:
        marks = settings.copy()
        points = marks[:, -self.space.width :]
        for rows, factor in self._factors(settings):
            points[rows, factor] = equal_parts(np.ones_like(points[rows, factor]), random)
        return marks

    def features(self, settings: Floats) -> Sites:
        return as_sites(self.space, self.to_points(settings), self.cell_ids(settings))

    def keys(self, settings: Floats) -> Floats:
        points = self.to_points(settings)
        if self.space.mesh is None:
            return points
        linear, positions = self._vertices
        return np.asarray(sparse_design(linear, points, self.cell_ids(settings)) @ positions)

    @cached_property
    def _vertices(self) -> tuple[BezierSpace, Floats]:
        """The vertices, in general position, which give a shared face the same keys in any cell."""
        linear = self.space.with_degree(1)
        return linear, np.random.default_rng(0).random((linear.n_controls, 2 * linear.width + 2))

    def deviations(self, settings: Floats, planned: Floats) -> Floats:
        return np.abs(settings - planned)

    def holding(self, values: Mapping[str, float]) -> "Cells":
        raise ValueError("a BezierSpace has no factors to hold; use a Mixture or a catalogue")

    def replacing(self, old: "Cells") -> "Cells":
        if self.space.with_degree(1) != old.space.with_degree(1):
            raise ValueError(f"the runs so far lie in the cells of {old.space}, not {self.space}")
        return self

    def description(self) -> dict[str, Any]:
        return self.space.description()

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Cells":
        return cls(BezierSpace.from_description(description))


def read_domain(domain: object, space: BezierSpace | None) -> tuple[Cells, Floats | None]:
    """Give the factor of a `BezierSpace`, or the factor and settings of a catalogue of points."""
    if isinstance(domain, BezierSpace):
        if space is not None:
            raise ValueError(HAS_A_SPACE)
        return Cells(domain), None
    if isinstance(domain, str) or not (isinstance(domain, Points) or np.iterable(domain)):
        raise TypeError(
            "domain must be a Design, a Mixture, a BezierSpace or a catalogue, not "
            f"{type(domain).__name__}; to open a file, use Campaign.load(path)"
        )
    if isinstance(domain, list | tuple) and any(isinstance(each, Factor) for each in domain):
        raise TypeError("domain is a list of factors; pass Design(*factors)")
    listed = cast("Points | ArrayLike", domain)
    parameters, cell_ids = unpack(listed, "the catalogue")
    cells = Cells(default_space(parameters, cell_ids, space, "the catalogue"))
    cells.space.validate(listed, "the catalogue")
    if not len(parameters):
        raise ValueError("the catalogue is empty")
    return cells, cells.settings(Points(parameters, cell_ids))
