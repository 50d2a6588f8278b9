"""The smallest gap between the top two mean probabilities. The score is minus that gap."""

from torch import Tensor

from bsfnum.active_learning.strategies._query import Picks, Query


def gap(probabilities: Tensor, axis: int = -1) -> Tensor:
    first, second = probabilities.topk(2, dim=axis).values.unbind(axis)
    return first - second


def select(query: Query, n: int) -> Picks:
    return query.top(query.probability_scores(lambda each: -gap(each.mean(dim=0))), n)
