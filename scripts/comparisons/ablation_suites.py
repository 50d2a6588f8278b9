"""The suites of the ablation. Each takes some `Defaults`, and gives losses: lower is better.

A suite gives {(measure, problem): a loss for each seed}. These are the problems and seeds that
defaults are chosen on. The other comparisons report on further ones.
"""

import copy
import functools
import json
from collections import defaultdict

import calibration
import numpy as np
import pandas as pd
from calibration_problems import SYNTHETIC as AWKWARD
from campaign_problems import SYNTHETIC, measured
from campaigns import BATCH, begin
from goal_problems import cube, options
from goal_tables import FIRST, Catalogue
from goals import TUNED_ON

from bsfnum import BezierSpace, Campaign, Design, Mixture, Points
from bsfnum.campaign.model.surrogate import Surrogate
from bsfnum.gp import fit_classifier, fit_output

TEST_POINTS = 100


def under(defaults, campaign):
    campaign._state.surrogate = Surrogate(defaults=defaults)
    return campaign


def tables(defaults, folders):
    """Give the regret on measured tables, from random first rows."""
    losses = defaultdict(list)
    cases = json.loads(folders.baybe.read_text())
    for name in sorted(TUNED_ON):
        table = pd.read_csv(folders.data / "tables" / f"{name}.csv")
        catalogue = Catalogue(table, cases[name]["goals"], cases[name]["mixture"])
        is_front = len(catalogue.goals) > 1
        for seed in range(8 if is_front else 20):
            first = np.random.default_rng(seed).choice(len(table), FIRST, replace=False).tolist()
            rows, _ = catalogue.campaign(first, seed, functools.partial(under, defaults))
            losses["front" if is_front else "tables", name].append(catalogue.score(rows))
    return losses


def _regrets(problem, settings):
    """Give how far each setting is below the best of a large sample, which a search may beat."""
    values = problem.response(problem.sample.T)
    top = values[calibration.is_feasible(problem, problem.sample)].max() + 0.5 * problem.deviation
    feasible = calibration.is_feasible(problem, settings)
    reached = np.where(feasible, problem.response(settings.T), np.median(values))
    return (top - reached).clip(min=0) / problem.deviation


def _searched(defaults, problem, seed, budget=40):
    campaign = under(defaults, calibration.start(problem, seed))
    random = np.random.default_rng([seed, 3])

    def response(batch):
        return problem.measure(batch.settings, random)

    campaign.run(response, budget, calibration.BATCH, min_gain=0, progress=False)
    return campaign


def _search_losses(defaults, problems, seeds, measure):
    losses = defaultdict(list)
    for problem in problems:
        for seed in range(seeds):
            runs = _searched(defaults, problem, seed).runs
            done = (runs.status == "done").to_numpy()
            regrets = _regrets(problem, calibration.settings_of(problem, runs))
            so_far = np.minimum.accumulate(np.where(done, regrets, regrets.max()))
            losses[measure, problem.name].append(so_far[FIRST:].mean())
            if problem.success is not None:
                losses["failed runs", problem.name].append(np.mean(~done))
    return losses


def open_designs(defaults, _):
    """Give the regret of 40 runs on the problems of the calibration."""
    problems = [each for each in AWKWARD if each.success is None and each.kind != "20 factors"]
    return _search_losses(defaults, problems, 5, "open designs")


def failures(defaults, _):
    problems = [each for each in AWKWARD if each.success is not None]
    return _search_losses(defaults, problems, 10, "beside failures")


def learning(defaults, folders):
    """Give the mean squared error of a campaign without goals."""
    losses = defaultdict(list)
    for problem in SYNTHETIC + measured(folders.data):
        for seed in range(5):
            task, pool, rows, values = begin(problem, seed)
            listed = task.pool is not None
            domain = Points(pool) if listed else BezierSpace.simplex(problem.dimension, 1)
            campaign = under(defaults, Campaign(domain, seed=seed))
            campaign.tell(pool[rows], values)

            def response(batch, task=task):
                return task.measure(batch.parameters.numpy(), batch.indices.numpy())

            campaign.run(response, problem.budget, BATCH, progress=False)
            error = np.mean((campaign.predict(task.test).numpy() - task.truth) ** 2)
            losses["learning", problem.name].append(error)
    return losses


def _interval_score(low, high, values):
    """Give the width of 95% intervals, plus 40 times any miss (Gneiting and Raftery 2007)."""
    misses = np.maximum(low - values, values - high).clip(min=0)
    return float(np.nanmean(high - low + 40 * misses))


@functools.cache
def _records():
    """Give campaigns at several stages, whose runs were all chosen under the same defaults."""
    records = []
    for problem in (each for each in AWKWARD if each.success is None):
        for seed in range(4):
            campaign = _searched(Surrogate().defaults, problem, seed, 10)
            random = np.random.default_rng([seed, 4])
            for budget in 10, 20, 40:
                while len(campaign.runs) < budget:
                    batch = campaign.ask(calibration.BATCH)
                    campaign.tell(batch, problem.measure(batch.settings, random))
                records.append((problem, copy.copy(campaign)))
    return records


def answers(defaults, _):
    """Give the true regret of `best`, and the score of intervals there and all over the design."""
    losses = defaultdict(list)
    for problem, record in _records():
        campaign, random = under(defaults, copy.copy(record)), np.random.default_rng(0)
        best = campaign.best()
        setting = calibration.settings_of(problem, best)
        again = problem.measure(setting.repeat(TEST_POINTS, axis=0), random)[:, 0]
        losses["best", problem.name].append(_regrets(problem, setting)[0])
        score = _interval_score(best.y_low[0], best.y_high[0], again) / problem.deviation
        anywhere = problem.sample[:TEST_POINTS]
        low, high = (end[:, 0].numpy() for end in campaign.interval(problem.design.cells(anywhere)))
        overall = _interval_score(low, high, problem.measure(anywhere, random)[:, 0])
        is_missed = (again < best.y_low[0]) | (again > best.y_high[0])
        losses["misses at best", "pooled"].append(is_missed.mean())
        losses["intervals", f"{problem.name}, at best"].append(score)
        losses["intervals", problem.name].append(overall / problem.deviation)
    return losses


