"""The goals of the largest value, and of the smallest."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.goals.base import Objective
from bsfnum.campaign.goals.utility import Utility
from bsfnum.gp import Marginal


@dataclass(frozen=True)
class _Direction(Objective):
    weight: float | None = None

    toml_key = "goal"
    sign: ClassVar[int]
    superlative: ClassVar[str]

    def wording(self, name: str) -> str:
        return f"the {self.superlative} {name}"

    @classmethod
    def from_toml(cls, given: Any, weight: Any) -> Self | None:
        spelling = str(given).lower().replace("ise", "ize")
        return cls(weight) if spelling == cls.__name__.lower() else None

    def merit(self, values: Floats) -> Floats:
        return self.sign * values

    def utility(self, marginal: Marginal) -> Utility:
        """Take the deviation on the better side, since only that side can bring a gain."""
        prediction = marginal.prediction
        reach = np.abs(marginal.at(self.sign) - prediction)
        return Utility.of(self.merit(prediction), np.maximum(reach, 1e-3 * marginal.std))

    def hedged(self, marginal: Marginal, deviations: float) -> Marginal:
        return replace(marginal, median=marginal.latent_at(-self.sign * deviations))

    def sole_utility(self, marginal: Marginal) -> Utility:
        """Stay in latent units, where it is exactly normal."""
        reach = marginal.above if self.sign > 0 else marginal.below
        return Utility.of(self.merit(marginal.median), reach)


class Maximize(_Direction):
    """Seek the largest value. `weight` is what one unit of it adds to a score of several goals.

    Examples:
        >>> from bsfnum import Campaign, Maximize, Range
        >>> Campaign(Range("temp", 120, 180), goals={"gloss": Maximize()}).goals
        {'gloss': Maximize(weight=None)}
    """

    sign = 1
    superlative = "highest"


class Minimize(_Direction):
    """Seek the smallest value. `weight` is what one unit of it takes from a score.

    Examples:
        >>> from bsfnum import Campaign, Maximize, Minimize, Range
        >>> goals = {"gloss": Maximize(weight=1), "cost": Minimize(weight=5)}  # gloss - 5 * cost
        >>> Campaign(Range("temp", 120, 180), goals=goals).goals["cost"]
        Minimize(weight=5.0)
    """

    sign = -1
    superlative = "lowest"
