"""Pass means and variances through a chain of linear layers with Gaussian weights."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.nn import functional

Activation = Callable[[Tensor], Tensor]
_SKIPPED = (nn.Dropout, nn.Identity, nn.Flatten)
_RESHAPES = ("flatten", "squeeze", "view", "reshape", "dropout")
_ELEMENTWISE = (
    "relu",
    "tanh",
    "sigmoid",
    "gelu",
    "silu",
    "elu",
    "selu",
    "softplus",
    "leaky_relu",
    "mish",
)
_NODES, _WEIGHTS = (torch.from_numpy(part) for part in np.polynomial.hermite_e.hermegauss(16))


def read_chain(model: nn.Module) -> list[str | Activation]:
    """List a multilayer perceptron's steps: the names of its linear layers, and its activations."""
    if type(model) is nn.Linear:
        return [""]
    advice = "ProbabilisticBackprop needs a chain of Linear layers and elementwise activations"
    try:
        nodes = list(fx.symbolic_trace(model).graph.nodes)
    except Exception as error:
        raise ValueError(f"{advice}, and this model cannot be traced: {error}") from error
    chain: list[str | Activation] = []
    for before, node in itertools.pairwise(nodes[:-1]):
        module = model.get_submodule(node.target) if node.op == "call_module" else None
        name = type(module).__name__ if module else getattr(node.target, "__name__", node.target)
        if node.all_input_nodes != [before]:
            raise ValueError(f"{advice}, but this model branches at {name}")
        if type(module) is nn.Linear and node.target not in chain:
            chain.append(node.target)
        elif name.lower() == "relu":
            chain.append(torch.relu)
        elif name.lower().replace("leakyrelu", "leaky_relu") in _ELEMENTWISE:
            chain.append(module or _Call(name, node.args[1:], dict(node.kwargs)))
        elif not (isinstance(module, _SKIPPED) or name in _RESHAPES):
            raise ValueError(f"{advice}, but this model has {name}")
    return chain


class _Call:
    def __init__(self, name: str, arguments: Sequence[Any], options: dict[str, Any]) -> None:
        self.name, self.arguments, self.options = name, arguments, options

    def __call__(self, x: Tensor) -> Tensor:
        output: Tensor = getattr(functional, self.name)(x, *self.arguments, **self.options)
        return output


def through_activation(
    function: Activation, mean: Tensor, variance: Tensor
) -> tuple[Tensor, Tensor]:
    """Give the moments of a function of a Gaussian: exact for ReLU, else by quadrature."""
    sigma = variance.clamp(min=1e-30).sqrt()
    if function is torch.relu:
        z = mean / sigma
        above, density = torch.special.ndtr(z), (-z.square() / 2).exp() / math.sqrt(2 * math.pi)
        first = mean * above + sigma * density
        return first, (mean * first + variance * above - first.square()).clamp(min=0)
    weights = (_WEIGHTS / _WEIGHTS.sum()).to(mean)
    values = function(mean[..., None] + sigma[..., None] * _NODES.to(mean))
    first = values @ weights
    return first, (values - first[..., None]).square() @ weights


def through_linear(
    weights: Tensor, spreads: Tensor, mean: Tensor, variance: Tensor, bias: bool
) -> tuple[Tensor, Tensor]:
    """Apply (outputs, inputs) weights, or one such matrix a row, divided by sqrt(inputs)."""
    if bias:
        mean, variance = functional.pad(mean, (0, 1), value=1), functional.pad(variance, (0, 1))
    mean, variance, count = mean[:, None], variance[:, None], mean.shape[1]
    spread = variance @ weights.square().mT + (variance + mean.square()) @ spreads.mT
    return (mean @ weights.mT)[:, 0] / math.sqrt(count), spread[:, 0] / count
