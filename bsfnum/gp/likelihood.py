"""What an observation says of the response."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bsfnum._support.arrays import Floats, Ints
from bsfnum.gp.defaults import NoisePrior
from bsfnum.gp.sites import Sites

LOG_NOISES = math.log(1e-13), math.log(20)  # from below the jitter to nothing but noise
_LOG_SCALE_SD = 4.0  # vague, for values that have been standardised


class Observations(NamedTuple):
    """One output's transformed values. Replicates are merged, and leave their scatter.

    Attributes:
        weights: One for a typical single measurement.
        scatter: The weighted sum of squares about each value.
        repeats: The degrees of freedom of that sum.
        variances: Noise that is known, and adds to that which is learnt.
        censoring: 1 where the measurement is above `limits`, -1 where it is below, and otherwise 0.
            There, `values` and `variances` stand in for it: see `censoring.py`.
    """

    sites: Sites
    values: Floats
    weights: Floats
    scatter: Floats
    repeats: Floats
    variances: Floats
    censoring: Ints
    limits: Floats

    @classmethod
    def single(cls, sites: Sites, values: Floats, weights: Floats | None = None) -> "Observations":
        """Take plain measurements, with no replicates."""
        zeros = np.zeros(len(values))
        weights = np.ones(len(values)) if weights is None else weights
        return cls(sites, values, weights, zeros, zeros, zeros, zeros.astype(np.int64), values)

    def take(self, rows: Ints) -> "Observations":
        return Observations._make(field[rows] for field in self)

    def noisier(self, ratios: Floats) -> "Observations":
        """Multiply the variance of the noise that is learnt."""
        return self._replace(weights=self.weights / ratios, scatter=self.scatter / ratios)

    @property
    def freedom(self) -> float:
        return len(self.values) - 1 + float(self.repeats.sum())


class Jacobians(NamedTuple):
    """The (observations, parameters) derivatives of `ratios`, and of the log of `noises`."""

    ratios: Floats
    log_noises: Floats


@dataclass(frozen=True, eq=False)
class NormalLikelihood:
    """A measurement is the response plus normal noise, some of which may be known.

    Its parameters are the log of `noise`, the log of `scale` if there is one, and `coefficients`.

    Attributes:
        noise: The variance of the noise that is learnt, in the kernel's units.
        scale: The kernel's variance. It is needed only to compare known noise with the kernel, and
            is otherwise None, since the data give it in closed form.
        features: (observations, coefficients) terms of the log variance of uneven noise.
    """

    noise: float
    scale: float | None = None
    features: Floats | None = None
    coefficients: Floats | None = None

    @classmethod
    def suiting(cls, data: Observations, noise: float) -> "NormalLikelihood":
        return cls(noise, 1.0 if data.variances.any() else None)

    @property
    def leading(self) -> int:
        """How many parameters come before those with a standard normal prior."""
        return 1 if self.scale is None else 2

    @property
    def parameters(self) -> Floats:
        logs = np.log([self.noise] if self.scale is None else [self.noise, self.scale])
        return logs if self.coefficients is None else np.append(logs, self.coefficients)

    def with_parameters(self, parameters: Floats) -> "NormalLikelihood":
        scale = None if self.scale is None else math.exp(parameters[1])
        coefficients = None if self.features is None else parameters[self.leading :]
        return NormalLikelihood(math.exp(parameters[0]), scale, self.features, coefficients)

    def noisier(self) -> "NormalLikelihood":
        """Give the next to try, when rounding has left a matrix indefinite."""
        return replace(self, noise=10 * self.noise)

    @property
    def noises(self) -> Floats | float:
        """The learnt noise of one measurement at each observation's site."""
        if self.features is None or self.coefficients is None:
            return self.noise
        return np.asarray(self.noise * np.exp(self.features @ self.coefficients))

    def ratios(self, data: Observations) -> Floats:
        """Give the variance of each observation's noise, in the kernel's units."""
        learnt = self.noises / data.weights
        return learnt if self.scale is None else learnt + data.variances / self.scale

    def of_replicates(self, data: Observations) -> tuple[float, float]:
        """Give what replicates add to the sum of squares, and to the log determinant."""
        if not data.repeats.any():
            return 0.0, 0.0
        noises = self.noises
        return float((data.scatter / noises).sum()), float((data.repeats * np.log(noises)).sum())

    def jacobians(self, data: Observations) -> Jacobians:
        log_noises = np.zeros((len(data.values), self.leading))
        log_noises[:, 0] = 1
        if self.features is not None:
            log_noises = np.hstack([log_noises, self.features])
        ratios = (self.noises / data.weights)[:, None] * log_noises
        if self.scale is not None:
            ratios[:, 1] = -data.variances / self.scale
        return Jacobians(ratios, log_noises)

    def prior_terms(self, prior: NoisePrior) -> tuple[float, list[float], list[float]]:
        """Give the negative log prior of the leading parameters, its slopes and its curvatures."""
        log_noise = math.log(self.noise)
        share = float(expit(log_noise))
        cost = (prior.a + prior.b) * math.log1p(self.noise) - prior.a * log_noise
        slopes = [(prior.a + prior.b) * share - prior.a]
        curvatures = [(prior.a + prior.b) * share * (1 - share) + 1e-3]
        if self.scale is not None:
            deviate = math.log(self.scale) / _LOG_SCALE_SD
            cost += deviate**2 / 2
            slopes.append(deviate / _LOG_SCALE_SD)
            curvatures.append(_LOG_SCALE_SD**-2)
        return cost, slopes, curvatures
