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
from bsfnum.gp.pending import Pending

_TIE = 1e-9  # scores this close, relatively, are equal but for rounding


class Candidates(Protocol):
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
    """`Candidates` that keep nothing of the pool's length from one pick to the next."""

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


def reduce_variance(outputs: Sequence[Candidates], n: int) -> list[int]:
    """Pick n candidates in turn, each lowering the sum of the outputs' mean variances the most."""
    picks: list[int] = []
    terms: list[tuple[Floats, Floats]] = []
    fresh = [math.inf] * len(outputs)
    for _ in range(n):
        # The updates subtract, so start again once they have lost six digits.
        if not terms or any(t[1].max() < 1e-6 * top for t, top in zip(terms, fresh, strict=True)):
            terms = [each.terms() for each in outputs]
            for _, gains in terms:
                gains[picks] = -math.inf
            fresh = [gains.max() for _, gains in terms]
        both = list(zip(outputs, terms, strict=True))
        scores = [gains / (each.noise + variances.clip(min=0)) for each, (variances, gains) in both]
        picks.append(best := earliest_best(np.sum(scores, axis=0)))
        for each, (variances, gains) in both:
            shift, fall = each.observe(best)
            variances -= shift**2
            gains -= fall
            gains[best] = -math.inf
    return picks


def earliest_best(scores: Floats) -> int:
    best = scores.max()
    return int(np.argmax(scores >= best - _TIE * abs(best)))
