"""The columns of tables: their names, anywhere in a tree of inputs, and their units."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

ATTRIBUTE = "fitted_columns"  # of a network that a method has drawn
_LARGEST_SCORE = 3.0  # of a training row; a column that is nearly always the same is not blown up


def column_names(x: Any) -> list[list[str]]:
    """List the columns of each DataFrame whose columns have names."""
    if isinstance(x, Mapping | tuple):
        parts = x.values() if isinstance(x, Mapping) else x
        return [names for part in parts for names in column_names(part)]
    names = [*getattr(x, "columns", ())]
    return [names] if names and all(isinstance(each, str) for each in names) else []


def in_order(x: Any, fitted: Sequence[list[str]], name: str = "X") -> Any:
    """Give each DataFrame the columns of the fitted one that it is most like."""
    if not fitted:
        return x
    if isinstance(x, Mapping):
        return {key: in_order(part, fitted, name) for key, part in x.items()}
    if isinstance(x, tuple):
        return tuple(in_order(part, fitted, name) for part in x)
    if not hasattr(x, "columns") or [*x.columns] in fitted:
        return x
    own = {*x.columns}
    wanted = max(fitted, key=lambda names: (own >= {*names}, len(own & {*names})))
    if missing := [each for each in wanted if each not in own]:
        raise ValueError(f"{name} lacks the column {missing[0]!r}, which the fit had")
    return x[wanted]


class ColumnMoments:
    """The running moments and extremes of a table's columns, in float64."""

    def __init__(self) -> None:
        self.rows = 0

    def add(self, part: Tensor) -> None:
        values = part.detach().cpu().double()
        if not self.rows:
            self.origin = self.low = self.high = values[0]
            self.total = self.squares = torch.zeros_like(self.origin)
        offsets = values - self.origin
        self.rows += len(values)
        self.total, self.squares = (
            self.total + offsets.sum(0),
            self.squares + offsets.square().sum(0),
        )
        self.low, self.high = self.low.minimum(values.amin(0)), self.high.maximum(values.amax(0))

    def units(self) -> Tensor:
        """Give the (2, columns) center and scale. A constant column takes the largest scale."""
        shift = self.total / self.rows
        center, deviation = self.origin + shift, (self.squares / self.rows - shift**2).relu().sqrt()
        scale = deviation.maximum((self.high - center).maximum(center - self.low) / _LARGEST_SCORE)
        return torch.stack([center, scale.where(self.high > self.low, scale.max().item() or 1.0)])
