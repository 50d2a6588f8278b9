"""PowerBALD (Kirsch et al. 2023): rows drawn in proportion to their BALD scores."""

import torch

from bsfnum._support.predictions import mutual_information
from bsfnum.active_learning.strategies._query import Picks, Query


def select(query: Query, n: int) -> Picks:
    query.warn_if_alone()
    scores = query.probability_scores(mutual_information)
    # The first n to arrive, at rates equal to their scores.
    delays = torch.empty_like(scores).exponential_(generator=query.generator)
    return Picks(query.top(scores / delays, n).rows, lambda: scores)
