"""Write functions on one cell in the Bernstein basis, by least squares at fixed nodes."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.special
import torch

from bsfnum._inputs import require_type, to_numpy
from bsfnum._kernels import bernstein
from bsfnum._kernels.runtime import Floats
from bsfnum.bezier.basis import design
from bsfnum.bezier.shape import Shape, count_lattice
from bsfnum.bezier.smooth.blend import Blend
from bsfnum.bezier.space import BezierSpace

MAX_LINEAR_CONTROLS, MAX_WIDTH = 4096, 64
_BUDGETS = (60, 170, 460, 1000, 2200)  # control points
_MOST_DEGREE = 999
_RIDGE = 1e-9  # bounds the control points, and with them the rounding error of a prediction
_TOLERANCE = 0.02  # of the posterior variance, for the mean squared error of a projection
_CHECKS = 200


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
    def build(cls, shape: Shape, ridge: float) -> "Projector":
        space, size = BezierSpace.simploid(shape.dimensions, shape.degrees), shape.n_controls
        lattice = _normalised(shape, shape.indices.astype(np.float64))
        nodes = np.vstack([lattice, dirichlet_nodes(shape, max(400, 3 * size // 2), 0.5)])
        matrix = np.zeros((len(nodes) + size, size), order="F")
        matrix[: len(nodes)] = design(space, nodes) / math.sqrt(len(nodes))
        np.fill_diagonal(matrix[len(nodes) :], ridge / math.sqrt(size))
        q, r = scipy.linalg.qr(matrix, overwrite_a=True, mode="economic", check_finite=False)
        return cls(space, nodes, q[: len(nodes)] / math.sqrt(len(nodes)), np.asfortranarray(r))

    def __call__(self, values: Floats) -> Floats:
        """Map (nodes, columns) values to (controls, columns) coefficients."""
        return self.solve(self.orthogonal.T @ values)

    def solve(self, columns: Floats, transposed: bool = False) -> Floats:
        return np.asarray(
            scipy.linalg.solve_triangular(
                self.triangle, columns, int(transposed), False, False, False
            )
        )

    def evaluate(self, points: Floats, coefficients: Floats) -> Floats:
        cells = np.zeros(len(points), np.int64)
        return np.asarray(
            bernstein.predict(self.space.tables, points, cells, coefficients[None], 1)[0]
        )


@dataclass(frozen=True)
class Corrected:
    """A projection, then the least change over the domain that mends its errors at more nodes."""

    base: Projector
    local: Floats
    gain: Floats  # (controls, local)

    @property
    def space(self) -> BezierSpace:
        return self.base.space

    @property
    def nodes(self) -> Floats:
        return np.vstack([self.base.nodes, self.local])

    def __call__(self, values: Floats) -> Floats:
        wide, near = np.split(values, [len(self.base.nodes)])
        first = self.base(wide)
        return first + self.base.solve(self.gain @ (near - self.base.evaluate(self.local, first)))


@functools.lru_cache(maxsize=len(_BUDGETS) + 1)
def _projector(shape: Shape) -> Projector:
    return Projector.build(shape, _RIDGE)


@functools.lru_cache(maxsize=16)
def _ladder(dimensions: tuple[int, ...]) -> tuple[list[Shape], Floats]:
    """Give the shapes to try, smallest first, and uniform points to check them at."""
    degrees = dict.fromkeys(degrees_within(dimensions, size, _MOST_DEGREE) for size in _BUDGETS)
    shapes = [Shape(dimensions, each) for each in degrees]
    return shapes, dirichlet_nodes(shapes[0], _CHECKS, 1.0)


def _means(blends: Sequence[Blend], points: Floats) -> Floats:
    return np.column_stack([blend.mean(points) for blend in blends])


class _Check:
    """Measures a projection's worst mean squared error, relative to the posterior variance."""

    def __init__(self, blends: Sequence[Blend], points: Floats) -> None:
        self.points = points
        self.means, variances = np.transpose([b.moments(points) for b in blends], (1, 2, 0))
        self.variances = variances.mean(axis=0) + 1e-30

    def __call__(self, projector: Projector, coefficients: Floats) -> float:
        errors = projector.evaluate(self.points, coefficients) - self.means
        return float((np.square(errors).mean(axis=0) / self.variances).max())


def _near(shape: Shape, points: Floats, count: int) -> Floats:
    """Scatter points as the given ones lie, and a little beyond them."""
    first, second, third = points[np.random.default_rng(0).integers(len(points), size=(3, count))]
    return _normalised(shape, (first + 0.3 * (second - third)).clip(min=0))


def _correct(
    base: Projector, coefficients: Floats, local: Floats, values: Floats, check: _Check
) -> tuple[Corrected, Floats, float]:
    """Weigh the local nodes no more heavily than other points near them show to be useful."""
    features = base.solve(design(base.space, local).T, transposed=True)
    u, singular, vt = scipy.linalg.svd(features, full_matrices=False, check_finite=False)
    residuals = vt @ (values - base.evaluate(local, coefficients))
    trials = []
    for damping in singular[0] * np.logspace(1, -10, 12):
        gains = singular / (singular**2 + damping**2)
        trial = coefficients + base.solve(u @ (gains[:, None] * residuals))
        trials.append((gains, trial, check(base, trial)))
    enough = max(2 * min(error for *_, error in trials), _TOLERANCE)
    gains, trial, error = next(each for each in trials if each[2] <= enough)
    return Corrected(base, local, u * gains @ vt), trial, error


def project(
    dimensions: tuple[int, ...], blends: Sequence[Blend], region: Floats | None
) -> tuple[Projector | Corrected, Floats]:
    """Give the lowest projection that follows the blends' means well, and their coefficients.

    It must follow them near the data and over the domain, or, given a `region`, just there.
    """
    shapes, uniform = _ladder(dimensions)
    observed = blends[0].data.sites
    near = _near(shapes[0], observed, _CHECKS + 600) if region is None else region
    check = _Check(blends, near[:_CHECKS])
    overall = _Check(blends, uniform) if region is None else check
    # Draws from the posterior vary between the observations, so they need room of their own.
    for shape in [s for s in shapes[:-1] if s.n_controls >= 1.5 * len(observed)] + shapes[-1:]:
        projector, last = _projector(shape), shape is shapes[-1]
        coefficients = projector(_means(blends, projector.nodes))
        error = check(projector, coefficients)
        if max(error, overall(projector, coefficients)) <= _TOLERANCE:
            break
        if region is not None or (last and error > 1):
            local = np.vstack([observed[:: len(observed) // 1000 + 1], near[_CHECKS:]])
            corrected, coefficients, error = _correct(
                projector, coefficients, local, _means(blends, local), check
            )
            if last or error <= _TOLERANCE:
                return corrected, coefficients
    return projector, coefficients


def smooth_space(space: BezierSpace) -> BezierSpace:
    """Refuse at once a domain that has no room to vary, or too much."""
    require_type(space, BezierSpace, "space")
    if not any(any(shape.dimensions) for shape in space.shapes):
        raise ValueError(f"{space} is a single point; a domain needs two or more coordinates")
    if space.mesh is None:
        degrees_within(space.shapes[0].dimensions, 0, 1)
    return space
