"""BatchBALD (Kirsch, van Amersfoort and Gal 2019): picks whose labels tell most together.

Greedily maximise the mutual information between the batch's labels and the member. A row's gain
is its BALD score under the members' posterior weights, averaged over the labellings of the picks
so far. Gains only shrink as the batch grows, so stale ones are upper bounds, and only rows that
could still win are predicted again.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from bsfnum._support.predictions import entropy, mutual_information
from bsfnum.active_learning.strategies._query import Picks, Query

MAX_LABELLINGS = 1000  # enumerated exactly up to here, and sampled beyond
_BLOCK_VALUES = 1 << 20


def _gains(probabilities: Tensor, posteriors: Tensor, weights: Tensor) -> Tensor:
    """Score (members, rows, classes), given (labellings, members) posteriors and their weights."""
    step = max(1, _BLOCK_VALUES // (len(weights) * probabilities.shape[2]))
    totals = [
        weights @ entropy(torch.tensordot(posteriors, block, 1))
        for block in probabilities.split(step, dim=1)
    ]
    return torch.cat(totals) - weights @ posteriors @ entropy(probabilities)


def _greedy(
    predict: Callable[[Tensor], Tensor], bald: Tensor, n: int, step: int, generator: torch.Generator
) -> Tensor:
    """Give n positions in `bald`, the rows' scores alone.

    `predict(positions)` gives up to `step` rows' float64 (members, rows, classes) probabilities.
    """
    bounds, picks = bald.clone(), [int(bald.argmax())]
    joint = None  # (labellings, members): the probability of each pair
    while len(picks) < n:
        bounds[picks[-1]] = -torch.inf
        last = predict(torch.tensor(picks[-1:]))[:, 0].T
        joint = last / last.shape[1] if joint is None else (joint[:, None] * last).flatten(0, 1)
        joint = joint[joint.sum(dim=1) > 0]
        weights = joint.sum(dim=1)
        posteriors = joint / weights[:, None]
        if len(weights) > MAX_LABELLINGS:
            drawn = torch.multinomial(weights, MAX_LABELLINGS, True, generator=generator)
            kept, counts = drawn.unique(return_counts=True)
            posteriors, weights = posteriors[kept], counts.double() / MAX_LABELLINGS
            joint = posteriors * weights[:, None]
        fresh = torch.full_like(bounds, -torch.inf)
        best = -torch.inf
        for rows in bounds.argsort(descending=True, stable=True)[: -len(picks)].split(
            min(step, 256)
        ):
            if bounds[rows[0]] < best:
                break
            bounds[rows] = fresh[rows] = _gains(predict(rows), posteriors, weights)
            best = max(best, fresh[rows].max().item())
        picks.append(int(fresh.argmax()))
    return torch.tensor(picks)


def select(query: Query, n: int) -> Picks:
    def predict(places: Tensor) -> Tensor:
        return query.probabilities(query.rows[places], "batch_bald")

    query.warn_if_alone()
    bald = query.over(
        query.rows, lambda r: mutual_information(query.probabilities(r, "batch_bald"))
    )
    query.require_joint("batch_bald")
    if query.ensemble.num_members == 1:
        return query.top(bald, n)
    return Picks(query.rows[_greedy(predict, bald, n, query.step, query.generator)], lambda: bald)
