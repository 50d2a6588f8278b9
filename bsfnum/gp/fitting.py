"""From one output's rows to its model average."""

import math

import numpy as np

from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.gp.average import ModelAverage, weighed
from bsfnum.gp.layout import Layout, Sites
from bsfnum.gp.priors import Polynomial
from bsfnum.gp.process import Observations
from bsfnum.gp.tuning import tune

MAX_POINTS = 10_000
_TUNING_POINTS = 400
_FAINT = 0.05  # of the median weight
_MOST_PROCESSES = 4


def fit_output(
    layout: Layout, sites: Sites, values: Floats, weights: Floats | None = None
) -> ModelAverage:
    """Fit one output. Its sites are conditioned on when a prediction first needs them."""
    weights = np.ones(len(values)) if weights is None else weights.clip(min=1e-30)
    keys = (
        sites
        if layout.edges is None
        else sites @ np.random.default_rng(0).random((sites.shape[1], 2))
    )
    _, first, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    if (size := len(first)) < 2:
        raise ValueError(
            "samples needs two or more distinct points to tell how the response varies"
        )
    weights = _rounded(weights / np.median(weights))
    # A faint row that happens to fit well would make the other rows look free of noise.
    firm = np.flatnonzero(np.bincount(groups, weights) >= _FAINT)
    firm = np.random.default_rng(0).permutation(firm if len(firm) > 1 else size)
    centre, spread, values = _standardised(values, weights)
    # Rounded values are the same in any units, so a change of units cannot alter the tuning.
    data = _merged(sites[first], groups, _rounded(values), weights)
    few = data.take(np.sort(firm[:_TUNING_POINTS]))
    scored = tune(layout, few)
    guide = next(each for _, each in scored if not isinstance(each.prior, Polynomial))
    pilots, shares = weighed(scored, few, _MOST_PROCESSES if size <= _TUNING_POINTS else 2)
    return ModelAverage(layout, centre, spread, data, pilots, shares, guide, np.empty(0, np.int64))


def _rounded(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)


def _standardised(values: Floats, weights: Floats) -> tuple[float, float, Floats]:
    """Give the centre, the spread, and the values in those terms, at any finite magnitude."""
    if (values == values[0]).all():
        return float(values[0]), 0.0, np.zeros(len(values))
    unit = 2.0 ** (math.frexp(np.abs(values).max())[1] - 1)
    anchor = np.median(values / unit)
    values = values / unit - anchor
    centre = np.average(values, weights=weights)
    spread = math.sqrt(np.average(np.square(values - centre), weights=weights))
    # Whatever is within rounding of the centre is the centre, in any units.
    return float(anchor + centre) * unit, spread * unit, (values - centre) / spread + 64 - 64


def _merged(sites: Sites, groups: Ints, values: Floats, weights: Floats) -> Observations:
    totals = np.bincount(groups, weights).astype(np.float64)
    means = np.bincount(groups, weights * values) / totals
    scatter = np.bincount(groups, weights * np.square(values - means[groups]))
    # Rows that all agree to the last digit are copies, and say nothing about the noise.
    distinct = np.unique(np.column_stack([groups, values]), axis=0)[:, 0].astype(np.int64)
    varied = np.bincount(distinct) > 1
    repeats = np.where(varied, np.bincount(groups, weights >= _FAINT) - 1.0, 0.0).clip(min=0)
    return Observations(sites, means, totals, np.where(repeats > 0, scatter, 0.0), repeats)
