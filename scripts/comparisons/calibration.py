"""Measure whether what a campaign states comes true, at the recipe that it recommends itself.

Each campaign runs batches of 5. After 10, 20, 40 and 80 runs, its interval at `best()`, its
`chance` and `success` there, and the gain that `status()` expects are compared with the truth.
--data names a folder with the measured tables. Without it, only the synthetic problems run.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from calibration_problems import every_problem
from joblib import Parallel, delayed

from bsfnum import Campaign, Maximize, SurpriseWarning, Within

BATCH, CHECKPOINTS, CONFIRMATIONS, SURE = 5, (10, 20, 40, 80), 200, 0.9


def start(problem, seed):
    goals = {"y": Maximize()}
    if problem.impurity is not None:
        goals["impurity"] = Within(high=problem.specification)
    return Campaign(problem.design, seed=seed, goals=goals)


def settings_of(problem, frame):
    columns = []
    for name in problem.design.names:
        choice = problem.design.categorical.get(name)
        columns.append([*map(choice.options.index, frame[name])] if choice else frame[name])
    return np.array(columns, float).T


def is_feasible(problem, settings):
    if problem.impurity is None:
        return np.ones(len(settings), bool)
    return problem.impurity(settings.T) <= problem.specification


def best_so_far(problem, campaign):
    """Give the highest true value among the runs that truly meet the specification."""
    runs = campaign.runs
    settings = settings_of(problem, runs[runs.status == "done"])
    return problem.response(settings.T)[is_feasible(problem, settings)].max(initial=-np.inf)


def claims_at_best(problem, campaign, random):
    """Give what is stated of the recommendation, and what is true of it."""
    best = campaign.best()
    setting, row = settings_of(problem, best), best.iloc[0]
    again = problem.measure(setting.repeat(CONFIRMATIONS, axis=0), random)[:, 0]
    succeeds = np.mean(~np.isnan(again))
    again = again[~np.isnan(again)]
    return {
        "covered": np.mean((row.y_low <= again) & (again <= row.y_high)) if succeeds else np.nan,
        "width": (row.y_high - row.y_low) / problem.deviation,
        "value": problem.response(setting.T)[0] / problem.deviation,
        "chance": row.get("chance", np.nan),
        "meets": is_feasible(problem, setting)[0],
        "success": row.get("success", np.nan),
        "succeeds": succeeds,
    }


def audit(problem, seed):
    """Run one campaign, and give a row of claims and outcomes for each checkpoint."""
    campaign, random, rows = start(problem, seed), np.random.default_rng([seed, 3]), []

    def run(budget):
        def response(batch):
            return problem.measure(batch.settings, random)

        campaign.run(response, budget, BATCH, min_gain=0, progress=False)

    with warnings.catch_warnings(action="ignore", category=SurpriseWarning):
        for runs in CHECKPOINTS:
            run(runs)
            row = {"problem": problem.name, "kind": problem.kind, "seed": seed, "runs": runs}
            row |= claims_at_best(problem, campaign, np.random.default_rng([seed, runs]))
            status, before = campaign.status(BATCH), best_so_far(problem, campaign)
            run(runs + BATCH)
            if status.unit == "in y" and np.isfinite(before):
                row["promised"] = status.expected_gain / problem.deviation
                row["gained"] = (best_so_far(problem, campaign) - before) / problem.deviation
            rows.append(row)
    return rows


def print_tables(rows):
    print("| Problem | Kind | Covered | Width | Gain promised | Gain made |")
    print("|---|---" + "|--:" * 4 + "|")
    for (name, kind), own in rows.groupby(["problem", "kind"], sort=False):
        cells = f"{own.covered.mean():.0%} | {own.width.median():.2f}"
        print(
            f"| {name} | {kind} | {cells} | {own.promised.mean():.3f} | {own.gained.mean():.3f} |"
        )
    print("\n| Runs | Covered | Gain promised ÷ made |\n|---|--:|--:|")
    for runs, own in [*rows.groupby("runs"), ("All", rows)]:
        print(
            f"| {runs} | {own.covered.mean():.1%} | {own.promised.sum() / own.gained.sum():.2f} |"
        )
    print("\n| Stated at 0.9 or more | Cases | Mean stated | Came true |\n|---|--:|--:|--:|")
    for claim, outcome in ("chance", "meets"), ("success", "succeeds"):
        sure = rows[rows[claim] >= SURE]
        cells = f"{len(sure)} | {sure[claim].mean():.1%} | {sure[outcome].mean():.1%}"
        print(f"| `{claim}` | {cells} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=200, help="defaults were chosen below it")
    parser.add_argument("--only", default="", help="run the problems whose name contains this")
    parser.add_argument("--rows", type=Path, help="a CSV file for every claim and outcome")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    problems = [each for each in every_problem(options.data) if options.only in each.name]
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    jobs = (delayed(audit)(problem, seed) for problem in problems for seed in seeds)
    rows = pd.DataFrame([row for found in Parallel(options.jobs)(jobs) for row in found])
    if options.rows:
        rows.to_csv(options.rows, index=False)
    print_tables(rows)
