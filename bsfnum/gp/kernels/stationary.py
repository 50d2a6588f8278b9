"""Kernels that depend on a distance alone, under a metric that is tuned."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsfnum._kernels.radial import Profile as Profile
from bsfnum._kernels.radial import correlate, sum_unlike
from bsfnum._support.arrays import Floats, Ints
from bsfnum.gp.defaults import LengthPrior
from bsfnum.gp.frame import Frame, with_roots
from bsfnum.gp.kernels.base import Gram, Kernel
from bsfnum.gp.sites import Sites

# For each profile, the length that does the work of a Matérn-5/2 length of one, so that tuning can
# start where another profile's ended.
_LENGTHS = {
    Profile.GAUSSIAN: 0.5,
    Profile.RATIONAL_QUADRATIC: 0.6,
    Profile.MATERN52: 1.0,
    Profile.MATERN32: 1.6,
    Profile.EXPONENTIAL: 2.0,
}


@dataclass(frozen=True, eq=False)
class Metric:
    """Which parts of a distance are free.

    The parameters are the shared length, a log scale for each of several factors (automatic
    relevance determination, or ARD), and then those that are asked for here.

    Attributes:
        by_part: Whether each part of a mixture has a log scale too.
        sheared: Whether each pair of columns has a shear.
    """

    frame: Frame
    prior: LengthPrior
    by_part: bool = False
    sheared: bool = False

    @cached_property
    def log_ard_scales(self) -> Floats:
        """The (columns, parameters) effects on each column's log scale."""
        owners = self.frame.owners
        factors = np.unique(owners)
        effects = [np.full((len(owners), 1), -self.prior.sd)]
        if len(factors) > 1:
            effects.append(self.prior.ard_sd * (owners[:, None] == factors))
        if self.by_part:
            # Two parts have only one direction to vary in.
            widths = np.bincount(owners)[owners]
            parts = np.flatnonzero(self.frame.parts & (widths[: len(self.frame.parts)] > 2))
            effects.append(self.prior.ard_sd * np.eye(len(owners))[:, parts])
        return np.hstack(effects)

    @cached_property
    def shears(self) -> tuple[Ints, ...]:
        """The rows and the columns of the free entries off the diagonal."""
        width = len(self.frame.numbers) if self.sheared else 0
        return np.nonzero(~np.eye(width, dtype=bool))

    @property
    def size(self) -> int:
        return len(self.log_ard_scales.T) + len(self.shears[0])


class StationaryKernel(Kernel):
    """A profile of the squared distance q between the rows of `frame(sites) @ matrix`.

    Each label that differs adds its one of `gaps` to q.

    Args:
        parameters: Those that are left out are zero.
    """

    def __init__(self, profile: Profile, metric: Metric, parameters: Floats) -> None:
        self.profile = profile
        self.metric = metric
        self._parameters = np.zeros(metric.size)
        self._parameters[: len(parameters)] = parameters
        count = metric.log_ard_scales.shape[1]
        width = len(metric.frame.numbers)
        length = metric.prior.median * _LENGTHS[profile]
        self._scales = np.exp(metric.log_ard_scales @ self._parameters[:count]) / length
        self._matrix = np.eye(width)
        self._matrix[metric.shears] = metric.prior.shear_sd * self._parameters[count:]
        self._matrix *= self._scales[:width, None]
        self._gaps = metric.frame.gaps * self._scales[width:] ** 2

    @classmethod
    def of_length(cls, metric: Metric, length: float) -> "StationaryKernel":
        """Give the Matérn-5/2 kernel that has this length in every direction."""
        deviate = math.log(length / metric.prior.median) / metric.prior.sd
        return cls(Profile.MATERN52, metric, np.array([deviate]))

    @property
    def parameters(self) -> Floats:
        return self._parameters

    def with_parameters(self, parameters: Floats) -> "StationaryKernel":
        return StationaryKernel(self.profile, self.metric, parameters)

    def lengthened(self, factor: float) -> "StationaryKernel":
        parameters = self._parameters.copy()
        parameters[0] += math.log(factor) / self.metric.prior.sd
        return self.with_parameters(parameters)

    @cached_property
    def _map(self) -> Floats:
        """Takes sites to their coordinates under the metric, followed by their codes."""
        frame = self.metric.frame
        width = len(frame.numbers)
        whole = np.zeros((len(frame.is_part), width + len(frame.labels)))
        whole[frame.numbers, :width] = self._matrix / frame.scales[:, None]
        whole[frame.labels, np.arange(width, whole.shape[1])] = 1
        return whole

    def _moved(self, sites: Floats) -> Floats:
        frame = self.metric.frame
        return with_roots(sites, frame.is_part, frame.sqrt_offset) @ self._map

    def between(self, a: Sites, b: Sites) -> Floats:
        return correlate(self.profile, self._moved(a), self._moved(b), gaps=self._gaps)

    def diagonal(self, sites: Sites) -> Floats:
        return np.ones(len(sites))

    def gram(self, sites: Sites) -> Gram:
        moved = self._moved(sites)
        slopes = np.empty((len(sites), len(sites)))  # the derivatives by q
        matrix = correlate(self.profile, moved, moved, slopes, self._gaps)
        pairs: list[tuple[Floats, Floats, Floats]] = []

        def contract(weights: Floats) -> Floats:
            if not pairs:  # most trials are never differentiated
                pairs.append(self._pairs(sites))
            return self._by_distance(weights * slopes, *pairs[0], moved[:, len(self._matrix) :])

        return Gram(matrix, contract)

    def _pairs(self, sites: Floats) -> tuple[Floats, Floats, Floats]:
        """Give columns f and g, and a stack of them.

        Each entry of the metric changes q[i, j] by (f[i] - f[j]) (g[i] - g[j]). Multiplied out, all
        the sums of those changes come from one product with the stack.
        """
        down, across = self.metric.shears
        f = self.metric.frame(sites)
        moved = f @ self._matrix
        g = 2 * moved @ self._matrix.T
        if len(down):
            sheared = 2 * self.metric.prior.shear_sd * self._scales[down] * moved[:, across]
            f = np.hstack([f, f[:, down]])
            g = np.hstack([g, sheared])
        return f, g, np.hstack([f, g, f * g, np.ones((len(sites), 1))])

    def _by_distance(
        self, weights: Floats, f: Floats, g: Floats, stack: Floats, codes: Floats
    ) -> Floats:
        """Give, for each row i and parameter, the sum over j of weights[i, j] * dq[i, j]."""
        width = len(self._matrix)
        count = f.shape[1]
        totals = weights @ stack
        sums = totals[:, 2 * count : -1] - g * totals[:, :count]
        sums += f * (g * totals[:, -1:] - totals[:, count : 2 * count])
        by_column = sums[:, :width]
        if len(self._gaps):
            by_column = np.hstack([by_column, 2 * self._gaps * sum_unlike(weights, codes)])
        return np.hstack([by_column @ self.metric.log_ard_scales, sums[:, width:]])
