"""Prior covariances, each of variance about one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import matrix_power, splu

from bsfnum._kernels.radial import Profile, correlate
from bsfnum._support.arrays import Floats
from bsfnum.gp.layout import Frame, Layout, Sites, chunks

USUAL_LENGTH = 1.5  # in a frame's units: about 0.6 on a whole simplex
USUAL_NOISE = 1e-4
MEAN_VARIANCE = 1.0  # stands for the unknown mean when planning, as a flat prior needs data


class Prior(Protocol):
    def between(self, a: Sites, b: Sites) -> Floats:
        """Give the (a, b) covariances."""

    def variance(self, a: Sites) -> Floats: ...


@dataclass(frozen=True)
class Radial:
    """A profile of the distance between `frame(sites) @ metric`.

    Each label that differs adds its one of `gaps` to the squared distance.
    """

    profile: Profile
    frame: Frame
    metric: Floats
    gaps: Floats

    @classmethod
    def of_length(cls, frame: Frame, length: float) -> "Radial":
        metric = np.eye(len(frame.numbers)) / length
        return cls(Profile.MATERN52, frame, metric, frame.gaps / length**2)

    def moved(self, sites: Floats) -> Floats:
        rows = self.frame(sites) @ self.metric
        return np.hstack([rows, sites[:, self.frame.labels]]) if len(self.gaps) else rows

    def between(self, a: Sites, b: Sites) -> Floats:
        return correlate(self.profile, self.moved(a), self.moved(b), gaps=self.gaps)

    def variance(self, a: Sites) -> Floats:
        return np.ones(len(a))


@dataclass(frozen=True)
class Polynomial:
    """Polynomials of a total degree, whose higher terms are smaller. A label counts as one-hot."""

    degree: int
    frame: Frame

    def between(self, a: Sites, b: Sites) -> Floats:
        products = self.frame(a) @ self.frame(b).T
        for column, gap in zip(self.frame.labels, self.frame.gaps, strict=True):
            products += gap / 2 * (a[:, column, None] == b[:, column])
        return self._raised(products)

    def variance(self, a: Sites) -> Floats:
        return self._raised(np.square(self.frame(a)).sum(axis=1) + self.frame.gaps.sum() / 2)

    def _raised(self, products: Floats) -> Floats:
        values = base = (3 + products) / 4
        for _ in range(1, self.degree):
            values = values * base
        return values


@dataclass(frozen=True)
class Sum:
    """Local features about a trend, which has `share` of the variance."""

    local: Prior
    trend: Prior
    share: float

    def between(self, a: Sites, b: Sites) -> Floats:
        return (1 - self.share) * self.local.between(a, b) + self.share * self.trend.between(a, b)

    def variance(self, a: Sites) -> Floats:
        return (1 - self.share) * self.local.variance(a) + self.share * self.trend.variance(a)


@dataclass(frozen=True)
class Net:
    """Columns with precision (L + shift)**order, for the Laplacian L = edgesᵀ edges.

    Order one penalises slopes, and higher ones bending. The shift is `decay / columns`, so that
    `decay` means about the same on any net.
    """

    edges: scipy.sparse.sparray
    order: int
    decay: float

    @cached_property
    def _shifted(self) -> scipy.sparse.sparray:
        size = self.edges.shape[1]
        return self.edges.T @ self.edges * (size / self.decay) + scipy.sparse.eye_array(size)

    @cached_property
    def _solve(self) -> Callable[[Floats], Floats]:
        solve: Callable[[Floats], Floats] = splu(self._shifted.tocsc(), "MMD_AT_PLUS_A").solve
        return solve

    @property
    def precision(self) -> scipy.sparse.sparray:
        """The sparse inverse of the columns' covariance."""
        return matrix_power(self._shifted, self.order) / self.edges.shape[1]

    def _spread(self, sites: Sites) -> Floats:
        """Give the (columns, sites) covariances. The constant has variance one."""
        columns: Floats = sites.toarray().T * sites.shape[1]
        for _ in range(self.order):
            columns = self._solve(columns)
        return columns

    def between(self, a: Sites, b: Sites) -> Floats:
        if a.shape[0] < b.shape[0]:
            return self.between(b, a).T
        return np.hstack([a @ self._spread(b[part]) for part in chunks(*b.shape)])

    def variance(self, a: Sites) -> Floats:
        parts = (a[part] for part in chunks(*a.shape))
        return np.concatenate([part.multiply(self._spread(part).T).sum(axis=1) for part in parts])


def squared_distances(prior: Prior, a: Sites, b: Sites) -> Floats:
    """Give the (a, b) prior variances of the response's differences."""
    distances = np.add.outer(prior.variance(a), prior.variance(b)) - 2 * prior.between(a, b)
    return np.asarray(distances.clip(min=0))


def usual_net(edges: scipy.sparse.sparray) -> Net:
    return Net(edges, order=2, decay=20.0)


def usual_prior(layout: Layout, sites: Sites) -> Prior:
    """Give the prior to plan with when there are no responses to tune one on."""
    if layout.edges is not None:
        return usual_net(layout.edges)
    return Radial.of_length(layout.frame(sites), USUAL_LENGTH)
