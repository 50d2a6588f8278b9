"""Local search on an open design, by moves that keep every step and limit."""

from collections.abc import Callable

import numpy as np

from bsfnum._support.arrays import Floats, Ints
from bsfnum.campaign.acquisition.base import Scores
from bsfnum.design.neighbours import Neighbourhood

_ROUNDS, _MERGES = 7, 4
_FIRST_REACH = 0.15


def climb(
    score: Callable[[Floats], Scores],
    moves: Neighbourhood,
    starts: Floats,
    random: np.random.Generator,
) -> tuple[Floats, Scores]:
    """Climb from each start. A round tries single moves, and then the better ones together."""
    count, width = starts.shape
    tries = min(16 + 6 * width, 160)
    here = starts
    standing = score(starts)
    reach = np.full(count, _FIRST_REACH)
    owners = np.concatenate([np.arange(count).repeat(each) for each in (1, tries, _MERGES)])
    for _ in range(_ROUNDS):
        reaches = reach[:, None] * np.exp(random.standard_normal((count, tries)))
        near = moves.step(here.repeat(tries, axis=0), reaches.ravel(), random)
        settings = np.vstack([here, near])
        scores = Scores.joined([standing, score(near)])
        order = scores.order()
        rankings = [order[owners[order] == start] for start in range(count)]
        merged = np.vstack([_merged(settings, k, rows) for k, rows in enumerate(rankings)])
        merged, allowed = moves.snapped(merged)
        merged = np.where(allowed[:, None], merged, here.repeat(_MERGES, axis=0))

        settings = np.vstack([settings, merged])
        scores = Scores.joined([scores, score(merged)])
        order = scores.order()
        best = order[np.unique(owners[order], return_index=True)[1]]
        reach *= np.where(best >= count, 0.7, 0.25)
        here = settings[best]
        standing = scores.take(best)
    return here, standing


def _merged(settings: Floats, start: int, ranking: Ints) -> Floats:
    """Make the gainful moves that share no column: the best few, then more, then all."""
    origin = settings[start]
    used = np.zeros(len(origin), bool)
    steps = [np.zeros(len(origin))]
    for row in ranking.tolist():
        if row == start:
            break
        changed = settings[row] != origin
        if not (used & changed).any():
            used |= changed
            steps.append(settings[row] - origin)
    sums = np.cumsum(steps, axis=0)
    counts = np.linspace(0, len(sums) - 1, _MERGES + 1)[1:].round().astype(int)
    return np.asarray(origin + sums[counts])
