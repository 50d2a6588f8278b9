"""Whether a campaign has learnt its response."""

import math

import numpy as np

from bsfnum._kernels.runtime import Floats
from bsfnum.campaign.record import Record
from bsfnum.campaign.surrogate import Surrogate, is_informed, up_to

_LEVEL = 1.15  # errors within this factor of each other are a plateau
_LEARNT = 0.7  # of an output's spread: above it the fit has yet to find the response
_FLOOR = 1e-5  # of an output's spread: below it an error is rounding, and wanders
_CHECK_POINTS = 256


def _was_informed(record: Record, round: int) -> bool:
    return any(is_informed(up_to(data, round)) for data in record.measurements)


def has_reached(record: Record, surrogate: Surrogate, target: Floats) -> bool:
    """Tell whether two rounds' errors, and the doubt over the whole design, are within it."""
    last = len(record.rounds)
    if record.width and len(target) not in (1, record.width):
        raise ValueError(f"target_error has {len(target)} values for {record.width} output(s)")
    if not _was_informed(record, last - 1):
        return False
    if not all((surrogate.errors(record, round) <= target).all() for round in (last, last - 1)):
        return False
    sites = record.design.features(record.design.draw(_CHECK_POINTS, np.random.default_rng(0))[0])
    doubts = [math.sqrt(np.mean(fit.std(sites) ** 2)) for fit in surrogate.fits(record) if fit]
    return bool((doubts <= target).all())


def has_levelled(record: Record, surrogate: Surrogate, patience: int) -> bool:
    """Tell whether the errors have held still for that many rounds and a fifth of the data."""
    if not _was_informed(record, len(record.rounds)):
        return False
    fits = [fit for fit in surrogate.fits(record) if fit]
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
