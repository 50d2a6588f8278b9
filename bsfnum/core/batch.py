"""What a network's input and output are.

An input is a pytree of tensors with their rows on the first axis: one tensor, a tuple of positional
arguments, or a dict of named ones. A `forward` of one argument gets the whole tree.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader

from bsfnum._support.tensors import as_floats, as_integers, first_row
from bsfnum.core import columns, faults
from bsfnum.points import Points
from bsfnum.typing import ArrayLike

Inputs = Any  # a checked tree of tensors
# Rows, or a tuple or dict of them such as a tokenizer's `BatchEncoding`, or batches of those.
InputsLike = ArrayLike | Points | Sequence[object] | Mapping[str, object] | DataLoader[Any]
TargetsLike = ArrayLike | Sequence[object]  # values, class numbers or class names

LABEL_KEYS = ("labels", "label")
_MOST_ROWS, _BATCH_VALUES, _TOKEN_VALUES = 1024, 1 << 21, 256


class Wrapper(nn.Module):
    """A module around `network`, which can be called as that is, or on one tree."""

    network: nn.Module

    def run(self, x: InputsLike) -> Tensor:
        raise NotImplementedError

    def inner(self, x: InputsLike) -> tuple[nn.Module, InputsLike]:
        """Give the module inside that makes the output, and the inputs that it would get."""
        return self.network, as_input(x, self)

    def forward(self, x: InputsLike | None = None, *more: object, **named: object) -> Tensor:
        given = () if x is None else (x, *more)
        if named:
            return self.run(dict(zip(_signature(self).names, given, strict=False)) | named)
        return self.run(given if more else x)  # type: ignore[arg-type]


def unwrapped(model: nn.Module) -> nn.Module:
    return unwrapped(model.network) if isinstance(model, Wrapper) else model


def fitted_columns(model: nn.Module) -> list[list[str]]:
    own: list[list[str]] = vars(model).get(columns.ATTRIBUTE, [])
    return own or (fitted_columns(model.network) if isinstance(model, Wrapper) else [])


class _Signature(NamedTuple):
    names: tuple[str, ...]  # of the positional parameters
    required: int
    room: float  # how many of them may be inputs: one with a default other than None is an option
    keywords: frozenset[str] | None  # None if it takes any


@functools.cache
def _read_signature(forward: Any) -> _Signature:
    try:
        parameters = [*inspect.signature(forward).parameters.values()][1:]
    except (TypeError, ValueError):  # TorchScript
        return _Signature(("input",), 0, np.inf, None)
    kinds = {each.kind for each in parameters}
    placed = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    inputs = [each.default is None or each.default is each.empty for each in placed]
    return _Signature(
        tuple(each.name for each in placed) or ("input",),
        sum(each.default is each.empty for each in placed),
        np.inf if inspect.Parameter.VAR_POSITIONAL in kinds else [*inputs, False].index(False),
        None if inspect.Parameter.VAR_KEYWORD in kinds else frozenset(p.name for p in parameters),
    )


def _signature(model: nn.Module) -> _Signature:
    network = unwrapped(model)
    scripted = isinstance(network, torch.jit.ScriptModule)
    return _read_signature(None if scripted else type(network).forward)


def is_array(data: object) -> bool:
    return hasattr(data, "__array__") and getattr(data, "ndim", 0) > 0


def is_tree(data: object) -> bool:
    """Tell several inputs from the rows of one."""
    if isinstance(data, tuple):
        return any(is_array(part) or is_tree(part) for part in data)
    return isinstance(data, Mapping)


def as_tree(data: InputsLike, model: nn.Module) -> Inputs:
    """Give tensors in their own precision. A dict's `labels` are left out.

    Integer tensors are left alone. So is other integer data, unless it is the first input of a
    network with no embedding.
    """
    if isinstance(data, Points):
        return data.parameters
    data = columns.in_order(data, fitted_columns(model))
    if (
        isinstance(data, list)
        and 1 < len(data) <= _signature(model).room < np.inf
        and is_array(data[0])
    ):
        raise ValueError(
            f"a list of {len(data)} arrays could be rows, or the model's arguments; stack the rows "
            "into one array, or pass the arguments as a tuple"
        )
    if not is_tree(data):
        leaf = _leaf(data, "inputs", model)
        if leaf.ndim == 0:
            raise ValueError("inputs must have a first axis of rows, but is one number")
        return leaf
    seen: list[Tensor] = []

    def convert(part: Any, name: str) -> Any:
        if isinstance(part, Mapping):
            return {key: convert(each, f"{name}[{key!r}]") for key, each in part.items()}
        if is_tree(part) or (isinstance(part, list) and part and isinstance(part[0], Tensor)):
            return tuple(convert(each, f"{name}[{k}]") for k, each in enumerate(part))
        if not (is_array(part) or isinstance(part, list | tuple)):
            return part
        seen.append(_leaf(part, name, None if seen else model))
        if len(seen[-1]) != len(seen[0]):
            raise ValueError(
                f"{name} has {len(seen[-1])} rows, but the first input has {len(seen[0])}; every "
                "input needs its rows on the first axis"
            )
        return seen[-1]

    if isinstance(data, Mapping):
        data = {key: each for key, each in data.items() if key not in LABEL_KEYS}
    tree = convert(data, "inputs")
    if not seen:
        raise ValueError("inputs holds no array")
    return tree[0] if isinstance(tree, tuple) and len(tree) == 1 else tree


def _leaf(data: Any, name: str, first_of: nn.Module | None) -> Tensor:
    if isinstance(data, Tensor):
        return data
    if isinstance(data, str) or (isinstance(data, list) and data and isinstance(data[0], str)):
        raise ValueError(f"{name} row 0 is text; pass a tokenizer's output, or embeddings")
    array = data.to_numpy() if hasattr(type(data), "iloc") else data
    mixed = isinstance(array, np.ndarray) and array.dtype.kind not in "biuf"
    for column, dtype in data.dtypes.items() if mixed and hasattr(data, "columns") else ():
        if dtype.kind not in "biuf" and not _all_numbers(data[column]):
            raise ValueError(
                f"{name} has the column {column!r}, which is not all numbers; correct it, drop it, "
                "or encode it as pandas.get_dummies does"
            )
    values, kind = as_floats(array, name), np.asarray(array).dtype.kind
    if kind == "b" and first_of is None:
        return values.bool()
    if kind in "iu" and (
        first_of is None
        or any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in first_of.modules())
    ):
        return as_integers(data, name)
    return values


def _all_numbers(column: Any) -> bool:
    try:
        as_floats(column, "column")
    except (TypeError, ValueError):
        return False
    return True


def each_tensor(function: Callable[..., Tensor], x: Inputs, *others: Inputs) -> Inputs:
    """Map the tensors that have rows, and keep everything else."""
    if isinstance(x, Tensor):
        return function(x, *others)
    return pytree.tree_map(
        lambda part, *rest: function(part, *rest) if _has_rows(part) else part, x, *others
    )


def _has_rows(part: object) -> bool:
    return isinstance(part, Tensor) and part.ndim > 0


def tensors(x: Inputs) -> list[Tensor]:
    return [x] if isinstance(x, Tensor) else [*filter(_has_rows, pytree.tree_leaves(x))]


def named_tensors(x: Inputs, model: nn.Module) -> dict[str, Tensor]:
    """Name each tensor for `forward`'s parameter, whether it is passed by place or by name."""
    names = _signature(model).names
    if isinstance(x, Tensor):
        return {names[0]: x}
    if isinstance(x, tuple) and len(x) <= min(len(names), _signature(model).room):
        x = dict(zip(names, x, strict=False))
    return {
        str(getattr(path[0], "key", path[0])) + pytree.keystr(path[1:]): part
        for path, part in pytree.tree_flatten_with_path(x)[0]
        if _has_rows(part)
    }


