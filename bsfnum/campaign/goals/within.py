"""A specification: limits that an output must keep."""

import math
from dataclasses import dataclass
from typing import Any, Self

from bsfnum.campaign.formatting import number
from bsfnum.campaign.goals.base import Goal
from bsfnum.design.factor import as_real


@dataclass(frozen=True)
class Within(Goal):
    """A specification that other goals are subject to. Alone, it seeks varied recipes within it.

    Args:
        low: The least that the output may be, or None for no limit.
        high: The most, likewise. At least one of them is needed.

    Examples:
        >>> from bsfnum import Campaign, Range, Within
        >>> Campaign(Range("temp", 120, 180), goals={"haze": Within(high=2)}).goals
        {'haze': Within(low=None, high=2.0)}
    """

    low: float | None = None
    high: float | None = None

    toml_key = "within"

    def __post_init__(self) -> None:
        for end, unbounded in ("low", -math.inf), ("high", math.inf):
            value = getattr(self, end)
            self.__dict__[end] = None if value in (None, unbounded) else as_real(value, end)
        if self.low is None and self.high is None:
            raise ValueError("Within needs low=, high= or both")
        if self.ends[0] >= self.ends[1]:
            raise ValueError(
                f"the window of {self} is empty; low must be below high. For one value, use Target"
            )

    @property
    def ends(self) -> tuple[float, float]:
        return (
            -math.inf if self.low is None else self.low,
            math.inf if self.high is None else self.high,
        )

    def wording(self, name: str) -> str:
        if self.low is None:
            return f"{name} at most {number(self.high, 9)}"
        if self.high is None:
            return f"{name} at least {number(self.low, 9)}"
        return f"{name} from {number(self.low, 9)} to {number(self.high, 9)}"

    @classmethod
    def from_toml(cls, given: Any, weight: Any) -> Self:
        if weight is not None:
            raise ValueError("a specification takes no weight")
        if isinstance(given, list) and len(given) == 2:
            return cls(*given)
        if not isinstance(given, dict) or set(given) - {"low", "high"}:
            raise ValueError(
                f"within must be [low, high], or such as {{ high = 800 }}, not {given!r:.80}"
            )
        return cls(**given)
