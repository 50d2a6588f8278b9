"""The protocol of `goals` on open designs, and the optimisers that it compares."""

import time
import warnings

import numpy as np
import torch
from goal_problems import PROBLEMS
from goal_tables import FIRST

from bsfnum import Choice

BUDGET = 48


class Trial:
    """One seed's first points and noise, and the true values of what is run."""

    def __init__(self, problem, seed):
        self.problem, self.random, self.truths = problem, np.random.default_rng([seed, 7]), []
        self.first = self.random.random((FIRST, len(problem.design.names)))

    def measure(self, settings):
        self.truths += list(truths := self.problem.response(settings.T))
        return truths + self.random.normal(0, self.problem.noise * self.problem.span, len(truths))

    @property
    def regret(self):
        best = np.minimum.accumulate(self.truths)[FIRST:BUDGET]
        return (best.mean() - self.problem.least) / self.problem.span


def optuna_s(name, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    [problem] = [each for each in PROBLEMS if each.name == name]
    trial, start, names = Trial(problem, seed), time.process_time(), problem.design.names
    sizes = {f.name: len(f.options) for f in problem.design.factors if isinstance(f, Choice)}
    with warnings.catch_warnings(action="ignore"):
        sampler = optuna.samplers.GPSampler(
            seed=seed, n_startup_trials=FIRST, deterministic_objective=not problem.noise
        )
    study = optuna.create_study(sampler=sampler)
    for knobs in trial.first:
        study.enqueue_trial(
            {n: int(k * sizes[n]) if n in sizes else k for n, k in zip(names, knobs, strict=True)}
        )

    def objective(asked):
        knobs = [
            (asked.suggest_categorical(n, [*range(sizes[n])]) + 0.5) / sizes[n]
            if n in sizes
            else asked.suggest_float(n, 0, 1)
            for n in names
        ]
        return trial.measure(problem.settings([knobs]))[0]

    study.optimize(objective, BUDGET)
    return trial.regret, time.process_time() - start


def botorch_s(name, seed):
    """Run the default `SingleTaskGP` with log expected improvement, or its noisy form."""
    from botorch.acquisition import LogExpectedImprovement, qLogNoisyExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    [problem] = [each for each in PROBLEMS if each.name == name]
    trial, start = Trial(problem, seed), time.process_time()
    torch.manual_seed(seed)

    def merits(knobs):
        return -torch.from_numpy(trial.measure(problem.settings(knobs.numpy())))[:, None]

    y = merits(x := torch.from_numpy(trial.first))
    box = torch.stack([torch.zeros_like(x[0]), torch.ones_like(x[0])])
    while len(x) < BUDGET:
        with warnings.catch_warnings(action="ignore"):
            model = SingleTaskGP(x, y)
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
            gain = (
                qLogNoisyExpectedImprovement(model, x)
                if problem.noise
                else LogExpectedImprovement(model, y.max())
            )
            pick, _ = optimize_acqf(gain, box, q=1, num_restarts=10, raw_samples=512)
        x, y = torch.cat([x, pick]), torch.cat([y, merits(pick)])
    return trial.regret, time.process_time() - start
