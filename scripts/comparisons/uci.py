"""Run the posterior methods on the 20 standard splits of three UCI sets, and of a noisy one.

The folder holds yacht.csv, energy.csv and concrete.csv, each with a header and its target last. The
noisy set is scikit-learn's diabetes. Split k is the k-th permutation from one RandomState(1), and
its last tenth is the test set. Tables are given in their raw units. Every method has its defaults,
and one hidden layer of 50 ReLU units, followed for MC dropout by a dropout layer.
"""

import argparse
import statistics
from pathlib import Path

import joblib
import numpy as np
import torch
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge
from sklearn.preprocessing import StandardScaler
from torch import nn

from bsfnum import methods
from bsfnum.metrics import gaussian_negative_log_likelihood, interval_coverage

SETS = ["yacht", "energy", "concrete", "diabetes"]
DROPOUT = 0.05


def splits(rows, count):
    state, cut = np.random.RandomState(1), round(0.9 * rows)
    return [np.split(state.permutation(rows), [cut]) for _ in range(count)]


def predictions(name, x, y, test, seed):
    if name == "BayesianRidge":
        scaler = StandardScaler().fit(x)
        fitted = BayesianRidge().fit(scaler.transform(x), y)
        mean, deviation = fitted.predict(scaler.transform(test), return_std=True)
        return torch.tensor(mean)[:, None], torch.tensor(deviation**2)[:, None]
    between = [nn.Dropout(DROPOUT)] if name == "MCDropout" else []
    model = nn.Sequential(nn.Linear(x.shape[1], 50), nn.ReLU(), *between, nn.Linear(50, 1))
    method = getattr(methods, name)(model, task="regression", seed=seed)
    method.fit(x, y)
    return method.predict(test)


def evaluate(name, table, train, test, seed):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    x, y = table[:, :-1], torch.tensor(table[:, -1:])
    mean, variance = predictions(name, x[train], table[train, -1], x[test], seed)
    radius = statistics.NormalDist().inv_cdf(0.975) * variance.sqrt()
    return (
        (mean - y[test]).square().mean().sqrt().item(),
        -gaussian_negative_log_likelihood(mean, variance, y[test]),
        interval_coverage(mean - radius, mean + radius, y[test]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    parser.add_argument("--methods", nargs="+", default=methods.__all__, choices=methods.__all__)
    parser.add_argument("--splits", type=int, default=20, choices=range(2, 21), metavar="2..20")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; all cores by default")
    options = parser.parse_args()
    paths = [options.folder / f"{name}.csv" for name in options.sets]
    if missing := [path for path in paths if path.stem != "diabetes" and not path.is_file()]:
        parser.error(f"{missing[0]} does not exist")
    print("| Set | Method | RMSE | Log-likelihood | 95% coverage |\n|---|---|--:|--:|--:|")
    for path in paths:
        if noisy := path.stem == "diabetes":
            table = np.column_stack(load_diabetes(return_X_y=True, scaled=False))
        else:
            table = np.loadtxt(path, delimiter=",", skiprows=1, encoding="utf-8-sig")
        for name in options.methods + ["BayesianRidge"] * noisy:
            results = joblib.Parallel(options.jobs)(
                joblib.delayed(evaluate)(name, table, train, test, seed)
                for seed, (train, test) in enumerate(splits(len(table), options.splits))
            )
            mean, error = np.mean(results, 0), np.std(results, 0, ddof=1) / len(results) ** 0.5
            cells = " | ".join(f"{mean[k]:.2f} ± {error[k]:.2f}" for k in range(2))
            print(f"| {path.stem} | {name} | {cells} | {mean[2]:.1%} |", flush=True)
