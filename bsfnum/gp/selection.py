"""Choose the transform, and the shape of the noise, under which one output is best explained."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from bsfnum._support.arrays import Floats, Ints
from bsfnum.gp.censoring import conditioned
from bsfnum.gp.defaults import NEVER, Defaults
from bsfnum.gp.layout import Layout
from bsfnum.gp.likelihood import Observations
from bsfnum.gp.process import Process
from bsfnum.gp.replicates import FAINT, Readings
from bsfnum.gp.sites import Sites
from bsfnum.gp.transforms import Linear, Logarithmic, logarithms
from bsfnum.gp.tuning import TUNING_POINTS, Tuner, weighed
from bsfnum.gp.uneven_noise import COMMON, EVEN, NoiseShape, fit_noise_shape

Scale = Literal["auto", "linear", "log"]
_PRECISE = 1e-3  # a noise ratio, below which the best kernel may be far ahead of the first


@dataclass(frozen=True, eq=False)
class Explanation:
    """Some readings under one transform and one shape of noise.

    One tuned kernel is enough to choose between explanations, so the others wait until needed.

    Attributes:
        rows: The merged observations that tuning sees.
        linear: The explanation with no logarithm, if this one was chosen over it.
    """

    layout: Layout
    defaults: Defaults
    readings: Readings
    transform: Linear
    rows: Ints
    shape: NoiseShape = EVEN
    linear: "Explanation | None" = None

    @cached_property
    def data(self) -> Observations:
        """Every merged observation."""
        data = self.readings.merged(self.transform)
        return data if self.shape is EVEN else data.noisier(self.shape(data.sites))

    @cached_property
    def tuner(self) -> Tuner:
        return Tuner(self.layout, self.data.take(self.rows), self.defaults)

    @property
    def is_whole(self) -> bool:
        """Whether tuning can afford every observation."""
        return len(self.data.values) <= TUNING_POINTS

    @cached_property
    def subset_models(self) -> tuple[list[Process], Floats]:
        """The processes that carry the weight, given only the tuning rows, and their shares."""
        most = 4 if self.is_whole else 2
        kept, shares = weighed(self.tuner.candidates, most)
        return [conditioned(each, self.tuner.data) for each in kept], shares

    @cached_property
    def _change_of_units(self) -> float:
        """What turns a loss into one in the output's own units.

        A zero says only that the output is at its floor, so its density has no say.
        """
        readings = self.readings
        owners = readings.merging[1]
        exact = (readings.counts > 0) & (readings.censoring == 0) & np.isin(owners, self.rows)
        zeros = np.bincount(owners, readings.values != 0)[self.rows] == 0
        data = self.tuner.data
        freedom = data.freedom - np.count_nonzero(zeros | (data.censoring != 0))
        values = readings.values[exact & (readings.values != 0)]
        change = self.tuner.stand_in_loss
        if len(values):
            change -= freedom * float(self.transform.log_slopes(values).mean())
        if zeros.any():
            process = self.tuner.process
            variances = process.error_variances[zeros]
            change -= float((np.log(variances) + process.errors[zeros] ** 2 / variances).sum()) / 2
        return change

    def predict(self, sites: Sites) -> Floats:
        processes, shares = self.subset_models
        return self.transform.unbounded_inverse(shares @ [each.mean(sites) for each in processes])

    def finished(self) -> "Explanation":
        """Tune every kernel, and settle the transform and the noise under the best."""
        settled = self.reconsidered()
        # A logarithm often leaves the noise plainly uneven, so then look before tuning in full.
        return settled.with_uneven_noise(thorough=settled.linear is None)

    def beats(self, linear: "Explanation", loss: float, linear_loss: float) -> float:
        """Give the log odds of this logarithm against no logarithm, from their kernels' losses."""
        evidence = linear_loss + linear._change_of_units - loss - self._change_of_units
        misfit = self.defaults.misfit_per_row * self.tuner.data.freedom
        return evidence - misfit + self.defaults.weights.logarithm

    def reconsidered(self) -> "Explanation":
        """Drop the logarithm if the best kernel does better without, as a polynomial may."""
        linear = self.linear
        if linear is None or linear.tuner.first.likelihood.noise > _PRECISE:
            return self
        odds = self.beats(linear, self.tuner.candidates[0].loss, linear.tuner.candidates[0].loss)
        return self if odds > 0 else linear

    def with_uneven_noise(self, thorough: bool) -> "Explanation":
        """Let the noise vary if the first kernel, or with `thorough` the best, shows it to."""

        def best(explanation: Explanation) -> Process:
            return explanation.subset_models[0][0] if thorough else explanation.tuner.process

        if self.tuner.is_constant:
            return self
        shape = fit_noise_shape(self.layout, best(self), self.defaults)
        if shape is EVEN:
            return self
        uneven = replace(self, shape=shape)
        # Noise is many results that stray. A few that stray far are not to be explained away.
        sizes = np.abs(best(uneven).errors)
        if np.count_nonzero(sizes > self.defaults.neighbour_share * sizes.max()) < COMMON:
            return self
        # A peak can pass for a patch of noise, and then the left-out errors grow.
        data = self.tuner.data
        weights = np.where(data.censoring, 0, data.weights)
        before = weights @ best(self).errors ** 2
        after = weights @ best(uneven).errors ** 2
        decisive = shape.gain > self.defaults.decisive_noise_gain * data.freedom
        allowed = self.defaults.most_worsening if decisive else 1
        return uneven if after < allowed**2 * before else self


def explain(layout: Layout, readings: Readings, scale: Scale, defaults: Defaults) -> Explanation:
    """Give the explanation with even noise, under the transform that the evidence favours."""
    rows = _tuning_rows(readings)
    if scale == "log":
        transform = Logarithmic.pure(readings.values, readings.weights)
        return Explanation(layout, defaults, readings, transform, rows)
    linear = Explanation(
        layout, defaults, readings, Linear.of(readings.values, readings.weights), rows
    )
    # On a graph, a transformed response would not be linear in the columns.
    if scale == "linear" or layout.edges is not None or defaults.weights.logarithm == NEVER:
        return linear
    firm = readings.counts > 0
    best = linear
    best_odds = 0.0
    for transform in logarithms(readings.values[firm], readings.weights[firm]):
        rival = replace(linear, transform=transform, linear=linear)
        odds = rival.beats(linear, rival.tuner.first.loss, linear.tuner.first.loss)
        if odds > best_odds:
            best = rival
            best_odds = odds
    return best


def _tuning_rows(readings: Readings) -> Ints:
    weights = np.bincount(readings.merging[1], readings.weights)
    # A faint row that happens to fit well would make the other rows look free of noise.
    rows = np.flatnonzero(weights >= FAINT)
    if len(rows) < 2:
        rows = np.arange(len(weights))
    return subset(rows)


def subset(rows: Ints) -> Ints:
    """Give as many of some rows as tuning can afford."""
    if len(rows) <= TUNING_POINTS:
        return rows
    return np.sort(np.random.default_rng(0).permutation(rows)[:TUNING_POINTS])
