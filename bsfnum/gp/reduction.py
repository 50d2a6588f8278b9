"""Greedy variance reduction (Cohn 1996), over any Gaussian variables.

With covariance C, and M such that tr(CM) is the mean variance over a region, measuring a candidate
b lowers that mean by bᵀCMCb / (noise + bᵀCb). Both terms are kept up to date for the whole pool, at
the cost of two products with it for each pick.
"""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from bsfnum._kernels.runtime import Floats
from bsfnum.gp.pending import Pending

_TIE = 1e-9  # scores this close, relatively, are equal but for rounding


class Candidates(Protocol):
    """A pool of linear measurements of one output's variables."""

    noise: float
    pending: Pending

    def row(self, index: int) -> Floats:
        """Give one candidate's b."""

    def evaluate(self, vectors: Floats) -> Floats:
        """Give the (vectors, candidates) products with every b."""

    def weigh(self, vector: Floats) -> Floats:
        """Multiply by M."""

    def terms(self) -> tuple[Floats, Floats]:
        """Give every bᵀCb and bᵀCMCb afresh."""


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
            step = each.pending.observe(each.row(best), each.noise)
            pulled = each.weigh(step)
            shift, cross = each.evaluate(np.array([step, each.pending.times(pulled)]))
            variances -= shift**2
            gains -= shift * (2 * cross + shift * (step @ pulled))
            gains[best] = -math.inf
    return picks


def earliest_best(scores: Floats) -> int:
    best = scores.max()
    return int(np.argmax(scores >= best - _TIE * abs(best)))
