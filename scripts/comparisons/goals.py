"""Compare campaigns that have goals with BayBE on measured tables, and with peers on open designs.

--data names a folder with tables/NAME.csv, and --baybe a JSON file of BayBE's picks on them. The
parts "optuna" and "botorch" need that peer, whose regrets are kept in --cache if that is given.
"""

import argparse
import copy
import json
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from goal_problems import PROBLEMS, cube
from goal_rivals import BUDGET, Trial, botorch_s, optuna_s
from goal_tables import FIRST, Catalogue
from joblib import Memory, Parallel, delayed
from timing import best_time

from bsfnum import Campaign, Choice, Design, Maximize, Minimize, Range, SurpriseWarning, Within

CONFIRMATIONS = 200
TUNED_ON = {"photo_pce10", "oer_plate_3496", "crossed_barrel", "buchwald_a", "lnp3"}


def geometric_mean(values):
    return float(np.exp(np.log(list(values)).mean()))


def on_table(path, case):
    """Give our mean score from BayBE's first rows, and our median CPU time."""
    torch.set_num_threads(1)
    catalogue = Catalogue(pd.read_csv(path), case["goals"], case["mixture"])
    runs = [catalogue.campaign(rows[:FIRST], seed) for seed, rows in enumerate(case["rows"])]
    return np.mean([catalogue.score(rows) for rows, _ in runs]), np.median([t for _, t in runs])


def tables(options):
    cases = json.loads(options.baybe.read_text())
    paths = {name: options.data / "tables" / f"{name}.csv" for name in cases}
    results = Parallel(options.jobs)(delayed(on_table)(paths[name], cases[name]) for name in cases)
    print(
        "| Table | Tuned on | Score | BayBE's | Ratio | CPU (s) | BayBE's (s) |\n|---|---"
        + "|--:" * 5
        + "|"
    )
    ratios, speeds = {}, []
    for (name, case), (score, seconds) in zip(cases.items(), results, strict=True):
        cells = f"{score:.3f} | {case['score']:.3f} | {score / case['score']:.2f} | {seconds:.2f}"
        print(
            "|",
            name,
            "| yes |" if name in TUNED_ON else "| no |",
            cells,
            f"| {case['cpu_seconds']:.0f} |",
        )
        if len(case["goals"]) == 1:
            ratios[name] = score / case["score"]
            speeds.append(case["cpu_seconds"] / seconds)
    others = geometric_mean(ratio for name, ratio in ratios.items() if name not in TUNED_ON)
    print(
        f"\nOne goal: {geometric_mean(ratios.values()):.2f} of BayBE's regret, {others:.2f} where"
    )
    print(f"nothing was tuned, and {geometric_mean(speeds):.0f} times as fast.\n")


def ours(problem, seed):
    """Give the regret, the CPU time, and the share of confirmations in the best's interval."""
    trial, start = Trial(problem, seed), time.process_time()
    campaign = Campaign(problem.design, seed=seed, goals={"y": Minimize()})
    first = problem.settings(trial.first)
    with warnings.catch_warnings(action="ignore", category=SurpriseWarning):
        campaign.tell(problem.design.cells(first), trial.measure(first))
    campaign.run(lambda batch: trial.measure(batch.settings), BUDGET, min_gain=0, progress=False)
    seconds, best = time.process_time() - start, campaign.best()
    setting = best[list(problem.design.names)].copy()
    for factor in problem.design.factors:
        if isinstance(factor, Choice):
            setting[factor.name] = factor.options.index(setting[factor.name].item())
    again = trial.measure(setting.to_numpy(float).repeat(CONFIRMATIONS, axis=0))
    return trial.regret, seconds, np.mean((best.y_low[0] <= again) & (again <= best.y_high[0]))


def on_problem(peer, problem, seeds, cache):
    torch.set_num_threads(1)
    rival = Memory(cache, verbose=0).cache(peer)
    theirs = np.mean([rival(problem.name, seed) for seed in range(seeds)], axis=0)
    return *np.mean([ours(problem, seed) for seed in range(seeds)], axis=0), *theirs


def open_designs(name, peer, problems, options):
    results = Parallel(options.jobs)(
        delayed(on_problem)(peer, each, options.seeds, options.cache) for each in problems
    )
    print(
        f"| Problem | Regret | {name}'s | Ratio | CPU (s) | {name}'s (s) | Confirmed |\n|---"
        + "|--:" * 6
        + "|"
    )
    for problem, (regret, seconds, covered, rival, slow) in zip(problems, results, strict=True):
        cells = f"{regret:.3f} | {rival:.3f} | {regret / rival:.2f} | {seconds:.1f} | {slow:.1f}"
        print(f"| {problem.name} | {cells} | {covered:.0%} |")
    ratio, covered = geometric_mean(r[0] / r[3] for r in results), np.mean([r[2] for r in results])
    print(
        f"\n{ratio:.2f} of {name}'s regret; {covered:.1%} of confirmations are in the interval.\n"
    )


def large_asks(_):
    """Time ask(8), fits included, after 200 runs of 12 factors and 3 outputs."""
    design, random = Design(*cube(12)), np.random.default_rng(0)
    table = pd.DataFrame(random.random((1_000_000, 12)), columns=list(design.names))
    x = table[:200].to_numpy().T
    values = np.column_stack(
        [np.sin(3 * x[0]) + x[1] * x[2], np.square(x - 0.4).sum(0), x[3] - x[4] ** 2]
    )
    values += random.normal(0, 0.02, values.shape)
    goals = {"a": Maximize(), "b": Minimize(), "c": Within(0, 0.5)}
    print("| ask(8) on | Time (s) | Extra memory (MB) |\n|---|--:|--:|")
    for name, domain in ("an open design", design), ("a million rows", Design.from_table(table)):
        told = Campaign(domain, seed=0, goals=goals)
        told.tell(x.T, values)

        def ask(record=told.__getstate__()):  # noqa: B008
            (fresh := copy.copy(told)).__setstate__(record)  # noqa: B023
            return fresh.ask(8)

        tracemalloc.start()
        ask()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {name} | {best_time(ask, 1)[1]:.2f} | {peak / 1e6:.0f} |")
        if domain is design:
            with tempfile.TemporaryDirectory() as folder:
                start, _ = time.process_time(), copy.copy(told).report(Path(folder) / "report.html")
            print(f"| its report | {time.process_time() - start:.1f} | |")


def main():
    boxes = [
        each
        for each in PROBLEMS
        if not each.design.limits and all(isinstance(f, Range) for f in each.design.factors)
    ]
    parts = {
        "tables": tables,
        "optuna": partial(open_designs, "Optuna", optuna_s, PROBLEMS),
        "botorch": partial(open_designs, "BoTorch", botorch_s, boxes),
        "large": large_asks,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for name in "data", "baybe", "cache":
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for part in options.parts:
        parts[part](options)
