"""The responses and catalogues that `campaigns` learns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
TEST = 2000


@dataclass(frozen=True)
class Task:
    """One seed's data. Each array of values is (rows, outputs)."""

    pool: Array | None  # None where any point of the simplex may be asked for
    measure: Callable[[Array, NDArray[np.int64]], Array]  # of points and their rows in the pool
    test: Array
    truth: Array  # without noise, where that is known
    held_out: Array  # as they would be measured


@dataclass(frozen=True)
class Problem:
    name: str
    dimension: int
    budget: int
    task: Callable[[int], Task]
    group: str = "Synthetic and Pareto, tuned on"


def synthetic(
    name: str, dimension: int, budget: int, response: Callable[[Array], Array], noise: float = 0.0
) -> Problem:
    """`response` maps (coordinates, rows) to rows; `noise` is a share of its standard deviation."""

    def task(seed: int) -> Task:
        random = np.random.default_rng([seed, 1])
        test = random.dirichlet(np.ones(dimension + 1), TEST)
        truth = response(test.T)[:, None]

        def measure(points: Array, _: object = None) -> Array:
            return response(points.T)[:, None] + random.normal(
                0, noise * truth.std(), (len(points), 1)
            )

        return Task(None, measure, test, truth, measure(test))

    return Problem(name, dimension, budget, task)


def catalogue(name: str, budget: int, points: Array, values: Array) -> Problem:
    """Each seed holds out 30% of the distinct points, and offers one row of each of the others."""
    points = points / points.sum(axis=1, keepdims=True)
    distinct = np.unique(points.round(9), axis=0, return_index=True)[1]

    def task(seed: int) -> Task:
        rows = np.random.default_rng([seed, 1]).permutation(distinct)
        test, pool = np.split(rows, [round(0.3 * len(rows))])
        truth = values[test]
        return Task(points[pool], lambda _, at: values[pool[at]], points[test], truth, truth)

    return Problem(name, points.shape[1] - 1, budget, task)


def bump(t: Array, centre: list[float], width: float) -> Array:
    return np.exp(-np.square(t.T - centre).sum(axis=1) / (2 * width**2))


def rough_field(t: Array) -> Array:
    """Give one fixed draw from a Matérn-5/2 process of length 0.4: the rival's own prior."""
    random = np.random.default_rng(0)
    waves = random.normal(size=(300, len(t))) / np.sqrt(random.chisquare(5, (300, 1)) / 5) / 0.4
    return np.cos(t.T @ waves.T + random.uniform(0, 2 * np.pi, 300)).sum(axis=1)


SYNTHETIC = [
    synthetic("wave", 1, 30, lambda t: np.sin(9 * t[1]) / (1 + 2 * t[1])),
    synthetic("sharp peak", 1, 40, lambda t: 1 / (1 + ((t[1] - 0.62) / 0.03) ** 2)),
    synthetic("kink", 1, 30, lambda t: np.abs(t[1] - 0.37) + 0.3 * t[1] ** 2),
    synthetic("noisy sine", 1, 40, lambda t: np.sin(np.pi * t[1]) + 0.2 * t[1], 0.15),
    synthetic("step", 1, 30, lambda t: t[1] + 0.5 * (t[0] > 0.41)),
    synthetic("ripple", 2, 50, lambda t: np.sin(6 * t[0]) * np.cos(4 * t[1]) + t[2] ** 2),
    synthetic("peak", 2, 60, lambda t: bump(t, [0.5, 0.3, 0.2], 0.1) + 0.3 * t[0]),
    synthetic("eutectic", 2, 60, lambda t: np.max(t.T * [1.0, 1.4, 0.8], axis=1)),
    synthetic("noisy quadratic", 2, 40, lambda t: t[0] + 2 * t[1] - 4 * t[0] * t[2], 0.1),
    synthetic("mixing entropy", 3, 60, lambda t: -(t * np.log(t + 1e-300)).sum(axis=0) + t[0]),
    synthetic("phase boundary", 3, 80, lambda t: np.tanh(8 * (t[0] - t[1] + t[2] ** 2 - 0.1))),
    synthetic("noisy peak", 3, 80, lambda t: bump(t, [0.4, 0.3, 0.2, 0.1], 0.2), 0.1),
    synthetic("noisy field", 3, 60, rough_field, 0.05),
    synthetic("saturation", 4, 80, lambda t: (t[0] + 2 * t[1] * t[2]) / (0.3 + t[0] + t[3])),
    synthetic("noisy cubic", 4, 80, lambda t: t[0] - t[1] ** 2 + 20 * t[2] * t[3] * t[4], 0.2),
    synthetic(
        "synergy", 5, 100, lambda t: np.sin(5 * t[0] + 9 * t[1] * t[2]) + np.exp(t[3] - t[4])
    ),
    synthetic("noisy kinks", 5, 100, lambda t: np.abs(t[0] - t[1]) + np.minimum(t[2], 0.2), 0.05),
]


