"""Rows drawn uniformly: the baseline."""

import torch

from bsfnum.active_learning.strategies._query import Picks, Query


def select(query: Query, n: int) -> Picks:
    order = torch.randperm(len(query.rows), generator=query.generator, device="cpu")
    return Picks(query.rows[order[:n]], query.unscored)
