"""Time bsfnum beside its peers: warm, whole public calls, on one thread unless a row says two.

Needs the `peers` extra. Each figure is the best of several calls, and answers that involve no
randomness are compared before it is printed.
"""

from timing import best_time  # isort: skip

import argparse
import importlib
import platform
import tracemalloc
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from peers_at_scale import blends, scale_cases, shape_cases
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def library(name):
    names = {}
    for module in ("", ".active_learning", ".model_selection", ".sampling"):
        names |= vars(importlib.import_module(name + module))
    return SimpleNamespace(**names)


def simplex_rows(rows, width, seed):
    return torch.from_numpy(blends(rows, width, seed))


def noisy_samples(lib, rows, width, outputs):
    points, rng = simplex_rows(rows, width, seed=1), np.random.default_rng(2)
    values = np.sin(points.numpy() @ rng.normal(0, 2, (width, outputs)))
    return lib.Samples(points, torch.from_numpy(values + rng.normal(0, 0.05, values.shape)))


def random_committee(lib, members=10):
    space, rng = lib.BezierSpace.simplex(3, degree=5), np.random.default_rng(3)
    coefficients = torch.from_numpy(rng.normal(size=(members, space.n_controls, 3)))
    return [lib.BezierModel(space, each) for each in coefficients]


def farthest(lib, rows, width, n, observed=2000):
    pool, seen = (
        lib.Points(simplex_rows(rows, width, 4)),
        lib.Points(simplex_rows(observed, width, 5)),
    )
    return lambda: lib.farthest_points(pool, seen, n=n).parameters


def committee(lib, rows=200_000):
    members, pool = lib.Ensemble(random_committee(lib)), lib.Points(simplex_rows(rows, 4, 4))
    return lambda: lib.query_by_committee(members, pool, n=16).parameters


def evaluation(lib):
    model, pool = random_committee(lib)[0], lib.Points(simplex_rows(200_000, 4, 4))
    return torch.no_grad()(lambda: model(pool))


def fitting(lib):
    space, samples = lib.BezierSpace.simplex(3, degree=5), noisy_samples(lib, 20_000, 4, 3)
    return lambda: lib.fit(space, samples).model.coefficients


def validation(lib):
    space, samples = lib.BezierSpace.simplex(3, degree=5), noisy_samples(lib, 20_000, 4, 3)
    return lambda: lib.cross_validate(space, samples, cv=lib.KFold(10, seed=0)).metrics["mean_mse"]


def degree_search(lib):
    space, samples = lib.BezierSpace.simplex(3, degree=1), noisy_samples(lib, 20_000, 4, 3)
    cv = lib.KFold(10, seed=0)
    return lambda: lib.select_degree(space, samples, degrees=range(1, 7), cv=cv).best_degree


def small_round(lib):
    space, samples = lib.BezierSpace.simplex(2, degree=3), noisy_samples(lib, 40, 3, 1)
    pool = lib.Points(simplex_rows(2000, 3, 4))

    def run():
        models = lib.cross_validate(space, samples, cv=lib.KFold(5, seed=0)).models
        return lib.query_by_committee(lib.Ensemble(models), pool, n=4).parameters

    return run


CASES = [
    (
        "farthest_points, 10,000 x 2,000, width 4, n=8",
        100,
        partial(farthest, rows=10_000, width=4, n=8),
    ),
    *(
        (
            f"farthest_points, 100,000 x 2,000, width {width}, n=64",
            50,
            partial(farthest, rows=100_000, width=width, n=64),
        )
        for width in (4, 10)
    ),
    ("query_by_committee, 200,000 x 10 members, n=16", 200, committee),
    ("model evaluation, 200,000 points", 30, evaluation),
    ("fit, 20,000 samples", 4, fitting),
    ("10-fold cross_validate, 20,000 samples", 15, validation),
    ("select_degree, degrees 1 to 6, 10 folds", 15, degree_search),
    ("small round: 40 samples, 5 folds, 2,000 candidates", 5, small_round),
]


