"""One vector for each row: its table's columns, or what a network makes of it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from bsfnum.core import batch
from bsfnum.core.backbone import Backbone
from bsfnum.core.batch import Inputs, InputsLike, Wrapper
from bsfnum.core.running import evaluating
from bsfnum.core.trace import trace


def position_mean(values: Tensor, x: InputsLike) -> Tensor:
    """Average (rows, ..., width) values over pixels, or the tokens of an `attention_mask`."""
    if values.ndim == 2:
        return values
    mask = x.get("attention_mask") if isinstance(x, Mapping) else None
    weights = values.new_empty(0) if mask is None else torch.as_tensor(mask).to(values)
    if weights.shape != values.shape[:-1]:
        return values.flatten(1, -2).mean(dim=1)
    return (values * weights[..., None]).sum(dim=1) / weights.sum(dim=1, keepdim=True).clamp(min=1)


def as_table(x: InputsLike, model: nn.Module) -> Any:
    """Give the inputs side by side in float64, or None unless all are columns of real numbers."""
    tree = batch.as_tree(x, model)
    if not all(part.ndim <= 2 and part.is_floating_point() for part in batch.tensors(tree)):
        return None
    return batch.flattened(tree)


def _plain(model: nn.Module, x: InputsLike) -> tuple[nn.Module, Inputs]:
    """Give the plain network that ends a model, and its inputs."""
    while isinstance(model, Wrapper):
        model, x = model.inner(x)
    return model, batch.each_tensor(Tensor.clone, batch.as_input(x, model))


class LastLayer:
    """Gives the inputs of a model's last linear or convolution layer, with no dropout or noise.

    An ensemble's are its first member's. A model with no such layer gives its own inputs.
    """

    def __init__(self, model: nn.Module, example: InputsLike) -> None:
        self.model, self.name, self.axis = model, None, -1
        with evaluating(model):
            calls = trace(*_plain(model, example)).calls
        for call in calls:
            if hasattr(call.module, "in_features") or hasattr(call.module, "in_channels"):
                self.name, self.axis = call.name, -1 if hasattr(call.module, "in_features") else 1

    def __call__(self, x: InputsLike) -> Tensor:
        with evaluating(self.model):
            network, inputs = _plain(self.model, x)
            if self.name is None:
                return batch.flattened(inputs)
            features = Backbone(network, self.name)(inputs)
        features = features.to(torch.promote_types(features.dtype, torch.float32))
        return position_mean(features.movedim(self.axis, -1), x)
