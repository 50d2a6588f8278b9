"""Watch a forward pass on two equal rows, and on three, to learn what a network draws."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import torch.utils.checkpoint
from torch import Tensor
from torch.overrides import TorchFunctionMode

from bsfnum.core.batch import Inputs, take

Shape = tuple[int, ...]
# Gives the noise of a stream, for a tensor: 2i + 1 is dropout call i, and 2j is parameter j.
Noise = Callable[[int, Tensor], Tensor]


class Layout(NamedTuple):
    """Where the rows lie in a tensor that gets noise."""

    shape: Shape  # of the noise that all rows share
    axis: int | None = None  # None if the tensor does not depend on the rows
    interleaved: bool = False  # if each row has several entries there: are rows innermost?

    def shared_shape(self, shape: Shape, rows: int) -> Shape | None:
        """Give the shape of the noise that the rows of this tensor can share, if they can."""
        if self.axis is None:
            return shape
        if len(shape) != len(self.shape) or shape[self.axis] != rows * self.shape[self.axis]:
            return None
        return (*shape[: self.axis], self.shape[self.axis], *shape[self.axis + 1 :])

    def spread(self, noise: Tensor, rows: int) -> Tensor:
        if self.axis is None or self.shape[self.axis] == 1:
            return noise
        if self.interleaved:
            return noise.repeat_interleave(rows, dim=self.axis)
        return noise.tile((rows,) + (1,) * (noise.ndim - self.axis - 1))


@dataclass
class Findings:
    """What the passes showed. A stream has no layout if rows cannot share its noise."""

    layouts: dict[int, Layout] = field(default_factory=dict)
    streams: set[int] = field(default_factory=set)
    shareable: bool = True
    checkpointed: bool = False  # a draw is made again in the backward pass
    common_values: int = 1  # the widest activation of one row before the first draw
    member_values: int = 1  # and after it


class _Widths(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.sizes: list[int] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor):
            self.sizes.append(result.numel())
        return result


def _layout(few: Tensor, more: Tensor) -> Layout | None:
    if few.shape == more.shape:
        return Layout(few.shape)
    axes = [k for k, (a, b) in enumerate(zip(few.shape, more.shape, strict=False)) if a != b]
    axis = axes[0] if few.ndim == more.ndim and len(axes) == 1 else None
    if axis is None or 3 * few.shape[axis] != 2 * more.shape[axis]:
        return None
    first, second = few.chunk(2, dim=axis)
    apart = (first - second).abs().sum()
    adjacent = few.unflatten(axis, (-1, 2)).diff(dim=axis + 1).abs().sum()
    return Layout(first.shape, axis, bool(adjacent < apart))


@torch.no_grad()
def probe(run: Callable[[Inputs, Noise], Tensor], row: Inputs) -> Findings:
    """`run(inputs, noise)` is one forward pass, and `row` a batch of one."""
    found = Findings()

    def watch(rows: int) -> tuple[dict[int, Tensor], list[int], int]:
        seen: dict[int, Tensor] = {}
        starts = []

        def noise(stream: int, like: Tensor) -> Tensor:
            starts.append(len(widths.sizes))
            seen[stream] = like.clone()
            files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
            found.checkpointed |= torch.utils.checkpoint.__file__ in files
            return torch.full((), float(stream % 2))  # keep every unit, and use the mean weights

        with _Widths() as widths:
            run(take(row, [0] * rows), noise)
        return seen, widths.sizes, min(starts, default=0)

    (few, small, start), (more, large, _) = watch(2), watch(3)
    found.streams = set(few)
    if few.keys() == more.keys():
        layouts = {stream: _layout(few[stream], more[stream]) for stream in few}
        found.layouts = {stream: layout for stream, layout in layouts.items() if layout}
    found.shareable = len(found.layouts) == len(more)
    growth = [b - a for a, b in zip(small, large, strict=False)]
    found.common_values, found.member_values = max([1, *growth[:start]]), max([1, *growth[start:]])
    return found
