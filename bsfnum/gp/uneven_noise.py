"""Noise that changes over the design.

Its log variance is a bent line in one column or in the predicted value, or has a level for each
common option of one label. A score test picks the term, a descent fits it, and it stays if its
evidence outweighs the number of terms on offer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.gp.defaults import NEVER, Defaults
from bsfnum.gp.hyperparameters import Trial, descend
from bsfnum.gp.kernels import Precomputed
from bsfnum.gp.layout import Kind, Layout
from bsfnum.gp.process import Process
from bsfnum.gp.sites import Sites

Term = Callable[[Sites], Floats]  # gives (rows, features), scaled for standard normal coefficients

_PREDICTIVE = 0.8
COMMON = 5  # rows, which it takes to show a noise of their own


@dataclass(frozen=True)
class NoiseShape:
    """Gives the noise variance at some sites, up to a constant factor.

    Attributes:
        gain: Its log evidence against even noise.
    """

    term: Term | None
    coefficients: Floats
    gain: float = 0.0

    def __call__(self, sites: Sites) -> Floats:
        if self.term is None:
            return np.ones(sites.shape[0])
        return np.exp(self.term(sites) @ self.coefficients)


EVEN = NoiseShape(None, np.empty(0))


def fit_noise_shape(layout: Layout, process: Process, defaults: Defaults) -> NoiseShape:
    """Find how the noise about a process varies."""
    needed = -defaults.weights.uneven_noise
    offered = _terms(layout, process, defaults) if needed < -NEVER else []
    if not offered:
        return EVEN
    kernel = Precomputed(process.kernel, process.data.sites)

    def start(features: Floats) -> Trial:
        zeros = np.zeros(features.shape[1])
        likelihood = replace(process.likelihood, features=features, coefficients=zeros)
        return Trial(kernel, likelihood, process.data, defaults.noise)

    even = start(np.hstack([features for _, features in offered]))
    promises = _score_tests(even, [features.shape[1] for _, features in offered])
    if max(promises) < needed:
        return EVEN
    term, features = offered[int(np.argmax(promises))]
    uneven = descend(start(features))
    gain = even.fit.loss - uneven.evidence_loss - math.log(len(offered))
    return NoiseShape(term, uneven.vector[-features.shape[1] :], gain) if gain > needed else EVEN


def _score_tests(trial: Trial, widths: list[int]) -> list[float]:
    """Give the fall in the loss that one Newton step in each term promises."""
    gradient, information = trial.derivatives
    leading = trial.likelihood.leading
    promises = []
    start = leading
    for width in widths:
        free = np.append(np.arange(leading), np.arange(start, start + width))
        slopes = np.where(free < leading, 0, gradient[free])
        promises.append(float(slopes @ np.linalg.solve(information[free][:, free], slopes)) / 2)
        start += width
    return promises


def _terms(layout: Layout, process: Process, defaults: Defaults) -> list[tuple[Term, Floats]]:
    """Give each term on offer, and its features at the data."""
    data = process.data
    sources: list[tuple[Term, Floats]] = []
    # A fitted value leans towards its own residual, so its term is fitted to those left out. Where
    # they predict little, they are only the mean of the others, which gives the residual away.
    if process.errors.var() < _PREDICTIVE * data.values.var():
        sources.append((process.mean, data.values - process.errors))
    offered: list[tuple[Term, Floats]] = []
    if layout.edges is None:
        for column in np.flatnonzero(layout.columns(Kind.NUMBERS) | layout.columns(Kind.SHARES)):
            sources.append((partial(np.take, indices=column, axis=1), data.sites[:, column]))
        for column in np.flatnonzero(layout.columns(Kind.LABEL)):
            codes, groups = np.unique(data.sites[:, column], return_inverse=True)
            common = codes[np.bincount(groups, 1 + data.repeats) >= COMMON]
            if len(common) and len(codes) > 1:
                levels = partial(_levels, defaults, int(column), common)
                offered.append((levels, levels(data.sites)))
    for source, seen in sources:
        if seen.min() < seen.max():
            line = partial(_bent_line, defaults, seen.min(), seen.max())
            offered.append((partial(line, source), line(np.asarray, seen)))
    return offered


def _levels(defaults: Defaults, column: int, codes: Floats, sites: Floats) -> Floats:
    return np.where(sites[:, column, None] == codes, defaults.noise_detail_sd, 0.0)


def _bent_line(defaults: Defaults, low: float, high: float, source: Term, sites: Sites) -> Floats:
    """It is level beyond the data, where an exponential would soon be absurd."""
    t = (2 * (source(sites) - low) / (high - low) - 1).clip(-1, 1)
    bend = 2 * np.abs(t) - 1
    return np.column_stack([defaults.noise_slope_sd * t, defaults.noise_detail_sd * bend])
