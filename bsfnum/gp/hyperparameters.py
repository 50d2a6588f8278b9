"""Fit a radial prior's lengths and noise by restricted likelihood, with damped Newton steps."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bsfnum._kernels.radial import Profile, correlate, sum_unlike
from bsfnum._support.arrays import Floats, Ints
from bsfnum.gp.kernels import USUAL_LENGTH, Radial
from bsfnum.gp.layout import Frame, Kind
from bsfnum.gp.process import LOG_NOISES, Factored, Hyperparameters, Observations

_SHEAR_SD = 0.35
_ROWS_A_SHEAR = 3  # with fewer rows for each pair of columns, shears only fit the noise
# The loss is flat below the least noise that the data can show. This slope, for each factor of e,
# prefers the top of that range to a claim of no noise at all.
_NOISE_LEAN = 0.5
_USUAL_LOG_NOISE = -5.0
# The loss has a basin for each story: short or long, and exact or noisy.
_START_LENGTHS, _START_NOISES = (0.25, 1.5), (1e-6, 0.03)
_LONGEST = 4.0  # step: a bare Newton step overshoots far into the loss's flat outskirts
_STEPS, _ENOUGH = 20, 0.3  # these save time; the second is the least gain worth a step
# For each profile, the length that does the work of a Matérn-5/2 length of one, so that a
# descent can start where another profile's ended.
_LENGTHS = {
    Profile.GAUSSIAN: 0.5,
    Profile.RATIONAL_QUADRATIC: 0.6,
    Profile.MATERN52: 1.0,
    Profile.MATERN32: 1.6,
}


class Hyperprior(NamedTuple):
    """Log-normal priors on the length, on each stretch and, if it has a deviation, on the noise."""

    length: float
    length_sd: float
    stretch_sd: float
    sheared: bool
    noise_sd: float | None

    def noise_cost(self, log_noise: float) -> tuple[float, float, float]:
        """Give the negative log prior of a noise, its slope and its curvature."""
        if self.noise_sd is None:
            return -_NOISE_LEAN * log_noise, -_NOISE_LEAN, 1e-3
        offset, curvature = log_noise - _USUAL_LOG_NOISE, self.noise_sd**-2
        return curvature * offset**2 / 2, curvature * offset, curvature


# A factor or part that does not matter needs a stretch of several units to be switched off.
FREE = Hyperprior(USUAL_LENGTH, length_sd=2.0, stretch_sd=1.2, sheared=True, noise_sd=None)


@dataclass(frozen=True, eq=False)
class Search:
    """Which hyperparameters are free, as a vector `[log_noise, log_length, *metric]`.

    `metric` holds standard normal deviates: a log stretch for each of several factors and, if the
    search is `shaped`, one for each part of a mixture, then a shear for each pair of columns.
    """

    frame: Frame
    data: Observations
    shaped: bool = False
    hyperprior: Hyperprior = FREE

    @cached_property
    def rows(self) -> Floats:
        return self.frame(self.data.sites)

    @cached_property
    def codes(self) -> Floats:
        return np.ascontiguousarray(self.data.sites[:, self.frame.labels])

    @cached_property
    def stretches(self) -> Floats:
        """The effect of the log length, and of each stretch, on each column's log scale."""
        owners, blocks = self.frame.owners, self.frame.layout.blocks
        effects = [np.full((len(owners), 1), -1.0)]
        if len(factors := np.unique(owners)) > 1:
            effects.append(self.hyperprior.stretch_sd * (owners[:, None] == factors))
        if self.shaped:
            parts = [blocks[k].kind is Kind.SHARES and blocks[k].width > 2 for k in owners]
            effects.append(self.hyperprior.stretch_sd * np.eye(len(owners))[:, parts])
        return np.hstack(effects)

    @cached_property
    def shears(self) -> tuple[Ints, ...]:
        """The entries of the metric that are free, off its diagonal."""
        width = len(self.frame.numbers)
        enough = _ROWS_A_SHEAR * math.comb(width, 2) <= len(self.data.values)
        return np.nonzero(
            ~np.eye(width, dtype=bool)
            & (self.shaped and self.hyperprior.sheared and enough and width > 2)
        )

    @property
    def size(self) -> int:
        return 1 + len(self.stretches.T) + len(self.shears[0])

    def start(self) -> "Trial":
        """Give the best of a coarse grid."""
        starts = []
        for length in _START_LENGTHS:
            covariance = Radial.of_length(self.frame, length).between(*[self.data.sites] * 2)
            for noise in _START_NOISES:
                loss = Factored(covariance.copy(), noise, self.data).loss
                starts.append((loss, math.log(noise), math.log(length)))
        return Trial(self, Profile.MATERN52, np.append(min(starts)[1:], np.zeros(self.size - 2)))


