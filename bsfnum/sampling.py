"""Candidate pools: random, quasi-random and gridded points of a space."""

from typing import Literal

import numpy as np
import torch

from bsfnum._inputs import as_count, local_generator, require_memory, require_type, to_numpy
from bsfnum._kernels.runtime import Floats
from bsfnum.bezier.shape import Shape, count_lattice, lattice
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Points


def _from_unit_cube(shape: Shape, uniform: Floats) -> Floats:
    """Map the cube onto a cell by stick-breaking, which keeps volume and so Sobol's evenness."""
    rows, shares = np.empty((len(uniform), shape.width)), iter(uniform.T)
    for factor in shape.factors:
        left = np.ones(len(uniform))
        for axis in range(factor.start, factor.stop - 1):
            rest = left * next(shares) ** (1 / (factor.stop - 1 - axis))
            rows[:, axis], left = left - rest, rest
        rows[:, factor.stop - 1] = left
    return rows


def sample(
    space: BezierSpace,
    n: int,
    method: Literal["random", "sobol"] = "random",
    *,
    seed: int | None = None,
) -> Points:
    """Draw n float64 points uniformly. Scrambled Sobol points cover the space more evenly."""
    require_type(space, BezierSpace, "space")
    n, generator = as_count(n, "n"), local_generator(seed)
    if method not in ("random", "sobol"):
        raise ValueError(f"method must be 'random' or 'sobol', not {method!r}")
    require_memory(3 * n * space.width, f"sampling {n:,} points", "lower n")
    shape = space.shapes[0]
    axes = max(1, sum(shape.dimensions))
    if method == "random":
        uniform = torch.rand(n, axes, generator=generator, dtype=torch.float64, device="cpu")
    else:
        engine = torch.quasirandom.SobolEngine(axes, scramble=True, seed=generator.initial_seed())
        uniform = engine.draw(n, dtype=torch.float64)
    return Points(torch.from_numpy(_from_unit_cube(shape, to_numpy(uniform))))


def grid(space: BezierSpace, resolution: int = 10) -> Points:
    """List the points whose coordinates are multiples of `1 / resolution`, in descending order."""
    require_type(space, BezierSpace, "space")
    resolution = as_count(resolution, "resolution")
    shape = space.shapes[0]
    totals = [resolution] * len(shape.dimensions)
    require_memory(
        4 * space.width * count_lattice(shape.dimensions, totals),
        f"a grid of resolution {resolution}",
        "it is too large, so lower the resolution or use sample",
    )
    return Points(torch.from_numpy(lattice(shape.dimensions, totals) / resolution))
