"""Cover the pool where the model is unsure, after Uncertainty Herding (Bae et al. 2025).

Each pick is the row that most shortens the distances from the pool's rows to their nearest taken
row, with each weighted by its uncertainty: a greedy, weighted k-medoids. With no labels the weights
are equal, and the picks are typical and spread out. As the model learns, the weights gather at the
rows that it is unsure of. Plain distances serve in place of the paper's kernel, which did no better
and needs a radius.
"""

from typing import Any

import torch
from torch import Tensor

from bsfnum._support.predictions import two_sided
from bsfnum.active_learning.strategies import margin, variance
from bsfnum.active_learning.strategies._geometry import nearest, squared_distances
from bsfnum.active_learning.strategies._query import Embed, Picks, Query
from bsfnum.core.batch import InputsLike
from bsfnum.core.columns import ColumnMoments
from bsfnum.core.features import as_table

_FEWEST_MEMBERS = 5  # whose deviations can tell rows apart
_SAMPLE = 2048  # rows that stand for the pool
_ROUND = 256  # picks from one sample
_LEAST_WEIGHT = 1e-12  # of the largest; where the model is sure of every row, distance decides


def _doubt(logits: Tensor) -> Tensor:
    """Square one minus the margin. Softmax is several times as fast on an axis that is not last."""
    logits = two_sided(logits).movedim(-1, 1)
    mean = logits.to(torch.promote_types(logits.dtype, torch.float32)).softmax(dim=1).mean(dim=0)
    return (1 - margin.gap(mean, axis=0)).square()


def _spread(query: Query) -> Tensor:
    places = torch.linspace(0, len(query.rows) - 1, _SAMPLE, dtype=torch.float64, device="cpu")
    return query.rows[places.long().unique()]


def _fixed_features(query: Query) -> Embed:
    """Prefer a table's own columns: features that were fitted to few labels hide what is new."""

    def table(x: InputsLike) -> Any:
        return as_table(x, query.ensemble)

    if table(query.pool.read(query.rows[:1])) is None:
        return query.last_layer
    moments = ColumnMoments()
    moments.add(query.features(_spread(query), table))
    center, scale = moments.units()
    return lambda x: ((table(x) - center) / scale).float()


def _deviations(query: Query) -> Embed:
    """Rows are near if the members err alike at both, so that one label serves for both.

    Uncertain rows lie far out already. Weighting them as well did worse than random choice.
    """

    def deviations(x: InputsLike) -> Tensor:
        outputs = query.ensemble.members(x).flatten(2).cpu()
        return (outputs - outputs.mean(dim=0)).transpose(0, 1)

    usual = query.features(_spread(query), deviations).square().mean(dim=(0, 1)).sqrt()
    if not query.ensemble.shared_masks or query.ensemble.num_members < _FEWEST_MEMBERS:
        return _fixed_features(query)
    return lambda x: (deviations(x) / usual.where(usual > 0, 1)).flatten(1)


def _medoids(points: Tensor, weights: Tensor, taken: Tensor, free: Tensor, n: int) -> list[int]:
    """Pick greedily. `free` numbers the candidates' groups of copies, and is -1 for the others."""
    centered = points - points.mean(dim=0)
    distances = squared_distances(centered, centered).fill_diagonal_(0).sqrt_().double()
    reach = nearest(points, taken)[0] if len(taken) else distances.max().expand(len(points)).clone()
    gains, picks = weights @ (reach[:, None] - distances).relu_(), list[int]()
    while len(picks) < n and (free >= 0).any():
        picks.append(best := int(gains.where(free >= 0, -torch.inf).argmax()))
        free = free.where(free != free[best], -1)
        closer = (distances[best] < reach).nonzero()[:, 0]
        old, new = reach[closer, None], distances[best, closer, None]
        gains -= weights[closer] @ (old - distances[closer].clamp_(new, old))
        reach[closer] = new[:, 0]
    return picks


def select(query: Query, n: int) -> Picks:
    regression, source = query.trained and query.task == "regression", query.source or query.pool
    even = regression or not query.trained
    scores = torch.ones_like(query.rows, dtype=torch.float64) if even else query.scores(_doubt)
    embed = _deviations(query) if regression else _fixed_features(query)
    weights = (scores / (scores.max().item() or 1)).clamp(min=_LEAST_WEIGHT)
    # Priority sampling (Duffield, Lund and Thorup 2007) keeps weighted sums unbiased.
    priorities = weights / (1 - torch.empty_like(weights).uniform_(generator=query.generator))
    seen, picks, taken = set(source.digests(query.taken)), list[int](), None
    while len(picks) < n and (left := int((priorities > 0).sum())):
        values, places = priorities.topk(min(left, _SAMPLE + 1))
        threshold, places = values[-1] * (left > _SAMPLE), places[:_SAMPLE].sort().values
        digests, groups = source.digests(query.rows[places]), dict[bytes, int]()
        free = [-1 if each in seen else groups.setdefault(each, len(groups)) for each in digests]
        if groups:
            points = query.features(query.rows[places], embed)
            taken = query.taken_features(points, embed) if taken is None else taken
            shares, count = weights[places].maximum(threshold), min(_ROUND, n - len(picks))
            chosen = _medoids(points, shares, taken, torch.tensor(free, device="cpu"), count)
            picks += places[chosen].tolist()
            seen |= {digests[k] for k in chosen}
            taken = torch.cat([taken, points[chosen]])
        priorities[places[[each in seen for each in digests]]] = 0
    return Picks(query.rows[picks], lambda: variance.of_outputs(query) if regression else scores)
