"""Measurements that are known only to lie beyond a limit, by expectation propagation.

Each is replaced by a normal stand-in, chosen so that the posterior of that measurement has the
right mean and variance. A pass or a fail is such a measurement too, with a limit of zero. The
method is that of Rasmussen and Williams (2006, section 3.6), with all stand-ins updated at once.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr

from bsfnum._support.arrays import Floats
from bsfnum.gp.likelihood import Observations
from bsfnum.gp.process import Hyperparameters, Process

_SWEEPS, _DAMPING = 25, 0.6
_SETTLED = 0.02  # deviations, by which no mean is still to move
_VAGUEST = 1e6  # a stand-in's variance over its cavity's, beyond which that is lost to rounding


class Cavities(NamedTuple):
    """The posterior of each censored measurement, given all the others.

    Attributes:
        margins: How many deviations each mean lies beyond its limit.
    """

    means: Floats
    variances: Floats
    margins: Floats

    @classmethod
    def of(cls, process: Process) -> "Cavities":
        data = process.data
        rows = data.censoring != 0
        means = (data.values - process.errors)[rows]
        totals = process.fit.scale / process.fit.precisions[rows]
        variances = np.maximum(totals - data.variances[rows], 1e-12 * totals)
        margins = data.censoring[rows] * (means - data.limits[rows]) / np.sqrt(variances)
        return cls(means, variances, margins)

    @property
    def log_chance(self) -> float:
        """The log probability of each outcome given the others, summed."""
        return float(log_ndtr(self.margins).sum())


def conditioned(hyperparameters: Hyperparameters, data: Observations) -> Process:
    """Give the process, whose `data` holds stand-ins for any censored measurements."""
    process = Process(hyperparameters, data)
    rows = np.flatnonzero(data.censoring)
    for _ in range(_SWEEPS if len(rows) else 0):
        values, variances, settled = _updated(process, rows)
        if settled:
            break
        data = data._replace(values=data.values.copy(), variances=data.variances.copy())
        data.values[rows] = values
        data.variances[rows] = variances
        process = Process(hyperparameters, data)
    return process


def _updated(process: Process, rows: np.ndarray) -> tuple[Floats, Floats, bool]:
    """Give the next stand-ins' values and variances, and whether the present ones will do."""
    data = process.data
    means, variances, margins = Cavities.of(process)
    deviations = np.sqrt(variances)
    # The moments of each cavity, cut off at its limit.
    hazards = math.sqrt(2 / math.pi) / erfcx(-margins.clip(max=20) / math.sqrt(2))
    shifts = data.censoring[rows] * deviations * hazards
    lost = (hazards * (margins + hazards)).clip(1 / _VAGUEST, 1 - 1 / _VAGUEST)
    wanted_precisions = lost / (1 - lost) / variances
    wanted_values = means + shifts / lost

    precisions = 1 / data.variances[rows]
    present_lost = precisions * variances / (1 + precisions * variances)
    present_shifts = present_lost * (data.values[rows] - means)
    moves = np.maximum(np.abs(shifts - present_shifts) / deviations, np.abs(lost - present_lost))

    kept = (1 - _DAMPING) * precisions
    added = _DAMPING * wanted_precisions
    values = (kept * data.values[rows] + added * wanted_values) / (kept + added)
    return values, 1 / (kept + added), bool(moves.max() < _SETTLED)


def stand_in_loss(process: Process) -> float:
    """Give what turns the negative log likelihood of the stand-ins into that of the limits."""
    rows = process.data.censoring != 0
    if not rows.any():
        return 0.0
    totals = process.fit.scale / process.fit.precisions[rows]
    densities = np.log(totals) + process.errors[rows] ** 2 / totals
    return -Cavities.of(process).log_chance - float(densities.sum()) / 2
