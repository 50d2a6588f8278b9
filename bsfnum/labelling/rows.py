"""Row numbers, as they are handed out and as they come back."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from bsfnum._support.tensors import as_integers
from bsfnum.typing import ArrayLike

if TYPE_CHECKING:
    import pandas as pd


class Rows(Tensor):
    """Row numbers. NumPy would read a plain tensor of one row as a scalar, and drop an axis."""

    __torch_function__: Any = torch._C._disabled_torch_function_impl

    def __index__(self) -> int:
        raise TypeError("these are several rows; take one of them, or call tolist()")


def row_tensor(rows: list[int]) -> Tensor:
    return torch.tensor(rows, dtype=torch.int64, device="cpu")


def positions(rows: ArrayLike, size: int, index: "pd.Index | None") -> list[int]:
    """Check the user's rows of a pool, which has an `index` if it is a DataFrame."""
    numbers = as_integers(rows, "rows").reshape(-1).tolist()
    named = hasattr(rows, "get_indexer")  # a pandas Index
    if named and index is not None and index.get_indexer_for(rows).tolist() != numbers:
        raise ValueError("rows must be positions, not an index; pass pool.index.get_indexer(rows)")
    if outside := [row for row in numbers if not 0 <= row < size]:
        raise ValueError(f"row {outside[0]} is outside the pool, whose rows are 0 to {size - 1}")
    return numbers
