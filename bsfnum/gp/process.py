"""A Gaussian process with an unknown constant mean, given one output's observations.

With A the kernel's covariance plus the noise, the mean is integrated out by using
P = A⁻¹ - A⁻¹11ᵀA⁻¹ / 1ᵀA⁻¹1 in place of A⁻¹ (restricted likelihood). With alpha = Py, row i's
leave-one-out residual is alpha[i] / P[i, i], and its variance is 1 / P[i, i] (Rasmussen and
Williams 2006, equation 5.12).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from bsfnum._support.arrays import Floats, Ints
from bsfnum.gp.kernels import Kernel
from bsfnum.gp.likelihood import NormalLikelihood, Observations
from bsfnum.gp.sites import Sites, chunks


def jitter(rows: int) -> float:
    """Give the least noise ratio at which that many rows can be factored."""
    return 1e-14 * max(rows, 100)


class Factored:
    """The likelihood of some observations under a kernel's matrix, which is overwritten.

    Attributes:
        loss: The negative log likelihood, less a constant. It is infinite if rounding leaves the
            matrix indefinite.
        scale: The likelihood's own, or else the likeliest.
        ratios: Each observation's noise variance, in the kernel's units.
    """

    def __init__(
        self,
        covariance: Floats,
        likelihood: NormalLikelihood,
        data: Observations,
        mean_variance: float = math.inf,
    ) -> None:
        size = len(covariance)
        self.ratios = likelihood.ratios(data)
        covariance.flat[:: size + 1] += self.ratios + jitter(size)
        matrix = covariance if covariance.flags.f_contiguous else covariance.T
        self._lower, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        self.loss = math.inf
        if failed:
            return
        ones = blas.dtrsv(self._lower, np.ones(size), lower=True)
        whitened = blas.dtrsv(self._lower, data.values, lower=True)
        self.mean_precision = float(ones @ ones) + 1 / mean_variance
        self.ones = ones / math.sqrt(self.mean_precision)
        self.mean = float(ones @ whitened) / self.mean_precision
        self._residuals = whitened - self.mean * ones
        scatter, log_noises = likelihood.of_replicates(data)
        self.squares = max(float(self._residuals @ self._residuals) + scatter, 1e-300)
        freedom = data.freedom
        self.scale = likelihood.scale or self.squares / max(freedom, 1)
        log_determinant = 2 * float(np.log(self._lower.diagonal()).sum()) + log_noises
        log_determinant += math.log(self.mean_precision) + freedom * math.log(self.scale)
        self.loss = (log_determinant + self.squares / self.scale) / 2

    @cached_property
    def whiten(self) -> Floats:
        """The inverse of the Cholesky factor, in its place."""
        return np.asarray(lapack.dtrtri(self._lower, lower=True, overwrite_c=True)[0])

    @cached_property
    def alpha(self) -> Floats:
        """Py."""
        return np.asarray(self._residuals @ self.whiten)

    @cached_property
    def _constant(self) -> Floats:
        return np.asarray(self.ones @ self.whiten)

    @cached_property
    def precision(self) -> Floats:
        """P."""
        return np.asarray(self.whiten.T @ self.whiten - self._constant[:, None] * self._constant)

    @cached_property
    def precisions(self) -> Floats:
        """The diagonal of P."""
        squares = np.einsum("ij,ij->j", self.whiten, self.whiten)
        return np.asarray(np.maximum(squares - self._constant**2, 1e-300))

    def errors_without(self, rows: Ints) -> Floats:
        """Give some rows' residuals when they are left out together."""
        columns = self.whiten[:, rows]
        block = columns.T @ columns - np.outer(self._constant[rows], self._constant[rows])
        return np.asarray(np.linalg.solve(block, self.alpha[rows]))


@dataclass(frozen=True)
class Hyperparameters:
    """A kernel and a likelihood.

    Attributes:
        loss: The negative logarithm of their evidence times their prior weight.
        variance_inflation: Allows for their having been fitted to the very data that they explain.
        mean_variance: That of the constant mean, in the kernel's units.
    """

    kernel: Kernel
    likelihood: NormalLikelihood
    loss: float = 0.0
    variance_inflation: float = 1.0
    mean_variance: float = math.inf


class Projection(NamedTuple):
    """What the data say of some sites, in the kernel's units.

    Attributes:
        explained: The (data, sites) whitened covariances. Their squares are the variance removed.
        unknown: The deviation that is added because the constant mean is not known.
    """

    sites: Sites
    mean: Floats
    explained: Floats
    unknown: Floats


class Process:
    """The posterior under one set of hyperparameters.

    Attributes:
        scale: What turns the kernel's variances into the output's.
    """

    def __init__(self, hyperparameters: Hyperparameters, data: Observations) -> None:
        self.hyperparameters = hyperparameters
        self.kernel = hyperparameters.kernel
        self.likelihood = hyperparameters.likelihood
        self.data = data
        while True:
            covariance = self.kernel.between(data.sites, data.sites)
            self.fit = Factored(covariance, self.likelihood, data, hyperparameters.mean_variance)
            if self.fit.loss < math.inf:
                break
            self.likelihood = self.likelihood.noisier()
        # The factor is inverted in place, which must be over before threads share the process.
        self._alpha = self.fit.alpha
        self.scale = self.fit.scale * hyperparameters.variance_inflation

    @cached_property
    def errors(self) -> Floats:
        """Each observation's leave-one-out residual."""
        return self._alpha / self.fit.precisions

    @property
    def error_variances(self) -> Floats:
        """What the process expects of the squares of `errors`."""
        return self.scale / self.fit.precisions

    def mean(self, sites: Sites) -> Floats:
        parts = chunks(sites.shape[0], len(self.data.values))
        crosses = (self.kernel.between(sites[part], self.data.sites) for part in parts)
        return np.concatenate([cross @ self._alpha for cross in crosses]) + self.fit.mean

    def project(self, sites: Sites) -> Projection:
        cross = self.kernel.between(sites, self.data.sites)
        mean = cross @ self._alpha + self.fit.mean
        explained = blas.dtrmm(1.0, self.fit.whiten, cross.T, lower=True, overwrite_b=True)
        unknown = self.fit.mean_precision**-0.5 - self.fit.ones @ explained
        return Projection(sites, mean, explained, unknown)

    def variance(self, at: Projection) -> Floats:
        """Give the noiseless response's variances, in the kernel's units."""
        left = self.kernel.diagonal(at.sites) - np.einsum("ij,ij->j", at.explained, at.explained)
        return np.asarray(np.maximum(left, 0) + at.unknown**2 + jitter(len(self.data.values)))

    def covariance(self, a: Projection, b: Projection) -> Floats:
        """Give the noiseless response's (a, b) covariances, in the kernel's units."""
        # BLAS updates the transpose in place, which spares two copies of a large array.
        flipped = self.kernel.between(a.sites, b.sites).T
        flipped = blas.dgemm(-1, b.explained, a.explained, 1, flipped, trans_a=1, overwrite_c=1)
        return np.asarray(blas.dger(1, b.unknown, a.unknown, a=flipped, overwrite_a=1).T)

    def moments(self, sites: Sites) -> tuple[Floats, Floats]:
        """Give the mean and the variance of the noiseless response."""
        at = self.project(sites)
        return at.mean, self.scale * self.variance(at)
