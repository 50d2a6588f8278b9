"""Variance reduction on glued cells, where the prior's precision and every basis row are sparse."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from bsfnum._kernels import bernstein
from bsfnum._support.arrays import Floats, Ints
from bsfnum.bezier.basis import sparse_design
from bsfnum.bezier.space import BezierSpace
from bsfnum.gp.conditioning import Pending
from bsfnum.gp.defaults import DEFAULTS
from bsfnum.gp.kernels import GraphKernel


class MeshControls:
    """`Variables` that are the control points. Only their covariance is dense.

    Args:
        known: The observations' basis rows, each times the root of its weight.
        moments: M, the mean of b bᵀ over the region.
    """

    def __init__(
        self,
        space: BezierSpace,
        edges: csr_array,
        points: Floats,
        cells: Ints,
        known: csr_array,
        moments: csr_array,
    ) -> None:
        self.space, self.points, self.cells, self.moments = space, points, cells, moments
        observed = known.T @ known / DEFAULTS.planning_noise
        precision = (GraphKernel(edges).precision + observed).toarray(order="F")
        factor = lapack.dpotrf(precision, overwrite_a=True)[0]
        covariance = lapack.dpotri(factor, overwrite_c=True)[0].T
        for start in range(0, len(covariance), 256):  # mirror the triangle, a strip at a time
            strip = slice(start, start + 256)
            covariance[strip, start:] += np.triu(covariance[start:, strip].T, 1)
        self.covariance, self.basis = covariance, sparse_design(space, points, cells)
        self.pending = Pending(covariance.__matmul__, len(covariance))

    def row(self, index: int) -> Floats:
        return np.asarray(self.basis[[index]].toarray()[0])

    def evaluate(self, vectors: Floats) -> Floats:
        return np.asarray((self.basis @ vectors.T).T)

    def weigh(self, vector: Floats) -> Floats:
        return np.asarray(self.moments @ vector)

    def terms(self) -> tuple[Floats, Floats]:
        covariance, steps = self.covariance, self.pending.steps
        covariance = covariance - steps.T @ steps if len(steps) else covariance
        tables, terms = self.space.tables, np.empty((2, len(self.cells)))
        order = np.argsort(self.cells, kind="stable")
        weighed = np.ascontiguousarray((self.moments @ covariance).T)
        for rows in np.split(order, np.flatnonzero(np.diff(self.cells[order])) + 1):
            cell = self.cells[rows[0]]
            own = tables.controls[tables.offsets[cell] : tables.offsets[cell + 1]]
            basis = bernstein.local_basis(tables, self.points[rows], self.cells[rows])[
                :, : len(own)
            ]
            strip = covariance[own]
            blocks = np.stack([strip[:, own], strip @ weighed[own].T])
            terms[:, rows] = (basis @ blocks * basis).sum(axis=2)
        return terms[0], terms[1]
