"""Query by committee (Seung, Opper and Sompolinsky 1992): ask where the members disagree."""

import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bsfnum._kernels import bernstein, disagreement
from bsfnum._kernels.disagreement import Fetch
from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import as_batch_size, require_type
from bsfnum._support.tensors import as_floats, first_row, to_numpy
from bsfnum.active_learning import _device
from bsfnum.core.batch import NotANumber, is_tree
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.loading import Pool
from bsfnum.points import Points, PointsLike, Selection, unpack
from bsfnum.typing import ArrayLike

_DISTANCE_VALUES = 1 << 20


def query_by_committee(
    committee: Ensemble, candidates: PointsLike, n: int = 1, *, diverse: bool = False
) -> Selection:
    """Choose the `n` of `candidates` on which `committee` disagrees the most, largest first.

    Candidates are `Points`, or plain (rows, width) coordinates. Disagreement is the population
    variance across members, averaged over outputs. The picks are the exact ranking of
    `committee.members(candidates)`, and ties go to the earliest row. Such a batch may cluster. With
    `diverse`, each pick instead maximises, in floating point, the disagreement times the squared
    distance to the nearest earlier pick in its cell.

    A neural committee predicts in batches, and the picks exactly rank the predictions so made.
    Its candidates may be images or tokens, which the selection holds as flat rows.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace, Ensemble
        >>> from bsfnum.active_learning import query_by_committee
        >>> line = BezierSpace.simplex(1, 1)
        >>> committee = Ensemble([BezierModel(line, [0, 1]), BezierModel(line, [0, 3])])
        >>> query_by_committee(committee, [[1, 0], [0.5, 0.5], [0, 1]], n=2).indices
        tensor([2, 1])
    """
    require_type(committee, Ensemble, "committee")
    if not committee.is_bezier:
        return _query_networks(committee, candidates, n, diverse)
    parameters, cell_ids = committee.space.unpack(candidates, "candidates")
    n = as_batch_size(n, len(parameters))
    committee.space.validate_rows(parameters, cell_ids, "candidates")
    stack = committee.coefficients
    stack = stack.to(torch.promote_types(stack.dtype, parameters.dtype))
    tables, threads = committee.space.tables, torch.get_num_threads()
    coefficients = to_numpy(stack)
    if _device.on_gpu(parameters):
        from bsfnum.active_learning import _cuda

        scores = _cuda.bezier_scores(tables, parameters, cell_ids, stack)
    else:
        pool = to_numpy(parameters), to_numpy(cell_ids)
        scores = torch.from_numpy(disagreement.bezier_scores(tables, *pool, coefficients, threads))

    def fetch(rows: Ints) -> NDArray[Any]:
        chosen = _gather(parameters, 0, rows), _gather(cell_ids, 0, rows)
        return bernstein.predict(tables, *chosen, coefficients, threads=1)

    rows = _top_rows(scores, 1 if diverse else n, fetch, len(stack), stack.shape[2])
    if diverse:
        rows = _spread_out(int(rows), scores, parameters, cell_ids, n)
    return Selection(parameters[rows], cell_ids[rows], rows)


def committee_indices(predictions: ArrayLike, n: int = 1) -> Tensor:
    """Give the int64 rows of the `n` largest disagreements, exactly, as `query_by_committee` does.

    `predictions` is (members, candidates, outputs), or (members, candidates) for one output.

    Examples:
        >>> from bsfnum.active_learning import committee_indices
        >>> committee_indices([[0, 0, 0], [1, 5, 2]], n=2)
        tensor([1, 2])
    """
    values = as_floats(predictions, "predictions")
    shape = tuple(values.shape)
    if values.ndim == 2:
        values = values[..., None]
    if values.ndim != 3 or not (values.shape[0] and values.shape[2]):
        raise ValueError(f"predictions must have shape (members, candidates, outputs), not {shape}")
    members, size, outputs = values.shape
    n = as_batch_size(n, size)
    if _device.on_gpu(values):
        from bsfnum.active_learning import _cuda

        scores = _cuda.array_scores(values)
    else:
        array, threads = to_numpy(values), torch.get_num_threads()
        scores = torch.from_numpy(disagreement.array_scores(array, threads))
    return _top_rows(scores, n, lambda rows: _gather(values, 1, rows), members, outputs)


def checked_predictions(
    committee: Ensemble, inputs: Any, rows: Tensor, *, logits: bool = False
) -> Tensor:
    """Predict for some rows of a pool, and name the pool's row if a prediction is not finite."""
    try:
        predictions = committee.members(inputs)
    except NotANumber as error:
        raise not_finite(int(rows[error.row]), "that row's inputs") from None
    if logits:  # minus infinity is how a class is ruled out
        predictions = predictions.clamp(min=torch.finfo(predictions.dtype).min)
    if not all(bound.isfinite() for bound in torch.aminmax(predictions)):
        raise not_finite(int(rows[first_row(~predictions.transpose(0, 1).isfinite())]))
    return predictions


def streamed_indices(batches: Iterable[Tensor], n: int) -> Tensor:
    """Rank (members, rows, ...) batches exactly, holding little more than the n leaders."""
    held: list[Tensor] = []
    leaders, seen, merged = torch.empty(0, dtype=torch.int64, device="cpu"), 0, 0

    def merge() -> Tensor:
        predictions = torch.cat(held, dim=1)
        rows = torch.cat([leaders, torch.arange(merged, seen, device="cpu")])
        # The leaders come first, and tied ones are in row order, so ties stay with earlier rows.
        best = committee_indices(predictions, min(n, len(rows)))
        held[:] = [predictions[:, best]]
        return rows[best.cpu()]

    for batch in batches:
        held.append(batch.flatten(2))
        seen += batch.shape[1]
        if seen - merged >= n:
            leaders, merged = merge(), seen
    return merge() if seen > merged else leaders


