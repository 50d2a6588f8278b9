"""Candidate pools: random, quasi-random and gridded points of a space."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import torch

from bsfnum._support.arrays import Floats
from bsfnum._support.checks import as_count, require_type
from bsfnum._support.memory import require_memory
from bsfnum._support.tensors import as_floats, local_generator, to_numpy
from bsfnum.bezier.gluing import number_lattices
from bsfnum.bezier.shape import Shape, count_lattice, lattice
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Points
from bsfnum.typing import ArrayLike, CellLike

CellWeights = ArrayLike | Mapping[Any, float]  # one for each given cell, or by cell or face

_BLOCK_ROWS = 4096  # which stay in the cache


def odds_of_cells(space: BezierSpace, cell_weights: CellWeights | None) -> Floats:
    weights = np.zeros(space.n_cells)
    if cell_weights is None:
        weights[space.main_cells] = 1
        return weights
    if isinstance(cell_weights, Mapping):
        cells = [space.cell_id(cell) for cell in cell_weights]
        values = to_numpy(as_floats(list(cell_weights.values()), "cell_weights"))
    else:
        cells, values = (
            list(range(space.n_given)),
            to_numpy(as_floats(cell_weights, "cell_weights")),
        )
    if values.shape != (len(cells),):
        raise ValueError(f"cell_weights must give one number for each of {len(cells)} cell(s)")
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ValueError("cell_weights must be finite and non-negative, and not all zero")
    np.add.at(weights, cells, values / values.max())
    return weights


def sample(
    space: BezierSpace,
    n: int,
    method: Literal["random", "sobol"] = "random",
    *,
    seed: int | None = None,
    cell_weights: CellWeights | None = None,
) -> Points:
    """Draw `n` float64 points of `space`, uniformly within each cell.

    Args:
        space: The domain. Its degree does not matter.
        n: The number of rows.
        method: "random", or "sobol" for points that spread more evenly.
        seed: Makes the draw repeatable.
        cell_weights: By default the main cells of a glued space are equally likely, whatever their
            volumes. For other odds, give one number for each given cell, or a mapping from cell or
            face (an ID, or a tuple of labels) to weight, in which those left out get none.

    Examples:
        >>> from bsfnum import BezierSpace
        >>> from bsfnum.sampling import sample
        >>> sample(BezierSpace.simplex(2, 1), 100, "sobol", seed=0).parameters.shape
        torch.Size([100, 3])
    """
    require_type(space, BezierSpace, "space")
    n, generator = as_count(n, "n"), local_generator(seed)
    if method not in ("random", "sobol"):
        raise ValueError(f"method must be 'random' or 'sobol', not {method!r}")
    require_memory(5 * n * space.width, f"sampling {n:,} points", "lower n")
    odds = (
        odds_of_cells(space, cell_weights)
        if space.n_cells > 1 or cell_weights is not None
        else None
    )
    axes = max(1, *(sum(shape.dimensions) + (space.n_cells > 1) for shape in space.shapes))
    if method == "random":
        draws = torch.rand(n, axes, generator=generator, dtype=torch.float64, device="cpu")
    else:
        engine = torch.quasirandom.SobolEngine(axes, scramble=True, seed=generator.initial_seed())
        draws = engine.draw(n, dtype=torch.float64)
        draws[0] = engine.shift.double() / 2**engine.MAXBIT  # torch rounds it to the default dtype
    uniform, cells = to_numpy(draws), np.zeros(n, np.int64)
    if odds is None:
        return Points._unchecked(_spread(space.shapes[0], uniform), cells)
    cumulative, rows = np.cumsum(odds), np.zeros((n, space.width))
    lots = np.minimum(uniform[:, -1], np.nextafter(1, 0))
    cells = np.searchsorted(cumulative / cumulative[-1], lots, side="right")
    for kind, shape in enumerate(space.shapes):
        chosen = space.cell_shapes[cells] == kind
        rows[chosen, : shape.width] = _spread(shape, uniform[chosen])
    return Points._unchecked(rows, cells)


def _spread(shape: Shape, uniform: Floats) -> Floats:
    """Map a cube onto a cell. With k breaks to go, the share kept has density k s**(k - 1)."""
    left = [k for dimension in shape.dimensions for k in range(dimension, 0, -1)]
    rows = np.empty((len(uniform), shape.width))
    for start in range(0, len(rows), _BLOCK_ROWS):
        shares = uniform[start : start + _BLOCK_ROWS, : len(left)].T.copy()
        for row, k in zip(shares, left, strict=True):
            row **= 1 / k
        rows[start : start + _BLOCK_ROWS] = shape.break_sticks(shares.T)
    return rows


def grid(
    space: BezierSpace, resolution: int = 10, *, cells: Iterable[CellLike] | None = None
) -> Points:
    """List the points of `space` whose coordinates are multiples of one over `resolution`.

    They come in descending order. On a glued space they cover `cells`, by default the main ones. A
    point that several of them share is listed once, so a pool holds no experiment twice.

    Examples:
        >>> from bsfnum import BezierSpace
        >>> from bsfnum.sampling import grid
        >>> grid(BezierSpace.simplex(1, 1), 2).parameters.tolist()
        [[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]
    """
    require_type(space, BezierSpace, "space")
    resolution = as_count(resolution, "resolution")
    job, cure = (
        f"a grid of resolution {resolution}",
        "it is too large, so lower the resolution or use sample",
    )
    if cells is not None and (isinstance(cells, str) or not isinstance(cells, Iterable)):
        raise TypeError(f"cells must be a list of cells, like [{cells!r}]")
    if space.mesh is None and cells is None:
        dimensions = space.shapes[0].dimensions
        totals = [resolution] * len(dimensions)
        require_memory(4 * space.width * count_lattice(dimensions, totals), job, cure)
        rows = lattice(dimensions, totals) / resolution
        return Points._unchecked(rows, np.zeros(len(rows), np.int64))
    ids = space.main_cells if cells is None else np.unique([space.cell_id(cell) for cell in cells])
    if not len(ids):
        raise ValueError("cells is empty; list at least one cell")
    groups = [
        (members, shape.dimensions, [resolution] * len(shape.dimensions))
        for shape, members in space.by_shape(ids)
    ]
    require_memory(
        4
        * space.width
        * sum(len(members) * count_lattice(d, totals) for members, d, totals in groups),
        job,
        cure,
    )
    points = Points.concatenate(
        space.repeat(lattice(dimensions, totals) / resolution, members)
        for members, dimensions, totals in groups
    )
    if space.mesh is None:
        return points
    shared = number_lattices([(space.mesh.stacked(m), d, totals) for m, d, totals in groups])
    first = np.unique(np.concatenate([each.ravel() for each in shared]), return_index=True)[1]
    return points.take(first)
