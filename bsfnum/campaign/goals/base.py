"""What every kind of goal offers."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from bsfnum._support.arrays import Floats
from bsfnum._support.checks import as_positive
from bsfnum.campaign.formatting import listed, number
from bsfnum.campaign.goals.utility import Utility
from bsfnum.gp import Marginal

KINDS: dict[str, type["Goal"]] = {}  # by the name under which a campaign's file knows each


class Goal(abc.ABC):
    """A frozen dataclass, whose fields its constructor takes back unchanged from JSON.

    Attributes:
        toml_key: The key that gives it in a TOML plan, as `target` does in `{ target = 7 }`.
    """

    toml_key: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if hasattr(cls, "toml_key") and not cls.__name__.startswith("_"):
            KINDS[cls.__name__] = cls

    @abc.abstractmethod
    def wording(self, name: str) -> str:
        """Say what is sought of the output `name`, as in "the highest gloss"."""

    def full_wording(self, name: str) -> str:
        """Give `wording`, with anything else that sets this goal apart from another."""
        return self.wording(name)

    @classmethod
    @abc.abstractmethod
    def from_toml(cls, given: Any, weight: Any) -> Self | None:
        """Read what a plan gives under `toml_key`, or give None if that means another kind."""


class Objective(Goal):
    """A goal by which one value is better than another."""

    weight: float | None

    def __post_init__(self) -> None:
        if self.weight is not None:
            self.__dict__["weight"] = as_positive(self.weight, "a goal's weight")

    def __str__(self) -> str:
        return repr(self).replace(", weight=None", "").replace("weight=None", "")

    def full_wording(self, name: str) -> str:
        if self.weight is None:
            return self.wording(name)
        return f"{self.wording(name)}, with weight {number(self.weight, 9)}"

    @abc.abstractmethod
    def merit(self, values: Floats) -> Floats:
        """Give what is higher where the goal is better met, in the output's units."""

    @abc.abstractmethod
    def utility(self, marginal: Marginal) -> Utility:
        """Give the distribution of `merit`."""

    def sole_utility(self, marginal: Marginal) -> Utility:
        """Give `utility` in any units that keep its order, which do if it has no rival."""
        return self.utility(marginal)

    def hedged(self, marginal: Marginal, deviations: float) -> Marginal:
        """Move a marginal that far to the worse side, unless `utility` counts doubt against it."""
        return marginal

    def best_between(self, low: Floats, high: Floats) -> Floats:
        """Give the highest merit of a value from `low` to `high`."""
        return self.merit(low).clip(min=self.merit(high))


def toml_keys() -> list[str]:
    return list(dict.fromkeys(kind.toml_key for kind in KINDS.values()))


def goal_from_toml(given: Mapping[str, Any]) -> Goal:
    """Read a table that holds one of `toml_keys`, and perhaps a weight."""
    keys = [key for key in toml_keys() if key in given]
    if len(keys) != 1:
        raise ValueError(f"it needs one of {listed(toml_keys())}")
    kinds = [kind for kind in KINDS.values() if kind.toml_key == keys[0]]
    for kind in kinds:
        goal = kind.from_toml(given[keys[0]], given.get("weight"))
        if goal is not None:
            return goal
    words = " or ".join(f'"{kind.__name__.lower()}"' for kind in kinds)
    raise ValueError(f"it must be {words}, not {given[keys[0]]!r}")
