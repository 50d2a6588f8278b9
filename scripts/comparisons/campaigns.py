"""Compare campaigns with committee queries and with a Gaussian process, at equal budgets.

All three start from the same 10 random points and go on in batches of 10. The rivals then continue,
a quarter of the budget at a time, until they match the campaign or have spent two budgets.
The headline is the held-out problems, on which no default was chosen.
Needs the `sklearn` extra. Without --data, only the synthetic responses run.
"""

import argparse
import copy
from functools import partial
from pathlib import Path

import numpy as np
import torch
from campaign_problems import HELD_OUT, SYNTHETIC, measured
from campaign_rivals import committee, gaussian_process
from joblib import Parallel, delayed
from timing import best_time

from bsfnum import BezierSpace, Campaign, Points

BATCH, POOL, FIRST_SEED = 10, 2000, 100
RIVALS = committee, gaussian_process


def begin(problem, seed):
    """Give the task, the pool that rivals choose from, and the first batch's rows and values."""
    task, random = problem.task(seed), np.random.default_rng([seed, 2])
    pool = (
        random.dirichlet(np.ones(problem.dimension + 1), POOL) if task.pool is None else task.pool
    )
    rows = random.choice(len(pool), BATCH, replace=False)
    return task, pool, rows, task.measure(pool[rows], rows)


def run_campaign(problem, seed):
    """Give the test MSE, and the share of held-out observations within the 95% intervals."""
    task, pool, rows, values = begin(problem, seed)
    domain = BezierSpace.simplex(problem.dimension, 1) if task.pool is None else Points(pool)
    campaign = Campaign(domain, seed=seed)
    campaign.tell(pool[rows], values)

    def response(batch):
        return task.measure(batch.parameters.numpy(), batch.indices.numpy())

    campaign.run(response, problem.budget, BATCH, progress=False)
    low, high = (each.numpy() for each in campaign.interval(task.test))
    error = np.mean((campaign.predict(task.test).numpy() - task.truth) ** 2)
    return error, np.mean((low <= task.held_out) & (task.held_out <= high))


def run_rival(rival, problem, seed):
    """Yield the number of experiments and the test MSE, from the budget on."""
    task, pool, rows, values = begin(problem, seed)
    while len(rows) < len(pool) and len(rows) <= 2 * problem.budget:
        free = np.setdiff1d(np.arange(len(pool)), rows)
        n = BATCH if len(rows) < problem.budget else problem.budget // 4
        predict, picks = rival(pool[rows], values, pool[free], min(n, len(free)))
        if len(rows) >= problem.budget:
            yield len(rows), np.mean((predict(task.test) - task.truth) ** 2)
        rows = np.append(rows, free[picks])
        values = np.vstack([values, task.measure(pool[free[picks]], free[picks])])


def compare(problem, seeds):
    """Give our median MSE and mean coverage, and each rival's median MSE and need."""
    torch.set_num_threads(1)
    errors, coverages = np.transpose([run_campaign(problem, seed) for seed in seeds])
    ours, theirs, needs = np.median(errors), [], []
    for rival in RIVALS:
        curve = []
        for step in zip(*(run_rival(rival, problem, seed) for seed in seeds), strict=True):
            curve.append(np.median([error for _, error in step]))
            if curve[-1] <= ours:
                break
        sign = "> " if curve[-1] > ours else "≤ " if len(curve) == 1 else ""
        theirs.append(curve[0])
        needs.append(f"{sign}{step[0][0]}")
    return ours, coverages.mean(), ours / np.array(theirs), needs


def warm_rounds():
    """Time telling the last 10 of 100 results, refitting, and asking for 10 of 5,000."""
    print("\n| Response | Campaign (ms) | Gaussian process (ms) |\n|---|--:|--:|")
    rows = np.random.default_rng(0).dirichlet(np.ones(4), 5100)
    for problem in (each for each in SYNTHETIC if each.dimension == 3):
        values = problem.task(0).measure(rows[:100])
        campaign = Campaign(Points(rows), seed=0)
        campaign.tell(rows[:90], values[:90])

        def ours(before=campaign, values=values):
            campaign = copy.copy(before)
            campaign.tell(rows[90:100], values[90:])
            return campaign.ask(BATCH)

        theirs = partial(gaussian_process, rows[:100], values, rows[100:], BATCH)
        times = (f"{best_time(call, 1.0)[1] * 1e3:.1f}" for call in (ours, theirs))
        print(f"| {problem.name} |", " | ".join(times), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds mixtures/ and pareto/")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", default="", help="run the problems whose name contains this")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    problems = HELD_OUT + SYNTHETIC + (measured(options.data) if options.data else [])
    problems = [problem for problem in problems if options.only in problem.name]
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    results = Parallel(options.jobs)(delayed(compare)(problem, seeds) for problem in problems)

    print("| Problem | Dim. | Budget | MSE | ÷ committee | ÷ GP |", end=" ")
    print("Committee needs | GP needs | Coverage |")
    print("|---" + "|--:" * 8 + "|")
    for problem, (error, coverage, ratios, needs) in zip(problems, results, strict=True):
        cells = problem.name, problem.dimension, problem.budget, f"{error:.1e}"
        print(
            "|", *(f"{cell} |" for cell in (*cells, *map("{:.2g}".format, ratios), *needs)), end=""
        )
        print(f" {coverage:.1%} |")
    print("\n| Problems | ÷ committee | ÷ GP | Median ÷ GP |\n|---" + "|--:" * 3 + "|")
    for group in dict.fromkeys(problem.group for problem in problems):
        ratios = [r[2] for p, r in zip(problems, results, strict=True) if p.group == group]
        figures = *np.exp(np.log(ratios).mean(axis=0)), np.median(ratios, axis=0)[1]
        print(f"| {group} |", *(f"{figure:.2g} |" for figure in figures))
    if not options.only:
        coverages = [result[1] for result in results]
        print(f"\nCoverage: median {np.median(coverages):.1%}, least {min(coverages):.1%}")
        warm_rounds()
