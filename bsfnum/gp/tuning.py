"""Find the settings that explain one output, by restricted likelihood."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from bsfnum._kernels.radial import Profile, correlate
from bsfnum._kernels.runtime import Floats
from bsfnum.gp.layout import Frame, Kind, Layout
from bsfnum.gp.priors import LENGTHS, USUAL_LENGTH, Net, Polynomial, Prior, Radial
from bsfnum.gp.process import Factored, Hyperparameters, Observations, jitter

Scored = tuple[float, Hyperparameters]  # a negative log posterior, and its setting

_LENGTH_SD, _STRETCH_SD, _SHEAR_SD = 1.5, 0.5, 0.2  # of the priors on a metric
_NOISE_STEP = 3  # the log noise ratio is searched in these units, as it matters less than a length
_MOST_NOISE = 20.0
# The loss is flat below the least noise that the data can show. This slope, for each factor of e,
# prefers the top of that range to a claim of no noise at all.
_NOISE_LEAN = 0.5
_STEPS, _LONGEST, _ENOUGH = 10, 4.0, 0.3  # of a descent; the last is the least gain worth a step
_RIVAL_GAP = 5  # a profile is tried only if its neighbour in smoothness is this near the best
_MOST_DEGREE = 8
_POLYNOMIAL_CREDIT = 3.0  # or the several radial priors, each well tuned, would outvote a true one


def tune_noise(prior: Prior, data: Observations) -> Scored:
    covariance = prior.between(data.sites, data.sites)
    size = float(covariance.diagonal().mean())

    def loss(log_noise: float) -> float:
        return min(Factored(covariance.copy(), math.exp(log_noise), data).loss, 1e6 - log_noise)

    bounds = math.log(jitter(0) / 10), math.log(_MOST_NOISE * size)
    best = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1})
    return best.fun, Hyperparameters(prior, math.exp(best.x))


@dataclass(frozen=True)
class _Trial:
    """A radial prior and its loss.

    Its numbers are the log length, the log noise ratio, and any deviates of the metric: a log
    stretch for each coordinate, then a shear for each ordered pair.
    """

    profile: Profile
    frame: Frame
    data: Observations
    numbers: Floats

    @cached_property
    def _metric(self) -> tuple[Floats, Floats]:
        """The metric, and the factor of each of its rows."""
        width = len(self.frame.scales)
        deviates = np.zeros(width * (width + 1))
        deviates[: len(self.numbers) - 2] = self.numbers[2:]
        stretch = np.exp(_STRETCH_SD * deviates[:width] - self.numbers[0]) / LENGTHS[self.profile]
        shear = _SHEAR_SD * deviates[width:].reshape(width, width)
        shear.flat[:: width + 1] = 1
        return stretch[:, None] * shear, stretch

    @property
    def _gaps(self) -> Floats:
        return self.frame.gaps / (math.exp(self.numbers[0]) * LENGTHS[self.profile]) ** 2

    @property
    def _noise(self) -> float:
        return math.exp(_NOISE_STEP * self.numbers[1])

    @cached_property
    def _factored(self) -> tuple[Factored, Floats, Floats]:
        """The likelihood, the profile's slopes, and the sites in the frame."""
        rows = self.frame(self.data.sites)
        moved = np.hstack([rows @ self._metric[0], self.data.sites[:, self.frame.labels]])
        slopes = np.empty((len(rows), len(rows)))
        covariance = correlate(self.profile, moved, moved, slopes, self._gaps)
        return Factored(covariance, self._noise, self.data), slopes, rows

    @cached_property
    def loss(self) -> float:
        lean = _NOISE_LEAN * math.log(self._noise)
        return self._factored[0].loss + _cost(self.numbers)[0] - lean

    def scored(self) -> Scored:
        width, extra = len(self.frame.scales), len(self.numbers) - 2
        # A metric has fewer free directions than deviates, and each costs about one unit of loss.
        free = 0 if not extra else width - 1 if extra == width else math.comb(width, 2) - 1
        prior, cost = (
            Radial(self.profile, self.frame, self._metric[0], self._gaps),
            _cost(self.numbers)[0] + free,
        )
        return self._factored[0].loss + cost, Hyperparameters(prior, self._noise, 2 + free, cost)

    def derivatives(self) -> tuple[Floats, Floats]:
        """Give the loss's gradient, and its average information in place of a Hessian.

        They are tr((P - a aᵀ / s) dA) / 2 and (dA a)ᵀ P (dA a) / 2s, for a = Py and the scale s.
        """
        (fit, slopes, rows), data = self._factored, self.data
        precision, noises = data.freedom / fit.squares, self._noise / data.weights
        whiten = fit.whiten - np.outer(fit.ones, fit.ones @ fit.whiten)
        dual, inverse = fit.residuals @ whiten, whiten.T @ whiten
        by_noise = noises @ inverse.diagonal() + data.repeats.sum()
        inverse *= slopes
        traces = self._by_number(inverse, rows).sum(axis=0)
        changes = self._by_number(slopes * dual, rows)
        traces[1], changes[:, 1] = _NOISE_STEP * by_noise, _NOISE_STEP * noises * dual
        # The replicates' scatter is one more residual, which only the noise changes.
        changes = np.vstack([whiten @ changes, np.zeros(len(traces))])
        changes[-1, 1] = _NOISE_STEP * math.sqrt(fit.scatter)
        along = np.append(fit.residuals, math.sqrt(fit.scatter)) @ changes
        gradient = (traces - precision * along) / 2 + _cost(self.numbers)[1]
        gradient[1] -= _NOISE_LEAN * _NOISE_STEP
        information = precision / 2 * (changes.T @ changes - np.outer(along, along) / fit.squares)
        information.flat[:: len(traces) + 1] += [_LENGTH_SD**-2, 0.01] + [1] * (len(traces) - 2)
        return gradient, information

    def _by_number(self, weights: Floats, rows: Floats) -> Floats:
        """Give, for each row i and number, the sum over j of weights[i, j] * d|u[i] - u[j]|²."""
        metric, stretch = self._metric
        moved, count = rows @ metric, len(self.numbers)
        totals, near_rows = weights.sum(axis=1)[:, None], weights @ rows
        if count == 2:
            norms = np.vecdot(moved, moved)
            squares = (
                totals[:, 0] * norms - 2 * np.vecdot(moved, near_rows @ metric) + weights @ norms
            )
            changes = np.column_stack([-2 * squares, np.zeros(len(rows))])
        else:
            pairs = rows[:, :, None] * moved[:, None]
            by_metric = (weights @ pairs.reshape(len(rows), -1)).reshape(pairs.shape)
            by_metric += (totals * rows - near_rows)[:, :, None] * moved[:, None]
            by_metric -= rows[:, :, None] * (near_rows @ metric)[:, None]
            by_row = 2 * np.vecdot(by_metric, metric)
            by_shear = by_metric * (2 * _SHEAR_SD * stretch[:, None] * (1 - np.eye(len(metric))))
            parts = -by_row.sum(axis=1), np.zeros(len(rows)), _STRETCH_SD * by_row
            changes = np.column_stack([*parts, by_shear.reshape(len(rows), -1)])[:, :count]
        for codes, gap in zip(self.data.sites[:, self.frame.labels].T, self._gaps, strict=True):
            changes[:, 0] -= 2 * gap * np.vecdot(weights, codes[:, None] != codes)
        return changes


