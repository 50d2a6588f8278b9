"""Compare the pool strategies with random choice, labelling scikit-learn's digits.

Each run labels 20 random images, then ten rounds of ten. After each round a dropout network is
trained from scratch, and its 30-member ensemble picks from the other training images. Accuracy is
measured on a held-out third. For one seed, all strategies share the split, start and weights.
"""

import argparse

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from bsfnum import Ensemble
from bsfnum.active_learning import query_pool

STRATEGIES = ["random", "variance", "entropy", "margin", "bald", "power_bald", "batch_bald"]
START, BATCH = 20, 10


def trained_ensemble(x, y, seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, 10))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, fused=True)
    for _ in range(150):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
    return Ensemble.from_stochastic(model, num_samples=30, seed=seed)


def accuracies(strategy, seed, labels):
    images, digits = load_digits(return_X_y=True)
    split = train_test_split(images / 16, digits, test_size=1 / 3, random_state=seed)
    pool, test, answers, truth = (torch.tensor(part) for part in split)
    order = torch.from_numpy(np.random.default_rng(seed).permutation(len(pool)))
    labelled, results = order[:START], {}
    while True:
        ensemble = trained_ensemble(pool[labelled].float(), answers[labelled], seed)
        predicted = ensemble.predict_proba(test).argmax(dim=1)
        results[len(labelled)] = (predicted == truth).double().mean().item()
        if len(labelled) >= labels:
            return results
        if strategy == "random":
            picks = order[len(labelled) :][:BATCH]
        else:
            draw = 1000 * seed + len(labelled)
            picks = query_pool(ensemble, pool, BATCH, strategy, exclude=labelled, seed=draw)
        labelled = torch.cat([labelled, picks])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8, choices=range(2, 101), metavar="2..100")
    parser.add_argument("--labels", type=int, default=120, choices=range(40, 1001, 20), metavar="N")
    options = parser.parse_args()
    torch.set_num_threads(1)
    budgets = options.labels // 2, options.labels
    print(f"| Strategy | Accuracy, {budgets[0]} labels | {budgets[1]} labels |\n|---|--:|--:|")
    for strategy in STRATEGIES:
        runs = [accuracies(strategy, seed, options.labels) for seed in range(options.seeds)]
        columns = np.array([[run[budget] for run in runs] for budget in budgets])
        cells = (f"{c.mean():.3f} ± {c.std(ddof=1) / len(c) ** 0.5:.3f}" for c in columns)
        print(f"| {strategy} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
