"""What the data leaves open about each output, and its Bézier models."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bsfnum._support.arrays import Floats
from bsfnum._support.checks import as_count, as_level
from bsfnum._support.memory import require_memory
from bsfnum._support.tensors import next_seed
from bsfnum._support.warnings import warn_caller
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.results import ConvergenceWarning
from bsfnum.bezier.smooth.projection import (
    Projected,
    control_sites,
    in_units,
    project,
    standardised,
)
from bsfnum.bezier.smooth.sites import as_sites
from bsfnum.bezier.space import BezierSpace
from bsfnum.gp import OutputFit, Posterior, Sites
from bsfnum.points import PointsLike


class SmoothPosterior:
    """What the data leaves open about each output. Results are float64, with no autograd link.

    Get one as the `posterior` of a `fit_smooth` result or of a campaign.

    Args:
        fits: One for each output.
        read: Checks points, and gives their sites and their device.
        export: Gives the fits in the Bernstein basis. It is called when a model is first needed.

    Examples:
        >>> from bsfnum import BezierSpace, Samples, fit_smooth
        >>> from bsfnum.sampling import grid
        >>> points = grid(BezierSpace.simplex(1, 1), 10)
        >>> posterior = fit_smooth(Samples(points, points.parameters[:, 1] ** 2)).posterior
        >>> low, high = posterior.interval([[0.45, 0.55]], level=0.9)
        >>> bool(low < posterior.mean([[0.45, 0.55]]) < high)
        True
    """

    def __init__(
        self,
        fits: Sequence[OutputFit],
        read: Callable[[Any], tuple[Sites, torch.device]],
        export: Callable[[], Projected],
    ) -> None:
        self._fits, self._read, self._export = fits, read, export

    @classmethod
    def on(cls, space: BezierSpace, fits: Sequence[OutputFit]) -> "SmoothPosterior":
        """Take points of `space`."""
        return cls(fits, partial(_read, space), partial(project, space, fits))

    @property
    def noise_std(self) -> Tensor:
        """The (outputs,) standard deviation of one measurement of median weight."""
        return torch.tensor([fit.noise_std for fit in self._fits], dtype=torch.float64)

    def mean(self, points: PointsLike) -> Tensor:
        """Give the (rows, outputs) predictions at `points`."""
        return self._each(points, Posterior.predict)

    def std(self, points: PointsLike, *, noise: bool = False) -> Tensor:
        """Give the (rows, outputs) root mean square error of `mean` at `points`.

        That is its error as a guess at the response or, with `noise`, at a new measurement.
        """
        return self._each(points, partial(Posterior.std, noise=noise))

    def interval(
        self, points: PointsLike, level: float = 0.95, *, noise: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Give (low, high) about `mean` at `points`, each (rows, outputs).

        They hold a new measurement with probability `level` or, if `noise` is False, the response
        itself.
        """
        low, high = self._each(
            points, partial(Posterior.interval, level=as_level(level), noise=noise)
        )
        return low, high

    def _each(self, points: PointsLike, method: Callable[[Posterior, Sites], Any]) -> Tensor:
        sites, device = self._read(points)
        columns = [method(fit.posterior, sites) for fit in self._fits]
        return torch.tensor(np.stack(columns, -1), device=device)

    @cached_property
    def _projected(self) -> Projected:
        return self._export()

    def model(self) -> BezierModel:
        """Give `mean` as a new Bézier model, which carries the `region` where it holds.

        One that cannot follow `mean` comes with a `ConvergenceWarning`.
        """
        self._warn_of_failure()
        return self._in_units(self._projected.coefficients)

    def sample_models(self, n_models: int = 10, *, seed: int | None = None) -> list[BezierModel]:
        """Draw `n_models` models of the fit's space, as `Ensemble.from_posterior` needs.

        The same `seed` gives the same models. They have the region of `model`, and its warning.
        """
        count, random = as_count(n_models, "n_models"), np.random.default_rng(next_seed(seed))
        self._warn_of_failure()
        space, projectors = self._projected.space, self._projected.projectors
        nodes = [each.nodes for each in projectors] or [control_sites(space)] * len(self._fits)
        size = nodes[0].shape[0]
        require_memory(
            size * (3 * size + count * (len(self._fits) + 3)),
            f"drawing {count:,} models of {space}",
            "draw fewer, or use std and interval",
        )
        draws = [
            standardised(f, f.posterior.smooth.draw(sites, count, random))
            for f, sites in zip(self._fits, nodes, strict=True)
        ]
        if projectors:
            draws = [each(values) for each, values in zip(projectors, draws, strict=True)]
        return [self._in_units(each) for each in np.transpose(draws)]

    def _warn_of_failure(self) -> None:
        if self._projected.failed:
            warn_caller(self._projected.failure, ConvergenceWarning)

    def _in_units(self, coefficients: Floats) -> BezierModel:
        controls = in_units(self._fits, coefficients)
        return BezierModel(self._projected.space, controls, region=self._projected.region)


def _read(space: BezierSpace, points: PointsLike) -> tuple[Sites, torch.device]:
    parameters, cell_ids = space.unpack(points, "points")
    return as_sites(space, *space.arrays(parameters, cell_ids, "points")), parameters.device
