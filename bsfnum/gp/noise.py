"""Noise that changes over the design.

Its log variance is a sum of terms, each a quadratic in one column or in the predicted value, or a
level for each common option of a label. A score test picks a term, Fisher scoring on the restricted
likelihood fits it, and it stays if its evidence outweighs the number of terms on offer.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bsfnum._kernels.runtime import Floats
from bsfnum.gp.layout import Kind, Layout, Sites
from bsfnum.gp.process import Factored, Observations, Process

Term = Callable[[Sites], Floats]  # gives (rows, features), scaled for standard normal coefficients

_SLOPE_SD, _BEND_SD, _OPTION_SD = 3.0, 1.2, 1.5  # of the priors on the log variance
_COMMON = 5  # rows, which an option needs to have a noise of its own
_MARGIN = 2.0
_MOST_TERMS = 2
_SCORE = 3.0


@dataclass(frozen=True)
class NoiseShape:
    """Gives the noise variance at some sites, relative to the typical one."""

    terms: Sequence[Term]
    coefficients: Floats
    limits: tuple[float, float] = (0.0, 0.0)  # of the log ratio, as far as the data shows

    def __call__(self, sites: Sites) -> Floats:
        if not self.terms:
            return np.ones(sites.shape[0])
        return np.exp((_features(self.terms, sites) @ self.coefficients).clip(*self.limits))


EVEN = NoiseShape((), np.empty(0))


def fit_noise(layout: Layout, process: Process, data: Observations) -> NoiseShape:
    """Find how the noise about a process varies. `data` is what it was conditioned on."""
    offered = _terms(layout, process, data)
    if not offered:
        return EVEN
    columns = [term(data.sites) for term in offered]
    covariance = process.prior.between(data.sites, data.sites)
    features, vector = np.ones((len(covariance), 1)), np.array([math.log(process.noise)])
    chosen: list[Term] = []
    best, fit = process.fit.loss, process.fit
    while len(chosen) < _MOST_TERMS:
        gradient, information = _derivatives(
            fit, features @ vector, data, np.hstack([features, *columns])
        )
        own, ends = np.arange(len(vector)), len(vector) + np.cumsum([c.shape[1] for c in columns])
        gradient[own] = 0
        gains = []
        for end, column in zip(ends, columns, strict=True):
            at = np.append(own, np.arange(end - column.shape[1], end))
            gains.append(gradient[at] @ np.linalg.solve(information[np.ix_(at, at)], gradient[at]))
        pick, price = int(np.argmax(gains)), math.log(len(offered))
        if gains[pick] / 2 < _SCORE:
            break
        wider = np.hstack([features, columns[pick]])
        start = np.append(vector, np.zeros(columns[pick].shape[1]))
        loss, found, fit = _descend(covariance, data, wider, start)
        if loss > best - price - _MARGIN:
            break
        chosen.append(offered[pick])
        best, features, vector = loss, wider, found
    logs = features[:, 1:] @ vector[1:]
    return NoiseShape(chosen, vector[1:], (logs.min(), logs.max())) if chosen else EVEN


def _terms(layout: Layout, process: Process, data: Observations) -> list[Term]:
    terms: list[Term] = []
    sources: list[Callable[[Sites], Floats]] = [process.mean]
    if layout.edges is None:
        for column, is_label in enumerate(layout.columns(Kind.LABEL)):
            if not is_label:
                sources.append(partial(np.take, indices=column, axis=1))
                continue
            codes, groups = np.unique(data.sites[:, column], return_inverse=True)
            common = codes[np.bincount(groups, 1 + data.repeats) >= _COMMON]
            if len(common) and len(codes) > 1:
                terms.append(partial(_levels, column, common))
    for source in sources:
        seen = source(data.sites)
        if (low := seen.min()) < (high := seen.max()):
            terms.append(partial(_quadratic, source, low, high))
    return terms


def _levels(column: int, codes: Floats, sites: Floats) -> Floats:
    return np.asarray(_OPTION_SD * (sites[:, column, None] == codes))


def _quadratic(source: Callable[[Sites], Floats], low: float, high: float, sites: Sites) -> Floats:
    t = (2 * (source(sites) - low) / (high - low) - 1).clip(-1, 1)
    return np.column_stack([_SLOPE_SD * t, _BEND_SD * (1.5 * t**2 - 0.5)])


def _features(terms: Sequence[Term], sites: Sites) -> Floats:
    return np.hstack([term(sites) for term in terms])


def _derivatives(
    fit: Factored, logs: Floats, data: Observations, features: Floats
) -> tuple[Floats, Floats]:
    """Give the likelihood's gradient by each feature, and the posterior's expected information."""
    noises = np.exp(logs) / data.weights
    shared = fit.precision * noises
    expected = shared.diagonal() + data.repeats
    seen = (noises * fit.dual**2 + data.scatter / np.exp(logs)) * data.freedom / fit.squares
    coupling, totals = shared * shared.T + np.diag(data.repeats), expected @ features
    information = (features.T @ coupling @ features - totals[:, None] * totals / data.freedom) / 2
    information.flat[:: len(totals) + 1] += [0.05] + [1] * (len(totals) - 1)
    return (expected - seen) @ features / 2, information


def _descend(
    covariance: Floats, data: Observations, features: Floats, vector: Floats
) -> tuple[float, Floats, Factored]:
    """Give the loss with the coefficients integrated out, their best values, and the fit there."""

    def attempt(vector: Floats) -> tuple[float, Factored]:
        logs = (features @ vector).clip(-60, 60)
        fit = Factored(covariance.copy(), 1.0, data.noisier(np.exp(logs)))
        return fit.loss + float(data.repeats @ logs + vector[1:] @ vector[1:]) / 2, fit

    loss, fit = attempt(vector)
    for _ in range(12):
        gradient, information = _derivatives(fit, features @ vector, data, features)
        gradient[1:] += vector[1:]
        step = -np.linalg.solve(information, gradient)
        step /= max(1, np.abs(features @ step).max() / 3)
        for share in 1, 0.3:
            if (moved := attempt(vector + share * step))[0] < loss:
                break
        if (gain := loss - moved[0]) > 0:
            (loss, fit), vector = moved, vector + share * step
        if gain < 0.1:
            break
    return loss + float(np.linalg.slogdet(information[1:, 1:])[1]) / 2, vector, fit
