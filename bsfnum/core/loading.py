"""Read inputs from loaders, datasets and large arrays, and tell them from their targets."""

import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    SequentialSampler,
    TensorDataset,
    default_collate,
)

from bsfnum.core import batch
from bsfnum.core.batch import LABEL_KEYS, InputsLike, is_array, is_tree
from bsfnum.core.running import evaluating
from bsfnum.points import Points

Loader = Iterable[Any]  # a DataLoader, or a list of batches
PoolLike = InputsLike | Dataset[Any]


def holds_tensors(loader: object) -> bool:
    """Tell whether a loader's batches can be sliced from tensors, without fetching each row."""
    return (
        type(loader) is DataLoader
        and type(loader.dataset) is TensorDataset
        and loader.collate_fn is default_collate
        and loader.batch_sampler is not None
    )


def batches_of(loader: Any) -> Iterable[Any]:
    if holds_tensors(loader):
        return (loader.dataset[torch.as_tensor(rows)] for rows in loader.batch_sampler)
    batches: Iterable[Any] = loader
    return batches


def _packed(parts: Any) -> InputsLike:
    """Give the leading items of a batch as one input. Collating has made its tuples lists."""
    if len(parts) > 1:
        return tuple(parts)
    collated = isinstance(parts[0], list) and parts[0] and isinstance(parts[0][0], Tensor)
    return tuple(parts[0]) if collated else parts[0]


def labelled(item: Any, where: str) -> tuple[InputsLike, Any]:
    """Give a batch's inputs and targets: its last item, or a dict's `labels`."""
    if isinstance(item, Mapping) and (keys := [key for key in LABEL_KEYS if key in item]):
        return item, item[keys[0]]
    if not isinstance(item, list | tuple) or len(item) < 2:
        raise TypeError(
            f"{where} must be a pair of (inputs, targets), a tuple that ends in the targets, or a "
            "dict with 'labels'"
        )
    return _packed(item[:-1]), item[-1]


