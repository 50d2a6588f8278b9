import copy

import numpy as np

from bsfnum import Campaign, Samples, fit_smooth
from bsfnum.active_learning import query_by_variance_reduction, query_d_optimal
from bsfnum.sampling import sample

from .common import SPACE, Call


def observed(points):
    t = points.parameters.numpy().T
    noise = np.random.default_rng(0).normal(0, 0.02, len(points))
    return Samples(points, np.sin(4 * t[0]) * np.cos(3 * t[1]) + t[2] ** 2 + noise)


class WarmRound(Call):
    """Tell the last 10 of 100 results, refit, and ask for 10 of 5,000 candidates."""

    def prepare(self):
        pool = sample(SPACE, 5100, seed=0)
        samples, before = observed(pool.take(slice(100))), Campaign(pool, seed=0)
        before.tell(samples.take(slice(90)))

        def call():
            campaign = copy.copy(before)
            campaign.tell(samples.take(slice(90, None)))
            return campaign.ask(10)

        return call


class FitSmooth(Call):
    params = ([100, 2000],)
    param_names = ("samples",)

    def prepare(self, samples):
        data = observed(sample(SPACE, samples, seed=0))
        return lambda: fit_smooth(data)


class Designs(Call):
    params = (["variance reduction", "D-optimal"],)
    param_names = ("rule",)

    def prepare(self, rule):
        pool, seen = sample(SPACE, 100_000, seed=0), sample(SPACE, 100, seed=1)
        query = query_d_optimal if rule == "D-optimal" else query_by_variance_reduction
        return lambda: query(pool, seen, 10, SPACE)
