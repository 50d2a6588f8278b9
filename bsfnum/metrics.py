"""Scores of probabilistic predictions: means over rows and outputs, computed in float64.

`probs` is (rows, classes) probabilities, never logits, and its `targets` are class numbers.
"""

import math

import numpy as np
import torch
from torch import Tensor

from bsfnum._support.checks import as_count
from bsfnum._support.predictions import (
    as_labels,
    as_probabilities,
    as_spreads,
    as_values,
    as_values_like,
    gaussian_nll,
    matched,
)
from bsfnum._support.tensors import as_floats, first_row, require_finite, to_numpy
from bsfnum.typing import ArrayLike


def _classified(probs: ArrayLike, targets: ArrayLike) -> tuple[Tensor, Tensor]:
    probabilities = as_probabilities(probs, "probs").detach().cpu()
    return probabilities, as_labels(targets, probabilities, "targets")


def negative_log_likelihood(probs: ArrayLike, targets: ArrayLike) -> float:
    """Give the mean of -log p(target). Zero counts as the least normal number of its dtype.

    Args:
        probs: (rows, classes) probabilities, never logits.
        targets: (rows,) class numbers.

    Examples:
        >>> from bsfnum.metrics import negative_log_likelihood
        >>> round(negative_log_likelihood([[0.8, 0.2], [0.4, 0.6]], [0, 0]), 3)
        0.57
    """
    probabilities, labels = _classified(probs, targets)
    chosen = probabilities.gather(1, labels[:, None]).clamp(
        min=torch.finfo(probabilities.dtype).tiny
    )
    return -chosen.double().log().mean().item()


def brier_score(probs: ArrayLike, targets: ArrayLike) -> float:
    """Give the mean squared distance to the one-hot target, summed over classes: 0 to 2.

    Args:
        probs: (rows, classes) probabilities, never logits.
        targets: (rows,) class numbers.

    Examples:
        >>> from bsfnum.metrics import brier_score
        >>> round(brier_score([[0.8, 0.2], [0.4, 0.6]], [0, 0]), 3)
        0.4
    """
    probabilities, labels = _classified(probs, targets)
    errors = to_numpy(probabilities).astype(np.float64)
    errors[np.arange(len(errors)), to_numpy(labels)] -= 1
    return float(np.vdot(errors, errors)) / len(errors)


def reliability_diagram(
    probs: ArrayLike, targets: ArrayLike, n_bins: int = 15
) -> dict[str, list[float]]:
    """Bin rows by their top probability, in (k / n_bins, (k + 1) / n_bins].

    Args:
        probs: (rows, classes) probabilities, never logits.
        targets: (rows,) class numbers.
        n_bins: The number of bins, of equal width.

    Returns:
        Each bin's mean `confidences` and `accuracies`, which are 0 where it is empty, and its
        `proportions` of the rows.

    Examples:
        >>> from bsfnum.metrics import reliability_diagram
        >>> reliability_diagram([[0.8, 0.2], [0.4, 0.6]], [0, 0], n_bins=4)["confidences"]
        [0.0, 0.0, 0.6, 0.8]
    """
    probabilities, labels = _classified(probs, targets)
    n_bins = as_count(n_bins, "n_bins")
    confidence, predicted = probabilities.max(dim=1)
    edges = torch.arange(1, n_bins, dtype=torch.float64) / n_bins
    bins = torch.bucketize(confidence, edges.to(confidence.dtype))
    counts = bins.bincount(minlength=n_bins).double()

    def means(values: Tensor) -> list[float]:
        return (bins.bincount(values.double(), n_bins) / counts.clamp(min=1)).tolist()

    return {
        "confidences": means(confidence),
        "accuracies": means(predicted == labels),
        "proportions": (counts / len(labels)).tolist(),
    }


def expected_calibration_error(probs: ArrayLike, targets: ArrayLike, n_bins: int = 15) -> float:
    """Give the mean gap between confidence and accuracy over the bins of `reliability_diagram`.

    Args:
        probs: (rows, classes) probabilities, never logits.
        targets: (rows,) class numbers.
        n_bins: The number of bins, of equal width.

    Examples:
        >>> from bsfnum.metrics import expected_calibration_error
        >>> round(expected_calibration_error([[0.8, 0.2], [0.4, 0.6]], [0, 0]), 3)
        0.4
    """
    bins = zip(*reliability_diagram(probs, targets, n_bins).values(), strict=True)
    return math.fsum(share * abs(confidence - accuracy) for confidence, accuracy, share in bins)


