"""Settings near given ones, and on the boundary of a design."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bsfnum._support.arrays import Floats
from bsfnum.design.factor import Factor, split
from bsfnum.design.limits import Limit, Polytope
from bsfnum.design.moves import Moves
from bsfnum.tables.table import agree

_MOST_PUSHES = 30
_FAR = 100.0  # a reach that ends at the boundary


class Neighbourhood:
    """Moves that keep every bound, step and limit of a design that is no catalogue."""

    def __init__(self, factors: Sequence[Factor], limits: Sequence[Limit]) -> None:
        self._factors = factors
        self._polytope = Polytope([each for each in factors if each.axes], limits)
        names = [name for factor in factors for name in factor.names]
        self._numeric = np.isin(names, self._polytope.names)
        self._moves = Moves(self._polytope) if self._numeric.any() else None

    def step(self, settings: Floats, reach: Floats, random: np.random.Generator) -> Floats:
        """Change one factor of each row, by about `reach` of its range if it has one."""
        moved, columns = settings.copy(), random.integers(len(self._numeric), size=len(settings))
        if self._moves is not None and (rows := self._numeric[columns]).any():
            cells = np.ix_(rows, self._numeric)
            moved[cells] = self._moves.step(settings[cells], random, reach[rows])
        numbers = np.arange(len(self._numeric))[None].astype(np.float64)
        for (factor, own), (_, owned) in zip(
            split(self._factors, moved), split(self._factors, numbers), strict=True
        ):
            if not factor.axes and (rows := np.isin(columns, owned)).any():
                own[rows] = factor.neighbours(own[rows], reach[rows], random)
        return moved

    def snapped(self, settings: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Give the nearest settings on the steps, and mark those that the design allows."""
        snapped = settings.copy()
        snapped[:, self._numeric] = self._polytope.grid.snap(settings[:, self._numeric])
        allowed = self._polytope.keeps(snapped[:, self._numeric])
        for factor, own in split(self._factors, snapped):
            allowed &= ~factor.outside(own).any(axis=1)
        return snapped, allowed

    def allows(self, settings: Floats) -> NDArray[np.bool_]:
        snapped, allowed = self.snapped(settings)
        return np.asarray(allowed & agree(settings, snapped).all(axis=1))

    def boundary(self, draws: Floats, random: np.random.Generator) -> Floats:
        """Turn draws into equal-parts blends, and push others to faces, edges and vertices."""
        marks = np.hstack([f.landmarks(own, random) for f, own in split(self._factors, draws)])
        marks, allowed = self.snapped(marks)
        pushed, pushes = draws.copy(), min(3 * len(self._numeric), _MOST_PUSHES)
        for push in range(pushes):  # each round pushes fewer rows, so they end at every depth
            rows = pushed[: len(draws) * (pushes - push) // pushes]
            rows[:] = self.step(rows, np.full(len(rows), _FAR), random)
        return np.vstack([marks[allowed & (marks != draws).any(axis=1)], pushed])
