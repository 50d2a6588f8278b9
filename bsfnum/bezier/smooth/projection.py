"""Write functions on one cell in the Bernstein basis, by least squares at fixed nodes."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.special
import torch
from numpy.typing import NDArray

from bsfnum._kernels import bernstein
from bsfnum._support.arrays import Floats
from bsfnum._support.checks import require_type
from bsfnum._support.simplex import REGION_POINTS
from bsfnum._support.tensors import to_numpy
from bsfnum.bezier.basis import design
from bsfnum.bezier.region import Region, intersection
from bsfnum.bezier.shape import Shape, count_lattice
from bsfnum.bezier.space import BezierSpace
from bsfnum.gp import OutputFit, Sites
from bsfnum.gp.transforms import Logarithmic

MAX_LINEAR_CONTROLS, MAX_WIDTH = 4096, 64
_BUDGETS = (60, 170, 460, 1000, 2200)  # control points
_MOST_DEGREE = 999
# A ridge bounds the control points, and with them the rounding error of a prediction.
_RIDGE, _REGION_RIDGE = 1e-9, 1e-12
_NEGLIGIBLE = 1e-4  # of an output's variance
_GROSS = 0.01  # of an output's variance: a mean squared miss that makes the model no fit
_PATCH_RATIO = 10  # of the posterior variance overall to that near the data
_TOLERANCE = 0.02  # of the posterior variance, for the mean squared error of a projection
_CHECKS = 200
_FEWEST_CHECKS = 10  # near the observations and within a region, for their mean to count


def degrees_within(dimensions: tuple[int, ...], controls: int, most: int) -> tuple[int, ...]:
    """Raise the factors' degrees from one, in turn, while the space keeps to that many controls."""
    degrees = [1] * len(dimensions)
    if count_lattice(dimensions, degrees) > MAX_LINEAR_CONTROLS or sum(dimensions) >= MAX_WIDTH:
        raise ValueError(
            f"dimensions {dimensions} are too many for a smooth prior: their sum must be below "
            f"{MAX_WIDTH}, with at most {MAX_LINEAR_CONTROLS:,} corners; use fit with a penalty"
        )
    for factor in itertools.cycle(np.flatnonzero(dimensions)):
        degrees[factor] += 1
        if degrees[factor] > most or count_lattice(dimensions, degrees) > controls:
            degrees[factor] -= 1
            break
    return tuple(degrees)


def control_sites(space: BezierSpace) -> Sites:
    """Give the sites of a glued space whose values are its control points."""
    return scipy.sparse.eye_array(space.n_controls, format="csr")


def _normalised(shape: Shape, amounts: Floats) -> Floats:
    return np.hstack([amounts[:, f] / amounts[:, f].sum(axis=1)[:, None] for f in shape.factors])


def dirichlet_nodes(shape: Shape, count: int, concentration: float) -> Floats:
    """Give evenly spread points: uniform at concentration one, and nearer the faces below it."""
    engine = torch.quasirandom.SobolEngine(shape.width, scramble=True, seed=0)
    shares = to_numpy(engine.draw(count + 1, dtype=torch.float64))[1:].clip(1e-9, 1 - 1e-9)
    return _normalised(shape, scipy.special.gammaincinv(concentration, shares))


