"""Fit one Bézier simplex to points whose coordinates are unknown.

The loss is the mean squared distance from the points to the surface, plus a pull on those parts of
the surface that lie beyond a reach of every point. Without the pull, nothing stops the surface from
running far past the data. Within reach there is none, so an exact fit stays exact. Bending
costs in proportion to the noise's variance, as under a prior of unit second derivatives.
Coordinates and control points are updated in turn, with momentum while the loss falls.
"""

import functools
import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special
import torch
from scipy.spatial import KDTree

from bsfnum._kernels import fronts
from bsfnum._support.arrays import Floats, Ints
from bsfnum.bezier.basis import design
from bsfnum.bezier.shape import Shape, count_lattice, lattice
from bsfnum.bezier.space import BezierSpace

_PULL = 0.5
_REACH, _NOISE_REACH = 1.5, 4  # times the points' spacing, less times the noise, which spreads them
_NODES = 200  # the fewest that stand for the surface
_RESTART = 16  # iterations after which each point also tries its nearest node


class Surface:
    """What the fits on one space share: a lattice of nodes, and their basis values."""

    def __init__(self, dimension: int, degree: int) -> None:
        self.space = space = BezierSpace.simplex(dimension, degree)
        wanted = max(_NODES, 3 * space.n_controls) if dimension else 1
        steps = next(
            k for k in itertools.count(degree) if count_lattice([dimension], [k]) >= wanted
        )
        self.nodes = lattice([dimension], [steps]) / steps
        self.basis = np.ascontiguousarray(design(space, self.nodes))
        self.orthogonal, self.triangle = np.linalg.qr(self.basis)
        self._lower = Shape((dimension,), (degree - 1,))
        self._scales = self._lower.multinomials()[:, None]
        self._raised = space.shapes[0].raised(slice(None))

    @functools.cached_property
    def bending(self) -> Floats:
        """Its squared product with the controls is their mean squared second derivative."""
        degree, size = self._lower.degrees[0] + 1, self.space.n_controls
        if degree < 2 or size == 1:
            return np.zeros((0, size))
        twice = self._raised[self._lower.raised(slice(None))]
        (a, b), unit = np.triu_indices(twice.shape[1], 1), np.eye(size)
        rows = (unit[twice[:, a, a]] - 2 * unit[twice[:, a, b]] + unit[twice[:, b, b]]).reshape(
            -1, size
        )
        return np.asarray(np.linalg.qr(rows * degree * (degree - 1) / len(rows) ** 0.5, mode="r"))

    def through(self, values: Floats) -> Floats:
        """Give the control points that fit these values at the nodes."""
        return np.linalg.solve(self.triangle, self.orthogonal.T @ values)

    def net(self, controls: Floats) -> fronts.Net:
        table = controls[self._raised].reshape(len(self._raised), -1) * self._scales
        return fronts.Net(self._lower.indices, table, self._lower.degrees[0] + 1)

    def slopes(self, controls: Floats) -> Floats:
        """Give the (nodes, dimension) singular values of the surface's derivative."""
        net = self.net(controls)
        monomials = np.prod(self.nodes[:, None] ** net.indices, axis=2)
        sides = (monomials @ net.controls).reshape(*self.nodes.shape, -1)
        found = np.linalg.svd(sides - sides.mean(axis=1, keepdims=True), compute_uv=False)
        return np.asarray(found[:, : self.nodes.shape[1] - 1])

    def project(
        self,
        controls: Floats,
        values: Floats,
        start: Floats | None = None,
        *,
        afresh: bool = True,
        steps: int = 100,
        tolerance: float = 1e-10,
    ) -> tuple[Floats, Floats]:
        """Give the nearest points and squared distances, from `start` and the nearest nodes."""
        starts = [] if start is None else [start]
        if afresh:
            starts.append(self.nodes[KDTree(self.basis @ controls).query(values)[1]])
        net, threads = self.net(controls), torch.get_num_threads()
        (points, squares), *others = (
            fronts.project(net, values, each, steps, tolerance, threads) for each in starts
        )
        for other, new in others:
            better = new < squares
            points[better], squares[better] = other[better], new[better]
        return points, squares


@functools.lru_cache(maxsize=32)
def surface_of(dimension: int, degree: int) -> Surface:
    return Surface(dimension, degree)