class Trial:
    """One point of a search.

    Attributes:
        cost: Its negative log prior.
        loss: What a descent lowers.
    """

    def __init__(self, search: Search, profile: Profile, vector: Floats) -> None:
        self.search, self.profile, self.vector = search, profile, vector
        frame, count = search.frame, 1 + search.stretches.shape[1]
        scales = np.exp(search.stretches @ vector[1:count]) / _LENGTHS[profile]
        self._scales, width = scales, len(frame.numbers)
        metric = np.eye(width)
        metric[search.shears] = _SHEAR_SD * vector[count:]
        metric *= scales[:width, None]
        self.prior = Radial(profile, frame, metric, frame.gaps * scales[width:] ** 2)
        self.noise = math.exp(vector[0])
        self._moved, self._slopes = search.rows @ metric, np.empty((len(search.rows),) * 2)
        moved = np.hstack([self._moved, search.codes])
        covariance = correlate(profile, moved, moved, self._slopes, self.prior.gaps)
        self.fit = Factored(covariance, self.noise, search.data)
        self._deviate = (
            vector[1] - math.log(search.hyperprior.length)
        ) / search.hyperprior.length_sd
        self.cost = float(self._deviate**2 + vector[2:] @ vector[2:]) / 2
        self.loss = self.fit.loss + self.cost + search.hyperprior.noise_cost(vector[0])[0]

    def varied(self, profile: Profile | None = None, **changes: object) -> "Trial":
        """Start another search from here. Hyperparameters that it adds start at zero."""
        search = replace(self.search, **changes) if changes else self.search  # type: ignore[arg-type]
        vector = np.append(self.vector, np.zeros(search.size - len(self.vector)))
        return Trial(search, self.profile if profile is None else profile, vector)

    @cached_property
    def hyperparameters(self) -> Hyperparameters:
        """With the metric integrated out by Laplace's method, so that its freedom has a price."""
        tuned = occam = 0.0
        if len(self.vector) > 2:
            spectrum = np.linalg.eigvalsh(self.derivatives[1][2:, 2:]).clip(min=1)
            tuned, occam = float((1 - 1 / spectrum).sum()), float(np.log(spectrum).sum()) / 2
        cost = self.cost + occam
        return Hyperparameters(self.prior, self.noise, self.fit.loss + cost, 2 + tuned)

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats]:
        """The loss's gradient, and its average information in place of a Hessian.

        They are tr((P - a aᵀ / s) dA) / 2 and (dA a)ᵀ P (dA a) / 2s, for a = Py and the scale s.
        """
        fit, data, size = self.fit, self.search.data, len(self.vector)
        precision, noises = data.freedom / fit.squares, self.noise / data.weights
        traces, changes = np.empty(size), np.empty((len(noises), size))
        traces[0] = noises @ fit.precision.diagonal() + data.repeats.sum()
        traces[1:] = self._by_metric(fit.precision * self._slopes).sum(axis=0)
        changes[:, 0], changes[:, 1:] = noises * fit.dual, self._by_metric(self._slopes * fit.dual)
        along, curvature = fit.dual @ changes, changes.T @ (fit.precision @ changes)
        # The replicates' scatter is one more residual, which only the noise changes.
        along[0] += fit.scatter
        curvature[0, 0] += fit.scatter
        gradient = (traces - precision * along) / 2
        _, slope, bend = (hyperprior := self.search.hyperprior).noise_cost(self.vector[0])
        gradient[0] += slope
        gradient[1] += self._deviate / hyperprior.length_sd
        gradient[2:] += self.vector[2:]
        information = precision / 2 * (curvature - along[:, None] * along / fit.squares)
        information.flat[:: size + 1] += [bend, hyperprior.length_sd**-2] + [1] * (size - 2)
        return gradient, information

    @cached_property
    def _pairs(self) -> tuple[Floats, Floats, Floats]:
        """Columns f and g such that each entry of the metric changes q by Δf Δg, and a stack."""
        (down, across), rows = self.search.shears, self.search.rows
        left, right = rows, 2 * self._moved @ self.prior.metric.T
        if len(down):
            sheared = 2 * _SHEAR_SD * self._scales[down] * self._moved[:, across]
            left, right = np.hstack([left, rows[:, down]]), np.hstack([right, sheared])
        return left, right, np.hstack([left, right, left * right, np.ones((len(rows), 1))])

    def _by_metric(self, weights: Floats) -> Floats:
        """Give, for each row i and hyperparameter, the sum over j of weights[i, j] * dq[i, j]."""
        left, right, stack = self._pairs
        near, count, width = weights @ stack, left.shape[1], len(self.prior.metric)
        sums = near[:, 2 * count : -1] + left * (right * near[:, -1:] - near[:, count : 2 * count])
        sums -= right * near[:, :count]
        columns = sums[:, :width]
        if len(self.prior.gaps):
            unlike = 2 * self.prior.gaps * sum_unlike(weights, self.search.codes)
            columns = np.hstack([columns, unlike])
        return np.hstack([columns @ self.search.stretches, sums[:, width:]])


def descend(trial: Trial) -> Trial:
    """Take damped Newton steps: a few do, where L-BFGS needs 20."""
    search, profile, size = trial.search, trial.profile, len(trial.vector)
    low, high = np.full(size, -8.0), np.full(size, 8.0)
    low[0], high[0] = LOG_NOISES
    while trial.loss == math.inf:
        trial = Trial(search, profile, trial.vector + 3 * np.eye(size)[0])
    for _ in range(_STEPS):
        gradient, information = trial.derivatives
        free = np.where(gradient > 0, trial.vector > low, trial.vector < high)
        # Damping in proportion to the gradient keeps a step short where the loss is straight.
        matrix = information * (free[:, None] & free) + np.diag(np.abs(gradient) / _LONGEST + 1e-9)
        step = -np.linalg.solve(matrix, gradient * free)
        for share in 1, 0.35, 0.1:
            if -share * step @ gradient < _ENOUGH:
                return trial
            moved = Trial(search, profile, (trial.vector + share * step).clip(low, high))
            if moved.loss < trial.loss:
                break
        else:
            return trial
        if trial.loss - moved.loss < 2 * _ENOUGH:
            return moved
        trial = moved
    return trial
