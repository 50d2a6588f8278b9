"""Condition on measurements whose results are not in yet.

`PendingSites` does so for a process, at any site. `Pending` does so for a fixed set of variables,
where it costs one vector for each measurement.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from bsfnum._support.arrays import Floats
from bsfnum.gp.process import Process, Projection
from bsfnum.gp.sites import Sites, stacked

_LEAST_NOISE = 1e-8  # of the variance at the pending sites, so that their covariance factors
_MOST_REFACTORED = 64  # pending sites; after them, new ones extend the factor


@dataclass(frozen=True, eq=False)
class PendingSites:
    """One process's view of some sites that are believed to turn out at given values.

    Attributes:
        misses: The believed values less the process's means.
        noises: The variances of measurements there, in the kernel's units.
        whiten: Makes those measurements independent.
        jitter: Is added to their variances, if there are enough of them for `whiten` to extend.
    """

    process: Process
    at: Projection
    misses: Floats
    noises: Floats
    whiten: Floats
    jitter: float

    @classmethod
    def of(cls, process: Process, sites: Sites, values: Floats, noises: Floats) -> "PendingSites":
        at = process.project(sites)
        return cls._factored(process, at, values - at.mean, noises)

    @classmethod
    def _factored(
        cls, process: Process, at: Projection, misses: Floats, noises: Floats
    ) -> "PendingSites":
        covariance = process.covariance(at, at)
        variances = covariance.diagonal()
        floor = max(_LEAST_NOISE * variances.max(), -2 * variances.min()) + noises.min()
        values, vectors = scipy.linalg.eigh(covariance + np.diag(noises), check_finite=False)
        jitter = 0.0
        if len(misses) > _MOST_REFACTORED:
            jitter = max(floor - noises.min(), 8 * (noises.min() - values[0]), 1e-300)
        values = values + jitter if jitter else values.clip(min=floor)
        return cls(process, at, misses, noises, vectors.T / np.sqrt(values)[:, None], jitter)

    def extended(self, sites: Sites, values: Floats, noises: Floats) -> "PendingSites":
        process = self.process
        new = process.project(sites)
        at = Projection(
            stacked(self.at.sites, sites),
            np.append(self.at.mean, new.mean),
            np.hstack([self.at.explained, new.explained]),
            np.append(self.at.unknown, new.unknown),
        )
        all_misses = np.append(self.misses, values - new.mean)
        all_noises = np.append(self.noises, noises)
        if self.jitter:
            steps = self.steps(new)
            left = process.covariance(new, new) - steps.T @ steps + np.diag(noises)
            variances, vectors = scipy.linalg.eigh(left, check_finite=False)
            # Rounding that outgrows the jitter would be magnified by every later extension.
            if variances[0] > noises.min() - self.jitter / 2:
                corner = vectors.T / np.sqrt(variances + self.jitter)[:, None]
                whiten = np.pad(self.whiten, (0, len(corner)))
                whiten[len(self.whiten) :] = np.hstack([-(corner @ steps.T) @ self.whiten, corner])
                return PendingSites(process, at, all_misses, all_noises, whiten, self.jitter)
        return self._factored(process, at, all_misses, all_noises)

    def steps(self, at: Projection) -> Floats:
        """Give (pending, sites) numbers, whose products are the covariance that is taken away."""
        return self.whiten @ self.process.covariance(self.at, at)

    def moments(self, sites: Sites) -> tuple[Floats, Floats]:
        """Give what `Process.moments` will, once those measurements are in."""
        at = self.process.project(sites)
        steps = self.steps(at)
        before = self.process.variance(at)
        after = np.maximum(before - np.einsum("ij,ij->j", steps, steps), 1e-6 * before)
        return at.mean + self.whiten @ self.misses @ steps, self.process.scale * after


class Pending:
    """The covariance of some Gaussian variables, less what pending measurements will explain.

    The variables may be a process's values at fixed sites, or a model's coefficients. Each
    measurement takes the square of one vector, its *step*, from their covariance.

    Args:
        times: Multiplies a vector by the covariance before any pending measurement.
        size: The number of variables.
    """

    def __init__(self, times: Callable[[Floats], Floats], size: int) -> None:
        self._times = times
        self._count = 0
        self._steps = np.empty((16, size))
        self._signs = np.empty(16)

    @property
    def steps(self) -> Floats:
        """The (measurements, variables) steps so far."""
        return self._steps[: self._count]

    def _taken(self, products: Floats) -> Floats:
        return (self._signs[: self._count] * products) @ self.steps

    def times(self, vector: Floats) -> Floats:
        """Multiply a vector by the covariance that is left."""
        return self._times(vector) - self._taken(self.steps @ vector)

    def observe(self, row: Floats, noise: float) -> Floats:
        """Condition on a measurement of `row @ variables`, and give its step.

        A negative noise takes a measurement away, and then the step's square joins the covariance.
        """
        cross = self.times(row)
        return self._add(cross, float(row @ cross), noise)

    def observe_variable(self, index: int, noise: float) -> tuple[Floats, float]:
        """Do so for one variable. Give its step, and the deviation of its measurement."""
        row = np.zeros(self._steps.shape[1])
        row[index] = 1
        cross = self._times(row) - self._taken(self.steps[:, index])
        return self._add(cross, cross[index], noise), math.sqrt(noise + max(cross[index], 0))

    def _add(self, cross: Floats, variance: float, noise: float) -> Floats:
        step = cross / math.sqrt(abs(noise + max(variance, 0)))
        if self._count == len(self._steps):
            self._steps = np.vstack([self._steps, self._steps])
            self._signs = np.tile(self._signs, 2)
        self._steps[self._count] = step
        self._signs[self._count] = math.copysign(1, noise)
        self._count += 1
        return step
