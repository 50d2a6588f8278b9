"""Monotone maps from an output's own units to those in which a process explains it."""

import abc
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from bsfnum._support.arrays import Floats

_FAR = 1e6  # deviations from the centre, beyond which squares might overflow and nothing is learnt
_MOST_EXPONENT = 680.0  # short of overflow
_RESIDUE = 1e-12  # of the largest value: a smaller one is most likely a zero, but for rounding
_OTHER_SIDE = 0.1  # of an amount's range: a logarithm would crease a response that crosses zero
_BULK = 0.85  # the share of values that must be skewed. A few large ones are only a peak


def rounded(values: Floats) -> Floats:
    """Drop the last digits, so that a change of units cannot alter a search."""
    return values.astype(np.float32).astype(np.float64)


def centre_and_spread(values: Floats, weights: Floats) -> tuple[float, float]:
    """Give the weighted mean and deviation, at any finite magnitude."""
    if (values == values[0]).all():
        return float(values[0]), 0.0
    unit = 2.0 ** (math.frexp(np.abs(values).max())[1] - 1)
    anchor = values[weights.argmax()] / unit
    shares = weights / weights.sum()
    offsets = values / unit - anchor
    centre = shares @ offsets
    return float(anchor + centre) * unit, math.sqrt(shares @ np.square(offsets - centre)) * unit


@dataclass(frozen=True, kw_only=True)
class Transform(abc.ABC):
    """Maps values to *latent* ones of size about one. `inverse` stops at `low` and `high`."""

    low: float = -math.inf
    high: float = math.inf

    @abc.abstractmethod
    def forward(self, values: Floats) -> Floats: ...

    @abc.abstractmethod
    def unbounded_inverse(self, latent: Floats) -> Floats: ...

    def inverse(self, latent: Floats) -> Floats:
        return self.unbounded_inverse(latent).clip(self.low, self.high)

    def prediction(self, medians: Floats, variances: Floats) -> Floats:
        """Give the one number that stands for a latent distribution."""
        return self.inverse(medians)

    def latent_ends(self, low: float, high: float) -> tuple[float, float]:
        """Give the latent interval whose values lie from `low` to `high`."""
        if high < self.low:
            return -math.inf, -math.inf
        if low > self.high:
            return math.inf, math.inf
        first, last = self.forward(np.array([low, high], np.float64)).tolist()
        return -math.inf if low <= self.low else first, math.inf if high >= self.high else last


@dataclass(frozen=True)
class Linear(Transform):
    """(y - centre) / spread."""

    centre: float
    spread: float

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Linear":
        """Standardise these values. If they are all the same, their size stands for a spread."""
        centre, spread = centre_and_spread(values, weights)
        return cls(centre, spread or abs(centre) or 1.0)

    def forward(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return (values / 2 - self.centre / 2) / self.spread * 2

    def unbounded_inverse(self, latent: Floats) -> Floats:
        return self.centre + self.spread * latent

    def to_fit(self, values: Floats) -> Floats:
        """Give latent values to fit. Whatever is within rounding of the centre is the centre."""
        return rounded(self.forward(values).clip(-_FAR, _FAR) + 64 - 64)

    def log_slopes(self, values: Floats) -> Floats:
        return np.full(len(values), -math.log(self.spread))


@dataclass(frozen=True)
class Logarithmic(Linear):
    """asinh(y / asinh_scale), standardised: linear below that scale, and logarithmic above it.

    Attributes:
        ceiling: The asinh beyond which the map goes straight on, as the exponential of a doubtful
            number would be absurd.
    """

    asinh_scale: float
    ceiling: float = math.inf

    @classmethod
    def around(cls, values: Floats, weights: Floats, asinh_scale: float) -> "Logarithmic":
        centre, spread = centre_and_spread(np.arcsinh(values / asinh_scale), weights)
        return cls(centre, spread or 1.0, asinh_scale)

    @classmethod
    def pure(cls, values: Floats, weights: Floats) -> "Logarithmic":
        """Give the one that is a logarithm at all these values but zero."""
        sizes = np.abs(values[values != 0])
        return cls.around(values, weights, float(sizes.min()) / 1e3 if len(sizes) else 1.0)

    @property
    def _straight_from(self) -> float:
        return min(self.ceiling, _MOST_EXPONENT - max(math.log(self.asinh_scale), 0))

    def forward(self, values: Floats) -> Floats:
        most = self._straight_from
        with np.errstate(over="ignore"):
            sizes = np.abs(values / self.asinh_scale)
        beyond = (sizes - math.sinh(most)).clip(min=0) / math.cosh(most)
        return super().forward(np.copysign(np.arcsinh(sizes).clip(max=most) + beyond, values))

    def unbounded_inverse(self, latent: Floats) -> Floats:
        bent = super().unbounded_inverse(latent)
        most = self._straight_from
        sizes = np.abs(bent)
        curved = np.sinh(sizes.clip(max=most)) + math.cosh(most) * (sizes - most).clip(min=0)
        return np.asarray(np.copysign(self.asinh_scale * curved, bent))

    def log_slopes(self, values: Floats) -> Floats:
        return np.asarray(-np.log(np.hypot(values, self.asinh_scale)) - math.log(self.spread))

    def with_ceiling(self, latent: Floats, room: float) -> "Logarithmic":
        """Put the ceiling that many latent units above the largest of some values."""
        top = np.abs(self.centre + self.spread * latent).max()
        return replace(self, ceiling=float(top + self.spread * room))


@dataclass(frozen=True, kw_only=True)
class Probit(Transform):
    """The value is a chance: that the latent value, plus standard normal noise, is positive."""

    low: float = 0.0
    high: float = 1.0

    def forward(self, values: Floats) -> Floats:
        return np.asarray(ndtri(values.clip(0, 1)))

    def unbounded_inverse(self, latent: Floats) -> Floats:
        return np.asarray(ndtr(latent).round(12))

    def prediction(self, medians: Floats, variances: Floats) -> Floats:
        """Give the mean chance, which is the chance that the next run passes."""
        return self.inverse(medians / np.sqrt(1 + variances))


def logarithms(values: Floats, weights: Floats) -> list[Logarithmic]:
    """Give those worth a trial, with a scale at or below the smallest values, or at the median.

    They suit amounts, which lie on one side of zero but for noise, and are skewed away from it.
    Zeros have no say in that: a pile of them is a floor, and no sign of a logarithm.
    """
    nonzero = values != 0
    sizes = np.sort(np.abs(values[nonzero]))
    ordered = np.sort(values)
    low = ordered[len(values) // 20]
    high = ordered[-1 - len(values) // 20]
    if len(sizes) < 4 or min(-low, high) > _OTHER_SIDE * max(-low, high):
        return []
    one_sign = ordered[0] > 0 or ordered[-1] < 0
    lowest = sizes[0] / 1e3 if one_sign else sizes[len(sizes) // 10]
    scales = [float(max(each, sizes[-1] * _RESIDUE)) for each in (lowest, sizes[len(sizes) // 2])]
    bulk = nonzero & (np.abs(values) <= sizes[int(_BULK * (len(sizes) - 1))])
    some = values[bulk]
    plain = Linear.of(some, weights[bulk]).log_slopes(some).sum()
    return [
        Logarithmic.around(values, weights, scale)
        for scale in scales
        if scale
        and Logarithmic.around(some, weights[bulk], scale).log_slopes(some).sum() > plain + 1
    ]
