"""What stands between the user's data and the network that a method trains.

    table -> standardised columns -> network -> standardised targets
    or any input -> frozen backbone -> features -> head

The part that is trained, the whole network or its head, is the *core*.
"""

from dataclasses import dataclass, field, fields
from typing import Any

import torch
from torch import Tensor, nn

from bsfnum._support.predictions import as_dense_labels, label_log_probabilities, softmax
from bsfnum.core import batch
from bsfnum.core.anatomy import classes_last
from bsfnum.core.backbone import Backbone
from bsfnum.core.batch import Inputs, InputsLike, Wrapper
from bsfnum.methods._classes import Class
from bsfnum.methods._data import Batch, Batches


def standardised(x: Inputs, model: nn.Module, units: dict[str, Tensor]) -> Inputs:
    """Shift and scale the named inputs, in float64, by their (2, columns) centers and scales."""
    if not units:
        return x
    named = batch.named_tensors(x, model)
    for name, (center, _) in units.items():
        if name not in named or named[name].shape[1:] != center.shape:
            found = f"has shape {tuple(named[name].shape)}" if name in named else "is missing"
            raise ValueError(f"the input {name!r} needs (rows, {len(center)}) values, and {found}")
    names = iter(named)

    def convert(part: Tensor) -> Tensor:
        if (pair := units.get(next(names))) is None:
            return part
        scaled = (part.to(pair) - pair[0]) / pair[1]
        return scaled.to(part.device, part.dtype if part.is_floating_point() else torch.float32)

    return batch.each_tensor(convert, x)


class Rescaled(Wrapper):
    """A network of standardised inputs and targets, made to work in the user's units."""

    center: Tensor
    scale: Tensor

    def __init__(
        self, network: nn.Module, units: dict[str, Tensor], center: Tensor, scale: Tensor
    ) -> None:
        super().__init__()
        self.network, self.names = network, list(units)
        for number, pair in enumerate(units.values()):
            self.register_buffer(f"units_{number}", pair.to(center, copy=True))
        self.register_buffer("center", center.clone())
        self.register_buffer("scale", scale.clone())

    def inner(self, x: InputsLike) -> tuple[nn.Module, InputsLike]:
        units = {name: self.get_buffer(f"units_{k}") for k, name in enumerate(self.names)}
        return self.network, standardised(batch.as_input(x, self), self, units)

    def run(self, x: InputsLike) -> Tensor:
        return batch.run(*self.inner(x)) * self.scale + self.center


def _set(layer: nn.Module, weight: Tensor, bias: Tensor) -> None:
    """Give a layer new parameters; the old ones may be shared."""
    for name, value in ("weight", weight), ("bias", bias):
        old = layer.get_parameter(name)
        setattr(layer, name, nn.Parameter(value.to(old), old.requires_grad))


