"""The chance that a run succeeds: a probit Gaussian process, by expectation propagation.

The method is that of Rasmussen and Williams (2006, section 3.6), with all sites updated at once.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

from bsfnum._support.arrays import Floats
from bsfnum.gp.hyperparameters import Search, descend
from bsfnum.gp.kernels import Prior, Radial, usual_prior
from bsfnum.gp.layout import Layout, Sites, chunks
from bsfnum.gp.process import Observations
from bsfnum.gp.selection import TUNING_POINTS
from bsfnum.gp.transforms import Warp

# Prior variances: from failures that strike anywhere alike, to those that a sharp edge bounds.
_SCALES = 0.01, 4.0, 1000.0
_MEAN_VARIANCE = 4.0
_MARGIN = 2.0  # of log probability, without which a few stray failures would pass for a pattern
_SWEEPS, _DAMPING = 25, 0.6


@dataclass(frozen=True)
class Classifier:
    """Success is where a latent process, plus standard normal noise, is positive.

    Attributes:
        score: The log probability of each outcome given the others, summed.
    """

    prior: Prior
    scale: float
    sites: Sites
    dual: Floats
    whiten: Floats
    score: float

    def chance(self, sites: Sites) -> Floats:
        chances = np.empty(sites.shape[0])
        for part in chunks(len(chances), len(self.dual)):
            cross = self.scale * self.prior.between(sites[part], self.sites) + _MEAN_VARIANCE
            variances = self.scale * self.prior.variance(sites[part]) + _MEAN_VARIANCE
            variances -= np.square(cross @ self.whiten.T).sum(axis=1)
            chances[part] = ndtr(cross @ self.dual / np.sqrt(1 + variances.clip(min=0)))
        return chances


def fit_classifier(layout: Layout, sites: Sites, succeeded: NDArray[np.bool_]) -> Classifier | None:
    """Fit some successes and failures, or give None if the failures show no pattern.

    A regression on them says which factors matter.
    """
    rows = np.sort(np.random.default_rng(0).permutation(len(succeeded))[:TUNING_POINTS])
    sites, signs, none = sites[rows], np.where(succeeded[rows], 1.0, -1.0), np.zeros(len(rows))
    priors = [usual_prior(layout, sites)]
    if np.ptp(signs) and len(rows) > 4 and layout.edges is None:
        data = Observations(sites, Warp.of(signs, none + 1).exactly(signs), none + 1, none, none)
        priors += [descend(Search(layout.frame(sites), data, shaped=True).start()).prior]
    # A regression needs short lengths to follow a step, which the probit link makes for nothing.
    priors += [
        replace(each, metric=each.metric / 3, gaps=each.gaps / 9)
        for each in priors
        if isinstance(each, Radial)
    ]
    anywhere = _propagate(priors[0], _SCALES[0], sites, signs)
    fits = [_propagate(prior, scale, sites, signs) for prior in priors for scale in _SCALES[1:]]
    best = max(fits, key=lambda each: each.score)
    return best if best.score > anywhere.score + _MARGIN else None


def _propagate(prior: Prior, scale: float, sites: Sites, signs: Floats) -> Classifier:
    covariance = scale * prior.between(sites, sites) + _MEAN_VARIANCE
    precisions, pulls = np.zeros((2, len(signs)))
    for sweep in range(_SWEEPS + 1):
        roots = np.sqrt(precisions)
        inner = np.eye(len(signs)) + roots[:, None] * covariance * roots
        lower = scipy.linalg.cholesky(inner, lower=True, check_finite=False)
        whiten = scipy.linalg.lapack.dtrtri(lower, lower=True)[0] * roots
        explained = whiten @ covariance
        dual = pulls - (explained @ pulls) @ whiten
        variances = covariance.diagonal() - np.einsum("ij,ij->j", explained, explained)
        # The cavity is the posterior at a site without that site's own outcome.
        cavity = 1 / np.maximum(1 / variances - precisions, 1 / covariance.diagonal())
        centres = cavity * (covariance @ dual / variances - pulls)
        z = signs * centres / np.sqrt(1 + cavity)
        ratios = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        tilted = cavity - cavity**2 * ratios * (z + ratios) / (1 + cavity)
        wanted = (1 / tilted - 1 / cavity).clip(min=0)
        means = centres + signs * cavity * ratios / np.sqrt(1 + cavity)
        if sweep and np.abs(means - covariance @ dual).max() < 0.02 * np.sqrt(1 + variances.min()):
            break
        pulls += _DAMPING * (means / tilted - centres / cavity - pulls)
        precisions += _DAMPING * (wanted - precisions)
    return Classifier(prior, scale, sites, dual, whiten, float(log_ndtr(z).sum()))
