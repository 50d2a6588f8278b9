"""Estimate accuracy or error on rows like the pool's, from labels that were chosen for being hard.

Cross-validation alone would give the error on such hard rows. But rows are chosen without seeing
their labels, so at a given confidence of the model, labelled rows err about as often as others. The
cross-validated losses are therefore regressed on confidence, and that curve is averaged over the
unlabelled rows: a regression estimator, as in survey sampling.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special

from bsfnum._kernels.runtime import Floats

_DRAWS = 2000
_PRIOR = np.diag([2.0, 0.5]) ** 2  # of the intercept and slope, around those of a calibrated model
_SUREST = 1e-4  # the least chance of error that a classifier is believed


@dataclass(frozen=True)
class Estimate:
    """A figure and its interval. For several outputs of a regression, each is an array.

    Attributes:
        metric: "accuracy" or "rmse".
        labels: How many the model had.
    """

    metric: str
    value: Any
    low: Any
    high: Any
    labels: int

    def __str__(self) -> str:
        parts = np.column_stack(np.atleast_1d(self.value, self.low, self.high))
        figures = ", ".join("{:.3g} ({:.3g} to {:.3g})".format(*part) for part in parts)
        return f"{self.metric} {figures} from {self.labels} labels"

    def reaches(self, target: Any) -> bool:
        """Tell whether the whole interval is at least as good as the target."""
        return bool(
            np.all(self.low >= target if self.metric == "accuracy" else self.high <= target)
        )


def _curves(x: Floats, loss: Floats, regression: bool, rng: np.random.Generator) -> Floats:
    """Draw the (intercept, slope) of a logistic or Gamma regression from its posterior."""
    design, usual = np.column_stack([np.ones_like(x), x]), np.array([0.0, 1.0])
    best, dispersion = usual, 2.0 if regression else 1.0  # Gaussian errors give two
    if regression:
        best = usual = np.array([math.log(np.mean(loss / np.exp(x)) or 1e-30), 1.0])
    for _ in range(100):  # Fisher scoring, in short steps
        mean = np.exp(design @ best) if regression else scipy.special.expit(design @ best)
        residuals = loss / mean - 1 if regression else loss - mean
        weights = np.ones_like(x) if regression else mean * (1 - mean)
        precision = design.T * weights @ design / dispersion + np.linalg.inv(_PRIOR)
        slope = design.T @ residuals / dispersion - np.linalg.solve(_PRIOR, best - usual)
        best = best + np.linalg.solve(precision, slope).clip(-0.5, 0.5)
    spread = max(1, np.mean(residuals**2) / dispersion) if regression else 1
    return rng.multivariate_normal(best, spread * np.linalg.inv(precision), _DRAWS)


def mean_loss(
    loss: Floats, forecast: Floats, others: Floats, unlabelled: int, regression: bool
) -> Floats:
    """Draw the mean loss of new rows.

    `loss` and `forecast` are the labelled rows', cross-validated. `others` are forecasts for a
    random sample of the `unlabelled` rows.
    """
    rng, count = np.random.default_rng(0), len(loss)
    total = np.full(_DRAWS, loss.sum())
    if unlabelled:
        if regression:
            floored = [each.clip(min=1e-30) for each in (forecast, others)]
            x, beyond = (np.log(each / np.median(floored[0])) for each in floored)
        else:
            x, beyond = (
                scipy.special.logit(p.clip(_SUREST, 1 - _SUREST)) for p in (forecast, others)
            )
        linear = _curves(x, loss, regression, rng) @ np.stack([np.ones_like(beyond), beyond])
        total += unlabelled * (np.exp(linear) if regression else scipy.special.expit(linear)).mean(
            1
        )
    # The pool is itself a sample of the rows to come.
    size = count + unlabelled
    if not regression:
        return np.asarray(rng.beta(total + 0.5, size - total + 0.5))
    shape = size * loss.mean() ** 2 / loss.var() if loss.var() else size
    return np.asarray(total / size * shape / rng.gamma(shape, size=_DRAWS))


def summary(
    draws: Floats, level: float, regression: bool, labels: int, observed: Floats | None = None
) -> Estimate:
    """Summarise (outputs, draws) mean losses, around those `observed` or else their medians."""
    losses = np.quantile(draws, [0.5, (1 - level) / 2, (1 + level) / 2], axis=1)
    losses[0] = losses[0] if observed is None else observed
    figures = np.sqrt(losses) if regression else 1 - losses
    ends = np.stack([figures[0], figures.min(axis=0), figures.max(axis=0)])
    value, low, high = ends if len(draws) > 1 else ends[:, 0].tolist()
    return Estimate("rmse" if regression else "accuracy", value, low, high, labels)