@dataclass
class Adapter:
    """All but `backbone` is stored as it is. Version 1 checkpoints hold the first three.

    Attributes:
        center, scale: (outputs,). The core predicts `(target - center) / scale`.
        last, first: The core's layers that give its output and read its table, if they are plain.
        units: The (2, columns) float64 center and scale of each input that is standardised.
        steps: The head's, if the backbone is frozen.
        class_axis: Of the output. It is None for one logit that has no axis.
        dense: Whether there is a label for each pixel or token.
        columns, classes: The names that each DataFrame's columns and the labels had.
    """

    center: Tensor = field(default_factory=lambda: torch.empty(0))
    scale: Tensor = field(default_factory=lambda: torch.empty(0))
    last: str | None = None
    first: str | None = None
    units: dict[str, Tensor] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
    class_axis: int | None = -1
    dense: bool = False
    columns: list[list[str]] = field(default_factory=list)
    classes: list[Class] | None = None
    regression: bool = True
    backbone: Backbone | None = None

    def state(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "backbone"}

    @torch.no_grad()
    def features(self, x: Inputs, model: nn.Module) -> Inputs:
        """Turn the user's inputs into the core's."""
        x = batch.moved(standardised(x, model, self.units), model)
        return x if self.backbone is None else self.backbone(batch.each_tensor(Tensor.clone, x))

    def prepared(self, each: Batch, model: nn.Module) -> Batch:
        y = each.y
        if self.regression:
            y = y.reshape(len(y), -1).cpu().double()
            y = ((y - self.center.cpu()) / self.scale.cpu()).to(self.scale.dtype)
        elif not self.dense:
            y = y.reshape(-1).long()
        return Batch(self.features(each.x, model), y.to(self.scale.device), each.rows)

    def served(self, data: Batches, model: nn.Module, keep: bool) -> Batches:
        """Prepare every batch: only once, if `keep` allows it and the rows repeat."""
        prepared = data.mapped(lambda each: self.prepared(each, model))
        once = keep and (data.fixed or self.steps) and data.repeats()
        return prepared.kept() if once else prepared

    def outputs(self, core: nn.Module, x: Inputs) -> Tensor:
        """Give values, or logits with their classes last."""
        return self.stacked(batch.run(core, x))

    def stacked(self, outputs: Tensor) -> Tensor:
        """Put the classes last. Their axis counts from the end, so members may lead."""
        return classes_last(outputs, self.class_axis)

    def labels(self, y: Tensor, logits: Tensor) -> Tensor:
        """Check dense labels, whose shape only each batch's logits can give."""
        return as_dense_labels(y, logits.shape, "the targets") if self.dense else y

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Give each row's mean squared error or summed cross-entropy, for stacked members."""
        if self.regression:
            return (outputs - y).square().mean(dim=-1)
        logs = label_log_probabilities(outputs, self.labels(y, outputs[0]))
        return -logs.reshape(*outputs.shape[:2], -1).sum(dim=2)

    def errors(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Give each row's squared error in values or probabilities, for stacked members."""
        if self.regression:
            return self.losses(outputs, y)
        labels, p = self.labels(y, outputs[0]), softmax(outputs)
        right = label_log_probabilities(outputs, labels).exp()
        brier = (p.square().sum(dim=-1) - 2 * right + 1) * (labels >= 0)
        return brier.reshape(*outputs.shape[:2], -1).sum(dim=2)

    def foldable(self, core: nn.Module) -> tuple[bool, bool]:
        """Tell whether the first layer can hold the inputs' units, and the last the targets'."""
        first, last = (
            name is not None
            and not isinstance(core, Wrapper)
            and core.get_submodule(name).bias is not None
            for name in (self.first, self.last)
        )
        return first, last

    @torch.no_grad()
    def fold(self, core: nn.Module, *, undo: bool = False) -> None:
        """Move the units into the first and last layers, where those can hold them; or back out."""
        first, last = self.foldable(core)
        if first and self.units:
            layer: Any = core.get_submodule(self.first or "")
            center, scale = next(iter(self.units.values())).cpu()
            center, scale = (-center / scale, 1 / scale) if undo else (center, scale)
            weight = layer.weight.cpu().double() / scale
            _set(layer, weight, layer.bias.cpu() - weight @ center)
        if last and self.scales_targets:
            layer, center, scale = core.get_submodule(self.last or ""), self.center, self.scale
            center, scale = (-center / scale, 1 / scale) if undo else (center, scale)
            _set(layer, layer.weight * scale[:, None], layer.bias * scale + center)

    @property
    def scales_targets(self) -> bool:
        return bool(self.center.any() or (self.scale != 1).any())

    def in_units(self, core: nn.Module) -> nn.Module:
        """Make a copy of the core take and give the user's units."""
        (first, last), center, scale = self.foldable(core), self.center, self.scale
        self.fold(core)
        if (first or not self.units) and (last or not self.scales_targets):
            return core
        if last or not self.regression:
            center, scale = center.new_zeros(()), scale.new_ones(())
        return Rescaled(core, {} if first else self.units, center, scale)
