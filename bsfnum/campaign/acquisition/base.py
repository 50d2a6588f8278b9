"""What every way of scoring candidates offers."""

import abc
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bsfnum._support.arrays import Floats, Ints


class Scores(NamedTuple):
    """Of two candidates, the one with less violation is better, and then the one of more value."""

    violation: Floats
    value: Floats

    @classmethod
    def joined(cls, parts: list["Scores"]) -> "Scores":
        violations = [np.empty(0), *(part.violation for part in parts)]
        values = [np.empty(0), *(part.value for part in parts)]
        return cls(np.concatenate(violations), np.concatenate(values))

    def take(self, rows: Ints) -> "Scores":
        return Scores(self.violation[rows], self.value[rows])

    def order(self) -> Ints:
        """Give the rows from the best to the worst. Of equal ones, the earliest comes first."""
        return np.lexsort((-self.value, self.violation))

    def key(self, row: int) -> tuple[float, float]:
        """Give what is less for a better candidate."""
        return self.violation[row], -self.value[row]


class Candidates(NamedTuple):
    """Some settings, and their numbers in the pool, if they came from one."""

    settings: Floats
    numbers: Ints | None = None


class Acquisition(abc.ABC):
    """A way of scoring candidates, given the runs that are made or pending.

    Attributes:
        is_pointwise: Whether it scores any setting by itself, and `adding` raises no score. Then a
            search may climb between the candidates, and need score only the leaders afresh.
            Otherwise it is given only numbered candidates, and all of them after each pick.
    """

    is_pointwise: ClassVar[bool] = True

    @abc.abstractmethod
    def scores(self, candidates: Candidates) -> Scores: ...

    @abc.abstractmethod
    def adding(self, candidates: Candidates) -> Self:
        """Count some candidates as pending."""

    def rough(self) -> Self:
        """Give a quicker form, to sift a large catalogue with."""
        return self