def _descend(trial: _Trial) -> _Trial:
    """Take damped Newton steps: a few do, where L-BFGS needs 20."""
    low, high = np.full(len(trial.numbers), -8.0), np.full(len(trial.numbers), 8.0)
    low[1], high[1] = np.log([jitter(0) / 10, _MOST_NOISE]) / _NOISE_STEP
    while trial.loss == math.inf:
        trial = replace(trial, numbers=trial.numbers + np.eye(len(low))[1])
    for _ in range(_STEPS):
        gradient, information = trial.derivatives()
        free = np.where(gradient > 0, trial.numbers > low, trial.numbers < high)
        # Damping in proportion to the gradient keeps a step short where the loss is straight.
        matrix = information * np.outer(free, free) + np.diag(np.abs(gradient) / _LONGEST + 1e-9)
        step = -np.linalg.solve(matrix, gradient * free)
        for share in 1, 0.35, 0.1:
            if -share * step @ gradient < _ENOUGH:
                return trial
            moved = replace(trial, numbers=(trial.numbers + share * step).clip(low, high))
            if moved.loss < trial.loss:
                break
        else:
            return trial
        if trial.loss - moved.loss < 2 * _ENOUGH:
            return moved
        trial = moved
    return trial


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
        prior = Radial.of_length(frame, length)
        covariance = prior.between(data.sites, data.sites)
        for noise in (1e-7, 1e-2, 0.3):
            loss = Factored(covariance.copy(), noise, data).loss
            starts.append((loss, math.log(length), math.log(noise) / _NOISE_STEP))
    return np.array(min(starts)[1:])


