"""Choose rows of a large pool for a neural ensemble to have labelled."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, default_collate

from bsfnum._inputs import as_batch_size, as_count, local_generator, require_type
from bsfnum._predictions import entropy, require_classes
from bsfnum.active_learning import batch_bald
from bsfnum.active_learning.committee import checked_predictions, streamed_indices
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.running import inputs_of, own_randomness
from bsfnum.points import Points, as_selector


def _margin(probabilities: Tensor) -> Tensor:
    return probabilities.mean(dim=0).topk(2).values.diff()[:, 0]


def _bald(probabilities: Tensor) -> Tensor:
    return (entropy(probabilities.mean(dim=0)) - entropy(probabilities).mean(dim=0)).clamp(min=0)


_SCORES: dict[str, Callable[[Tensor], Tensor]] = {
    "entropy": lambda probabilities: entropy(probabilities.mean(dim=0)),
    "margin": _margin,
    "bald": _bald,
    "power_bald": _bald,
    "batch_bald": _bald,
}


def _reader(pool: Any) -> tuple[Callable[[Tensor], Any], int, torch.device]:
    """Give a function from row numbers to inputs, the pool's length, and its device."""
    if isinstance(pool, DataLoader | IterableDataset) or not hasattr(pool, "__len__"):
        raise TypeError(
            f"pool must be an array or a Dataset with indexed rows, not {type(pool).__name__}; "
            "for a DataLoader, pass its .dataset"
        )
    cpu = torch.device("cpu")
    if type(pool) is TensorDataset:
        pool = pool.tensors[0]
    if isinstance(pool, Points):
        return pool.take, len(pool), pool.parameters.device
    if isinstance(pool, Tensor):
        return pool.__getitem__, len(pool), pool.device
    if hasattr(pool, "__array__"):
        array = np.asanyarray(pool)  # a memory map stays on disk
        return lambda rows: array[rows.numpy()], len(array), cpu
    if isinstance(pool, list | tuple) and not (len(pool) and _is_pair(pool[0])):
        return lambda rows: [pool[row] for row in rows.tolist()], len(pool), cpu

    def collate(rows: Tensor) -> Any:
        return default_collate(list(inputs_of(pool[row] for row in rows.tolist())))

    return collate, len(pool), cpu


def _is_pair(item: Any) -> bool:
    """Tell (inputs, target) from a row of numbers."""
    return isinstance(item, tuple) and len(item) > 0 and np.ndim(item[0]) > 0


@torch.no_grad()
def query_pool(
    ensemble: Ensemble,
    pool: Any,
    n: int,
    strategy: str,
    *,
    exclude: Any = None,
    batch_size: int = 1024,
    seed: int | None = None,
) -> Tensor:
    """Give n distinct int64 rows of `pool`, best first. Ties go to the earliest row.

    Args:
        pool: An array, or a Dataset of inputs or of (inputs, target). It is read in batches.
        strategy: "variance", for regression, ranks the raw outputs' disagreement exactly. The
            others read outputs as logits: "entropy" and "margin" (the gap between the top two
            classes) use the mean probabilities; "bald" is the mutual information of label and
            member (Houlsby et al. 2011); "power_bald" samples rows in proportion to it (Kirsch et
            al. 2023); and "batch_bald" maximises it for the batch as a whole.
        exclude: Rows that are already labelled, as indices or a mask.
        seed: For the two strategies that sample.
    """
    require_type(ensemble, Ensemble, "ensemble")
    if strategy != "variance" and strategy not in _SCORES:
        raise ValueError(f"strategy must be one of {('variance', *_SCORES)}, not {strategy!r}")
    read, size, device = _reader(pool)
    step, generator = as_count(batch_size, "batch_size"), local_generator(seed)
    available = torch.ones(size, dtype=torch.bool, device="cpu")
    if exclude is not None:
        rows = list(exclude) if isinstance(exclude, set | frozenset) else exclude
        available[as_selector(rows, size, available.device)] = False
    rows = available.nonzero()[:, 0]
    n = as_batch_size(n, len(rows))

    def outputs(positions: Tensor) -> Tensor:
        return checked_predictions(
            ensemble, read(rows[positions]), rows[positions], logits=strategy != "variance"
        )

    def probabilities(positions: Tensor) -> Tensor:
        logits = outputs(positions)
        require_classes(logits, f"the logits for {strategy!r}", members=True)
        if strategy == "batch_bald" and not ensemble.shared_masks:
            raise ValueError(
                "'batch_bald' needs joint predictions, but this ensemble's rows cannot share their "
                "dropout masks; use 'power_bald'"
            )
        return logits.to("cpu", torch.float64).softmax(dim=-1)

    batches = torch.arange(len(rows), device="cpu").split(step)
    with own_randomness():  # a Dataset may draw as it reads
        if strategy == "variance":
            picks = streamed_indices((outputs(batch).to(device) for batch in batches), n)
            return rows[picks.cpu()].to(device)
        scores = torch.empty(len(rows), dtype=torch.float64, device="cpu")
        for batch in batches:
            scores[batch] = _SCORES[strategy](probabilities(batch))
        if "bald" in strategy and ensemble.num_members == 1:
            warnings.warn(
                "a committee of one member never disagrees, so every score ties", stacklevel=3
            )
            return rows[:n].to(device)
        if strategy == "batch_bald":
            return rows[batch_bald.select(probabilities, scores, n, step, generator)].to(device)
    if strategy == "power_bald":  # the first n to arrive, at rates equal to their scores
        scores /= torch.empty_like(scores).exponential_(generator=generator)
    return rows[scores.argsort(descending=True, stable=True)[:n]].to(device)
