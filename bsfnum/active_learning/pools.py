"""Choose rows of a large pool for a neural ensemble to have labelled."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from bsfnum._inputs import as_batch_size, as_count, local_generator, require_type
from bsfnum._predictions import entropy, mutual_information, softmax
from bsfnum.active_learning import batch_bald
from bsfnum.active_learning.committee import checked_predictions, streamed_indices
from bsfnum.core.anatomy import classes_last
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.loading import Pool
from bsfnum.core.running import own_randomness
from bsfnum.points import as_selector


def _margin(probabilities: Tensor) -> Tensor:
    return probabilities.mean(dim=0).topk(2).values.diff()[:, 0]


_SCORES: dict[str, Callable[[Tensor], Tensor]] = {
    "entropy": lambda probabilities: entropy(probabilities.mean(dim=0)),
    "margin": _margin,
    "bald": mutual_information,
    "power_bald": mutual_information,
    "batch_bald": mutual_information,
}


@torch.no_grad()
def query_pool(
    ensemble: Ensemble,
    pool: Any,
    n: int,
    strategy: str,
    *,
    exclude: Any = None,
    batch_size: int | None = None,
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
    pool, generator = Pool(pool, ensemble.network), local_generator(seed)
    read, size, device = pool.read, len(pool), pool.device
    available = torch.ones(size, dtype=torch.bool, device="cpu")
    if exclude is not None:
        rows = list(exclude) if isinstance(exclude, set | frozenset) else exclude
        available[as_selector(rows, size, available.device)] = False
    rows = available.nonzero()[:, 0]
    n = as_batch_size(n, len(rows))
    step = pool.step if batch_size is None else as_count(batch_size, "batch_size")

    def outputs(positions: Tensor) -> Tensor:
        return checked_predictions(
            ensemble, read(rows[positions]), rows[positions], logits=strategy != "variance"
        )

    def probabilities(positions: Tensor) -> Tensor:
        logits = outputs(positions)
        logits = classes_last(logits, ensemble.class_axis(read(rows[:2])))
        if strategy == "batch_bald" and not ensemble.shared_masks:
            raise ValueError(
                "'batch_bald' needs joint predictions, but this ensemble's rows cannot share their "
                "dropout masks; use 'power_bald'"
            )
        return softmax(logits.cpu().double())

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
