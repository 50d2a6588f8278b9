"""A process variable, such as a temperature."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum._support.checks import as_positive, require_type
from bsfnum.design.factor import Axis, Factor, Grid, Where, as_real
from bsfnum.gp import Block, Kind
from bsfnum.tables.table import agree, as_names

_MAX_STEPS = 10**9


@dataclass(frozen=True, init=False)
class Range(Factor):
    """A number between two bounds, on steps, or from a list.

    Args:
        name: Its column.
        low: The least value. Steps count from it.
        high: The greatest value.
        step: The smallest change that can be set. By default any can.
        log: Whether ratios matter and not differences, as for a concentration over decades.
        values: The only values that can be set, in place of `low`, `high` and `step`.

    Examples:
        >>> from bsfnum import Design, Range
        >>> sorted(Design(Range("temp", 120, 180, step=30)).sample(3)["temp"])
        [120.0, 150.0, 180.0]
        >>> Range("dose", values=[10, 0.1, 1], log=True)
        Range('dose', values=[0.1, 1.0, 10.0], log=True)
    """

    name: str
    low: float
    high: float
    step: float | None
    log: bool
    values: tuple[float, ...] | None

    def __init__(
        self,
        name: str,
        low: float | None = None,
        high: float | None = None,
        step: float | None = None,
        log: bool = False,
        *,
        values: Iterable[float] | None = None,
    ) -> None:
        names = as_names([name], "a range's name")
        require_type(log, bool, "log")
        if values is not None:
            if (low, high, step) != (None, None, None):
                raise ValueError(f"give {name!r} either values=, or low, high and step")
            if not np.iterable(values) or not (listed := list(values)):
                raise ValueError(f"the values of {name!r} must list one or more numbers")
            values = tuple(sorted({as_real(each, f"each value of {name!r}") for each in listed}))
            low, high = values[0], values[-1]
        low, high = as_real(low, f"low of {name!r}"), as_real(high, f"high of {name!r}")
        step = None if step is None else as_positive(step, f"the step of {name!r}")
        if low > high:
            raise ValueError(f"{name!r} is infeasible: low={low:.9g} is above high={high:.9g}")
        if log and low <= 0:
            raise ValueError(f"{name!r} is logarithmic, so it must be above zero, not {low:.9g}")
        axis = Axis(low, high, step, values, log)
        if step and low < high and not 0 < axis.steps <= _MAX_STEPS:
            raise ValueError(
                f"the step {step:.9g} of {name!r} must fit from 1 to {_MAX_STEPS:,} times between "
                f"{low:.9g} and {high:.9g}; check its units"
            )
        self._set(name=names[0], names=names, axes=(axis,), blocks=(Block(Kind.NUMBERS, 1),))
        self._set(**axis._asdict())

    def __repr__(self) -> str:
        step = f", step={self.step:.12g}" if self.step else ""
        span = f"values={list(self.values)}" if self.values else f"{self.low}, {self.high}{step}"
        return f"Range({self.name!r}, {span}{', log=True' * self.log})"

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        if self.values is not None or self.low == self.high:
            return random.permutation(np.array(self.values or [self.low]))[:count, None]
        axis, shares = self.axes[0], (random.permutation(count) + random.random(count)) / count
        low, high = self._scaled(np.array([self.low, self.high]))
        values = low + shares * (high - low)
        values = self._snapped(np.exp(values) if self.log else values)
        if self.step is not None:  # some fell on the same step, and others take their places
            doses = random.choice(axis.steps + 1, min(count, axis.steps + 1), replace=False)
            values = np.append(values, self._snapped(self.low + self.step * doses))
            values = values[np.sort(np.unique(values, return_index=True)[1])][:count]
        return np.asarray(values[:, None])

    def _snapped(self, values: Floats) -> Floats:
        return Grid(self.axes).snap(values[:, None])[:, 0]

    def _scaled(self, values: Floats) -> Floats:
        return np.log(values) if self.log else values

    def features(self, settings: Floats) -> Floats:
        low, high = self._scaled(np.array([self.low, self.high]))
        return np.asarray((self._scaled(settings) - low) / (high - low or abs(low) or 1))

    def deviations(self, settings: Floats, planned: Floats) -> Floats:
        return np.abs(self.features(settings) - self.features(planned))

    def checked(self, settings: Floats, where: Where) -> Floats:
        if self.log and (wrong := settings[:, 0] <= 0).any():
            raise ValueError(
                f"{where(int(wrong.argmax()))} has {self.name!r} at {settings[wrong][0, 0]:.9g}, "
                "but a logarithmic range is above zero"
            )
        return super().checked(settings, where)

    def holding(self, values: Mapping[str, float]) -> "Range":
        value = values[self.name]
        if not agree(value, allowed := self._snapped(np.array([value]))[0]):
            raise ValueError(f"{self!r:.200} does not allow {value:.9g}; the nearest is {allowed}")
        return Range(self.name, values=[allowed], log=self.log)

    def description(self) -> dict[str, Any]:
        return super().description() | ({"low": None, "high": None} if self.values else {})
