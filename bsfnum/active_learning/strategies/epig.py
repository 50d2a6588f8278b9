"""EPIG (Bickford Smith et al. 2023): the most information about the predictions on other rows.

The score is the mutual information between a row's label and a target's, averaged over targets that
are drawn from the pool. Unlike BALD, it ignores uncertainty that no typical row shares.
"""

import torch
from torch import Tensor

from bsfnum._support.predictions import entropy
from bsfnum.active_learning.strategies._query import Picks, Query

_TARGETS = 100
_MOST_CLASSES = 100  # a row costs members * targets * classes**2 operations
_BLOCK_VALUES = 1 << 18


def select(query: Query, n: int) -> Picks:
    query.warn_if_alone()
    order = torch.randperm(len(query.rows), generator=query.generator, device="cpu")
    drawn = query.rows[order[:_TARGETS].sort().values]
    targets = query.over(drawn, lambda r: query.probabilities(r, "epig").transpose(0, 1))
    count, members, classes = targets.shape
    query.require_joint("epig")
    if classes > _MOST_CLASSES:
        raise ValueError(f"'epig' takes up to {_MOST_CLASSES} classes, not {classes}; use 'auto'")
    alone = entropy(targets.mean(dim=1)).mean()
    flat = targets.transpose(0, 1).flatten(1) / members

    def score(rows: Tensor) -> Tensor:
        own = query.probabilities(rows, "epig").permute(1, 2, 0)
        blocks = own.split(max(1, _BLOCK_VALUES // (count * classes**2)))
        joint = torch.cat([entropy((block @ flat).flatten(1)) for block in blocks]) / count
        return (entropy(own.mean(dim=2)) + alone - joint).clamp(min=0) * (members > 1)

    return query.top(query.over(query.rows, score), n)
