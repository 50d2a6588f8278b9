"""Labels that are names, and the output that each stands for."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

Class = str | int | float  # the label that an output stands for


def plain(label: Any) -> Any:
    """Give a label as a Python number or string, which can be stored."""
    label = label.item() if isinstance(label, np.generic | Tensor) else label
    return label if type(label) in (bool, int, float) else str(label)


def as_classes(classes: Iterable[object]) -> list[Class]:
    listed = [] if isinstance(classes, str | set | frozenset) else [*map(plain, classes)]
    if len(listed) < 2 or len(set(listed)) < len(listed):
        raise ValueError("classes must list two or more distinct labels, in the outputs' order")
    return listed


def own_classes(model: nn.Module, names: Iterable[str]) -> list[Class] | None:
    """Give the classes that a transformers model lists, if these names are among them."""
    listed = getattr(getattr(model, "config", None), "id2label", None) or {}
    return [listed[k] for k in sorted(listed)] if {*names} <= {*listed.values()} else None


def classes_of(y: Any, model: nn.Module, trained: bool) -> list[Class] | None:
    """Give the classes of labels that are text or categorical."""
    categories = getattr(getattr(y, "dtype", None), "categories", None)
    values: Any = [] if isinstance(y, Tensor) else np.asarray(y, object).ravel()
    if categories is not None:
        names = [*map(plain, categories)]
    else:
        names = sorted({str(each) for each in values if isinstance(each, str)})
    if not names or (own := own_classes(model, names)):
        return own if names else None
    if trained:
        raise ValueError(
            f"the network is already trained, and nothing shows which of its outputs is "
            f"{names[0]!r}; pass classes=[...], in their order"
        )
    return names


def numbered(y: Any, classes: Sequence[Class], name: str) -> NDArray[np.int64]:
    labels = np.asarray(y.cpu() if isinstance(y, Tensor) else y, object)
    numbers = {label: k for k, label in enumerate(classes)}
    result = np.array([numbers.get(plain(each), -1) for each in labels.flat]).reshape(labels.shape)
    if (unknown := np.argwhere(result < 0)).size:
        place = tuple(unknown[0])
        raise ValueError(f"{name} row {place[0]} is {labels[place]!r}; the classes are {classes}")
    return result