def stochastic_members(package, mode, rows):
    ensemble = importlib.import_module(f"{package}.core.ensemble").Ensemble
    if mode == "bayesian":
        linear, between = importlib.import_module(f"{package}.layers").BayesianLinear, nn.Identity
    else:
        linear, between = nn.Linear, partial(nn.Dropout, 0.2)
    hidden = [linear(64, 256), nn.ReLU(), between(), linear(256, 256), nn.ReLU(), between()]
    members = ensemble.from_stochastic(nn.Sequential(*hidden, linear(256, 10)), 30, mode)
    return torch.no_grad()(partial(members.predict_members, torch.randn(rows, 64)))


def selection(package):
    module = importlib.import_module(f"{package}.search.selection")
    torch.manual_seed(0)
    pool = [nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)) for _ in range(50)]
    loader = DataLoader(TensorDataset(torch.randn(2000, 64), torch.randint(10, (2000,))), 128)
    arguments = pool, loader, 5, torch.device("cpu"), module.classification_nll_criterion
    return partial(module.forward_select, *arguments)


NEURAL_CASES = [
    (
        f"30 {mode} members, batch {rows:,}",
        target,
        partial(stochastic_members, mode=mode, rows=rows),
    )
    for mode, rows, target in [("dropout", 1024, 2.5), ("dropout", 8, 3), ("bayesian", 1024, 2)]
]


NEURAL_CASES.append(("forward_select, 5 of 50 networks, 2,000 rows", 50, selection))


def deep_ensemble(lib, vectorize):
    data = TensorDataset(torch.randn(927, 8), torch.randn(927, 1))
    model = nn.Sequential(nn.Linear(8, 50), nn.ReLU(), nn.Linear(50, 1))
    method = lib.DeepEnsemble(model, seed=0, vectorize=vectorize)
    return partial(method.fit, DataLoader(data, batch_size=32, shuffle=True), epochs=10)


def tied_cases(lib):
    """Yield a name, a call on a pool full of ties, and that call on a random pool of its size."""

    def lattice(dimension, resolution):
        return lib.grid(lib.BezierSpace.simplex(dimension, degree=1), resolution).parameters

    def shuffled_like(rows, seed):
        return simplex_rows(*rows.shape, seed)

    scattered, fine = simplex_rows(2000, 4, 5), lattice(3, 80)
    repeated = simplex_rows(100, 4, 6).repeat(1000, 1)
    for name, pool, seen in [
        ("grid, observed on a coarser grid", fine, lattice(3, 20)),
        ("grid, observed at the vertices", fine, lattice(3, 1)),
        ("triangle grid, every second point observed", lattice(2, 140), lattice(2, 70)),
        ("grid of width 10, 2,000 of it observed", lattice(9, 10), lattice(9, 10)[::46]),
        ("grid of width 10, observed on a coarser grid", lattice(9, 10), lattice(9, 5)),
        ("100 rows repeated", repeated, scattered),
        ("all rows already observed", scattered.repeat(50, 1), scattered),
    ]:
        tied = partial(lib.farthest_points, lib.Points(pool), lib.Points(seen), n=64)
        plain = lib.Points(shuffled_like(pool, 7)), lib.Points(shuffled_like(seen, 8))
        yield f"farthest_points, {name}", tied, partial(lib.farthest_points, *plain, n=64)

    models = random_committee(lib)
    shifted = [lib.BezierModel(models[0].space, models[0].coefficients + k) for k in range(10)]
    random = shuffled_like(fine, 7)
    for name, members, pool in [
        ("grid", models, fine),
        ("one row repeated", models, random[:1].repeat(len(random), 1)),
        ("agreeing members", models[:1] * 10, random),
        ("members a constant apart", shifted, random),
    ]:
        tied = partial(lib.query_by_committee, lib.Ensemble(members), lib.Points(pool), n=16)
        plain = partial(lib.query_by_committee, lib.Ensemble(models), lib.Points(random), n=16)
        yield f"query_by_committee, {name}", tied, plain


def report(name, fast, slow, target):
    missed = "" if slow / fast >= target else " (missed)"
    row = f"{fast * 1e3:.2f} | {slow * 1e3:,.1f} | {slow / fast:.1f}x | {target}x{missed}"
    print(f"| {name} | {row} |", flush=True)


