"""A Bézier space in the terms of `gp`.

A site is a point's coordinates on one cell, or its sparse basis row on glued cells.
"""

from torch import Tensor

from bsfnum._support.arrays import Floats, Ints
from bsfnum.bezier.basis import sparse_design
from bsfnum.bezier.constraints import QuadraticPenalty
from bsfnum.bezier.smooth.projection import smooth_space
from bsfnum.bezier.space import BezierSpace
from bsfnum.gp import Block, Kind, Layout, Sites


def layout_of(space: BezierSpace, region: Floats | None = None) -> Layout:
    """Describe the space's sites. On one cell, lengths are relative to the points of `region`."""
    if space.mesh is not None:
        edges = QuadraticPenalty(smoothness=1).smoothness_rows(space)
        return Layout([Block(Kind.SHARES, space.n_controls)], edges=edges)
    return Layout([Block(Kind.SHARES, each + 1) for each in space.shapes[0].dimensions], region)


def as_sites(space: BezierSpace, points: Floats, cells: Ints) -> Sites:
    return points if space.mesh is None else sparse_design(space, points, cells)


def default_space(
    parameters: Tensor, cell_ids: Tensor, space: BezierSpace | None, name: str
) -> BezierSpace:
    """Check that `space` can bear a smooth prior, or give the simplex of the points' width."""
    if space is None:
        if not len(parameters):
            raise ValueError(f"{name} is empty")
        if cell_ids.any():
            raise ValueError(f"{name} lies in several cells; pass their BezierSpace as space=")
        space = BezierSpace.simplex(parameters.shape[1] - 1, degree=1)
    return smooth_space(space)
