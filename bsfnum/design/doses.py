"""Count and number the blends of a stepped mixture exactly, in whole units of its total."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.memory import require_memory
from bsfnum.design.factor import SLACK

MAX_UNITS = 1_000_000
_LARGE_TABLE, _MOST_TERMS = 1_000_000, 1_000_000
_COUNTLESS = 10**12  # blends, among which rounded draws do not repeat


def share(amount: float, total: float) -> Fraction:
    """Read a step as a simple fraction of the total."""
    found = Fraction(amount / total).limit_denominator(MAX_UNITS) if amount <= total else 0
    if not math.isclose(found, amount / total, rel_tol=1e-12):
        raise ValueError(
            f"step {amount:.9g} must be a whole number of equal shares of total={total:.9g}, "
            f"out of at most {MAX_UNITS:,}; check its units, or leave out so fine a step"
        )
    return Fraction(found)


class Doses:
    """A table of counts, from which any blend can be read off by its number.

    Attributes:
        least: Each part's smallest amount, in units.
        size: How many blends there are.
        fine: Whether the steps are too fine to repay a table, so that blends are better `rounded`.
    """

    def __init__(
        self,
        bounds: Sequence[tuple[float, float]],
        steps: Sequence[float],
        total: float,
        max_parts: int | None,
    ) -> None:
        shares = [share(step, total) for step in steps]
        self.units = math.lcm(*(each.denominator for each in shares))
        self.steps = np.array([int(each * self.units) for each in shares])
        low, high = np.transpose(bounds) / total * self.units
        slack = SLACK * self.units
        self.least = np.ceil((low - slack) / self.steps).astype(np.int64) * self.steps
        self.choices = choices = ((high + slack - self.least) // self.steps).astype(np.int64) + 1
        self.fine = False
        self.spare, self.size = self.units - int(self.least.sum()), 0
        # Under max_parts, a part that may be absent takes one of the slots when it is present.
        self.optional = (self.least == 0) & (max_parts is not None)
        self.slots = 0 if max_parts is None else max_parts - int((self.least > 0).sum())
        if self.spare < 0 or choices.min() < 1 or self.slots < 0:
            return
        counted = self._count() if self._entries > _LARGE_TABLE else None
        self.fine = counted is not None and counted > _COUNTLESS
        self.size = self._table[1] if counted is None else counted

    @property
    def _entries(self) -> int:
        return self.spare * len(self.steps) * (self.slots + 1)

    def _count(self) -> int | None:
        """Count with no table, by the generating function, unless that has too many terms.

        A part of step one multiplies it by (1 - x**choices) / (1 - x), and another part by a power
        for each dose. A term's key is its power, how many such divisions it has, and its slots.
        """
        terms = {(0, 0, 0): 1}
        parts = zip(self.steps.tolist(), self.choices.tolist(), self.optional.tolist(), strict=True)
        for step, choices, optional in parts:
            factor = [((0, 0, 0), 1)] if optional else []
            if step == 1:
                factor += [((optional, 1, optional), 1), ((choices, 1, optional), -1)]
            else:
                factor += [
                    ((k * step, 0, optional), 1) for k in range(optional, min(choices, _MOST_TERMS))
                ]
            if len(terms) * len(factor) >= _MOST_TERMS - 1:
                return None
            product = Counter[tuple[int, int, int]]()
            for ((a, b, c), times), ((d, e, f), sign) in itertools.product(terms.items(), factor):
                if a + d <= self.spare and c + f <= self.slots:
                    product[a + d, b + e, c + f] += sign * times
            terms = product
        return sum(
            times
            * (math.comb(self.spare - power + free - 1, free - 1) if free else power == self.spare)
            for (power, free, _), times in terms.items()
        )

    @cached_property
    def _table(self) -> tuple[list[NDArray[Any]], int]:
        choices, floats = self.choices, 12 * self._entries
        require_memory(floats, "counting these blends", "use larger steps")
        small = math.prod(choices.tolist()) < 2**62
        ways = np.zeros((self.slots + 1, self.spare + 1), np.int64 if small else object)
        ways[:, 0] = 1
        # sums[j][k, t] counts the ways in which the parts after j, given k slots, use t units,
        # or t - step, t - 2 * step...
        table: list[NDArray[Any]] = []
        for step, count, optional in zip(
            self.steps[::-1], choices[::-1], self.optional[::-1], strict=True
        ):
            padding = np.zeros((len(ways), -ways.shape[1] % step), ways.dtype)
            grouped = np.hstack([ways, padding]).reshape(len(ways), -1, step)
            sums = grouped.cumsum(axis=1).reshape(len(ways), -1)[:, : self.spare + 1]
            table.insert(0, sums)
            present, after = ways[int(optional) :], sums[: len(ways) - int(optional)]
            present[:, step:] += after[:, :-step]
            present[:, step * count :] -= after[:, : -step * count]
        return table, int(ways[-1, -1])

    def rounded(self, fractions: Floats, generator: np.random.Generator) -> Floats:
        """Put blends on the steps. The finest parts make up the total, or else the blend goes."""
        exact, present = (fractions * self.units - self.least) / self.steps, fractions > 0
        doses = (exact + generator.random(exact.shape)).astype(np.int64).clip(0, self.choices - 1)
        for part in np.flatnonzero(self.steps == 1):
            short = (self.spare - doses @ self.steps) * present[:, part]
            doses[:, part] = (doses[:, part] + short).clip(0, self.choices[part] - 1)
        whole = doses[doses @ self.steps == self.spare]
        return np.asarray((whole * self.steps + self.least) / self.units)

    def sample(self, n: int, random: random.Random) -> Floats:
        """Draw n distinct blends, as fractions."""
        if self.size < 2**62:
            numbers = random.sample(range(self.size), n)
        else:  # a repeat is not to be expected in a lifetime
            numbers = [random.randrange(self.size) for _ in range(n)]
        ranks, columns = np.array(numbers, self._table[0][0].dtype), []
        left, slots = np.full(n, self.spare), np.full(n, self.slots)
        for sums, step, optional in zip(self._table[0], self.steps, self.optional, strict=True):
            if optional:  # the blends without the part come first, and the others have a slot less
                without = _without(sums, slots, left, step)
                slots = slots - (ranks >= without)
                ranks = ranks - without + _without(sums, slots, left, step)
            # The dose is the largest k for which the smaller doses account for at most `ranks`.
            doses, target = np.zeros(n, np.int64), sums[slots, left] - ranks
            for bit in reversed(range(int(self.spare // step).bit_length())):
                rest = left - (doses + (1 << bit)) * step
                doses += ((rest >= 0) & (sums[slots, rest.clip(min=0)] >= target)) << bit
            left = left - doses * step
            ranks = sums[slots, left] - target
            columns.append(doses * step)
        return np.asarray((np.column_stack(columns) + self.least) / self.units)


def _without(sums: NDArray[Any], slots: Ints, left: Ints, step: int) -> NDArray[Any]:
    """Count the blends in which a part has its least amount."""
    more = sums[slots, (left - step).clip(min=0)]
    return np.asarray(sums[slots, left] - np.where(left >= step, more, 0))
