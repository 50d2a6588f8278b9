"""The strategies of `query_pool` and `Labelling`, one a file.

To add one, write `select(query: Query, n: int) -> Picks` in a file that has the strategy's name,
and list that name in `STRATEGIES`. `Query` and `Picks` say what it is given and must return.
"""

import importlib
from collections.abc import Callable
from typing import NamedTuple

from bsfnum.active_learning.strategies._query import Picks, Query


class Strategy(NamedTuple):
    select: Callable[[Query, int], Picks]
    logits: bool  # whether it is only for classifiers
    trained: bool  # whether it needs a network that has learnt from labels


def _file(name: str, *, logits: bool = False, trained: bool = True) -> dict[str, Strategy]:
    return {name: Strategy(importlib.import_module(f"{__name__}.{name}").select, logits, trained)}


STRATEGIES = {
    **_file("auto", trained=False),
    **_file("random", trained=False),
    **_file("variance"),
    **_file("entropy", logits=True),
    **_file("margin", logits=True),
    **_file("bald", logits=True),
    **_file("power_bald", logits=True),
    **_file("batch_bald", logits=True),
    **_file("epig", logits=True),
    **_file("badge", logits=True),
    **_file("coverage", trained=False),
    **_file("typiclust", trained=False),
}


def strategy_named(name: str, task: str | None) -> Strategy:
    if name not in STRATEGIES:
        raise ValueError(f"strategy must be one of {(*STRATEGIES,)}, not {name!r}")
    if task not in (None, "classification", "regression"):
        raise ValueError(f"task must be 'classification' or 'regression', not {task!r}")
    if task is None and name == "auto":
        raise ValueError(
            "strategy='auto' needs to know what the outputs are; pass task='classification' or "
            "task='regression'"
        )
    if task == "regression" and STRATEGIES[name].logits:
        raise ValueError(f"strategy={name!r} is for classification; use 'auto' or 'variance'")
    return STRATEGIES[name]
