"""Blends of named parts, within bounds and on dosing steps."""

import dataclasses
import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bsfnum._support.arrays import Floats, Ints, as_array
from bsfnum._support.checks import as_count, as_positive, unwrapped
from bsfnum._support.memory import require_memory
from bsfnum._support.simplex import REGION_POINTS
from bsfnum.design.amounts import checked_amounts, equal_parts, fractions, making_way
from bsfnum.design.doses import MAX_UNITS, Doses, share
from bsfnum.design.factor import SLACK, Axis, Factor, Grid, Where, first_of_each, tidy
from bsfnum.gp import Block, Kind
from bsfnum.tables.table import as_names

if TYPE_CHECKING:
    from bsfnum.points import Points

Bounds = Sequence[float | None] | None  # (low, high)

_SWEEPS = 30
_ATTEMPTS = 30  # at rounding blends to fine steps, before they are tabulated after all


@dataclass(frozen=True, init=False)
class Mixture(Factor):
    """Amounts of named parts that add up to a total.

    Limits, steps and the total are in your own units. `Points` hold fractions of the total.

    Args:
        names: The parts, two or more.
        bounds: (low, high) for every part, a list of such pairs, or a mapping from some names to
            theirs. None stands for no limit.
        step: Amounts are whole multiples of it. One number, a list, or a mapping from some names,
            in which case the other parts move by the greatest common divisor of steps and total.
        total: What each blend adds up to, such as 100 for percent.
        max_parts: The most parts that one blend may hold.

    Examples:
        >>> from bsfnum import Mixture
        >>> paint = Mixture(["resin", "solvent", "pigment"], {"resin": (50, 70)}, 10, total=100)
        >>> paint.size
        15
        >>> paint.sample(4, seed=0).parameters.shape
        torch.Size([4, 3])
    """

    names: tuple[str, ...]
    bounds: tuple[tuple[float, float], ...]
    step: tuple[float, ...] | None
    total: float
    max_parts: int | None
    is_blend = True

    def __init__(
        self,
        names: Iterable[str],
        bounds: Bounds | Iterable[Bounds] | Mapping[str, Bounds] = None,
        step: float | Iterable[float | None] | Mapping[str, float | None] | None = None,
        total: float = 1.0,
        max_parts: int | None = None,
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
        most = len(names) if max_parts is None else as_count(max_parts, "max_parts")
        self._set(names=names, bounds=limits, step=_as_steps(steps, total), total=total)
        self._set(max_parts=most if most < len(names) else None)
        self._set(blocks=(Block(Kind.SHARES, len(names)),))
        low, high = np.sum(limits, axis=0)
        if low > total * (1 + SLACK) or high < total * (1 - SLACK):
            raise ValueError(
                f"the bounds are infeasible: the lower ones sum to {low:.9g} and the upper ones to "
                f"{high:.9g}, but a blend must sum to total={total:.9g}"
            )
        if self.size == 0:
            steps_text = f"multiples of the steps {self.step}" if self.step else "amounts"
            parts_text = f" with max_parts={most}" if self.max_parts else ""
            raise ValueError(
                f"the mixture is infeasible: no {steps_text} lie within the bounds {limits} and "
                f"sum to total={total:.9g}{parts_text}"
            )

    @cached_property
    def limits(self) -> tuple[Floats, Floats]:
        """The least and the greatest fraction of each part that the bounds together allow."""
        return _tightened(*np.transpose(self.bounds) / self.total)

    @cached_property
    def _doses(self) -> Doses | None:
        return (self.step and Doses(self.bounds, self.step, self.total, self.max_parts)) or None

    @cached_property
    def axes(self) -> tuple[Axis, ...]:  # type: ignore[override]
        if self._doses is None or self.step is None:
            return tuple(Axis(*pair) for pair in self.bounds)
        least = tidy(self._doses.least / self._doses.units * self.total, self.total).tolist()
        return tuple(
            Axis(low, max(low, high), step)
            for low, (_, high), step in zip(least, self.bounds, self.step, strict=True)
        )

    @cached_property
    def _ranked(self) -> tuple[Ints, int]:
        """The parts, required ones first and then by upper bound, and how many are required."""
        low, high = np.transpose(self.bounds)
        return np.lexsort((-high, low == 0)), int((low > 0).sum())

    @property
    def size(self) -> int | float:
        """How many blends there are: without steps, infinitely many unless the bounds pin them."""
        if self._doses is not None:
            return self._doses.size
        (ranked, required), most = self._ranked, self.max_parts or len(self.names)
        low, high = np.transpose(self.bounds)[:, ranked] / self.total
        if required > most or high[:most].sum() < 1 - SLACK:
            return 0
        if np.ptp(_tightened(low[:most], high[:most]), axis=0).max() > SLACK:
            return math.inf
        # The required parts may leave no room. Otherwise the rivals for the last slots are equals.
        spare = 1 - high[: most - 1].sum() if most > required else math.inf
        if low.sum() > 1 - SLACK or spare < SLACK:
            return 1
        rivals = np.isclose(high[required:].clip(max=1 - low.sum()), spare, rtol=0, atol=SLACK)
        return math.comb(int(rivals.sum()), int(rivals[: most - required].sum()))

    def sample(self, n: int, *, seed: int | None = None) -> "Points":
        """Draw `n` distinct blends, uniformly and without rejection.

        They are (n, parts) fractions of the total. The same `seed` gives the same blends.
        """
        from bsfnum._support.tensors import next_seed
        from bsfnum.points import Points

        n = as_count(n, "n")
        if n > self.size:
            raise ValueError(f"n={n} exceeds the {self.size} blend(s) of this mixture")
        require_memory(8 * n * len(self.names), f"sampling {n:,} blends", "lower n")
        return Points(self._fractions(n, next_seed(seed)))

    def _fractions(self, n: int, seed: int) -> Floats:
        generator, blends = np.random.default_rng(seed), np.empty((0, len(self.names)))
        if (doses := self._doses) is not None:
            for _ in range(_ATTEMPTS * doses.fine):
                blends = np.vstack(
                    [blends, doses.rounded(self._continuous(n, generator), generator)]
                )
                if len(blends := blends[first_of_each(blends)]) >= n:
                    return blends[:n]
            return doses.sample(n, random.Random(seed))
        if self.size == math.inf:
            return self._continuous(n, generator)
        while len(blends) < n:
            blends = np.vstack([blends, self._continuous(4 * n, generator)])
            blends = blends[first_of_each(blends.round(9))]
        return blends[:n]

    def _continuous(self, n: int, random: np.random.Generator) -> Floats:
        """Choose each blend's parts, and then their amounts."""
        low, high = np.transpose(self.bounds) / self.total
        parts: Any = np.arange(len(low))[None]
        if self.max_parts is not None:
            ranked, required = self._ranked
            lots = random.random((n, len(low)))
            lots[:, :required] = -1
            ranks = np.sort(lots.argsort(axis=1)[:, : self.max_parts], axis=1)
            # Where the parts cannot make the total, the most abundant ones take their places.
            for place in range(required, self.max_parts):
                ranks[high[ranked[ranks]].sum(axis=1) < 1 - SLACK, place] = place
            parts = ranked[ranks]
        least, most = _tightened(low[parts], high[parts])
        order = (most - least).argsort(axis=1)
        least, most = (np.take_along_axis(each, order, 1) for each in (least, most))
        parts = np.take_along_axis(parts, order, 1)
        blends = np.zeros((n, len(low)))
        blends[np.arange(n)[:, None], parts] = _sample_within(least, most, n, random)
        return np.asarray(blends.clip(low, high))

    def filling(self) -> Floats:
        """Give `REGION_POINTS` rows of fractions that fill the bounds, out to their corners."""
        whole = Mixture(self.names, self.bounds, total=self.total)
        rows = whole._continuous(REGION_POINTS, np.random.default_rng(0))
        # Uniform points seldom come near a corner, so half are pushed out to the boundary.
        centre, (low, high), margin = rows.mean(axis=0), whole.limits, 2e-7
        offsets = rows[1::2] - centre
        reach = np.maximum(offsets / (high - centre + margin), offsets / (low - centre - margin))
        rows[1::2] = centre + offsets / reach.max(axis=1, keepdims=True).clip(min=margin)
        return np.asarray(rows.clip(low, high))

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        amounts = self.total * self._fractions(
            int(min(count, self.size)), int(random.integers(2**62))
        )
        return np.asarray(tidy(amounts, self.total).clip(*np.transpose(self.bounds)))

    def with_column(self, settings: Floats, column: int, values: Floats) -> Floats:
        return making_way(settings, column, values)

    def landmarks(self, settings: Floats, random: np.random.Generator) -> Floats:
        grid, rows = Grid(self.axes), np.arange(len(settings))
        allowed = np.tile(1.0 * (grid.low > 0) + (grid.high > 0), (len(rows), 1))
        amounts = grid.snap(self.total * equal_parts(allowed, random, self.max_parts))
        # One part makes up for the bounds and steps. The design drops the row if it cannot.
        giver = ((amounts > 0) * (grid.low < grid.high) * random.random(amounts.shape)).argmax(1)
        amounts[rows, giver] += self.total - amounts.sum(axis=1)
        return amounts

    def checked(self, settings: Floats, where: Where) -> Floats:
        return checked_amounts(settings, self.total, where)

    def to_points(self, settings: Floats) -> Floats:
        return fractions(settings, self.total)

    def from_points(self, points: Floats, where: Where) -> Floats:
        from bsfnum.bezier.space import BezierSpace

        BezierSpace.simplex(len(self.names) - 1, degree=1).validate(points)
        return points if self.total == 1 else tidy(points * self.total, self.total)

    def features(self, settings: Floats) -> Floats:
        return self.to_points(settings)

    def deviations(self, settings: Floats, planned: Floats) -> Floats:
        low, high = self.limits
        ranges = np.where(high - low > SLACK, high - low, np.maximum(high, SLACK))
        return np.asarray(np.abs(settings - planned) / (ranges * self.total))

    def holding(self, values: Mapping[str, float]) -> "Mixture":
        bounds = dict(zip(self.names, self.bounds, strict=True))
        for name, amount in values.items():
            low, high = bounds[name]
            if not low <= amount <= high:
                raise ValueError(f"{name!r} lies from {low:.9g} to {high:.9g}, not at {amount:.9g}")
            bounds[name] = amount, amount
        return dataclasses.replace(self, bounds=tuple(bounds.values()))

    def replacing(self, old: "Mixture") -> "Mixture":
        if abs(self.total / old.total - 1) > 0.01:
            raise ValueError(
                f"the runs so far hold amounts out of {old.total:.9g}, so the total of "
                f"{list(self.names)} cannot become {self.total:.9g}"
            )
        return self


def _tightened(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Narrow bounds on fractions, along their last axis, by what the other parts leave."""
    least = np.maximum(low, 1 - (high.sum(axis=-1, keepdims=True) - high))
    most = np.minimum(high, 1 - (low.sum(axis=-1, keepdims=True) - low))
    return least, np.maximum(least, most)


def _sample_within(low: Floats, high: Floats, n: int, random: np.random.Generator) -> Floats:
    """Run a Gibbs sampler for each row: one part moves, and the last, the freest, makes the sum."""
    room = (high - low).T
    rows = room * (1 - low.sum(axis=1)) / room.sum(axis=0).clip(min=1e-300) + np.zeros(n)
    for part in np.tile(np.arange(len(room) - 1), _SWEEPS):
        pair = rows[part] + rows[-1]
        least, most = np.maximum(pair - room[-1], 0), np.minimum(pair, room[part])
        rows[part] = least + (most - least) * random.random(n)
        rows[-1] = pair - rows[part]
    return np.asarray(np.clip(low + rows.T, low, high))


def _for_each_part(value: object, names: tuple[str, ...], label: str, shared: bool) -> list[Any]:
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


def _as_limits(pair: Bounds, name: str, total: float) -> tuple[float, float]:
    pair = (None, None) if pair is None else pair
    if not np.iterable(pair) or len(ends := list(pair)) != 2:
        raise ValueError(f"the bounds of {name!r} must be a pair (low, high), not {pair!r:.80}")
    filled = [0 if ends[0] is None else ends[0], math.inf if ends[1] is None else ends[1]]
    low, high = as_array([unwrapped(end) for end in filled], f"the bounds of {name!r}").tolist()
    if not 0 <= low <= high:
        raise ValueError(f"the bounds of {name!r} are infeasible: {pair} is not 0 <= low <= high")
    if total * (1 + SLACK) < high < math.inf and low <= total:
        raise ValueError(
            f"the upper bound {high:.9g} of {name!r} exceeds total={total:.9g}; give total in the "
            "units of the bounds, such as total=100 for percent"
        )
    return low, min(high, max(total, low))


def _as_steps(steps: list[float | None], total: float) -> tuple[float, ...] | None:
    steps = [None if step is None else as_positive(step, "step") for step in steps]
    if not any(steps):
        return None
    units = math.lcm(*(share(step, total).denominator for step in steps if step))
    if units > MAX_UNITS:
        raise ValueError(f"the steps {steps} cut the total into more than {MAX_UNITS:,} units")
    return tuple(step or total / units for step in steps)
