"""Which priors are tried on one output, and how much each of them counts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from bsfnum._kernels.radial import Profile
from bsfnum._support.arrays import Floats
from bsfnum.gp.hyperparameters import Search, Trial, descend
from bsfnum.gp.kernels import USUAL_NOISE, Net, Polynomial, Prior, usual_prior
from bsfnum.gp.layout import Kind, Layout
from bsfnum.gp.process import LOG_NOISES, Factored, Hyperparameters, Observations, Process

_RIVAL_GAP = 5  # to save time, a profile is tried only if its neighbour is this near the best
_ORDERS, _DECAYS = (1, 2, 3), (2, 200)  # of a net's priors: from rough to smooth, long to short
_MOST_DEGREE = 6  # above it, the Gaussian profile does as well
_POLYNOMIAL_CREDIT = 3.0  # or the several radial priors, each well tuned, would outvote a true one
_TEMPERATURE = 2.0  # above one since no prior is the truth, which keeps intervals wide enough
_LEAST_SHARE = 0.05  # beside the best prior's, for one to be worth its time in every prediction


class Tuner:
    """Fits the priors that suit a layout: one at once, and the others when they are wanted.

    Attributes:
        first: Matérn-5/2 with a length for each factor, or the best of a net's priors.
    """

    def __init__(self, layout: Layout, data: Observations) -> None:
        self._trial = None
        if not (data.values.any() or data.scatter.any()):
            # The more sites agree, the less room is left for the output to vary.
            prior, scale = usual_prior(layout, data.sites), 1 / len(data.values)
            self._found = [Hyperparameters(prior, USUAL_NOISE, scale=scale)]
        elif layout.edges is not None:
            nets = (Net(layout.edges, order, decay) for order in _ORDERS for decay in _DECAYS)
            self._found = [_tune_noise(net, data) for net in nets]
        else:
            self._trial = descend(Search(layout.frame(data.sites), data).start())
            self._found = [self._trial.hyperparameters]
        self.first = min(self._found, key=lambda each: each.loss)

    def all(self) -> list[Hyperparameters]:
        """Give every prior, the best first."""
        found = self._found
        if self._trial is not None:
            found = [*_tune_radial(self._trial), *_tune_polynomials(self._trial.search)]
        return sorted(found, key=lambda each: each.loss)


def weighed(
    found: Sequence[Hyperparameters], data: Observations, most: int
) -> tuple[list[Process], Floats]:
    """Keep the few priors that carry the weight, and give their shares. The best comes first."""
    losses = np.array([each.loss for each in found[:most]])
    shares = np.exp((losses[0] - losses) / _TEMPERATURE)
    shares = shares[shares > _LEAST_SHARE]
    return [Process(each, data) for each in found[: len(shares)]], shares / shares.sum()


def _tune_noise(prior: Prior, data: Observations) -> Hyperparameters:
    covariance = prior.between(data.sites, data.sites)
    size = float(covariance.diagonal().mean())

    def loss(log_noise: float) -> float:
        return min(Factored(covariance.copy(), math.exp(log_noise), data).loss, 1e6 - log_noise)

    bounds = LOG_NOISES[0], LOG_NOISES[1] + math.log(size)
    best = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1})
    return Hyperparameters(prior, math.exp(best.x), best.fun)


def _tune_radial(first: Trial) -> list[Hyperparameters]:
    """Try the other profiles, the best one on square roots, then the leaders with whole metrics."""
    found, search = [first], first.search

    def attempt(start: Trial) -> Trial:
        found.append(descend(start))
        return found[-1]

    def ranked() -> list[Trial]:
        return sorted(found, key=lambda each: each.loss)

    if attempt(first.varied(Profile.GAUSSIAN)).loss < first.loss + _RIVAL_GAP:
        attempt(first.varied(Profile.RATIONAL_QUADRATIC))
    if first.loss < ranked()[0].loss + _RIVAL_GAP:
        attempt(first.varied(Profile.MATERN32))
    layout = search.frame.layout
    if layout.columns(Kind.SHARES).any():
        attempt(ranked()[0].varied(frame=layout.frame(search.data.sites, rooted=True)))
    if replace(search, shaped=True).size > search.size:
        leader, rival = ranked()[:2]
        shaped = attempt(leader.varied(shaped=True))
        if shaped.hyperparameters.loss < leader.hyperparameters.loss:
            vector = np.append(rival.vector, shaped.vector[search.size :])
            attempt(Trial(replace(rival.search, shaped=True), rival.profile, vector))
    return [each.hyperparameters for each in found]


def _tune_polynomials(search: Search) -> Iterator[Hyperparameters]:
    """Fit the noise under each low degree that the data could contradict."""
    frame, data, blocks = search.frame, search.data, search.frame.layout.blocks
    mixtures = sum(blocks[owner].kind is Kind.SHARES for owner in set(frame.owners))
    options = sum(len(np.unique(data.sites[:, column])) - 1 for column in frame.labels)
    dimension, losses = max(1, len(frame.numbers) - mixtures + options), [math.inf, math.inf]
    for degree in range(1, _MOST_DEGREE + 1):
        if math.comb(dimension + degree, degree) + 3 > len(data.values):
            return
        found = _tune_noise(Polynomial(degree, frame), data)
        yield replace(found, loss=found.loss - _POLYNOMIAL_CREDIT)
        losses.append(found.loss)
        if min(losses[-2:]) > min(losses):
            return
