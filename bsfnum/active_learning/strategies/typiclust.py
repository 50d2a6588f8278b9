"""TypiClust (Hacohen, Dekel and Weinshall 2022): the most typical row of each uncovered cluster.

The last layer's features form one cluster for each row taken or wanted. Clusters with the fewest
taken rows come first, and of those the largest. The score is typicality: one over the mean distance
to the nearest rows of the cluster.
"""

import itertools

import numpy as np
import torch
from torch import Tensor

from bsfnum.active_learning.strategies._geometry import kmeans_plus_plus, nearest, squared_distances
from bsfnum.active_learning.strategies._query import Picks, Query

_NEIGHBOURS, _MOST_CLUSTERS = 20, 500  # the paper's
_FITTED_ROWS = 50  # a cluster, to which k-means is fitted
_COMPARED_ROWS = 1000  # of a cluster
_ITERATIONS = 10


def _centers(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    order = torch.randperm(len(points), generator=generator, device="cpu")
    sample = points[order[: max(_COMPARED_ROWS, _FITTED_ROWS * count)]]
    centered = sample - sample.mean(dim=0)
    squares = centered.double().square().sum(dim=1)
    centers = sample[kmeans_plus_plus(lambda r: [centered[r]], squares, 0, count, generator)]
    for _ in range(_ITERATIONS):
        cluster = nearest(sample, centers)[1]
        sizes = cluster.bincount(minlength=len(centers))[:, None]
        sums = torch.zeros_like(centers).index_add_(0, cluster, sample)
        centers = (sums / sizes).where(sizes > 0, centers)
    return centers


def _typicality(points: Tensor) -> Tensor:
    centered, count = points - points.mean(dim=0), min(_NEIGHBOURS + 1, len(points))
    squares = squared_distances(centered, centered).fill_diagonal_(0)
    closest = torch.from_numpy(np.partition(squares.numpy(), count - 1)[:, :count])
    return ((count - 1) / closest.sqrt().sum(dim=1).double()).nan_to_num()  # 0 for a lone row


def select(query: Query, n: int) -> Picks:
    points, scores = query.features(query.rows), query.unscored()
    taken = query.taken_features(points)
    centers = _centers(points, min(_MOST_CLUSTERS, len(taken) + n), query.generator)
    cluster = nearest(points, centers)[1]
    sizes = cluster.bincount(minlength=len(centers))
    covered = nearest(taken, centers)[1].bincount(minlength=len(centers))
    members, ranked = cluster.argsort(stable=True).split(sizes.tolist()), []
    turns = sorted(sizes.nonzero()[:, 0].tolist(), key=lambda k: (int(covered[k]), -int(sizes[k])))
    for rows in (members[k] for k in turns[:n]):
        order = torch.randperm(len(rows), generator=query.generator, device="cpu")
        for part in rows[order].split(_COMPARED_ROWS)[: 1 if n <= len(turns) else None]:
            scores[part] = _typicality(points[part])
        ranked.append(rows[scores[rows].nan_to_num(-1).argsort(descending=True, stable=True)[:n]])
    in_turn = itertools.chain(*itertools.zip_longest(*(each.tolist() for each in ranked)))
    return Picks(query.rows[[k for k in in_turn if k is not None][:n]], lambda: scores)
