"""Which priors are tried on one output, and how much each of them counts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from bsfnum._kernels.radial import Profile
from bsfnum._kernels.runtime import Floats
from bsfnum.gp.descent import Search, Trial, descend
from bsfnum.gp.layout import Frame, Kind, Layout
from bsfnum.gp.priors import Net, Polynomial, Prior
from bsfnum.gp.process import LOG_NOISES, Factored, Hyperparameters, Observations, Process

_RIVAL_GAP = 5  # a profile is tried only if its neighbour in smoothness is this near the best
_MOST_DEGREE = 8
_POLYNOMIAL_CREDIT = 3.0  # or the several radial priors, each well tuned, would outvote a true one
_HOPELESS = 8  # a prior whose loss is this far behind the best is not even conditioned
_TEMPERATURE = 1.5  # above one, since none of the priors is the truth
_LEAST_SHARE = 0.03
_RQ = _M32 = _GAUSS = _ROOT = _SHAPE = _RIVAL = _ISO = True


def first_trial(layout: Layout, data: Observations) -> Trial:
    """Fit a Matérn-5/2 prior with a length for each factor."""
    return descend(Search(layout.frame(data.sites), data).start())


def tune(layout: Layout, data: Observations, first: Trial | None = None) -> list[Hyperparameters]:
    """Fit every prior that suits the layout, and put the best first."""
    if layout.edges is not None:
        nets = [Net(layout.edges, order, decay) for order in (1, 2, 3) for decay in (2, 20, 200)]
        found = [_tune_noise(net, data) for net in nets]
    else:
        first = first or first_trial(layout, data)
        found = [*_tune_radial(first), *_tune_polynomials(first.search.frame, data)]
    return sorted(found, key=lambda each: each.loss)


def weighed(
    found: Sequence[Hyperparameters], data: Observations, most: int
) -> tuple[list[Process], Floats]:
    """Keep the few priors that carry the weight, and give their shares. The best comes first."""
    processes = [Process(each, data) for each in found if each.loss <= found[0].loss + _HOPELESS]
    losses = np.array([process.loss for process in processes])
    shares = np.exp((losses.min() - losses) / _TEMPERATURE)
    kept = [k for k in np.argsort(-shares, kind="stable")[:most] if shares[k] > _LEAST_SHARE]
    return [processes[k] for k in kept], shares[kept] / shares[kept].sum()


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

    if _GAUSS and attempt(first.varied(Profile.GAUSSIAN)).loss < first.loss + _RIVAL_GAP and _RQ:
        attempt(first.varied(Profile.RATIONAL_QUADRATIC))
    if _M32 and first.loss < ranked()[0].loss + _RIVAL_GAP:
        attempt(first.varied(Profile.MATERN32))
    layout = search.frame.layout
    if _ROOT and layout.columns(Kind.SHARES).any():
        attempt(ranked()[0].varied(frame=layout.frame(search.data.sites, rooted=True)))
    if _SHAPE and replace(search, shaped=True).size > search.size:
        leader, rival = ranked()[:2]
        shaped = attempt(leader.varied(shaped=True))
        if _RIVAL and shaped.hyperparameters.loss < leader.hyperparameters.loss:
            vector = np.append(rival.vector, shaped.vector[search.size :])
            attempt(Trial(replace(rival.search, shaped=True), rival.profile, vector))
    return [each.hyperparameters for each in found]


def _tune_polynomials(frame: Frame, data: Observations) -> Iterator[Hyperparameters]:
    """Fit the noise under each low degree that the data could contradict."""
    blocks = frame.layout.blocks
    mixtures = sum(blocks[owner].kind is Kind.SHARES for owner in set(frame.owners))
    options = sum(len(np.unique(data.sites[:, column])) - 1 for column in frame.labels)
    dimension, losses = max(1, len(frame.numbers) - mixtures + options), [math.inf, math.inf]
    for degree in range(1, _MOST_DEGREE + 1):
        if math.comb(dimension + degree, degree) + 3 > len(data.values):
            return
        found = _tune_noise(Polynomial(degree, frame), data)
        yield replace(found, loss=found.loss - _POLYNOMIAL_CREDIT, cost=-_POLYNOMIAL_CREDIT)
        losses.append(found.loss)
        if degree > 3 and min(losses[-2:]) > min(losses):
            return
