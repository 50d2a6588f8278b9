"""What a campaign seeks."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bsfnum._support.arrays import Floats
from bsfnum._support.checks import as_positive, require_type
from bsfnum.campaign.record.formulas import Formula
from bsfnum.design import Design
from bsfnum.design.factor import as_real
from bsfnum.tables.table import as_names, fold

MAX_FRONT = 5


class _Weighted:
    weight: float | None

    def __str__(self) -> str:
        return repr(self).replace(", weight=None", "").replace("weight=None", "")

    def __post_init__(self) -> None:
        if self.weight is not None:
            self.__dict__["weight"] = as_positive(self.weight, "a goal's weight")


@dataclass(frozen=True)
class Maximize(_Weighted):
    """Seek the largest value. `weight` is what one unit of it adds to a score of several goals.

    Examples:
        >>> from bsfnum import Campaign, Maximize, Range
        >>> Campaign(Range("temp", 120, 180), goals={"gloss": Maximize()}).goals
        {'gloss': Maximize(weight=None)}
    """

    weight: float | None = None


@dataclass(frozen=True)
class Minimize(_Weighted):
    """Seek the smallest value. `weight` is what one unit of it takes from a score.

    Examples:
        >>> from bsfnum import Campaign, Maximize, Minimize, Range
        >>> goals = {"gloss": Maximize(weight=1), "cost": Minimize(weight=5)}  # gloss - 5 * cost
        >>> Campaign(Range("temp", 120, 180), goals=goals).goals["cost"]
        Minimize(weight=5.0)
    """

    weight: float | None = None


@dataclass(frozen=True)
class Target(_Weighted):
    """Seek one `value`. `weight` is what one unit of distance from it takes from a score.

    Examples:
        >>> from bsfnum import Campaign, Range, Target
        >>> Campaign(Range("acid", 0, 5), goals={"pH": Target(7)}).goals
        {'pH': Target(value=7.0, weight=None)}
    """

    value: float
    weight: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.__dict__["value"] = as_real(self.value, "a target's value")


@dataclass(frozen=True)
class Within:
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


Objective = Maximize | Minimize | Target
Goal = Objective | Within
KINDS: dict[str, type[Goal]] = {k.__name__: k for k in (Maximize, Minimize, Target, Within)}


def merit(goal: Objective, values: Floats) -> Floats:
    """Give what is higher where the goal is better met."""
    if isinstance(goal, Target):
        return -np.abs(values - goal.value)
    return values if isinstance(goal, Maximize) else -values


@dataclass(frozen=True)
class Aims:
    """The goals, and the formulas of the outputs that are computed, each by name."""

    goals: dict[str, Goal] = field(default_factory=dict)
    computed: dict[str, Formula] = field(default_factory=dict)

    @classmethod
    def checked(
        cls,
        goals: Mapping[str, Goal] | None,
        computed: Mapping[str, object] | None,
        design: Design,
        outputs: tuple[str, ...] | None,
    ) -> "Aims":
        """`outputs` are the measured ones. If they are not yet known, the goals name them."""
        goals, computed = {} if goals is None else goals, {} if computed is None else computed
        require_type(goals, Mapping, "goals")
        require_type(computed, Mapping, "computed")
        known = [*(outputs or ()), *computed]
        as_names([*design.names, *known], "the names of factors, outputs and computed outputs")
        spelling = {fold(name): name for name in known}
        named = {spelling.get(fold(name), name): goals[name] for name in as_names(goals, "goals")}
        for name, goal in named.items():
            if not isinstance(goal, Goal):
                raise TypeError(
                    f"the goal for {name!r} must be Maximize(), Minimize(), Target(value) or "
                    f"Within(low, high), not {goal!r:.80}"
                )
            if name in design.names:
                raise ValueError(
                    f"{name!r} is a setting, and goals are for outputs; make one of it, as in "
                    f"computed={{'used': {{{name!r}: 1}}}}"
                )
            if outputs is not None and name not in known:
                raise ValueError(f"the goal for {name!r} names no output; they are {known}")
        aims = cls(named, {name: Formula.of(name, each, design) for name, each in computed.items()})
        weighted = [name for name, goal in aims.objectives.items() if goal.weight is not None]
        if 0 < len(weighted) < len(aims.objectives):
            raise ValueError(
                f"only {weighted} of the goals {list(aims.objectives)} have weights; give each a "
                "weight for one score, or none for a Pareto front"
            )
        if not weighted and len(aims.objectives) > MAX_FRONT:
            raise ValueError(
                f"a Pareto front takes at most {MAX_FRONT} goals, not {len(aims.objectives)}; give "
                "them weights, or make some Within"
            )
        return aims

    @property
    def measured(self) -> tuple[str, ...]:
        return tuple(name for name in self.goals if name not in self.computed)

    @property
    def objectives(self) -> dict[str, Objective]:
        return {name: goal for name, goal in self.goals.items() if not isinstance(goal, Within)}

    @property
    def specifications(self) -> dict[str, Within]:
        return {name: goal for name, goal in self.goals.items() if isinstance(goal, Within)}

    @property
    def is_weighted(self) -> bool:
        """Whether several objectives make one score."""
        weights = [goal.weight for goal in self.objectives.values()]
        return len(weights) > 1 and None not in weights

    def score(self, values: Mapping[str, Floats]) -> Floats:
        terms = [(g.weight or 1) * merit(g, values[name]) for name, g in self.objectives.items()]
        return np.asarray(np.sum(terms, axis=0))

    def meets(self, values: Mapping[str, Floats], unknown: bool = False) -> NDArray[np.bool_]:
        """Mark the rows within every specification. A missing value counts as `unknown`."""
        met = np.ones(len(next(iter(values.values()))), bool)
        for name, window in self.specifications.items():
            (low, high), own = window.ends, values[name]
            met &= np.where(np.isnan(own), unknown, (low <= own) & (own <= high))
        return met

    def description(self) -> dict[str, Any]:
        return {
            "goals": {name: [type(g).__name__, asdict(g)] for name, g in self.goals.items()},
            "computed": {name: asdict(formula) for name, formula in self.computed.items()},
        }

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Aims":
        return cls(
            {name: KINDS[kind](**each) for name, (kind, each) in description["goals"].items()},
            {name: Formula(**each) for name, each in description["computed"].items()},
        )
