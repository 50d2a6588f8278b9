"""Whether a loop should stop."""

import math
from dataclasses import dataclass

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.analysis.gain import expected_gain, is_little
from bsfnum.campaign.model.surrogate import Surrogate, is_informed, up_to
from bsfnum.campaign.record.events import Run
from bsfnum.campaign.record.record import Record

_LEVEL = 1.15  # errors within this factor of each other are a plateau
_LEARNT = 0.7  # of an output's spread: above it the fit has yet to find the response
_FLOOR = 1e-5  # of an output's spread: below it an error is rounding, and wanders
_CHECK_POINTS = 256
_LEAST_IDLE = 10


@dataclass
class Rules:
    """When one call of `run` stops.

    Attributes:
        idle: How many runs in a row were asked for with little to gain.
    """

    budget: int
    target: Floats | None
    patience: int | None
    min_gain: float | None
    idle: int = 0

    def reason(self, record: Record, surrogate: Surrogate) -> str:
        if self.target is not None and _has_reached(record, surrogate, self.target):
            return "target"
        if self.patience is not None and _has_levelled(record, surrogate, self.patience):
            return "plateau"
        return "budget" if record.spent >= self.budget else ""

    def has_converged(self, record: Record, surrogate: Surrogate, runs: list[Run]) -> bool:
        """Tell whether these runs promise little, as did the last fifth of those made.

        The model may be wrong, and those runs are its chance to find out.
        """
        little = self._promises_little(record, surrogate, runs[0])
        if little and self.idle >= max(_LEAST_IDLE, record.spent / 5, 2 * len(record.design.names)):
            return True
        self.idle = self.idle + len(runs) if little else 0
        return False

    def _promises_little(self, record: Record, surrogate: Surrogate, run: Run) -> bool:
        if not record.aims.objectives or self.min_gain == 0:
            return False
        settings = record.settings([run])
        gain = expected_gain(record, surrogate, settings)
        return gain is not None and is_little(record, surrogate, settings, gain, self.min_gain)


def _was_informed(record: Record, round: int) -> bool:
    return any(is_informed(up_to(data, round)) for data in record.measurements)


def _has_reached(record: Record, surrogate: Surrogate, target: Floats) -> bool:
    """Tell whether two rounds' errors, and the doubt over the whole design, are within it."""
    last = len(record.rounds)
    if record.width and len(target) not in (1, record.width):
        raise ValueError(f"target_error has {len(target)} values for {record.width} output(s)")
    if not _was_informed(record, last - 1):
        return False
    if not all((surrogate.errors(record, round) <= target).all() for round in (last, last - 1)):
        return False
    sites = record.design.features(record.design.draw(_CHECK_POINTS, np.random.default_rng(0))[0])
    fits = surrogate.fits(record).values()
    doubts = [math.sqrt(np.mean(fit.posterior.std(sites) ** 2)) for fit in fits]
    return bool((doubts <= target).all())


def _has_levelled(record: Record, surrogate: Surrogate, patience: int) -> bool:
    """Tell whether the errors have held still for that many rounds and a fifth of the data."""
    if not _was_informed(record, len(record.rounds)):
        return False
    fits = list(surrogate.fits(record).values())
    if len(fits) < record.width or any(
        fit.spread and fit.error > _LEARNT * fit.spread for fit in fits
    ):
        return False
    seen: list[Floats] = []
    for round in range(len(record.rounds), 0, -1):
        if not _was_informed(record, round):
            return False
        seen.append(np.maximum(surrogate.errors(record, round), [_FLOOR * f.spread for f in fits]))
        if not (np.max(seen, axis=0) <= _LEVEL * np.min(seen, axis=0)).all():
            return False
        if len(seen) > patience and record.rounds[round - 1][0] <= 0.8 * record.observed:
            return True
    return False
