"""The nearest points of a Bézier simplex, and Pareto dominance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsfnum._kernels.runtime import doubles, in_slices, kernel, subroutine
from bsfnum._support.arrays import Floats, Ints

_LEAST_DAMPING, _MOST_DAMPING = 1e-9, 1e6  # of the Gauss-Newton matrix's mean diagonal


class Net(NamedTuple):
    """A surface b(t) = sum_a t[a] c_a(t), whose slope along t[a] is degree * c_a(t).

    Each c_a has one degree less: c_a(t) = sum_i t**indices[i] * controls[i, a].
    """

    indices: Ints  # (functions, width)
    controls: Floats  # (functions, width * outputs), times the multinomial coefficients
    degree: int


@subroutine
def _evaluate(net: Net, t: Floats, y: Floats, powers: Floats, state: Floats) -> float:
    """Fill `state` with each c_a and then the residual, and give its square."""
    width, outputs = len(t), len(y)
    for a in range(width):
        for exponent in range(1, net.degree):
            powers[a, exponent] = powers[a, exponent - 1] * t[a]
    for k in range(width * outputs):
        state[k] = 0
    for i in range(len(net.indices)):
        basis = 1.0
        for a in range(width):
            basis *= powers[a, net.indices[i, a]]
        for k in range(width * outputs):
            state[k] += basis * net.controls[i, k]
    square = 0.0
    for k in range(outputs):
        residual = -y[k]
        for a in range(width):
            residual += t[a] * state[a * outputs + k]
        state[width * outputs + k] = residual
        square += residual * residual
    return square


@subroutine
def _step(
    t: Floats, state: Floats, degree: int, damping: float, system: Floats, new: Floats
) -> float:
    """Put a damped Gauss-Newton step, kept in the simplex, in `new`. Give the gain it promises.

    The largest coordinate takes up the others' changes. One at zero stays if it is pushed outwards.
    """
    width, pivot = len(t), 0
    outputs = len(state) // (width + 1)
    for a in range(width):
        pivot = a if t[a] > t[pivot] else pivot
    trace = 0.0
    for a in range(width):
        for b in range(a, width + 1):
            total = 0.0
            for k in range(outputs):
                base = state[pivot * outputs + k]
                other = (
                    -state[b * outputs + k]
                    if b == width
                    else degree * (state[b * outputs + k] - base)
                )
                total += degree * (state[a * outputs + k] - base) * other
            system[a, b] = total
        trace += system[a, a]
    for a in range(width):
        system[a, a] += damping * trace / width + 1e-300
        if a == pivot or (t[a] == 0 and system[a, width] <= 0):
            for b in range(width + 1):
                system[min(a, b), max(a, b)] = a == b
    gain = 0.0
    for a in range(width):
        gain += system[a, width] ** 2 / system[a, a]
        for b in range(a + 1, width):
            ratio = system[a, b] / system[a, a]
            for c in range(b, width + 1):
                system[b, c] -= ratio * system[a, c]
    share, moved = 1.0, 0.0  # of the step, as far as the first face that it meets
    for a in range(width - 1, -1, -1):
        for b in range(a + 1, width):
            system[a, width] -= system[a, b] * new[b]
        new[a] = system[a, width] / system[a, a]
        new[a] = new[a] if t[a] > 0 or new[a] > 0 else 0.0
        moved += new[a]
    new[pivot] = -moved
    for a in range(width):
        share = min(share, -t[a] / new[a]) if t[a] + new[a] < 0 else share
    total = 0.0
    for a in range(width):
        new[a] = t[a] + share * new[a]
        new[a] = new[a] if new[a] > 1e-14 else 0.0
        total += new[a]
    for a in range(width):
        new[a] /= total
    return gain


@kernel
def _project(
    net: Net, values: Floats, points: Floats, squares: Floats, steps: int, tolerance: float,
    powers: Floats, states: Floats, system: Floats, new: Floats,
) -> None:  # fmt: skip
    for row in range(len(values)):
        t, y, damping, now = points[row], values[row], _LEAST_DAMPING, 0
        square = _evaluate(net, t, y, powers, states[now])
        for _ in range(steps):
            gain = _step(t, states[now], net.degree, damping, system, new)
            if not gain > tolerance * square + 1e-30 or damping > _MOST_DAMPING:
                break
            trial = _evaluate(net, new, y, powers, states[1 - now])
            if trial < square:
                square, now, damping = trial, 1 - now, max(damping / 3, _LEAST_DAMPING)
                for a in range(len(t)):
                    t[a] = new[a]
            else:
                damping = max(10 * damping, 0.1)
        squares[row] = square


def project(
    net: Net, values: Floats, start: Floats, steps: int, tolerance: float, threads: int
) -> tuple[Floats, Floats]:
    """Descend from `start` to locally nearest points. Give those, and the squared distances."""
    values, points, squares = doubles(values), np.array(start, order="C"), np.empty(len(values))
    width, outputs = points.shape[1], values.shape[1]

    def work(part: slice) -> None:
        shapes = (width, net.degree), (2, (width + 1) * outputs), (width, width + 1), width
        scratch = (np.ones(shape) for shape in shapes)
        _project(net, values[part], points[part], squares[part], steps, tolerance, *scratch)

    in_slices(work, len(values), 8 * net.controls.size, threads)
    return points, squares


@kernel
def _dominated(points: Floats, others: Floats, out: NDArray[np.bool_]) -> None:
    for row in range(len(points)):
        for other in range(len(others)):
            worse = better = False
            for k in range(points.shape[1]):
                worse |= not others[other, k] <= points[row, k]  # NaN neither wins nor loses
                better |= others[other, k] < points[row, k]
            if better and not worse:
                out[row] = True
                break


def dominated(points: Floats, others: Floats) -> NDArray[np.bool_]:
    """Tell for each point whether one of `others` is no higher anywhere, and lower somewhere."""
    points, others, out = doubles(points), doubles(others), np.zeros(len(points), np.bool_)
    in_slices(lambda part: _dominated(points[part], others, out[part]), len(out), others.size, 1)
    return out
