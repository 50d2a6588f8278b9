"""Record a forward pass as a graph of operations and of the calls of its modules."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from bsfnum.core import batch
from bsfnum.core.batch import Inputs

# Operations that only rearrange or copy values.
_VIEWS = {"view", "unsafe_view", "reshape", "squeeze", "unsqueeze", "flatten", "alias", "detach"}
_VIEWS |= {"clone", "contiguous", "to_copy", "to", "dropout"}


@dataclass(eq=False)
class Node:
    """One value of a tensor. Constants that reach it are not among its sources."""

    name: str  # of the operation that made it, or "input", "weight" or "frozen"
    shape: tuple[int, ...]
    sources: list["Node"] = field(default_factory=list)
    plain: bool = True  # whether the operation had nothing but its sources

    def viewed(self) -> "Node":
        """Give the value that this one only reshapes or copies."""
        return self.sources[0].viewed() if self.name in _VIEWS and self.sources else self


@dataclass
class Call:
    """One call of a submodule. Calls are numbered as they end."""

    name: str
    module: nn.Module
    earlier: int  # how many calls had ended when this began
    argument: Node | None  # None unless it took one tensor and nothing else
    result: Node | None


class Trace(TorchDispatchMode):
    """The graph of one pass. It holds no tensors."""

    output: Node

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.inputs: dict[str, Node] = {}
        self.nodes: list[Node] = []
        self.calls: list[Call] = []
        self._known = WeakIdKeyDictionary()
        for weight in model.parameters():
            self._known[weight] = Node("weight" if weight.requires_grad else "frozen", weight.shape)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend a second importing its compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, given = func(*args, **kwargs or {}), tree_leaves((args, kwargs or {}))
        sources = [node for part in given if (node := self._node(part))]
        for made in tree_leaves(result) if sources else ():
            if isinstance(made, Tensor):
                name = func.overloadpacket.__name__.strip("_")
                self.nodes.append(Node(name, made.shape, sources, len(given) == len(sources)))
                self._known[made] = self.nodes[-1]
        return result

    def _node(self, value: Any) -> Node | None:
        return self._known.get(value) if isinstance(value, Tensor) else None

    @contextmanager
    def _watching(self, name: str, module: nn.Module) -> Iterator[None]:
        begun: list[tuple[int, Node | None]] = []

        def begin(_: nn.Module, args: Any, kwargs: Any) -> None:
            alone = len(args) == 1 and not kwargs
            begun.append((len(self.calls), self._node(args[0]) if alone else None))

        def end(_: nn.Module, __: Any, result: Any) -> None:
            self.calls.append(Call(name, module, *begun.pop(), self._node(result)))

        with (
            module.register_forward_pre_hook(begin, with_kwargs=True),
            module.register_forward_hook(end),
        ):
            yield

    @torch.no_grad()
    def run(self, x: Inputs) -> Tensor:
        """Make the pass. The caller holds the model in eval mode."""
        x = batch.each_tensor(Tensor.clone, x)
        for name, part in batch.named_tensors(x, self.model).items():
            self.inputs[name] = self._known[part] = Node("input", part.shape)
        with ExitStack() as stack:
            for name, module in self.model.named_modules():
                if not isinstance(module, torch.jit.ScriptModule):
                    stack.enter_context(self._watching(name, module))
            stack.enter_context(self)
            output = batch.as_output(batch.call(self.model, x), batch.row_count(x))
        self.output = self._node(output) or Node("constant", output.shape)
        return output


def trace(model: nn.Module, x: Inputs) -> Trace:
    found = Trace(model)
    found.run(x)
    return found
