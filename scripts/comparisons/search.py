"""Compare the ensemble searches with a fixed architecture, at an equal training budget.

The data is scikit-learn's digits and diabetes sets, split 60/20/20 into training, validation and
test rows. Each method trains 24 networks, every one for 300 Adam steps, and keeps five. The fixed
architecture has two hidden layers of 128 ReLU units; it is also shown with all 24 members kept.
"""

import argparse
import tempfile
from functools import partial

import joblib
import numpy as np
import torch
from sklearn.datasets import load_diabetes, load_digits
from torch import nn

from bsfnum import Ensemble
from bsfnum.search.bayesian import NESBayesianSampler
from bsfnum.search.nes import EvolutionarySearcher, RandomSearcher
from bsfnum.search.selection import classification_nll_criterion, regression_mse_criterion
from bsfnum.search.space import MLPSpace


def parts(name, seed):
    x, y = (load_digits if name == "digits" else load_diabetes)(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(x))
    rows = np.split(order, [int(0.6 * len(x)), int(0.8 * len(x))])
    if name == "digits":
        x, y = torch.tensor(x / 16).float(), torch.tensor(y)
    else:
        x, y = (
            torch.tensor((a - a[rows[0]].mean(0)) / a[rows[0]].std(0)).float()
            for a in (x, y[:, None])
        )
    return [(x[part], y[part]) for part in rows]


def train(model, x, y):
    loss = nn.functional.mse_loss if y.is_floating_point() else nn.functional.cross_entropy
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3, fused=True)
    for rows in torch.randint(len(x), (300, 64)):
        optimiser.zero_grad()
        loss(model(x[rows]), y[rows]).backward()
        optimiser.step()


def compare(name, seed, pool_size):
    torch.set_num_threads(1)
    training, validation, test = parts(name, seed)
    criterion = classification_nll_criterion if name == "digits" else regression_mse_criterion
    sizes = training[0].shape[1], 10 if name == "digits" else 1
    space = MLPSpace(*sizes)
    fixed = MLPSpace(*sizes, depths=[2], widths=[128], activations=["relu"], dropouts=[0])
    options = {"train_fn": partial(train, x=training[0], y=training[1]), "pool_size": pool_size}
    options |= {"criterion": criterion, "seed": seed}
    baseline = RandomSearcher(fixed, **options)
    ensembles = {"Fixed architecture, best five": baseline.search([validation])}
    ensembles["Fixed architecture, all members"] = Ensemble(c.model for c in baseline.history)
    ensembles["RandomSearcher"] = RandomSearcher(space, **options).search([validation])
    ensembles["EvolutionarySearcher"] = EvolutionarySearcher(space, **options).search([validation])
    with tempfile.TemporaryDirectory() as folder:  # so that both samplers use one trained pool
        sampler = NESBayesianSampler(space, checkpoint=folder, **options)
        ensembles["NESBayesianSampler, Monte Carlo"] = sampler.sample_mc([validation])
        ensembles["NESBayesianSampler, SVGD"] = sampler.sample_svgd([validation])
    return {key: criterion(list(each.models), [test], None) for key, each in ensembles.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="2..100")
    parser.add_argument("--pool-size", type=int, default=24)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; all cores by default")
    options = parser.parse_args()
    run = joblib.delayed(partial(compare, pool_size=options.pool_size))
    results = [
        joblib.Parallel(options.jobs)(run(name, seed) for seed in range(options.seeds))
        for name in ("digits", "diabetes")
    ]
    print("| Method | Digits, test NLL | Diabetes, test MSE (standardised) |\n|---|--:|--:|")
    for method in results[0][0]:
        scores = np.array([[each[method] for each in runs] for runs in results])
        cells = (f"{s.mean():.3f} ± {s.std(ddof=1) / len(s) ** 0.5:.3f}" for s in scores)
        print(f"| {method} | {' | '.join(cells)} |")
