"""BADGE (Ash et al. 2020): k-means++ on the last layer's gradients, for the likeliest labels.

A gradient is the outer product of a row's error and its features, and is never built. The score is
its norm.
"""

import torch
from torch import Tensor

from bsfnum.active_learning.strategies._geometry import kmeans_plus_plus
from bsfnum.active_learning.strategies._query import Picks, Query


def select(query: Query, n: int) -> Picks:
    def error(rows: Tensor) -> Tensor:
        mean = query.probabilities(rows, "badge").mean(dim=0)
        return mean - torch.nn.functional.one_hot(mean.argmax(dim=1), mean.shape[1])

    def square(rows: Tensor) -> Tensor:
        return error(rows).square().sum(dim=1) * query.features(rows).square().sum(dim=1)

    def factors(places: Tensor) -> list[Tensor]:
        return [query.over(query.rows[places], error), query.features(query.rows[places])]

    squares = query.over(query.rows, square)
    picks = kmeans_plus_plus(factors, squares, int(squares.argmax()), n, query.generator)
    return Picks(query.rows[picks], squares.sqrt)
