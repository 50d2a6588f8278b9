"""Run a network for a prediction, and leave it and the global generators as they were."""

import random
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset, default_collate

from bsfnum._inputs import as_floats, as_integers
from bsfnum.points import Points

# Train flags and global generators are shared, so one thread at a time may borrow them.
_BORROWED = threading.RLock()


def _cuda_devices() -> range:
    return range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)


def seed_torch(seed: int) -> None:
    """Seed the global generators that `own_randomness` restores, and no others."""
    torch.default_generator.manual_seed(seed)
    for device in _cuda_devices():
        torch.cuda.default_generators[device].manual_seed(seed)


def torch_random_state() -> Tensor:
    return torch.cat([torch.get_rng_state(), *map(torch.cuda.get_rng_state, _cuda_devices())])


@contextmanager
def own_randomness(seed: int | None = None) -> Iterator[None]:
    """Restore the global generators of torch, NumPy and Python afterwards; seed them if asked."""
    with _BORROWED, torch.random.fork_rng(_cuda_devices()):
        python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            if seed is not None:
                seed_torch(seed)
                random.seed(seed)
                np.random.seed(seed % 2**32)  # noqa: NPY002
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)  # noqa: NPY002


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put every submodule in eval mode, then give each its own flag and its buffers back."""
    with _BORROWED, torch.random.fork_rng(_cuda_devices()):
        flags = [(module, module.training) for module in model.modules()]
        buffers = [
            (module, name, buffer, buffer._version, buffer.detach().clone())
            for module, _ in flags
            for name, buffer in module._buffers.items()
            if buffer is not None and not buffer.is_inference()
        ]
        try:
            for module, _ in flags:
                module.training = False
            # cuDNN's RNNs have no gradient in eval mode.
            recurrent = torch.is_grad_enabled() and any(isinstance(m, nn.RNNBase) for m, _ in flags)
            with torch.backends.cudnn.flags(enabled=False) if recurrent else nullcontext():
                yield
        finally:
            for module, flag in flags:
                module.training = flag
            for module, name, buffer, version, saved in buffers:
                if buffer._version != version:
                    buffer.detach().copy_(saved)
                module._buffers[name] = buffer


def as_input(data: Any, model: nn.Module) -> Tensor:
    """Give a network a tensor on its device, with floats in its dtype.

    Integer tensors are left alone. Other integer data is too, if the network has an embedding.
    """
    if isinstance(data, Points):
        data = data.parameters
    if isinstance(data, Mapping):
        raise TypeError("inputs must be one array, not a mapping; wrap the model or the data")
    if not isinstance(data, Tensor):
        values = as_floats(data, "inputs")
        embeds = any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in model.modules())
        whole = embeds and np.asarray(data).dtype.kind in "iu"
        data = as_integers(data, "inputs") if whole else values
    if data.ndim == 0:
        raise ValueError("inputs must have a first axis of rows, but is one number")
    weight = next((p for p in model.parameters() if p.is_floating_point()), data)
    converted: Tensor = data.to(weight.device, weight.dtype if data.is_floating_point() else None)
    return converted


def as_output(output: Any, rows: int) -> Tensor:
    """Check a member's output, and make 1-D output a column."""
    if not isinstance(output, Tensor):
        raise TypeError(f"a member must return one tensor, not {type(output).__name__}; wrap it")
    if rows == 1 and output.shape[:1] != (1,):  # the model squeezed its one row away
        output = output[None]
    if output.shape[:1] != (rows,):
        raise ValueError(
            f"a member returned shape {tuple(output.shape)} for {rows} row(s); inputs and "
            "outputs must have their rows on the first axis"
        )
    column: Tensor = output[:, None] if output.ndim == 1 else output
    return column


def batches_of(loader: Iterable[Any]) -> Iterable[Any]:
    """Give a loader's batches. Plain tensors are sliced, without fetching each row alone."""
    if (
        type(loader) is DataLoader
        and type(loader.dataset) is TensorDataset
        and loader.collate_fn is default_collate
        and loader.batch_sampler is not None
    ):
        return (loader.dataset[torch.as_tensor(rows)] for rows in loader.batch_sampler)
    return loader


def inputs_of(loader: Iterable[Any]) -> Iterator[Any]:
    """Yield each batch's inputs: the batch itself, or the first of (inputs, targets, ...)."""
    for batch in loader:
        yield batch[0] if isinstance(batch, list | tuple) else batch
