"""Responses to maximise, of the kinds on which a model is apt to be too sure of itself."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from goal_problems import blend, coupling, cube, cure, hartmann3, levy, near, options, wing_weight

from bsfnum import Design


@dataclass(frozen=True)
class Problem:
    """Each function maps a (columns, rows) array, with each choice as its number, to values.

    Attributes:
        noise: The deviation of a measurement, as a share of the response's.
        impurity: A second output, which must stay below its own median.
        success: The chance that a run gives a result.
        limits: Readings are cut off at these, as a yield is at 0 and 100.
    """

    name: str
    kind: str
    design: Design
    response: Callable
    noise: float = 0.0
    impurity: Callable | None = None
    success: Callable | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)

    @cached_property
    def sample(self):
        return self.design.draw(4000, np.random.default_rng(0))[0]

    @cached_property
    def deviation(self):
        return self.response(self.sample.T).std()

    @cached_property
    def specification(self):
        return float(np.median(self.impurity(self.sample.T)))

    def measure(self, settings, random):
        errors = random.normal(0, self.noise * self.deviation, len(settings))
        columns = [np.clip(self.response(settings.T) + errors, *self.limits)]
        if self.impurity is not None:
            errors = random.normal(0, self.noise * self.impurity(self.sample.T).std(), len(errors))
            columns.append(self.impurity(settings.T) + errors)
        values = np.column_stack(columns)
        if self.success is not None:
            values[random.random(len(values)) >= self.success(settings.T)] = np.nan
        return values


def box(count):
    return Design(*cube(count))


def peak(x, centre, width):
    return np.exp(-near(x, centre) / (2 * width**2))


def branin(x):
    a, b = 15 * x[0] - 5, 15 * x[1]
    return -((b - 0.129 * a**2 + 1.592 * a - 6) ** 2 + 9.602 * np.cos(a) + 10)


def many_effects(x):
    """Give a bowl in which every factor matters, each less than the one before."""
    centres = np.random.default_rng(1).uniform(0.2, 0.8, len(x))
    return 2 - np.square(x.T - centres) @ (6 * 0.85 ** np.arange(len(x)))


def few_hits(x):
    ligand, base = x[0].astype(int), x[1].astype(int)
    background = np.random.default_rng(2).uniform(2, 8, (16, 8))[ligand, base]
    return background + 50 * np.isin(8 * ligand + base, [11, 46, 77, 120])


def two_peaks(x):
    narrow = np.exp(-25 * near(x, [0.1, 0.15, 0.6, 0.15]))
    return np.maximum(narrow, 0.7 * np.exp(-6 * near(x, [0.5, 0.3, 0.1, 0.1])))


PERCENT = 0.0, 100.0
SYNTHETIC = [
    Problem("Branin", "smooth", box(2), branin, 0.02),
    Problem("Hartmann 3", "smooth", box(3), lambda x: -hartmann3(x), 0.1),
    Problem("wing weight", "smooth", box(10), lambda x: -wing_weight(x), 0.05),
    Problem("cure", "smooth", Design(blend(4), *cube(1), options("c", 3)), lambda x: -cure(x), 0.1),
    Problem(
        "bowl under a specification",
        "smooth",
        box(3),
        lambda x: -near(x, [0.7, 0.6, 0.8]),
        0.1,
        impurity=lambda x: np.exp(x[0] + x[2]) + x[1],
    ),
    Problem(
        "coupling under a specification",
        "smooth",
        Design(*cube(3), options("l", 6), options("b", 4)),
        lambda x: -coupling(x),
        0.05,
        impurity=lambda x: x[0] * x[1] + 0.1 * (x[3] % 3),
    ),
    Problem("two peaks", "rough", Design(blend(4)), two_peaks),
    Problem("Levy 5", "rough", box(5), lambda x: -levy(20 * x - 10), 0.02),
    Problem("cliff", "cliff", box(2), lambda x: (x[0] + x[1] / 2) * (x[0] + x[1] < 1.3), 0.05),
    Problem(
        "step in an impurity",
        "cliff",
        box(3),
        lambda x: x[0] + x[1] - (x[2] - 0.5) ** 2,
        0.05,
        impurity=lambda x: x[1] + 2 * (x[0] > 0.6),
    ),
    Problem(
        "edge of failure",
        "cliff",
        box(3),
        lambda x: x[0] + x[1] - (x[2] - 0.3) ** 2,
        0.05,
        success=lambda x: x[0] + 0.5 * x[1] <= 1,
    ),
    Problem(
        "a blend that gels",
        "cliff",
        Design(blend(4)),
        lambda x: x[0] + 2 * x[1] * x[2],
        0.05,
        success=lambda x: x[0] * (1 + x[1]) <= 0.55,
    ),
    Problem(
        "failures that grow likelier",
        "cliff",
        box(2),
        lambda x: x[0] - (x[1] - 0.4) ** 2,
        0.05,
        success=lambda x: 1 / (1 + np.exp(9 * (x[0] - 0.7))),
    ),
    Problem(
        "a corner that often fails",
        "cliff",
        box(4),
        lambda x: x[0] + x[1] - near(x[2:], [0.5, 0.5]),
        0.05,
        success=lambda x: np.where(x[0] + x[1] > 1.5, 0.3, 0.97),
    ),
    Problem(
        "island",
        "mostly zero",
        box(3),
        lambda x: (120 * peak(x, [0.3, 0.7, 0.5], 0.2) - 25).clip(0),
        0.05,
        limits=PERCENT,
    ),
    Problem(
        "percolation",
        "mostly zero",
        Design(blend(4)),
        lambda x: 400 * (x[0] - 0.35).clip(0) * x[1],
    ),
    Problem(
        "full conversion",
        "saturated",
        box(4),
        lambda x: 100 * (1 - np.exp(-9 * x[0] * (0.2 + x[1]) * np.exp(-3 * (x[2] - 0.6) ** 2))),
        0.05,
        limits=PERCENT,
    ),
    Problem("four hits", "rare hits", Design(options("l", 16), options("b", 8)), few_hits, 0.1),
    Problem("needle", "rare hits", box(2), lambda x: x[0] + 9 * peak(x, [0.3, 0.6], 0.06), 0.05),
    Problem("3 of 20 matter", "20 factors", box(20), lambda x: -hartmann3(x[[4, 11, 17]]), 0.06),
    Problem("all 20 matter", "20 factors", box(20), many_effects, 0.2),
]

# Each file's sign, which makes its result one to maximise, and whether its settings are a mixture.
TABLES = {
    "tables/crossed_barrel": (1, False),
    "tables/p3ht": (1, True),
    "tables/oer_plate_3860": (-1, True),
    "tables/suzuki_edbo": (1, False),
    "molecules/direct_arylation": (1, False),
    "molecules/amidation": (1, False),
}


def measured(folder, name):
    """Give a table as a problem, in which a repeat gives the very same result."""
    sign, is_mixture = TABLES[name]
    table = pd.read_csv(folder / f"{name}.csv")
    settings = table.iloc[:, :-1]
    design = Design.from_table(settings, list(settings) if is_mixture else None)
    results = dict(zip(map(tuple, design.catalogue), sign * table.iloc[:, -1], strict=True))

    def response(x):
        return np.array([results[tuple(row)] for row in x.T])

    return Problem(name.split("/")[1], "measured", design, response)


def every_problem(folder):
    return SYNTHETIC + [measured(folder, name) for name in TABLES if folder]