@dataclass(frozen=True)
class Projector:
    """Minimises the mean squared error at `nodes`, plus a ridge, through a QR factorisation."""

    space: BezierSpace
    nodes: Floats
    orthogonal: Floats
    triangle: Floats

    @classmethod
    def build(cls, shape: Shape, ridge: float, region: Floats | None = None) -> "Projector":
        """Take nodes from all over the cell, or the first of `region`'s points."""
        space, size = BezierSpace.simploid(shape.dimensions, shape.degrees), shape.n_controls
        extra = max(400, 3 * size // 2)
        if region is None:
            lattice = _normalised(shape, shape.indices.astype(np.float64))
            nodes = np.vstack([lattice, dirichlet_nodes(shape, extra, 0.5)])
        else:
            nodes = region[: size + extra]
        matrix = np.zeros((len(nodes) + size, size), order="F")
        matrix[: len(nodes)] = design(space, nodes) / math.sqrt(len(nodes))
        # A function that is small throughout a region may safely have a large control point.
        sizes = size**-0.5 if region is None else np.linalg.norm(matrix, axis=0).clip(min=1e-30)
        np.fill_diagonal(matrix[len(nodes) :], ridge * sizes)
        q, r = scipy.linalg.qr(matrix, overwrite_a=True, mode="economic", check_finite=False)
        orthogonal = q[: len(nodes)] / math.sqrt(len(nodes))
        return cls(space, nodes, orthogonal, np.asfortranarray(r))

    def __call__(self, values: Floats) -> Floats:
        """Map (nodes, columns) values to (controls, columns) coefficients."""
        return self.solve(self.orthogonal.T @ values)

    def solve(self, columns: Floats) -> Floats:
        return np.asarray(scipy.linalg.solve_triangular(self.triangle, columns, check_finite=False))


@functools.lru_cache(maxsize=len(_BUDGETS) + 1)
def _projector(shape: Shape, region: bytes | None) -> Projector:
    if region is None:
        return Projector.build(shape, _RIDGE)
    return Projector.build(shape, _REGION_RIDGE, np.frombuffer(region).reshape(-1, shape.width))


@functools.lru_cache(maxsize=16)
def _ladder(dimensions: tuple[int, ...]) -> tuple[list[Shape], Floats]:
    """Give the shapes to try, smallest first, and uniform points to check them at."""
    degrees = dict.fromkeys(degrees_within(dimensions, size, _MOST_DEGREE) for size in _BUDGETS)
    shapes = [Shape(dimensions, each) for each in degrees]
    return shapes, dirichlet_nodes(shapes[0], _CHECKS, 1.0)


def _unit(fit: OutputFit) -> float:
    return fit.spread or abs(fit.centre) or 1.0


def standardised(fit: OutputFit, values: Floats) -> Floats:
    """Put an output's values in the units of `Projected`, where nothing overflows."""
    return (values - fit.centre) / _unit(fit)


def in_units(fits: Sequence[OutputFit], standard: Floats) -> Floats:
    """Undo `standardised`, for a column of each output."""
    centres, units = np.array([(fit.centre, _unit(fit)) for fit in fits]).T
    with np.errstate(over="ignore"):
        values = centres + units * standard
    if not np.isfinite(values).all():
        raise ValueError("values are too large: the fit overflows float64; rescale them")
    return np.asarray(values)


def _standard(fits: Sequence[OutputFit], sites: Sites) -> Floats:
    return np.column_stack([standardised(fit, fit.posterior.smooth.predict(sites)) for fit in fits])


class _Check:
    """The fits' means at some points, and their mean variances there."""

    def __init__(self, fits: Sequence[OutputFit], points: Floats) -> None:
        self.points, self.cells = points, np.zeros(len(points), np.int64)
        self.means = _standard(fits, points)
        deviations = [fit.posterior.smooth.std(points) / _unit(fit) for fit in fits]
        variances = np.square(np.column_stack(deviations))
        self.variances = variances.mean(axis=0) + 1e-30
        # A logarithm is known far better where the output is small, so follow it there too.
        logarithmic = [isinstance(fit.posterior.transform, Logarithmic) for fit in fits]
        self.weights = np.where(logarithmic, self.variances / (variances + 1e-30), 1)

    def errors(self, projector: Projector, coefficients: Floats, weighted: bool = True) -> Floats:
        """Give each output's mean squared error."""
        tables = projector.space.tables
        values = bernstein.predict(tables, self.points, self.cells, coefficients[None], threads=1)
        squares = np.square(values[0] - self.means)
        return np.asarray((self.weights * squares if weighted else squares).mean(axis=0))


def _near(shape: Shape, points: Floats, count: int) -> Floats:
    """Scatter points as the given ones lie, and a little beyond them."""
    first, second, third = points[np.random.default_rng(0).integers(len(points), size=(count, 3)).T]
    steps = 0.3 * (second - third)
    inside = (first.clip(min=0) / np.maximum(-steps, 1e-300)).min(
        axis=1, where=steps < 0, initial=1
    )
    return _normalised(shape, (first + inside[:, None] * steps).clip(min=0))


def _patch_nodes(shape: Shape, observed: Floats, patch: Region) -> Floats:
    """Put most nodes near the observations, and some all over the patch, out to its corners."""
    nodes = _near(shape, observed, _CHECKS + REGION_POINTS)[_CHECKS:]
    nodes[::4] = patch.sample(len(nodes[::4]))
    return nodes


def _climb(
    shapes: Sequence[Shape],
    fits: Sequence[OutputFit],
    region: Floats | None,
    checks: list[_Check],
) -> tuple[Projector, Floats]:
    """Give the first projection that passes the checks, or else the one that comes nearest."""
    trials = []
    for shape in shapes:
        projector = _projector(shape, None if region is None else region.tobytes())
        coefficients = projector(_standard(fits, projector.nodes))
        error = max((c.errors(projector, coefficients) / c.variances).max() for c in checks)
        trials.append((error, projector, coefficients))
        if error <= _TOLERANCE:
            break
    return min(trials, key=lambda trial: trial[0])[1:]


class Projected(NamedTuple):
    """Some fits' means, in one space."""

    space: BezierSpace
    coefficients: Floats
    projectors: list[Projector]  # one for each output, or none on a glued space
    loose: NDArray[np.bool_]  # the outputs that the polynomial does not follow everywhere
    failed: tuple[int, ...] = ()  # those that it misses by far, even where it should hold
    region: Region | None = None  # outside which it does not hold

    @property
    def failure(self) -> str:
        """The words for `failed`."""
        return (
            f"no polynomial within the size limit follows output(s) {list(self.failed)}, "
            "even among the samples; predict with posterior.mean"
        )


def _failures(
    fits: Sequence[OutputFit],
    projector: Projector,
    coefficients: Floats,
    near: Floats,
    region: Region | None,
) -> tuple[int, ...]:
    """Give the outputs that are missed by far, near the observations or over the region."""
    if region is None or region.is_empty:
        places = [near]
    else:
        places = [region.sample(_CHECKS, seed=1)]
        inside = near[region.contains(near)]
        if len(inside) >= _FEWEST_CHECKS:
            places.append(inside)
    failed = np.zeros(len(fits), bool)
    for points in places:
        check = _Check(fits, points)
        errors = check.errors(projector, coefficients, weighted=False)
        failed |= errors > np.maximum(check.variances, _GROSS)
    return tuple(np.flatnonzero(failed).tolist())


def project(
    space: BezierSpace,
    fits: Sequence[OutputFit],
    filling: Floats | None = None,
    region: Region | None = None,
) -> Projected:
    """Follow the fits' means at the points of `filling`, or else over the whole domain.

    The result holds within `region`, which `filling` must cover. If an output cannot be followed
    over the whole domain, because the data fills only a small patch, the region narrows to that.
    """
    outputs = len(fits)
    if space.mesh is not None:  # the prior is on the control points themselves
        means = _standard(fits, control_sites(space))
        return Projected(space, means, [], np.zeros(outputs, bool))
    shapes, uniform = _ladder(space.shapes[0].dimensions)
    observed = np.unique(np.vstack([fit.data.sites for fit in fits]), axis=0)
    # Draws from the posterior vary between the observations, so they need room of their own.
    shapes = [s for s in shapes[:-1] if s.n_controls >= 1.5 * len(observed)] + shapes[-1:]
    scatter = _near(shapes[0], observed, _CHECKS)
    if filling is not None:
        local, within = _climb(shapes, fits, filling, [_Check(fits, filling[-_CHECKS:])])
        failed = _failures(fits, local, within, scatter, region)
        loose = np.ones(outputs, bool)
        return Projected(local.space, within, [local] * outputs, loose, failed, region)
    near, overall = _Check(fits, scatter), _Check(fits, uniform)
    whole, coefficients = _climb(shapes, fits, None, [near, overall])
    missed, loose = (
        check.errors(whole, coefficients) > np.maximum(check.variances, _NEGLIGIBLE)
        for check in (near, overall)
    )
    spoilt = missed & (overall.variances > _PATCH_RATIO * near.variances)
    if not spoilt.any():
        failed = _failures(fits, whole, coefficients, scatter, region)
        return Projected(whole.space, coefficients, [whole] * outputs, loose, failed, region)
    patch = Region.around(shapes[0].dimensions, observed)
    nodes = _patch_nodes(shapes[0], observed, patch)
    local, within = _climb(shapes if spoilt.all() else whole.space.shapes, fits, nodes, [near])
    coefficients = within if spoilt.all() else np.where(spoilt, within, coefficients)
    projectors = [local if each else whole for each in spoilt]
    region = intersection(region, patch)
    failed = _failures(fits, local, coefficients, scatter, region)
    return Projected(local.space, coefficients, projectors, loose | spoilt, failed, region)


def smooth_space(space: BezierSpace) -> BezierSpace:
    """Refuse at once a domain that has no room to vary, or too much."""
    require_type(space, BezierSpace, "space")
    if not any(any(shape.dimensions) for shape in space.shapes):
        raise ValueError(f"{space} is a single point; a domain needs two or more coordinates")
    if space.mesh is None:
        degrees_within(space.shapes[0].dimensions, 0, 1)
    return space
