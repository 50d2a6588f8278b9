"""Take over every dropout call of a forward pass, layers and functional calls alike."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from bsfnum.layers.linear import linear_in_place
from bsfnum.layers.switches import ATTENTION, KINDS, RATE_POSITION, dropout_arguments

_ALPHA = 1.7580993408473766  # minus SELU's lower limit: what alpha dropout drops to


class SharedDropout(TorchFunctionMode):
    """Makes each dropout call active, dropping where `uniform(call, like)` is below its rate.

    `rates` replaces the dropout rate of each call to fused attention, in turn.
    With `channels_last`, convolutions give that memory order, in which a CPU is faster.
    Torch's transformer layers also leave their dropout-free fast path while any mode is on.
    """

    def __init__(
        self,
        uniform: Callable[[int, Tensor], Tensor],
        rates: Sequence[float],
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.uniform, self.rates, self.calls = uniform, iter(rates), 0
        self.channels_last = channels_last

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        func = linear_in_place if func is functional.linear else func
        if func is functional.conv2d and self.channels_last and len(args) > 1:
            weight = args[1].permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
            args = (args[0], weight, *args[2:])
        if func is ATTENTION and (rate := next(self.rates, 0)):
            if len(args) > RATE_POSITION:
                args = (*args[:RATE_POSITION], rate, *args[RATE_POSITION + 1 :])
            else:
                kwargs = {**(kwargs or {}), "dropout_p": rate}
        kind = KINDS.get(func)
        if kind is None:
            return func(*args, **kwargs or {})
        given = dropout_arguments(args, kwargs)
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
