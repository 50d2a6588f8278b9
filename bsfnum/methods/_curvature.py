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
from torch.func import jacrev
from torch.nn.attention import SDPBackend, sdpa_kernel

from bsfnum._support.memory import require_memory
from bsfnum.core import batch
from bsfnum.core.anatomy import CONVOLUTIONS, classes_last
from bsfnum.core.batch import Inputs
from bsfnum.core.running import without_cudnn
from bsfnum.methods._adapter import Adapter
from bsfnum.methods._data import Batch

VALUES = 1 << 23

Hessians = tuple[Tensor, Tensor]  # (points, outputs) d and u, of each point's diag(d) - u u'
# From a prior precision to the axes of the outputs' covariance, if they are not the outputs' own,
# and the (points, outputs) deviations along them. Axes are shared, or are given for each point.
Spread = Callable[[float], tuple[Tensor | None, Tensor]]


class Likelihood(NamedTuple):
    """The curvature of the negative log-likelihood in (rows, ..., outputs) predictions."""

    adapter: Adapter
    noise: Tensor  # each output's deviation, for regression

    def hessians(self, outputs: Tensor, y: Tensor) -> Hessians:
        points = outputs.flatten(0, -2)
        if self.adapter.regression:
            return (self.noise**-2).expand_as(points), torch.zeros_like(points)
        counted = (self.adapter.labels(y, outputs) >= 0).reshape(-1, 1)
        if points.shape[1] == 1:
            return points.sigmoid() * (-points).sigmoid() * counted, torch.zeros_like(points)
        p = points.softmax(dim=1) * counted
        return p, p

    def roots(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Give (points, outputs, outputs) matrices S', where S S' is the Hessian."""
        d, u = self.hessians(outputs, y)
        return d.sqrt()[..., None] * (torch.eye(d.shape[1]).to(d) - u[:, None])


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
        with without_cudnn(), sdpa_kernel(SDPBackend.MATH):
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
    network: nn.Module, names: Sequence[str], x: Inputs, axis: int | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield float64 (rows, ..., outputs) outputs and (points, outputs, parameters) Jacobians."""
    chosen = {name: network.get_parameter(name).detach() for name in names}

    def of_row(parameters: dict[str, Tensor], row: Tensor) -> Tensor:
        return classes_last(batch.run_with(network, parameters, batch.take(x, row[None])), axis)[0]

    @torch.enable_grad()
    def one_by_one(row: Tensor) -> Iterable[Tensor]:
        with unfused():
            pieces: Iterable[Tensor] = torch.autograd.functional.jacobian(
                lambda *values: of_row(dict(zip(names, values, strict=True)), row),
                (*chosen.values(),),
            )
        return pieces

    outputs = classes_last(batch.run(network, x), axis).double()
    size = outputs.shape[1:].numel() * sum(parameter.numel() for parameter in chosen.values())
    cure = "end the model in a Linear or convolution layer and use subset_of_weights='last_layer'"
    require_memory(4 * size, "one row's Jacobian", cure)
    for rows in torch.arange(len(outputs), device=outputs.device).split(max(1, VALUES // size)):
        try:
            with warnings.catch_warnings(), unfused():
                warnings.filterwarnings("ignore", "There is a performance drop")
                pieces = [*torch.vmap(jacrev(of_row), (None, 0))(chosen, rows).values()]
        except RuntimeError:  # the network has control flow, or an operation that vmap lacks
            pieces = [torch.stack(each) for each in zip(*map(one_by_one, rows), strict=True)]
        shape = outputs[rows].flatten(0, -2).shape
        yield outputs[rows], torch.cat([piece.reshape(*shape, -1) for piece in pieces], 2).double()


def eigen(matrix: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(matrix)
    return values.clamp(min=0), vectors


def eigen_spread(rotated: Tensor, values: Tensor) -> Spread:
    """Give the spread of (points, outputs, parameters) Jacobians that are in the eigenbasis."""

    def given(prior: float) -> tuple[Tensor, Tensor]:
        variances, axes = eigen(rotated / (values + prior) @ rotated.mT)
        return axes, variances.sqrt()

    return given


def _weighted(
    network: nn.Module, names: Sequence[str], data: Iterable[Batch], likelihood: Likelihood
) -> Iterator[Tensor]:
    for x, y, _ in data:
        start = 0
        for outputs, jacobian in jacobians(network, names, x, likelihood.adapter.class_axis):
            roots = likelihood.roots(outputs, y[start : (start := start + len(outputs))])
            yield (roots @ jacobian).flatten(0, 1)


def full(
    network: nn.Module, names: Sequence[str], data: Iterable[Batch], likelihood: Likelihood
) -> list[Block]:
    total: Any = sum(rows.T @ rows for rows in _weighted(network, names, data, likelihood))
    values, vectors = eigen(total)
    return [Block(values[None], None, vectors)]


def diagonal(
    network: nn.Module, names: Sequence[str], data: Iterable[Batch], likelihood: Likelihood
) -> list[Block]:
    total: Any = sum(rows.square().sum(0) for rows in _weighted(network, names, data, likelihood))
    return [Block(total[None])]


def patches(layer: Any, x: Tensor) -> Tensor:
    """Give the (positions, fan-in) vectors that a layer's weight matrix multiplies."""
    if type(layer) is not nn.Linear:
        picker = torch.eye(layer.weight[0].numel()).to(x).view(-1, *layer.weight.shape[1:])
        x = layer._conv_forward(x, picker, None).movedim(1, -1)
    return x.flatten(0, -2).double()


def kronecker(
    network: nn.Module, names: Sequence[str], data: Iterable[Batch], likelihood: Likelihood
) -> list[Block]:
    """Factor each linear or convolution layer's block (Martens and Grosse 2015).

    A bias gets a block of its own. Other parameters, and grouped convolutions, are diagonal.
    """
    owners = {name: network.get_submodule(name.rpartition(".")[0]) for name in names}
    layers = {
        m
        for m in owners.values()
        if type(m) is nn.Linear or (type(m) in CONVOLUTIONS and m.groups == 1)
    }
    seen: list[tuple[nn.Module, Tensor, Tensor]] = []
    ins: dict[nn.Module, Any] = {}
    outs: dict[nn.Module, Any] = {}
    positions = dict.fromkeys(layers, 0)

    def record(layer: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        seen.append((layer, arguments[0].detach().clone(), output))
        return output.clone()  # the next layer may work in place

    for x, y, _ in data:
        seen.clear()
        with ExitStack() as hooks, torch.enable_grad(), unfused():
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(record))
            outputs = likelihood.adapter.outputs(network, x)
        roots = likelihood.roots(outputs.detach().double(), y).to(outputs)
        if outputs.ndim > 2:  # random signs cancel the products of one row's points, on average
            roots = roots * torch.randn_like(roots[..., :1]).sign()
        for direction in (each.reshape(outputs.shape) for each in roots.unbind(dim=1) if seen):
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
            flat = patches(layer, argument)
            ins[layer], positions[layer] = (
                ins.get(layer, 0) + flat.T @ flat,
                positions[layer] + len(flat),
            )

    others = [name for name in names if owners[name] not in ins]
    sizes = [network.get_parameter(name).numel() for name in others]
    rest = iter(
        diagonal(network, others, data, likelihood)[0].values.split(sizes, 1) if others else ()
    )
    blocks = []
    for name, layer in owners.items():
        if layer not in ins:
            blocks.append(Block(next(rest)))
            continue
        values, left = eigen(outs[layer])
        if name.endswith("bias"):
            blocks.append(Block(values[:, None], left))
        else:
            across, right = eigen(ins[layer] / positions[layer])
            blocks.append(Block(values.outer(across), left, right))
    return blocks
