"""A fit with no degree or penalty to choose, and how unsure it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special
import torch
from torch import Tensor

from bsfnum._inputs import as_count, as_level, next_seed, require_memory, require_type, to_numpy
from bsfnum._kernels.runtime import Floats
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.problem import Problem
from bsfnum.bezier.results import FitDiagnostics, FitResult, MatrixDiagnostics
from bsfnum.bezier.smooth.blend import Blend, fit_blends
from bsfnum.bezier.smooth.priors import as_sites, control_sites
from bsfnum.bezier.smooth.projection import NEGLIGIBLE, Projected, project, smooth_space
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Points, Samples


class SmoothPosterior:
    """What the data leaves open about each output. Results are float64, with no autograd link."""

    def __init__(self, blends: Sequence[Blend], projected: Projected) -> None:
        space, coefficients, self._projectors, self._loose = projected
        self._blends = blends
        self._centres, self._spreads = np.array([(b.centre, b.spread) for b in blends]).T
        self._standard = BezierModel(space, coefficients).requires_grad_(False)
        self._mean = self._in_units(coefficients).requires_grad_(False)

    @property
    def noise_std(self) -> Tensor:
        """The (outputs,) standard deviation of one measurement of median weight."""
        return torch.from_numpy(self._spreads * np.sqrt([blend.noise for blend in self._blends]))

    def mean(self, points: Any) -> Tensor:
        """Give the model's (rows, outputs) values, or the process's where the model strays."""
        if self._loose.any():
            return self._moments(points, noise=False)[0]
        values: Tensor = self._mean(points).detach()
        return values

    def std(self, points: Any, *, noise: bool = False) -> Tensor:
        """Give the (rows, outputs) root mean square error of `mean` as a guess at the response.

        With `noise`, it is the error as a guess at a new measurement.
        """
        return self._moments(points, noise)[1]

    def interval(
        self, points: Any, level: float = 0.95, *, noise: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Give (low, high) about `mean`, which hold a new measurement with that probability.

        With `noise=False` they hold the response itself. Each is (rows, outputs).
        """
        freedom = [blend.data.freedom for blend in self._blends]
        quantiles = torch.from_numpy(scipy.special.stdtrit(freedom, (1 + as_level(level)) / 2))
        centre, std = self._moments(points, noise)
        half = std * quantiles.to(std.device)
        return centre - half, centre + half

    def _moments(self, points: Any, noise: bool) -> tuple[Tensor, Tensor]:
        space = self._standard.space
        parameters, cell_ids = space.unpack(points, "points")
        rows, cells = parameters.detach().cpu().double(), cell_ids.cpu()
        space.validate_rows(rows, cells, "points")
        centres, errors = (to_numpy(m(Points(rows, cells))) for m in (self._mean, self._standard))
        if len(rows):
            sites = as_sites(space, to_numpy(rows), to_numpy(cells))
            means, variances = np.transpose([b.moments(sites) for b in self._blends], (1, 2, 0))
            gaps = np.square(errors - means)
            strayed = self._loose & (gaps > np.maximum(variances, NEGLIGIBLE))
            centres = np.where(strayed, self._centres + self._spreads * means, centres)
            variances += np.where(strayed, 0, gaps) + [noise * b.noise for b in self._blends]
            errors = np.sqrt(variances) * self._spreads
        device = parameters.device
        return torch.tensor(centres, device=device), torch.tensor(errors, device=device)

    def sample_models(self, n_models: int = 10, *, seed: int | None = None) -> list[BezierModel]:
        """Draw models of the fit's space, as `Ensemble.from_posterior` needs."""
        count, random = as_count(n_models, "n_models"), np.random.default_rng(next_seed(seed))
        nodes = [each.nodes for each in self._projectors]
        nodes = nodes or [control_sites(self._mean.space)] * len(self._blends)
        size = nodes[0].shape[0]
        require_memory(
            size * (3 * size + count * (len(self._blends) + 3)),
            f"drawing {count:,} models of {self._mean.space}",
            "draw fewer, or use std and interval",
        )
        draws = [b.draw(sites, count, random) for b, sites in zip(self._blends, nodes, strict=True)]
        if self._projectors:
            draws = [each(values) for each, values in zip(self._projectors, draws, strict=True)]
        return [self._in_units(each) for each in np.transpose(draws)]

    def _in_units(self, coefficients: Floats) -> BezierModel:
        with np.errstate(over="ignore"):
            coefficients = self._centres + self._spreads * coefficients
        if not np.isfinite(coefficients).all():
            raise ValueError("values are too large: the fit overflows float64; rescale them")
        return BezierModel(self._standard.space, coefficients)


@dataclass(frozen=True)
class SmoothFitResult(FitResult):
    """A `FitResult` with a posterior. Its metrics are `data_loss`, `data_mse` and `loo_mse`.

    `loo_mse` leaves out one distinct point at a time, and keeps the tuned priors.
    """

    posterior: SmoothPosterior


def fit_smooth(samples: Samples, space: BezierSpace | None = None) -> SmoothFitResult:
    """Fit a Bézier model that tunes its own smoothness, noise level and degree.

    Each output is an average of Gaussian processes, weighted by how well they explain it. The
    model is their mean, at a degree high enough to follow it. docs/smooth-fits.md has the method.

    Args:
        samples: From 2 to 10,000 distinct points. A row's noise variance is inverse to its weight.
        space: The domain, by default the simplex of the samples' width. Its degree is used only
            if it is glued.
    """
    require_type(samples, Samples, "samples")
    space = default_space(samples.points.parameters, samples.points.cell_ids, space, "samples")
    problem = Problem.checked(space, samples, None, None)
    return smooth_result(problem, fit_blends(problem))


def default_space(
    parameters: Tensor, cell_ids: Tensor, space: BezierSpace | None, name: str
) -> BezierSpace:
    """Check that `space` can bear a smooth prior, or give the simplex of the points' width."""
    if space is None:
        if not len(parameters):
            raise ValueError(f"{name} is empty")
        if cell_ids.any():
            raise ValueError(f"{name} lies in several cells; pass their BezierSpace as space=")
        space = BezierSpace.simplex(parameters.shape[1] - 1, degree=1)
    return smooth_space(space)


def smooth_result(
    problem: Problem, blends: Sequence[Blend], region: Floats | None = None
) -> SmoothFitResult:
    """Write fitted blends as a model, which need only follow them within `region`."""
    projected = project(problem.space, blends, region)
    posterior = SmoothPosterior(blends, projected)
    model = posterior._in_units(projected.coefficients)
    used = np.flatnonzero(problem.weights)
    predicted = to_numpy(model(Points(problem.points[used], problem.cells[used])))
    with np.errstate(over="ignore"):
        errors = np.square(predicted - problem.values[used]).sum(axis=1)
        loss = float(np.average(errors, weights=problem.weights[used]))
        left_out = float(np.square([blend.error for blend in blends]).mean())
    metrics = {"data_mse": loss / len(blends), "data_loss": loss, "loo_mse": left_out}
    size = model.space.n_controls
    diagnostics = FitDiagnostics(
        "smooth",
        MatrixDiagnostics((len(used), size), None, None),
        MatrixDiagnostics((len(used) + size, size), size, None),
    )
    message = "the prior determines every control point"
    if loose := np.flatnonzero(projected.loose).tolist():
        message += (
            f"; the model cannot follow output(s) {loose} over the whole domain, so predict with "
            "posterior.mean"
        )
    return SmoothFitResult(model, metrics, diagnostics, "solved", message, posterior)
