"""The Gauss-Newton matrix of a last layer, and its predictions, from the layer's features alone.

The outputs are W f + b, so a point's Jacobian is I (x) f, and is never built. Points are rows, or
their pixels or tokens. The blocks are laid out as `_curvature`'s are: the weight, then the bias.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from bsfnum.methods._curvature import Block, Hessians, Spread, eigen, eigen_spread

Points = Iterable[tuple[Tensor, Hessians]]  # float64 (points, fan-in) features, and their Hessians
Parts = tuple[bool, bool]  # whether the weight, and the bias, have a posterior


def _padded(features: Tensor, parts: Parts) -> list[Tensor]:
    """Give the features of each part: a bias has the constant one."""
    both = features, features.new_ones(len(features), 1)
    return [each for each, used in zip(both, parts, strict=True) if used]


def diagonal(points: Points, parts: Parts) -> list[Block]:
    total: Any = sum(
        torch.cat([((d - u.square()).T @ f.square()).flatten() for f in _padded(features, parts)])
        for features, (d, u) in points
    )
    return [Block(total.clamp(min=0)[None])]


def full(points: Points, parts: Parts) -> list[Block]:
    total: Any = None
    for features, (d, u) in points:
        f = torch.cat(sides := _padded(features, parts), dim=1)
        outputs, width = d.shape[1], f.shape[1]
        total = f.new_zeros(outputs * width, outputs * width) if total is None else total
        joint = (u[:, :, None] * f[:, None]).flatten(1)
        total.addmm_(joint.T, joint, alpha=-1)
        own = total.view(outputs, width, outputs, width).diagonal(dim1=0, dim2=2)
        own += ((d.T[:, None] * f.T) @ f).movedim(0, -1)
    places = torch.arange(len(total), device=f.device).view(outputs, width)
    order = torch.cat([each.flatten() for each in places.split([s.shape[1] for s in sides], 1)])
    values, vectors = eigen(total[order][:, order])
    return [Block(values[None], None, vectors)]


def kronecker(points: Points, parts: Parts) -> list[Block]:
    outs: Any = 0
    ins: Any = 0
    few: list[Tensor] = []  # the features themselves, while they are smaller than their product
    count = 0
    for features, (d, u) in points:
        outs, count = outs + torch.diag(d.sum(dim=0)) - u.T @ u, count + len(features)
        few.append(features)
        if 2 * count > features.shape[1]:
            ins, few = ins + sum(each.T @ each for each in few), []
    if few:
        _, roots, axes = torch.linalg.svd(torch.cat(few))
        across, right = torch.nn.functional.pad(roots, (0, len(axes) - len(roots))) ** 2, axes.T
    else:
        across, right = eigen(ins)
    values, left = eigen(outs)
    blocks = Block(values.outer(across / count), left, right), Block(values[:, None], left)
    return [block for block, used in zip(blocks, parts, strict=True) if used]


def spread(blocks: Sequence[Block], features: Tensor, parts: Parts, outputs: int) -> Spread:
    sides, (values, left, right) = _padded(features, parts), blocks[0]
    sizes = [outputs * each.shape[1] for each in sides]
    if left is None and right is not None:
        pairs = zip(sides, right.split(sizes), strict=True)
        rotated: Any = sum(f @ axes.unflatten(0, (outputs, -1)) for f, axes in pairs)
        return eigen_spread(rotated.transpose(0, 1), values[0])
    if left is None:
        curvatures = [each.view(outputs, -1) for each in values[0].split(sizes)]
    else:
        curvatures = [block.values for block in blocks]
        sides = [f if b.right is None else f @ b.right for f, b in zip(sides, blocks, strict=True)]
    squares = [each.square() for each in sides]

    def given(prior: float) -> tuple[Tensor | None, Tensor]:
        pairs = zip(squares, curvatures, strict=True)
        variance: Any = sum(square @ (each + prior).reciprocal_().T for square, each in pairs)
        return left, variance.sqrt()

    return given