def row_count(x: Inputs) -> int:
    return tensors(x)[0].shape[0]


def flattened(x: Inputs) -> Tensor:
    """Give each row's values side by side, in float64 on the CPU."""
    return torch.cat([p.detach().reshape(len(p), -1).cpu().double() for p in tensors(x)], dim=1)


def take(x: Inputs, rows: Tensor | slice | list[int]) -> Inputs:
    return each_tensor(lambda part: part[rows], x)


def batch_rows(x: Inputs) -> int:
    """Give how many such rows to run at once. A token counts as its embedding would."""
    values = sum(
        part.shape[1:].numel() * (_TOKEN_VALUES if part.dtype == torch.int64 else 1)
        for part in tensors(x)
    )
    return max(1, min(_MOST_ROWS, _BATCH_VALUES // max(1, values)))


def chunks(x: Inputs) -> Iterator[Inputs]:
    step = batch_rows(x)
    for start in range(0, row_count(x), step):
        yield take(x, slice(start, start + step))


def moved(x: Inputs, model: nn.Module) -> Inputs:
    """Put the tensors on a network's device, with floats in its dtype."""
    weight = next((p for p in model.parameters() if p.is_floating_point()), None)
    if weight is None:
        return x
    return each_tensor(
        lambda part: part.to(weight.device, weight.dtype if part.is_floating_point() else None), x
    )


def as_input(data: InputsLike, model: nn.Module) -> Inputs:
    return moved(as_tree(data, model), model)


class NotANumber(ValueError):
    def __init__(self, name: str, row: int) -> None:
        super().__init__(name, row)
        self.row = row

    def __str__(self) -> str:
        return f"{self.args[0]} row {self.row} holds NaN or infinity; correct or drop that row"


def require_numbers(x: Inputs, name: str, rows: Sequence[int] | Tensor) -> None:
    """Refuse NaN, and infinity in the first input; later ones may be masks. `rows` numbers them."""
    for place, part in enumerate(tensors(x)):
        if not part.is_floating_point() or part.detach().sum().isfinite():
            continue
        if (bad := part.isnan() if place else ~part.isfinite()).any():
            raise NotANumber(name, int(rows[first_row(bad)]))


def call(model: nn.Module, x: Inputs, through: Callable[..., Any] | None = None) -> Any:
    """Hand a network its inputs. `through` stands in for it, as `functional_call` does."""
    function = model if through is None else through
    try:
        if isinstance(x, Tensor) or isinstance(model, Wrapper):
            return function(x)
        return _call_with_tree(function, x, _signature(model))
    except (IndexError, RuntimeError) as error:
        if clearer := faults.explained(error, model, tensors(x)):
            raise clearer from error
        raise


def _call_with_tree(function: Callable[..., object], x: Inputs, signature: _Signature) -> object:
    names, required, room, keywords = signature
    if isinstance(x, tuple) and len(x) <= room:
        return function(*x)
    if isinstance(x, dict) and (required != 1 or names[0] in x):
        if keywords is not None and (extra := [key for key in x if key not in keywords]):
            raise TypeError(
                f"the model's forward takes no {extra[0]!r}; leave it out of the inputs"
            )
        return function(**x)
    try:
        return function(x)
    except (TypeError, AttributeError) as error:
        parts = list(x) if isinstance(x, dict) else f"{len(x)} arrays"
        raise TypeError(
            f"the model's forward takes ({', '.join(names)}), and cannot use inputs of {parts}; "
            "give it a parameter for each, leave out targets, or stack rows into one array"
        ) from error


def as_output(output: Any, rows: int) -> Tensor:
    """Give a network's tensor or its `.logits`, with 1-D output as a column."""
    if not isinstance(output, Tensor):
        mapping = isinstance(output, Mapping)
        logits = output.get("logits") if mapping else getattr(output, "logits", None)
        if not isinstance(logits, Tensor):
            raise TypeError(
                "a model must return one tensor or an object with .logits, not "
                f"{type(output).__name__}; wrap it"
            )
        output = logits
    if output.shape[:1] != (rows,):
        if rows != 1:
            raise ValueError(
                f"a model returned shape {tuple(output.shape)} for {rows} rows; inputs and "
                "outputs must have their rows on the first axis"
            )
        output = output[None]  # the model squeezed its one row away
    column: Tensor = output[:, None] if output.ndim == 1 else output
    return column


def run(model: nn.Module, x: Inputs, through: Callable[..., Any] | None = None) -> Tensor:
    """Give a network's outputs, for a copy of the inputs: its first layer may work in place."""
    return as_output(call(model, each_tensor(Tensor.clone, x), through), row_count(x))


def run_with(model: nn.Module, state: dict[str, Tensor], x: Inputs) -> Tensor:
    """Run a network with other values for some of its parameters and buffers."""
    return run(
        model, x, lambda *args, **named: torch.func.functional_call(model, state, args, named)
    )


def joined(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join batches of outputs. Where batches differ in length, the shorter are padded with NaN."""
    if len(parts) == 1:
        return parts[0]
    sizes = [max(each) for each in zip(*(part.shape for part in parts), strict=True)]

    def padded(part: Tensor) -> Tensor:
        gaps = [0 if k == axis else size - part.shape[k] for k, size in enumerate(sizes)]
        ends = [side for gap in reversed(gaps) for side in (0, gap)]
        return nn.functional.pad(part, ends, value=torch.nan) if any(gaps) else part

    return torch.cat([padded(part) for part in parts], dim=axis)


def input_room(model: nn.Module) -> tuple[int, float]:
    """Give the least and the most positional inputs that a network takes."""
    return _signature(model).required, max(1, _signature(model).room)
