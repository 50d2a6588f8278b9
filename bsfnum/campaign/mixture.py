"""Blends of named parts, within limits and on dosing steps."""

import math
import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bsfnum._inputs import as_count, as_floats, as_positive, next_seed, require_memory, to_numpy
from bsfnum._kernels.runtime import Floats
from bsfnum.campaign.sheets import as_names
from bsfnum.points import Points

_MAX_UNITS = 1_000_000
_SWEEPS = 30
_SLACK = 1e-9  # of the total, so that limits such as 1/3 or 0.1 + 0.2 mean what they seem to


@dataclass(frozen=True, init=False)
class Mixture:
    """Amounts of named parts that add up to a total.

    Limits, steps and the total are in your own units. `Points` hold fractions of the total.

    Args:
        names: The parts, two or more.
        bounds: (low, high) for every part, a list of such pairs, or a mapping from some names to
            theirs. None stands for no limit.
        step: Amounts are whole multiples of it. One number, a list, or a mapping from some names,
            in which case the other parts move by the greatest common divisor of steps and total.
        total: What each blend adds up to, such as 100 for percent.
    """

    names: tuple[str, ...]
    bounds: tuple[tuple[float, float], ...]
    step: tuple[float, ...] | None
    total: float

    def __init__(
        self, names: Iterable[str], bounds: Any = None, step: Any = None, total: float = 1.0
    ) -> None:
        names, total = as_names(names, "names"), as_positive(total, "total")
        if len(names) < 2:
            raise ValueError(f"names must list two or more parts, not {list(names)}")
        shared = isinstance(bounds, Iterable) and not any(np.iterable(each) for each in bounds)
        pairs = _for_each_part(bounds, names, "bounds", shared or bounds is None)
        steps = _for_each_part(step, names, "step", not np.iterable(step))
        limits = tuple(
            _as_limits(pair, name, total) for name, pair in zip(names, pairs, strict=True)
        )
        fields = {"names": names, "bounds": limits, "step": _as_steps(steps, total), "total": total}
        for name, value in fields.items():
            object.__setattr__(self, name, value)
        low, high = np.sum(limits, axis=0)
        if low > total * (1 + _SLACK) or high < total * (1 - _SLACK):
            raise ValueError(
                f"the bounds are infeasible: the lower ones sum to {low:.9g} and the upper ones to "
                f"{high:.9g}, but a blend must sum to total={total:.9g}"
            )
        if self.size == 0:
            raise ValueError(
                f"the mixture is infeasible: no multiples of the steps {self.step} lie within the "
                f"bounds and sum to total={total:.9g}"
            )

    @cached_property
    def limits(self) -> tuple[Floats, Floats]:
        """The least and the greatest fraction of each part that the bounds together allow."""
        low, high = np.transpose(self.bounds) / self.total
        least = np.maximum(low, 1 - (high.sum() - high))
        return least, np.maximum(least, np.minimum(high, 1 - (low.sum() - low)))

    @cached_property
    def _doses(self) -> "_Doses | None":
        return None if self.step is None else _Doses(self.bounds, self.step, self.total)

    @property
    def size(self) -> int | float:
        """How many blends there are: without steps, infinitely many or just one."""
        if self._doses is not None:
            return self._doses.size
        return math.inf if np.ptp(self.limits, axis=0).max() > _SLACK else 1

    def sample(self, n: int, *, seed: int | None = None) -> Points:
        """Draw n distinct blends, uniformly and without rejection."""
        if (n := as_count(n, "n")) > self.size:
            raise ValueError(f"n={n} exceeds the {self.size} blend(s) of this mixture")
        require_memory(8 * n * len(self.names), f"sampling {n:,} blends", "lower n")
        if self._doses is not None:
            return Points(self._doses.sample(n, random.Random(next_seed(seed))))
        return Points(_sample_within(*self.limits, n, np.random.default_rng(next_seed(seed))))


def _for_each_part(value: Any, names: tuple[str, ...], label: str, shared: bool) -> list[Any]:
    if isinstance(value, Mapping):
        if unknown := [name for name in value if name not in names]:
            raise ValueError(f"{label} names {unknown}, which the parts {list(names)} lack")
        return [value.get(name) for name in names]
    if shared:
        return [value] * len(names)
    if not np.iterable(value) or len(entries := list(value)) != len(names):
        raise ValueError(
            f"{label} must have one entry for each of {len(names)} parts, or be a dict"
        )
    return entries


