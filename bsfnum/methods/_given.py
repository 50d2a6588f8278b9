"""Read the arguments of `fit`: arrays, DataFrames, loaders and lists of batches."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset

from bsfnum._support.checks import as_count
from bsfnum._support.tensors import as_floats
from bsfnum.core import batch
from bsfnum.core.batch import Inputs, is_array, is_tree
from bsfnum.core.columns import column_names, in_order
from bsfnum.core.loading import holds_tensors, labelled
from bsfnum.methods._classes import Class, as_classes, classes_of, numbered
from bsfnum.methods._data import Batch, Batches, slicer
from bsfnum.points import Points

_WORKER_OPTIONS = ("num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn")


@dataclass
class Given:
    """The data of one fit. Each pair of names is for errors about its inputs and its targets."""

    train: Batches
    validation: Batches | None
    names: tuple[str, str]
    validation_names: tuple[str, str]
    columns: list[list[str]] = field(default_factory=list)
    classes: list[Class] | None = None


def ask_for_task() -> ValueError:
    return ValueError(
        "the targets look like class labels; pass task='classification', or task='regression' if "
        "they are quantities"
    )


def read_given(
    model: nn.Module,
    task: str | None,
    first: Any,
    second: Any,
    y: Any,
    validation: object,
    classes: Sequence[Class] | None,
    batch_size: int | None,
    *,
    trained: bool,
) -> Given:
    """Read `fit(X, y)` or `fit(loader, val_loader)`. `task` is None if it was left out."""
    targets = second if y is None else y
    if not _holds_rows(first) or (targets is None and isinstance(first, list)):
        if any(each is not None for each in (y, validation, classes, batch_size)):
            raise TypeError("y, validation, classes and batch_size are only for arrays")
        return _read_loaders(model, first, second)
    if (second is None) == (y is None):
        raise TypeError("give the targets once, as in fit(X, y), or pass a DataLoader")
    names = None
    if classes is not None or task != "regression":
        names = classes_of(targets, model, trained) if classes is None else as_classes(classes)
    if names and task != "classification":
        raise ask_for_task()
    return _read_arrays(model, first, targets, validation, names, batch_size)


def _read_loaders(model: nn.Module, train: Any, validation: Any) -> Given:
    names = [
        (f"among the inputs of {name} batches,", f"among the targets of {name} batches,")
        for name in ("train_loader", "val_loader")
    ]
    checking = None if validation is None else from_loader(validation, "val_loader", model)
    return Given(from_loader(train, "train_loader", model), checking, names[0], names[1])


def _read_arrays(
    model: nn.Module,
    x: Any,
    y: Any,
    validation: object,
    classes: list[Class] | None,
    size: int | None,
) -> Given:
    size = None if size is None else as_count(size, "batch_size")
    columns, outputs = column_names(x), column_names(y)

    def arrays(inputs: Any, targets: Any, name: str) -> Batches:
        targets = in_order(targets, outputs, name)
        targets = targets if classes is None else numbered(targets, classes, name)
        tree = batch.as_tree(in_order(inputs, columns), model)
        return from_arrays(tree, as_targets(targets, name), size)

    others, checking = ("validation's X", "validation's y"), None
    if validation is not None:
        if not isinstance(validation, list | tuple) or len(validation) != 2:
            raise TypeError("validation must be a pair, (X, y)")
        checking = arrays(validation[0], validation[1], others[1])
    return Given(arrays(x, y, "y"), checking, ("X", "y"), others, columns, classes)


def as_targets(data: Any, name: str) -> Tensor:
    """Give a tensor that is of floats only if the targets are."""
    values = as_floats(data, name).detach()
    if isinstance(data, Tensor):
        return values if data.is_floating_point() else data.long()
    return values.long() if np.asarray(data).dtype.kind in "biu" else values


def _holds_rows(data: object) -> bool:
    """Tell the `X` of `fit(X, y)` from a loader or a list of batches."""
    if isinstance(data, list | tuple) and data:
        return not (is_tree(data[0]) or (isinstance(data[0], list) and is_tree((*data[0],))))
    return is_array(data) or is_tree(data) or isinstance(data, Points)


def from_arrays(x: Inputs, y: Tensor, batch_size: int | None) -> Batches:
    """Shuffle rows into batches of nearly one size."""
    size = batch.row_count(x)
    if y.shape[:1] != (size,) or not size:
        raise ValueError(
            f"X has {size} rows, and y has shape {tuple(y.shape)}; give a target a row"
        )
    count = math.ceil(size / (batch_size or min(128, max(16, batch.batch_rows(x) // 2))))
    whole = Batch(x, y, torch.arange(size, device="cpu"))
    return Batches(
        slicer(whole), lambda: torch.randperm(size, device="cpu").tensor_split(count), size
    )


def from_loader(loader: Any, name: str, model: nn.Module) -> Batches:
    dataset = isinstance(loader, Dataset) and not isinstance(loader, IterableDataset)
    if (
        dataset
        or is_array(loader)
        or isinstance(loader, Iterator)
        or not isinstance(loader, Iterable)
    ):
        raise TypeError(
            f"{name} must be a DataLoader or a list of batches, not {type(loader).__name__}"
        )

    def as_batch(item: Any, positions: Callable[[int], Tensor]) -> Batch:
        inputs, targets = labelled(item, f"each batch of {name}")
        x, y = batch.as_tree(inputs, model), as_targets(targets, f"the targets of {name}")
        if y.shape[:1] != (rows := batch.row_count(x),):
            raise ValueError(
                f"a batch of {name} has {rows} rows, but targets of shape {(*y.shape,)}"
            )
        return Batch(x, y, positions(rows))

    def stream(_: object) -> Iterator[Batch]:
        start = 0
        for item in loader:
            each = as_batch(item, lambda rows: torch.arange(rows, device="cpu"))
            yield each._replace(rows=each.rows + start)
            start += len(each.rows)

    if (
        type(loader) is not DataLoader
        or loader.batch_sampler is None
        or isinstance(loader.dataset, IterableDataset)
    ):
        return Batches(stream, fixed=isinstance(loader, list | tuple))

    def indexed(order: Sequence[Tensor]) -> Iterator[Batch]:
        if holds_tensors(loader):
            items: Iterable[Any] = (loader.dataset[rows] for rows in order)
        else:
            options = {option: getattr(loader, option) for option in _WORKER_OPTIONS}
            items = DataLoader(loader.dataset, batch_sampler=[r.tolist() for r in order], **options)
        for item, rows in zip(items, order, strict=True):
            yield as_batch(item, lambda count, rows=rows: rows[:count])  # type: ignore[misc]

    def order() -> list[Tensor]:
        return [torch.as_tensor(rows, device="cpu") for rows in loader.batch_sampler or ()]

    return Batches(indexed, order, len(cast(Sized, loader.dataset)), holds_tensors(loader))
