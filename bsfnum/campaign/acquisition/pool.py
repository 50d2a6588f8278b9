"""The candidates that a batch is picked from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from bsfnum._support.arrays import Bools, Floats, Ints
from bsfnum.campaign.acquisition.base import Acquisition, Candidates, Scores
from bsfnum.design import Design
from bsfnum.design.design import SAME
from bsfnum.design.factor import first_of_each

CHUNK = 8192  # candidates that are scored at a time
_SHORTLIST = 4096  # of a catalogue, beyond one for each pick
_DRAWS, _BOUNDARY = 600, 250


@dataclass(frozen=True, eq=False)
class Pool:
    """Some settings of a design.

    Attributes:
        rows: Their rows in the catalogue, if there is one.
        avoided: Settings not to give. A catalogue holds them until it is `shortlisted`.
    """

    design: Design
    settings: Floats
    rows: Ints | None
    avoided: Floats

    @classmethod
    def around(
        cls, design: Design, avoided: Floats, seeds: Floats, n: int, random: np.random.Generator
    ) -> "Pool":
        """Take a whole catalogue, or else the seeds, their neighbours, random draws and faces."""
        if design.catalogue is not None:
            rows = design.offered
            is_whole = len(rows) == len(design.catalogue)
            return cls(
                design, design.catalogue if is_whole else design.catalogue[rows], rows, avoided
            )
        moves = design.neighbourhood
        draws = design.unvisited(_DRAWS + 2 * n, avoided, random, n)[0]
        seeds, allowed = moves.snapped(seeds)
        seeds = seeds[allowed]
        near = seeds
        if len(seeds):
            near = seeds[random.integers(len(seeds), size=min(_BOUNDARY, 4 * len(seeds)))]
        near = moves.step(near, np.full(len(near), 0.1), random)
        settings = np.vstack([seeds, draws, near, moves.boundary(draws[:_BOUNDARY], random)])
        settings = settings[first_of_each(np.rint(design.keys(settings) / SAME))]
        return cls(design, settings, None, avoided).new()

    @classmethod
    def joined(cls, pools: list["Pool"]) -> "Pool":
        rows = [pool.rows for pool in pools if pool.rows is not None]
        settings = np.vstack([pool.settings for pool in pools])
        return replace(pools[0], settings=settings, rows=np.concatenate(rows) if rows else None)

    def __len__(self) -> int:
        return len(self.settings)

    def take(self, numbers: Ints | Bools) -> "Pool":
        rows = None if self.rows is None else self.rows[numbers]
        return replace(self, settings=self.settings[numbers], rows=rows)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.design.keys(self.avoided))

    def are_new(self, settings: Floats) -> Bools:
        gaps = self._tree.query(self.design.keys(settings), p=np.inf, distance_upper_bound=SAME)[0]
        return np.asarray(gaps > SAME)

    def new(self) -> "Pool":
        return self.take(self.are_new(self.settings))

    def avoiding(self, settings: Floats) -> "Pool":
        return replace(self, avoided=np.vstack([self.avoided, settings]))

    def shortlisted(self, acquisition: Acquisition, n: int) -> "Pool":
        """Leave out what is to be avoided, and sift a large catalogue down to its best rows."""
        size = _SHORTLIST + n + len(self.avoided)
        if len(self) <= 4 * size:
            return self.new()
        return self.take(np.sort(self.scores(acquisition.rough()).order()[:size])).new()

    def scores(self, acquisition: Acquisition) -> Scores:
        numbers = np.arange(len(self))
        parts = [slice(start, start + CHUNK) for start in range(0, len(self), CHUNK)]
        return Scores.joined(
            [acquisition.scores(Candidates(self.settings[part], numbers[part])) for part in parts]
        )
