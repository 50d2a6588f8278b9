"""Convert between Cartesian positions and the points of a glued space."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import require_type
from bsfnum._support.tensors import as_rows, require_finite, to_numpy
from bsfnum.bezier.evaluation import evaluate
from bsfnum.bezier.gluing import Mesh
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Points, PointsLike
from bsfnum.typing import ArrayLike

Vertices = ArrayLike | Mapping[Any, ArrayLike]  # positions, by row or by label

_INSIDE = 1e-12  # a cell holds a position if no barycentric coordinate is below minus this
_NEAR = 1e-6  # failing that, the best cell is accepted within this
_BLOCK_VALUES = 1 << 20


def _corners(space: BezierSpace, vertices: Vertices) -> tuple[Mesh, Tensor]:
    """Give the mesh, and the position of each of its labels."""
    require_type(space, BezierSpace, "space")
    if space.mesh is None:
        raise ValueError(f"{space} has no vertex labels; build it with BezierSpace.glued")
    labels = space.mesh.labels.tolist()
    if isinstance(vertices, Mapping):
        if missing := [label for label in labels if label not in vertices]:
            raise ValueError(f"vertices has no position for the label {missing[0]!r}")
        corners = as_rows([vertices[label] for label in labels], "vertices")
    else:
        table = as_rows(vertices, "vertices")
        if isinstance(labels[0], str) or labels[0] < 0 or labels[-1] >= len(table):
            raise ValueError(
                f"the labels {labels[0]!r} to {labels[-1]!r} are not all rows of the {len(table)} "
                "vertices; pass more rows, or a mapping from label to position"
            )
        corners = table[labels]
    require_finite(corners, "vertices")
    return space.mesh, corners.double()


def to_cartesian(space: BezierSpace, vertices: Vertices, points: PointsLike) -> Tensor:
    """Give the (rows, axes) positions of `points` of a glued `space`, such as picks to observe.

    `vertices` is an array with one row for each integer label, or a mapping from label to position.

    Examples:
        >>> from bsfnum import BezierSpace, Points
        >>> from bsfnum.geometry import to_cartesian
        >>> space = BezierSpace.glued([[0, 1], [1, 2]], degree=2)
        >>> to_cartesian(space, [[0], [10], [30]], Points([[0.5, 0.5]], cell_ids=1)).tolist()
        [[20.0]]
    """
    mesh, corners = _corners(space, vertices)
    linear = space.with_degree(1)
    # At degree one, a cell's control points are its vertices, in the same order.
    order = np.empty(linear.n_controls, np.int64)
    order[linear.controls] = mesh.vertices
    return evaluate(linear, corners[order][None], points).squeeze(0)


def locate(space: BezierSpace, vertices: Vertices, positions: ArrayLike) -> Points:
    """Turn (rows, axes) Cartesian `positions` in a triangulation into `Points` of a glued `space`.

    The main cells must be simplices that fill the positions' dimension. `vertices` is as for
    `to_cartesian`. A position outside every cell is refused.

    Examples:
        >>> from bsfnum import BezierSpace
        >>> from bsfnum.geometry import locate
        >>> space = BezierSpace.glued([[0, 1], [1, 2]], degree=2)
        >>> locate(space, [[0], [10], [30]], [[25], [5]]).cell_ids
        tensor([1, 0])
    """
    mesh, corners = _corners(space, vertices)
    table = as_rows(positions, "positions")
    require_finite(table, "positions")
    axes, cells = corners.shape[1], space.main_cells
    table = table if len(table) else table.reshape(0, axes)
    if table.shape[1] != axes:
        raise ValueError(f"positions has width {table.shape[1]}, but vertices has width {axes}")
    if {space.shapes[kind].dimensions for kind in np.unique(space.cell_shapes[cells])} != {(axes,)}:
        raise ValueError(f"locating {axes}-D positions needs cells that are all {axes}-simplices")
    simplices = to_numpy(corners)[mesh.stacked(cells)]
    # Axes may have different units, so measure each in typical cell extents.
    origin, unit = simplices[0, 0], np.median(np.ptp(simplices, axis=1), axis=0)
    unit[unit == 0] = 1
    simplices, targets = (simplices - origin) / unit, (to_numpy(table.double()) - origin) / unit
    edges = simplices[:, 1:] - simplices[:, :1]
    solid = np.linalg.matrix_rank(edges) == axes  # Delaunay leaves flat cells in gridded data
    if not solid.any():
        raise ValueError("every cell is flat at these vertices; check their positions")
    targets = np.clip(targets, -1e100, 1e100)  # still outside, and safe to square
    found, rows = _search(simplices[solid], np.linalg.inv(edges[solid]), targets)
    rows = np.maximum(rows, 0)
    rows = np.pad(rows / rows.sum(axis=1, keepdims=True), ((0, 0), (0, space.width - axes - 1)))
    return Points(torch.from_numpy(rows).to(table.device), cells[solid][found])


def _search(simplices: Floats, inverses: Floats, targets: Floats) -> tuple[Ints, Floats]:
    """Try each target's nearest cells, more at each pass, until one holds it."""
    tree, axes = KDTree(simplices.mean(axis=1)), targets.shape[1]
    found, rows = np.zeros(len(targets), np.int64), np.zeros((len(targets), axes + 1))

    def attempt(pending: Ints, tries: int) -> None:
        tries = min(tries, len(simplices))
        step = max(1, _BLOCK_VALUES // (tries * axes * axes))
        for start in range(0, len(pending), step):
            part = pending[start : start + step]
            near = tree.query(targets[part], tries)[1].reshape(len(part), tries)
            offsets = targets[part, None] - simplices[near, 0]
            tail = np.einsum("rca,rcab->rcb", offsets, inverses[near])
            options = np.concatenate([1 - tail.sum(axis=2, keepdims=True), tail], axis=2)
            best = np.arange(len(part)), options.min(axis=2).argmax(axis=1)
            found[part], rows[part] = near[best], options[best]
            depth = rows[part].min(axis=1)
            if tries < len(simplices):
                attempt(part[depth < -_INSIDE], 4 * tries)
            elif (depth < -_NEAR).any():
                raise ValueError(
                    f"positions row {part[depth < -_NEAR][0]} lies outside the triangulation; "
                    "drop it, or extend the mesh"
                )

    attempt(np.arange(len(targets)), 2)
    return found, rows
