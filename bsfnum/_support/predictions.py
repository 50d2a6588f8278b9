"""Checks on predictions and targets. Nothing is guessed from values, and nothing broadcasts."""

import math

import torch
from torch import Tensor

from bsfnum._support.tensors import as_floats, as_integers, first_row, require_finite
from bsfnum.typing import ArrayLike

IGNORED = -100  # the label of a padding token, as in torch's cross-entropy
_SUM_TOLERANCE = 1e-2  # wide enough for probabilities that were computed in half precision


def matched(data: Tensor, like: Tensor, name: str, like_name: str) -> Tensor:
    """Give `data` the shape of `like`. They may differ only by a last axis of length one."""
    if like.shape not in (data.shape, (*data.shape, 1)) and data.shape != (*like.shape, 1):
        raise ValueError(
            f"{name} has shape {tuple(data.shape)}, but {like_name} has {tuple(like.shape)}; "
            "give both the same shape"
        )
    return data.reshape(like.shape)


def as_values(data: ArrayLike, name: str) -> Tensor:
    """Give finite predictions or targets with at least one row."""
    values = as_floats(data, name)
    if values.ndim == 0 or not values.numel():
        raise ValueError(f"{name} must have at least one row, not shape {tuple(values.shape)}")
    require_finite(values, name)
    return values


def as_values_like(data: ArrayLike, like: Tensor, name: str, like_name: str) -> Tensor:
    return matched(as_values(data, name), like, name, like_name).to(like.device)


def as_spreads(
    data: ArrayLike, like: Tensor, name: str, like_name: str, *, positive: bool
) -> Tensor:
    """Give variances or scales in the shape of `like`. One number serves every value."""
    values = as_floats(data, name)
    values = values.expand(like.shape) if values.ndim == 0 else values
    values = as_values_like(values, like, name, like_name)
    if (bad := values <= 0 if positive else values < 0).any():
        kind = "positive" if positive else "non-negative"
        raise ValueError(f"{name} must be {kind}, but row {first_row(bad)} is not")
    return values


def require_classes(scores: Tensor, name: str, *, members: bool = False) -> None:
    """Require (rows, classes), or (members, rows, classes), with two or more classes."""
    if scores.ndim != 2 + members or scores.shape[-1] < 2 or not scores.numel():
        raise ValueError(
            f"{name} must have shape ({'members, ' * members}rows, classes) with at least two "
            f"classes, not {tuple(scores.shape)}; give a binary problem two columns"
        )


def as_probabilities(data: ArrayLike, name: str, *, members: bool = False) -> Tensor:
    probabilities = as_floats(data, name)
    require_classes(probabilities, name, members=members)
    values = probabilities.detach()
    low, high = torch.aminmax(values @ values.new_ones(values.shape[-1]))
    if (
        values.amin().item() >= 0
        and 1 - _SUM_TOLERANCE / 2 < low.item() <= high.item() < 1 + _SUM_TOLERANCE / 2
    ):
        return probabilities
    by_row = values.movedim(-2, 0)
    require_finite(by_row, name)
    if (bad := (by_row < 0).any(dim=-1) | ((by_row.sum(dim=-1) - 1).abs() > _SUM_TOLERANCE)).any():
        raise ValueError(
            f"{name} row {first_row(bad)} is not non-negative with sum 1; if these are logits, "
            "pass softmax(logits, dim=-1)"
        )
    return probabilities


def _require_within(labels: Tensor, classes: int, name: str, may_ignore: bool) -> None:
    low, high = torch.aminmax(labels) if labels.numel() else (0, 0)
    if int(low) >= 0 and int(high) < classes:
        return
    if (
        bad := ((labels < 0) | (labels >= classes)) & ((labels != IGNORED) | (not may_ignore))
    ).any():
        raise ValueError(
            f"{name} row {first_row(bad)} is {labels[bad][0].item()}; classes run from 0 to "
            f"{classes - 1}, in the order of the outputs"
        )


def as_labels(data: ArrayLike, scores: Tensor, name: str) -> Tensor:
    """Give one int64 class for each row of (rows, classes) scores."""
    labels = as_dense_labels(data, scores.shape, name).to(scores.device)
    _require_within(labels, scores.shape[1], name, False)
    return labels


def as_dense_labels(data: ArrayLike, shape: tuple[int, ...], name: str) -> Tensor:
    """Give an int64 class, or `IGNORED`, for each row, pixel or token of logits of this shape."""
    if isinstance(data, Tensor) and data.dtype == torch.int64:
        labels = data
    else:
        labels = as_integers(as_floats(data, name).detach(), name)
    if [n for n in labels.shape[1:] if n != 1] != [n for n in shape[1:-1] if n != 1] or (
        labels.shape[:1] != shape[:1]
    ):
        raise ValueError(
            f"{name} has shape {tuple(labels.shape)}; give one class for each of "
            f"{' x '.join(map(str, shape[:-1]))} rows"
        )
    labels = labels.reshape(shape[:-1])
    _require_within(labels, max(2, shape[-1]), name, True)
    return labels


def label_log_probabilities(logits: Tensor, labels: Tensor) -> Tensor:
    """Give each label's log probability, or zero if it is ignored. Members may lead the logits."""
    logs = two_sided(logits).log_softmax(dim=-1)
    chosen = labels.clamp(min=0).expand(logs.shape[:-1])
    return logs.gather(-1, chosen[..., None])[..., 0].where(labels != IGNORED, 0)


def entropy(probabilities: Tensor) -> Tensor:
    """Give the entropy in nats over the last axis. Its gradient is finite at zero too."""
    logs = probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()
    return -(probabilities * logs).sum(dim=-1)


def mutual_information(probabilities: Tensor) -> Tensor:
    """Give the information between label and member (BALD), from (members, ..., classes)."""
    return (entropy(probabilities.mean(dim=0)) - entropy(probabilities).mean(dim=0)).clamp(min=0)


def two_sided(logits: Tensor) -> Tensor:
    """Give a last axis of one logit, which is that of class 1, a zero for class 0."""
    return torch.nn.functional.pad(logits, (1, 0)) if logits.shape[-1] == 1 else logits


def softmax(logits: Tensor) -> Tensor:
    return two_sided(logits).softmax(dim=-1)


def gaussian_nll(error: Tensor, sigma: Tensor) -> Tensor:
    """Give the negative log density of N(0, sigma**2) at each error."""
    return (error / sigma).square() / 2 + sigma.log() + math.log(2 * math.pi) / 2