class Unlabelled:
    """Gives the inputs of batches that may end in targets. The first batch decides for all."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.counts: dict[int, int] = {}

    def __call__(self, item: InputsLike) -> InputsLike:
        if not isinstance(item, list | tuple):
            return item
        if len(item) not in self.counts:
            self.counts[len(item)] = len(item) - self._ends_in_targets(item)
        return _packed(item[: self.counts[len(item)]])

    @torch.no_grad()
    def _ends_in_targets(self, item: Any) -> bool:
        least, most = batch.input_room(self.model)
        if len(item) <= max(1, least):
            return False
        if len(item) > most or is_tree(_packed(item[:1])) or not is_array(item[-1]):
            return True

        def outputs(parts: Any) -> Tensor:
            with evaluating(self.model):
                return batch.run(self.model, batch.as_input(_packed(parts), self.model))

        # The last item is targets, or an optional argument such as a mask.
        without, shape = outputs(item[:-1]), tuple(item[-1].shape)
        full = tuple(without.shape)
        if shape not in (full, full[:1], (full[0], 1), full[:-1], full[:1] + full[2:]):
            return False
        try:
            if torch.equal(outputs(item), without):
                return True
        except Exception:  # a model refuses an argument that it cannot use in many ways
            return True
        raise ValueError(
            f"the last of each batch's {len(item)} items could be targets, or the model's optional "
            "argument; give the inputs as a dict, or nest them, as in ((x, mask), targets)"
        )


def inputs_of(loader: Loader, model: nn.Module) -> Iterator[InputsLike]:
    return map(Unlabelled(model), batches_of(loader))


class Pool:
    """Rows that can be read by number: arrays or a tree of them, a Dataset, or a DataLoader.

    Attributes:
        device: Where the rows are, and so where their numbers are wanted.
        read: Gives some rows' inputs, as the user's own kind of data.
    """

    read: Callable[[Tensor], InputsLike]

    def __init__(self, data: Any, model: nn.Module, name: str = "pool") -> None:
        self.model, self.device, self._step = model, torch.device("cpu"), None
        self._collated = False  # whether a row may be padded to suit its batch
        collate: Callable[[list[Any]], Any] = _collate
        if isinstance(data, DataLoader):
            order = getattr(data.batch_sampler, "sampler", None)
            if not isinstance(order, SequentialSampler):
                raise ValueError(
                    f"{name} is a DataLoader that shuffles, samples or streams its rows, so row "
                    "numbers would mean nothing; build it with a batch_size and shuffle=False"
                )
            collate = _collate if data.collate_fn is default_collate else data.collate_fn
            self._step, data = getattr(data.batch_sampler, "batch_size", None), data.dataset
        if isinstance(data, IterableDataset | str) or not hasattr(data, "__len__"):
            raise TypeError(
                f"{name} must be an array, a Dataset with indexed rows or a DataLoader of one, "
                f"not {type(data).__name__}"
            )
        inputs = Unlabelled(model)
        if collate is _collate and type(data) is TensorDataset:
            self.size, self.device = len(data), data.tensors[0].device
            self.read = lambda rows: inputs(data[rows])
        elif collate is _collate and not _needs_collating(data):
            self.read, self.size, self.device = _sliced(data, name)
        else:
            self.size, self._collated = len(data), True
            self.read = lambda rows: inputs(collate([data[row] for row in rows.tolist()]))

    def __len__(self) -> int:
        return self.size

    def digests(self, rows: Tensor) -> list[bytes]:
        """Give keys that are equal for rows of equal inputs, whatever they are batched with."""
        keys = []
        for part in rows.split(1 if self._collated else self.step) if len(rows) else ():
            x = batch.as_tree(self.read(part), self.model)
            values = (batch.flattened(x) + 0).numpy()  # which turns -0 into 0
            keys += [hashlib.sha256(row).digest()[:16] for row in values]
        return keys

    @functools.cached_property
    def step(self) -> int:
        """How many rows to read at once."""
        first = torch.zeros(1, dtype=torch.int64, device="cpu")
        return self._step or batch.batch_rows(batch.as_tree(self.read(first), self.model))


def _collate(items: list[Any]) -> Any:
    """Collate as torch does, but for lists of numbers, which it would transpose."""

    def arrays(item: Any) -> Any:
        if isinstance(item, Mapping):
            return {key: arrays(each) for key, each in item.items()}
        if isinstance(item, list) and item and isinstance(item[0], int | float):
            return np.asarray(item)
        return tuple(map(arrays, item)) if isinstance(item, tuple) else item

    try:
        return default_collate([*map(arrays, items)])
    except RuntimeError as error:
        raise ValueError(
            f"the rows cannot be stacked ({error}); pass a DataLoader whose collate_fn pads them"
        ) from error


def _needs_collating(data: object) -> bool:
    if isinstance(data, list | tuple):
        return len(data) > 0 and is_tree(data[0])
    return not (isinstance(data, Points | Mapping) or is_array(data))


def _sliced(data: Any, name: str) -> tuple[Callable[[Tensor], Any], int, torch.device]:
    cpu = torch.device("cpu")
    if isinstance(data, Points):
        return data.take, len(data), data.parameters.device
    if isinstance(data, Tensor):
        return data.__getitem__, len(data), data.device
    if hasattr(data, "iloc"):
        return lambda rows: data.iloc[rows.numpy()], len(data), cpu
    if is_array(data):
        array = np.asanyarray(data)  # a memory map stays on disk
        return lambda rows: array[rows.numpy()], len(array), cpu
    if not is_tree(data):
        return lambda rows: [data[row] for row in rows.tolist()], len(data), cpu
    named = dict(data if isinstance(data, Mapping) else enumerate(data))
    parts = {key: _sliced(part, name) for key, part in named.items() if hasattr(part, "__len__")}
    sizes = {size for _, size, _ in parts.values()}
    if len(sizes) != 1:
        raise ValueError(f"the parts of {name} have {sorted(sizes)} rows; give them the same rows")

    def read(rows: Tensor) -> Any:
        taken = named | {key: reader(rows) for key, (reader, _, _) in parts.items()}
        return taken if isinstance(data, Mapping) else tuple(taken.values())

    return read, sizes.pop(), next(iter(parts.values()))[2]
