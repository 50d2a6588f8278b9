"""Rank candidates by variance reduction, under the kernels that the responses so far support.

The mean variance is weighted towards where the model has been wrong by more than it expected, which
draws observations to peaks and kinks.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import blas

from bsfnum._support.arrays import Floats
from bsfnum._support.memory import require_memory
from bsfnum.gp.conditioning import Pending
from bsfnum.gp.defaults import DEFAULTS, Defaults
from bsfnum.gp.kernels import Kernel
from bsfnum.gp.layout import Layout
from bsfnum.gp.likelihood import NormalLikelihood, Observations
from bsfnum.gp.output_fit import OutputFit
from bsfnum.gp.process import Hyperparameters, Process, Projection
from bsfnum.gp.reduction import VarianceReduction
from bsfnum.gp.sites import Sites
from bsfnum.gp.transforms import Logarithmic

MEAN_VARIANCE = 1.0  # stands for the unknown mean, as a flat prior would need data
_MOST_OUTPUTS = 4  # the hardest ones steer the batch, which bounds its time and memory
_LEAST_NOISE = 1e-9  # below it, the subtractions lose every digit
_UNFOLDED = 128  # picks whose terms stay in the cache, before they join the matrix


class Guide(NamedTuple):
    """What one output is planned with. `weights` say how much the variance at each node counts."""

    kernel: Kernel
    noise: float
    weights: Floats


def shortlist_size(n: int) -> int:
    """Give how many candidates are worth scoring for n picks."""
    return max(800, 2 * n)


def node_count(visited: int) -> int:
    """Give how many nodes resolve the gaps between that many sites."""
    return min(max(300, 2 * visited), 2000)


def plan(
    layout: Layout,
    fits: Sequence[OutputFit],
    pool: Sites,
    nodes: Sites,
    visited: Sites,
    failed: int,
    n: int,
    defaults: Defaults = DEFAULTS,
) -> VarianceReduction:
    """Rank the rows of `pool`, for n picks, by how much they lower the mean variance over `nodes`.

    Args:
        fits: The outputs to learn. With none, the usual kernel stands for them.
        visited: Sites that are measured or pending.
        failed: How many of the last of `visited` are sites to keep well away from.
    """
    varied = [fit for fit in fits if fit.spread]
    hardest = sorted(varied, key=lambda fit: -fit.error / fit.spread)[:_MOST_OUTPUTS]
    known = visited.shape[0]
    floats = (pool.shape[0] + known) * (3 * nodes.shape[0] + 2 * known + 5 * n)
    require_memory(floats * (len(hardest) + 1), f"planning {n} picks", "lower n")
    guides = [guide_for(fit, nodes) for fit in hardest]
    if not guides:
        kernel = layout.usual_kernel(nodes, defaults)
        guides = [Guide(kernel, defaults.planning_noise, np.ones(nodes.shape[0]))]
    outputs = []
    for guide in guides:
        weights = np.ones(known)
        weights[known - failed :] = max(1, guide.noise / defaults.planning_noise)
        # With no runs yet, one of no weight stands in.
        sites = visited if known else nodes[:1]
        data = Observations.single(sites, np.zeros(sites.shape[0]), weights if known else _NONE)
        likelihood = NormalLikelihood(guide.noise, scale=1.0)
        prior = Hyperparameters(guide.kernel, likelihood, mean_variance=MEAN_VARIANCE)
        outputs.append(_Shortlist(Process(prior, data), guide, pool, nodes, n))
    return VarianceReduction(outputs)


_NONE = np.array([1e-100])


def guide_for(fit: OutputFit, nodes: Sites) -> Guide:
    posterior = fit.posterior
    defaults = posterior.defaults
    planning = fit.planning_hyperparameters
    distances = planning.kernel.squared_distances(nodes, fit.data.sites)
    # Each node averages the scores within about the distance of its second neighbour.
    distances /= -np.partition(distances, 1, axis=1)[:, 1:2].clip(min=1e-30)
    nearness = np.exp(distances.clip(min=-30))
    scores = fit.squared_scores
    weights = nearness @ scores / nearness.sum(axis=1) / (scores.mean() or 1) + defaults.calm_weight
    if isinstance(posterior.transform, Logarithmic):  # an error is then larger among large values
        sizes = np.abs(posterior.smooth.predict(nodes)) + posterior.transform.asinh_scale
        sizes = (sizes / sizes.max()) ** 2
        weights *= sizes / sizes.mean() + defaults.calm_weight
    return Guide(planning.kernel, max(planning.likelihood.noise, _LEAST_NOISE), weights)


class _Shortlist:
    """`Measurable` candidates that are a process's values at the pool. M is a mean over nodes.

    A pick needs one row of C and one of CMC among the candidates. Each is its first value less a
    few terms for every earlier pick, so the nodes are met only when the terms are found afresh.
    """

    def __init__(self, process: Process, guide: Guide, pool: Sites, nodes: Sites, n: int) -> None:
        self.noise = guide.noise
        self._process = process
        self._pool = process.project(pool)
        at_nodes = process.project(nodes)
        self._cross = process.covariance(self._pool, at_nodes)
        self._variances = process.variance(self._pool)
        # Each output's gain is a share of its own remaining variance, whatever its units.
        remaining = process.variance(at_nodes).clip(min=guide.noise)
        self._weights = guide.weights / (guide.weights @ remaining)
        # Pick k takes its step squared from C, and both its products with pulls[k] from CMC.
        self._pending = Pending(self._times, pool.shape[0])
        self._pulls = np.empty((n, pool.shape[0]))
        self._picks: list[int] = []
        self._deviations: list[float] = []

    def _times(self, vector: Floats) -> Floats:
        rows = np.flatnonzero(vector)
        sites, mean, explained, unknown = self._pool
        some = Projection(sites[rows], mean[rows], explained[:, rows], unknown[rows])
        return vector[rows] @ self._process.covariance(some, self._pool)

    def terms(self) -> tuple[Floats, Floats]:
        steps = self._pending.steps
        cross = self._cross
        if self._picks:
            lower = np.tril(steps[:, self._picks].T, -1) + np.diag(self._deviations)
            at_nodes = scipy.linalg.solve_triangular(lower, cross[self._picks], lower=True)
            cross = cross - steps.T @ at_nodes
        self._rooted = cross * np.sqrt(self._weights)
        self._fresh = len(self._picks)
        # For many picks, one product of matrices is quicker than a pass over the nodes for each.
        many = len(self._pulls) - self._fresh > len(cross) // 16
        self._paired = self._rooted @ self._rooted.T if many else None
        gains = np.einsum("ij,ij->i", self._rooted, self._rooted)
        return self._variances - np.einsum("ij,ij->j", steps, steps), gains

    def _paired_row(self, index: int) -> Floats:
        """Give one row of CMC."""
        count = len(self._picks)
        steps = self._pending.steps[self._fresh :]
        pulls = self._pulls[self._fresh : count]
        if self._paired is None:
            row = self._rooted @ self._rooted[index]
        elif len(steps) < _UNFOLDED:
            row = self._paired[index]
        else:
            factors = np.vstack([steps, pulls]).T, np.vstack([pulls, steps]).T
            folded = blas.dgemm(-1, *factors, 1, self._paired.T, trans_b=True, overwrite_c=True)
            self._paired = folded.T
            self._fresh = count
            return np.asarray(folded[:, index])
        return np.asarray(row - steps[:, index] @ pulls - pulls[:, index] @ steps)

    def observe(self, index: int) -> tuple[Floats, Floats]:
        paired = self._paired_row(index)
        step, deviation = self._pending.observe_variable(index, self.noise)
        pull = paired / deviation - step * (paired[index] / deviation**2 / 2)
        self._pulls[len(self._picks)] = pull
        self._picks.append(index)
        self._deviations.append(deviation)
        return step, 2 * step * pull
