"""Learn the Pareto set of a three-objective design problem from a few solved weightings.

A two-link robot arm should put its hand near three targets at once, and a spring pulls its
joints towards a resting pose. Each weighting of the three squared misses has its own best pair of
joint angles, found by a nonlinear solver: that solve is the expensive observation. A Bézier
triangle learns the map from weights to angles, and each round chooses what to solve next.
"""

import argparse

import numpy as np
import torch
from scipy.optimize import least_squares

from bsfnum import BezierSpace, Ensemble, Samples, fit
from bsfnum.active_learning import farthest_points, query_by_committee
from bsfnum.model_selection import KFold, cross_validate
from bsfnum.sampling import grid, sample

TARGETS = np.array([[1.5, 0.3], [0.4, 1.4], [0.7, 0.2]])
REST, SPRING = np.array([0.0, 1.5]), 0.3


def best_angles(weights):
    def residuals(angles):
        headings = np.cumsum(angles)
        hand = np.array([np.cos(headings).sum(), np.sin(headings).sum()])
        return np.append(np.sqrt(weights)[:, None] * (hand - TARGETS), SPRING * (angles - REST))

    return least_squares(residuals, REST, xtol=1e-12, ftol=1e-12, gtol=1e-12).x


def solve(rows):
    return np.array([best_angles(weights) for weights in rows.numpy()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    space = BezierSpace.simplex(2, degree=4)
    test = sample(space, 256, method="sobol", seed=options.seed + 1).parameters
    truth, pool = solve(test), grid(space, 40)
    rows = sample(space, 24, seed=options.seed).parameters
    samples = Samples(rows, solve(rows))

    def report(label):
        predicted = fit(space, samples).require_success().model(test).detach().numpy()
        error = np.sqrt(np.mean((predicted - truth) ** 2))
        print(f"{label:<20} {len(samples):3} solves   test RMSE {error:.5f} rad")

    print("Learning a robot arm's best joint angles for every weighting of three targets.")
    report("start (random)")
    unsolved = torch.ones(len(pool), dtype=torch.bool)
    for number in range(1, options.rounds + 1):
        candidates = pool.take(unsolved)
        if number % 2:
            folds = cross_validate(space, samples, cv=KFold(5, seed=options.seed))
            committee = Ensemble(folds.require_success().models)
            rule, picks = "committee", query_by_committee(committee, candidates, n=3)
        else:
            rule, picks = "coverage", farthest_points(candidates, samples.points, n=3)
        chosen = unsolved.nonzero()[picks.indices, 0]
        unsolved[chosen] = False
        samples = Samples(
            torch.cat([samples.points.parameters, picks.parameters]),
            np.concatenate([samples.values.numpy(), solve(picks.parameters)]),
        )
        report(f"round {number} ({rule})")
        for row, weights in zip(chosen.tolist(), picks.parameters.tolist(), strict=True):
            print(f"    picked row {row:3}: weights", *(f"{weight:.3f}" for weight in weights))


if __name__ == "__main__":
    main()
