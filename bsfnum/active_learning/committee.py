"""Query by committee (Seung, Opper and Sompolinsky 1992): ask where the members disagree."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bsfnum._inputs import as_batch_size, as_floats, first_row, require_type, to_numpy
from bsfnum._kernels import bernstein, disagreement
from bsfnum._kernels.disagreement import Fetch
from bsfnum._kernels.runtime import Floats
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
    points, cells, coefficients = map(to_numpy, (parameters, cell_ids, stack))
    scores = disagreement.bezier_scores(tables, points, cells, coefficients, threads)

    def fetch(rows: Any) -> Any:
        return bernstein.predict(tables, points[rows], cells[rows], coefficients, threads=1)

    rows = _top_rows(scores, n, fetch, len(stack), stack.shape[2]).to(parameters.device)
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
    array = to_numpy(values)
    scores = disagreement.array_scores(array, torch.get_num_threads())
    picks = _top_rows(scores, n, lambda rows: array.take(rows, axis=1), members, outputs)
    return picks.to(values.device)


def _top_rows(scores: Floats, n: int, fetch: Fetch, members: int, outputs: int) -> Tensor:
    if np.isnan(scores.max()):
        raise ValueError(
            f"predictions for candidate row {first_row(torch.from_numpy(scores).isnan())} hold "
            "NaN or infinity; every member's predictions must be finite"
        )
    if members == 1:
        message = "a committee of one member never disagrees, so the earliest rows are chosen"
        warnings.warn(message, UserWarning, stacklevel=3)
    rows = disagreement.contenders(scores, n, members, outputs)
    threads = torch.get_num_threads()
    return torch.from_numpy(disagreement.rank_exactly(rows, n, fetch, members * outputs, threads))
