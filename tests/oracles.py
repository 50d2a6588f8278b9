"""Slow, obvious reference implementations in rational arithmetic. They import no product code."""

import itertools
import math
from fractions import Fraction

import numpy as np


def rational(array):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(array, np.float64))


def committee(predictions, n):
    values = rational(predictions)
    deviations = values - values.sum(axis=0) / len(values)
    scores = (deviations * deviations).sum(axis=(0, 2))
    return sorted(range(len(scores)), key=lambda row: (-scores[row], row))[:n]


def farthest(candidates, observed, n, cells=None, observed_cells=None):
    pool = rational(candidates)
    cells = [0] * len(pool) if cells is None else list(cells)
    nearest = dict.fromkeys(range(len(pool)), math.inf)

    def observe(site, cell):
        for row in nearest:
            if cells[row] == cell:
                nearest[row] = min(nearest[row], ((pool[row] - site) ** 2).sum())

    for row, site in enumerate(rational(observed)):
        observe(site, 0 if observed_cells is None else observed_cells[row])
    picks = []
    for _ in range(n):
        picks.append(max(nearest, key=lambda row: (nearest[row], -row)))
        del nearest[picks[-1]]
        observe(pool[picks[-1]], cells[picks[-1]])
    return picks


def farthest_on_integers(candidates, observed, n):
    """The same rule for large pools of small whole numbers, where NumPy is exact."""
    nearest, picks = np.full(len(candidates), np.inf), []
    for site in observed:
        nearest = np.minimum(nearest, ((candidates - site) ** 2).sum(axis=1))
    for _ in range(n):
        picks.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, ((candidates - candidates[picks[-1]]) ** 2).sum(axis=1))
        nearest[picks] = -1
    return picks


def multi_indices(dimensions, degrees):
    factors = [
        [i for i in itertools.product(range(degree, -1, -1), repeat=d + 1) if sum(i) == degree]
        for d, degree in zip(dimensions, degrees, strict=True)
    ]
    return [sum(parts, ()) for parts in itertools.product(*factors)]


def basis(dimensions, degrees, points):
    """The exact (rows, controls) Bernstein basis."""
    top, indices = math.prod(map(math.factorial, degrees)), multi_indices(dimensions, degrees)
    return np.array(
        [
            [
                top * math.prod(t**k / math.factorial(k) for t, k in zip(row, index, strict=True))
                for index in indices
            ]
            for row in rational(points)
        ]
    )
