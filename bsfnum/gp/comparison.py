"""Is a result surprising? The one place that says so."""

from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Bools, Floats
from bsfnum.gp.defaults import Defaults
from bsfnum.gp.normal import from_student
from bsfnum.gp.transforms import Linear

_SLIPS = np.array([-1, 1e-3, 1e-2, 0.1, 10, 1e2, 1e3])  # of the sign, or of the decimal point
_ROUGH, _PRECISE = 0.5, 0.02  # of a prediction


class Comparison(NamedTuple):
    """Some results beside what other results predict of them, in latent units."""

    transform: Linear
    values: Floats  # in the output's own units
    means: Floats
    deviations: Floats
    freedom: float

    @property
    def misses(self) -> Floats:
        return self.transform.to_fit(self.values) - self.means

    @property
    def scores(self) -> Floats:
        """Each miss, in deviations."""
        return np.abs(self.misses) / self.deviations

    def beyond(self, deviations: float) -> Bools:
        """Mark the misses that are as rare, by Student's t, as that many normal deviations."""
        return from_student(self.scores, self.freedom) > deviations

    def are_gross(self, threshold: float) -> Bools:
        """Mark the misses that a wild value explains better than a heavy tail does.

        A wild value's density is flat over the output's spread. Real errors have the tails of t on
        three degrees of freedom, whose density falls as 1 / (score³ miss). So that product decides.
        """
        return np.asarray(self.scores * np.cbrt(np.abs(self.misses)) > np.cbrt(threshold))

    def nearest_slips(self) -> Floats:
        """Give each value after the slip of the sign or the point that brings it nearest."""
        with np.errstate(over="ignore"):
            slipped = self.values[:, None] * _SLIPS
        misses = np.abs(self.transform.to_fit(slipped) - self.means[:, None])
        return np.asarray(slipped[np.arange(len(slipped)), misses.argmin(axis=1)])

    def fits_a_slip(self, defaults: Defaults) -> Bools:
        """Mark the values that a slip would make as predicted. The fit never makes that slip."""
        misses = np.abs(self._replace(values=self.nearest_slips()).misses)
        reach = defaults.surprise_deviations * self.deviations
        fits = misses < np.minimum(reach, np.abs(self.misses) / 2)
        # Any value can be shrunk to match a prediction that might be zero.
        from_zero = np.abs(self.transform.to_fit(np.zeros(1)) - self.means)
        return np.asarray(fits & (from_zero > defaults.suspect_deviations * self.deviations))

    def meant(self, others: Floats) -> Floats:
        """Give what each value would be without a slip, or NaN if it does not look mistyped.

        It looks so if a slip would make it about as predicted. Among the other results, where a
        real value is likelier, that match must be precise.
        """
        nearest = self.nearest_slips()
        expected = self.transform.unbounded_inverse(self.means)
        is_outside = (self.values < others.min()) | (self.values > others.max())
        tolerance = np.where(is_outside, _ROUGH, _PRECISE) * np.abs(expected / 2)
        return np.where(np.abs(nearest / 2 - expected / 2) < tolerance, nearest, np.nan)


def shortfall(fitted: Floats, values: Floats, expected: Floats) -> Floats:
    """Give the share of the way from what was expected to each value that a fit has yet to go."""
    whole = np.abs(values / 2 - expected / 2).clip(min=1e-300)
    return np.asarray(np.abs(values / 2 - fitted / 2) / whole)
