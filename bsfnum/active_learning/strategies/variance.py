"""The members' largest disagreement: in probabilities for a classifier, and else in raw outputs.

Raw outputs are ranked exactly, as `query_by_committee` does.
"""

from torch import Tensor

from bsfnum.active_learning.committee import streamed_indices
from bsfnum.active_learning.strategies._query import Picks, Query


def disagreement(values: Tensor) -> Tensor:
    """Give the population variance across members, averaged over the last axis."""
    return (values - values.mean(dim=0)).square_().mean(dim=0).mean(dim=-1)


def of_outputs(query: Query) -> Tensor:
    return query.over(query.rows, lambda r: disagreement(query.outputs(r).flatten(2).double()))


def select(query: Query, n: int) -> Picks:
    if query.task == "classification":
        query.warn_if_alone()
        return query.top(query.probability_scores(disagreement), n)
    batches = (query.outputs(rows).to(query.pool.device) for rows in query.rows.split(query.step))
    return Picks(query.rows[streamed_indices(batches, n).cpu()], lambda: of_outputs(query))
