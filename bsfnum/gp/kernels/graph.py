"""A Matérn kernel on a graph, such as the control net of glued Bézier cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import matrix_power, splu

from bsfnum._support.arrays import Floats
from bsfnum.gp.kernels.base import Kernel
from bsfnum.gp.sites import Sites, chunks


@dataclass(frozen=True, eq=False)
class GraphKernel(Kernel):
    """Columns with precision (L + shift)**order, for the Laplacian L = edgesᵀ edges.

    Order one penalises slopes, and higher ones bending. The shift is `decay / columns`, so that
    `decay` means about the same on any graph. A site is a sparse row of weights on the columns.
    """

    edges: scipy.sparse.sparray
    order: int = 2
    decay: float = 20.0

    @cached_property
    def _shifted(self) -> scipy.sparse.sparray:
        size = self.edges.shape[1]
        return self.edges.T @ self.edges * (size / self.decay) + scipy.sparse.eye_array(size)

    @cached_property
    def _solve(self) -> Callable[[Floats], Floats]:
        solve: Callable[[Floats], Floats] = splu(self._shifted.tocsc(), "MMD_AT_PLUS_A").solve
        return solve

    @property
    def precision(self) -> scipy.sparse.sparray:
        """The sparse inverse of the columns' covariance."""
        return matrix_power(self._shifted, self.order) / self.edges.shape[1]

    def _with_columns(self, sites: Sites) -> Floats:
        """Give the (columns, sites) covariances. The constant has variance one."""
        columns: Floats = sites.toarray().T * sites.shape[1]
        for _ in range(self.order):
            columns = self._solve(columns)
        return columns

    def between(self, a: Sites, b: Sites) -> Floats:
        if a.shape[0] < b.shape[0]:
            return self.between(b, a).T
        return np.hstack([a @ self._with_columns(b[part]) for part in chunks(*b.shape)])

    def diagonal(self, sites: Sites) -> Floats:
        parts = [sites[part] for part in chunks(*sites.shape)]
        return np.concatenate([p.multiply(self._with_columns(p).T).sum(axis=1) for p in parts])