def _as_limits(pair: Any, name: str, total: float) -> tuple[float, float]:
    pair = (None, None) if pair is None else pair
    if not np.iterable(pair) or len(ends := list(pair)) != 2:
        raise ValueError(f"the bounds of {name!r} must be a pair (low, high), not {pair!r:.80}")
    filled = [0 if ends[0] is None else ends[0], math.inf if ends[1] is None else ends[1]]
    low, high = to_numpy(as_floats(filled, f"the bounds of {name!r}")).tolist()
    if not 0 <= low <= high:
        raise ValueError(f"the bounds of {name!r} are infeasible: {pair} is not 0 <= low <= high")
    if total * (1 + _SLACK) < high < math.inf and low <= total:
        raise ValueError(
            f"the upper bound {high:.9g} of {name!r} exceeds total={total:.9g}; give total in the "
            "units of the bounds, such as total=100 for percent"
        )
    return low, min(high, max(total, low))


def _share(amount: float, total: float) -> Fraction:
    """Read a step as a simple fraction of the total."""
    share = Fraction(amount / total).limit_denominator(_MAX_UNITS) if amount <= total else 0
    if not math.isclose(share, amount / total, rel_tol=1e-12):
        raise ValueError(
            f"step {amount:.9g} must be a whole number of equal shares of total={total:.9g}, "
            f"out of at most {_MAX_UNITS:,}; check its units, or leave out so fine a step"
        )
    return Fraction(share)


def _as_steps(steps: list[Any], total: float) -> tuple[float, ...] | None:
    steps = [None if step is None else as_positive(step, "step") for step in steps]
    if not any(steps):
        return None
    units = math.lcm(*(_share(step, total).denominator for step in steps if step))
    if units > _MAX_UNITS:
        raise ValueError(f"the steps {steps} cut the total into more than {_MAX_UNITS:,} units")
    return tuple(step or total / units for step in steps)


def _sample_within(low: Floats, high: Floats, n: int, random: np.random.Generator) -> Floats:
    """Run a Gibbs sampler for each row: one part moves, and the freest part makes up the sum."""
    room = high - low
    rows = np.tile(room * (1 - low.sum()) / (room.sum() or 1), (n, 1)).T.copy()
    freest = int(room.argmax())
    for part in np.tile(np.delete(np.arange(len(room)), freest), _SWEEPS):
        pair = rows[part] + rows[freest]
        least, most = np.maximum(pair - room[freest], 0), np.minimum(pair, room[part])
        rows[part] = least + (most - least) * random.random(n)
        rows[freest] = pair - rows[part]
    return np.asarray(np.clip(low + rows.T, low, high))


class _Doses:
    """Counts and numbers the blends of a stepped mixture exactly, in whole units of the total."""

    def __init__(self, bounds: Any, steps: tuple[float, ...], total: float) -> None:
        shares = [_share(step, total) for step in steps]
        self.units = math.lcm(*(share.denominator for share in shares))
        self.steps = np.array([int(share * self.units) for share in shares])
        low, high = np.transpose(bounds) / total * self.units
        slack = _SLACK * self.units
        self.least = np.ceil((low - slack) / self.steps).astype(np.int64) * self.steps
        self.choices = ((high + slack - self.least) // self.steps).astype(np.int64) + 1
        self.spare, self.size = self.units - int(self.least.sum()), 0
        if self.spare < 0 or self.choices.min() < 1:
            return
        require_memory(12 * self.spare * len(steps), "counting these blends", "use larger steps")
        small = math.prod(sorted(self.choices.tolist())) < 2**62
        ways = np.zeros(self.spare + 1, np.int64 if small else object)
        ways[0] = 1
        # sums[j][t] counts the ways in which the parts after j use t, t - step, t - 2 * step...
        self.sums: list[NDArray[Any]] = []
        for step, choices in zip(self.steps[::-1], self.choices[::-1], strict=True):
            padded = np.concatenate([ways, np.zeros(-len(ways) % step, ways.dtype)])
            self.sums.insert(0, padded.reshape(-1, step).cumsum(axis=0).ravel()[: len(ways)])
            ways = self.sums[0].copy()
            ways[step * choices :] -= self.sums[0][: -step * choices]
        self.size = int(ways[-1])

    def sample(self, n: int, random: random.Random) -> Floats:
        if self.size < 2**62:
            numbers = random.sample(range(self.size), n)
        else:  # a repeat is not to be expected in a lifetime
            numbers = [random.randrange(self.size) for _ in range(n)]
        ranks, left, columns = np.array(numbers, self.sums[0].dtype), np.full(n, self.spare), []
        for sums, step in zip(self.sums, self.steps, strict=True):
            # The dose is the largest k for which the smaller doses account for at most `ranks`.
            doses, target = np.zeros(n, np.int64), sums[left] - ranks
            for bit in reversed(range(int(self.spare // step).bit_length())):
                rest = left - (doses + (1 << bit)) * step
                doses += ((rest >= 0) & (sums[rest.clip(min=0)] >= target)) << bit
            left = left - doses * step
            ranks = sums[left] - target
            columns.append(doses * step)
        return np.asarray((np.column_stack(columns) + self.least) / self.units)
