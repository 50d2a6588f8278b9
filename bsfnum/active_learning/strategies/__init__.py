"""The strategies of `query_pool`, one a file. Each has `select(query, n) -> Picks`."""

from collections.abc import Callable
from typing import NamedTuple

from bsfnum.active_learning.strategies import (
    auto,
    badge,
    bald,
    batch_bald,
    coverage,
    entropy,
    epig,
    margin,
    power_bald,
    random,
    typiclust,
    variance,
)
from bsfnum.active_learning.strategies._query import Picks, Query


class Strategy(NamedTuple):
    select: Callable[[Query, int], Picks]
    logits: bool = False  # whether it is only for classifiers
    trained: bool = True  # whether it needs a network that has learnt from labels


STRATEGIES = {
    "auto": Strategy(auto.select, trained=False),
    "random": Strategy(random.select, trained=False),
    "variance": Strategy(variance.select),
    "entropy": Strategy(entropy.select, logits=True),
    "margin": Strategy(margin.select, logits=True),
    "bald": Strategy(bald.select, logits=True),
    "power_bald": Strategy(power_bald.select, logits=True),
    "batch_bald": Strategy(batch_bald.select, logits=True),
    "epig": Strategy(epig.select, logits=True),
    "badge": Strategy(badge.select, logits=True),
    "coverage": Strategy(coverage.select, trained=False),
    "typiclust": Strategy(typiclust.select, trained=False),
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
