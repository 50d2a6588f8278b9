"""Candidate pools: random, quasi-random and gridded points of a space."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import torch

from bsfnum._inputs import (
    as_count,
    as_floats,
    local_generator,
    require_memory,
    require_type,
    to_numpy,
)
from bsfnum._kernels.runtime import Floats
from bsfnum.bezier.gluing import number_lattices
from bsfnum.bezier.shape import count_lattice, lattice
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Points


def odds_of_cells(space: BezierSpace, cell_weights: Any) -> Floats:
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
    cell_weights: Any = None,
) -> Points:
    """Draw n float64 points, uniformly within each cell. Sobol points spread more evenly.

    The main cells of a glued space are equally likely, whatever their volumes. `cell_weights` sets
    other odds: one number for each given cell, or a mapping from cell or face (an ID, or a tuple of
    labels) to weight, in which those left out get none.
    """
    require_type(space, BezierSpace, "space")
    n, generator = as_count(n, "n"), local_generator(seed)
    if method not in ("random", "sobol"):
        raise ValueError(f"method must be 'random' or 'sobol', not {method!r}")
    require_memory(5 * n * space.width, f"sampling {n:,} points", "lower n")
    cumulative = np.cumsum(odds_of_cells(space, cell_weights))
    axes = max(1, *(sum(shape.dimensions) + (space.n_cells > 1) for shape in space.shapes))
    if method == "random":
        draws = torch.rand(n, axes, generator=generator, dtype=torch.float64, device="cpu")
    else:
        engine = torch.quasirandom.SobolEngine(axes, scramble=True, seed=generator.initial_seed())
        draws = engine.draw(n, dtype=torch.float64)
        draws[0] = engine.shift.double() / 2**engine.MAXBIT  # torch rounds it to the default dtype
    uniform = np.minimum(to_numpy(draws), np.nextafter(1, 0))
    cells = np.searchsorted(cumulative / cumulative[-1], uniform[:, -1], side="right")
    rows = np.zeros((n, space.width))
    for kind, shape in enumerate(space.shapes):
        chosen = space.cell_shapes[cells] == kind
        # With k breaks to go, the share that is kept has density k * s**(k - 1).
        left = np.array([k for dimension in shape.dimensions for k in range(dimension, 0, -1)])
        rows[chosen, : shape.width] = shape.break_sticks(uniform[chosen, : len(left)] ** (1 / left))
    return Points(torch.from_numpy(rows), cells)


def grid(space: BezierSpace, resolution: int = 10, *, cells: Iterable[Any] | None = None) -> Points:
    """List the points whose coordinates are multiples of `1 / resolution`, in descending order.

    On a glued space it covers `cells`, by default the main ones. A point that several of them share
    is listed once, so a pool holds no experiment twice.
    """
    require_type(space, BezierSpace, "space")
    resolution = as_count(resolution, "resolution")
    if cells is not None and (isinstance(cells, str) or not isinstance(cells, Iterable)):
        raise TypeError(f"cells must be a list of cells, like [{cells!r}]")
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
        f"a grid of resolution {resolution}",
        "it is too large, so lower the resolution or use sample",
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
