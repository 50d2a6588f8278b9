"""Put a labelling's state to a pool strategy."""

from collections.abc import Callable

import torch

from bsfnum._support.tensors import local_generator
from bsfnum.active_learning.pools import committee_of
from bsfnum.active_learning.strategies import STRATEGIES, strategy_named
from bsfnum.active_learning.strategies._query import Query
from bsfnum.core.base import BaseBayesianEnsemble
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.running import own_randomness
from bsfnum.labelling.learner import Learner
from bsfnum.labelling.record import Record
from bsfnum.labelling.rows import row_tensor


def pick(
    name: str,
    record: Record,
    learner: Learner,
    fitted: Callable[[], BaseBayesianEnsemble],
    n: int,
    checks: list[int],
    reserved: list[int],
) -> list[int]:
    """Choose up to n rows that are not taken, among this ask's `checks`, or `reserved` for later.

    `fitted` is called only once two labels differ.
    """
    task = record.header["task"]
    strategy, taken = strategy_named(name, task), row_tensor(sorted(record.taken + checks))
    free = torch.ones(len(learner.source), dtype=torch.bool, device="cpu")
    rows = free.index_fill_(0, torch.cat([taken, row_tensor(reserved)]), False).nonzero()[:, 0]
    if not len(rows):
        return []
    blank, pool = learner.view
    first, seed = next(iter(record.labels.values()), None), learner.seed + len(taken)
    trained = any(each != first for each in record.labels.values())
    select = (strategy if trained or not strategy.trained else STRATEGIES["auto"]).select
    committee = committee_of(fitted(), seed) if trained else Ensemble([blank.model])
    with own_randomness(seed), torch.no_grad():
        arguments = rows, taken, task, pool.step, local_generator(seed), trained
        # Picks that kept away from a check would leave a hole when it is left out to be judged.
        ignored = row_tensor([*record.checks, *checks])
        query = Query(committee, pool, *arguments, learner.source, ignored)
        return select(query, min(n, len(rows))).rows.tolist()
