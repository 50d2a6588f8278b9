"""Pareto fronts with all objectives minimised. Each gives many points, scaled to the unit cube."""

import numpy as np


def weights(objectives, count=6000):
    return np.random.default_rng(0).dirichlet(np.ones(objectives), count)


def sphere(objectives):
    rows = np.abs(np.random.default_rng(0).normal(size=(6000, objectives)))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def med(objectives):
    """The squared distances to the vertices of a simplex, from points inside it."""
    return np.square(weights(objectives)[:, None] - np.eye(objectives)).sum(axis=2)


def curve(function):
    x = np.linspace(0, 1, 3000)
    return np.column_stack(function(x))


def efficient(values):
    return values[[not ((values <= row).all(1) & (values < row).any(1)).any() for row in values]]


def dtlz7():
    x = np.random.default_rng(0).random((6000, 2))
    return efficient(np.column_stack([x, 6 - (x * (1 + np.sin(3 * np.pi * x))).sum(axis=1)]))


def fronts(folder):
    """Give the fronts that defaults were chosen on, the others, and those in pieces."""
    tuning = {
        "3-MED": lambda: np.loadtxt(folder / "3-MED.pf"),
        "Schaffer": lambda: np.loadtxt(folder / "Schaffer.pf"),
        "DTLZ2, 3": lambda: sphere(3),
        "MED, 5": lambda: med(5),
    }
    held_out = {
        "ZDT1": lambda: curve(lambda x: (x, 1 - np.sqrt(x))),
        "ZDT2": lambda: curve(lambda x: (x, 1 - x**2)),
        "DTLZ1, 3": lambda: weights(3),
        "inverted DTLZ2, 3": lambda: 1 - sphere(3),
        "convex DTLZ2, 3": lambda: sphere(3) ** [4, 4, 2],
        "DTLZ5, 3 (a curve)": lambda: curve(
            lambda x: (*[np.cos(x * np.pi / 2)] * 2, np.sin(x * np.pi / 2))
        ),
        "DTLZ2, 4": lambda: sphere(4),
        "DTLZ2, 6": lambda: sphere(6),
    }
    in_pieces = {
        "ZDT3": lambda: efficient(curve(lambda x: (x, 1 - x**0.5 - x * np.sin(10 * np.pi * x)))),
        "DTLZ7, 3": dtlz7,
    }
    return tuning, held_out, in_pieces


def observed(front, count, noise, seed):
    """Give the scaled front, and some noisy points of it."""
    front, rng = (front - front.min(axis=0)) / np.ptp(front, axis=0), np.random.default_rng(seed)
    rows = rng.choice(len(front), count, replace=count > len(front))
    return front, front[rows] + rng.normal(0, noise, (count, front.shape[1]))
