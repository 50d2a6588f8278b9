"""Find the dropout that `train()` would switch on, by watching a pass in each mode."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.overrides import TorchFunctionMode

from bsfnum.layers.base import BaseBayesianLayer


class Kind(NamedTuple):
    mask_axes: Callable[[int], int]  # how many leading axes the mask varies along, given ndim
    alpha: bool


KINDS: dict[Any, Kind] = {
    functional.dropout: Kind(lambda ndim: ndim, False),
    torch.dropout: Kind(lambda ndim: ndim, False),
    functional.dropout1d: Kind(lambda ndim: ndim - 1, False),
    functional.dropout2d: Kind(lambda ndim: 2, False),
    functional.dropout3d: Kind(lambda ndim: 2 if ndim == 5 else 1, False),
    functional.alpha_dropout: Kind(lambda ndim: ndim, True),
    functional.feature_alpha_dropout: Kind(lambda ndim: 2, True),
}
ATTENTION = functional.scaled_dot_product_attention
RATE_POSITION = 4  # of `dropout_p` in fused attention
_ARGUMENTS = inspect.signature(functional.dropout).parameters
# What a mask written by hand is drawn with, as in stochastic depth.
_COINS = (torch.bernoulli, Tensor.bernoulli, Tensor.bernoulli_, torch.rand, torch.rand_like)


def dropout_arguments(args: Any, kwargs: Any) -> dict[str, Any]:
    return dict(zip(_ARGUMENTS, args, strict=False)) | (kwargs or {})


def has_dropout_layer(module: nn.Module) -> bool:
    return isinstance(module, _DropoutNd) and module.p > 0


def hides_dropout(module: nn.Module) -> bool:
    """Tell whether the module has dropout inside a fused call: attention, RNN or TorchScript."""
    if isinstance(module, torch.jit.ScriptModule):
        return "Dropout" in getattr(module, "original_name", "")
    if isinstance(module, nn.RNNBase):
        return module.dropout > 0 and module.num_layers > 1
    return isinstance(module, nn.MultiheadAttention) and module.dropout > 0


def has_own_code(module: nn.Module) -> bool:
    """Tell whether only a pass can show what the module draws."""
    known = type(module).__module__.startswith("torch.")
    return not (known or isinstance(module, BaseBayesianLayer))


def may_drop(module: nn.Module) -> bool:
    return has_dropout_layer(module) or hides_dropout(module) or has_own_code(module)


class Census(TorchFunctionMode):
    """The dropout calls of one pass, none of which is carried out.

    Attributes:
        calls: How many there were under each stack of modules with code of their own.
        rates: Those of fused attention, in turn.
        active: The stacks under which something is dropped.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stack: list[nn.Module] = []
        self.calls: Counter[tuple[nn.Module, ...]] = Counter()
        self.rates: list[float] = []
        self.active: set[tuple[nn.Module, ...]] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, place = kwargs or {}, tuple(self.stack)
        if func is ATTENTION:
            placed = len(args) > RATE_POSITION
            self.rates.append(args[RATE_POSITION] if placed else kwargs.get("dropout_p", 0))
        given = dropout_arguments(args, kwargs) if func in KINDS else None
        drops = func in _COINS or (given is not None and given["p"] > 0)
        if drops or func is ATTENTION:
            self.calls[place] += 1
        if drops or (func is ATTENTION and self.rates[-1]):
            self.active.add(place)
        return func(*args, **kwargs) if given is None else given["input"]

    @contextmanager
    def watching(self, module: nn.Module) -> Iterator[None]:
        def leave(*_: Any) -> None:
            self.stack.pop()

        with (
            module.register_forward_pre_hook(lambda *_: self.stack.append(module)),
            module.register_forward_hook(leave),
        ):
            yield


@torch.no_grad()
def census(model: nn.Module, run: Callable[[], Any], training: Collection[nn.Module]) -> Census:
    """Count the dropout calls of `run()`, with only these modules in train mode."""
    found, flags = Census(), {module: module.training for module in model.modules()}
    try:
        with ExitStack() as stack:
            for module in flags:
                module.training = module in training
                if not isinstance(module, torch.jit.ScriptModule):
                    stack.enter_context(found.watching(module))
            stack.enter_context(found)
            run()
    finally:
        for module, flag in flags.items():
            module.training = flag
    return found


def training_census(model: nn.Module, run: Callable[[], Any]) -> Census:
    own = {m for m in model.modules() if has_own_code(m) and not isinstance(m, _NormBase)}
    return census(model, run, own)


def switches(model: nn.Module, run: Callable[[], Any]) -> tuple[set[nn.Module], list[float]]:
    """Give the modules that skip a dropout call in eval mode, and fused attention's rates.

    No other module need leave eval mode, so whatever else `self.training` controls stays off.
    """
    switched: set[nn.Module] = set()
    if not any(map(has_own_code, model.modules())):
        return switched, []
    wanted = training_census(model, run)
    while wanted.active:
        found = census(model, run, switched).calls
        places = (wanted.calls - found) + (found - wanted.calls)
        off = ([m for m in place if has_own_code(m) and m not in switched] for place in places)
        if not (nearest := {callers[-1] for callers in off if callers}):
            break
        switched |= nearest
    return switched, wanted.rates
