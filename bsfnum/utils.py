"""Operations over a network's layers."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.dropout import _DropoutNd

from bsfnum._inputs import as_positive, require_type
from bsfnum.layers import BaseBayesianLayer, BayesianConv1d, BayesianConv2d, BayesianLinear
from bsfnum.layers.base import DEFAULT_INIT_SIGMA, Gaussian

_CONV_ARGUMENTS = ("kernel_size", "stride", "padding", "dilation", "groups")


def names_in_code(module: nn.Module) -> set[str]:
    """Give the functions and attributes that the methods of a user's own module mention."""
    own = (kind for kind in type(module).__mro__ if not kind.__module__.startswith("torch."))
    methods = (
        getattr(value, "__wrapped__", value) for kind in own for value in vars(kind).values()
    )
    return {name for f in methods if hasattr(f, "__code__") for name in f.__code__.co_names}


def has_dropout_layer(module: nn.Module) -> bool:
    return isinstance(module, _DropoutNd) and module.p > 0


def hides_dropout(module: nn.Module) -> bool:
    """Tell whether the module has dropout inside a fused call: attention, RNN or TorchScript."""
    if isinstance(module, torch.jit.ScriptModule):
        return "Dropout" in getattr(module, "original_name", "")
    if isinstance(module, nn.RNNBase):
        return module.dropout > 0 and module.num_layers > 1
    return isinstance(module, nn.MultiheadAttention) and module.dropout > 0


def calls_fused_attention(module: nn.Module) -> bool:
    """Tell whether a user's module may pass a rate to fused attention while it is training."""
    return {"scaled_dot_product_attention", "training"} <= names_in_code(module)


def enable_dropout(model: nn.Module) -> None:
    """Put every kind of dropout in train mode, in attention and RNNs too, and nothing else.

    Calls to `F.dropout` in your own `forward` follow that module's flag, which is left alone;
    `Ensemble.from_stochastic` does reach them.
    """
    require_type(model, nn.Module, "model")
    modules = list(model.modules())
    if not any(
        has_dropout_layer(m) or hides_dropout(m) or calls_fused_attention(m) for m in modules
    ):
        raise ValueError("model has no dropout layer with p > 0, so its predictions would not vary")
    for module in modules:
        # In eval mode, a transformer layer takes a fast path that skips its dropout layers.
        switched = isinstance(module, _DropoutNd | nn.TransformerEncoderLayer)
        if switched or hides_dropout(module) or calls_fused_attention(module):
            module.training = True


def bayesian_weights(model: nn.Module) -> list[tuple[Gaussian, float]]:
    """List each tensor of Bayesian weights with its prior, counting tied ones once."""
    require_type(model, nn.Module, "model")
    layers = (module for module in model.modules() if isinstance(module, BaseBayesianLayer))
    found = {id(g.mu): (g, layer.prior_sigma) for layer in layers for g in layer.gaussians()}
    if not found:
        raise ValueError("model has no Bayesian layer; use bsfnum.layers, or to_bayesian(model)")
    return list(found.values())


def get_total_kl(model: nn.Module) -> Tensor:
    """Sum the KL divergence from the prior over all Bayesian weights that are not pruned."""
    return torch.stack([each.kl_divergence(prior) for each, prior in bayesian_weights(model)]).sum()


@torch.no_grad()
def prune_model(model: nn.Module, threshold: float = 0.83) -> float:
    """Zero for good the Bayesian weights and biases whose |mean| / sigma is below `threshold`.

    Returns the fraction of them that is now pruned, earlier pruning included.
    """
    threshold = as_positive(threshold, "threshold", allow_zero=True)
    gaussians = [each for each, _ in bayesian_weights(model)]
    noisy = {id(each.mu): each.mu.abs() < threshold * each.sigma() for each in gaussians}
    for layer in model.modules():
        for mu, _, kept in layer.gaussians() if isinstance(layer, BaseBayesianLayer) else ():
            kept &= ~noisy[id(mu)]
            mu.masked_fill_(~kept, 0)
    return sum(int((~g.kept).sum()) for g in gaussians) / sum(g.kept.numel() for g in gaussians)


def to_bayesian(
    model: nn.Module, *, prior_sigma: float = 1.0, init_sigma: float = DEFAULT_INIT_SIGMA
) -> nn.Module:
    """Copy a network, with each `Linear`, `Conv1d` and `Conv2d` made Bayesian around its weights.

    In eval mode the copy predicts as the original does. Shared layers and tied weights stay so.
    Subclasses of those layers, and the projections inside torch's attention, stay as they are.
    """
    require_type(model, nn.Module, "model")
    root = nn.ModuleList([copy.deepcopy(model)])
    options: dict[str, Any] = {
        "device": "meta",
        "prior_sigma": prior_sigma,
        "init_sigma": init_sigma,
    }
    converted: dict[nn.Module, BaseBayesianLayer] = {}
    scales: dict[int, Tensor] = {}
    for path, plain in list(root.named_modules(remove_duplicate=False)):
        if plain not in converted:
            layer: BaseBayesianLayer
            if type(plain) is nn.Linear:
                layer = BayesianLinear(plain.in_features, plain.out_features, **options)
            elif type(plain) is nn.Conv1d or type(plain) is nn.Conv2d:
                kind: Any = BayesianConv1d if type(plain) is nn.Conv1d else BayesianConv2d
                sizes = [
                    getattr(plain, name)
                    for name in ("in_channels", "out_channels", *_CONV_ARGUMENTS)
                ]
                layer = kind(*sizes, **options | {"padding_mode": plain.padding_mode})
            else:
                continue
            if plain._forward_hooks or plain._forward_pre_hooks:
                raise ValueError(f"layer {path[2:]!r} has hooks, which it would lose; remove them")
            layer._adopt(plain)
            for prefix, (mu, rho, _) in zip("wb", layer.gaussians(), strict=False):
                setattr(layer, f"{prefix}_rho", scales.setdefault(id(mu), rho))
            converted[plain] = layer.train(plain.training)
        parent, _, name = path.rpartition(".")
        setattr(root.get_submodule(parent), name, converted[plain])
    if not converted:
        raise ValueError("model has no Linear, Conv1d or Conv2d layer to convert")
    return root[0]
