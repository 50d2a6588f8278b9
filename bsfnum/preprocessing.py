"""Output scalers, for outputs in different units.

Each is a shift and a positive scale for each output. Scaling a Bézier model's control points
therefore scales its predictions in the same way, and the inverse is exact but for rounding.
"""

import abc
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from bsfnum._inputs import as_floats, as_rows, require_finite, to_numpy
from bsfnum._kernels.runtime import Floats


class Scaler(abc.ABC):
    """Maps values to `(values - center) / scale`. A constant output gets a scale of one.

    Attributes:
        center: (outputs,) float64, or None before `fit`.
        scale: Likewise.
    """

    center: Tensor | None = None
    scale: Tensor | None = None

    @abc.abstractmethod
    def _measure(self, values: Floats) -> tuple[Floats, Floats]:
        """Give each column's center and scale."""

    def fit(self, values: Any) -> Self:
        """Measure (rows, outputs) values. 1-D values are one output."""
        rows = as_rows(values, "values")
        require_finite(rows, "values")
        if not len(rows):
            raise ValueError("values has no rows, so there is nothing to measure")
        array = to_numpy(rows.double())
        # A power of two keeps squares within range and changes no digit.
        unit = np.ldexp(1.0, np.frexp(np.abs(array).max(axis=0))[1] - 1)
        center, scale = self._measure(array / unit)
        span = np.ptp(array / unit, axis=0)
        scale = np.where(scale > 0, scale, span) * unit
        self.center = torch.from_numpy(np.where(span > 0, center * unit, array[0]))
        self.scale = torch.from_numpy(np.where(span > 0, scale, 1.0))
        return self

    def _align(self, values: Any) -> tuple[Tensor, Tensor, Tensor]:
        if self.center is None or self.scale is None:
            raise RuntimeError(f"this {type(self).__name__} is not fitted; call fit(values) first")
        data = as_floats(values, "values")
        if (data.shape[-1] if data.ndim > 1 else 1) != len(self.center):
            raise ValueError(
                f"values has shape {tuple(data.shape)}, but the scaler was fitted to "
                f"{len(self.center)} output(s); give one column for each"
            )
        return data, self.center.to(data.device), self.scale.to(data.device)

    def transform(self, values: Any) -> Tensor:
        """Scale values of shape (..., outputs), keeping their shape, dtype and autograd link."""
        data, center, scale = self._align(values)
        return ((data - center) / scale).to(data.dtype)

    def inverse_transform(self, values: Any) -> Tensor:
        """Return scaled values, such as predictions, to the original units."""
        data, center, scale = self._align(values)
        return (data * scale + center).to(data.dtype)

    def fit_transform(self, values: Any) -> Tensor:
        return self.fit(values).transform(values)


class StdScaler(Scaler):
    """Gives each output mean zero and population variance one."""

    def _measure(self, values: Floats) -> tuple[Floats, Floats]:
        return values.mean(axis=0), values.std(axis=0)


class MinMaxScaler(Scaler):
    """Maps each output's least value to 0 and its greatest to 1."""

    def _measure(self, values: Floats) -> tuple[Floats, Floats]:
        return values.min(axis=0), np.ptp(values, axis=0)


class QuantileScaler(Scaler):
    """Maps quantiles q and 1 - q to 0 and 1, so outliers do not set the scale. Nothing is clipped.

    Where those quantiles coincide, the whole range is the scale.
    """

    def __init__(self, q: float = 0.05) -> None:
        if not 0 <= q < 0.5:
            raise ValueError(f"q must be at least 0 and below 0.5, not {q}")
        self.q = q

    def _measure(self, values: Floats) -> tuple[Floats, Floats]:
        low, high = np.quantile(values, [self.q, 1 - self.q], axis=0)
        return low, high - low
