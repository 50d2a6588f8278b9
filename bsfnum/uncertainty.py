"""Split an ensemble's uncertainty into noise and ignorance (Depeweg et al. 2018)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from bsfnum._inputs import as_floats, require_finite
from bsfnum._predictions import as_probabilities, as_spreads, entropy

_BLOCK_VALUES = 1 << 18  # at a time, which is twice as fast as all at once


class Uncertainty(NamedTuple):
    """`total = aleatoric + epistemic`. More data can remove only the epistemic part."""

    total: Tensor
    aleatoric: Tensor
    epistemic: Tensor


def decompose_classification_uncertainty(probs: Any) -> Uncertainty:
    """Give (rows,) entropies in nats, from (members, rows, classes) probabilities.

    The total is the entropy of the mean, the aleatoric part the mean of the entropies, and the
    epistemic part their difference: the mutual information between label and member.
    """
    probabilities = as_probabilities(probs, "probs", members=True)
    members, _, classes = probabilities.shape
    totals, means = [], []
    for block in probabilities.split(max(1, _BLOCK_VALUES // (members * classes)), dim=1):
        wide = block.double()  # the difference cancels
        totals.append(entropy(wide.mean(dim=0)))
        means.append(entropy(wide).mean(dim=0))
    total, aleatoric = torch.cat(totals), torch.cat(means)
    parts = total, aleatoric, (total - aleatoric).clamp(min=0)
    return Uncertainty(*(part.to(probabilities.dtype) for part in parts))


def decompose_regression_uncertainty(means: Any, variances: Any) -> Uncertainty:
    """Give (rows, outputs) variances, by the law of total variance.

    Args:
        means: The members' predictions, (members, rows, outputs) or (members, rows).
        variances: Their noise variances, in the same shape or as one number.
    """
    values = as_floats(means, "means")
    if values.ndim < 2 or not values.numel():
        raise ValueError(
            f"means must have shape (members, rows, outputs), not {tuple(values.shape)}"
        )
    require_finite(values.transpose(0, 1), "means")
    noise = as_spreads(variances, values, "variances", "means", positive=False)
    aleatoric, epistemic = noise.to(values.dtype).mean(dim=0), values.var(dim=0, correction=0)
    return Uncertainty(aleatoric + epistemic, aleatoric, epistemic)
