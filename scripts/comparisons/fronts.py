"""Fit Pareto fronts without weights, beside pytorch-bsf.

The folder holds 3-MED.pf and Schaffer.pf. Distances are means, from 2,000 random points of the
surface to the whole front's nearest, and back. Times are on one thread.
"""

import argparse
import collections
import functools
import importlib.util
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from front_problems import fronts, observed, sphere
from scipy.spatial import KDTree

import bsfnum


@torch.no_grad()
def distances(model, front):
    weights = np.random.default_rng(0).dirichlet(np.ones(model.space.width), 2000)
    surface = model(torch.from_numpy(weights)).numpy()
    return KDTree(front).query(surface)[0].mean(), KDTree(surface).query(front)[0].mean()


def cell(fitter, front, noise, seeds):
    results, statuses = [], collections.Counter()
    for seed in range(seeds):
        scaled, values = observed(front, 100, noise, seed)
        start = time.perf_counter()
        result = fitter(torch.from_numpy(values))
        results.append([time.perf_counter() - start, *distances(result.model, scaled)])
        statuses[result.status] += 1
    seconds, outwards, back = np.mean(results, axis=0)
    others = "".join(f", {n} {name}" for name, n in statuses.items() if name != "converged")
    return f"{outwards:.3f} / {back:.3f}, {1000 * seconds:,.0f} ms{others}"


def accuracy(folder, peer, seeds):
    bsfnum.fit_point_cloud(sphere(3))
    print("| Front | Noise | Degree 3 | Degree chosen | pytorch-bsf's `fit_skeleton` |")
    for group in fronts(folder):
        for name, make in group.items():
            front, fitters = make(), [bsfnum.fit_point_cloud]
            for library, call in (
                (bsfnum, "fit_point_cloud"),
                *[(peer, "fit_skeleton")] * bool(peer),
            ):
                space = library.BezierSpace.simplex(front.shape[1] - 1, degree=3)
                fitters.append(functools.partial(getattr(library, call), space))
            for noise in 0, 0.05:
                cells = [cell(each, front, noise, seeds) for each in fitters[1::-1]]
                if peer and name in ("3-MED", "Schaffer"):
                    cells.append(cell(fitters[2], front, noise, 1))
                print(f"| {name} | {noise} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    peer = importlib.util.find_spec("torch_bsf") and importlib.import_module("torch_bsf")
    accuracy(options.folder, peer, options.seeds)