def franke(t: Array) -> Array:
    x, y = 9 * t[0], 9 * t[1]
    return (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )


def acidity(t: Array) -> Array:
    """Give a titration curve: the pH of a blend of strong acid and strong base."""
    return 7 - np.arcsinh((t[0] - 1.4 * t[1]) * 30) / np.log(10)


def wilson(t: Array) -> Array:
    """Give the excess Gibbs energy of a liquid mixture, with fixed made-up interactions."""
    pairs = np.exp(np.random.default_rng(7).normal(-0.5, 0.8, (len(t), len(t))))
    np.fill_diagonal(pairs, 1)
    return -(t * np.log(pairs @ t)).sum(axis=0)


def glass(t: Array) -> Array:
    """Give the Fox glass transition of a blend, less a plasticiser's effect."""
    return 1 / (t.T @ (1 / np.linspace(200, 420, len(t)))) - 60 * np.sqrt(t[1] * t[-1])


# Choose no default by these, or they stop being a fair test.
HELD_OUT = [
    replace(problem, group="Held out")
    for problem in (
        synthetic("Forrester", 1, 20, lambda t: (6 * t[0] - 2) ** 2 * np.sin(12 * t[0] - 4), 0.05),
        synthetic("titration", 1, 30, acidity),
        synthetic("Franke", 2, 50, franke),
        synthetic("noisy Franke", 2, 60, franke, 0.1),
        synthetic("percolation", 2, 50, lambda t: (t[0] + t[1] / 3 - 0.35).clip(0) ** 1.6, 0.03),
        synthetic("Wilson", 3, 50, wilson),
        synthetic("ring", 3, 80, lambda t: np.cos(9 * np.hypot(t[0] - 0.3, t[1] - 0.2)), 0.15),
        synthetic("shortest plank", 3, 70, lambda t: np.min(t[:3].T / [0.5, 0.3, 0.2], axis=1)),
        synthetic("cure", 4, 60, lambda t: 1 - np.exp(-25 * t[0] * t[1] / (0.2 + t[2])), 0.1),
        synthetic("glass", 5, 60, glass, 0.25),
        synthetic("noisy Wilson", 6, 80, wilson, 0.05),
        synthetic("three of ten", 9, 100, lambda t: np.tanh(9 * t[0] - 6 * t[1]) + 3 * t[2], 0.1),
    )
]
_MIXTURES = {
    "thin_film": 30,
    "p3ht": 50,
    "photo_pce10": 80,
    "oer_plate_3496": 100,
    "oer_plate_3860": 100,
}


def measured(folder: Path) -> list[Problem]:
    """Read the group-lasso Pareto set and the five laboratory catalogues."""
    pareto = [np.loadtxt(folder / f"pareto/grouplasso_train_{part}.txt") for part in "wx"]
    problems = [catalogue("group lasso", 50, *pareto)]
    for name, budget in _MIXTURES.items():
        table = np.loadtxt(folder / f"mixtures/{name}.csv", delimiter=",")
        problem = catalogue(name, budget, table[:, :-1], table[:, -1:])
        problems.append(replace(problem, group="Laboratory, tuned on"))
    return problems
