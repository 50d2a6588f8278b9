"""Split a cell of a Bézier model in two, without changing the function."""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from bsfnum._support.arrays import Floats
from bsfnum._support.checks import as_count, require_type
from bsfnum._support.tensors import to_numpy
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.region import Region
from bsfnum.bezier.shape import Shape
from bsfnum.bezier.space import BezierSpace
from bsfnum.bezier.subdivision import move_vertex
from bsfnum.points import Points, PointsLike, Samples, unpack
from bsfnum.typing import CellLike


def _require_fraction(fraction: float) -> None:
    if not 0 < fraction < 1:
        raise ValueError(f"fraction must lie strictly between 0 and 1, not {fraction!r}")


@dataclass(frozen=True)
class EdgeSplit:
    """Cut one edge, at `fraction` of the way from its vertex `i` to its vertex `j`.

    On a product of simplices, those are vertices of the simplex numbered `factor`.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace
        >>> from bsfnum.splitting import EdgeSplit, subdivide
        >>> line = BezierModel(BezierSpace.simplex(1, 1), [0, 8])
        >>> subdivide(line, policy=EdgeSplit(0, 1, fraction=0.25)).models[0].coefficients.tolist()
        [[0.0], [2.0]]
    """

    i: int
    j: int
    fraction: float = 0.5
    factor: int = 0

    def __post_init__(self) -> None:
        for name in "i", "j", "factor":
            as_count(getattr(self, name), name, minimum=0)
        if self.i == self.j:
            raise ValueError(f"an edge needs two vertices, but i and j are both {self.i}")
        _require_fraction(self.fraction)

    def ends(self, dimensions: tuple[int, ...]) -> tuple[int, int]:
        """Give the coordinates of i and j in a cell's rows."""
        if self.factor >= len(dimensions) or max(self.i, self.j) > dimensions[self.factor]:
            raise ValueError(f"{self} is not an edge of a cell of dimensions {dimensions}")
        start = sum(dimensions[: self.factor]) + self.factor
        return start + self.i, start + self.j


@dataclass(frozen=True)
class LongestEdge:
    """Cut the edge whose ends are farthest apart in the model's outputs, at `fraction` along it.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace
        >>> from bsfnum.splitting import LongestEdge, subdivide
        >>> plane = BezierModel(BezierSpace.simplex(2, 1), [0, 1, 8])
        >>> subdivide(plane, policy=LongestEdge()).maps[0].split
        EdgeSplit(i=0, j=2, fraction=0.5, factor=0)
    """

    fraction: float = 0.5

    def __post_init__(self) -> None:
        _require_fraction(self.fraction)


@dataclass(frozen=True)
class ResidualSplit:
    """Cut where the two parts' mean squared errors on `samples` have the least sum.

    Every edge is tried at the multiples of one over `resolution`. The parts are not refitted.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace, Samples
        >>> from bsfnum.splitting import ResidualSplit, subdivide
        >>> zero = BezierModel(BezierSpace.simplex(1, 1), [0, 0])
        >>> samples = Samples([[1, 0], [0.6, 0.4], [0.4, 0.6], [0, 1]], [1, 0, 0, 0])
        >>> subdivide(zero, policy=ResidualSplit(samples, resolution=4)).maps[0].split.fraction
        0.75
    """

    samples: Samples
    resolution: int = 10

    def __post_init__(self) -> None:
        require_type(self.samples, Samples, "samples")
        as_count(self.resolution, "resolution", minimum=2)


@dataclass(frozen=True)
class ParameterMap:
    """Between a part and its parent cell. Part "A" keeps vertex i, and "B" keeps vertex j."""

    parent_cell: int
    dimensions: tuple[int, ...]
    split: EdgeSplit
    part: Literal["A", "B"]
    parent_width: int

    @property
    def move(self) -> tuple[int, int, float]:
        """The coordinates of the kept and the moved vertex, and the share of the edge left."""
        (i, j), fraction = self.split.ends(self.dimensions), self.split.fraction
        return (i, j, fraction) if self.part == "A" else (j, i, 1 - fraction)

    def to_parent(self, points: PointsLike) -> Points:
        """Give the parent's coordinates of points in this part."""
        (kept, moved, share), rows = self.move, unpack(points, "points")[0]
        BezierSpace.simploid(self.dimensions, 1).validate(points)
        result = torch.nn.functional.pad(rows, (0, self.parent_width - rows.shape[1])).clone()
        result[:, kept] += (1 - share) * rows[:, moved]
        result[:, moved] = share * rows[:, moved]
        return Points(result, self.parent_cell)

    def from_parent(self, points: PointsLike) -> tuple[Points, Tensor]:
        """Give this part's coordinates of those points that lie in it, and a mask of which do."""
        (kept, moved, share), (rows, cells) = self.move, unpack(points, "points")
        if rows.shape[1] != self.parent_width:
            raise ValueError(f"points has width {rows.shape[1]}, but needs {self.parent_width}")
        result = rows[:, : sum(self.dimensions) + len(self.dimensions)].clone()
        result[:, moved] = rows[:, moved] / share
        result[:, kept] -= rows[:, moved] * ((1 - share) / share)
        rounding = 4 * torch.finfo(rows.dtype).eps / share
        inside = (cells == self.parent_cell) & (result[:, kept] >= -rounding)
        return Points(result[inside].clamp(min=0)), inside


