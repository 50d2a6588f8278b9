"""Tune a kernel and a likelihood by restricted likelihood, with damped Newton steps."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from bsfnum._support.arrays import Floats
from bsfnum.gp.defaults import Defaults, NoisePrior
from bsfnum.gp.kernels import Kernel, Precomputed
from bsfnum.gp.likelihood import LOG_NOISES, NormalLikelihood, Observations
from bsfnum.gp.process import Factored, Hyperparameters

_LONGEST = 4.0  # step: a bare Newton step overshoots far into the loss's flat outskirts
_FURTHEST = 8.0  # deviations of a parameter's prior
_STEPS, _ENOUGH = 20, 0.3  # these save time; the second is the least gain worth a step


class Trial:
    """One point of a descent, whose `vector` is the likelihood's parameters and then the kernel's.

    Attributes:
        loss: The negative log posterior of those parameters.
    """

    def __init__(
        self, kernel: Kernel, likelihood: NormalLikelihood, data: Observations, prior: NoisePrior
    ) -> None:
        self.kernel = kernel
        self.likelihood = likelihood
        self.data = data
        self.prior = prior
        self.vector = np.concatenate([likelihood.parameters, kernel.parameters])
        matrix, self._contract = kernel.gram(data.sites)
        self.fit = Factored(matrix, likelihood, data)
        deviates = self.vector[likelihood.leading :]
        self._cost = float(deviates @ deviates) / 2
        self.loss = self.fit.loss + self._cost + likelihood.prior_terms(prior)[0]

    def at(self, vector: Floats) -> "Trial":
        count = len(vector) - len(self.kernel.parameters)
        kernel = self.kernel.with_parameters(vector[count:])
        return Trial(kernel, self.likelihood.with_parameters(vector[:count]), self.data, self.prior)

    def with_kernel(self, kernel: Kernel) -> "Trial":
        return Trial(kernel, self.likelihood, self.data, self.prior)

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats]:
        """The loss's gradient, and its average information in place of a Hessian.

        For a change dA in the covariance, and the scale s, they are
        tr((P - alpha alphaᵀ / s) dA) / 2 and (dA alpha)ᵀ P (dA alpha) / 2s
        (Gilmour, Thompson and Cullis 1995).
        """
        fit = self.fit
        data = self.data
        by_ratio, by_log_noise = self.likelihood.jacobians(data)
        count = by_ratio.shape[1]
        by_noise = fit.precision.diagonal() @ by_ratio + data.repeats @ by_log_noise
        traces = np.concatenate([by_noise, self._contract(fit.precision).sum(axis=0)])
        changes = np.hstack([fit.alpha[:, None] * by_ratio, self._contract(fit.alpha[None])])
        along = fit.alpha @ changes
        curvature = changes.T @ (fit.precision @ changes)
        # The replicates' scatter is more residuals, which only the noise changes.
        scattered = by_log_noise.T * (data.scatter / self.likelihood.noises)
        along[:count] += scattered.sum(axis=1)
        curvature[:count, :count] += scattered @ by_log_noise
        if self.likelihood.scale is None:  # the scale follows the other parameters
            curvature -= along[:, None] * along / fit.squares
        else:  # the scale is parameter 1, and multiplies the whole covariance too
            curvature[1] += along
            curvature[:, 1] += along
            curvature[1, 1] += fit.squares
            traces[1] += data.freedom
            along[1] += fit.squares
        _, slopes, curvatures = self.likelihood.prior_terms(self.prior)
        deviates = self.vector[len(slopes) :]
        gradient = (traces - along / fit.scale) / 2 + np.concatenate([slopes, deviates])
        information = curvature / (2 * fit.scale)
        information.flat[:: len(gradient) + 1] += curvatures + [1.0] * len(deviates)
        return gradient, information

    @cached_property
    def _spectrum(self) -> Floats:
        """How many times narrower than its prior each combination of parameters has become."""
        first = self.likelihood.leading
        if len(self.vector) == first:
            return np.empty(0)
        return np.linalg.eigvalsh(self.derivatives[1][first:, first:]).clip(min=1)

    @property
    def evidence_loss(self) -> float:
        """The negative log evidence by Laplace's method, in which freedom has its price."""
        return self.fit.loss + self._cost + float(np.log(self._spectrum).sum()) / 2

    def hyperparameters(self, log_weight: float, defaults: Defaults) -> Hyperparameters:
        # Fitted numbers flatter the residuals, as fitted coefficients do in a regression.
        fitted = 1 + float((1 - 1 / self._spectrum).sum())
        inflation = (1 + fitted / (self.data.freedom + 1)) ** defaults.variance_inflation
        loss = self.evidence_loss - log_weight
        return Hyperparameters(self.kernel, self.likelihood, loss, inflation)


def descend(trial: Trial) -> Trial:
    """Take damped Newton steps: a few do, where L-BFGS needs 20."""
    high = np.full(len(trial.vector), _FURTHEST)
    high[: trial.likelihood.leading] = math.inf
    low = -high
    low[0], high[0] = LOG_NOISES
    while trial.loss == math.inf:
        trial = Trial(trial.kernel, trial.likelihood.noisier(), trial.data, trial.prior)
    for _ in range(_STEPS):
        gradient, information = trial.derivatives
        free = np.where(gradient > 0, trial.vector > low, trial.vector < high)
        # Damping in proportion to the gradient keeps a step short where the loss is straight.
        matrix = information * (free[:, None] & free) + np.diag(np.abs(gradient) / _LONGEST + 1e-9)
        step = -np.linalg.solve(matrix, gradient * free)
        for share in 1, 0.35, 0.1:
            if -share * step @ gradient < _ENOUGH:
                return trial
            moved = trial.at((trial.vector + share * step).clip(low, high))
            if moved.loss < trial.loss:
                break
        else:
            return trial
        if trial.loss - moved.loss < 2 * _ENOUGH:
            return moved
        trial = moved
    return trial


def tune_noise(kernel: Kernel, data: Observations, prior: NoisePrior) -> Trial:
    """Tune the noise under a kernel that gives no hint of where to start."""
    fixed = Precomputed(kernel, data.sites)
    start = NormalLikelihood.suiting(data, 1.0)

    def loss(log_noise: float) -> float:
        likelihood = replace(start, noise=math.exp(log_noise))
        found = Factored(fixed.between(data.sites, data.sites), likelihood, data).loss
        return min(found, 1e6 - log_noise)

    bounds = LOG_NOISES[0], LOG_NOISES[1] + math.log(fixed.diagonal(data.sites).mean())
    best = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1})
    trial = Trial(kernel, replace(start, noise=math.exp(best.x)), data, prior)
    return trial if len(trial.vector) == 1 and trial.loss < math.inf else descend(trial)
