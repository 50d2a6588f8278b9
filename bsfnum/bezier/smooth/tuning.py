"""Find the settings that explain one output, by restricted likelihood."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.spatial.distance import cdist

from bsfnum._kernels.runtime import Floats
from bsfnum.bezier.smooth.priors import (
    LENGTHS,
    USUAL_LENGTH,
    Frame,
    Polynomial,
    Prior,
    Profile,
    Radial,
    matern52,
)
from bsfnum.bezier.smooth.process import Factored, Observations, Setting, jitter

Scored = tuple[float, Setting]  # a negative log posterior, and its setting

_LENGTH_SD, _STRETCH_SD, _SHEAR_SD = 1.5, 0.5, 0.2  # of the priors on a metric
_NOISE_STEP = 3  # the log noise ratio is searched in these units, as it matters less than a length
_MOST_NOISE = 20.0
_EVALUATIONS = 20
_RIVAL_GAP = 10  # a second profile gets its own metric if its loss is within this of the first's


def tune_noise(prior: Prior, data: Observations) -> Scored:
    covariance = prior.between(data.sites, data.sites)
    size = float(covariance.diagonal().mean())

    def loss(log_noise: float) -> float:
        return min(Factored(covariance.copy(), math.exp(log_noise), data).loss, 1e6 - log_noise)

    bounds = math.log(jitter(0) / 10), math.log(_MOST_NOISE * size)
    best = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 0.3})
    return best.fun, Setting(prior, math.exp(best.x))


@dataclass(frozen=True)
class _Search:
    """The loss of a radial prior as a function of its numbers.

    They are the log length, the log noise ratio, and any deviates of the metric: a log stretch for
    each coordinate, then a shear for each ordered pair.
    """

    profile: Profile
    frame: Frame
    data: Observations

    def metric(self, numbers: Floats) -> tuple[Floats, Floats]:
        """Give the metric, and the factor of each of its rows."""
        width = len(self.frame.scales)
        deviates = np.zeros(width * (width + 1))
        deviates[: len(numbers) - 2] = numbers[2:]
        stretch = np.exp(_STRETCH_SD * deviates[:width] - numbers[0]) / LENGTHS[self.profile]
        shear = _SHEAR_SD * deviates[width:].reshape(width, width)
        shear.flat[:: width + 1] = 1
        return stretch[:, None] * shear, stretch

    def setting(self, numbers: Floats) -> Setting:
        width, extra = len(self.frame.scales), len(numbers) - 2
        # A metric has fewer free directions than deviates, and each costs about one unit of loss.
        free = 0 if not extra else width - 1 if extra == width else math.comb(width, 2) - 1
        prior = Radial(self.profile, self.frame, self.metric(numbers)[0])
        return Setting(
            prior, math.exp(_NOISE_STEP * numbers[1]), 2 + free, _cost(numbers)[0] + free
        )

    def loss(self, numbers: Floats, rows: Floats) -> tuple[float, Floats]:
        """Give the loss and its gradient, which is tr((P - Py yᵀP / scale) dA) / 2."""
        metric, stretch = self.metric(numbers)
        moved, noise, data = rows @ metric, math.exp(_NOISE_STEP * numbers[1]), self.data
        covariance = cdist(moved, moved, "sqeuclidean")
        slopes = self.profile(covariance, True)
        fit = Factored(covariance, noise, data)
        if fit.loss == math.inf:
            return 1e6, np.zeros(len(numbers))
        whiten, precision = fit.invert(), data.freedom / fit.squares
        removed = np.stack([fit.ones, fit.residuals * math.sqrt(precision)]) @ whiten
        pull = whiten.T @ whiten
        pull -= removed.T @ removed.copy()
        by_noise = noise * (pull.diagonal() / data.weights).sum()
        by_noise += data.repeats.sum() - precision * fit.scatter
        pull *= slopes
        by_metric = 2 * rows.T @ (pull.sum(axis=1)[:, None] * moved - pull @ moved)
        by_row = (by_metric * metric).sum(axis=1)
        by_metric.flat[:: len(metric) + 1] = 0
        by_shear = (_SHEAR_SD * stretch[:, None] * by_metric).ravel()
        gradient = [-by_row.sum(), _NOISE_STEP * by_noise / 2], _STRETCH_SD * by_row, by_shear
        cost, by_cost = _cost(numbers)
        return fit.loss + cost, np.concatenate(gradient)[: len(numbers)] + by_cost

    def descend(self, start: Floats) -> tuple[float, Floats, "_Search"]:
        noise = np.log([jitter(0) / 10, _MOST_NOISE]) / _NOISE_STEP
        best = minimize(
            self.loss,
            start,
            args=(self.frame(self.data.sites),),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-6, 5), noise, *[(-8, 8)] * (len(start) - 2)],
            options={"maxfun": _EVALUATIONS, "ftol": 1e-3},
        )
        return best.fun, best.x, self


def _cost(numbers: Floats) -> tuple[float, Floats]:
    """Give the negative log prior of a search's numbers, and its gradient."""
    deviates = np.concatenate(
        [[(numbers[0] - math.log(USUAL_LENGTH)) / _LENGTH_SD, 0], numbers[2:]]
    )
    cost = float(deviates @ deviates) / 2
    deviates[0] /= _LENGTH_SD
    return cost, deviates


def _coarse_start(frame: Frame, data: Observations) -> Floats:
    starts = []
    for length in (0.25, 0.8, 2.5):
        prior = Radial(matern52, frame, np.eye(len(frame.scales)) / length)
        covariance = prior.between(data.sites, data.sites)
        for noise in (1e-7, 1e-2, 0.3):
            loss = Factored(covariance.copy(), noise, data).loss
            starts.append((loss, math.log(length), math.log(noise) / _NOISE_STEP))
    return np.array(min(starts)[1:])


def tune_radial(frames: Sequence[Frame], data: Observations) -> Iterator[Scored]:
    """Fit one length for each profile, try the best one warped, then fit the leaders' metrics."""
    plain, warped = frames
    found = [_Search(matern52, plain, data).descend(_coarse_start(plain, data))]
    found += [_Search(p, plain, data).descend(found[0][1]) for p in LENGTHS if p is not matern52]
    _, numbers, leader = min(found, key=lambda each: each[0])
    found.append(_Search(leader.profile, warped, data).descend(numbers))
    found.sort(key=lambda each: each[0])
    width = len(plain.scales)
    if width > 2:
        sheared = 3 * math.comb(width, 2) <= len(data.values)
        deviates = np.zeros(width * (width + 1) if sheared else width)
        rivals = [each for each in found[:2] if each[0] < found[0][0] + _RIVAL_GAP]
        found += [search.descend(np.append(numbers, deviates)) for _, numbers, search in rivals]
    for loss, numbers, search in found:
        setting = search.setting(numbers)
        yield loss + setting.tuned - 2, setting


def tune_polynomials(frame: Frame, dimension: int, data: Observations) -> Iterator[Scored]:
    """Fit the noise under each low degree that the data could contradict."""
    for degree in range(1, 5):
        if math.comb(dimension + degree, degree) + 3 <= len(data.values):
            yield tune_noise(Polynomial(degree, frame), data)