def _wave(x):
    return 20 + 5 * np.sin(4 * x[:, 0]) + 5 * x[:, 1] ** 2


def _awkward_values(random):
    """Give kinds of data, each with its runs, its results, test sites and new results there."""
    x, test = random.random((40, 3)), random.random((200, 3))
    x[:, 2], test[:, 2] = random.integers(3, size=40), random.integers(3, size=200)

    def noise(sites, sizes=0.2):
        return random.normal(0, sizes, len(sites))

    def peak(sites):
        return 30 * np.exp(-np.square(sites[:, :2] - x[0, :2]).sum(axis=1) / 0.01)

    def uneven(sites):
        return _wave(sites) + noise(sites, 0.05 + 4 * sites[:, 0] ** 2)

    def decades(sites):
        return 10 ** (4 * sites[:, 0] + noise(sites, 0.3))

    for name, factor in ("tenfold typo", 10), ("typo of a tenth", 0.1), ("wild value", 2.3):
        values = _wave(x) + noise(x)
        values[0] *= factor
        yield name, x, values, test, _wave(test) + noise(test)
    yield "narrow peak", x, _wave(x) + peak(x), test, _wave(test) + peak(test)
    yield "uneven noise", x, uneven(x), test, uneven(test)
    loud = [_wave(sites) + noise(sites, np.where(sites[:, 2] == 2, 2, 0.1)) for sites in (x, test)]
    yield "a noisy option", x, loud[0], test, loud[1]
    cubic = [9 * sites[:, 0] ** 2 * sites[:, 1] - 4 * sites[:, 1] for sites in (x, test)]
    yield "exact polynomial", x[:30], cubic[0][:30], test, cubic[1]
    yield "decades", x, decades(x), test, decades(test)
    effects = random.normal(0, 3, 200)
    untried = np.column_stack([test[:, :2], np.arange(200) % 197 + 3])
    values = _wave(x) + effects[x[:, 2].astype(int)] + noise(x)
    yield "untried options", x, values, untried, _wave(test) + effects[untried[:, 2].astype(int)]


def _fitted(design, settings, values, defaults):
    return fit_output(design.layout, design.features(settings), values, defaults=defaults).posterior


def _miss_rate(low, high, values):
    return np.mean((values < low) | (values > high))


def awkward_data(defaults, _):
    """Give the score of intervals from typos, peaks, uneven noise, decades and untried options."""
    design = Design(*cube(2), options("c", 200))
    narrow = Design(Mixture([*"abc"], {"a": (0, 0.002)}))
    losses = defaultdict(list)
    for seed in range(48):
        random = np.random.default_rng(seed)
        for name, sites, values, test, truth in _awkward_values(random):
            low, high = _fitted(design, sites, values, defaults).smooth.interval(test, 0.95)
            if name == "untried options":  # there, the fault is to be too sure
                losses["misses at untried options", name].append(_miss_rate(low, high, truth))
                continue
            losses[name, name].append(_interval_score(low, high, truth))
            if name == "uneven noise":
                loud = test[:, 0] > 0.7
                rate = _miss_rate(low[loud], high[loud], truth[loud])
                losses["misses where noise is great", name].append(rate)
        blends = narrow.draw(225, random)[0]
        values = np.sin(2000 * blends[:, 0]) + blends[:, 1] + random.normal(0, 0.05, 225)
        low, high = _fitted(narrow, blends[:25], values[:25], defaults).interval(blends[25:], 0.95)
        losses["a narrow part", "a narrow part"].append(_interval_score(low, high, values[25:]))
    return losses


def passes(defaults, _):
    """Give the mean squared error of the chance of a pass, from 50 random runs."""
    layout = Design(*cube(3)).layout
    chances = {
        "a sharp edge": lambda x: 1.0 * (x[:, 0] + 0.5 * x[:, 1] < 0.9),
        "a gradual edge": lambda x: 1 / (1 + np.exp(6 * (x[:, 0] - 0.6))),
        "stray failures": lambda x: np.full(len(x), 0.85),
    }
    losses = defaultdict(list)
    for name, chance in chances.items():
        for seed in range(60):
            random = np.random.default_rng(seed)
            sites, test = random.random((50, 3)), random.random((200, 3))
            fit = fit_classifier(layout, sites, random.random(50) < chance(sites), defaults)
            losses[name, name].append(
                np.mean(np.square(fit.posterior.predict(test) - chance(test)))
            )
    return losses


def yields(defaults, folders):
    """Give the mean squared error on two tables of yields, from 150 random rows."""
    losses = defaultdict(list)
    for name in "direct_arylation", "amidation":
        table = pd.read_csv(folders.data / "molecules" / f"{name}.csv")
        design = Design.from_table(table.drop(columns="yield"))
        sites, values = design.features(design.catalogue), table["yield"].to_numpy()
        for seed in range(40):
            told, test = np.split(np.random.default_rng(seed).permutation(len(table)), [150])
            fit = fit_output(design.layout, sites[told], values[told], defaults=defaults)
            error = np.mean(np.square(fit.posterior.predict(sites[test]) - values[test]))
            losses["yields", name].append(error)
    return losses
