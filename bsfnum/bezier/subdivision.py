"""De Casteljau's algorithm on one edge of a cell."""

import functools

from bsfnum._support.arrays import Floats, Ints
from bsfnum.bezier.shape import Shape


@functools.lru_cache(maxsize=256)
def _steps(shape: Shape, kept: int, moved: int) -> list[tuple[Ints, Ints]]:
    """Give, for each level, the rows that change and those one step from `moved` towards `kept`."""
    depth = shape.indices[:, moved]
    nearer, rows = shape.raised([kept, moved]).T
    return [(rows[depth[rows] > k], nearer[depth[rows] > k]) for k in range(depth.max())]


def move_vertex(shape: Shape, controls: Floats, kept: int, moved: int, share: float) -> Floats:
    """Give the (controls, ...) of the part whose vertex `moved` lies that share of the way from
    `kept`. Both are coordinates of one factor."""
    result = controls.copy()
    for rows, nearer in _steps(shape, kept, moved):
        result[rows] = (1 - share) * result[nearer] + share * result[rows]
    return result