def _query_networks(
    committee: Ensemble, candidates: PointsLike, n: int, diverse: bool
) -> Selection:
    if is_tree(candidates):
        raise TypeError("candidates must be one array; query_pool takes several inputs a row")
    data: Any = candidates if isinstance(candidates, Points | Tensor) else np.asarray(candidates)
    pool = Pool(data, committee.network, "candidates")
    n, take = as_batch_size(n, len(pool)), pool.read
    with torch.no_grad():
        batches = torch.arange(len(data), device="cpu").split(pool.step)
        outputs = (checked_predictions(committee, take(b), b).to(pool.device) for b in batches)
        if diverse:
            arrays, threads = (to_numpy(b.flatten(2)) for b in outputs), torch.get_num_threads()
            scores = np.concatenate([disagreement.array_scores(each, threads) for each in arrays])
            warn_if_alone(committee.num_members)
            if not isinstance(data, Points):
                data = as_floats(data, "candidates").reshape(len(data), -1)
            located = unpack(data, "candidates")
            rows = _spread_out(int(scores.argmax()), torch.from_numpy(scores), *located, n)
        else:
            rows = streamed_indices(outputs, n)
    picks: Any = take(rows)  # `Points` or a tensor, as `data` is
    if isinstance(picks, Points):
        return Selection(picks.parameters, picks.cell_ids, rows)
    return Selection(picks.reshape(n, -1), None, rows)


def _spread_out(first: int, scores: Tensor, points: Tensor, cells: Tensor, n: int) -> Tensor:
    """Follow one pick with those of the largest standard deviation times distance."""
    points, tiny = points.detach(), 1e-150
    # A score is the root of a standard deviation. Where members agree, distance alone decides.
    deviations = (scores / (scores.max().item() or 1.0)).square().clamp(min=tiny).to(points.device)
    low, high = torch.aminmax(points, dim=0)
    diameter = math.hypot(*(high.double() - low.double()).tolist()) or 1.0
    nearest, picks = torch.ones_like(deviations), [first]
    step = max(1, _DISTANCE_VALUES // points.shape[1])
    while len(picks) < n:
        last = picks[-1]
        for rows, ids, least in zip(
            *(x.split(step) for x in (points, cells, nearest)), strict=True
        ):
            distances = ((rows.double() - points[last]) / diameter).norm(dim=1)
            torch.minimum(least, distances.where(ids == cells[last], 1.0), out=least)
        nearest[last] = -1
        picks.append(int((deviations * nearest).argmax()))
    return torch.tensor(picks, device=points.device)


def warn_if_alone(members: int, stacklevel: int = 4) -> None:
    if members == 1:
        message = "a committee of one member never disagrees, so every score ties"
        warnings.warn(message, UserWarning, stacklevel=stacklevel)


def not_finite(row: int, culprit: str = "every member's predictions") -> ValueError:
    return ValueError(
        f"predictions for candidate row {row} hold NaN or infinity; {culprit} must be finite"
    )


def _gather(data: Tensor, axis: int, rows: Ints) -> NDArray[Any]:
    return to_numpy(data.detach().index_select(axis, torch.from_numpy(rows).to(data.device)))


def _largest(values: Floats, count: int) -> Ints:
    """Give the rows of the `count` largest values, in order, with any choice among equal ones."""
    least = np.partition(values, -count)[-count]
    above = np.flatnonzero(~(values <= least))  # with NaN
    rows = np.concatenate([np.flatnonzero(values == least)[:count], above])
    return rows[np.argsort(values[rows])[: -count - 1 : -1]]


def _top_rows(scores: Tensor, n: int, fetch: Fetch, members: int, outputs: int) -> Tensor:
    """Keep the rows whose scores may be among the top n, and rank any near ties on the host."""
    # On the CPU this is NumPy's work: torch's threads would go on spinning after it.
    on_host = not _device.on_gpu(scores)
    xp: Any
    values: Any
    xp, values = (np, to_numpy(scores)) if on_host else (torch, scores)
    count = min(n + 1, len(values))
    if on_host:
        top = _largest(values, count)
        leaders = values[top]
    else:
        leaders, top = map(to_numpy, scores.topk(count))
    if math.isnan(leaders[0]):  # both rank NaN highest
        raise not_finite(first_row(scores.isnan()))
    warn_if_alone(members)
    if (leaders[1:] < disagreement.lowest_contender(leaders[:-1], members, outputs)).all():
        return torch.from_numpy(top[:n].copy()).to(scores.device)
    nth = float(leaders[n - 1])
    if nth > 0:
        rows = xp.where(values >= disagreement.lowest_contender(nth, members, outputs))[0]
    else:  # a score of zero is exact, so the earliest such rows fill the batch
        rows = xp.concatenate([xp.where(values > 0)[0], xp.where(values[:n] == 0)[0]])[:n]
    # Other threads would not be on the caller's CUDA stream.
    threads = torch.get_num_threads() if on_host else 1
    rows = to_numpy(torch.as_tensor(rows, device=scores.device))
    ranked = disagreement.rank_exactly(rows, n, fetch, members * outputs, threads)
    return torch.from_numpy(ranked).to(scores.device)
