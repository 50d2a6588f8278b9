"""A checked least-squares problem, as the solvers see it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch

from bsfnum._kernels import bernstein
from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import require_type
from bsfnum._support.tensors import require_finite, to_numpy
from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.results import FitDiagnostics, FitResult
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Samples

EPSILON = float(np.finfo(np.float64).eps)


class Solution(NamedTuple):
    """What a solver found."""

    coefficients: Floats  # (controls, outputs), fixed rows included
    data_loss: float
    diagnostics: FitDiagnostics
    center: Floats | None = None  # what the ridge shrinks towards, if not zero


@dataclass(frozen=True)
class Problem:
    """Float64 copies of everything that a fit needs."""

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
        points, cells = space.arrays(samples.points.parameters, samples.points.cell_ids, "samples")
        weights, observed = to_numpy(samples.weights), to_numpy(samples.values)
        heaviest = weights.max(initial=0)
        if not (math.isfinite(heaviest) and np.isfinite(observed).all()):  # edited since
            require_finite(samples.values, "values")
            require_finite(samples.weights, "weights")
        if not heaviest:
            raise ValueError("samples has no row with a positive weight; there is nothing to fit")
        pinned = np.zeros((space.n_controls, samples.values.shape[1]))
        free = np.arange(space.n_controls)
        if fixed is not None:
            require_type(fixed, FixedControls, "fixed")
            rows, values = fixed.resolve(space, pinned.shape[1])
            pinned[rows], free = values, np.delete(free, rows)
        return cls(
            space=space,
            points=points.copy(),
            cells=cells.copy(),
            values=np.array(observed, np.float64, order="C"),
            weights=weights / heaviest,
            penalty=penalty,
            smoothing=penalty.smoothness_rows(space) if penalty.smoothness else None,
            pinned=pinned,
            free=free,
        )

    def residuals(self, coefficients: Floats, rows: Ints) -> Floats:
        """Give the (rows, outputs) values less a model's predictions, for some of the samples."""
        tables, threads = self.space.tables, torch.get_num_threads()
        points, cells = self.points.take(rows, axis=0), self.cells[rows]
        predicted = bernstein.predict(tables, points, cells, coefficients[None], threads)[0]
        return np.asarray(self.values.take(rows, axis=0) - predicted)

    def penalty_target(
        self, rows: Floats | scipy.sparse.csr_array, center: Floats | None
    ) -> Floats:
        """Give the right-hand side that makes penalty rows act on `coefficients - center`."""
        if center is None or not self.penalty.ridge:
            return np.zeros((rows.shape[0], self.pinned.shape[1]))
        return np.outer(rows.sum(axis=1), center)

    def result(self, solution: Solution) -> FitResult:
        coefficients, loss, diagnostics, center = solution
        if not np.isfinite(coefficients).all():
            raise ValueError("values are too large: the fit overflows float64; rescale them")
        ridge = smoothness = 0.0
        if self.penalty.ridge:
            offsets = coefficients if center is None else coefficients - center
            ridge = _sum_of_squares(self.penalty.ridge**0.5, offsets)
        if self.smoothing is not None:
            smoothness = _sum_of_squares(1, self.smoothing @ coefficients)
        metrics = {
            "data_mse": loss / coefficients.shape[1],
            "data_loss": loss,
            "ridge_penalty": ridge,
            "smoothness_penalty": smoothness,
            "objective": loss + ridge + smoothness,
        }
        model = BezierModel(self.space, coefficients)
        if ridge + smoothness == np.inf:
            message = "the penalty overflows float64; rescale the values and fixed controls"
            return FitResult(model, metrics, diagnostics, "overflow", message)
        return FitResult(model, metrics, diagnostics, *_outcome(diagnostics))


@np.errstate(over="ignore")
def _sum_of_squares(factor: float, values: Floats) -> float:
    return float(np.square(factor * values).sum())


def _outcome(diagnostics: FitDiagnostics) -> tuple[str, str]:
    """Give a fit's status and message."""
    system = diagnostics.system
    cure = "add observations at new points, lower the degree, or add a QuadraticPenalty"
    stopped = f"the sparse solver stopped unconverged after {diagnostics.iterations} iterations"
    if system.rank not in (None, system.shape[1]) or system.condition_number == np.inf:
        count = "some" if system.rank is None else system.rank
        model = "so this is the minimum-norm model" if diagnostics.converged else f"and {stopped}"
        return "rank_deficient", (
            f"the data and penalty determine only {count} of {system.shape[1]} free control "
            f"points, {model}; {cure}"
        )
    if not diagnostics.converged:
        return "not_converged", f"{stopped}; raise SparseLeastSquares(max_iter=), or {cure}"
    if system.rank is None:
        return "rank_unknown", (
            "the rank is unknown: the solver converged, but the samples are too few or too weak to "
            f"show that every control point is determined; use DenseLeastSquares(), or {cure}"
        )
    return "solved", "every free control point is determined"
