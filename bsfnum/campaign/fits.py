"""What a campaign's observations imply, worked out when first needed."""

import math
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from bsfnum._kernels.runtime import Floats
from bsfnum.bezier.problem import Problem
from bsfnum.bezier.smooth import SmoothPosterior, as_sites, layout_of
from bsfnum.campaign.domain import Domain
from bsfnum.campaign.record import Record
from bsfnum.gp import ModelAverage as Blend
from bsfnum.gp import fit_output
from bsfnum.points import Samples

_LEVEL = 1.15  # errors within this factor of each other are a plateau
_LEARNT = 0.7  # of an output's spread: above it the fit has yet to find the response
_FLOOR = 1e-5  # of an output's spread: below it an error is rounding, and wanders
_CHECK_POINTS = 256


@dataclass(frozen=True)
class Fits:
    """Depends on the observations alone, so a loaded campaign has the same.

    Attributes:
        errors: What `errors_at` has found so far. Later fits of the campaign share it.
    """

    domain: Domain
    record: Record
    errors: dict[int, tuple[float, ...]]

    def _distinct(self, count: int) -> int:
        return len(np.unique(np.column_stack(self.record.observed)[:count], axis=0))

    def _problem(self, count: int) -> Problem:
        points = self.record.observed.take(slice(count)).as_points()
        samples = Samples(points, self.record.values[:count])
        return Problem.checked(self.domain.space, samples, None, None)

    def _tune(self, count: int) -> list[Blend]:
        p = self._problem(count)
        layout, sites = layout_of(p.space, self.domain.region), as_sites(p.space, p.points, p.cells)
        blends = [fit_output(layout, sites, v) for v in p.values.T]
        self.errors[count] = tuple(blend.error for blend in blends)
        return blends

    @cached_property
    def blends(self) -> list[Blend]:
        if self._distinct(self.record.observed.size) < 2:
            raise RuntimeError("there is no model until two distinct points have been told")
        return self._tune(self.record.observed.size)

    @cached_property
    def posterior(self) -> SmoothPosterior:
        return SmoothPosterior.on(self.domain.space, self.blends, self.domain.region)

    @cached_property
    def result(self) -> Any:
        return SimpleNamespace(model=self.posterior.model(), posterior=self.posterior)

    def is_informed(self, count: int) -> bool:
        """Tell whether the first observations are enough to plan by, or to judge the error by."""
        varied = (self.record.values[:count] != self.record.values[:1]).any()
        return bool(varied) and self._distinct(count) >= max(8, self.domain.space.width + 4)

    def errors_at(self, count: int) -> tuple[float, ...]:
        """Give each output's leave-one-out error on the first observations."""
        if count in self.errors:
            return self.errors[count]
        outputs: int = self.record.values.shape[1]
        if self._distinct(count) < 2:
            return (math.nan,) * outputs
        blends = self.blends if count == self.record.observed.size else self._tune(count)
        return tuple(blend.error for blend in blends)

    def has_reached(self, target: Floats) -> bool:
        """Tell whether two rounds' errors, and the doubt over the whole domain, are within it."""
        counts, outputs = (
            [count for count, _ in self.record.rounds[-2:]],
            self.record.values.shape[1],
        )
        if counts and len(target) not in (1, outputs):
            raise ValueError(f"target_error has {len(target)} values for {outputs} output(s)")
        if len(counts) < 2 or not self.is_informed(counts[0]):
            return False
        if any((self.errors_at(count) > target).any() for count in reversed(counts)):
            return False
        sites = self.domain.sites(self.domain.draw(_CHECK_POINTS, seed=0)[0])
        doubts = [math.sqrt(np.square(blend.std(sites)).mean()) for blend in self.blends]
        return bool((doubts <= target).all())

    def has_levelled(self, patience: int) -> bool:
        """Tell whether the errors have held still for that many rounds and a fifth of the data."""
        seen: list[Floats] = []
        if not self.is_informed(self.record.observed.size):
            return False
        if any(blend.error > _LEARNT * blend.spread for blend in self.blends):
            return False
        for count, _ in reversed(self.record.rounds):
            if not self.is_informed(count):
                return False
            floors = [_FLOOR * blend.spread for blend in self.blends]
            seen.append(np.maximum(self.errors_at(count), floors))
            if (np.max(seen, axis=0) > _LEVEL * np.min(seen, axis=0)).any():
                return False
            if len(seen) > patience and count <= 0.8 * self.record.observed.size:
                return True
        return False
