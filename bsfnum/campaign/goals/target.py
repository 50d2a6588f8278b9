"""The goal of one value."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.formatting import number
from bsfnum.campaign.goals.base import Objective
from bsfnum.campaign.goals.utility import Utility
from bsfnum.design.factor import as_real
from bsfnum.gp import Marginal


@dataclass(frozen=True)
class Target(Objective):
    """Seek one `value`. `weight` is what one unit of distance from it takes from a score.

    Examples:
        >>> from bsfnum import Campaign, Range, Target
        >>> Campaign(Range("acid", 0, 5), goals={"pH": Target(7)}).goals
        {'pH': Target(value=7.0, weight=None)}
    """

    value: float
    weight: float | None = None

    toml_key = "target"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.__dict__["value"] = as_real(self.value, "a target's value")

    def wording(self, name: str) -> str:
        return f"{name} nearest {number(self.value, 9)}"

    @classmethod
    def from_toml(cls, given: Any, weight: Any) -> Self:
        return cls(given, weight)

    def merit(self, values: Floats) -> Floats:
        return -np.abs(values - self.value)

    def utility(self, marginal: Marginal) -> Utility:
        # An unconfirmed result on the target counts as it was measured, so its doubt is left out.
        usual = np.minimum(marginal.below, marginal.above)
        deviation = replace(marginal, below=usual, above=usual).std
        return Utility.of(marginal.prediction - self.value, deviation, folded=True)

    def best_between(self, low: Floats, high: Floats) -> Floats:
        return self.merit(np.clip(self.value, low, high))
