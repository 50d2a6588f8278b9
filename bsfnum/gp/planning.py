"""Choose a batch by variance reduction, under the priors that the responses so far support.

The mean variance is weighted towards where the model has been wrong by more than it expected, which
draws observations to peaks and kinks.
"""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
from scipy.linalg import blas

from bsfnum._inputs import require_memory
from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.gp.average import ModelAverage
from bsfnum.gp.layout import Layout, Sites
from bsfnum.gp.pending import Pending
from bsfnum.gp.priors import (
    MEAN_VARIANCE,
    USUAL_NOISE,
    Prior,
    squared_distances,
    usual_prior,
)
from bsfnum.gp.reduction import reduce_variance

_MOST_OUTPUTS = 4  # the hardest ones steer the batch, which bounds its time and memory
# Below this range the subtractions lose every digit. Above it, picks would huddle where the prior
# is least sure, and trust a fit that is mostly noise.
_NOISE_RANGE = 1e-9, 1e-2
_CALM_WEIGHT = 0.2  # of a place with no surprise, where the mean surprise adds one: none is ignored


def shortlist_size(n: int) -> int:
    """Give how many candidates are worth scoring for n picks."""
    return max(800, 2 * n)


def node_count(visited: int) -> int:
    """Give how many nodes resolve the gaps between that many sites."""
    return min(max(300, 2 * visited), 2000)


def plan_batch(
    layout: Layout,
    fits: Sequence[ModelAverage],
    pool: Sites,
    nodes: Sites,
    visited: Sites,
    failed: int,
    n: int,
) -> Ints:
    """Give the n rows of `pool` that most lower the mean variance over `nodes`.

    Args:
        fits: The outputs to learn. With none, the usual prior stands for them.
        visited: Sites that are measured or pending.
        failed: How many of the last of `visited` are sites to keep well away from.
    """
    hardest = sorted((fit for fit in fits if fit.spread), key=lambda fit: -fit.error / fit.spread)
    hardest, known = hardest[:_MOST_OUTPUTS], visited.shape[0]
    floats = (pool.shape[0] + known) * (nodes.shape[0] + 2 * known + 3 * n)
    require_memory(floats * (len(hardest) + 1), f"planning {n} picks", "lower n")
    guides = [_guide(fit, nodes) for fit in hardest]
    outputs = []
    for prior, noise, weights in guides or [
        (usual_prior(layout, nodes), USUAL_NOISE, np.ones(nodes.shape[0]))
    ]:
        noises = np.full(known, noise)
        noises[known - failed :] = min(noise, USUAL_NOISE)
        outputs.append(_Shortlist(prior, noise, weights, pool, nodes, visited, noises))
    return np.array(reduce_variance(outputs, n), np.int64)


class _Shortlist:
    """`Candidates` whose variables are one output's values at the pool, then at the nodes."""

    def __init__(
        self,
        prior: Prior,
        noise: float,
        weights: Floats,
        pool: Sites,
        nodes: Sites,
        known: Sites,
        noises: Floats,
    ) -> None:
        self.prior, self.noise, self.pool, self.size = prior, noise, pool, pool.shape[0]
        lower = scipy.linalg.cholesky(
            self._between(known, known) + np.diag(noises), lower=True, check_finite=False
        )
        self.explained, at_nodes = (
            blas.dtrsm(1.0, lower, self._between(sites, known).T, lower=True, overwrite_b=True)
            for sites in (pool, nodes)
        )
        cross = self._between(pool, nodes).T
        self.cross = blas.dgemm(
            -1, at_nodes, self.explained, 1, cross, trans_a=True, overwrite_c=True
        ).T
        self.variances = self._variances(pool, self.explained)
        # Each output's gain is a share of its own remaining variance, whatever its units.
        self.weights = weights / (weights @ self._variances(nodes, at_nodes).clip(min=noise))
        self.pending = Pending(self._times, self.size + len(weights))

    def _between(self, a: Sites, b: Sites) -> Floats:
        covariance = self.prior.between(a, b)
        covariance += MEAN_VARIANCE
        return covariance

    def _variances(self, sites: Sites, explained: Floats) -> Floats:
        total = self.prior.variance(sites) + MEAN_VARIANCE
        return np.asarray(total - np.einsum("ij,ij->j", explained, explained))

    def _times(self, vector: Floats) -> Floats:
        """Leave out the covariances among nodes, which no candidate's score depends on."""
        rows = np.flatnonzero(vector[: self.size])
        if not len(rows):
            return np.append(self.cross @ vector[self.size :], np.zeros(len(self.weights)))
        among = self._between(self.pool[rows], self.pool)
        among -= self.explained[:, rows].T @ self.explained
        return np.asarray(vector[rows] @ np.hstack([among, self.cross[rows]]))

    def row(self, index: int) -> Floats:
        return np.eye(1, self.size + len(self.weights), index).ravel()

    def evaluate(self, vectors: Floats) -> Floats:
        return vectors[:, : self.size]

    def weigh(self, vector: Floats) -> Floats:
        return np.append(np.zeros(self.size), self.weights * vector[self.size :])

    def terms(self) -> tuple[Floats, Floats]:
        at_pool, at_nodes = np.hsplit(self.pending.steps, [self.size])
        cross = self.cross - at_pool.T @ at_nodes if len(at_pool) else self.cross
        return self.variances - np.square(at_pool).sum(axis=0), np.square(cross) @ self.weights


def _guide(fit: ModelAverage, nodes: Sites) -> tuple[Prior, float, Floats]:
    """Give the prior, noise ratio and node weights to plan one output with."""
    prior, observed = fit.guide.prior, fit.data.sites
    distances = squared_distances(prior, nodes, observed)
    # Each node averages the surprises within about the distance of its second neighbour.
    distances /= -np.partition(distances, 1, axis=1)[:, 1:2].clip(min=1e-30)
    nearness, surprises = np.exp(distances.clip(min=-30)), fit.surprises
    local = nearness @ surprises / nearness.sum(axis=1) / (surprises.mean() or 1)
    weights = local + _CALM_WEIGHT
    if fit.warp.knee is not None:  # the same warped error is a larger one among large values
        sizes = np.abs(fit.predict(nodes)) + fit.warp.knee
        sizes = (sizes / sizes.max()) ** 2
        weights *= sizes / sizes.mean() + _CALM_WEIGHT
    return prior, float(np.clip(fit.guide.noise, *_NOISE_RANGE)), weights
