"""Split a network into a backbone, which runs once, and a head that is trained or drawn."""

import copy
from collections.abc import Callable, Container, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.dropout import _DropoutNd

from bsfnum.core import batch
from bsfnum.core.batch import Inputs, InputsLike, Wrapper
from bsfnum.core.trace import Trace
from bsfnum.layers.switches import training_census

# A step of a head is a submodule's name, or one of these functions.
_FUNCTIONS: dict[str, Callable[[], nn.Module]] = {
    "gelu()": nn.GELU,
    "relu()": nn.ReLU,
    "sigmoid()": nn.Sigmoid,
    "silu()": nn.SiLU,
    "tanh()": nn.Tanh,
}


class _Reached(Exception):
    pass


class Backbone(Wrapper):
    """A network as far as the submodule `cut`, whose input is the features."""

    def __init__(self, network: nn.Module, cut: str) -> None:
        super().__init__()
        self.network, self.cut = network, cut

    def run(self, x: InputsLike) -> Tensor:
        def stop(_: nn.Module, args: Any, kwargs: Any) -> None:
            raise _Reached(*args, *kwargs.values())

        layer = self.network.get_submodule(self.cut)
        try:
            with layer.register_forward_pre_hook(stop, with_kwargs=True):
                batch.call(self.network, x)
        except _Reached as reached:
            features: Tensor = reached.args[0]
            return features
        raise ValueError(f"the model did not call its layer {self.cut!r} on these inputs")


class Head(nn.Sequential):
    """The steps that follow a backbone."""

    @classmethod
    def of(cls, network: nn.Module, steps: Sequence[str]) -> "Head":
        return cls(
            *(_FUNCTIONS[s]() if s in _FUNCTIONS else network.get_submodule(s) for s in steps)
        )


class Headed(Wrapper):
    """A backbone with any module for a head."""

    def __init__(self, backbone: Backbone, head: nn.Module) -> None:
        super().__init__()
        self.network, self.head = backbone, head

    def run(self, x: InputsLike) -> Tensor:
        return batch.run(*self.inner(x))

    def inner(self, x: InputsLike) -> tuple[nn.Module, InputsLike]:
        return self.head, self.network(batch.each_tensor(Tensor.clone, batch.as_input(x, self)))


def with_head(network: nn.Module, steps: Sequence[str], head: nn.Module) -> nn.Module:
    """Give a network another head: in the old one's place, if it has the same steps."""
    if not isinstance(head, Head):
        return Headed(Backbone(network, steps[0]), head)
    for step, module in zip(steps, head, strict=True):
        if step not in _FUNCTIONS:
            network.set_submodule(step, module)
    return network


def _is_frozen(module: nn.Module) -> bool:
    return not all(weight.requires_grad for weight in module.parameters())


def head_steps(found: Trace, x: Inputs) -> list[str]:
    """List the chain that holds every trainable weight and ends the model, after frozen layers.

    The list is empty if there is no such chain. Dropout just before it belongs to it.
    """
    model, steps, value = found.model, list[str](), found.output
    if not _is_frozen(model):
        return []
    left = {weight for weight in model.parameters() if weight.requires_grad}
    remaining = len(found.calls)
    while remaining:
        remaining -= 1
        call = found.calls[remaining]
        if call.argument is None or call.result is None or _is_frozen(call.module):
            continue  # a call inside it may serve
        if not (left or isinstance(call.module, _DropoutNd)):
            break
        if not steps and call.result.shape == value.shape:
            value = call.result if call.result.viewed() is value.viewed() else value
        functions, source = list[str](), value
        while source is not call.result and f"{source.name}()" in _FUNCTIONS and source.plain:
            functions, source = [f"{source.name}()", *functions], source.sources[0]
        if source is not call.result:
            break
        steps, value, remaining = [call.name, *functions, *steps], call.argument, call.earlier
        left -= {*call.module.parameters()}
    if left or value.shape[:1] != found.output.shape[:1]:
        return []
    head, before = {*Head.of(model, steps).modules()}, found.calls[:remaining]
    before = [call for call in before if call.module in head and [*call.module.parameters()]]
    repeated = sum(call.name == steps[0] for call in found.calls) > 1
    # Dropout that a caller of the steps applies in its own code would be lost between them.
    callers = {m for m in model.modules() if m not in head and head & {*m.modules()}}
    places = training_census(model, lambda: batch.run(model, x)).active
    lost = any(place and place[-1] in callers for place in places)
    return [] if before or repeated or lost or _ties(model, head) else steps


def _ties(model: nn.Module, head: Container[nn.Module]) -> bool:
    outside = (m for m in model.modules() if m not in head)
    return any(p.requires_grad for module in outside for p in module.parameters(recurse=False))


class Copier:
    """Copies networks. With `share`, the copies hold one frozen view of what does not vary."""

    def __init__(self, share: bool) -> None:
        self.share = share
        self.views: dict[int, Tensor] = {}

    def __call__(self, network: nn.Module, varying: Container[str] = ()) -> nn.Module:
        memo = {}
        for name, weight in network.named_parameters() if self.share else ():
            if name not in varying:
                view = nn.Parameter(weight.detach(), requires_grad=False)
                memo[id(weight)] = self.views.setdefault(id(weight), view)
        return copy.deepcopy(network, memo)


def trainable(network: nn.Module) -> dict[str, torch.nn.Parameter]:
    return {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
