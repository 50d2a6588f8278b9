"""Noise that changes over the design.

Its log variance is a bent line in one column or in the predicted value, or has a level for each
common option of one label. A score test picks the term, Fisher scoring on the restricted likelihood
fits it, and it stays if its evidence outweighs the number of terms on offer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.gp.layout import Kind, Layout, Sites
from bsfnum.gp.process import Factored, Observations, Process

Term = Callable[[Sites], Floats]  # gives (rows, features), scaled for standard normal coefficients

# Deviations of the log variance. A slope may change the noise a hundredfold across the data. A bend
# or an option counts for less, as fewer rows bear on each.
_SLOPE_SD, _DETAIL_SD = 3.0, 0.7
_COMMON = 5  # rows, which an option needs to have a noise of its own
_LEAST_GAIN = 3.0  # of log evidence. A score test must promise it, which spares most fits a descent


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


def fit_noise(layout: Layout, process: Process, data: Observations) -> NoiseShape:
    """Find how the noise about a process varies. `data` is what it was conditioned on."""
    if not (offered := _terms(layout, process, data)):
        return EVEN
    ones, start = np.ones((len(data.values), 1)), math.log(process.noise)
    features = np.hstack([ones, *(columns for _, columns in offered)])
    gradient, information = _derivatives(process.fit, start * ones[:, 0], data, features)
    gradient[0], gains, end = 0, [], 1
    for _, columns in offered:
        at = np.append(0, np.arange(end, end := end + columns.shape[1]))
        gains.append(gradient[at] @ np.linalg.solve(information[at][:, at], gradient[at]) / 2)
    if max(gains) < _LEAST_GAIN:
        return EVEN
    term, columns = offered[int(np.argmax(gains))]
    covariance = process.prior.between(data.sites, data.sites)
    loss, coefficients = _descend(covariance, data, np.hstack([ones, columns]), start)
    gain = process.fit.loss - loss - math.log(len(offered))
    return NoiseShape(term, coefficients, gain) if gain > _LEAST_GAIN else EVEN


def _terms(layout: Layout, process: Process, data: Observations) -> list[tuple[Term, Floats]]:
    """Give each term on offer, and its features at the data."""
    # A fitted value leans towards its own residual, so its term is fitted to those left out.
    sources: list[tuple[Term, Floats]] = [(process.mean, data.values - process.errors)]
    offered: list[tuple[Term, Floats]] = []
    for column, is_label in enumerate(layout.columns(Kind.LABEL) if layout.edges is None else []):
        if not is_label:
            sources.append((partial(np.take, indices=column, axis=1), data.sites[:, column]))
            continue
        codes, groups = np.unique(data.sites[:, column], return_inverse=True)
        common = codes[np.bincount(groups, 1 + data.repeats) >= _COMMON]
        if len(common) and len(codes) > 1:
            offered.append((term := partial(_levels, column, common), term(data.sites)))
    for source, seen in sources:
        if (low := seen.min()) < (high := seen.max()):
            line = partial(_bent_line, source, low, high)
            offered.append((line, _bent_line(np.asarray, low, high, seen)))
    return offered


def _levels(column: int, codes: Floats, sites: Floats) -> Floats:
    return np.asarray(_DETAIL_SD * (sites[:, column, None] == codes))


def _bent_line(source: Term, low: float, high: float, sites: Sites) -> Floats:
    """It is level beyond the data, where an exponential would soon be absurd."""
    t = (2 * (source(sites) - low) / (high - low) - 1).clip(-1, 1)
    return np.column_stack([_SLOPE_SD * t, _DETAIL_SD * (2 * np.abs(t) - 1)])


def _derivatives(
    fit: Factored, logs: Floats, data: Observations, features: Floats
) -> tuple[Floats, Floats]:
    """Give the likelihood's gradient by each feature, and the posterior's expected information.

    `logs` are the log noise ratios behind `fit`. The first feature is a constant of vague prior.
    """
    noises = np.exp(logs) / data.weights
    shared = fit.precision * noises
    expected = shared.diagonal() + data.repeats
    seen = (noises * fit.dual**2 + data.scatter / np.exp(logs)) * data.freedom / fit.squares
    coupling, totals = shared * shared.T + np.diag(data.repeats), expected @ features
    information = (features.T @ coupling @ features - totals[:, None] * totals / data.freedom) / 2
    information.flat[:: len(totals) + 1] += [0.05] + [1] * (len(totals) - 1)
    return (expected - seen) @ features / 2, information


def _descend(
    covariance: Floats, data: Observations, features: Floats, start: float
) -> tuple[float, Floats]:
    """Give the loss with the term's coefficients integrated out, and their best values."""

    def attempt(vector: Floats) -> tuple[float, Factored]:
        logs = features @ vector
        fit = Factored(covariance.copy(), 1.0, data.noisier(np.exp(logs)))
        return fit.loss + float(data.repeats @ logs + vector[1:] @ vector[1:]) / 2, fit

    vector = np.append(start, np.zeros(features.shape[1] - 1))
    loss, fit = attempt(vector)
    if loss == math.inf:
        return loss, vector[1:]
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
    return loss + float(np.linalg.slogdet(information[1:, 1:])[1]) / 2, vector[1:]
