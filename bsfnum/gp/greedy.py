"""The loop that picks a batch: the best candidate, then the best given that one, and so on."""

from typing import Protocol

import numpy as np

from bsfnum._support.arrays import Floats

_TIE = 1e-9  # scores this close, relatively, are equal but for rounding


class Ranking(Protocol):
    """Numbered candidates, whose worth depends on which have been taken."""

    def leaders(self, most: int) -> list[int]:
        """Give the best that is left, or up to `most` to take together, or none if none is left."""

    def take(self, rows: list[int]) -> None: ...


def pick_greedily(ranking: Ranking, n: int) -> list[int]:
    picks: list[int] = []
    while len(picks) < n:
        rows = ranking.leaders(n - len(picks))
        if not rows:
            break
        picks += rows
        if len(picks) < n:
            ranking.take(rows)
    return picks


def earliest_best(scores: Floats) -> int:
    best = float(scores.max())
    return int(np.argmax(scores >= best - _TIE * abs(best)))
