"""Expectations under a normal law, as logarithms that stay accurate far into its tails."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from bsfnum._support.arrays import Floats

_LOG_ROOT = math.log(2 * math.pi) / 2


def log_excess(z: Floats) -> Floats:
    """Give log E[max(z + Z, 0)], which is log(φ(z) + z Φ(z)), as Ament et al. (2023) do."""
    tail = np.minimum(z, 0).clip(min=-1e150)
    # Below zero it is φ(z) (1 - |z| Φ(z) / φ(z)), and the bracket tends to 1 / z².
    bracket = 1 + tail * erfcx(-tail / math.sqrt(2)) * math.sqrt(math.pi / 2)
    bracket = np.where(tail < -1e4, 1 / (tail**2 + 3), bracket)
    below = -(tail**2) / 2 - _LOG_ROOT + np.log(bracket)
    if not (above := z > 0).any():
        return np.asarray(below)
    head = z[above].clip(max=1e150)
    below[above] = np.log(head * ndtr(head) + np.exp(-(head**2) / 2 - _LOG_ROOT))
    return np.asarray(below)


def log_tent(distance: Floats, width: Floats) -> Floats:
    """Give log E[max(width - |distance + Z|, 0)], for non-negative arguments."""
    near, middle, far = (log_excess(each - distance) for each in (width, 0 * width, -width))
    with np.errstate(divide="ignore", invalid="ignore"):
        exact = near + np.log1p(np.exp(far - near) - 2 * np.exp(middle - near))
        narrow = 2 * np.log(width) - distance**2 / 2 - _LOG_ROOT  # there, the terms above cancel
    return np.asarray(np.where((width * (1 + distance) < 1e-2) | np.isnan(exact), narrow, exact))


def log_between(low: Floats, high: Floats) -> Floats:
    """Give log P(low < Z < high)."""
    flip = low > -high  # into the left tail, where the distribution function is accurate
    small, large = log_ndtr(np.where(flip, -high, low)), log_ndtr(np.where(flip, -low, high))
    return np.asarray(large + np.log(np.maximum(-np.expm1(small - large), 1e-300)))


def mean_distance(mean: Floats, deviation: Floats) -> Floats:
    """Give E|mean + deviation Z|."""
    size = np.abs(mean)
    return np.asarray(size + 2 * deviation * np.exp(log_excess(-size / deviation)))


def _wallace(freedom: float) -> float:
    return (8 * freedom + 1) / (8 * freedom + 3)


def from_student(t: Floats, freedom: float) -> Floats:
    """Give the normal deviates that are as rare as some of Student's t (Wallace 1959).

    The map is within 2% of exact from three degrees of freedom on, and `to_student` undoes it.
    """
    sizes = np.sqrt(freedom * np.log1p(np.square(np.abs(t).clip(max=1e150)) / freedom))
    return np.asarray(np.copysign(_wallace(freedom) * sizes, t))


def to_student(z: Floats, freedom: float) -> Floats:
    exponents = (np.square(z / _wallace(freedom)) / freedom).clip(max=600)
    return np.asarray(np.copysign(np.sqrt(freedom * np.expm1(exponents)), z))
