import numpy as np
import torch

from bsfnum import BezierSpace, Ensemble
from bsfnum.active_learning import (
    committee_indices,
    farthest_indices,
    farthest_points,
    query_by_committee,
)
from bsfnum.sampling import grid, sample

from .common import SPACE, Call, random_committee


class Farthest(Call):
    params = ([10_000, 1_000_000], [4, 10])
    param_names = ("candidates", "width")

    def prepare(self, candidates, width):
        space = BezierSpace.simplex(width - 1, degree=1)
        pool, observed = sample(space, candidates, seed=0), sample(space, 2000, seed=1)
        return lambda: farthest_points(pool, observed, n=64)


class FarthestAtScale(Call):
    params = (
        [
            (1_000_000, 10_000, 4, 64),
            (10_000_000, 10_000, 4, 64),
            (1_000_000, 1, 3, 4096),
            (100_000, 1, 3, 1000),
            (100_000, 1, 8, 1000),
            (20_000, 2000, 128, 64),
        ],
    )
    param_names = ("candidates, observed, width, n",)

    def prepare(self, sizes):
        candidates, observed, width, n = sizes
        rows = np.random.default_rng(0).random((candidates + observed, width))
        return lambda: farthest_indices(rows[observed:], rows[:observed], n)


class FarthestByShape(Call):
    params = (["clustered", "sorted"], [64, 1000])
    param_names = ("pool", "n")

    def prepare(self, shape, n):
        random = np.random.default_rng(0)
        pool = random.random((100_000, 3))
        if shape == "clustered":
            pool = pool[random.integers(30, size=len(pool))] + 1e-3 * pool
        else:
            pool = pool[pool[:, 0].argsort()]
        return lambda: farthest_indices(pool, None, n)


class Threads(Call):
    params = (["farthest", "committee"], [1, 2])
    param_names = ("rule", "threads")

    def prepare(self, rule, threads):
        torch.set_num_threads(threads)
        pool, observed = sample(SPACE, 1_000_000, seed=0), sample(SPACE, 10_000, seed=1)
        if rule == "farthest":
            return lambda: farthest_points(pool, observed, n=64)
        committee = random_committee()
        return lambda: query_by_committee(committee, pool, n=16)


class FarthestOnGrid(Call):
    def prepare(self):
        pool, observed = grid(SPACE, 80), grid(SPACE, 20)
        return lambda: farthest_points(pool, observed, n=64)


class Committee(Call):
    params = ([10_000, 1_000_000], ["random", "agreeing"])
    param_names = ("candidates", "members")

    def prepare(self, candidates, members):
        committee, pool = random_committee(), sample(SPACE, candidates, seed=0)
        if members == "agreeing":
            committee = Ensemble([committee.models[0]] * 10)
        return lambda: query_by_committee(committee, pool, n=16)


class CommitteeIndices(Call):
    def prepare(self):
        predictions = random_committee().members(sample(SPACE, 200_000, seed=0)).detach()
        return lambda: committee_indices(predictions, 16)
