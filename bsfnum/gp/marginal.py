"""The distribution of one output at each of some sites, taken one at a time."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bsfnum._support.arrays import Floats
from bsfnum.gp import normal
from bsfnum.gp.transforms import Transform

_SURE = 1e-15  # the least deviation, in latent units


@dataclass(frozen=True)
class Marginal:
    """Student's t in latent units, seen through a transform.

    Predictions, intervals and chances all come from here, and so they agree.

    Attributes:
        below, above: The deviations on each side of the median. They differ only beside an
            isolated result, which is a doubt in one direction.
    """

    transform: Transform
    freedom: float
    median: Floats
    below: Floats
    above: Floats

    @classmethod
    def certain(cls, transform: Transform, values: Floats) -> "Marginal":
        zeros = np.zeros(len(values))
        return cls(transform, 1e6, transform.forward(values), zeros, zeros)

    @property
    def prediction(self) -> Floats:
        return self.transform.prediction(self.median, self.below * self.above)

    def latent_at(self, deviations: float) -> Floats:
        """Give the latent values that many deviations from the median."""
        return self.median + deviations * (self.above if deviations > 0 else self.below)

    def at(self, deviations: float) -> Floats:
        return self.transform.inverse(self.latent_at(deviations))

    def quantile(self, probability: float) -> Floats:
        return self.at(float(normal.to_student(ndtri(np.array(probability)), self.freedom)))

    def interval(self, level: float) -> tuple[Floats, Floats]:
        """Give (low, high), which hold the output with that chance."""
        prediction = self.prediction  # a mean chance can lie outside its own quantiles
        low = np.minimum(self.quantile((1 - level) / 2), prediction)
        high = np.maximum(self.quantile((1 + level) / 2), prediction)
        return low, high

    @property
    def std(self) -> Floats:
        """Half the distance between the values one deviation either side of the median.

        A median beyond a bound is a prediction of that bound, but not a certain one.
        """
        transform = self.transform
        bounds = transform.forward(np.array([transform.low, transform.high]))
        median = self.median.clip(*bounds)
        return (
            transform.inverse(median + self.above) / 2 - transform.inverse(median - self.below) / 2
        )

    def log_chance(self, low: float, high: float) -> Floats:
        """Give the log probability of a value from `low` to `high`."""
        first, last = self.transform.latent_ends(low, high)
        return normal.log_between(self._deviates(first), self._deviates(last))

    def _deviates(self, latent: float) -> Floats:
        offsets = np.clip(latent, -1e100, 1e100) - self.median
        deviations = np.where(offsets > 0, self.above, self.below).clip(min=_SURE)
        return normal.from_student(offsets / deviations, self.freedom)
