"""Monotone maps from an output's own units to those in which a process explains it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bsfnum._support.arrays import Floats

_FAR = 1e6  # deviations from the centre, beyond which squares might overflow and nothing is learnt
_MOST_EXPONENT = 680.0  # short of overflow
# A fit whose errors are this share of the spread may grow exponentially for one spread above the
# data, and a better one much further.
_ROOM = 0.1
_RESIDUE = 1e-12  # of the largest value: a smaller one is most likely a zero, but for rounding
_OTHER_SIDE = 0.1  # of an amount's range: a warp would put a crease in a response that crosses zero
# The share of values that must be skewed. A few large ones are a peak, which a warp would flatten.
_BULK = 0.85


def rounded(values: Floats) -> Floats:
    """Drop the last digits, so that a change of units cannot alter a search."""
    return values.astype(np.float32).astype(np.float64)


def centre_and_spread(values: Floats, weights: Floats) -> tuple[float, float]:
    """Give the weighted mean and deviation, at any finite magnitude."""
    if (values == values[0]).all():
        return float(values[0]), 0.0
    unit = 2.0 ** (math.frexp(np.abs(values).max())[1] - 1)
    anchor, shares = values[weights.argmax()] / unit, weights / weights.sum()
    offsets = values / unit - anchor
    centre = shares @ offsets
    return float(anchor + centre) * unit, math.sqrt(shares @ np.square(offsets - centre)) * unit


@dataclass(frozen=True)
class Warp:
    """(asinh(y / knee) - centre) / spread, or with no knee (y - centre) / spread.

    It is linear below the knee and logarithmic above it, for either sign.

    Attributes:
        sign: That of every value seen, which predictions then keep, or else zero.
        ceiling: The asinh beyond which `inverse` goes straight on, as an exponential of a doubtful
            number would be absurd.
    """

    centre: float
    spread: float
    knee: float | None = None
    sign: int = 0
    ceiling: float = math.inf

    @classmethod
    def of(cls, values: Floats, weights: Floats, knee: float | None = None) -> "Warp":
        """Standardise these values. If they are all the same, their size stands for a spread."""
        if knee is None:
            centre, spread = centre_and_spread(values, weights)
            return cls(centre, spread or abs(centre) or 1.0)
        sign = int(values.min() >= 0) - int(values.max() <= 0)
        centre, spread = centre_and_spread(np.arcsinh(values / knee), weights)
        return cls(centre, spread or 1.0, knee, sign)

    def exactly(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            bent = values if self.knee is None else np.arcsinh(values / self.knee)
            return (bent / 2 - self.centre / 2) / self.spread * 2

    def __call__(self, values: Floats) -> Floats:
        # Whatever is within rounding of the centre is the centre, in any units.
        return rounded(self.exactly(values).clip(-_FAR, _FAR) + 64 - 64)

    def log_slopes(self, values: Floats) -> Floats:
        if self.knee is None:
            return np.full(len(values), -math.log(self.spread))
        return np.asarray(-np.log(np.hypot(values, self.knee)) - math.log(self.spread))

    def inverse(self, warped: Floats) -> Floats:
        bent = self.centre + self.spread * warped
        if self.knee is None:
            return bent
        sizes = np.abs(bent) * (bent * self.sign >= 0)
        most = min(self.ceiling, _MOST_EXPONENT - max(math.log(self.knee), 0))
        curved = np.sinh(sizes.clip(max=most)) + math.cosh(most) * (sizes - most).clip(min=0)
        return np.asarray(np.where(sizes > 0, np.copysign(self.knee * curved, bent), 0.0))

    def trusted(self, warped: Floats, errors: Floats) -> "Warp":
        """Set the ceiling above these values, the further the better they were predicted."""
        top = np.abs(self.centre + self.spread * warped).max()
        room = self.spread * _ROOM**2 / max(float(np.square(errors).mean()), 1e-4)
        return self if self.knee is None else replace(self, ceiling=float(top + room))

    def deviation(self, means: Floats, variances: Floats) -> Floats:
        """Give half the distance between the values one deviation either side of each mean."""
        reach = np.sqrt(variances)
        if self.knee is None:
            return self.spread * reach
        # A mean on the wrong side of zero is a prediction of zero, but not a certain one.
        zero = -self.centre / self.spread
        means = np.where((means - zero) * self.sign < 0, zero, means)
        return self.inverse(means + reach) / 2 - self.inverse(means - reach) / 2


def compressions(values: Floats, weights: Floats) -> list[Warp]:
    """Give the warps worth a trial: a knee at or below the smallest values, and one at the median.

    They suit amounts, which lie on one side of zero but for noise, and are skewed away from it.
    """
    sizes = np.sort(np.abs(values[values != 0]))
    ordered = np.sort(values)
    low, high = ordered[len(values) // 20], ordered[-1 - len(values) // 20]
    if len(sizes) < 4 or min(-low, high) > _OTHER_SIDE * max(-low, high):
        return []
    one_sign = ordered[0] > 0 or ordered[-1] < 0
    lowest = sizes[0] / 1e3 if one_sign else sizes[len(sizes) // 10]  # the first is a logarithm
    knees = [float(max(each, sizes[-1] * _RESIDUE)) for each in (lowest, sizes[len(sizes) // 2])]
    bulk = np.abs(values) <= sizes[int(_BULK * (len(sizes) - 1))]

    def normality(knee: float | None) -> float:
        return float(Warp.of(values[bulk], weights[bulk], knee).log_slopes(values[bulk]).sum())

    plain = normality(None) + 1
    return [Warp.of(values, weights, knee) for knee in knees if knee and normality(knee) > plain]