def tune_radial(frames: Sequence[Frame], data: Observations) -> list[Scored]:
    """Fit one length for each profile, try the best one warped, then fit the leaders' metrics."""
    plain, warped = frames
    found = [_descend(_Trial(Profile.MATERN52, plain, data, _coarse_start(plain, data)))]

    def attempt(start: _Trial, **changes: Any) -> _Trial:
        found.append(_descend(replace(start, **changes)))
        return found[-1]

    first = found[0]
    if attempt(first, profile=Profile.GAUSSIAN).loss < first.loss + _RIVAL_GAP:
        attempt(first, profile=Profile.RATIONAL_QUADRATIC)
    if first.loss < min(each.loss for each in found) + _RIVAL_GAP:
        attempt(first, profile=Profile.MATERN32)
    attempt(min(found, key=lambda each: each.loss), frame=warped)
    if (width := len(plain.scales)) > 2:
        sheared = 3 * math.comb(width, 2) <= len(data.values)
        deviates = np.zeros(width * (width + 1) if sheared else width)
        leader, rival = sorted(found, key=lambda each: each.loss)[:2]
        shaped = attempt(leader, numbers=np.append(leader.numbers, deviates))
        if shaped.scored()[0] < leader.scored()[0]:
            attempt(rival, numbers=np.append(rival.numbers, shaped.numbers[2:]))
    return [each.scored() for each in found]


def tune_polynomials(frame: Frame, dimension: int, data: Observations) -> Iterator[Scored]:
    """Fit the noise under each low degree that the data could contradict."""
    losses = [math.inf, math.inf]
    for degree in range(1, _MOST_DEGREE + 1):
        if math.comb(dimension + degree, degree) + 3 > len(data.values):
            return
        loss, setting = tune_noise(Polynomial(degree, frame), data)
        yield loss - _POLYNOMIAL_CREDIT, replace(setting, cost=-_POLYNOMIAL_CREDIT)
        losses.append(loss)
        if degree > 3 and min(losses[-2:]) > min(losses):
            return


def tune(layout: Layout, data: Observations) -> list[Scored]:
    """Fit every prior that suits the layout, and put the best first."""
    if layout.edges is not None:
        nets = [Net(layout.edges, order, decay) for order in (1, 2, 3) for decay in (2, 20, 200)]
        scored = [tune_noise(net, data) for net in nets]
    else:
        frames = [layout.frame(data.sites, rooted) for rooted in (False, True)]
        dimension = sum(block.width - (block.kind is Kind.SHARES) for block in layout.blocks)
        scored = [*tune_radial(frames, data), *tune_polynomials(frames[0], dimension, data)]
    return sorted(scored, key=lambda each: each[0])
