"""Take over every dropout call of a forward pass, layers and functional calls alike."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from bsfnum.layers.linear import linear_in_place

_ALPHA = 1.7580993408473766  # minus SELU's lower limit: what alpha dropout drops to


class _Kind(NamedTuple):
    mask_axes: Callable[[int], int]  # how many leading axes the mask varies along, given ndim
    alpha: bool


_KINDS: dict[Any, _Kind] = {
    functional.dropout: _Kind(lambda ndim: ndim, False),
    torch.dropout: _Kind(lambda ndim: ndim, False),
    functional.dropout1d: _Kind(lambda ndim: ndim - 1, False),
    functional.dropout2d: _Kind(lambda ndim: 2, False),
    functional.dropout3d: _Kind(lambda ndim: 2 if ndim == 5 else 1, False),
    functional.alpha_dropout: _Kind(lambda ndim: ndim, True),
    functional.feature_alpha_dropout: _Kind(lambda ndim: 2, True),
}
_RATE_POSITION = 4  # of `dropout_p` in fused attention
_ARGUMENTS = inspect.signature(functional.dropout).parameters


class SharedDropout(TorchFunctionMode):
    """Makes each dropout call active, dropping where `uniform(call, like)` is below its rate.

    `rates` replaces the dropout rate of each call to fused attention, in turn.
    Torch's transformer layers also leave their dropout-free fast path while any mode is on.
    """

    def __init__(self, uniform: Callable[[int, Tensor], Tensor], rates: Sequence[float]) -> None:
        super().__init__()
        self.uniform, self.rates, self.calls = uniform, iter(rates), 0

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        func = linear_in_place if func is functional.linear else func
        if func is functional.scaled_dot_product_attention and (rate := next(self.rates, 0)):
            if len(args) > _RATE_POSITION:
                args = (*args[:_RATE_POSITION], rate, *args[_RATE_POSITION + 1 :])
            else:
                kwargs = {**(kwargs or {}), "dropout_p": rate}
        kind = _KINDS.get(func)
        if kind is None:
            return func(*args, **kwargs or {})
        given = dict(zip(_ARGUMENTS, args, strict=False)) | (kwargs or {})
        data, p = given["input"], float(given["p"])
        if not 0 <= p <= 1:
            raise ValueError(f"a dropout rate must be between 0 and 1, not {p}")
        if p == 0:
            return data
        axes = kind.mask_axes(data.ndim)
        like = data[(slice(None),) * axes + (slice(1),) * (data.ndim - axes)]
        keep = (self.uniform(self.calls, like) >= p).to(data)
        self.calls += 1
        gain = (
            0.0
            if p == 1
            else ((1 - p) * (1 + p * _ALPHA**2)) ** -0.5
            if kind.alpha
            else 1 / (1 - p)
        )
        result = data * (keep * gain)
        if kind.alpha:  # Klambauer et al. 2017: this shift and gain keep the mean and variance
            result = result + (keep - 1 + p) * (_ALPHA * gain)
        return data.copy_(result) if given.get("inplace") else result


@torch.no_grad()
def attention_rates(model: nn.Module, callers: Sequence[nn.Module], x: Tensor) -> list[float]:
    """Read the rates that fused attention gets while `callers`, now in eval mode, are training."""
    rates = []

    class Reader(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            if func is functional.scaled_dot_product_attention:
                rates.append(
                    args[_RATE_POSITION]
                    if len(args) > _RATE_POSITION
                    else kwargs.get("dropout_p", 0)
                )
            return func(*args, **kwargs)

    try:
        for module in callers:
            module.training = True
        with Reader():
            model(x)
    finally:
        for module in callers:
            module.training = False
    return rates
