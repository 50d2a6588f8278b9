"""Torch checkpoints that are known to load without unpickling, and to be undamaged."""

import inspect
import io
import zipfile
from typing import IO, Any

import numpy as np
import torch
from torch import nn

_PLAIN = (bool, int, float, str, torch.Tensor)


def encode(checkpoint: dict[str, Any]) -> bytes:
    """Serialise a checkpoint, and refuse it if `read_checkpoint` could not read it back."""
    buffer = io.BytesIO()
    try:
        torch.save(checkpoint, buffer)
        read_checkpoint(buffer)
    except Exception as error:
        cause = next((line for line in str(error).splitlines() if "Unsupported" in line), error)
        raise TypeError(
            "this holds something that could not be loaded safely; use tensors, numbers and "
            f"strings, in dicts, lists and tuples ({cause!s:.200})"
        ) from error
    return buffer.getvalue()


def read_checkpoint(file: IO[bytes]) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:  # torch.load does not check the archive's checksums
        if damaged := archive.testzip():
            raise ValueError(f"its member {damaged} fails its checksum")
    file.seek(0)
    checkpoint = torch.load(file, map_location="cpu", weights_only=True)
    if not isinstance(checkpoint, dict):
        raise ValueError(f"it holds a {type(checkpoint).__name__}")
    return checkpoint


def architecture(model: nn.Module) -> list[str]:
    """Describe the layers and their tensors. Torch's own layers also give their settings."""
    layers = [
        f"{name or 'model'}: {type(m).__name__}"
        + (f"({m.extra_repr()})" if type(m).__module__.startswith("torch.") else "")
        for name, m in model.named_modules()
    ]
    layers += [
        f"{name}.{key}: {value.__name__}"
        for name, module in model.named_modules()
        for key, value in vars(module).items()
        if inspect.isroutine(value) and not key.startswith("_")
    ]
    tensors = model.state_dict().items()
    return layers + [f"{name}: {tuple(getattr(value, 'shape', ()))}" for name, value in tensors]


def attributes(model: nn.Module) -> list[dict[str, Any]]:
    """Give each submodule's plain numbers, strings and tensors, which `state_dict` leaves out."""
    return [
        {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in vars(module).items()
            if not name.startswith("_") and (type(value) in _PLAIN or isinstance(value, np.number))
        }
        for module in model.modules()
    ]


def set_attributes(model: nn.Module, stored: list[dict[str, Any]]) -> None:
    for module, values in zip(model.modules(), stored, strict=True):
        vars(module).update(values)
