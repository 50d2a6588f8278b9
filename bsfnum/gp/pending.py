"""Conditioning on points whose results are not in yet, which moves covariances and no mean."""

import math
from collections.abc import Callable

import numpy as np

from bsfnum._support.arrays import Floats


class Pending:
    """The covariance of some Gaussian variables, less what pending measurements will explain.

    The variables may be a process's values at fixed sites, or a model's coefficients. Each
    measurement takes the square of one vector, its *step*, from their covariance.

    Args:
        times: Multiplies a vector by the covariance before any pending measurement.
        size: The number of variables.
    """

    def __init__(self, times: Callable[[Floats], Floats], size: int) -> None:
        self._times, self._count = times, 0
        self._steps, self._signs = np.empty((16, size)), np.empty(16)

    @property
    def steps(self) -> Floats:
        """The (measurements, variables) steps so far."""
        return self._steps[: self._count]

    def times(self, vector: Floats) -> Floats:
        """Multiply a vector by the covariance that is left."""
        return (
            self._times(vector) - (self._signs[: self._count] * (self.steps @ vector)) @ self.steps
        )

    def observe(self, row: Floats, noise: float) -> Floats:
        """Condition on a measurement of `row @ variables`, and give its step.

        A negative noise takes a measurement away, and then the step's square joins the covariance.
        """
        cross = self.times(row)
        step = cross / math.sqrt(abs(noise + max(float(row @ cross), 0)))
        if self._count == len(self._steps):
            self._steps, self._signs = np.vstack([self._steps] * 2), np.tile(self._signs, 2)
        self._steps[self._count], self._signs[self._count] = step, math.copysign(1, noise)
        self._count += 1
        return step
