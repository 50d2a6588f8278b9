"""Choose a batch by variance reduction, under the priors that the responses so far support.

It is the rule of `query_by_variance_reduction`, worked with covariances between points instead of
control points, so that no degree limits it. The mean variance is weighted towards where the model
has been wrong by more than it expected, which draws observations to peaks and kinks.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.linalg
from scipy.linalg import blas
from scipy.spatial.distance import cdist

from bsfnum._inputs import require_memory
from bsfnum._kernels.radial import Profile
from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.bezier.smooth.blend import Blend
from bsfnum.bezier.smooth.priors import (
    LENGTHS,
    MEAN_VARIANCE,
    USUAL_NOISE,
    Prior,
    Radial,
    Sites,
    usual_prior,
)
from bsfnum.campaign.domain import Domain, Places

_MOST_OUTPUTS = 4  # the hardest ones steer the batch
_NOISE_RANGE = 1e-9, 1e-2
_CALM_WEIGHT = 0.2  # of a place with no surprise, where the mean surprise adds one


def shortlist_size(n: int) -> int:
    return max(800, 2 * n)


def node_count(visited: int) -> int:
    return min(max(300, 2 * visited), 2000)


class _Plan:
    """One output's covariances between candidates and nodes, as picks are added."""

    def __init__(
        self,
        prior: Prior,
        noise: float,
        weights: Floats,
        pool: Sites,
        nodes: Sites,
        known: Sites,
        noises: Floats,
        n: int,
    ) -> None:
        self.prior, self.noise, self.pool = prior, noise, pool
        lower = scipy.linalg.cholesky(
            self._between(known, known) + np.diag(noises), lower=True, check_finite=False
        )
        at_pool, at_nodes = (
            blas.dtrsm(1.0, lower, self._between(sites, known).T, lower=True, overwrite_b=True)
            for sites in (pool, nodes)
        )
        cross = self._between(pool, nodes).T
        self.cross = blas.dgemm(-1, at_nodes, at_pool, 1, cross, trans_a=True, overwrite_c=True).T
        self.variances = self._variances(pool, at_pool)
        # Each output's gain is a share of its own remaining variance, whatever its units.
        self.cross *= np.sqrt(
            weights / (weights @ self._variances(nodes, at_nodes).clip(min=noise))
        )
        self.explained, self.rank = np.vstack([at_pool, np.empty((n, pool.shape[0]))]), len(lower)

    def _between(self, a: Sites, b: Sites) -> Floats:
        covariance = self.prior.between(a, b)
        covariance += MEAN_VARIANCE
        return covariance

    def _variances(self, sites: Sites, explained: Floats) -> Floats:
        total = self.prior.variance(sites) + MEAN_VARIANCE
        return np.asarray(total - np.einsum("ij,ij->j", explained, explained))

    def gains(self) -> Floats:
        return np.asarray(
            np.vecdot(self.cross, self.cross) / (self.variances.clip(min=0) + self.noise)
        )

    def observe(self, row: int) -> None:
        explained = self.explained[: self.rank]
        shift = self._between(self.pool[[row]], self.pool)[0] - explained[:, row] @ explained
        root = np.sqrt(max(self.variances[row], 0) + self.noise)
        shift /= root
        self.cross = blas.dger(
            -1, self.cross[row] / root, shift, a=self.cross.T, overwrite_a=True
        ).T
        self.variances -= shift**2
        self.explained[self.rank] = shift
        self.rank += 1


def plan(
    domain: Domain,
    blends: Sequence[Blend],
    pool: Places,
    nodes: Places,
    visited: Places,
    failed: int,
    n: int,
) -> Ints:
    """Give n rows of `pool`. The last `failed` of `visited` are places to keep well away from."""
    hardest = sorted((b for b in blends if b.spread), key=lambda blend: -blend.error / blend.spread)
    hardest = hardest[:_MOST_OUTPUTS]
    floats = (pool.size + visited.size) * (nodes.size + 2 * visited.size + n)
    require_memory(floats * (len(hardest) + 1), f"planning {n} picks", "lower n")
    sites = [domain.sites(places) for places in (pool, nodes, visited)]
    guides = [_guide(blend, sites[1]) for blend in hardest]
    if not guides:
        guides = [(usual_prior(domain.space, nodes.points), USUAL_NOISE, np.ones(nodes.size))]
    plans = []
    for prior, noise, weights in guides:
        noises = np.full(visited.size, noise)
        noises[visited.size - failed :] = min(noise, USUAL_NOISE)
        plans.append(_Plan(prior, noise, weights, sites[0], sites[1], sites[2], noises, n))
    picks = np.empty(n, np.int64)
    for count in range(n):
        gains = np.sum([each.gains() for each in plans], axis=0)
        gains[picks[:count]] = -1
        picks[count] = gains.argmax()
        for each in plans:
            each.observe(picks[count])
    return picks


def _guide(blend: Blend, nodes: Sites) -> tuple[Prior, float, Floats]:
    """Give the prior, noise ratio and node weights to plan one output with."""
    prior, observed = blend.guide.prior, blend.data.sites
    if isinstance(prior, Radial):  # a smoother profile would trust extrapolation too far
        metric = prior.metric * LENGTHS[prior.profile]
        prior = dataclasses.replace(prior, profile=Profile.MATERN52, metric=metric)
        distances = cdist(prior.frame(nodes), prior.frame(observed), "sqeuclidean")
    else:
        distances = np.add.outer(prior.variance(nodes), prior.variance(observed))
        distances = (distances - 2 * prior.between(nodes, observed)).clip(min=0)
    # Each node averages the surprises within about the distance of its second neighbour.
    distances /= -np.partition(distances, 1, axis=1)[:, 1:2].clip(min=1e-30)
    nearness, surprises = np.exp(distances.clip(min=-30)), blend.surprises
    local = nearness @ surprises / nearness.sum(axis=1) / (surprises.mean() or 1)
    return prior, float(np.clip(blend.guide.noise, *_NOISE_RANGE)), local + _CALM_WEIGHT
