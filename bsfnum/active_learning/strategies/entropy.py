"""The largest entropy of the mean probabilities."""

from bsfnum._support.predictions import entropy
from bsfnum.active_learning.strategies._query import Picks, Query


def select(query: Query, n: int) -> Picks:
    return query.top(query.probability_scores(lambda each: entropy(each.mean(dim=0))), n)