def _standardised(
    mean: ArrayLike, variance: ArrayLike, targets: ArrayLike
) -> tuple[Tensor, Tensor]:
    means = as_values(mean, "mean").detach().double()
    sigma = as_spreads(variance, means, "variance", "mean", positive=True).double().sqrt()
    return (as_values_like(targets, means, "targets", "mean") - means) / sigma, sigma


def gaussian_negative_log_likelihood(
    mean: ArrayLike, variance: ArrayLike, targets: ArrayLike
) -> float:
    """Give the mean negative log density of the targets under N(mean, variance).

    Args:
        mean: (rows,) or (rows, outputs) predictions.
        variance: Positive, in the same shape or as one number.
        targets: The true values, in the shape of `mean`.

    Examples:
        >>> from bsfnum.metrics import gaussian_negative_log_likelihood
        >>> round(gaussian_negative_log_likelihood([0.0], [1.0], [1.0]), 3)
        1.419
    """
    z, sigma = _standardised(mean, variance, targets)
    return gaussian_nll(z * sigma, sigma).mean().item()


def crps_gaussian(mean: ArrayLike, variance: ArrayLike, targets: ArrayLike) -> float:
    """Give the continuous ranked probability score of N(mean, variance), in the targets' units.

    Args:
        mean: (rows,) or (rows, outputs) predictions.
        variance: Positive, in the same shape or as one number.
        targets: The true values, in the shape of `mean`.

    Examples:
        >>> from bsfnum.metrics import crps_gaussian
        >>> round(crps_gaussian([0.0], [1.0], [0.0]), 3)
        0.234
    """
    z, sigma = _standardised(mean, variance, targets)
    absolute = z * torch.erf(z / math.sqrt(2)) + math.sqrt(2 / math.pi) * (-z.square() / 2).exp()
    return (sigma * (absolute - 1 / math.sqrt(math.pi))).mean().item()


def crps_ensemble(predictions: ArrayLike, targets: ArrayLike) -> float:
    """Give the continuous ranked probability score of the members' empirical distribution.

    It is E|X - y| - E|X - X'| / 2, and sorting makes the second term a weighted sum.

    Args:
        predictions: (members, rows, ...) values.
        targets: The true values, in the shape of one member's.

    Examples:
        >>> from bsfnum.metrics import crps_ensemble
        >>> crps_ensemble([[1.0], [3.0]], [2.0])
        0.5
    """
    values = as_floats(predictions, "predictions").detach().double()
    if values.ndim < 2 or not values.numel():
        raise ValueError(f"predictions must be (members, rows, ...), not {tuple(values.shape)}")
    require_finite(values.transpose(0, 1), "predictions")
    errors = values - as_values_like(targets, values[0], "targets", "each member's predictions")
    count = len(values)
    ranks = torch.arange(1 - count, count, 2).to(errors)
    spread = errors.sort(dim=0).values.movedim(0, -1) @ ranks / count**2
    return (errors.abs().mean() - spread.mean()).item()


def interval_coverage(low: ArrayLike, high: ArrayLike, targets: ArrayLike) -> float:
    """Give the fraction of `targets` from `low` to `high`, both included. Ends may be infinite.

    All three have one shape, (rows,) or (rows, outputs).

    Examples:
        >>> from bsfnum.metrics import interval_coverage
        >>> interval_coverage([0, 0], [1, 1], [0.5, 2.0])
        0.5
    """
    values = as_values(targets, "targets")
    lower, upper = (
        matched(as_floats(end, name), values, name, "targets").to(values.device)
        for end, name in ((low, "low"), (high, "high"))
    )
    if (bad := ~(lower <= upper)).any():
        raise ValueError(
            f"row {first_row(bad)} has low above high, or NaN; pass (low, high, targets)"
        )
    return ((lower <= values) & (values <= upper)).double().mean().item()
