"""Output scalers, for outputs in different units.

Each is a shift and a positive scale for each output. Scaling a Bézier model's control points
therefore scales its predictions in the same way, and the inverse is exact but for rounding.
"""

import abc
import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from bsfnum._support.arrays import Floats
from bsfnum._support.tensors import as_floats, as_rows, require_finite, to_numpy
from bsfnum.typing import ArrayLike

_ROUNDING = 2e-15  # an output that varies by less, relatively, is constant


def _quantiles_without_each(values: Floats, q: float) -> tuple[Floats, Floats]:
    """Give quantiles q and 1 - q without each row: removing one shifts those above it down."""
    ordered, ranks = np.sort(values, axis=0), values.argsort(axis=0).argsort(axis=0)

    def quantile(position: float) -> Floats:
        below, above = (
            np.where(ranks <= k, ordered[k + 1], ordered[k])
            for k in (math.floor(position), math.ceil(position))
        )
        return np.asarray(below + (above - below) * (position % 1))

    return quantile(q * (len(values) - 2)), quantile((1 - q) * (len(values) - 2))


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

    def _measure_without_each(self, values: Floats) -> tuple[Floats, Floats]:
        """Give (rows, columns) centers and scales, each without its own row."""
        pairs = [self._measure(np.delete(values, row, axis=0)) for row in range(len(values))]
        return np.array([center for center, _ in pairs]), np.array([scale for _, scale in pairs])

    def measure(self, values: Floats, *, without_each: bool = False) -> tuple[Floats, Floats]:
        """Give the center and scale that `fit` would store, or one pair for each row left out."""
        values = np.asfortranarray(values)  # NumPy reduces long runs ten times as fast
        # A power of two keeps squares within range and changes no digit.
        unit = np.ldexp(1.0, np.frexp(np.abs(values).max(axis=0))[1] - 1)
        values = values / unit
        if without_each:
            center, scale = self._measure_without_each(values)
            low, high = _quantiles_without_each(values, 0)
        else:
            (center, scale), low, high = (
                self._measure(values),
                values.min(axis=0),
                values.max(axis=0),
            )
        varies = high - low > _ROUNDING * np.maximum(high, -low)
        scale = np.where(scale > _ROUNDING * np.abs(center), scale, high - low)
        return np.where(varies, center, low) * unit, np.where(varies, scale * unit, 1.0)

    def fit(self, values: ArrayLike) -> Self:
        """Measure (rows, outputs) `values`, and return this scaler. 1-D values are one output."""
        rows = as_rows(values, "values")
        require_finite(rows, "values")
        if not len(rows):
            raise ValueError("values has no rows, so there is nothing to measure")
        self.center, self.scale = map(torch.from_numpy, self.measure(to_numpy(rows.double())))
        return self

    def _align(self, values: ArrayLike) -> tuple[Tensor, Tensor, Tensor]:
        if self.center is None or self.scale is None:
            raise RuntimeError(f"this {type(self).__name__} is not fitted; call fit(values) first")
        data = as_floats(values, "values")
        if (data.shape[-1] if data.ndim > 1 else 1) != len(self.center):
            raise ValueError(
                f"values has shape {tuple(data.shape)}, but the scaler was fitted to "
                f"{len(self.center)} output(s); give one column for each"
            )
        return data, self.center.to(data.device), self.scale.to(data.device)

    def transform(self, values: ArrayLike) -> Tensor:
        """Scale `values` of shape (..., outputs), keeping their shape, dtype and autograd link."""
        data, center, scale = self._align(values)
        return ((data - center) / scale).to(data.dtype)

    def inverse_transform(self, values: ArrayLike) -> Tensor:
        """Return scaled `values`, such as predictions, to the original units."""
        data, center, scale = self._align(values)
        return (data * scale + center).to(data.dtype)

    def fit_transform(self, values: ArrayLike) -> Tensor:
        """Measure (rows, outputs) `values`, and give them scaled."""
        return self.fit(values).transform(values)


class StdScaler(Scaler):
    """Gives each output mean zero and population variance one.

    Examples:
        >>> from bsfnum.preprocessing import StdScaler
        >>> scaler = StdScaler().fit([[1, 100], [3, 300]])
        >>> scaler.transform([[3, 200]]).tolist()
        [[1.0, 0.0]]
        >>> scaler.inverse_transform([[0, 1]]).tolist()
        [[2.0, 300.0]]
    """

    def _measure(self, values: Floats) -> tuple[Floats, Floats]:
        return values.mean(axis=0), values.std(axis=0)

    def _measure_without_each(self, values: Floats) -> tuple[Floats, Floats]:
        rest, offsets = len(values) - 1, values - values.mean(axis=0)
        total = np.square(offsets).sum(axis=0)
        squares = total - np.square(offsets) * len(values) / rest
        center = values.mean(axis=0) - offsets / rest
        scale = np.sqrt(np.maximum(squares, 0) / rest)
        # The subtraction cancels for a row that holds nearly all of a column's variance.
        for row, column in np.argwhere(squares < total / 100):
            others = np.delete(values[:, column], row)
            center[row, column], scale[row, column] = others.mean(), others.std()
        return center, scale


class QuantileScaler(Scaler):
    """Maps quantiles `q` and 1 - q to 0 and 1, so outliers do not set the scale.

    Nothing is clipped. Where those quantiles coincide, the whole range is the scale.

    Examples:
        >>> from bsfnum.preprocessing import QuantileScaler
        >>> QuantileScaler(q=0.25).fit_transform([0, 1, 2, 3, 101]).tolist()
        [-0.5, 0.0, 0.5, 1.0, 50.0]
    """

    def __init__(self, q: float = 0.05) -> None:
        if not 0 <= q < 0.5:
            raise ValueError(f"q must be at least 0 and below 0.5, not {q}")
        self.q = q

    def _measure(self, values: Floats) -> tuple[Floats, Floats]:
        low, high = np.quantile(values, [self.q, 1 - self.q], axis=0)
        return low, high - low

    def _measure_without_each(self, values: Floats) -> tuple[Floats, Floats]:
        low, high = _quantiles_without_each(values, self.q)
        return low, high - low


class MinMaxScaler(QuantileScaler):
    """Maps each output's least value to 0 and its greatest to 1.

    Examples:
        >>> from bsfnum.preprocessing import MinMaxScaler
        >>> MinMaxScaler().fit_transform([10, 15, 30]).tolist()
        [0.0, 0.25, 1.0]
    """

    def __init__(self) -> None:
        super().__init__(q=0)
