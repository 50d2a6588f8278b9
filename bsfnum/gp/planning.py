"""Choose a batch by variance reduction, under the priors that the responses so far support.

The mean variance is weighted towards where the model has been wrong by more than it expected, which
draws observations to peaks and kinks.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy.linalg
from scipy.linalg import blas

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.memory import require_memory
from bsfnum.gp.average import ModelAverage
from bsfnum.gp.kernels import MEAN_VARIANCE, USUAL_NOISE, Prior, squared_distances, usual_prior
from bsfnum.gp.layout import Layout, Sites
from bsfnum.gp.reduction import reduce_variance

_MOST_OUTPUTS = 4  # the hardest ones steer the batch, which bounds its time and memory
# Below this range the subtractions lose every digit. Above it, picks would huddle where the prior
# is least sure, and trust a fit that is mostly noise.
_NOISE_RANGE = 1e-9, 1e-2
_UNFOLDED = 128  # picks whose terms stay in the cache, before they join the matrix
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
    floats = (pool.shape[0] + known) * (3 * nodes.shape[0] + 2 * known + 5 * n)
    require_memory(floats * (len(hardest) + 1), f"planning {n} picks", "lower n")
    guides = [_guide(fit, nodes) for fit in hardest]
    outputs = []
    for prior, noise, weights in guides or [
        (usual_prior(layout, nodes), USUAL_NOISE, np.ones(nodes.shape[0]))
    ]:
        noises = np.full(known, noise)
        noises[known - failed :] = min(noise, USUAL_NOISE)
        outputs.append(_Shortlist(prior, noise, weights, pool, nodes, visited, noises, n))
    return np.array(reduce_variance(outputs, n), np.int64)


class _Shortlist:
    """`Candidates` that are one output's values at the pool, with M a weighted mean over nodes.

    A pick needs one row of C and one of CMC among the candidates. Each is its first value less a
    few terms for every earlier pick, so the nodes are met only when the terms are found afresh.
    """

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
        # Pick k takes steps[k] squared from C, and both its products with pulls[k] from CMC.
        self.steps, self.pulls = np.empty((2, n, self.size))
        self.picks: list[int] = []
        self.roots: list[float] = []

    def _between(self, a: Sites, b: Sites) -> Floats:
        covariance = self.prior.between(a, b)
        covariance += MEAN_VARIANCE
        return covariance

    def _variances(self, sites: Sites, explained: Floats) -> Floats:
        total = self.prior.variance(sites) + MEAN_VARIANCE
        return np.asarray(total - np.einsum("ij,ij->j", explained, explained))

    def terms(self) -> tuple[Floats, Floats]:
        steps, cross = self.steps[: len(self.picks)], self.cross
        if self.picks:
            lower = np.tril(steps[:, self.picks].T, -1) + np.diag(self.roots)
            cross = cross - steps.T @ scipy.linalg.solve_triangular(
                lower, cross[self.picks], lower=True
            )
        self.rooted, self.fresh = cross * np.sqrt(self.weights), len(self.picks)
        # For many picks, one product of matrices is quicker than a pass over the nodes for each.
        many = len(self.steps) - self.fresh > self.size // 16
        self.paired = self.rooted @ self.rooted.T if many else None
        gains = np.einsum("ij,ij->i", self.rooted, self.rooted)
        return self.variances - np.einsum("ij,ij->j", steps, steps), gains

    def observe(self, index: int) -> tuple[Floats, Floats]:
        count = len(self.picks)
        if self.paired is not None and count - self.fresh == _UNFOLDED:
            pair = self.steps[self.fresh : count], self.pulls[self.fresh : count]
            factors = np.vstack(pair).T, np.vstack(pair[::-1]).T
            self.paired = blas.dgemm(
                -1, *factors, 1, self.paired.T, trans_b=True, overwrite_c=True
            ).T
            self.fresh = count
        steps, pulls = self.steps[:count], self.pulls[self.fresh : count]
        covariances = self._between(self.pool[[index]], self.pool)[0]
        covariances -= self.explained[:, index] @ self.explained + steps[:, index] @ steps
        paired = self.rooted @ self.rooted[index] if self.paired is None else self.paired[index]
        recent = steps[self.fresh :]
        paired = paired - recent[:, index] @ pulls - pulls[:, index] @ recent
        root = math.sqrt(self.noise + max(covariances[index], 0))
        step = self.steps[count] = covariances / root
        pull = self.pulls[count] = paired / root - step * (paired[index] / root**2 / 2)
        self.picks.append(index)
        self.roots.append(root)
        return step, 2 * step * pull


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
