"""A fit with no degree or penalty to choose."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bsfnum._support.checks import require_type
from bsfnum._support.tensors import to_numpy
from bsfnum.bezier.problem import Problem
from bsfnum.bezier.results import FitDiagnostics, FitResult, MatrixDiagnostics
from bsfnum.bezier.smooth.posterior import SmoothPosterior
from bsfnum.bezier.smooth.sites import as_sites, default_space, layout_of
from bsfnum.bezier.space import BezierSpace
from bsfnum.gp import MAX_POINTS, fit_output
from bsfnum.points import Points, Samples


@dataclass(frozen=True)
class SmoothFitResult(FitResult):
    """A `FitResult` with a posterior. Its metrics are `data_loss`, `data_mse` and `loo_mse`.

    `loo_mse` leaves out one distinct point at a time, and keeps the tuned priors. `outliers` holds,
    for each output, the rows that the others cannot explain and the model omits. The status is
    "degree_limit", and no success, if the model cannot follow the posterior among the samples.
    """

    posterior: SmoothPosterior
    outliers: tuple[Tensor, ...]


def fit_smooth(samples: Samples, space: BezierSpace | None = None) -> SmoothFitResult:
    """Fit a Bézier model that tunes its own smoothness, noise level and degree.

    Each output is an average of Gaussian processes, weighted by how well they explain it. The
    model is their mean, at a degree high enough to follow it. The manual has the method.

    Args:
        samples: From 2 to 10,000 distinct points. A row's noise variance is inverse to its weight.
        space: The domain, by default the simplex of the samples' width. Its degree is used only
            if it is glued.

    Examples:
        >>> from bsfnum import BezierSpace, Samples, fit_smooth
        >>> from bsfnum.sampling import grid
        >>> points = grid(BezierSpace.simplex(1, 1), 10)
        >>> result = fit_smooth(Samples(points, points.parameters[:, 1] ** 2))
        >>> round(result.model([[0.45, 0.55]]).item(), 1)
        0.3
    """
    require_type(samples, Samples, "samples")
    space = default_space(samples.points.parameters, samples.points.cell_ids, space, "samples")
    problem = Problem.checked(space, samples, None, None)
    used = np.flatnonzero(problem.weights)
    points, cells, weights = problem.points[used], problem.cells[used], problem.weights[used]
    if (size := len(np.unique(np.column_stack([cells, points]), axis=0))) > MAX_POINTS:
        raise ValueError(
            f"samples has {size:,} distinct points, above {MAX_POINTS:,}; for that many, "
            "select_degree and fit do as well and are faster"
        )
    layout, sites = layout_of(space), as_sites(space, points, cells)
    fits = [fit_output(layout, sites, values, weights) for values in problem.values[used].T]
    posterior = SmoothPosterior.on(space, fits)
    model = posterior.model()
    predicted = to_numpy(model(Points(points, cells)))
    with np.errstate(over="ignore"):
        errors = np.square(predicted - problem.values[used]).sum(axis=1)
        loss = float(np.average(errors, weights=weights))
        left_out = float(np.square([fit.error for fit in fits]).mean())
    metrics = {"data_mse": loss / len(fits), "data_loss": loss, "loo_mse": left_out}
    size = model.space.n_controls
    diagnostics = FitDiagnostics(
        "smooth",
        MatrixDiagnostics((len(used), size), None, None),
        MatrixDiagnostics((len(used) + size, size), size, None),
    )
    message = "the prior determines every control point"
    if loose := np.flatnonzero(posterior._projected.loose).tolist():
        message += (
            f"; the model cannot follow output(s) {loose} over the whole domain, so predict with "
            "posterior.mean"
        )
    status = "solved"
    if posterior._projected.failed:  # of which `posterior.model` has warned
        status = "degree_limit"
        message = posterior._projected.failure
    outliers = tuple(torch.from_numpy(used[fit.surprises]) for fit in fits)
    for output, rows in enumerate(outliers):
        if len(rows):
            message += (
                f"; row(s) {rows.tolist()} of output {output} are far from what the others suggest"
            )
    return SmoothFitResult(model, metrics, diagnostics, status, message, posterior, outliers)
