"""Turn what users pass into checked tensors, with errors that name the cause."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bsfnum._support.arrays import as_array
from bsfnum._support.checks import as_count


def as_floats(data: object, name: str, *, copy: bool = False) -> Tensor:
    """Give `data` as a float32 or float64 tensor. Only float32 and narrower input stays float32.

    A tensor keeps its autograd link and is never copied; `copy` detaches other data from its
    owner's later edits.
    """
    if isinstance(data, (list, tuple)) and data and all(isinstance(x, Tensor) for x in data):
        if len({row.shape for row in data}) > 1:
            raise ValueError(f"{name} has rows of different shapes; give them all one shape")
        data = torch.stack(list(data))
    if not isinstance(data, Tensor):
        array = as_array(data, name)
        shareable = array.flags.writeable and array.flags.aligned
        shareable &= all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
        return torch.from_numpy(array if shareable and not copy else array.copy())
    if data.is_complex() or data.layout != torch.strided:
        raise TypeError(f"{name} must be dense and real, not a {data.layout} {data.dtype} tensor")
    if data.dtype in (torch.float32, torch.float64):
        return data
    return data.float() if data.is_floating_point() else data.double()


def as_rows(data: object, name: str, *, copy: bool = False) -> Tensor:
    """Give `data` as (rows, columns), where 1-D data is one column."""
    rows = as_floats(data, name, copy=copy)
    if rows.ndim == 1:
        rows = rows[:, None]
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise ValueError(f"{name} must have shape (rows, columns), not {tuple(rows.shape)}")
    return rows


def as_integers(data: object, name: str) -> Tensor:
    """Give `data` as an int64 tensor, accepting whole floats as spreadsheets store them."""
    if not isinstance(data, Tensor):
        array = np.asarray(data)
        exact = array.dtype.kind in "biu"
        data = (
            torch.from_numpy(array.astype(bool if array.dtype == bool else np.int64))
            if exact
            else as_floats(data, name)
        )
    if data.dtype == torch.bool or data.is_complex():
        raise TypeError(f"{name} must hold integers, not {data.dtype}")
    if data.is_floating_point():
        whole = (data == data.round()) & (data.abs() <= 2**53)
        if not whole.all():
            row = first_row(~whole.reshape(-1))
            raise ValueError(f"{name} row {row} is {data.reshape(-1)[row].item()}, not an integer")
    result: Tensor = data.long()
    return result


def first_row(flags: Tensor) -> int:
    """Find the first row with any flag set."""
    return int(flags.reshape(len(flags), -1).any(dim=1).byte().argmax())


def require_finite(data: Tensor, name: str) -> float:
    """Refuse NaN and infinity, and give the largest magnitude."""
    if data.numel() == 0:
        return 0.0
    low, high = torch.aminmax(data.detach())
    largest = max(abs(low.item()), abs(high.item()))
    if not math.isfinite(largest):
        row = first_row(~data.isfinite())
        raise ValueError(f"{name} row {row} holds NaN or infinity; correct or drop that row")
    return float(largest)


def local_generator(seed: int | None) -> torch.Generator:
    """Make a generator that leaves the global one alone. With no seed it starts afresh."""
    generator = torch.Generator()
    if seed is None:
        generator.seed()
    else:
        generator.manual_seed(as_count(seed, "seed", minimum=0) % 2**64)
    return generator


def next_seed(seed: int | None) -> int:
    """Derive another seed from one, or draw a fresh one."""
    return int(torch.randint(2**62, (), generator=local_generator(seed), device="cpu"))


def to_numpy(data: Tensor) -> NDArray[Any]:
    return data.numpy(force=True)
