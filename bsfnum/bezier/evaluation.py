"""Evaluate stacked Bézier coefficients: values and gradients from kernels, the rest from torch."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd import forward_ad

from bsfnum._kernels import bernstein
from bsfnum._support.tensors import to_numpy
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import PointsLike

_CHUNK_VALUES = 1 << 25


def evaluate(space: BezierSpace, coefficients: Tensor, points: PointsLike) -> Tensor:
    """Map (controls, outputs) coefficients to (rows, outputs). Members may lead both."""
    parameters, cell_ids = space.unpack(points, "points")
    if parameters.shape == (0, 0):
        parameters = parameters.reshape(0, space.width)
    if parameters.dtype != coefficients.dtype or not (parameters.is_cpu and coefficients.is_cpu):
        device = coefficients.device if parameters.is_cpu else parameters.device
        dtype = torch.promote_types(parameters.dtype, coefficients.dtype)
        parameters, coefficients = parameters.to(device, dtype), coefficients.to(device, dtype)
        cell_ids = cell_ids.to(device)
    # A custom function's forward-mode rule gives silent zeros when nested, so under `torch.func`
    # and forward mode the derivatives come from a plain torch term whose value is zero.
    if (
        torch._C._are_functorch_transforms_active()
        or forward_ad.unpack_dual(parameters).tangent is not None
        or forward_ad.unpack_dual(coefficients).tangent is not None
    ):
        values = _transformable(parameters.detach(), coefficients.detach(), cell_ids, space)
        plain = _with_torch(parameters, coefficients, cell_ids, space)
        return values + (plain - plain.detach())
    if torch.is_grad_enabled() and (parameters.requires_grad or coefficients.requires_grad):
        return _differentiable(parameters, coefficients, cell_ids, space)
    return _values(parameters, coefficients, cell_ids, space)


def _stacked(data: Tensor) -> NDArray[Any]:
    return to_numpy(data)[None] if data.ndim == 2 else to_numpy(data)


def _values(
    parameters: Tensor, coefficients: Tensor, cell_ids: Tensor, space: BezierSpace
) -> Tensor:
    space.validate_rows(parameters, cell_ids, "points")
    if not parameters.is_cpu:
        return _with_torch(parameters, coefficients, cell_ids, space)
    arrays = to_numpy(parameters), to_numpy(cell_ids), _stacked(coefficients)
    values = bernstein.predict(space.tables, *arrays, torch.get_num_threads())
    return torch.from_numpy(values[0] if coefficients.ndim == 2 else values)


def _with_torch(
    parameters: Tensor, coefficients: Tensor, cell_ids: Tensor, space: BezierSpace
) -> Tensor:
    """Evaluate with plain products, whose derivatives of every order are finite at a vertex."""
    if coefficients.ndim == 2:
        return _with_torch(parameters, coefficients[None], cell_ids, space).squeeze(0)
    tables, device = space.tables, parameters.device
    powers, scales, first, offsets, controls = (
        torch.as_tensor(t, device=device) for t in tables[:5]
    )
    local = torch.arange(tables.largest, device=device)
    wide = coefficients.double()  # multinomial coefficients can overflow float32

    def chunk(rows: Tensor, cells: Tensor) -> Tensor:
        coordinates = rows.double().T
        raised = [coordinates]
        for _ in range(1, tables.degree):
            raised.append(raised[-1] * coordinates)
        ones = torch.ones_like(coordinates[:1])
        table = torch.cat([ones, torch.stack(raised, dim=1).flatten(0, 1)])
        if space.n_cells == 1:
            basis = scales[:, None]
            for term in powers.T:
                basis = basis * table[term]
            return basis.T @ wide
        present = local[:, None] < offsets[cells + 1] - offsets[cells]
        slots = local[:, None] * present
        basis = scales[first[cells] + slots] * present
        for term in powers.T:
            basis = basis * table.gather(0, term[first[cells] + slots])
        return (basis[..., None] * wide[:, controls[offsets[cells] + slots]]).sum(dim=1)

    gathered = len(coefficients) * coefficients.shape[2] if space.n_cells > 1 else 1
    step = max(1, _CHUNK_VALUES // (tables.largest * gathered))
    parts = zip(parameters.split(step), cell_ids.split(step), strict=True)
    return torch.cat([chunk(*part).to(coefficients.dtype) for part in parts], dim=1)


class _Differentiable(torch.autograd.Function):
    """Keeps only its inputs for the backward pass. A `setup_context` would double a small call."""

    @staticmethod
    def forward(
        ctx: Any, parameters: Tensor, coefficients: Tensor, cell_ids: Tensor, space: BezierSpace
    ) -> Tensor:
        # Points made in inference mode cannot be saved as they are.
        inputs = parameters, coefficients, cell_ids
        ctx.save_for_backward(*[data.clone() if data.is_inference() else data for data in inputs])
        ctx.space = space
        return _values(*inputs, space)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (parameters, coefficients, cell_ids), wanted = ctx.saved_tensors, ctx.needs_input_grad[:2]
        # The kernel serves neither for higher derivatives nor for a batch of gradients.
        if gradient.is_cpu and not torch.is_grad_enabled() and torch._C._has_storage(gradient):
            arrays = (
                to_numpy(parameters),
                to_numpy(cell_ids),
                _stacked(coefficients),
                _stacked(gradient),
            )
            by_points, by_stack = bernstein.pull_back(ctx.space.tables, *arrays, wanted)
            found = by_points, by_stack[0] if coefficients.ndim == 2 else by_stack
            results = [
                torch.from_numpy(each) if need else None
                for each, need in zip(found, wanted, strict=True)
            ]
            return *results, None, None

        def pull_back(which: int) -> Tensor:
            def function(data: Tensor) -> Tensor:
                rows, stack = (data, coefficients) if which == 0 else (parameters, data)
                return _with_torch(rows, stack, cell_ids, ctx.space)

            result: Tensor = torch.func.vjp(function, (parameters, coefficients)[which])[1](
                gradient
            )[0]
            return result

        return *(pull_back(k) if need else None for k, need in enumerate(wanted)), None, None


class _Transformable(torch.autograd.Function):
    """Gives the values under `torch.func`, for inputs that are detached."""

    forward = staticmethod(_values)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        pass

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[Tensor, int]:
        parameters, coefficients, cell_ids = (
            data.expand(info.batch_size, *data.shape) if dim is None else data.movedim(dim, 0)
            for data, dim in zip(inputs[:3], in_dims, strict=False)
        )
        if in_dims[1] is not None:
            batch = zip(parameters, coefficients, cell_ids, strict=True)
            return torch.stack([_transformable(*each, inputs[3]) for each in batch]), 0
        values = _transformable(parameters.flatten(0, 1), inputs[1], cell_ids.flatten(), inputs[3])
        return values.unflatten(-2, parameters.shape[:2]), values.ndim - 2


_differentiable: Callable[..., Tensor] = _Differentiable.apply
_transformable: Callable[..., Tensor] = _Transformable.apply
