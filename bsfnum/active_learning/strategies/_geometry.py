"""Distances between features, and k-means++ seeding."""

from collections.abc import Callable

import torch
from torch import Tensor

_BLOCK_VALUES = 1 << 20
_PROPOSALS = 128
_ROUNDING = 1e-9  # of two squared norms: a squared distance under it is zero


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Give all pairs', by one product. Center the rows first, or it rounds badly."""
    norms = b.square().sum(dim=1)
    return torch.addmm(norms, a, b.T, alpha=-2).add_(a.square().sum(dim=1, keepdim=True)).relu_()


def nearest(points: Tensor, sites: Tensor) -> tuple[Tensor, Tensor]:
    """Give each point's float64 distance to its nearest site, and that site."""
    if not len(sites):
        far = torch.full_like(points[:, 0], torch.inf, dtype=torch.float64)
        return far, torch.zeros_like(far, dtype=torch.int64)
    center = sites.mean(dim=0)
    sites, step = sites - center, max(1, _BLOCK_VALUES // max(len(sites), sites.shape[1]))
    found = [squared_distances(block - center, sites).min(dim=1) for block in points.split(step)]
    squares, which = map(torch.cat, zip(*found, strict=True))
    return squares.double().sqrt(), which


def kmeans_plus_plus(
    factors: Callable[[Tensor], list[Tensor]],
    squares: Tensor,
    first: int,
    n: int,
    generator: torch.Generator,
) -> Tensor:
    """Draw up to n points, each in proportion to its squared distance from the earlier ones.

    A point is the outer product of its rows of `factors(points)`, and `squares` holds the squared
    norms. Distances only shrink, so stale ones are upper bounds. Proposing by those, and accepting
    with the ratio, draws from the exact distribution without a pass over the points for each pick.
    """

    def between(a: list[Tensor], b: list[Tensor], rows: Tensor, columns: Tensor) -> Tensor:
        products = torch.stack([x @ y.T for x, y in zip(a, b, strict=True)]).prod(dim=0)
        return products.mul_(-2).add_(rows[:, None]).add_(columns)

    def read(points: Tensor) -> tuple[list[Tensor], Tensor]:
        parts = [each.double() for each in factors(points)]
        return parts, torch.stack([each.square().sum(dim=1) for each in parts]).prod(dim=0)

    def rounded(values: Tensor, norms: Tensor) -> Tensor:
        return values.where(values > 2 * _ROUNDING * norms, 0)

    picks = [first]
    chosen, chosen_norms = read(torch.tensor(picks, device="cpu"))
    bounds = (squares.sqrt() + squares[first].sqrt()).square()
    bounds[first] = 0
    while len(picks) < n and (totals := bounds.cumsum(dim=0))[-1] > 0:
        where, luck = torch.rand(
            2, _PROPOSALS, generator=generator, dtype=torch.float64, device="cpu"
        )
        points = torch.searchsorted(totals, (1 - where) * totals[-1])
        (parts, norms), needed = read(points), luck * bounds[points]
        current = rounded(between(parts, chosen, norms, chosen_norms).amin(dim=1), norms)
        among, accepted = rounded(between(parts, parts, norms, norms), norms), []
        while len(picks) < n and (passing := (current > needed).nonzero()[:, 0].tolist()):
            accepted.append(place := passing[0])
            picks.append(int(points[place]))
            current = current.minimum(among[place]).where(points != points[place], 0)
        bounds[points] = current.minimum(bounds[points])
        bounds[picks] = 0
        chosen = [torch.cat([old, new[accepted]]) for old, new in zip(chosen, parts, strict=True)]
        chosen_norms = torch.cat([chosen_norms, norms[accepted]])
    return torch.tensor(picks, device="cpu")