def report_at_scale(lib, only, seconds):
    print(
        "\n| Work | Peer | bsfnum (ms) | Peer (ms) | Speed-up | Target |\n|---|---"
        + "|--:" * 4
        + "|"
    )
    for name, peer, target, ours, theirs in scale_cases():
        if only in (name := f"{name} | {peer}"):
            answer, fast = best_time(ours, seconds)
            expected, slow = min((best_time(call, seconds) for call in theirs), key=lambda r: r[1])
            if peer != "fpsample":  # which works in float32
                torch.testing.assert_close(answer, expected)
            report(name, fast, slow, target)

    print("\n| Pool | bsfnum (ms) | Brute force (ms) | Speed-up | Target |\n|---|--:|--:|--:|--:|")
    for name, *calls in shape_cases():
        if only in name:
            report(name, *(best_time(call, seconds)[1] for call in calls), target=1)

    large = {
        "farthest_points, 10,000 observed, width 4, n=64": partial(
            farthest, width=4, n=64, observed=10_000
        ),
        "query_by_committee, 10 members, n=16": committee,
    }
    print("\n| Work | Two threads (ms) | One (ms) | Speed-up | Target |\n|---|--:|--:|--:|--:|")
    for (name, prepare), rows in zip(large.items(), (1_000_000, 200_000), strict=True):
        if only in (name := f"{name}, {rows:,} candidates"):
            call, times = prepare(lib, rows), []
            for threads in 2, 1:
                torch.set_num_threads(threads)
                times.append(best_time(call, seconds)[1])
            report(name, *times, target=1.6)

    print(
        "\n| Work | 1M (ms) | 10M (ms) | 1M (MB) | 10M (MB) | Growth, at most 13 |\n|---"
        + "|--:" * 5
        + "|"
    )
    large["farthest_points, 1 observed, width 3, n=4,096"] = partial(
        farthest, width=3, n=4096, observed=1
    )
    for name, prepare in large.items():
        if only in name:
            small, big = (time_and_memory(prepare(lib, rows), seconds) for rows in (10**6, 10**7))
            figures = (f"{value:,.0f} |" for value in np.column_stack([small, big]).ravel())
            print(f"| {name} |", *figures, "{:.1f}, {:.1f} |".format(*big / small), flush=True)


def time_and_memory(call, seconds):
    milliseconds = best_time(call, seconds)[1] * 1e3
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([milliseconds, peak / 1e6])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    parser.add_argument("--seconds", type=float, default=1.0, help="time spent on each figure")
    options = parser.parse_args()
    torch.set_num_threads(1)
    ours, peer = library("bsfnum"), library("torch_bsf")
    print(f"{platform.platform()}, Python {platform.python_version()}, torch {torch.__version__}")

    print("\n| Work | bsfnum (ms) | pytorch-bsf (ms) | Speed-up | Target |\n|---|--:|--:|--:|--:|")
    for name, target, prepare in CASES:
        if options.only in name:
            answer, fast = best_time(prepare(ours), options.seconds)
            expected, slow = best_time(prepare(peer), options.seconds)
            torch.testing.assert_close(answer, expected)
            report(name, fast, slow, target)

    print("\n| Work | bsfnum (ms) | bensemble (ms) | Speed-up | Target |\n|---|--:|--:|--:|--:|")
    for name, target, prepare in NEURAL_CASES:
        if options.only in name:
            fast, slow = (
                best_time(prepare(p), options.seconds)[1] for p in ("bsfnum", "bensemble")
            )
            report(name, fast, slow, target)

    print("\n| Work | Together (ms) | One by one (ms) | Speed-up | Target |\n|---|--:|--:|--:|--:|")
    if options.only in (name := "DeepEnsemble, 10 members of 8-50-1, 10 epochs of 927 rows"):
        methods = importlib.import_module("bsfnum.methods")
        times = (
            best_time(deep_ensemble(methods, each), options.seconds)[1] for each in (True, False)
        )
        report(name, *times, target=4)

    print(
        "\n| Pool full of ties | Tied (ms) | Random (ms) | Ratio, at most 10 |\n|---|--:|--:|--:|"
    )
    for name, tied, plain in tied_cases(ours):
        if options.only in name:
            slow, fast = (best_time(call, options.seconds)[1] for call in (tied, plain))
            print(
                f"| {name} | {slow * 1e3:.1f} | {fast * 1e3:.1f} | {slow / fast:.1f} |", flush=True
            )
    report_at_scale(ours, options.only, options.seconds)


if __name__ == "__main__":
    main()
