"""Draw the guide's figures, and record the active-learning round's numbers in metrics.json."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch

from bsfnum import BezierSpace, Ensemble, Samples, fit
from bsfnum.active_learning import farthest_points, query_by_committee
from bsfnum.calibration import ConformalIntervals
from bsfnum.model_selection import KFold, cross_validate
from bsfnum.plotting import (
    plot_curve,
    plot_pareto_front,
    plot_regression_band,
    plot_reliability,
    plot_ternary,
)
from bsfnum.sampling import grid, sample

FOLD_SEED = 7


def on_line(x):
    return torch.stack([1 - x, x], dim=1)


def measured(x):
    return Samples(on_line(x), torch.sin(torch.pi * x) + 0.2 * x)


def active_learning_round():
    space = BezierSpace.simplex(1, degree=3)
    known = torch.tensor([0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1], dtype=torch.float64)
    pool = on_line(torch.from_numpy(np.linspace(0.001, 0.999, 200)))
    samples = measured(known)
    committee = Ensemble(cross_validate(space, samples, cv=KFold(4, seed=FOLD_SEED)).models)
    queries = {
        "committee": query_by_committee(committee, pool, n=3),
        "coverage": farthest_points(pool, samples.points, n=3),
    }
    metrics = {"candidate_count": len(pool), "fold_seed": FOLD_SEED}
    for name, picks in queries.items():
        metrics[f"{name}_rows"] = picks.indices.tolist()
        metrics[f"{name}_coordinates"] = picks.parameters.tolist()

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    plot_curve(committee, samples, {f"{k} queries": v for k, v in queries.items()}, ax=left)
    left.set(title="Four fold models and their queries", ylabel="response")
    x = torch.linspace(0, 1, 401, dtype=torch.float64)
    dense, updated = measured(x), torch.cat([known, queries["committee"].parameters[:, 1]])
    for name, settings in ("before", known), ("after", updated):
        errors = fit(space, measured(settings)).model(dense.points).detach() - dense.values
        metrics[f"{name}_mse"] = mse = errors.square().mean().item()
        right.plot(x, errors.abs(), label=f"{name} (MSE {mse:.6f})")
    right.set(title="Refitting with the committee's queries", xlabel="x", ylabel="absolute error")
    right.legend(fontsize="small")
    return figure, metrics


def three_sites():
    """The best place for a depot, for each weighting of its squared distances to three sites."""
    sites, space = torch.tensor([[0, 0], [1, 0.2], [0.3, 1]]).double(), BezierSpace.simplex(2, 3)
    points = sample(space, 24, seed=0)
    samples = Samples(points, torch.cdist(points.parameters @ sites, sites) ** 2)
    distances = Samples(points, samples.values.sqrt())
    committee = Ensemble(cross_validate(space, distances, cv=KFold(5, seed=0)).models)
    picks = query_by_committee(committee, grid(space, 10), n=3)

    maps, axes = plt.subplots(1, 2, figsize=(10, 3.9), layout="constrained")
    for ax, quantity in zip(axes, ("prediction", "disagreement"), strict=True):
        plot_ternary(committee, distances, picks, quantity=quantity, labels="ABC", ax=ax)
    fronts = plt.figure(figsize=(10, 4.4), layout="constrained")
    line = BezierSpace.simplex(1, degree=2)
    edge = grid(line, 8)
    two = Samples(edge, torch.cdist(edge.parameters @ sites[:2], sites[:2]) ** 2)
    names = [f"squared distance to {site}" for site in "ABC"]
    plot_pareto_front(fit(line, two).model, two, labels=names[:2], ax=fronts.add_subplot(121))
    solid = fronts.add_subplot(122, projection="3d", azim=42, elev=18)
    plot_pareto_front(fit(space, samples).model, samples, labels=names, ax=solid)
    return maps, fronts


def calibration():
    torch.manual_seed(0)
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.9), layout="constrained")
    logits = 2 * torch.randn(4000, 4)
    labels = torch.distributions.Categorical(logits=logits).sample()
    plot_reliability((2 * logits).softmax(dim=1), labels, ax=left).set_title(
        "An overconfident model"
    )
    x = torch.rand(400)
    mean, scale = torch.sin(4 * x), 0.02 + 0.2 * x
    y = mean + scale * torch.randn(400)
    band = ConformalIntervals(0.9).fit(mean[:200], y[:200], scale[:200]).predict(mean, scale)
    plot_regression_band(x, mean, *band, observed=(x[200:], y[200:]), ax=right)
    right.set_title("90% conformal intervals")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[1] / "docs" / "figures"
    parser.add_argument("--output", type=Path, default=default, help="folder to write into")
    folder = parser.parse_args().output
    folder.mkdir(parents=True, exist_ok=True)
    figure, metrics = active_learning_round()
    names = "active-learning", "ternary", "pareto-front", "calibration"
    for name, each in zip(names, (figure, *three_sites(), calibration()), strict=True):
        each.savefig(folder / f"{name}.png", dpi=100)
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")


if __name__ == "__main__":
    main()
