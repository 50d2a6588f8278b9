"""What a network begins and ends with, read from a trace of it and never from its values."""

from collections import Counter

from torch import Tensor, nn

from bsfnum.core.trace import Call, Node, Trace

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_BOUNDED = ("abs", "clamp", "elu", "exp", "hard", "pow", "relu", "sigmoid", "soft", "tanh")
_DENSE = ("addmm", "mm", "linear")
_NORMS = ("batch_norm", "layer_norm")
_GATHERS = ("cat", "slice", "select", "index", "split", "split_with_sizes")


def ending(found: Trace) -> str | None:
    """Name the function of limited range, such as a sigmoid, that the output comes from."""
    node = found.output
    while node.name != "log" and node.sources:
        if node.name.startswith(_BOUNDED) and node.name != "expand":
            undone = node.name == "exp" and node.sources[0].viewed().name == "log_softmax"
            return "softmax" if undone else node.name
        if len(node.sources) > 1:
            break
        node = node.sources[0]
    return None


def require_logits(found: Trace) -> None:
    if (name := ending(found)) in ("softmax", "sigmoid"):
        raise ValueError(
            f"the model ends in a {name}, so it returns probabilities where logits are needed; "
            f"remove that last {name}"
        )


def class_axis(found: Trace) -> int | None:
    """Give the axis of the output that is as wide as the last layer with weights.

    It is None if that layer's one logit has no axis. Of two axes so wide, a convolution's is the
    first and a linear layer's the last.
    """
    shape = found.output.shape
    if len(shape) == 2:
        return -1
    for call in reversed(found.calls):
        for attribute, choice in ("out_features", -1), ("out_channels", 0), ("embedding_dim", -1):
            if isinstance(width := getattr(call.module, attribute, None), int):
                if axes := [k - len(shape) for k in range(1, len(shape)) if shape[k] == width]:
                    return axes[choice]
                if width == 1:
                    return None
                break
    raise ValueError(
        f"the model returns shape {tuple(shape)}, and no layer shows which axis holds the classes; "
        "end it in a Linear or convolution layer that has one output for each class"
    )


def classes_last(logits: Tensor, axis: int | None) -> Tensor:
    return logits[..., None] if axis is None else logits.movedim(axis, -1)


def classes_back(values: Tensor, axis: int | None) -> Tensor:
    return values if axis is None else values.movedim(-1, axis)


def _alone(found: Trace, call: Call) -> bool:
    """Tell whether a layer is called once and shares no weights."""
    uses = Counter(id(p) for _, p in found.model.named_parameters(remove_duplicate=False))
    once = sum(other.module is call.module for other in found.calls) == 1
    return once and all(uses[id(p)] == 1 for p in call.module.parameters())


def last_layer(found: Trace) -> str | None:
    """Name the linear or convolution layer, if any, whose output is the model's."""
    for call in found.calls:
        kind = type(call.module)
        if call.result is None or not (
            kind is nn.Linear or (kind in CONVOLUTIONS and call.module.groups == 1)
        ):
            continue
        same = call.result.viewed() is found.output.viewed()
        if same and call.result.shape == found.output.shape and _alone(found, call):
            return call.name
    return None


def first_layer(found: Trace, name: str) -> str | None:
    """Name the `Linear` layer, if any, that alone reads an input, just as it was given."""
    given = found.inputs[name]
    readers = [n for n in found.nodes if n.viewed() is n and given in map(Node.viewed, n.sources)]
    for number, call in enumerate(found.calls if len(readers) == 1 else ()):
        if type(call.module) is nn.Linear and call.argument and call.argument.viewed() is given:
            direct = number == 0 and call.argument.shape == given.shape
            return call.name if direct and _alone(found, call) else None
    return None


def tables(found: Trace) -> list[str]:
    """Name the (rows, columns) inputs that only trainable linear or normalising layers read.

    Their units mean nothing to the network. Those of any other input may: it is looked up,
    multiplied, compared, convolved, or given to frozen weights.
    """
    raw: dict[Node, set[str]] = {node: {name} for name, node in found.inputs.items()}
    learnt: set[Node] = set()  # trainable weights, and values computed from them alone
    read: set[str] = set()
    kept: set[str] = set()
    for node in found.nodes:
        weighted = [source.name == "weight" or source in learnt for source in node.sources]
        if all(weighted):
            learnt.add(node)
        names = set().union(*(raw.get(source, ()) for source in node.sources))
        if node.viewed() is not node or node.name in _GATHERS:
            raw[node] = names
        elif any(weighted) and (node.name in _DENSE or any(n in node.name for n in _NORMS)):
            read |= names
        else:
            kept |= names
    return [
        name for name in found.inputs if name in read - kept and len(found.inputs[name].shape) == 2
    ]
