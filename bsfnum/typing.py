"""Names for the kinds of data that public calls take."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy.typing
from torch import Tensor


class SupportsArray(Protocol):
    """Anything that NumPy can read, such as its own arrays, DataFrames and Series."""

    def __array__(self) -> numpy.typing.NDArray[Any]: ...


ArrayLike = Tensor | SupportsArray | Sequence[Any] | float
"""Numbers as a tensor, a NumPy array, a DataFrame, a Series, nested lists, or one number."""

CellLike = int | str | Sequence[Any] | numpy.integer[Any] | numpy.typing.NDArray[Any] | Tensor
"""A cell or face of a `BezierSpace`: its ID, or its vertex labels."""

MultiIndex = Iterable[int | Iterable[int]]
"""The exponents of a control point: flat, like (2, 1, 0), or one tuple for each factor."""
