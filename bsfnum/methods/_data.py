"""A loader's batches, checked once and then served on the network's device."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from bsfnum._inputs import as_floats, as_integers, require_finite
from bsfnum._predictions import as_labels, as_values_like, require_classes
from bsfnum.core.running import as_input, as_output, batches_of, evaluating
from bsfnum.preprocessing import StdScaler


class Batches:
    """Pairs of inputs and targets: class numbers, or (rows, outputs) values in scaled units.

    Attributes:
        rows, count: The rows and the batches in one pass.
        example: The first batch's inputs.
        center, scale: (outputs,). A scaled target is `(target - center) / scale`.
    """

    def __init__(self, loader: Any, name: str, model: nn.Module, regression: bool) -> None:
        if isinstance(loader, Iterator | Tensor | TensorDataset) or not isinstance(
            loader, Iterable
        ):
            raise TypeError(
                f"{name} must be a DataLoader or a list of batches, not {type(loader).__name__}"
            )
        self.loader, self.model, self.regression = loader, model, regression
        targets, self.count = [], 0
        for batch in batches_of(self.loader):
            where = f"{name} batch {self.count}"
            if not isinstance(batch, list | tuple) or len(batch) != 2:
                raise TypeError(f"{where} must be a pair of (inputs, targets)")
            x = as_input(batch[0], model)
            require_finite(x, f"the inputs of {where}:")
            if not self.count:
                with torch.no_grad(), evaluating(model):
                    self.example, output = x, as_output(model(x.clone()), len(x))
                if output.ndim != 2:
                    raise ValueError(
                        f"model must return (rows, outputs), not {tuple(output.shape)}"
                    )
            like = output[:1].expand(len(x), -1)
            if regression:
                targets.append(
                    as_values_like(batch[1], like, f"the targets of {where}:", "the output").cpu()
                )
            else:
                require_classes(like, "the model's logits")
                targets.append(as_labels(batch[1], like, f"the targets of {where}:").cpu())
            self.count += 1
        if not targets:
            raise ValueError(f"{name} has no batches")
        self._targets = torch.cat(targets).detach()
        self.rows = len(self._targets)
        self.center, self.scale = torch.zeros_like(output[0]), torch.ones_like(output[0])

    def standardised(self) -> "Batches":
        """Give the same batches with targets of mean zero and variance one."""
        center, scale = StdScaler().measure(self._targets.double().numpy())
        return self.scaled(torch.from_numpy(center), torch.from_numpy(scale))

    def scaled(self, center: Tensor, scale: Tensor) -> "Batches":
        other = copy.copy(self)
        other.center, other.scale = center.to(self.center), scale.to(self.scale)
        return other

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for inputs, targets in batches_of(self.loader):
            x = as_input(inputs, self.model).clone()  # the first layer may work in place
            if self.regression:
                y = as_floats(targets, "targets").detach().to(x.device).reshape(len(x), -1)
                yield x, ((y - self.center) / self.scale).to(self.scale.dtype)
            else:
                yield x, as_integers(targets, "targets").to(x.device).reshape(-1)
