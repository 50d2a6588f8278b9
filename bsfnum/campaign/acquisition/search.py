"""The greedy batch loop, over a whole catalogue or by local search on an open design."""

from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from bsfnum._support.arrays import Floats, Ints
from bsfnum.design import Design
from bsfnum.design.design import SAME
from bsfnum.design.factor import first_of_each
from bsfnum.design.neighbours import Neighbourhood

_CHUNK = 8192
_SHORTLIST = 4096  # of a catalogue, beyond one for each pick
_BLOCK = 128  # candidates that are scored afresh at a time
_DRAWS, _BOUNDARY = 600, 250
_STARTS, _ROUNDS = 4, 7
_MERGES = 4
_FULL_EFFORT = 16  # picks; in a larger batch the others are refined less


class Acquisition(Protocol):
    def scores(self, settings: Floats) -> Floats:
        """Higher is better. Adding a pending point should raise none."""

    def adding(self, settings: Floats) -> Self:
        """Count some settings as pending."""

    def rough(self) -> Self:
        """Give a quicker form, to sift a large catalogue with."""


class Picks(NamedTuple):
    """Settings, best first, and their rows in a catalogue."""

    settings: Floats
    rows: Ints | None


class Search:
    """The candidates of one ask.

    Args:
        design: Where to look.
        avoided: Settings not to give.
        seeds: Settings near which good ones may be, such as the runs so far.
    """

    def __init__(
        self, design: Design, avoided: Floats, seeds: Floats, n: int, random: np.random.Generator
    ) -> None:
        self._design, self._n, self._random, self._avoided = design, n, random, avoided
        self._tree = KDTree(design.keys(avoided))
        self._moves, self.rows = None, design.offered if design.catalogue is not None else None
        if design.catalogue is not None:
            self.pool = design.catalogue
            return
        self._moves = moves = design.neighbourhood
        draws = design.unvisited(_DRAWS + 2 * n, avoided, random, n)[0]
        seeds, allowed = moves.snapped(seeds)
        seeds = seeds[allowed]
        near = (
            seeds[random.integers(len(seeds), size=min(_BOUNDARY, 4 * len(seeds)))]
            if len(seeds)
            else seeds
        )
        near = moves.step(near, np.full(len(near), 0.1), random)
        pool = np.vstack([seeds, draws, near, moves.boundary(draws[:_BOUNDARY], random)])
        pool = pool[first_of_each(np.rint(design.keys(pool) / SAME))]
        self.pool = pool[self._are_new(pool)]

    def _are_new(self, settings: Floats) -> np.ndarray:
        gaps = self._tree.query(self._design.keys(settings), p=np.inf, distance_upper_bound=SAME)[0]
        return np.asarray(gaps > SAME)

    def _shortlist(self, acquisition: Acquisition, rows: Ints) -> tuple[Ints, Floats]:
        """Score every row of the catalogue, and give the best that are new, with their scores."""
        size = _SHORTLIST + self._n + len(self._avoided)
        if len(rows) > 4 * size:
            sieve, parts = acquisition.rough(), np.array_split(rows, len(rows) // _CHUNK + 1)
            scores = np.concatenate([sieve.scores(self.pool[part]) for part in parts])
            rows = np.sort(rows[np.argpartition(-scores, size)[:size]])
        rows = rows[self._are_new(self.pool[rows])]
        return rows, _scores(acquisition, self.pool[rows])

    def picks(self, acquisition: Acquisition, refine: bool = True) -> Picks:
        """Give n settings, each the best given those before it, or as many as there are."""
        rows, pool = None, self.pool
        if self.rows is not None:
            rows, scores = self._shortlist(acquisition, self.rows)
            pool = pool[rows]
        else:
            scores = _scores(acquisition, pool)
        chosen: list[int] = []
        keys, left = self._design.keys(pool), np.ones(len(pool), bool)
        while True:
            if (
                refine
                and self._moves
                and left.any()
                and self._random.random() < _FULL_EFFORT / self._n
            ):
                starts = pool[_unlike(keys, scores, left, _STARTS)]
                found, values = self._refined(acquisition, self._moves, starts, keys[chosen])
                pool, scores = np.vstack([pool, found]), np.append(scores, values)
                keys = np.vstack([keys, self._design.keys(found)])
                left = np.append(left, values > -np.inf)
            # Conditioning grows dearer with each pick, so a very large batch takes several at once.
            share = _FULL_EFFORT if len(chosen) < _FULL_EFFORT**2 else _FULL_EFFORT // 2
            count = min(max(1, len(chosen) // share), self._n - len(chosen))
            for row in (group := _unlike(keys, scores, left, count)):
                left &= _gaps(keys, row) > SAME
            chosen += group
            if len(chosen) == self._n or not left.any():
                return Picks(pool[chosen], None if rows is None else rows[chosen])
            acquisition = acquisition.adding(pool[group])
            _freshen(acquisition, pool, scores, left)

    def _refined(
        self, acquisition: Acquisition, moves: Neighbourhood, starts: Floats, taken: Floats
    ) -> tuple[Floats, Floats]:
        """Climb from each start. A round tries single moves, and then the better ones together."""
        random, (count, width) = self._random, starts.shape
        tries = min(16 + 6 * width, 160)

        def scored(settings: Floats) -> Floats:
            keys = self._design.keys(settings)
            new = self._are_new(settings) & (np.abs(keys[:, None] - taken).max(axis=2) > SAME).all(
                1
            )
            return np.where(new, acquisition.scores(settings), -np.inf)

        here, values, reach = starts, scored(starts), np.full(count, 0.15)
        for _ in range(_ROUNDS):
            reaches = reach[:, None] * np.exp(random.standard_normal((count, tries)))
            near = moves.step(here.repeat(tries, axis=0), reaches.ravel(), random)
            gains = scored(near).reshape(count, tries)
            near = near.reshape(count, tries, width)
            merged = np.stack([*map(_merged, here, values, near, gains)]).reshape(-1, width)
            merged, allowed = moves.snapped(merged)
            merged = np.where(allowed[:, None], merged, here.repeat(_MERGES, axis=0))
            near = np.hstack([here[:, None], near, merged.reshape(count, -1, width)])
            gains = np.hstack([values[:, None], gains, scored(merged).reshape(count, -1)])
            best, every = gains.argmax(axis=1), np.arange(count)
            reach = np.where(best > 0, 0.7 * reach, 0.25 * reach)
            here, values = near[every, best], gains[every, best]
        return here, values


def _scores(acquisition: Acquisition, settings: Floats) -> Floats:
    parts = (settings[start : start + _CHUNK] for start in range(0, len(settings), _CHUNK))
    return np.concatenate([np.empty(0), *map(acquisition.scores, parts)])


def _freshen(acquisition: Acquisition, pool: Floats, scores: Floats, left: np.ndarray) -> None:
    """Score the leaders afresh, until no stale score could beat them, since scores only fall."""
    order = np.flatnonzero(left)[np.argsort(-scores[left], kind="stable")]
    best, done, size = -np.inf, 0, _BLOCK
    while done < len(order) and (not done or scores[order[done]] > best):
        rows = order[done : done + size]
        scores[rows] = acquisition.scores(pool[rows])
        best, done, size = max(best, scores[rows].max()), done + size, min(2 * size, _CHUNK)


def _gaps(keys: Floats, row: int) -> Floats:
    return np.asarray(cdist(keys[[row]], keys, "chebyshev")[0])


def _unlike(keys: Floats, scores: Floats, left: np.ndarray, count: int) -> list[int]:
    """Give the best row that is left, and the next best that are not beside an earlier one."""
    rows, free = list[int](), np.flatnonzero(left)
    while len(rows) < count and len(free):
        rows.append(int(free[scores[free].argmax()]))
        free = free[_gaps(keys, rows[-1])[free] > 0.1] if count > 1 else free
    return rows


def _merged(start: Floats, value: float, near: Floats, gains: Floats) -> Floats:
    """Make the gainful moves that share no column: the best few, then more, then all."""
    used, steps = np.zeros(len(start), bool), [np.zeros(len(start))]
    for row in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > value)].tolist():
        if not (used & (changed := near[row] != start)).any():
            used |= changed
            steps.append(near[row] - start)
    sums = np.cumsum(steps, axis=0)
    return np.asarray(
        start + sums[np.linspace(0, len(sums) - 1, _MERGES + 1)[1:].round().astype(int)]
    )
