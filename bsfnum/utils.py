"""Operations over a network's layers."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.dropout import _DropoutNd
from torch.utils._pytree import tree_map_only
from torch.utils.hooks import RemovableHandle

from bsfnum._support.checks import as_positive, require_type
from bsfnum.layers import BaseBayesianLayer, BayesianConv1d, BayesianConv2d, BayesianLinear
from bsfnum.layers.base import DEFAULT_INIT_SIGMA, Gaussian
from bsfnum.layers.switches import has_own_code, hides_dropout, may_drop, switches, training_census

_NO_DROPOUT = "model has no dropout with p > 0, so its predictions would not vary"
_CONV_ARGUMENTS = ("kernel_size", "stride", "padding", "dilation", "groups")


class _Completion:
    """A hook for one call, whose inputs show which of the model's own modules drop anything."""

    handle: RemovableHandle

    def __init__(self, enabled: list[nn.Module]) -> None:
        self.enabled = enabled

    def __call__(self, model: nn.Module, args: Any, kwargs: Any) -> None:
        def run() -> None:
            given, named = tree_map_only(Tensor, Tensor.clone, (args, kwargs))
            model(*given, **named)

        self.handle.remove()
        if not all(module.training for module in self.enabled):  # eval() has undone it
            return
        places = training_census(model, run).active
        if not (places or any(map(hides_dropout, self.enabled))):
            raise ValueError(_NO_DROPOUT)
        callers = {place[-1] for place in places if place and has_own_code(place[-1])}
        for module in callers | switches(model, run)[0]:
            module.training = True


def enable_dropout(model: nn.Module) -> None:
    """Put all dropout in `model` in train mode, in attention and RNNs too, and nothing else.

    A module whose own `forward` calls a dropout function is found, and put in train mode, at the
    model's next call.

    Examples:
        >>> from torch import nn
        >>> from bsfnum.utils import enable_dropout
        >>> model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.5)).eval()
        >>> enable_dropout(model)
        >>> [layer.training for layer in model]
        [False, True]
    """
    require_type(model, nn.Module, "model")
    modules = list(model.modules())
    if not any(map(may_drop, modules)):
        raise ValueError(_NO_DROPOUT)
    # In eval mode, a transformer layer takes a fast path that skips its dropout layers.
    kinds = _DropoutNd | nn.TransformerEncoderLayer
    enabled = [module for module in modules if isinstance(module, kinds) or hides_dropout(module)]
    for module in enabled:
        module.training = True
    if any(map(has_own_code, modules)):
        hook = _Completion(enabled)
        hook.handle = model.register_forward_pre_hook(hook, with_kwargs=True)


def bayesian_weights(model: nn.Module) -> list[tuple[Gaussian, float]]:
    """List each tensor of Bayesian weights with its prior, counting tied ones once."""
    require_type(model, nn.Module, "model")
    layers = (module for module in model.modules() if isinstance(module, BaseBayesianLayer))
    found = {id(g.mu): (g, layer.prior_sigma) for layer in layers for g in layer.gaussians()}
    if not found:
        raise ValueError("model has no Bayesian layer; use bsfnum.layers, or to_bayesian(model)")
    return list(found.values())


def get_total_kl(model: nn.Module) -> Tensor:
    """Sum the KL divergence from the prior over the unpruned Bayesian weights of `model`.

    The result is a scalar tensor with gradients. Tied weights count once.

    Examples:
        >>> from bsfnum.layers import BayesianLinear
        >>> from bsfnum.utils import get_total_kl
        >>> get_total_kl(BayesianLinear(4, 2)).shape
        torch.Size([])
    """
    return torch.stack([each.kl_divergence(prior) for each, prior in bayesian_weights(model)]).sum()


@torch.no_grad()
def prune_model(model: nn.Module, threshold: float = 0.83) -> float:
    """Zero for good the Bayesian weights and biases whose |mean| / sigma is below `threshold`.

    `model` is changed in place. Returns the fraction that is now pruned, earlier pruning included.

    Examples:
        >>> import torch
        >>> from bsfnum.layers import BayesianLinear
        >>> from bsfnum.utils import prune_model
        >>> layer = BayesianLinear(4, 1, bias=False, init_sigma=0.1)
        >>> layer.w_mu.data = torch.tensor([[1.0, 0.01, -0.5, 0.3]])
        >>> prune_model(layer)
        0.25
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

    Args:
        model: The network, whose weights become the means. It is left as it is.
        prior_sigma: The standard deviation of the zero-mean prior on each weight.
        init_sigma: The standard deviation with which each weight starts.

    Examples:
        >>> from torch import nn
        >>> from bsfnum.utils import to_bayesian
        >>> model = to_bayesian(nn.Sequential(nn.Linear(4, 8), nn.ReLU()))
        >>> [type(layer).__name__ for layer in model]
        ['BayesianLinear', 'ReLU']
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
