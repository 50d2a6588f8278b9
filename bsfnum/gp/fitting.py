"""From one output's rows to its fit."""

import math
from dataclasses import replace

import numpy as np

from bsfnum._support.arrays import Bools, Floats, Ints
from bsfnum.gp.censoring import conditioned
from bsfnum.gp.defaults import DEFAULTS, Defaults
from bsfnum.gp.isolated import Lone
from bsfnum.gp.layout import Layout
from bsfnum.gp.output_fit import OutputFit
from bsfnum.gp.posterior import Posterior
from bsfnum.gp.replicates import read
from bsfnum.gp.selection import Explanation, Scale
from bsfnum.gp.sites import Sites
from bsfnum.gp.surprises import screen
from bsfnum.gp.transforms import Linear, Logarithmic

MAX_POINTS = 10_000


def fit_output(
    layout: Layout,
    sites: Sites,
    values: Floats,
    weights: Floats | None = None,
    *,
    censoring: Ints | None = None,
    errors: Floats | None = None,
    bounds: tuple[float, float] = (-math.inf, math.inf),
    scale: Scale = "auto",
    defaults: Defaults = DEFAULTS,
) -> OutputFit:
    """Fit one output, in time linear in its rows.

    Args:
        sites: Two or more of them must differ.
        values: Finite numbers.
        weights: Inverse to each row's noise variance.
        censoring: 1 where the result is above its value, -1 where it is below, and otherwise 0.
        errors: Standard errors, or NaN where there is none.
        bounds: What no prediction may pass.
        scale: Whether to fit the values, their logarithms, or whichever the evidence favours.
    """
    count = len(values)
    weights = np.ones(count) if weights is None else weights
    censoring = np.zeros(count, np.int64) if censoring is None else censoring
    errors = np.full(count, np.nan) if errors is None else errors
    readings, reading_of_row = read(layout, sites, values, weights, censoring, errors)
    explanation, kept, excused = screen(layout, readings, scale, defaults)
    processes, shares = explanation.subset_models
    transform = _bounded(_with_ceiling(explanation), values[censoring == 0], bounds)
    posterior = Posterior(
        layout,
        defaults,
        transform,
        processes,
        shares,
        explanation.shape,
        known_noise=float(np.median(explanation.readings.known_variances(transform))),
        least_noise=_least_noise(values[censoring == 0], transform),
        lone=_lone(explanation, excused),
    )
    owners = np.full(len(readings.values), -1)
    owners[kept] = explanation.readings.merging[1]
    is_surprise = owners < 0
    is_contradicted = is_surprise & np.isin(readings.groups, readings.groups[kept])
    return OutputFit(
        posterior,
        explanation.tuner,
        explanation.data,
        sites,
        values,
        weights.clip(min=1e-30),
        censoring,
        owners[reading_of_row],
        readings.groups[reading_of_row],
        unconfirmed=np.flatnonzero((is_surprise & ~readings.is_repeated)[reading_of_row]),
        contradicted=np.flatnonzero(is_contradicted[reading_of_row]),
    )


def _lone(explanation: Explanation, excused: Bools) -> Lone | None:
    readings = explanation.readings
    rows = np.unique(readings.merging[1][excused & readings.is_repeated])
    if not len(rows) or not explanation.is_whole:
        return None
    data = explanation.data
    others = data.take(np.delete(np.arange(len(data.values)), rows))
    without = conditioned(explanation.subset_models[0][0].hyperparameters, others)
    return Lone(data.sites[rows], without, explanation.layout.distance(data.sites))


def _with_ceiling(explanation: Explanation) -> Linear:
    """Let an exponential run on above the data, the further the better they were predicted."""
    transform = explanation.transform
    if not isinstance(transform, Logarithmic):
        return transform
    data = explanation.data
    squares = max(float(np.square(explanation.subset_models[0][0].errors).mean()), 1e-4)
    room = explanation.defaults.exponential_room**2 / squares
    return transform.with_ceiling(np.where(data.censoring, data.limits, data.values), room)


def _bounded(transform: Linear, values: Floats, bounds: tuple[float, float]) -> Linear:
    """Make zero a bound if no result crosses it, and they pile up there or have a logarithm."""
    low, high = bounds
    is_floor = isinstance(transform, Logarithmic) or np.count_nonzero(values == 0) > 1
    if is_floor and values.any():
        if values.min() >= 0 and high > 0:
            low = max(low, 0.0)
        if values.max() <= 0 and low < 0:
            high = min(high, 0.0)
    return replace(transform, low=low, high=high)


def _least_noise(values: Floats, transform: Linear) -> float:
    """Give the latent variance that a pile of equal results may be hiding.

    They are at a floor, a ceiling or an instrument's last digit, and do not prove that there is no
    noise. So if most results tie, the noise is at least the step to the next one over their number.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if 2 * counts.max(initial=0) <= len(values):
        return 0.0
    tie = distinct[[counts.argmax()]]
    others = np.delete(distinct, counts.argmax())
    # Its own size stands for that step, where that is less or there is no other.
    step = np.abs(others / 2 - tie / 2).min(initial=abs(tie[0] / 2) or math.inf) * 2
    step = 1.0 if step == math.inf else step
    latent = transform.forward(tie + step / counts.max()) - transform.forward(tie)
    return float(min(latent[0], 1e6) ** 2)
