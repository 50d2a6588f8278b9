"""A campaign's goals together, and the outputs that it computes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from bsfnum._support.arrays import Bools, Floats
from bsfnum._support.checks import require_type
from bsfnum.campaign.goals.base import KINDS, Goal, Objective
from bsfnum.campaign.goals.formulas import Formula
from bsfnum.campaign.goals.within import Within
from bsfnum.design import Design
from bsfnum.tables.table import as_names, fold

MAX_FRONT = 5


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
        goals = {} if goals is None else goals
        computed = {} if computed is None else computed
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
        return {name: goal for name, goal in self.goals.items() if isinstance(goal, Objective)}

    @property
    def specifications(self) -> dict[str, Within]:
        return {name: goal for name, goal in self.goals.items() if isinstance(goal, Within)}

    @property
    def is_weighted(self) -> bool:
        """Whether several objectives make one score."""
        weights = [goal.weight for goal in self.objectives.values()]
        return len(weights) > 1 and None not in weights

    def score(self, values: Mapping[str, Floats]) -> Floats:
        terms = [(g.weight or 1) * g.merit(values[name]) for name, g in self.objectives.items()]
        return np.asarray(np.sum(terms, axis=0))

    def meets(self, values: Mapping[str, Floats], unknown: bool = False) -> Bools:
        """Mark the rows within every specification. A missing value counts as `unknown`."""
        met = np.ones(len(next(iter(values.values()))), bool)
        for name, window in self.specifications.items():
            (low, high), own = window.ends, values[name]
            met &= np.where(np.isnan(own), unknown, (low <= own) & (own <= high))
        return met

    def description(self) -> dict[str, Any]:
        return {
            "goals": {name: [type(g).__name__, vars(g)] for name, g in self.goals.items()},
            "computed": {name: asdict(formula) for name, formula in self.computed.items()},
        }

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Aims":
        return cls(
            {name: KINDS[kind](**each) for name, (kind, each) in description["goals"].items()},
            {name: Formula(**each) for name, each in description["computed"].items()},
        )
