"""Fit Pareto fronts without weights, and time the tools around them, beside pytorch-bsf.

The folder holds 3-MED.pf and Schaffer.pf. Distances are means, from 2,000 random points of the
surface to the whole front's nearest, and back. Times are on one thread.
"""

from timing import best_time  # isort: skip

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
from scipy.spatial import Delaunay, KDTree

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


def speed(peer):
    for objectives, count, noise in (
        (3, 10_000, 0),
        (3, 100_000, 0),
        (3, 100_000, 0.02),
        (6, 100_000, 0),
    ):
        rows = np.abs((rng := np.random.default_rng(0)).normal(size=(count, objectives)))
        rows = rows / np.linalg.norm(rows, axis=1)[:, None] + rng.normal(0, noise, rows.shape)
        result, seconds = best_time(functools.partial(bsfnum.fit_point_cloud, rows, degree=3), 0)
        print(f"{count:,} x {objectives}, noise {noise}: {seconds:.2f} s, {result.status}")
    model = bsfnum.fit_point_cloud(sphere(3), degree=5).model
    for call in bsfnum.find_minimum, bsfnum.project:
        found, seconds = best_time(functools.partial(call, model, [1, 2, 3], {2: (None, 0.5)}), 0)
        print(f"{call.__name__} under a limit: {1000 * seconds:.0f} ms, {found.status}")
    x = np.random.default_rng(0).random((5010, 2))
    simplices, weights = Delaunay(x).simplices, torch.tensor([[1.0, 3, 2], [2, 1, 3], [3, 2, 1]])
    points = torch.from_numpy(np.random.default_rng(0).dirichlet(np.ones(3), 100))
    for library in filter(None, [bsfnum, peer]):
        mesh, building = best_time(functools.partial(library.SimplicialMesh, x, simplices), 0)
        line = f"{library.__name__}, {len(simplices):,} triangles: mesh {building:.3f} s"
        for call in (
            library.estimate_gradients,
            library.hermite_interpolant,
            library.refinement_indicator,
        ):
            seconds = best_time(functools.partial(call, mesh, np.sin(x)), 0)[1]
            line += f", {call.__name__} {seconds:.3f} s"
        print(line, flush=True)
        start = library.BezierModel(
            library.BezierSpace.simplex(2, degree=3), torch.zeros(10, 3).double()
        )
        loss = library.linear_scalarization(
            lambda v: (weights * (v[:, None] - torch.eye(3)) ** 2).sum(2)
        )
        methods = {"default": {}, "100 SGD steps": {"method": library.PreconditionedSGD()}}
        for name, method in methods.items():
            call = functools.partial(
                library.minimize, start, loss, points=library.Points(points), **method
            )
            found, seconds = best_time(call, 1)
            print(f"  minimize, {name}: {found.objective:.9f} in {1000 * seconds:.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="without it, only times are measured")
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    peer = importlib.util.find_spec("torch_bsf") and importlib.import_module("torch_bsf")
    if options.folder:
        accuracy(options.folder, peer, options.seeds)
    else:
        speed(peer)


if __name__ == "__main__":
    main()
