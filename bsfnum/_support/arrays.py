"""Names for plain arrays, and the reading of one from what users pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def as_array(data: Any, name: str) -> NDArray[Any]:
    """Give `data` as a float32 or float64 array. Only float32 and narrower input stays float32."""
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    try:
        # NumPy takes ten times as long to ask a table for its values.
        array = np.asarray(data.to_numpy() if hasattr(type(data), "iloc") else data)
    except ValueError:
        raise ValueError(_describe_bad_row(data, name)) from None
    except RuntimeError:
        raise TypeError(
            f"{name} nests tensors that need gradients; join them with torch.stack"
        ) from None
    if array.dtype.kind in "cmMV" or (array.ndim == 0 and array.dtype.kind not in "biuf"):
        kind = array.dtype if array.ndim else type(data).__name__
        raise TypeError(f"{name} must be an array of real numbers, not {kind}")
    narrow = array.dtype.kind == "f" and array.itemsize <= 4 and not isinstance(data, list | tuple)
    try:
        return array.astype(np.float32 if narrow else np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(_describe_bad_row(array.tolist(), name)) from None


def _describe_bad_row(rows: Sequence[object], name: str) -> str:
    shapes = []
    for index, row in enumerate(rows):
        try:
            shapes.append(np.asarray(row, np.float64).shape)
        except (TypeError, ValueError, OverflowError):
            return f"{name} row {index} is not all numbers ({row!r:.80}); correct or drop that row"
        if shapes[-1] != shapes[0]:
            return (
                f"{name} row {index} has shape {shapes[-1]} but row 0 has {shapes[0]}; "
                "give every row the same width"
            )
    return f"{name} must be a rectangular array of numbers"
