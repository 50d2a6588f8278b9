"""A checked least-squares problem, as the solvers see it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch

from bsfnum._inputs import require_finite, require_type, to_numpy
from bsfnum._kernels import bernstein
from bsfnum._kernels.runtime import Floats, Ints, doubles
from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.results import FitDiagnostics, FitResult
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Samples


class Solution(NamedTuple):
    """What a solver found."""

    coefficients: Floats  # (controls, outputs), fixed rows included
    data_loss: float
    diagnostics: FitDiagnostics


@dataclass(frozen=True)
class Problem:
    """Float64 copies or views of everything that a fit needs."""

    space: BezierSpace
    points: Floats
    cells: Ints
    values: Floats
    weights: Floats  # scaled so that the largest is one
    penalty: QuadraticPenalty
    smoothing: scipy.sparse.csr_array | None
    pinned: Floats  # (controls, outputs): the fixed values, and zeros in the free rows
    free: Ints

    @classmethod
    def checked(
        cls,
        space: BezierSpace,
        samples: Samples,
        penalty: QuadraticPenalty | None,
        fixed: FixedControls | None,
    ) -> "Problem":
        penalty = QuadraticPenalty() if penalty is None else penalty
        require_type(space, BezierSpace, "space")
        require_type(samples, Samples, "samples")
        require_type(penalty, QuadraticPenalty, "penalty")
        space.validate(samples.points, "samples")
        require_finite(samples.values, "values")
        weights = to_numpy(samples.weights)
        if not weights.any():
            raise ValueError("samples has no row with a positive weight; there is nothing to fit")
        pinned = np.zeros((space.n_controls, samples.values.shape[1]))
        free = np.arange(space.n_controls)
        if fixed is not None:
            require_type(fixed, FixedControls, "fixed")
            rows, values = fixed.resolve(space, pinned.shape[1])
            pinned[rows], free = values, np.delete(free, rows)
        return cls(
            space=space,
            points=doubles(to_numpy(samples.points.parameters)),
            cells=to_numpy(samples.points.cell_ids),
            values=doubles(to_numpy(samples.values)),
            weights=weights / weights.max(),
            penalty=penalty,
            smoothing=penalty.smoothness_rows(space) if penalty.smoothness else None,
            pinned=pinned,
            free=free,
        )

    def squared_errors(self, coefficients: Floats, rows: Ints) -> Floats:
        """Give the (rows, outputs) squared errors of a model on some of the samples."""
        tables, threads = self.space.tables, torch.get_num_threads()
        points, cells = self.points[rows], self.cells[rows]
        predicted = bernstein.predict(tables, points, cells, coefficients[None], threads)[0]
        return np.asarray(np.square(predicted - self.values[rows]))

    def result(self, solution: Solution) -> FitResult:
        coefficients, loss, diagnostics = solution
        if not np.isfinite(coefficients).all():
            raise ValueError("values are too large: the fit overflows float64; rescale them")
        ridge = smoothness = 0.0
        if self.penalty.ridge:
            ridge = self.penalty.ridge * float(np.square(coefficients).sum())
        if self.smoothing is not None:
            smoothness = float(np.square(self.smoothing @ coefficients).sum())
        metrics = {
            "data_mse": loss / coefficients.shape[1],
            "data_loss": loss,
            "ridge_penalty": ridge,
            "smoothness_penalty": smoothness,
            "objective": loss + ridge + smoothness,
        }
        status, message = "solved", "every free control point is determined"
        if diagnostics.system.rank != len(self.free):
            status = "rank_deficient"
            message = (
                f"the data and penalty determine only {diagnostics.system.rank} of "
                f"{len(self.free)} free control points, so this is the minimum-norm model; "
                "add observations at new points, lower the degree, or add a QuadraticPenalty"
            )
        model = BezierModel(self.space, coefficients)
        return FitResult(model, metrics, diagnostics, status, message)
