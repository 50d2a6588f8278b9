"""Greedy variance reduction (Cohn 1996), over any Gaussian variables.

With covariance C, and M such that tr(CM) is the mean variance over a region, measuring a candidate
b lowers that mean by bᵀCMCb / (noise + bᵀCb). Both terms are kept up to date for the whole pool, at
the cost of two products with it for each pick.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.gp.conditioning import Pending
from bsfnum.gp.greedy import earliest_best


class Measurable(Protocol):
    """A pool of linear measurements of one output."""

    noise: float

    def terms(self) -> tuple[Floats, Floats]:
        """Give every bᵀCb and bᵀCMCb afresh."""

    def observe(self, index: int) -> tuple[Floats, Floats]:
        """Take a candidate's step s from C, as s sᵀ. Give every bᵀs, and the fall in bᵀCMCb."""


class Variables(Protocol):
    """Gaussian variables, and a pool of measurements of them that may be too large to pair up."""

    pending: Pending

    def row(self, index: int) -> Floats:
        """Give one candidate's b."""

    def evaluate(self, vectors: Floats) -> Floats:
        """Give the (vectors, candidates) products with every b."""

    def weigh(self, vector: Floats) -> Floats:
        """Multiply by M."""

    def terms(self) -> tuple[Floats, Floats]: ...


@dataclass
class Streamed:
    """`Measurable` candidates that keep nothing of the pool's length from one pick to the next."""

    variables: Variables
    noise: float

    def terms(self) -> tuple[Floats, Floats]:
        return self.variables.terms()

    def observe(self, index: int) -> tuple[Floats, Floats]:
        variables = self.variables
        step = variables.pending.observe(variables.row(index), self.noise)
        pulled = variables.weigh(step)
        shift, cross = variables.evaluate(np.array([step, variables.pending.times(pulled)]))
        return shift, shift * (2 * cross + shift * (step @ pulled))


class VarianceReduction:
    """Ranks candidates by how much each lowers the sum of some outputs' mean variances."""

    def __init__(self, outputs: Sequence[Measurable]) -> None:
        self._outputs = outputs
        self._taken: list[int] = []
        self._refresh()

    def _refresh(self) -> None:
        self._terms = [each.terms() for each in self._outputs]
        for _, gains in self._terms:
            gains[self._taken] = -math.inf
        self._fresh = [gains.max() for _, gains in self._terms]

    def scores(self) -> Floats:
        """Give every candidate's score, which is minus infinity once it is taken."""
        # The updates subtract, so start again once they have lost six digits.
        pairs = zip(self._terms, self._fresh, strict=True)
        if any(gains.max() < 1e-6 * fresh for (_, gains), fresh in pairs):
            self._refresh()
        both = zip(self._outputs, self._terms, strict=True)
        scores = [gains / (each.noise + variances.clip(min=0)) for each, (variances, gains) in both]
        return np.asarray(np.sum(scores, axis=0))

    def leaders(self, most: int) -> list[int]:
        return [earliest_best(self.scores())]

    def take(self, rows: list[int]) -> None:
        for row in rows:
            for each, (variances, gains) in zip(self._outputs, self._terms, strict=True):
                shift, fall = each.observe(row)
                variances -= shift**2
                gains -= fall
                gains[row] = -math.inf
        self._taken += rows
