"""Which kernels are tried on one output, and how much each of them counts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.gp.censoring import conditioned, stand_in_loss
from bsfnum.gp.defaults import NEVER, Defaults, LengthPrior
from bsfnum.gp.hyperparameters import Trial, descend, tune_noise
from bsfnum.gp.kernels import GraphKernel, Metric, PolynomialKernel, Profile, StationaryKernel
from bsfnum.gp.layout import Kind, Layout
from bsfnum.gp.likelihood import NormalLikelihood, Observations
from bsfnum.gp.process import Factored, Hyperparameters, Process

TUNING_POINTS = 400  # bounds the cubic work of everything but the final conditioning
# The loss has a basin for each story: short or long, and exact or noisy.
_START_LENGTHS, _START_NOISES = (0.25, 1.5), (1e-6, 0.03)
_RIVAL_GAP = 5  # to save time, a profile is tried only if its neighbour is this near the best
_ORDERS, _DECAYS = (1, 2, 3), (2, 200)  # of a graph's kernels: rough to smooth, and long to short
_MOST_DEGREE = 6  # above it, the Gaussian profile does as well
_ROWS_A_SHEAR = 3  # with fewer rows for each pair of columns, shears only fit the noise
_LEAST_SHARE = 0.05  # beside the best kernel's, for one to be worth its time in every prediction
_CENSORED_ROUNDS = 3  # of tuning, with the stand-ins found afresh after each


class Tuner:
    """Tunes the kernels that suit a layout: one at once, and the others when they are wanted.

    Attributes:
        first: Matérn-5/2 with a length for each factor, or the best of a graph's kernels.
        data: The observations, with the stand-ins for censored ones that suit `first`.
        is_constant: Whether they never varied, so that there is nothing to tune.
    """

    def __init__(self, layout: Layout, data: Observations, defaults: Defaults) -> None:
        self.layout = layout
        self.data = data
        self.defaults = defaults
        self.is_constant = not (data.values.any() or data.scatter.any())
        if self.is_constant:
            # The more sites agree, the less room is left for the output to vary.
            likelihood = NormalLikelihood(defaults.planning_noise, 1 / len(data.values))
            self.first = Hyperparameters(layout.usual_kernel(data.sites, defaults), likelihood)
            return
        if layout.edges is None:
            self._trial = self.stationary(defaults.lengths)
        else:
            self._trial = min(self._graphs(), key=lambda each: each.evidence_loss)
        for _ in range(_CENSORED_ROUNDS if data.censoring.any() else 0):
            trial = self._trial
            self.data = conditioned(trial.hyperparameters(0, defaults), self.data).data
            self._trial = descend(Trial(trial.kernel, trial.likelihood, self.data, trial.prior))
        self.first = self._trial.hyperparameters(0, defaults)

    @cached_property
    def process(self) -> Process:
        """The posterior under `first`."""
        return Process(self.first, self.data)

    @property
    def stand_in_loss(self) -> float:
        return stand_in_loss(self.process) if self.data.censoring.any() else 0.0

    @cached_property
    def candidates(self) -> list[Hyperparameters]:
        """Every kernel, the best first."""
        if self.is_constant:
            return [self.first]
        if self.layout.edges is None:
            trials = [*self._stationary_variants(), *self._polynomials()]
        else:
            trials = [(each, 0.0) for each in self._graphs()]
        found = [trial.hyperparameters(weight, self.defaults) for trial, weight in trials]
        return sorted(found, key=lambda each: each.loss)

    def stationary(self, lengths: LengthPrior, full: bool = False) -> Trial:
        """Tune Matérn-5/2 from the best of a coarse grid. With `full`, its whole metric is free."""
        metric = Metric(self.layout.frame(self.data.sites, self.defaults), lengths)
        metric = self._full(metric) if full else metric
        starts = []
        for length in _START_LENGTHS:
            kernel = self.layout.kernel(StationaryKernel.of_length(metric, length))
            matrix = kernel.between(self.data.sites, self.data.sites)
            for ratio in _START_NOISES:
                likelihood = NormalLikelihood.suiting(self.data, ratio)
                loss = Factored(matrix.copy(), likelihood, self.data).loss
                starts.append((loss, kernel, likelihood))
        _, kernel, likelihood = min(starts, key=lambda start: start[0])
        return descend(Trial(kernel, likelihood, self.data, self.defaults.noise))

    def _full(self, metric: Metric) -> Metric:
        width = len(metric.frame.numbers)
        enough = _ROWS_A_SHEAR * math.comb(width, 2) <= len(self.data.values)
        return replace(
            metric, by_part=True, sheared=width > 2 and enough and metric.prior.shear_sd > 0
        )

    def _varied(self, trial: Trial, shared: StationaryKernel) -> Trial:
        """Tune another shared kernel, starting with the rest of a trial as it is."""
        return descend(trial.with_kernel(self.layout.kernel(shared, like=trial.kernel)))

    def _with_profile(self, trial: Trial, profile: Profile) -> Trial:
        shared = _shared(trial)
        return self._varied(trial, StationaryKernel(profile, shared.metric, shared.parameters))

    def _with_metric(self, trial: Trial, metric: Metric, start: Floats | None = None) -> Trial:
        shared = _shared(trial)
        start = shared.parameters if start is None else start
        return self._varied(trial, StationaryKernel(shared.profile, metric, start))

    def _with_roots(self, trial: Trial) -> Trial:
        frame = self.layout.frame(self.data.sites, self.defaults, sqrt_inputs=True)
        return self._with_metric(trial, replace(_shared(trial).metric, frame=frame))

    @property
    def _tries_roots(self) -> bool:
        has_parts = bool(self.layout.columns(Kind.SHARES).any())
        return has_parts and self.defaults.weights.sqrt_inputs > NEVER

    def _stationary_variants(self) -> list[tuple[Trial, float]]:
        """Try the other profiles, the best on square roots, then the leaders' full metrics."""
        first = self._trial
        weights = self.defaults.weights
        found = [(first, 0.0)]

        def ranked() -> list[tuple[Trial, float]]:
            return sorted(found, key=lambda pair: pair[0].loss - pair[1])

        def attempt(profile: Profile, weight: float) -> None:
            if weight > NEVER:
                found.append((self._with_profile(first, profile), weight))

        attempt(Profile.GAUSSIAN, weights.gaussian)
        if found[-1][0].loss < first.loss + _RIVAL_GAP:
            attempt(Profile.RATIONAL_QUADRATIC, weights.rational_quadratic)
        if self.layout.columns(Kind.LABEL).any():
            # Options often interact in threes and fours, which a smooth profile takes for noise.
            attempt(Profile.EXPONENTIAL, weights.exponential)
        elif first.loss < ranked()[0][0].loss + _RIVAL_GAP:
            attempt(Profile.MATERN32, weights.matern32)
        if self._tries_roots:
            leader, weight = ranked()[0]
            found.append((self._with_roots(leader), weight + weights.sqrt_inputs))
        plain = _shared(first).metric
        if weights.full_metric > NEVER and self._full(plain).size > plain.size:
            extra = np.empty(0)  # the runner-up starts from what the leader has found
            for trial, weight in ranked()[:2]:
                start = np.append(_shared(trial).parameters, extra)
                full = self._with_metric(trial, self._full(_shared(trial).metric), start)
                found.append((full, weight + weights.full_metric))
                if full.evidence_loss >= trial.evidence_loss:
                    break
                extra = _shared(full).parameters[plain.size :]
        return found

    def _polynomials(self) -> Iterator[tuple[Trial, float]]:
        """Try each low degree that the data could contradict, until two in a row do no better."""
        weight = self.defaults.weights.polynomial
        frame = _shared(self._trial).metric.frame
        mixtures = len(np.unique(frame.owners[np.flatnonzero(frame.parts)]))
        options = sum(len(np.unique(self.data.sites[:, column])) - 1 for column in frame.labels)
        dimension = max(1, len(frame.numbers) - mixtures + options)
        losses = [math.inf, math.inf]
        for degree in range(1, _MOST_DEGREE + 1 if weight > NEVER else 0):
            if math.comb(dimension + degree, degree) + 3 > len(self.data.values):
                return
            kernel = self.layout.kernel(PolynomialKernel(degree, frame), like=self._trial.kernel)
            trial = tune_noise(kernel, self.data, self.defaults.noise)
            yield trial, weight
            losses.append(trial.evidence_loss)
            if min(losses[-2:]) > min(losses):
                return

    def _graphs(self) -> Iterator[Trial]:
        for kernel in self._graph_kernels:
            yield tune_noise(kernel, self.data, self.defaults.noise)

    @cached_property
    def _graph_kernels(self) -> list[GraphKernel]:
        edges = self.layout.edges
        return [GraphKernel(edges, order, decay) for order in _ORDERS for decay in _DECAYS]

    def for_optimization(self) -> list[Hyperparameters]:
        """Tune kernels whose lengths are near the design's size and near each other.

        A search draws conclusions from few sites, gathered where the response is best. Kernels that
        are free to switch factors off fit such data well, and then never look at those factors
        again. These cannot, so the freer ones take over only where the evidence is clear.
        """
        defaults = self.defaults
        weights = defaults.weights
        if self.is_constant or self.layout.edges is not None or weights.optimization == NEVER:
            return []
        trials = [self.stationary(defaults.optimization_lengths, full=True)]
        if self._tries_roots:
            trials.append(self._with_roots(trials[0]))
        found = [trial.hyperparameters(weights.optimization, defaults) for trial in trials]
        for trial in trials if weights.optimization_trend > NEVER else ():
            plain = trial.hyperparameters(weights.optimization_trend, defaults)
            trend = PolynomialKernel(2, _shared(trial).metric.frame)
            kernel = (1 - defaults.trend_share) * trial.kernel + defaults.trend_share * trend
            change = trial.with_kernel(kernel).fit.loss - trial.fit.loss
            found.append(replace(plain, kernel=kernel, loss=plain.loss + change))
        return found


def _shared(trial: Trial) -> StationaryKernel:
    kernel = trial.kernel.first
    assert isinstance(kernel, StationaryKernel)
    return kernel


def weighed(
    candidates: Sequence[Hyperparameters], most: int
) -> tuple[list[Hyperparameters], Floats]:
    """Keep the few candidates that carry the weight, best first, and give their shares."""
    ranked = sorted(candidates, key=lambda each: each.loss)[:most]
    losses = np.array([each.loss for each in ranked])
    shares = np.exp(losses[0] - losses)
    shares = shares[shares > _LEAST_SHARE]
    return ranked[: len(shares)], shares / shares.sum()
