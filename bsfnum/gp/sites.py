"""Inputs to a process, dense or sparse."""

from typing import Any

import numpy as np
import scipy.sparse

Sites = Any  # (rows, columns) floats, or a sparse array where the layout has edges


def stacked(a: Sites, b: Sites) -> Sites:
    return scipy.sparse.vstack([a, b], "csr") if scipy.sparse.issparse(a) else np.vstack([a, b])


def chunks(rows: int, width: int, values: int = 1 << 20) -> list[slice]:
    """Cut `rows` rows into slices of about that many values."""
    step = max(1, values // max(width, 1))
    return [slice(start, start + step) for start in range(0, max(rows, 1), step)]
