"""Prior covariances, each of variance about one.

They act on *sites*: a point's coordinates on one cell, or its sparse basis row on glued cells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

from bsfnum._kernels.radial import Profile, correlate
from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.bezier.basis import sparse_design
from bsfnum.bezier.constraints import QuadraticPenalty
from bsfnum.bezier.space import BezierSpace

Sites = Any

USUAL_LENGTH = 1.5  # in a frame's units: about 0.6 on a whole simplex
USUAL_NOISE = 1e-4
MEAN_VARIANCE = 1.0  # stands for the unknown mean when planning, as a flat prior needs data
_WARP_OFFSET = 0.02


def as_sites(space: BezierSpace, points: Floats, cells: Ints) -> Sites:
    return points if space.mesh is None else sparse_design(space, points, cells)


def control_sites(space: BezierSpace) -> Sites:
    """Give the sites of a glued space whose values are its control points."""
    return scipy.sparse.eye_array(space.n_controls, format="csr")


def blocks(rows: int, width: int, values: int = 1 << 20) -> list[slice]:
    """Cut `rows` rows into slices of about that many values."""
    step = max(1, values // max(width, 1))
    return [slice(start, start + step) for start in range(0, max(rows, 1), step)]


class Prior(Protocol):
    def between(self, a: Sites, b: Sites) -> Floats:
        """Give the (a, b) covariances."""

    def variance(self, a: Sites) -> Floats: ...


# For each profile, the length that does the work of a Matérn-5/2 length of one.
LENGTHS = {
    Profile.GAUSSIAN: 0.5,
    Profile.RATIONAL_QUADRATIC: 0.6,
    Profile.MATERN52: 1.0,
    Profile.MATERN32: 1.6,
}


@dataclass(frozen=True)
class Frame:
    """Coordinates in which some points have mean zero and mean squared norm one.

    Warping takes square roots first, which suits a response to small amounts of a part.
    """

    centre: Floats
    scales: Floats
    warped: bool = False

    @classmethod
    def around(cls, points: Floats, warped: bool = False) -> "Frame":
        rows = cls(np.zeros(1), np.ones(1), warped)(points)
        spreads = rows.std(axis=0)
        widest = spreads.max() if spreads.max() > 1e-9 else 1.0
        # Parts share one scale, except those that vary far less than the others.
        scales = np.where(spreads > 1e-6 * widest, np.minimum(3 * spreads, widest), widest)
        return cls(rows.mean(axis=0), scales * (np.linalg.norm(spreads / scales) or 1.0), warped)

    def __call__(self, points: Floats) -> Floats:
        rows = np.sqrt(points + _WARP_OFFSET) if self.warped else points
        return (rows - self.centre) / self.scales


@dataclass(frozen=True)
class Radial:
    """A profile of the distance between `frame(points) @ metric`."""

    profile: Profile
    frame: Frame
    metric: Floats

    def between(self, a: Sites, b: Sites) -> Floats:
        return correlate(self.profile, self.frame(a) @ self.metric, self.frame(b) @ self.metric)

    def variance(self, a: Sites) -> Floats:
        return np.ones(len(a))


@dataclass(frozen=True)
class Polynomial:
    """Polynomials of a total degree, whose higher terms are smaller."""

    degree: int
    frame: Frame

    def between(self, a: Sites, b: Sites) -> Floats:
        return self._raised(self.frame(a) @ self.frame(b).T)

    def variance(self, a: Sites) -> Floats:
        return self._raised(np.square(self.frame(a)).sum(axis=1))

    def _raised(self, products: Floats) -> Floats:
        values = base = (3 + products) / 4
        for _ in range(1, self.degree):
            values = values * base
        return values


@dataclass(frozen=True)
class Net:
    """Control points with precision (L + shift)**order, for the control net's Laplacian L.

    Order one is the smoothness penalty of `QuadraticPenalty`; higher ones penalise bending. The
    shift is `decay / controls`, so that `decay` means about the same on any mesh.
    """

    space: BezierSpace
    order: int
    decay: float

    @cached_property
    def _solve(self) -> Callable[[Floats], Floats]:
        size = self.space.n_controls
        edges = QuadraticPenalty(smoothness=1).smoothness_rows(self.space)
        matrix = edges.T @ edges * (size / self.decay) + scipy.sparse.eye_array(size)
        solve: Callable[[Floats], Floats] = splu(matrix.tocsc(), "MMD_AT_PLUS_A").solve
        return solve

    def _spread(self, sites: Sites) -> Floats:
        """Give the (controls, sites) covariances. The constant has variance one."""
        columns: Floats = sites.toarray().T * self.space.n_controls
        for _ in range(self.order):
            columns = self._solve(columns)
        return columns

    def between(self, a: Sites, b: Sites) -> Floats:
        if a.shape[0] < b.shape[0]:
            return self.between(b, a).T
        return np.hstack([a @ self._spread(b[part]) for part in blocks(*b.shape)])

    def variance(self, a: Sites) -> Floats:
        parts = (a[part] for part in blocks(*a.shape))
        return np.concatenate([part.multiply(self._spread(part).T).sum(axis=1) for part in parts])


def usual_prior(space: BezierSpace, region: Floats) -> Prior:
    """Give the prior to plan with when there are no responses to tune one on."""
    if space.mesh is not None:
        return Net(space, order=2, decay=20.0)
    return Radial(Profile.MATERN52, Frame.around(region), np.eye(space.width) / USUAL_LENGTH)
