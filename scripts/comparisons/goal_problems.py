"""Open designs with a response to minimise, for `goals`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsfnum import Choice, Design, Limit, Mixture, Range


@dataclass(frozen=True)
class Problem:
    """`response` maps a (columns, rows) array, with each choice as its number, to values.

    `noise` is a share of the distance from the least value to the median.
    """

    name: str
    design: Design
    response: Callable
    least: float
    noise: float = 0.0

    def settings(self, knobs):
        """Map (rows, columns) numbers in [0, 1] onto the design, as for any box optimiser.

        Parts are divided by their sum, and the columns of a limit are shrunk until they keep it.
        """
        settings = np.array(knobs, float)
        for factor, own in self.design.split(settings):
            if isinstance(factor, Mixture):
                own[:] = (own + 1e-12) / (own + 1e-12).sum(axis=1, keepdims=True)
            elif isinstance(factor, Choice):
                own[:] = np.minimum(own * len(factor.options) // 1, len(factor.options) - 1)
            else:
                own[:] = factor.low + own * (factor.high - factor.low)
        for limit in self.design.limits:
            columns = [self.design.names.index(name) for name in limit.coefficients]
            sums = settings[:, columns] @ list(limit.coefficients.values())
            settings[:, columns] *= (limit.high / np.maximum(sums, limit.high))[:, None]
        return settings

    @cached_property
    def span(self):
        knobs = np.random.default_rng(0).random((4000, len(self.design.names)))
        return np.median(self.response(self.settings(knobs).T)) - self.least


def cube(count, low=0.0, high=1.0):
    return [Range(f"x{k}", low, high) for k in range(count)]


def blend(count):
    return Mixture([f"p{k}" for k in range(count)])


def goldstein_price(x):
    a, b = x
    first = 1 + (a + b + 1) ** 2 * (19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2)
    second = 18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2
    return np.log(first * (30 + (2 * a - 3 * b) ** 2 * second))


def hartmann3(x):
    rates = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    distances = (rates * (x.T[:, None] - np.array(centres) / 1e4) ** 2).sum(axis=2)
    return -np.exp(-distances) @ [1, 1.2, 3, 3.2]


def levy(x):
    w = 1 + (x - 1) / 4
    middle = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum(axis=0)
    return (
        np.sin(np.pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    )


def wing_weight(x):
    low = np.array([150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025])
    high = np.array([200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08])
    area, fuel, aspect, sweep, pressure, taper, chord, load, gross, paint = (
        low + x.T * (high - low)
    ).T
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * chord / cosine) ** -0.3
    return (
        0.036 * area**0.758 * fuel**0.0035 * pressure**0.006 * shape * (load * gross) ** 0.49
        + area * paint
    )


def near(x, centre):
    return np.square(x.T - centre).sum(axis=1)


def cure(x):
    temperature, catalyst = x[4], x[5].astype(int)
    best, height = np.array([0.3, 0.75, 0.5])[catalyst], np.array([0.7, 1, 0.85])[catalyst]
    return -height * np.exp(-6 * (temperature - best) ** 2 - 3 * near(x[:4], [0.5, 0.2, 0, 0.3]))


def coupling(x):
    ligand, base = x[3].astype(int), x[4].astype(int)
    rate = np.array([0.2, 1.5, 0.6, 3, 1, 0.1])[ligand] * np.array([1, 0.3, 0.6, 0.8])[base]
    return -(1 - np.exp(-rate * (0.1 + x[0]) * (0.2 + x[1]))) * np.exp(-4 * (x[2] - 0.35) ** 2)


def options(name, count):
    return Choice(name, [f"{name}{k}" for k in range(count)])


PROBLEMS = [
    Problem("Goldstein-Price, log", Design(*cube(2, -2, 2)), goldstein_price, np.log(3)),
    Problem("Hartmann 3, noisy", Design(*cube(3)), hartmann3, -3.86278, 0.05),
    Problem("Levy 5", Design(*cube(5, -10, 10)), levy, 0),
    Problem(
        "Dixon-Price 7, noisy",
        Design(*cube(7, -2, 3)),
        lambda x: (x[0] - 1) ** 2 + np.arange(2, 8) @ (2 * x[1:] ** 2 - x[:-1]) ** 2,
        0,
        0.02,
    ),
    Problem("wing weight 10", Design(*cube(10)), wing_weight, 123.2536),
    Problem("3 of 20 matter", Design(*cube(20)), lambda x: hartmann3(x[[4, 11, 17]]), -3.86278),
    Problem("three equal parts of 6", Design(blend(6)), lambda x: -27 * x[1] * x[2] * x[4], -1),
    Problem(
        "peak on an edge of 5 parts, noisy",
        Design(blend(5)),
        lambda x: -1 / (1 + 8 * near(x, [0, 0.65, 0, 0.35, 0])),
        -1,
        0.05,
    ),
    Problem(
        "two peaks in 4 parts",
        Design(blend(4)),
        lambda x: (
            -np.maximum(
                np.exp(-25 * near(x, [0.1, 0.15, 0.6, 0.15])),
                0.7 * np.exp(-6 * near(x, [0.5, 0.3, 0.1, 0.1])),
            )
        ),
        -1,
    ),
    Problem(
        "4 parts, heat and a catalyst, noisy",
        Design(blend(4), *cube(1), options("c", 3)),
        cure,
        -1,
        0.03,
    ),
    Problem(
        "3 ranges and 2 choices",
        Design(*cube(3), options("l", 6), options("b", 4)),
        coupling,
        np.exp(-3.96) - 1,
    ),
    Problem(
        "6 ranges under a budget",
        Design(*cube(6), limits=[Limit([f"x{k}" for k in range(6)], high=2)]),
        lambda x: -np.sqrt(x.T) @ np.arange(6),
        -np.sqrt(110),
    ),
]
