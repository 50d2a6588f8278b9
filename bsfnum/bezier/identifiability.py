"""Decide which control points of a large glued space its data determines.

A cell whose own rows have full rank on its still unknown control points determines them, which may
complete its neighbours in turn. What remains falls into islands that share no row; small islands
get an SVD, and a large one can only be shown deficient, by counting.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from bsfnum._support.arrays import Floats, Ints

MAX_ISLAND = 1000  # control points
_ROUNDS = 30
_MAX_GROWTH = 1e6  # how much a certified control point may magnify an error in the data


class Verdict(NamedTuple):
    """The rank on the free control points, or None where it is unknown."""

    rank: int | None
    deficient: bool
    null_spaces: list[tuple[Ints, Floats]]  # control points, and orthonormal rows over them


def certify_cells(
    blocks: list[tuple[Floats, Ints]], unknown: NDArray[np.bool_], norm: float
) -> NDArray[np.bool_]:
    """Give the control points that stay unknown after passes over the cells.

    A block is a (cells, rows, functions) stack of matrices, with its (cells, functions) controls.
    Errors can grow along a chain of cells, so each control point carries a bound on that growth.
    """
    growth = np.where(unknown, np.inf, 0.0)
    changed = unknown
    for _ in range(_ROUNDS):
        before, unknown = growth.copy(), np.isinf(growth)
        for matrices, controls in blocks:
            counts = unknown[controls].sum(axis=1)
            ready = changed[controls].any(axis=1) & (counts > 0) & (counts <= matrices.shape[1])
            local, columns, counts = matrices[ready], controls[ready], counts[ready]
            missing = unknown[columns]
            values = np.linalg.svd(local * missing[:, None], compute_uv=False)
            least = values[np.arange(len(local)), counts - 1]
            inherited = np.abs(local) @ np.where(missing, 0, before[columns])[..., None]
            pushed = norm + np.linalg.norm(inherited[..., 0], axis=1)
            sure = least * _MAX_GROWTH > pushed
            bounds = np.repeat(pushed[sure] / least[sure], counts[sure])
            np.minimum.at(growth, columns[sure][missing[sure]], bounds)
        changed = unknown & np.isfinite(growth)
        if not changed.any():
            break
    return np.isinf(growth)


def judge_islands(matrix: csr_array, unknown: Ints, n_free: int, cutoff: float) -> Verdict:
    """Find the rank, given that every free control point outside `unknown` is determined."""
    rest = matrix[:, unknown]
    rest.eliminate_zeros()
    pattern = rest.astype(bool)
    labels = csgraph.connected_components(pattern.T @ pattern, directed=False)[1]
    order = np.argsort(labels, kind="stable")
    columns, used = rest[:, order].tocsc(), np.bincount(rest.indices, minlength=len(unknown)) > 0
    stops = np.cumsum(np.bincount(labels))
    lost, decided, null_spaces = int(np.count_nonzero(~used)), True, []
    for start, stop in zip(stops - np.bincount(labels), stops, strict=True):
        if not used[order[start]]:
            continue
        island = columns[:, start:stop]
        rows, indices = np.unique(island.indices, return_inverse=True)
        layout = indices.astype(np.int32), island.indptr.astype(np.int32)  # as SciPy 1.14 needs
        island = type(island)((island.data, *layout), (len(rows), stop - start))
        if stop - start > MAX_ISLAND:
            decided = False
            lost += stop - start - csgraph.structural_rank(island)
            continue
        wide = len(rows) < stop - start
        _, values, vectors = scipy.linalg.svd(island.toarray(), wide, check_finite=False)
        null = vectors[np.count_nonzero(values > cutoff) :]
        lost += len(null)
        if len(null):
            null_spaces.append((unknown[order[start:stop]], null))
    return Verdict(n_free - lost if decided else None, lost > 0, null_spaces)


def judge_smoothed(edges: csr_array, anchored: NDArray[np.bool_], n_free: int) -> Verdict:
    """Under a smoothness penalty, only a constant on each piece with no anchor is undetermined."""
    pieces, labels = csgraph.connected_components(edges.T @ edges, directed=False)
    lost = pieces - len(np.unique(labels[anchored]))
    return Verdict(n_free - lost, lost > 0, [])
