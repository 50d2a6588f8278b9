"""Check labels as they are told, and turn them into a network's targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bsfnum._support.predictions import as_dense_labels
from bsfnum._support.tensors import as_floats
from bsfnum.core.anatomy import classes_last
from bsfnum.core.batch import InputsLike
from bsfnum.core.ensemble import Ensemble
from bsfnum.methods._classes import Class, numbered, own_classes, plain

Label = Class | list[Any]  # a class or a value; or a list, for several outputs, pixels or tokens


def listed(labels: Any, count: int) -> list[Any]:
    """Give one label for each row, as plain Python values."""
    if hasattr(labels, "to_numpy"):
        labels = labels.to_numpy(dtype=object, na_value=None)
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    if isinstance(labels, Mapping | set | frozenset):
        raise TypeError("labels must be a sequence, in the order of the rows")
    labels = [labels] if isinstance(labels, str) or not hasattr(labels, "__iter__") else [*labels]
    labels = [labels] if count == 1 < len(labels) else labels
    if len(labels) != count:
        raise ValueError(f"there are {count} rows, but {len(labels)} labels; give a label a row")
    return [each.tolist() if hasattr(each, "tolist") else each for each in labels]


def is_missing(label: object) -> bool:
    if isinstance(label, list | tuple):
        return all(map(is_missing, label))
    blank = isinstance(label, str) and label.strip() in ("", "nan")  # NumPy's NaN in text
    return blank or label is None or (isinstance(label, float) and np.isnan(label))


@dataclass(frozen=True)
class Targets:
    """What a label may be.

    Attributes:
        shape: Of one row's values, or of its logits with their classes last.
        classes: The label of each output, if the user listed them.
    """

    model: nn.Module
    regression: bool
    shape: tuple[int, ...]
    classes: list[Class] | None
    class_axis: int | None = -1

    @classmethod
    @torch.no_grad()
    def of(
        cls, model: nn.Module, x: InputsLike, task: str, classes: list[Class] | None
    ) -> "Targets":
        one = Ensemble([model])
        if task == "regression":
            if classes is not None:
                raise ValueError("classes is only for a method with task='classification'")
            return cls(model, True, tuple(one(x).shape[1:]), None)
        *positions, width = classes_last(one(x), one.class_axis(x)).shape[1:]
        if classes is not None and len(classes) != max(2, width):
            raise ValueError(f"classes lists {len(classes)}, but the model has {max(2, width)}")
        return cls(model, False, (*positions, max(2, width)), classes, one.class_axis(x))

    def checked(self, new: dict[int, Any], old: dict[int, Any]) -> list[Any]:
        """Give the new labels as they are stored, if they can join or replace the old."""
        labels = {row: self._one(label, f"the label of row {row}") for row, label in new.items()}
        if not self.regression and len(self.shape) == 1 and self.classes is None:
            distinct = {*(old | labels).values()}
            names = sorted(each for each in distinct if isinstance(each, str))
            if 0 < len(names) < len(distinct):
                raise ValueError("some labels are text and some are numbers; use one kind for all")
            if len(names) > self.shape[-1]:
                raise ValueError(
                    f"that would make {len(names)} classes, {names}, but the model has "
                    f"{self.shape[-1]}; is one misspelt? To correct a row, tell it again"
                )
        return [*labels.values()]

    def _one(self, label: Any, name: str) -> Any:
        if is_missing(label):
            raise ValueError(f"{name} is missing; leave that row out, or skip it")
        if self.regression:
            return self._values(label, name)
        if len(self.shape) > 1:
            dense = as_dense_labels([label], (1, *self.shape), name)[0]
            return dense.tolist()
        if isinstance(label, list | tuple):
            if len(label) != 1:
                raise ValueError(f"{name} has {len(label)} values; give one class a row")
            label = label[0]
        label = plain(label.strip() if isinstance(label, str) and not self.classes else label)
        if isinstance(label, str) and self.classes is None:
            return label
        allowed = range(self.shape[-1]) if self.classes is None else self.classes
        if label not in allowed:
            known = self.classes or f"0 to {self.shape[-1] - 1}, unless you pass classes=[...]"
            raise ValueError(f"{name} is {label!r}, but the classes are {known}")
        return allowed[allowed.index(label)]

    def _values(self, label: Any, name: str) -> Any:
        try:
            values = as_floats(np.atleast_1d(label), name).double()
        except (TypeError, ValueError):
            values = torch.empty(0)
        if values.shape != self.shape or not values.isfinite().all():
            partial = values.shape == self.shape
            cure = "complete or skip it" if partial else "for a class, use task='classification'"
            raise ValueError(
                f"{name} is {label!r:.80}, but must be {self.shape[0]} finite numbers; {cure}"
            )
        return values.squeeze(0).tolist()

    def names(self, labels: dict[int, Any]) -> list[Class] | None:
        """Give the label of each output that has one yet, or None if labels are numbers."""
        text = sorted({each for each in labels.values() if isinstance(each, str)})
        return self.classes or (own_classes(self.model, text) or [*text] if text else None)

    def tensor(self, labels: dict[int, Any]) -> Tensor:
        values, names = [*labels.values()], self.names(labels)
        if self.regression:
            return torch.tensor(values, dtype=torch.float64, device="cpu").reshape(len(values), -1)
        return torch.from_numpy(np.array(values) if names is None else numbered(values, names, "y"))
