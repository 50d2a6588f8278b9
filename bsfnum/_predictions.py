"""Checks on predictions and targets. Nothing is guessed from values, and nothing broadcasts."""

from typing import Any

import torch
from torch import Tensor

from bsfnum._inputs import as_floats, as_integers, first_row, require_finite

_SUM_TOLERANCE = 1e-2  # wide enough for probabilities that were computed in half precision


def matched(data: Tensor, like: Tensor, name: str, like_name: str) -> Tensor:
    """Give `data` the shape of `like`. They may differ only by a last axis of length one."""
    if like.shape not in (data.shape, (*data.shape, 1)) and data.shape != (*like.shape, 1):
        raise ValueError(
            f"{name} has shape {tuple(data.shape)}, but {like_name} has {tuple(like.shape)}; "
            "give both the same shape"
        )
    return data.reshape(like.shape)


def as_values(data: Any, name: str) -> Tensor:
    """Give finite predictions or targets with at least one row."""
    values = as_floats(data, name)
    if values.ndim == 0 or not values.numel():
        raise ValueError(f"{name} must have at least one row, not shape {tuple(values.shape)}")
    require_finite(values, name)
    return values


def as_values_like(data: Any, like: Tensor, name: str, like_name: str) -> Tensor:
    return matched(as_values(data, name), like, name, like_name).to(like.device)


def as_spreads(data: Any, like: Tensor, name: str, like_name: str, *, positive: bool) -> Tensor:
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


def as_probabilities(data: Any, name: str, *, members: bool = False) -> Tensor:
    probabilities = as_floats(data, name)
    require_classes(probabilities, name, members=members)
    by_row = probabilities.detach().movedim(-2, 0)
    require_finite(by_row, name)
    if (bad := (by_row < 0).any(dim=-1) | ((by_row.sum(dim=-1) - 1).abs() > _SUM_TOLERANCE)).any():
        raise ValueError(
            f"{name} row {first_row(bad)} is not non-negative with sum 1; if these are logits, "
            "pass softmax(logits, dim=-1)"
        )
    return probabilities


def as_labels(data: Any, scores: Tensor, name: str) -> Tensor:
    """Give one int64 class for each row of (rows, classes) scores."""
    labels, (rows, classes) = as_integers(data, name).to(scores.device), scores.shape
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"{name} has shape {tuple(labels.shape)}; give one class for each of {rows} rows"
        )
    if (bad := (labels < 0) | (labels >= classes)).any():
        row = first_row(bad)
        raise ValueError(
            f"{name} row {row} is {labels[row].item()}; classes run from 0 to {classes - 1}"
        )
    return labels.reshape(rows)


def entropy(probabilities: Tensor) -> Tensor:
    """Give the entropy in nats over the last axis. Its gradient is finite at zero too."""
    logs = probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()
    return -(probabilities * logs).sum(dim=-1)
