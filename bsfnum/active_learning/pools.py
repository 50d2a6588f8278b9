"""Choose rows of a large pool for a neural model to have labelled."""

from typing import Literal, overload

import torch
from torch import Tensor

from bsfnum._support.checks import as_batch_size, as_count
from bsfnum._support.tensors import local_generator, next_seed
from bsfnum.active_learning.strategies import strategy_named
from bsfnum.active_learning.strategies._query import Query
from bsfnum.core.ensemble import Ensemble, Posterior
from bsfnum.core.loading import Pool, PoolLike
from bsfnum.core.running import own_randomness
from bsfnum.points import as_selector
from bsfnum.typing import ArrayLike

RowsLike = ArrayLike | set[int] | frozenset[int]

_MEMBERS = 20


def committee_of(model: Ensemble | Posterior, seed: int | None) -> Ensemble:
    if isinstance(model, Ensemble):
        return model
    if not hasattr(model, "sample_models"):
        raise TypeError(
            f"ensemble must be an Ensemble or a fitted method, not {type(model).__name__}; for one "
            "network with dropout, use Ensemble.from_stochastic"
        )
    count = getattr(model, "n_members", _MEMBERS)
    return Ensemble.from_posterior(model, count, seed=next_seed(seed))


def task_of(model: object, task: str | None) -> str | None:
    own: str | None = getattr(model, "task", None)
    if own and task and own != task:
        raise ValueError(f"task is {task!r}, but the method has task={own!r}; leave it out here")
    return task or own


@overload
def query_pool(
    ensemble: Ensemble | Posterior,
    pool: PoolLike,
    n: int,
    strategy: str = "auto",
    *,
    task: str | None = None,
    exclude: RowsLike | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    return_scores: Literal[False] = False,
) -> Tensor: ...
@overload
def query_pool(
    ensemble: Ensemble | Posterior,
    pool: PoolLike,
    n: int,
    strategy: str = "auto",
    *,
    task: str | None = None,
    exclude: RowsLike | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    return_scores: Literal[True],
) -> tuple[Tensor, Tensor]: ...
@torch.no_grad()
def query_pool(
    ensemble: Ensemble | Posterior,
    pool: PoolLike,
    n: int,
    strategy: str = "auto",
    *,
    task: str | None = None,
    exclude: RowsLike | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    return_scores: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Give n distinct int64 rows of `pool`, best first. Ties go to the earliest row.

    Args:
        ensemble: An `Ensemble`, or a fitted posterior method.
        pool: Arrays, a Dataset or an unshuffled DataLoader. It is read in batches.
        n: How many rows to choose.
        strategy: "auto", "random", "variance", "coverage" or "typiclust"; or for a classifier
            "entropy", "margin", "bald", "power_bald", "batch_bald", "epig" or "badge".
        task: "classification" or "regression". "auto" needs it, unless a method supplies it.
        exclude: Rows that are already labelled, as indices or a mask. "auto", "coverage" and
            "typiclust" also keep away from them.
        batch_size: Rows to read at once. By default a DataLoader's own, or else up to 1,024.
        seed: For the strategies that sample, and for a method's members.
        return_scores: Also give a float64 score for each row of the pool, or NaN where it has none.

    Returns:
        The (n,) rows, or with `return_scores` the pair (rows, scores), on the pool's device.

    Examples:
        >>> import torch
        >>> from bsfnum import Ensemble
        >>> from bsfnum.active_learning import query_pool
        >>> ensemble = Ensemble([torch.nn.Linear(1, 1, bias=False) for _ in range(5)])
        >>> pool = torch.tensor([[1.0], [4.0], [2.0], [3.0]])  # the lines part as x grows
        >>> query_pool(ensemble, pool, 2, "variance", exclude=[1])
        tensor([3, 2])
    """
    task, committee = task_of(ensemble, task), committee_of(ensemble, seed)
    select, source = strategy_named(strategy, task).select, Pool(pool, committee.network)
    free = torch.ones(len(source), dtype=torch.bool, device="cpu")
    if exclude is not None:
        listed = list(exclude) if isinstance(exclude, set | frozenset) else exclude
        free[as_selector(listed, len(source), free.device)] = False
    rows, taken = free.nonzero()[:, 0], (~free).nonzero()[:, 0]
    n = as_batch_size(n, len(rows))
    with own_randomness(next_seed(seed)):  # a Dataset may draw as it reads
        step = source.step if batch_size is None else as_count(batch_size, "batch_size")
        query = Query(committee, source, rows, taken, task, step, local_generator(seed))
        picks, scored = select(query, n)
        if len(picks) < n:  # only copies are left
            picks = torch.cat([picks, rows[~torch.isin(rows, picks)][: n - len(picks)]])
        if not return_scores:
            return picks.to(source.device)
        scores = torch.full_like(free, torch.nan, dtype=torch.float64).masked_scatter(
            free, scored()
        )
    return picks.to(source.device), scores.to(source.device)
