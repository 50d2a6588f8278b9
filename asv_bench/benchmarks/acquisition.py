from bsfnum import BezierSpace, Ensemble
from bsfnum.active_learning import committee_indices, farthest_points, query_by_committee
from bsfnum.sampling import grid, sample

from .common import SPACE, Call, random_committee


class Farthest(Call):
    params = ([10_000, 1_000_000], [4, 10])
    param_names = ("candidates", "width")

    def prepare(self, candidates, width):
        space = BezierSpace.simplex(width - 1, degree=1)
        pool, observed = sample(space, candidates, seed=0), sample(space, 2000, seed=1)
        return lambda: farthest_points(pool, observed, n=64)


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
