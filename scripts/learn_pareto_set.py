"""Run a campaign that learns the Pareto set of a three-objective design problem, and draw it.

A two-link robot arm should put its hand near three targets at once, and a spring pulls its
joints towards a resting pose. Each weighting of the three squared misses has its own best pair of
joint angles, found by a nonlinear solver: that solve is the expensive observation. The campaign
learns the map from weights to angles, and chooses what to solve next.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import least_squares

from bsfnum import Campaign, Mixture

TARGETS = np.array([[1.5, 0.3], [0.4, 1.4], [0.7, 0.2]])
REST, SPRING = np.array([0.0, 1.5]), 0.3
BATCH = 6


def best_angles(weights):
    def residuals(angles):
        headings = np.cumsum(angles)
        hand = np.array([np.cos(headings).sum(), np.sin(headings).sum()])
        return np.append(np.sqrt(weights)[:, None] * (hand - TARGETS), SPRING * (angles - REST))

    return least_squares(residuals, REST, xtol=1e-12, ftol=1e-12, gtol=1e-12).x


def solve(points):
    return np.array([best_angles(weights) for weights in points.parameters.numpy()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", type=Path, default=Path("campaign.png"))
    options = parser.parse_args()

    weightings = Mixture(["right", "high", "near"])
    campaign = Campaign(weightings, seed=options.seed, outputs=["shoulder", "elbow"])
    test = weightings.sample(256, seed=options.seed + 1)
    truth = solve(test)

    print("Learning a robot arm's best joint angles for every weighting of three targets.")
    for number in range(1, options.rounds + 1):
        batch = campaign.ask(BATCH)
        campaign.tell(batch, solve(batch))
        error = np.sqrt(np.mean((campaign.predict(test).numpy() - truth) ** 2))
        low, high = (each.numpy() for each in campaign.interval(test))
        print(
            f"round {number}: {len(campaign.samples):3} solves   test RMSE {error:.5f} rad   "
            f"95% intervals hold {np.mean((low <= truth) & (truth <= high)):.0%}"
        )

    campaign.ask(BATCH)
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[4, 3])
    campaign.plot_ternary("elbow", ax=left)
    campaign.plot_learning_curve(ax=right)
    figure.savefig(options.picture, dpi=110)
    print(f"Saved {options.picture.resolve()}")


if __name__ == "__main__":
    main()
