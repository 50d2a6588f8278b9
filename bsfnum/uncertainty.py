"""Split an ensemble's uncertainty into noise and ignorance (Depeweg et al. 2018)."""

from typing import NamedTuple

import torch
from torch import Tensor

from bsfnum._support.predictions import as_probabilities, as_spreads, entropy
from bsfnum._support.tensors import as_floats, require_finite
from bsfnum.typing import ArrayLike

_BLOCK_VALUES = 1 << 18  # at a time, which is twice as fast as all at once


class Uncertainty(NamedTuple):
    """`total = aleatoric + epistemic`. More data can remove only the epistemic part."""

    total: Tensor
    aleatoric: Tensor
    epistemic: Tensor


def decompose_classification_uncertainty(probs: ArrayLike) -> Uncertainty:
    """Give (rows,) entropies in nats, from the (members, rows, classes) probabilities `probs`.

    The `total` is the entropy of the mean, the `aleatoric` part the mean of the entropies, and the
    `epistemic` part their difference: the mutual information between label and member.

    Examples:
        >>> from bsfnum.uncertainty import decompose_classification_uncertainty
        >>> parts = decompose_classification_uncertainty([[[1.0, 0.0]], [[0.0, 1.0]]])
        >>> round(parts.total.item(), 3), round(parts.epistemic.item(), 3)
        (0.693, 0.693)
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


def decompose_regression_uncertainty(means: ArrayLike, variances: ArrayLike) -> Uncertainty:
    """Give (rows, outputs) `total`, `aleatoric` and `epistemic` variances.

    By the law of total variance, the parts are the mean noise and the variance of the means.

    Args:
        means: The members' predictions, (members, rows, outputs) or (members, rows).
        variances: Their noise variances, in the same shape or as one number.

    Examples:
        >>> from bsfnum.uncertainty import decompose_regression_uncertainty
        >>> [part.item() for part in decompose_regression_uncertainty([[1.0], [3.0]], 0.25)]
        [1.25, 0.25, 1.0]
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
