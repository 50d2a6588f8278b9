"""A Gaussian process with an unknown constant mean and scale, given one output's observations.

With A the prior covariance plus noise, the mean is integrated out by using
P = A⁻¹ - A⁻¹11ᵀA⁻¹ / 1ᵀA⁻¹1 in place of A⁻¹ (restricted likelihood). Then (Py)[i] / P[i, i] is
row i's leave-one-out residual, and 1 / P[i, i] its variance.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from bsfnum._support.arrays import Floats, Ints
from bsfnum.gp.kernels import Prior
from bsfnum.gp.layout import Sites, chunks


class Observations(NamedTuple):
    """One standardised output at distinct sites. Replicates are merged, and leave their scatter."""

    sites: Sites
    values: Floats
    weights: Floats  # one for a typical single measurement
    scatter: Floats  # the weighted sum of squares about each site's value
    repeats: Floats  # its degrees of freedom

    def take(self, rows: Ints) -> "Observations":
        return Observations(*(field[rows] for field in self))

    def noisier(self, ratios: Floats) -> "Observations":
        """Multiply each site's noise variance."""
        return self._replace(weights=self.weights / ratios, scatter=self.scatter / ratios)

    @property
    def freedom(self) -> float:
        return len(self.values) - 1 + float(self.repeats.sum())


LOG_NOISES = math.log(1e-13), math.log(20)  # from below the jitter to nothing but noise


def jitter(rows: int) -> float:
    """Give the least noise ratio at which that many rows can be factored."""
    return 1e-14 * max(rows, 100)


class Factored:
    """The likelihood of some observations under a covariance matrix, which is overwritten.

    Attributes:
        loss: The negative log likelihood at the best scale, less a constant. It is infinite if
            rounding leaves the matrix indefinite.
    """

    def __init__(self, covariance: Floats, noise: float, data: Observations) -> None:
        size = len(covariance)
        covariance.flat[:: size + 1] += noise / data.weights + jitter(size)
        matrix = covariance if covariance.flags.f_contiguous else covariance.T
        self.lower, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        self.loss = math.inf
        if failed:
            return
        ones = blas.dtrsv(self.lower, np.ones(size), lower=True)
        whitened = blas.dtrsv(self.lower, data.values, lower=True)
        self.mean_precision = float(ones @ ones)
        self.ones = ones / math.sqrt(self.mean_precision)
        self.mean = float(ones @ whitened) / self.mean_precision
        self.residuals = whitened - self.mean * ones
        self.scatter = float(data.scatter.sum()) / noise
        self.squares = max(float(self.residuals @ self.residuals) + self.scatter, 1e-300)
        self.loss = float(np.log(self.lower.diagonal()).sum()) + 0.5 * (
            data.freedom * math.log(self.squares)
            + math.log(self.mean_precision)
            + float(data.repeats.sum()) * math.log(noise)
        )

    @cached_property
    def whiten(self) -> Floats:
        """The inverse of the Cholesky factor, in its place."""
        return np.asarray(lapack.dtrtri(self.lower, lower=True, overwrite_c=True)[0])

    @cached_property
    def dual(self) -> Floats:
        """Py."""
        return np.asarray(self.residuals @ self.whiten)

    @cached_property
    def precision(self) -> Floats:
        """P."""
        constant = self.ones @ self.whiten
        return np.asarray(self.whiten.T @ self.whiten - constant[:, None] * constant)


@dataclass(frozen=True)
class Hyperparameters:
    """A prior, and the ratio of the noise's variance to its own.

    Attributes:
        loss: The negative log evidence for them.
        tuned: How many of its numbers were fitted to the data.
        scale: The prior's variance, if the data cannot give it.
    """

    prior: Prior
    noise: float
    loss: float = 0.0
    tuned: float = 1.0
    scale: float | None = None


class Process:
    """The posterior under one set of hyperparameters.

    Attributes:
        scale: What turns the prior's variances into the output's.
        errors: Each site's leave-one-out residual.
        error_variances: What the process expects of their squares.
    """

    def __init__(self, hyperparameters: Hyperparameters, data: Observations) -> None:
        self.prior, self.sites, self.noise = (
            hyperparameters.prior,
            data.sites,
            hyperparameters.noise,
        )
        self.hyperparameters = hyperparameters
        while True:
            fit = Factored(self.prior.between(data.sites, data.sites), self.noise, data)
            if fit.loss < math.inf:
                break
            self.noise *= 10
        self.fit, self._whiten = fit, fit.whiten
        self._dual = fit.dual
        precisions = np.einsum("ij,ij->j", self._whiten, self._whiten)
        precisions = np.maximum(precisions - np.square(fit.ones @ self._whiten), 1e-300)
        self.errors = self._dual / precisions
        # Fitted numbers flatter the residuals, as fitted coefficients do in a regression.
        flattery = (1 + hyperparameters.tuned / (data.freedom + 1)) ** 2
        self.scale = hyperparameters.scale or fit.squares / data.freedom * flattery
        self.error_variances = self.scale / precisions

    def mean(self, sites: Sites) -> Floats:
        parts = chunks(sites.shape[0], len(self._dual))
        values = [self.prior.between(sites[part], self.sites) @ self._dual for part in parts]
        return np.asarray(np.concatenate(values) + self.fit.mean)

    def moments(self, sites: Sites) -> tuple[Floats, Floats]:
        """Give the mean and variance of the noiseless response at a block of sites."""
        mean, explained, unknown = self.explain(sites)
        return mean, self.scale * self.variance_left(sites, explained, unknown)

    def variance_left(self, sites: Sites, explained: Floats, unknown: Floats) -> Floats:
        """Give the variance in the prior's units, from what `explain` gave."""
        left = self.prior.variance(sites) - np.einsum("ij,ij->j", explained, explained)
        return np.asarray(np.maximum(left, 0) + unknown**2 + jitter(len(self._dual)))

    def draw(self, sites: Sites, count: int, random: np.random.Generator) -> Floats:
        """Draw (sites, count) joint values of the noiseless response."""
        mean, explained, unknown = self.explain(sites)
        covariance = self.prior.between(sites, sites)
        covariance -= explained.T @ explained
        root, order, rank, _ = lapack.dpstrf(
            covariance.T, tol=jitter(len(self._dual)), lower=True, overwrite_a=True
        )
        draws = np.outer(unknown, random.standard_normal(count))
        draws[order - 1] += np.tril(root[:, :rank]) @ random.standard_normal((rank, count))
        return np.asarray(mean[:, None] + math.sqrt(self.scale) * draws)

    def explain(self, sites: Sites) -> tuple[Floats, Floats, Floats]:
        """Give the mean, whitened covariances with the data, and the constant's share of the sd."""
        cross = self.prior.between(sites, self.sites)
        mean = cross @ self._dual + self.fit.mean
        explained = blas.dtrmm(1.0, self._whiten, cross.T, lower=True, overwrite_b=True)
        return mean, explained, self.fit.mean_precision**-0.5 - self.fit.ones @ explained
