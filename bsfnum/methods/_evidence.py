"""Choose a Laplace approximation's prior precision and noise, and draw its outputs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from bsfnum._support.predictions import two_sided
from bsfnum._support.tensors import to_numpy
from bsfnum.methods._curvature import Block, Spread

_WIDEST = 25  # the bound on the logs of precisions
_DIVERGENCE = 0.1  # nats: the most by which a draw may differ from the network, on average
_DRAWS = 32


def maximise(
    blocks: Sequence[Block],
    norm: float,
    misfit: float,
    observed: int,
    prior: float,
    tune_prior: bool,
    tune_noise: bool,
) -> tuple[float, float]:
    """Give the prior precision, and the factor on the noise precision, of the greatest evidence.

    `norm` is the weights' sum of squares, and `misfit` that of the `observed` scaled errors.
    """
    values = to_numpy(torch.cat([block.values.flatten() for block in blocks]))
    if not (np.isfinite(values).all() and math.isfinite(misfit)):
        raise RuntimeError("the network's outputs or gradients are not finite; check its weights")
    values = values[values > 0]  # the others cost nothing
    if (
        0 < observed < len(values)
    ):  # a factored matrix has more, but the true one's rank is no higher
        values = np.partition(values, -observed)[-observed:]

    def negative_log_evidence(logs: Any) -> tuple[float, Any]:
        """Convex in the two logs."""
        precision, gain = np.exp(logs)
        ratios = gain / precision * values
        determined = (ratios / (1 + ratios)).sum()
        value = precision * norm + np.log1p(ratios).sum() + gain * misfit - observed * logs[1]
        slopes = precision * norm - determined, gain * misfit + determined - observed
        return value, np.array(slopes)

    start, free = [math.log(prior), 0], (-_WIDEST, _WIDEST)
    bounds = [free if tune_prior else start[:1] * 2, free if tune_noise else (0, 0)]
    best = scipy.optimize.minimize(
        negative_log_evidence, start, jac=True, bounds=bounds, options={"ftol": 1e-14}
    )
    return math.exp(best.x[0]), math.exp(best.x[1])


def variances(axes: Tensor | None, deviations: Tensor) -> Tensor:
    squares = deviations.square()
    return squares if axes is None else (squares[:, None] @ axes.square().mT)[:, 0]


def draws(axes: Tensor | None, deviations: Tensor, noise: Tensor) -> Tensor:
    """Turn (samples, outputs) normal noise into (samples, points, outputs) steps.

    The covariance's symmetric root is used, which does not depend on the signs of its axes.
    """
    if axes is None:
        return noise[:, None] * deviations
    return ((noise @ axes * deviations[:, None]) @ axes.mT).transpose(0, 1)


def faithful_prior(spreads: Sequence[tuple[Tensor, Spread]], prior: float) -> float:
    """Raise a classifier's prior precision until its draws stay near the network itself.

    Confident rows have almost no curvature, so the evidence takes weights that were learnt from far
    more rows to be undetermined, and draws from its posterior are noise.
    """
    half = torch.randn(_DRAWS // 2, spreads[0][0].shape[1], device="cpu").to(spreads[0][0])
    noise = torch.cat([half, -half])

    def excess(log_prior: float) -> float:
        """Opposite draws cancel the linear term of KL(network || draw), which leaves this."""
        gaps = [
            two_sided(mean + draws(*spread(math.exp(log_prior)), noise)).logsumexp(-1).mean(dim=0)
            - two_sided(mean).logsumexp(-1)
            for mean, spread in spreads
        ]
        return math.log(max(torch.cat(gaps).mean().item(), 1e-12) / _DIVERGENCE)

    if excess(math.log(prior)) <= 0:
        return prior
    return math.exp(scipy.optimize.brentq(excess, math.log(prior), 4 * _WIDEST, xtol=0.02))