@dataclass(frozen=True)
class SubdivisionResult:
    """The two parts, each a model of one cell, and their maps."""

    models: tuple[BezierModel, ...]
    maps: tuple[ParameterMap, ...]


def _edges(shape: Shape) -> list[tuple[int, int, int]]:
    return [
        (factor, i, j)
        for factor, dimension in enumerate(shape.dimensions)
        for i, j in itertools.combinations(range(dimension + 1), 2)
    ]


def _longest(shape: Shape, controls: Floats, fraction: float) -> EdgeSplit:
    degrees = shape.axis_degrees
    controls = controls / (np.abs(controls).max() or 1)

    def length(split: EdgeSplit) -> float:
        a, b = (
            shape.corners[shape.indices[shape.corners, k] == degrees[k]]
            for k in split.ends(shape.dimensions)
        )
        return float(np.square(controls[a] - controls[b]).sum(axis=1).max())

    return max((EdgeSplit(i, j, fraction, factor) for factor, i, j in _edges(shape)), key=length)


@torch.no_grad()
def _by_residuals(model: BezierModel, cell: int, shape: Shape, policy: ResidualSplit) -> EdgeSplit:
    samples = policy.samples.take(policy.samples.points.cell_ids == cell)
    if samples.values.shape[1] != model.n_outputs:
        raise ValueError(f"samples has {samples.values.shape[1]} output(s), unlike the model")
    errors = to_numpy((model(samples.points) - samples.values).square().mean(dim=1))
    rows, costs = to_numpy(samples.points.parameters), {}
    for (factor, i, j), k in itertools.product(_edges(shape), range(1, policy.resolution)):
        split = EdgeSplit(i, j, k / policy.resolution, factor)
        a, b = rows[:, split.ends(shape.dimensions)].T
        if 0 < (first := b <= split.fraction * (a + b)).sum() < len(rows):
            costs[split] = errors[first].mean() + errors[~first].mean()
    if not costs:
        raise ValueError(f"no cut leaves samples on both sides in cell {cell}; add samples")
    return min(costs, key=costs.__getitem__)


def _region_of_part(region: Region | None, part: ParameterMap) -> Region | None:
    """Write the parent's limits in a part's coordinates, as `to_parent` relates them."""
    if region is None:
        return None
    kept, moved, share = part.move
    matrix = region.matrix.copy()
    matrix[:, moved] = (1 - share) * matrix[:, kept] + share * matrix[:, moved]
    return Region(region.dimensions, matrix, region.ends)


def subdivide(
    model: BezierModel,
    *,
    cell: CellLike | None = None,
    policy: EdgeSplit | LongestEdge | ResidualSplit | None = None,
) -> SubdivisionResult:
    """Split one cell of a model exactly. Neighbouring cells are not split.

    Args:
        model: Its parts keep its dtype and device, and each its share of any region.
        cell: An ID or vertex labels. By default it is the first main cell.
        policy: Where to cut. By default it is the middle of the longest edge.

    Returns:
        The two parts as `models`, and their `maps`, with `to_parent` and `from_parent`.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace
        >>> from bsfnum.splitting import subdivide
        >>> parts = subdivide(BezierModel(BezierSpace.simplex(1, 2), [0, 4, 0]))
        >>> parts.models[0].coefficients.tolist()
        [[0.0], [2.0], [2.0]]
        >>> parts.maps[0].to_parent([[0, 1]]).parameters.tolist()
        [[0.5, 0.5]]
    """
    require_type(model, BezierModel, "model")
    space, policy = model.space, LongestEdge() if policy is None else policy
    cell = space.cell_id(space.main_cells[0] if cell is None else cell)
    shape = space.shapes[space.cell_shapes[cell]]
    if not any(shape.dimensions):
        raise ValueError(f"cell {cell} is a point, which has no edge to split")
    controls = to_numpy(model.coefficients.double())[space.controls_of(np.array([cell]))[0]]
    if isinstance(policy, LongestEdge):
        policy = _longest(shape, controls, policy.fraction)
    elif isinstance(policy, ResidualSplit):
        policy = _by_residuals(model, cell, shape, policy)
    elif not isinstance(policy, EdgeSplit):
        raise TypeError(f"policy must be EdgeSplit, LongestEdge or ResidualSplit, not {policy!r}")
    parts: tuple[Literal["A", "B"], ...] = "A", "B"
    maps = tuple(ParameterMap(cell, shape.dimensions, policy, p, space.width) for p in parts)
    own = BezierSpace.simploid(shape.dimensions, shape.degrees)
    models = []
    for part in maps:
        net = torch.from_numpy(move_vertex(shape, controls, *part.move)).to(model.coefficients)
        models.append(BezierModel(own, net, region=_region_of_part(model.region, part)))
    return SubdivisionResult(tuple(models), maps)
