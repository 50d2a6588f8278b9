"""BALD (Houlsby et al. 2011): the most mutual information between label and member."""

from bsfnum._support.predictions import mutual_information
from bsfnum.active_learning.strategies._query import Picks, Query


def select(query: Query, n: int) -> Picks:
    query.warn_if_alone()
    return query.top(query.probability_scores(mutual_information), n)
