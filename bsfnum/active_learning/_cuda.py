"""Both rules for pools on a GPU. Only near-tied rows go to the host, for the exact step."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from bsfnum._kernels import farthest
from bsfnum._kernels.bernstein import Tables
from bsfnum._kernels.cuda import disagreement as disagreement_kernels
from bsfnum._kernels.cuda import farthest as farthest_kernels
from bsfnum._kernels.farthest import SPENT, TINY
from bsfnum._kernels.runtime import doubles
from bsfnum._kernels.simd import has_fma
from bsfnum._support.tensors import to_numpy
from bsfnum.active_learning import _device

LEADERS = 8192  # rows that one block picks from between passes over the whole pool
_SORTED_SITES = 256  # more sites than this repay sorting the pool
_LAUNCH_WORK = 200_000_000_000  # operations in one launch; Ctrl-C waits for it


def _slices(rows: int, row_cost: int) -> Iterator[slice]:
    step = max(1 << 15, _LAUNCH_WORK // row_cost)
    return (slice(start, start + step) for start in range(0, rows, step))


def array_scores(predictions: Tensor) -> Tensor:
    """Score each row of (members, rows, outputs) predictions, read in place at any strides."""
    scores = predictions.new_empty(predictions.shape[1], dtype=torch.float64)
    _device.launch(disagreement_kernels.array_scores, len(scores), predictions, scores)
    return scores


def bezier_scores(tables: Tables, points: Tensor, cells: Tensor, coefficients: Tensor) -> Tensor:
    """Score the predictions of (members, controls, outputs) coefficients without storing them."""
    members, _, outputs = coefficients.shape
    columns = members * outputs
    tile = math.ceil(columns / math.ceil(columns / disagreement_kernels.MAX_TILE))
    flat = coefficients.detach().to(points.device, torch.float64).permute(1, 2, 0).flatten(1)
    flat = pad(flat, (0, -columns % tile)).flatten()
    arrays = tuple(torch.as_tensor(table, device=points.device).flatten() for table in tables[:5])
    single = coefficients.dtype == torch.float32
    kernel = disagreement_kernels.bezier_kernel(
        points.shape[1], tables.degree, tables.powers.shape[1], tile, single, has_fma()
    )
    scores = points.new_empty(len(points), dtype=torch.float64)
    for part in _slices(len(points), tables.largest * columns):
        source = points[part], cells[part], flat, members, columns, arrays
        _device.launch(kernel, len(scores[part]), source, scores[part])
    return scores


def select_farthest(
    points: Tensor, cells: Tensor, sites: Tensor, site_cells: Tensor, n: int, scale: float
) -> Tensor:
    """Give the rows of the n farthest-point picks, in order. `sites` are the observations."""
    points = points.detach()
    sites, site_cells = sites.detach().to(points.device).double(), site_cells.to(points.device)
    bounds = points.new_full((len(points),), math.inf, dtype=torch.float64)
    picks, applied = cells[:0], 0
    while True:
        _observe(points, cells, sites[applied:] * scale, site_cells[applied:], scale, bounds)
        applied, wanted = len(sites), n - len(picks)
        values, rows = bounds.topk(min(LEADERS, len(bounds)), sorted=False)
        level, best = torch.stack(torch.aminmax(values)).tolist()
        if best == math.inf:
            new = _first_in_each_cell(cells, bounds.isinf().nonzero()[:, 0])[:wanted]
        else:
            axes = (points[rows].double() * scale).T.contiguous()
            level = max(level, 0.0) if len(rows) < len(bounds) else 0.0
            slots, block = (
                rows.new_full((min(wanted, len(rows)),), -1),
                farthest_kernels.PICK_THREADS,
            )
            arguments = axes, cells[rows], values, level, slots
            _device.launch(farthest_kernels.pick, block, *arguments, threads=block)
            new = rows[slots[slots >= 0]]
        if not len(new):
            new = _settle(points, cells, sites, site_cells, bounds, wanted, scale)
        bounds[new] = SPENT
        picks = torch.cat([picks, new])
        if len(picks) == n:
            return picks
        sites, site_cells = torch.cat([sites, points[new]]), torch.cat([site_cells, cells[new]])


def _observe(
    points: Tensor, cells: Tensor, sites: Tensor, site_cells: Tensor, scale: float, bounds: Tensor
) -> None:
    if not len(sites):
        return
    axis = int((sites.amax(dim=0) - sites.amin(dim=0)).argmax())
    order = sites[:, axis].argsort()
    site_cells, by_cell = site_cells[order].sort(stable=True)
    sites = sites[order[by_cell]]
    flat, keys = pad(sites, (0, 0, 0, farthest_kernels.TILE)).flatten(), sites[:, axis].contiguous()
    # In order of that axis, the threads of a warp scan the same sites.
    if len(sites) > _SORTED_SITES:
        rows = points[:, axis].float().argsort()
    else:
        rows = torch.arange(len(points), device=points.device)
    kernel = farthest_kernels.observe_kernel(points.shape[1])
    for part in _slices(len(points), sites.numel()):
        arguments = points, cells, rows[part], flat, site_cells, keys, axis, scale, bounds
        _device.launch(kernel, len(rows[part]), *arguments)


def _first_in_each_cell(cells: Tensor, rows: Tensor) -> Tensor:
    ordered, order = cells[rows].sort(stable=True)
    return rows[order[ordered.diff(prepend=ordered[:1] - 1) != 0]].sort().values


def _settle(
    points: Tensor,
    cells: Tensor,
    sites: Tensor,
    site_cells: Tensor,
    bounds: Tensor,
    wanted: int,
    scale: float,
) -> Tensor:
    """Let the exact CPU search pick among the rows tied for the lead, while any of them leads."""
    best = bounds.max().item()
    # Four error bounds below the lead, so that the host's rounding too puts the winner above it.
    floor = best - 4 * (farthest.widen(best, points.shape[1]) - best)
    floor = floor if floor > 4 * TINY else 0.0
    tied = (bounds >= floor).nonzero()[:, 0]
    if best == 0 and not (_may_underflow(points, scale) or _may_underflow(sites, scale)):
        return tied[:wanted]
    chosen = farthest.select(
        doubles(to_numpy(points[tied])),
        to_numpy(cells[tied]),
        doubles(to_numpy(sites)),
        to_numpy(site_cells),
        min(wanted, len(tied)),
        scale=scale,
        threads=torch.get_num_threads(),
        floor=floor,
    )
    return tied[torch.from_numpy(chosen).to(tied.device)]


def _may_underflow(data: Tensor, scale: float) -> bool:
    """Tell whether two of these coordinates could differ by a gap whose square rounds to zero."""
    limit = 2.0**-480 / scale
    return bool(((data != 0) & (data > -limit) & (data < limit)).any())
