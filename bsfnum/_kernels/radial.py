"""Correlations that depend on the squared distance q alone, in loops that vectorise."""

import enum
import math

import numpy as np

from bsfnum._kernels.runtime import doubles, inlined, kernel
from bsfnum._support.arrays import Floats

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(k) for k in range(14))


class Profile(enum.IntEnum):
    GAUSSIAN = 0  # exp(-q / 2)
    RATIONAL_QUADRATIC = 1  # (1 + q / 4)**-2
    MATERN52 = 2  # (1 + r + r**2 / 3) exp(-r), for r = sqrt(5 q)
    MATERN32 = 3  # (1 + r) exp(-r), for r = sqrt(3 q)
    EXPONENTIAL = 4  # exp(-sqrt(q)), whose slope is taken to be zero where q is


@inlined
def _decay(x: float) -> float:
    """Give exp(-x) to two roundings, without the library call that would stop vectorisation.

    It is cut off at exp(-60), so that products of results do not become subnormal and slow.
    """
    x = -x if x < 60 else -60.0
    shifted = x * (1 / math.log(2)) + _ROUNDER
    whole = shifted - _ROUNDER
    r, c = x - whole * _LN2_HIGH - whole * _LN2_LOW, _TAYLOR
    r2 = r * r
    r4 = r2 * r2  # Estrin's scheme, whose products do not wait for each other
    low = c[2] + c[3] * r + (c[4] + c[5] * r) * r2
    middle = c[6] + c[7] * r + (c[8] + c[9] * r) * r2
    high = c[10] + c[11] * r + (c[12] + c[13] * r) * r2
    power = np.int64(np.float64(shifted).view(np.int64) + 1023 << 52).view(np.float64)
    return float((1 + (r + (low + (middle + high * r4) * r4) * r2)) * power)


@kernel
def _correlate(
    profile: int, rows: Floats, columns: Floats, gaps: Floats, out: Floats, slopes: Floats
) -> None:
    numbers = rows.shape[1] - len(gaps)
    for row in range(len(rows)):
        values, slope = out[row], slopes[min(row, len(slopes) - 1)]
        for at in range(len(values)):
            values[at] = 0
        for axis in range(numbers):
            others, here = columns[axis], rows[row, axis]
            for at in range(len(values)):
                values[at] += (others[at] - here) ** 2
        for axis in range(numbers, rows.shape[1]):
            others, here, gap = columns[axis], rows[row, axis], gaps[axis - numbers]
            for at in range(len(values)):
                values[at] += gap if others[at] != here else 0.0
        if profile == Profile.GAUSSIAN:
            for at in range(len(values)):
                decay = _decay(0.5 * values[at])
                values[at], slope[at] = decay, -0.5 * decay
        elif profile == Profile.RATIONAL_QUADRATIC:
            for at in range(len(values)):
                base = 4 / (4 + values[at])
                values[at], slope[at] = base * base, -0.5 * base * base * base
        elif profile == Profile.MATERN32:
            for at in range(len(values)):
                r = math.sqrt(3 * values[at])
                decay = _decay(r)
                values[at], slope[at] = (1 + r) * decay, -1.5 * decay
        elif profile == Profile.EXPONENTIAL:
            for at in range(len(values)):
                r = math.sqrt(values[at])
                decay = _decay(r)
                values[at], slope[at] = decay, -0.5 * decay / r if r > 1e-7 else 0.0
        else:
            for at in range(len(values)):
                r = math.sqrt(5 * values[at])
                decay = _decay(r)
                values[at], slope[at] = (1 + r + r * r * (1 / 3)) * decay, -5 / 6 * (1 + r) * decay


def correlate(
    profile: Profile, a: Floats, b: Floats, slopes: Floats | None = None, gaps: Floats | None = None
) -> Floats:
    """Give the (a, b) correlations, and put their derivatives by q in `slopes` if it is given.

    The last `len(gaps)` columns are labels, each of which adds its gap to q where it differs.
    """
    out = np.empty((len(a), len(b)))
    slopes = np.empty((1, len(b))) if slopes is None else slopes
    gaps = np.empty(0) if gaps is None else gaps.copy()
    _correlate(int(profile), a.copy(), b.T.copy(), gaps, out, slopes)
    return out


@kernel
def _sum_unlike(weights: Floats, codes: Floats, out: Floats) -> None:
    for label in range(len(codes)):
        own, sums = codes[label], out[label]
        for other in range(len(own)):
            code, column = own[other], weights[other]
            for row in range(len(own)):
                sums[row] += column[row] if own[row] != code else 0.0


def sum_unlike(weights: Floats, codes: Floats) -> Floats:
    """Give, for each row i and label, the sum of weights[i, j] over the j of another code."""
    out = np.zeros(codes.shape[::-1])
    _sum_unlike(doubles(weights.T), doubles(codes.T), out)
    return out.T