class Cloud:
    """Distinct points, in units in which the front is about one wide."""

    def __init__(self, values: Floats) -> None:
        self.values, self.tree = values, KDTree(values)
        some = values[:: max(1, len(values) // 1000)]
        gaps = self.tree.query(some, 2)[0][:, 1] if len(values) > 1 else [0]
        self.spacing = float(np.median(gaps))


class Fit(NamedTuple):
    controls: Floats
    points: Floats  # (values, width)
    squares: Floats  # (values,)
    losses: list[float]
    converged: bool

    @property
    def noise(self) -> float:
        """The deviation of Gaussian noise that would leave this median distance."""
        across = max(1, self.controls.shape[1] - self.points.shape[1] + 1)
        return math.sqrt(np.median(self.squares) / scipy.special.chdtri(across, 0.5))


@dataclass(frozen=True)
class Effort:
    """The limits of a fit: on its iterations and change in root loss, and the same for a point."""

    iterations: int
    tolerance: float
    steps: int
    step_tolerance: float

    @property
    def brief(self) -> "Effort":
        """Enough to compare two starts, or to measure the noise."""
        return replace(self, iterations=min(self.iterations, 10), tolerance=10 * self.tolerance)


def fit(
    surface: Surface,
    cloud: Cloud,
    controls: Floats,
    effort: Effort,
    noise: float,
    fixed: Ints | None = None,
) -> Fit:
    """Improve the control points, but for the `fixed` rows."""
    values, free = cloud.values, np.delete(np.arange(len(controls)), [] if fixed is None else fixed)
    reach = max(0, _REACH * cloud.spacing - _NOISE_REACH * noise)
    bending = surface.bending * noise
    weight = math.sqrt(_PULL * len(values) / len(surface.nodes))

    def assess(
        at: Floats, start: Floats | None, afresh: bool
    ) -> tuple[float, Floats, Floats, Floats]:
        points, squares = surface.project(
            at, values, start, afresh=afresh, steps=effort.steps, tolerance=effort.step_tolerance
        )
        nodes = surface.basis @ at
        gaps, nearest = cloud.tree.query(nodes)
        beyond = np.maximum(gaps - reach, 0)
        pulls = (values[nearest] - nodes) * (beyond / np.maximum(gaps, 1e-300))[:, None]
        total = squares.sum() + np.square(bending @ at).sum()
        return total / len(values) + _PULL * np.mean(beyond**2), points, squares, pulls

    loss, points, squares, pulls = assess(controls, None, True)
    losses, earlier, run, calm = [loss], controls, 0, 0 if len(free) else 2
    while calm < 2 and len(losses) <= effort.iterations:
        basis = design(surface.space, points)
        rows = np.vstack([basis, weight * surface.triangle, bending])[:, free]
        errors = np.vstack(
            [values - basis @ controls, weight * surface.orthogonal.T @ pulls, -bending @ controls]
        )
        plain = controls.copy()
        plain[free] += scipy.linalg.lstsq(rows, errors, lapack_driver="gelsy", check_finite=False)[
            0
        ]
        afresh = len(losses) % _RESTART == 0 or calm > 0
        controls = plain + run / (run + 3) * (plain - earlier)
        found = assess(controls, points, afresh)
        if run and found[0] > loss:
            controls, run = plain, -1
            found = assess(controls, points, afresh)
        calm = calm + 1 if math.sqrt(loss) - math.sqrt(found[0]) <= effort.tolerance else 0
        (loss, points, squares, pulls), earlier, run = found, plain, run + 1
        losses.append(loss)
    return Fit(controls, points, squares, losses, calm == 2)


def trimmed(surface: Surface, found: Fit) -> Fit:
    """Cut the same surface down until each side of its simplex touches a point."""
    least = found.points.min(axis=0)
    if (share := 1 - least.sum()) < 0.1:  # the points do not span it
        return found
    controls = surface.through(
        design(surface.space, least + share * surface.nodes) @ found.controls
    )
    return found._replace(controls=controls, points=(found.points - least) / share)


def flat(surface: Surface, vertices: Floats) -> Floats:
    """Give the control points of the flat simplex with these vertices."""
    shape = surface.space.shapes[0]
    return np.asarray(shape.indices @ vertices / shape.degrees[0])


def widest_vertices(values: Floats, count: int) -> Floats:
    """Choose points that span a simplex of locally greatest volume."""
    chosen = [int(np.square(values - values.mean(axis=0)).sum(axis=1).argmax())]
    for _ in range(4 * count):  # the oldest vertex gives way to the point farthest from the others
        chosen = chosen[1 - count :]
        offsets = values - values[chosen[0]]
        span = scipy.linalg.orth(offsets[chosen].T, rcond=1e-9)
        chosen.append(int(np.square(offsets - offsets @ span @ span.T).sum(axis=1).argmax()))
    return values[chosen]
