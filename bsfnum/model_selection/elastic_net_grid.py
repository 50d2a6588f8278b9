"""Weights on the three terms of an elastic net: its error, its L1 norm and its squared L2 norm."""

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum._support.checks import as_count, as_positive
from bsfnum._support.memory import require_memory


def elastic_net_grid(
    n_lambdas: int = 102, n_alphas: int = 12, n_vertex_copies: int = 1, base: float = 10
) -> Floats:
    """Give (rows, 3) points of the triangle, which crowd towards the first vertex: no penalty.

    The first weight has `n_lambdas` levels from 0 to 1, whose gaps shrink by a factor of `base`
    over that range. At each level but the last, `n_alphas` even steps share the rest between the
    other two. Each vertex is then added one time fewer than `n_vertex_copies`, so that every fold
    keeps one.

    Examples:
        >>> from bsfnum.model_selection.elastic_net_grid import elastic_net_grid
        >>> elastic_net_grid(n_lambdas=2, n_alphas=3).tolist()
        [[0.0, 0.0, 1.0], [0.0, 0.5, 0.5], [0.0, 1.0, 0.0], [1.0, 0.0, 0.0]]
    """
    levels, steps = as_count(n_lambdas, "n_lambdas", 0) - 1, as_count(n_alphas, "n_alphas", 0)
    copies, base = as_count(n_vertex_copies, "n_vertex_copies"), as_positive(base, "base")
    if levels < 0 or not steps:
        return np.empty((0, 3))
    require_memory(9 * (levels * steps + 3 * copies), "this grid", "use fewer levels")
    rest = np.arange(levels, 0, -1) / max(1, levels)
    rest = rest if base == 1 else np.expm1(rest * np.log(base)) / np.expm1(np.log(base))
    rest, shares = rest.repeat(steps), np.tile(np.linspace(0, 1, steps), levels)
    rows = np.column_stack([1 - rest, rest * shares, rest * (1 - shares)])
    return np.vstack([rows, [1, 0, 0], np.tile(np.eye(3), (copies - 1, 1))])
