"""Run a network for a prediction, and leave it and the global generators as they were."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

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
def without_cudnn() -> Iterator[None]:
    """`cudnn.flags` would also read the precision settings, which raises once they are mixed."""
    cudnn: Any = torch.backends.cudnn
    enabled, cudnn.enabled = cudnn.enabled, False
    try:
        yield
    finally:
        cudnn.enabled = enabled


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put every submodule in eval mode, then give each its own flag and its buffers back."""
    tracing = torch.compiler.is_compiling()  # its tensors have no values to restore
    with _BORROWED, torch.random.fork_rng(_cuda_devices(), enabled=not tracing):
        flags = [(module, module.training) for module in model.modules()]
        buffers = [
            (module, name, buffer, buffer._version, buffer.detach().clone())
            for module, _ in flags
            for name, buffer in module._buffers.items()
            if buffer is not None and not (tracing or buffer.is_inference())
        ]
        try:
            for module, _ in flags:
                module.training = False
            # cuDNN's RNNs have no gradient in eval mode.
            recurrent = torch.is_grad_enabled() and any(isinstance(m, nn.RNNBase) for m, _ in flags)
            with without_cudnn() if recurrent else nullcontext():
                yield
        finally:
            for module, flag in flags:
                module.training = flag
            for module, name, buffer, version, saved in buffers:
                if buffer._version != version:
                    buffer.detach().copy_(saved)
                module._buffers[name] = buffer
