"""Pick a batch from a pool: each run is the best, given those before it."""

import numpy as np
from scipy.spatial.distance import cdist

from bsfnum._support.arrays import Bools, Floats
from bsfnum.campaign.acquisition.base import Acquisition, Candidates, Scores
from bsfnum.campaign.acquisition.climbing import climb
from bsfnum.campaign.acquisition.pool import CHUNK, Pool
from bsfnum.design.design import SAME
from bsfnum.gp.greedy import earliest_best, pick_greedily

_BLOCK = 128  # leaders that are scored afresh at a time
_STARTS = 4
_FULL_EFFORT = 16  # picks; a larger batch climbs for only some, and takes several at once
_BESIDE = 0.1  # in every key: of two such candidates, only one is climbed from, or taken at once


def pick_batch(
    acquisition: Acquisition, pool: Pool, n: int, random: np.random.Generator | None = None
) -> Pool:
    """Give n settings, best first, or as many as there are.

    With `random`, the picks on an open design are improved by local search.
    """
    if acquisition.is_pointwise:
        pool = pool.shortlisted(acquisition, n)
    climbs = pool.design.catalogue is None and acquisition.is_pointwise
    ranking = _PoolRanking(acquisition, pool, n, random if climbs else None)
    picks = np.array(pick_greedily(ranking, n), np.int64)
    rows = None if pool.rows is None else pool.rows[picks]
    return Pool(pool.design, ranking.settings[picks], rows, pool.avoided)


class _PoolRanking:
    """A `Ranking` of a pool, and of the settings that climbing adds to it."""

    def __init__(
        self, acquisition: Acquisition, pool: Pool, n: int, random: np.random.Generator | None
    ) -> None:
        self.settings = pool.settings
        self._acquisition = acquisition
        self._pool = pool
        self._n = n
        self._random = random
        self._keys = pool.design.keys(pool.settings)
        self._scores = pool.scores(acquisition)
        self._left = np.ones(len(pool), bool)
        self._taken: list[int] = []

    def leaders(self, most: int) -> list[int]:
        random = self._random
        if random is not None and self._left.any() and random.random() < _FULL_EFFORT / self._n:
            self._climb(random)
        # Conditioning grows dearer with each pick, so a very large batch takes several at once.
        taken = len(self._taken) if self._acquisition.is_pointwise else 0
        share = _FULL_EFFORT if taken < _FULL_EFFORT**2 else _FULL_EFFORT // 2
        return self._best_apart(min(max(1, taken // share), most))

    def take(self, rows: list[int]) -> None:
        self._taken += rows
        self._left[rows] = False
        candidates = Candidates(self.settings[rows], np.array(rows))
        self._acquisition = self._acquisition.adding(candidates)
        if not self._acquisition.is_pointwise:
            self._scores = self._pool.scores(self._acquisition)
            return
        self._left &= self._are_apart(self._keys, rows, SAME)
        self._freshen()

    def _are_apart(self, keys: Floats, rows: list[int], gap: float) -> Bools:
        return np.asarray((cdist(self._keys[rows], keys, "chebyshev") > gap).all(axis=0))

    def _best_apart(self, count: int) -> list[int]:
        """Give the best row that is left, and the next best that are not beside an earlier one."""
        rows: list[int] = []
        free = np.flatnonzero(self._left)
        while len(rows) < count and len(free):
            violations = self._scores.violation[free]
            least = free[violations == violations.min()]
            rows.append(int(least[earliest_best(self._scores.value[least])]))
            if count > 1:
                free = free[self._are_apart(self._keys, rows[-1:], _BESIDE)[free]]
        return rows

    def _freshen(self) -> None:
        """Score the leaders afresh, until no stale score could beat them. Scores only fall."""
        scores = self._scores
        left = np.flatnonzero(self._left)
        order = left[scores.take(left).order()]
        best = np.inf, np.inf
        done = 0
        size = _BLOCK
        while done < len(order) and (not done or scores.key(order[done]) < best):
            rows = order[done : done + size]
            fresh = self._acquisition.scores(Candidates(self.settings[rows], rows))
            scores.violation[rows], scores.value[rows] = fresh
            best = min(best, fresh.key(fresh.order()[0]))
            done += size
            size = min(2 * size, CHUNK)

    def _climb(self, random: np.random.Generator) -> None:
        design = self._pool.design

        def score(settings: Floats) -> Scores:
            keys = design.keys(settings)
            is_new = self._pool.are_new(settings) & self._are_apart(keys, self._taken, SAME)
            violation, value = self._acquisition.scores(Candidates(settings))
            return Scores(np.where(is_new, violation, np.inf), value)

        starts = self.settings[self._best_apart(_STARTS)]
        found, scores = climb(score, design.neighbourhood, starts, random)
        self.settings = np.vstack([self.settings, found])
        self._scores = Scores.joined([self._scores, scores])
        self._keys = np.vstack([self._keys, design.keys(found)])
        self._left = np.append(self._left, scores.violation < np.inf)
