"""Run plain multilayer perceptrons without calling their modules.

A perceptron is an `nn.Sequential` of torch's own `Linear`, dropout and activation layers, with no
hook. It has no state to protect, so its members can share each product. The layers and weights are
read afresh at every call, so that any change to a model reaches its ensemble.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as hooks

Layers = list[Any]

# Layers that act on each value alone, and the option that members must have in common.
_POINTWISE: dict[type, str | None] = {
    **dict.fromkeys([nn.ReLU, nn.Tanh, nn.Sigmoid, nn.SiLU, nn.Identity, nn.Dropout]),
    nn.GELU: "approximate",
    nn.LeakyReLU: "negative_slope",
    nn.ELU: "alpha",
}
_IN_PLACE: dict[type, Callable[[Tensor], Tensor]] = {nn.ReLU: torch.relu_, nn.Tanh: torch.tanh_}
_STACKED_VALUES = 1 << 17  # of the members' weights or activations: more would leave the cache
_PRUNED_ROWS = 96  # from which it pays to copy out the weights of the units that a member keeps


def layers_of(models: Iterable[nn.Module], x: Any) -> list[Layers] | None:
    """Give each model's layers, if all are perceptrons and `x` is a plain table."""
    if type(x) is not Tensor or x.ndim != 2 or not x.is_floating_point() or _watched():
        return None
    found = []
    for model in models:
        if type(model) is not nn.Sequential:
            return None
        layers = [*model._modules.values()]
        for module in (model, *layers):
            own = module.__dict__
            if (
                own["_forward_hooks"]
                or own["_forward_pre_hooks"]
                or own["_backward_hooks"]
                or own["_backward_pre_hooks"]
                or "forward" in own
            ):
                return None
        found.append(layers)
    kinds = [*map(type, found[0])]
    if kinds[:1] != [nn.Linear] or not all(k is nn.Linear or k in _POINTWISE for k in kinds):
        return None
    return found if all([*map(type, layers)] == kinds for layers in found) else None


def _watched() -> bool:
    """Tell whether anything may depend on the modules being called."""
    return bool(
        hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
        or hooks._global_backward_hooks
        or hooks._global_backward_pre_hooks
        or torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_any_autocast_enabled()
    )


def _activated(layer: nn.Module, x: Tensor) -> Tensor:
    kind = type(layer)
    if kind is nn.Dropout:
        return x
    quick = None if x.requires_grad else _IN_PLACE.get(kind)
    result: Tensor = (quick or layer.forward)(x)
    return result


def together(members: Sequence[Layers], x: Tensor) -> Tensor | None:
    """Give (members, rows, outputs), or None if the members differ in their sizes or options."""
    steps: list[Any] = []
    for layers in zip(*members, strict=True):
        if type(first := layers[0]) is nn.Linear:
            held = [layer._parameters for layer in layers]
            try:
                steps.append(([each["weight"] for each in held], [each["bias"] for each in held]))
            except KeyError:  # held as a buffer or a plain tensor, which only the module finds
                return None
            continue
        if (option := _POINTWISE[type(first)]) and len({vars(m)[option] for m in layers}) > 1:
            return None
        steps.append(first)
    linear = [step[0][0] for step in steps if type(step) is tuple]
    try:
        if x.dtype != linear[0].dtype or x.device != linear[0].device:
            x = x.to(linear[0])
        rows, widest = x.shape[0], max([weight.shape[0] for weight in linear])
        size = max(rows * widest, sum([weight.numel() for weight in linear]))
        if not x.is_cpu or len(members) * size <= _STACKED_VALUES:
            return _stacked(steps, x.expand(len(members), -1, -1))
        blocks = x.split(max(256, _STACKED_VALUES // widest))
        outputs = [_alone(steps, k, block) for k in range(len(members)) for block in blocks]
        return torch.cat(outputs).view(len(members), rows, -1)
    except (RuntimeError, TypeError, AttributeError):  # a true fault happens again in the modules
        return None


def _stacked(steps: list[Any], x: Tensor) -> Tensor:
    for step in steps:
        if type(step) is not tuple:
            x = _activated(step, x)
        elif any(bias is not None for bias in step[1]):
            x = torch.baddbmm(torch.stack(step[1]).unsqueeze(1), x, torch.stack(step[0]).mT)
        else:
            x = torch.bmm(x, torch.stack(step[0]).mT)
    return x


def _alone(steps: list[Any], member: int, x: Tensor) -> Tensor:
    for step in steps:
        if type(step) is tuple:
            x = nn.functional.linear(x, step[0][member], step[1][member])
        else:
            x = _activated(step, x)
    return x


def dropped(layers: Layers, x: Tensor, noise: Sequence[Tensor]) -> Tensor:
    """Give (members, rows, outputs), dropping where each (members, 1, units) noise is below p."""
    active = [k for k, layer in enumerate(layers) if type(layer) is nn.Dropout and layer.p > 0]
    keeps = {k: uniform >= layers[k].p for k, uniform in zip(active, noise, strict=True)}
    gains = {k: 0.0 if layers[k].p == 1 else 1 / (1 - layers[k].p) for k in active}

    def masked(x: Tensor, start: int, stop: int, members: slice) -> Tensor:
        for k, layer in enumerate(layers[start:stop], start):
            if k in keeps:
                x = x * (keeps[k][members].to(x.dtype) * gains[k])
            else:
                x = layer.forward(x) if type(layer) is nn.Linear else _activated(layer, x)
        return x

    x, count = masked(x, 0, active[0], slice(None)), len(noise[0])
    feeds_linear = all(type([*layers, None][k + 1]) is nn.Linear for k in active)
    if x.is_cpu and len(x) >= _PRUNED_ROWS and feeds_linear and not torch.is_grad_enabled():
        return _pruned(layers, x, keeps, gains)
    step = max(1, (8 if x.is_cpu else 512) * _STACKED_VALUES // max(1, x.numel()))
    groups = [masked(x, active[0], len(layers), slice(k, k + step)) for k in range(0, count, step)]
    return groups[0] if len(groups) == 1 else torch.cat(groups)


def _pruned(layers: Layers, x: Tensor, keeps: dict[int, Tensor], gains: dict[int, float]) -> Tensor:
    """Run each member on the units that it keeps. Units come first, so that they copy in runs."""
    start, outputs = min(keeps), []
    linear = [k for k in range(start, len(layers)) if type(layers[k]) is nn.Linear]
    blocks = [block.T.contiguous() for block in x.split(2048)]
    for member in range(len(keeps[start])):
        units = {k + 1: keep[member, 0].nonzero()[:, 0] for k, keep in keeps.items()}
        weights = {}
        for k, following in zip(linear, [*linear[1:], None], strict=True):
            weight, bias = layers[k].weight, layers[k].bias
            bias = weight.new_zeros(len(weight)) if bias is None else bias
            if following in units:
                weight, bias = weight.index_select(0, units[following]), bias[units[following]]
            weights[k] = bias[:, None], weight.index_select(1, units[k]) if k in units else weight
        for block in blocks:
            block = block.index_select(0, units[start + 1])
            for k, layer in enumerate(layers[start:], start):
                if k in weights:
                    block = torch.addmm(*weights[k], block, alpha=gains.get(k - 1, 1))
                else:
                    block = _activated(layer, block)
            outputs.append(block.T)
    return torch.cat(outputs).view(len(keeps[start]), len(x), -1)
