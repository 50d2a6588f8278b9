"""Query by committee (Seung, Opper and Sompolinsky 1992): ask where the members disagree."""

import math
import warnings
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from bsfnum._inputs import as_batch_size, as_floats, first_row, require_type, to_numpy
from bsfnum._kernels import bernstein, disagreement
from bsfnum._kernels.disagreement import Fetch
from bsfnum._kernels.runtime import Ints
from bsfnum.active_learning import _device
from bsfnum.core.ensemble import Ensemble
from bsfnum.points import Selection, unpack


def query_by_committee(committee: Ensemble, candidates: Any, n: int = 1) -> Selection:
    """Choose the n candidates with the largest disagreement, largest first.

    Disagreement is the population variance across members, averaged over outputs. The picks are
    the exact ranking of `committee.members(candidates)`, and ties go to the earliest row. There
    is no diversity term, so a batch may cluster.
    """
    require_type(committee, Ensemble, "committee")
    parameters, cell_ids = unpack(candidates, "candidates")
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

    rows = _top_rows(scores, n, fetch, len(stack), stack.shape[2])
    return Selection(parameters[rows], cell_ids[rows], rows)


def committee_indices(predictions: Any, n: int = 1) -> Tensor:
    """Give the int64 rows of the n largest disagreements, exactly, as `query_by_committee` does.

    `predictions` is (members, candidates, outputs), or (members, candidates) for one output.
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


def _gather(data: Tensor, axis: int, rows: Ints) -> NDArray[Any]:
    return to_numpy(data.detach().index_select(axis, torch.from_numpy(rows).to(data.device)))


def _top_rows(scores: Tensor, n: int, fetch: Fetch, members: int, outputs: int) -> Tensor:
    """Keep the rows whose scores may be among the top n, and rank those exactly on the host."""
    nth = scores.topk(n, sorted=False).values.min().item()  # topk ranks NaN first
    if math.isnan(nth):
        raise ValueError(
            f"predictions for candidate row {first_row(scores.isnan())} hold NaN or infinity; "
            "every member's predictions must be finite"
        )
    if members == 1:
        message = "a committee of one member never disagrees, so the earliest rows are chosen"
        warnings.warn(message, UserWarning, stacklevel=3)
    if nth > 0:
        rows = (scores >= disagreement.lowest_contender(nth, members, outputs)).nonzero()[:, 0]
    else:  # a score of zero is exact, so the earliest such rows fill the batch
        rows = torch.cat([scores.nonzero()[:, 0], (scores[:n] == 0).nonzero()[:, 0]])[:n]
    # Other threads would not be on the caller's CUDA stream.
    threads = torch.get_num_threads() if scores.is_cpu else 1
    ranked = disagreement.rank_exactly(to_numpy(rows), n, fetch, members * outputs, threads)
    return torch.from_numpy(ranked).to(scores.device)
