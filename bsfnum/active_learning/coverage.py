"""Coverage: ask where the nearest observation is farthest away."""

import math
from typing import Any

import torch
from torch import Tensor

from bsfnum._kernels import checks, farthest
from bsfnum._kernels.farthest import bits
from bsfnum._kernels.runtime import doubles
from bsfnum._support.arrays import Ints
from bsfnum._support.checks import as_batch_size, as_count
from bsfnum._support.tensors import as_rows, require_finite, to_numpy
from bsfnum.active_learning import _device, _screen
from bsfnum.points import Points, PointsLike, Samples, Selection, unpack

# The columns from which pruning by coordinates is slower than bits or matrix products.
WIDE, WIDE_ON_GPU = 33, 9


def farthest_points(
    candidates: PointsLike, observed: PointsLike | None, n: int = 1, chunk_size: int = 1024
) -> Selection:
    """Choose n candidates in turn, each the farthest from the observations and earlier picks.

    Distances are Euclidean and only within a cell, so a cell with no observation comes first.
    The picks are exact, and ties go to the earliest remaining row.

    Args:
        candidates: `Points`, or plain rows in cell 0.
        observed: Likewise. It may be empty or None. Two DataFrames are matched by column name.
        n: How many to choose.
        chunk_size: A cap on either side of any block of distances. It never changes the picks.

    Examples:
        >>> from bsfnum.active_learning import farthest_points
        >>> farthest_points([[0.9, 0.1], [0.5, 0.5], [0, 1]], observed=[[1, 0]], n=2).indices
        tensor([2, 1])
    """
    parameters, cell_ids = unpack(candidates, "candidates")
    known = unpack(_aligned(observed, candidates), "observed")
    rows = _select(parameters, cell_ids, *known, n, chunk_size)
    return Selection(parameters[rows], cell_ids[rows], rows)


def farthest_indices(
    candidates: PointsLike, observed: PointsLike | None, n: int = 1, chunk_size: int = 1024
) -> Tensor:
    """Give the `n` int64 rows that `farthest_points` would choose, for any vectors.

    `candidates` and `observed` are (rows, width), such as embeddings; 1-D data is a column of
    scalars. Two DataFrames are matched by column name. `chunk_size` never changes the picks.

    Examples:
        >>> from bsfnum.active_learning import farthest_indices
        >>> farthest_indices([1, 4, 9, 10], observed=[0], n=2)
        tensor([3, 1])
    """

    def read(data: PointsLike, name: str) -> tuple[Tensor, Tensor]:
        return unpack(data if isinstance(data, Points | Samples) else as_rows(data, name), name)

    known = read(_aligned(observed, candidates), "observed")
    return _select(*read(candidates, "candidates"), *known, n, chunk_size)


def _aligned(observed: Any, candidates: Any) -> Any:
    """Put a DataFrame's columns in the candidates' order, if both have the same names."""
    if (
        hasattr(observed, "iloc")
        and hasattr(observed, "columns")
        and hasattr(candidates, "columns")
    ):
        names = list(candidates.columns)
        if observed.columns.is_unique and {*names} == {*observed.columns}:
            return observed[names]
    return [] if observed is None else observed


def _select(
    points: Tensor, cells: Tensor, observed: Tensor, observed_cells: Tensor, n: int, chunk_size: int
) -> Tensor:
    n, chunk_size = as_batch_size(n, len(points)), as_count(chunk_size, "chunk_size")
    if not len(observed):
        observed = observed.reshape(0, points.shape[1])
    if observed.shape[1] != points.shape[1]:
        raise ValueError(
            f"candidates has width {points.shape[1]}, but observed has width "
            f"{observed.shape[1]}; give both the same coordinates"
        )
    if points.shape[1] >= (WIDE_ON_GPU if points.is_cuda else WIDE) and not (
        cells.any() or observed_cells.any()
    ):
        wide = _select_wide(points.detach(), observed.detach(), n, chunk_size)
        if wide is not None:
            return torch.from_numpy(wide).to(points.device)
    scale = farthest.scale_for(
        max(_magnitude(points, "candidates"), _magnitude(observed, "observed"))
    )
    if _device.on_gpu(points):
        from bsfnum.active_learning import _cuda

        return _cuda.select_farthest(points, cells, observed, observed_cells, n, scale)
    rows = farthest.select(
        doubles(to_numpy(points)),
        to_numpy(cells),
        doubles(to_numpy(observed)),
        to_numpy(observed_cells),
        n,
        scale=scale,
        chunk_size=chunk_size,
        threads=torch.get_num_threads(),
    )
    return torch.from_numpy(rows).to(points.device)


def _select_wide(points: Tensor, observed: Tensor, n: int, chunk_size: int) -> Ints | None:
    """Use bits or matrix products, where they apply and repay their cost."""
    if _device.on_gpu(points):
        return _screen.search(points, observed.to(points.device), n, chunk_size)
    arrays = to_numpy(points), to_numpy(observed)
    if (packed := bits.pack(*arrays)) is not None:
        return bits.search(packed[0], packed[1], n)
    if len(points) < _screen.FEWEST_ROWS or chunk_size < _screen.FIRST_SITES:
        return None
    return _screen.search(*arrays, n, chunk_size)


def _magnitude(data: Tensor, name: str) -> float:
    largest = checks.magnitude(to_numpy(data), torch.get_num_threads()) if data.is_cpu else math.nan
    return largest if math.isfinite(largest) else require_finite(data, name)
