"""Draw distinct settings of several factors, within limits, without listing their product."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.design.factor import Factor, first_of_each
from bsfnum.design.limits import Limit, Polytope
from bsfnum.design.moves import Moves

_RAREST = 20  # draws for each one that keeps the limits, beyond which a walk is quicker
_TRIAL, _CORNERS = 512, 12


def _crossed(parts: Sequence[Floats], count: int, random: np.random.Generator) -> Floats:
    """Give `count` distinct ways to take one row of each part, or all if there are fewer."""
    sizes = [len(part) for part in parts]
    if max(sizes) < count and (ways := math.prod(sizes)) < 2**62:
        rows = np.unravel_index(random.choice(ways, min(count, ways), replace=False), sizes)
    else:
        rows = tuple(random.permutation(count) % size for size in sizes)
    return np.hstack([part[chosen] for part, chosen in zip(parts, rows, strict=True)])


class Sampler:
    """Factors that no limit names are drawn alone. It refuses limits that nothing keeps."""

    def __init__(self, factors: Sequence[Factor], limits: Sequence[Limit]) -> None:
        named = {name for limit in limits for name in limit.coefficients}
        self._free = [factor for factor in factors if named.isdisjoint(factor.names)]
        self._bound = [factor for factor in factors if not named.isdisjoint(factor.names)]
        drawn = [name for factor in self._free + self._bound for name in factor.names]
        names = [name for factor in factors for name in factor.names]
        self._order = [drawn.index(name) for name in names]
        self.polytope = Polytope(self._bound, limits) if limits else None
        if self.polytope is not None:
            self.columns = [names.index(name) for name in self.polytope.names]
            trial = self._unlimited(_TRIAL, np.random.default_rng(0))
            self._hits = trial[self.polytope.keeps(trial)]
            self._odds = len(trial) / (len(self._hits) or 1e-9)
            if not len(self._hits) and not len(self._starts):
                raise ValueError(f"the design is infeasible: {self.polytope.clash()}")

    @cached_property
    def _starts(self) -> Floats:
        """Settings that keep the limits, some of them at far ends, where walks begin."""
        assert self.polytope is not None
        scales = np.array([axis.scale or 1 for axis in self.polytope.axes])
        if not len(first := self.polytope.solve()):
            return self._hits
        directions = np.random.default_rng(0).normal(size=(_CORNERS, len(scales))) / scales
        return np.vstack([self._hits, first, *map(self.polytope.solve, directions)])

    @cached_property
    def _moves(self) -> Moves:
        assert self.polytope is not None
        return Moves(self.polytope)

    def _unlimited(self, count: int, random: np.random.Generator) -> Floats:
        return _crossed([factor.draw(count, random) for factor in self._bound], count, random)

    def _limited(self, polytope: Polytope, count: int, random: np.random.Generator) -> Floats:
        tries = math.ceil(1.25 * count * (self._odds if self._odds <= _RAREST else 2))
        drawn = self._unlimited(tries, random)
        kept = drawn[polytope.keeps(drawn)]
        if len(drawn) == tries and len(kept) < count:  # they are not all that there are
            starts = np.resize(np.vstack([kept, self._starts]), (count, drawn.shape[1]))
            kept = np.vstack([kept, self._moves.walk(starts, random), self._starts])
        return kept[first_of_each(kept)[:count]]

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """Give up to `count` settings: all of them, or nearly, if there are no more."""
        parts = [factor.draw(count, random) for factor in self._free]
        if self.polytope is not None:
            parts.append(self._limited(self.polytope, count, random))
        return _crossed(parts, count, random)[:, self._order]
