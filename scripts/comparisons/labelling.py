"""Count the labels that `Labelling` saves, beside random choice and scikit-activeml.

Needs scikit-learn. Other pools need transformers, mlxtend, or a folder that holds the tables named
in labelling_pools.py, and the peers need scikit-activeml. A run has 20 random labels, then rounds
of ten. After each, `MCDropout` trains a network of 128 hidden units afresh, and is scored on a
held-out third. For one seed, all strategies share the split, the start and the weights.
"""

import argparse
import importlib.util
import warnings
from pathlib import Path

import joblib
import numpy as np
import torch
from labelling_pools import pools
from torch import nn

from bsfnum import Labelling
from bsfnum.core.features import LastLayer
from bsfnum.methods import MCDropout

PEERS = ["margin", "TypiClust", "BADGE", "CoreSet", "Falcun"]
START, BATCH = 20, 10


def network(inputs, hidden, outputs, rate=0.5):
    layers = nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(rate), nn.Linear(hidden, outputs)
    return nn.Sequential(*layers)


def begin(make, strategy, seed):
    """Give a `Labelling`, the pool and its labels, and a function that scores the test rows."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    x, y, test, truth = make(seed)
    regression = y.dtype.kind == "f"
    sizes = (1, 0.05) if regression else (int(truth.max()) + 1, 0.5)
    task = "regression" if regression else "classification"
    method = MCDropout(network(x.shape[1], 128, *sizes), task, seed=seed)
    options = {"epochs": 300 if regression else 100, "batch_size": len(x), "holdout": False}
    extra = {"check_share": 0} if strategy.endswith("no checks") else {}
    labelling = Labelling(
        method, x, strategy=strategy.split(",")[0], seed=seed, fit_options=options, **extra
    )

    def score():
        mean = labelling.predict(test, n_samples=30)[0].numpy()
        if regression:
            return np.sqrt(np.mean((mean[:, 0] - truth) ** 2))
        return np.mean(mean.argmax(axis=1) == truth)

    return labelling, x, y, score


def curve(make, strategy, seed, budgets):
    peer = strategy.removeprefix("peer ") if strategy.startswith("peer ") else None
    labelling, x, y, score = begin(make, "random" if peer else strategy, seed)
    if strategy != "auto, from no labels":
        labelling.tell(range(START), y[:START])  # the pool is shuffled
    results = []
    for budget in budgets:
        while peer and len(labelling.labels) < budget:
            from labelling_rivals import picks

            method, hidden = labelling.method, LastLayer(labelling.method.assemble(1), x[:2])
            functions = (lambda v: method.predict(v, 20)[0].numpy(), lambda v: hidden(v).numpy())  # noqa: B023
            with warnings.catch_warnings(action="ignore"):
                rows = picks(
                    peer, *functions, x, labelling.labels, BATCH, seed + len(labelling.labels)
                )
            labelling.tell(rows, y[rows])
        labelling.run(lambda rows: y[rows.numpy()], budget, BATCH, progress=False)
        results.append(score())
    return results


def random_labels(target, budgets, results):
    """Give the count at which the random curve, made monotone, first reaches a result."""
    sign = 1 if results[-1] > results[0] else -1
    levels = np.maximum.accumulate(sign * results) + 1e-12 * np.arange(len(results))
    return np.exp(np.interp(sign * target, levels, np.log(budgets)))


def efficiency(name, make, options):
    def mean(strategy, budgets):
        runs = (joblib.delayed(curve)(make, strategy, k, budgets) for k in range(options.seeds))
        results = np.array(joblib.Parallel(options.jobs)(runs))
        return results.mean(axis=0), results.std(axis=0, ddof=1) / options.seeds**0.5

    x, y, *_ = make(0)
    budgets, strategies = options.budgets, [*options.strategies]
    longer = sorted({*budgets, *np.geomspace(budgets[0], len(x), 12).round().astype(int).tolist()})
    chance = mean("random", longer)[0]
    if y.dtype.kind == "i" and not options.alone:
        strategies += [f"peer {each}" for each in PEERS]
    cells = " | ".join(f"{chance[longer.index(each)]:.3f}" for each in budgets)
    print(f"| {name} | random | {cells} | | |", flush=True)
    for strategy in strategies:
        results, errors = mean(strategy, budgets)
        ratio = np.exp(np.log(random_labels(results, longer, chance) / budgets).mean())
        cells = " | ".join(f"{each:.3f}" for each in results)
        print(f"| {name} | {strategy} | {cells} | {errors.mean():.3f} | {ratio:.2f} |", flush=True)


def estimates(make, seed, budgets):
    labelling, _, y, score = begin(make, "auto", seed)
    found = []
    for budget in budgets:
        labelling.run(lambda rows: y[rows.numpy()], budget, BATCH, progress=False)
        estimate = labelling.estimate(0.9)
        found.append([score(), estimate.value, estimate.low, estimate.high])
    return found


def honesty(name, make, options):
    runs = (joblib.delayed(estimates)(make, k, options.budgets) for k in range(options.seeds))
    truth, value, low, high = np.array(joblib.Parallel(options.jobs)(runs)).T
    better = high < truth if make(0)[1].dtype.kind == "f" else truth < low
    cells = (
        f"{a:.3f} / {b:.3f} ± {c / 2:.3f}" for a, b, c in np.mean([truth, value, high - low], 2).T
    )
    covered = np.mean((low <= truth) & (truth <= high))
    print(f"| {name} | {' | '.join(cells)} | {covered:.0%} | {better.mean():.0%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["labels", "estimates"])
    parser.add_argument("--data", type=Path, default=Path(), help="the folder of tables")
    parser.add_argument("--pools", nargs="+")
    parser.add_argument("--strategies", nargs="+", default=["auto"])
    parser.add_argument("--budgets", nargs="+", type=int, default=[40, 60, 120, 200])
    parser.add_argument("--seeds", type=int, default=8, choices=range(2, 101), metavar="2..100")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; all cores by default")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    options = parser.parse_args()
    options.alone |= importlib.util.find_spec("skactiveml") is None
    budgets = " | ".join(map(str, options.budgets))
    if options.measure == "labels":
        print(f"| Pool | Strategy | {budgets} | Standard error | Random labels needed |")
    else:
        print(f"| Pool | Test / estimate at {budgets} | Covered | Too hopeful |")
    tuning, held_out = pools(options.data)
    for name, make in (tuning | held_out).items():
        # An estimate is for rows like the pool's, and those test rows are balanced.
        if name in (options.pools or [name]) and (
            options.measure == "labels" or "imbalanced" not in name
        ):
            (efficiency if options.measure == "labels" else honesty)(name, make, options)
