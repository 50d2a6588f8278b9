"""Explain a forward pass that has failed on its inputs. Nothing here runs unless one has."""

import re
import traceback
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_ABOUT_DTYPES = re.compile(r"\bd?types?\b|not implemented for")


def explained(error: Exception, model: nn.Module, inputs: Sequence[Tensor]) -> Exception | None:
    """Give an error that names the cause and the cure, if the layer that failed shows them."""
    layer, given = _failed_call(error)
    if layer is None or not isinstance(given, Tensor):
        return None
    name = next((name for name, module in model.named_modules() if module is layer), "")
    where = f"the {type(layer).__name__} layer {name!r}" if name else f"the {type(layer).__name__}"
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
        return _about_ids(where, given, layer.num_embeddings)
    if (
        given.is_floating_point()
        or all(part.dtype != given.dtype for part in inputs)
        or any(True for _ in layer.children())  # its own code may have failed on something else
        or not _ABOUT_DTYPES.search(str(error))
    ):
        return None
    images = given.dtype == torch.uint8
    cure = "scale images as the network expects, such as x / 255" if images else "pass x.float()"
    return TypeError(f"the inputs are {given.dtype}, but {where} needs floats; {cure}")


def _failed_call(error: Exception) -> tuple[nn.Module | None, object]:
    """Give the innermost module that was running, and its first argument."""
    for frame, _ in reversed([*traceback.walk_tb(error.__traceback__)]):
        values = [frame.f_locals.get(name) for name in frame.f_code.co_varnames[:2]]
        if len(values) == 2 and isinstance(values[0], nn.Module):
            return values[0], values[1]
    return None, None


def _about_ids(where: str, ids: Tensor, size: int) -> Exception | None:
    if ids.dtype not in (torch.int32, torch.int64):
        return TypeError(f"{where} needs int64 token IDs, not {ids.dtype}; pass x.long()")
    try:
        outside = ids[(ids < 0) | (ids >= size)][:1].tolist()
    except RuntimeError:  # the values cannot be read under vmap, or after a failed CUDA assertion
        return None
    if not outside:
        return None
    return ValueError(
        f"{where} holds IDs 0 to {size - 1}, but was given {outside[0]}; use the tokenizer that "
        "belongs to this model, or enlarge the embedding. If it embeds positions, shorten the rows"
    )
