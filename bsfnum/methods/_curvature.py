"""The generalised Gauss-Newton matrix sum(J' S S' J) of a network, in an eigenbasis.

J is a row's Jacobian in the chosen parameters, and S a root of its likelihood's Hessian in the
outputs. The caller holds the network in eval mode.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call, jacrev
from torch.nn.attention import SDPBackend, sdpa_kernel

from bsfnum._inputs import require_memory
from bsfnum.core.running import as_output

_JACOBIAN_VALUES = 1 << 23
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)

Roots = Callable[[Tensor], Tensor]  # from (rows, outputs) to S', (rows, outputs, outputs)


class Block(NamedTuple):
    """A run of parameters, seen as a matrix P whose coordinates are `left.T @ P @ right`."""

    values: Tensor  # the eigenvalues, in the matrix's shape
    left: Tensor | None = None  # None is the identity
    right: Tensor | None = None


@contextmanager
def unfused() -> Iterator[None]:
    """Turn off the fused RNN and attention kernels, which lack derivatives in eval mode."""
    backends: Any = torch.backends
    onednn, fast_path = backends.mkldnn.enabled, backends.mha.get_fastpath_enabled()
    backends.mkldnn.enabled = False
    backends.mha.set_fastpath_enabled(False)
    try:
        with backends.cudnn.flags(enabled=False), sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        backends.mkldnn.enabled = onednn
        backends.mha.set_fastpath_enabled(fast_path)


def rotate(blocks: Sequence[Block], vectors: Tensor, *, back: bool = False) -> Tensor:
    """Move (..., parameters) vectors into the eigenbasis, or back out of it."""
    parts = []
    for block, part in zip(
        blocks, vectors.split([b.values.numel() for b in blocks], -1), strict=True
    ):
        part = part.unflatten(-1, block.values.shape)
        if block.left is not None:
            part = (block.left if back else block.left.T) @ part
        if block.right is not None:
            part = part @ (block.right.T if back else block.right)
        parts.append(part.flatten(-2))
    return torch.cat(parts, dim=-1)


def jacobians(
    network: nn.Module, names: Sequence[str], x: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield float64 (rows, outputs) predictions and (rows, outputs, parameters) Jacobians."""
    chosen = {name: network.get_parameter(name).detach() for name in names}

    def of_row(parameters: dict[str, Tensor], row: Tensor) -> Tensor:
        return as_output(functional_call(network, parameters, (row[None].clone(),)), 1)[0]

    @torch.enable_grad()
    def one_by_one(row: Tensor) -> Iterable[Tensor]:
        with unfused():
            pieces: Iterable[Tensor] = torch.autograd.functional.jacobian(
                lambda *values: of_row(dict(zip(names, values, strict=True)), row),
                (*chosen.values(),),
            )
        return pieces

    outputs = as_output(network(x.clone()), len(x)).double()
    size = outputs.shape[1] * sum(parameter.numel() for parameter in chosen.values())
    require_memory(4 * size, "one row's Jacobian", "use fewer outputs or another method")
    step = max(1, _JACOBIAN_VALUES // size)
    for rows, predicted in zip(x.split(step), outputs.split(step), strict=True):
        try:
            with warnings.catch_warnings(), unfused():
                warnings.filterwarnings("ignore", "There is a performance drop")
                pieces = [*torch.vmap(jacrev(of_row), (None, 0))(chosen, rows).values()]
        except RuntimeError:  # the network has control flow, or an operation that vmap lacks
            pieces = [torch.stack(each) for each in zip(*map(one_by_one, rows), strict=True)]
        yield (
            predicted,
            torch.cat([piece.reshape(*predicted.shape, -1) for piece in pieces], 2).double(),
        )


def _eigen(matrix: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(matrix)
    return values.clamp(min=0), vectors


def _weighted(
    network: nn.Module, names: Sequence[str], inputs: Iterable[Tensor], roots: Roots
) -> Iterator[Tensor]:
    for x in inputs:
        for outputs, jacobian in jacobians(network, names, x):
            yield (roots(outputs) @ jacobian).flatten(0, 1)


def full(
    network: nn.Module, names: Sequence[str], data: Iterable[Any], roots: Roots
) -> list[Block]:
    total: Any = sum(
        rows.T @ rows for rows in _weighted(network, names, (x for x, _ in data), roots)
    )
    values, vectors = _eigen(total)
    return [Block(values[None], None, vectors)]


def diagonal(
    network: nn.Module, names: Sequence[str], data: Iterable[Any], roots: Roots
) -> list[Block]:
    total: Any = sum(
        r.square().sum(0) for r in _weighted(network, names, (x for x, _ in data), roots)
    )
    return [Block(total[None])]


def _patches(layer: Any, x: Tensor) -> Tensor:
    """Give the (positions, fan-in) vectors that a layer's weight matrix multiplies."""
    if type(layer) is not nn.Linear:
        picker = torch.eye(layer.weight[0].numel()).to(x).view(-1, *layer.weight.shape[1:])
        x = layer._conv_forward(x, picker, None).movedim(1, -1)
    return x.flatten(0, -2).double()


def kronecker(
    network: nn.Module, names: Sequence[str], data: Iterable[Any], roots: Roots
) -> list[Block]:
    """Factor each linear or convolution layer's block (Martens and Grosse 2015).

    A bias gets a block of its own. Other parameters, and grouped convolutions, are diagonal.
    """
    owners = {name: network.get_submodule(name.rpartition(".")[0]) for name in names}
    layers = {
        m
        for m in owners.values()
        if type(m) is nn.Linear or (type(m) in _CONVOLUTIONS and m.groups == 1)
    }
    seen: list[tuple[nn.Module, Tensor, Tensor]] = []
    ins: dict[nn.Module, Any] = {}
    outs: dict[nn.Module, Any] = {}
    positions = dict.fromkeys(layers, 0)

    def record(layer: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        seen.append((layer, arguments[0].detach().clone(), output))
        return output.clone()  # the next layer may work in place

    for x, _ in data:
        seen.clear()
        with ExitStack() as hooks, torch.enable_grad(), unfused():
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(record))
            outputs = as_output(network(x), len(x))
        for direction in roots(outputs.detach().double()).to(outputs).unbind(dim=1) if seen else ():
            ends = [output for _, _, output in seen]
            slopes = torch.autograd.grad(outputs, ends, direction, True, materialize_grads=True)
            for (layer, _, _), slope in zip(seen, slopes, strict=True):
                flat = (
                    (slope if type(layer) is nn.Linear else slope.movedim(1, -1))
                    .flatten(0, -2)
                    .double()
                )
                outs[layer] = outs.get(layer, 0) + flat.T @ flat
        for layer, argument, _ in seen:
            flat = _patches(layer, argument)
            ins[layer], positions[layer] = (
                ins.get(layer, 0) + flat.T @ flat,
                positions[layer] + len(flat),
            )

    others = [name for name in names if owners[name] not in ins]
    sizes = [network.get_parameter(name).numel() for name in others]
    rest = iter(diagonal(network, others, data, roots)[0].values.split(sizes, 1) if others else ())
    blocks = []
    for name, layer in owners.items():
        if layer not in ins:
            blocks.append(Block(next(rest)))
            continue
        values, left = _eigen(outs[layer])
        if name.endswith("bias"):
            blocks.append(Block(values[:, None], left))
        else:
            across, right = _eigen(ins[layer] / positions[layer])
            blocks.append(Block(values.outer(across), left, right))
    return blocks
