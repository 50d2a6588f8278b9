"""Evaluate stacked Bézier coefficients: values from the kernel, derivatives from torch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from bsfnum._inputs import to_numpy
from bsfnum._kernels import bernstein
from bsfnum.bezier.space import BezierSpace

_CHUNK_VALUES = 1 << 25


def evaluate(space: BezierSpace, coefficients: Tensor, points: Any) -> Tensor:
    """Map (members, controls, outputs) coefficients to (members, rows, outputs) predictions."""
    parameters, cell_ids = space.unpack(points, "points")
    if parameters.shape == (0, 0):
        parameters = parameters.reshape(0, space.width)
    device = coefficients.device if parameters.is_cpu else parameters.device
    dtype = torch.promote_types(parameters.dtype, coefficients.dtype)
    inputs = parameters.to(device, dtype), coefficients.to(device, dtype)
    cell_ids = cell_ids.to(device)
    # A custom function's forward-mode rule gives silent zeros when nested, so under `torch.func`
    # and forward mode the derivatives come from a plain torch term whose value is zero.
    if torch._C._are_functorch_transforms_active() or any(
        forward_ad.unpack_dual(data).tangent is not None for data in inputs
    ):
        values = _apply(*(data.detach() for data in inputs), cell_ids, space)
        plain = _with_torch(*inputs, cell_ids, space)
        return values + (plain - plain.detach())
    return _apply(*inputs, cell_ids, space)


def _with_torch(
    parameters: Tensor, coefficients: Tensor, cell_ids: Tensor, space: BezierSpace
) -> Tensor:
    """Evaluate with plain products, whose derivatives of every order are finite at a vertex."""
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


class _Evaluate(torch.autograd.Function):
    """Checks the rows and evaluates them, keeping only its inputs for the backward pass."""

    @staticmethod
    def forward(
        parameters: Tensor, coefficients: Tensor, cell_ids: Tensor, space: BezierSpace
    ) -> Tensor:
        space.validate_rows(parameters, cell_ids, "points")
        if not parameters.is_cpu:
            return _with_torch(parameters, coefficients, cell_ids, space)
        rows, cells, stack = map(to_numpy, (parameters, cell_ids, coefficients))
        threads = torch.get_num_threads()
        return torch.from_numpy(bernstein.predict(space.tables, rows, cells, stack, threads))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        # Points made in inference mode cannot be saved as they are.
        needed = inputs[:3] if any(ctx.needs_input_grad) else ()
        ctx.save_for_backward(*(data.clone() if data.is_inference() else data for data in needed))
        ctx.space = inputs[3]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors

        def pull_back(which: int) -> Tensor:
            def function(data: Tensor) -> Tensor:
                parameters, coefficients = (data, inputs[1]) if which == 0 else (inputs[0], data)
                return _with_torch(parameters, coefficients, inputs[2], ctx.space)

            result: Tensor = torch.func.vjp(function, inputs[which])[1](gradient)[0]
            return result

        return tuple(pull_back(k) if need else None for k, need in enumerate(ctx.needs_input_grad))

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[Tensor, int]:
        parameters, coefficients, cell_ids = (
            data.expand(info.batch_size, *data.shape) if dim is None else data.movedim(dim, 0)
            for data, dim in zip(inputs[:3], in_dims, strict=False)
        )
        if in_dims[1] is not None:
            batch = zip(parameters, coefficients, cell_ids, strict=True)
            return torch.stack([_apply(*each, inputs[3]) for each in batch]), 0
        values = _apply(parameters.flatten(0, 1), inputs[1], cell_ids.flatten(), inputs[3])
        return values.unflatten(1, parameters.shape[:2]), 1


_apply: Callable[..., Tensor] = _Evaluate.apply
