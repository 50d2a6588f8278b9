"""An objective's value at some settings, as a distribution in which higher is better."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.gp import normal


class Utility(NamedTuple):
    """A normal quantity, or if `folded`, minus the size of one."""

    mean: Floats
    deviation: Floats
    folded: bool = False

    @classmethod
    def of(cls, mean: Floats, deviation: Floats, folded: bool = False) -> "Utility":
        """Keep the deviation above zero, so that a certain output needs no case of its own."""
        return cls(mean, np.maximum(deviation, 1e-13 * np.abs(mean) + 1e-100), folded)

    @classmethod
    def weighted_sum(cls, terms: Sequence["Utility"], weights: Sequence[float]) -> "Utility":
        """Give the normal quantity that has the mean and the variance of a weighted sum."""
        mean = np.zeros(len(terms[0].mean))
        variance = np.zeros(len(mean))
        for term, weight in zip(terms, weights, strict=True):
            expected = term.expected
            folded_away = (np.abs(expected) - np.abs(term.mean)) * (
                np.abs(expected) + np.abs(term.mean)
            )
            mean += weight * expected
            variance += weight**2 * np.maximum(
                term.deviation**2 - folded_away, term.deviation**2 / 4
            )
        return cls.of(mean, np.sqrt(variance))

    @property
    def expected(self) -> Floats:
        return -normal.mean_distance(self.mean, self.deviation) if self.folded else self.mean

    def log_excess(self, levels: Floats) -> Floats:
        """Give the (levels, settings) log expected amounts by which it exceeds each level."""
        deviation = self.deviation
        if self.folded:
            widths = (-levels[:, None]).clip(min=0) / deviation
            logs = normal.log_tent(np.abs(self.mean) / deviation, widths)
        else:
            logs = normal.log_excess((self.mean - levels[:, None]) / deviation)
        return np.asarray(logs + np.log(deviation))
