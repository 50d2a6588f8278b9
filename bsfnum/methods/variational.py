"""Mean-field variational inference: Bayes by Backprop, and the Rényi bound (Li and Turner 2016)."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from bsfnum._support.checks import as_count, as_positive
from bsfnum._support.predictions import gaussian_nll
from bsfnum.core.backbone import Copier, trainable
from bsfnum.core.batch import Inputs
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.running import own_randomness
from bsfnum.layers.base import DEFAULT_INIT_SIGMA, MEMBER_DRAW, BaseBayesianLayer, Gaussian
from bsfnum.methods._data import Batch
from bsfnum.methods._folds import Unseen
from bsfnum.methods._method import Method
from bsfnum.methods._training import Descent, History, Run, train
from bsfnum.utils import bayesian_weights, get_total_kl, to_bayesian

_LEAST_NOISE = 1e-12
_KL_WARM_UP = 0.3  # of the training; a full KL from the start prunes units before they learn


def renyi_bound(
    network: nn.Module,
    log_likelihood: Callable[[], Tensor],
    alpha: float,
    samples: int,
    prior_weight: float = 1.0,
) -> Tensor:
    """Estimate log E_q[(p(data, w) / q(w))**(1 - alpha)] / (1 - alpha) from sampled weights.

    `log_likelihood()` runs `network` on the data. At alpha = 1 this is the ELBO, and at the exact
    posterior it is the log evidence for every alpha and every draw.
    """
    priors, logs = bayesian_weights(network), []
    for _ in range(samples):
        draws, ratio = {}, torch.zeros(())
        for gaussian, prior in priors:
            noise = torch.randn_like(gaussian.mu)
            draws[id(gaussian.mu)] = weight = gaussian.mean() + gaussian.sigma() * noise
            terms = (noise.square() - (weight / prior).square()) / 2 + gaussian.log_sigma()
            ratio = ratio + ((terms - math.log(prior)) * gaussian.kept).sum()  # log p - log q

        def draw(gaussian: Gaussian, draws: dict[int, Tensor] = draws) -> Tensor:
            return draws[id(gaussian.mu)]

        token = MEMBER_DRAW.set(draw)
        try:
            logs.append(log_likelihood() + prior_weight * ratio)
        finally:
            MEMBER_DRAW.reset(token)
    values = torch.stack(logs)
    if alpha == 1:
        return values.mean()
    centre = values.mean().detach()
    tilted = (1 - alpha) * (values - centre).double()  # near alpha = 1 the difference cancels
    return centre + ((tilted.logsumexp(0) - math.log(samples)) / (1 - alpha)).to(values.dtype)


class VariationalInference(Method):
    """Learns an independent Gaussian for each weight, and for regression each output's noise.

    The noise comes from the residuals: those of the validation rows if there are any.

    A plain network is converted by `to_bayesian`; one with Bayesian layers keeps its own priors.

    Args:
        model: A network that returns values or logits. Fitting trains copies of it.
        task: "regression" or "classification". Left out, it is regression, and targets that look
            like class labels are refused.
        seed: Fixes the training and the draws.
        alpha: 1 maximises the ELBO. Other values maximise the Rényi bound: lower ones give a wider
            posterior, and 0 is the importance-weighted bound.
        train_samples: Weight draws in each step of the Rényi bound.
        prior_sigma: The standard deviation of the zero-mean prior on each weight.
        init_sigma: The standard deviation with which each weight starts.

    Examples:
        >>> from torch import nn, rand
        >>> from bsfnum.methods import VariationalInference
        >>> x, network = rand(32, 2), nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1))
        >>> method = VariationalInference(network, "regression", seed=0)
        >>> history = method.fit(x, x.sum(dim=1), epochs=3)
        >>> mean, variance = method.predict(x[:5])
        >>> mean.shape, variance.shape
        (torch.Size([5, 1]), torch.Size([5, 1]))
    """

    _settings = ("_log_noise",)

    def __init__(
        self,
        model: nn.Module,
        task: str | None = None,
        *,
        seed: int | None = None,
        alpha: float = 1.0,
        train_samples: int = 8,
        prior_sigma: float = 1.0,
        init_sigma: float = DEFAULT_INIT_SIGMA,
    ) -> None:
        super().__init__(model, task, seed)
        if not math.isfinite(alpha):
            raise ValueError(f"alpha must be a finite number, not {alpha!r}")
        self.alpha, self.train_samples = float(alpha), as_count(train_samples, "train_samples", 2)
        self.prior_sigma = as_positive(prior_sigma, "prior_sigma")
        self.init_sigma = as_positive(init_sigma, "init_sigma")
        self._log_noise = torch.zeros(())

    def _blank_member(self) -> nn.Module:
        if any(isinstance(module, BaseBayesianLayer) for module in self._core.modules()):
            return copy.deepcopy(self._core)
        return to_bayesian(self._core, prior_sigma=self.prior_sigma, init_sigma=self.init_sigma)

    def _fit(self, run: Run) -> History:
        network, rows, adapter = self._blank_member(), run.rows, self._adapter
        noise = torch.full_like(adapter.scale, torch.nan)  # a variance

        def log_likelihood(each: Batch) -> Tensor:
            """Estimate that of all the training rows from one batch."""
            outputs = adapter.outputs(network, each.x)
            if not self._regression:
                return -rows * adapter.losses(outputs[None], each.y).mean()
            errors = outputs - each.y
            if network.training:  # the bound is highest at the draws' mean squared residual
                squares = errors.detach().square().mean(dim=0).clamp(min=_LEAST_NOISE)
                pace = min(0.1, max(len(errors) / rows, 0.01))
                noise.copy_(noise.lerp(squares, pace).where(~noise.isnan(), squares))
            return -rows * gaussian_nll(errors, noise.sqrt()).sum(dim=1).mean()

        def loss(each: Batch, progress: float) -> Tensor:
            weight = min(1, progress / _KL_WARM_UP)
            if self.alpha == 1:
                return (weight * get_total_kl(network) - log_likelihood(each)) / rows
            arguments = self.alpha, self.train_samples, weight
            return -renyi_bound(network, lambda: log_likelihood(each), *arguments) / rows

        tensors = [*trainable(network).values(), *network.buffers(), noise]
        learner = Descent(network, loss, lambda b: -log_likelihood(b) / rows, run, tensors=tensors)
        with own_randomness(self._seed):
            history = train(learner, run, "VariationalInference")
            self.ensemble, self._log_noise = [network], torch.full_like(noise, -torch.inf)
            if self._regression and run.validation is not None:
                noise = Unseen(run.validation, [network]).noise(lambda x: self._predict(x, 100)[1])
        self._log_noise = noise.nan_to_num(1).log() / 2
        return history

    def _predict(self, x: Inputs, n_samples: int) -> tuple[Tensor, Tensor]:
        members = Ensemble.from_stochastic(self.ensemble[0], n_samples, "bayesian", self._seed)
        return self._moments(self._adapter.stacked(members.members(x)), (2 * self._log_noise).exp())

    def _sample(self, n_models: int, copier: Copier) -> list[nn.Module]:
        network, models = self.ensemble[0], []
        for _ in range(n_models):
            drawn = {
                id(mu): mu + softplus(rho) * kept * torch.randn_like(mu)
                for (mu, rho, kept), _ in bayesian_weights(network)
            }
            learnt = network.state_dict(keep_vars=True)
            state = {name: drawn.get(id(each), each) for name, each in learnt.items()}
            model = copy.deepcopy(self._core)
            for name in model.state_dict().keys() - state.keys():  # a plain layer's weight or bias
                layer, dot, kind = name.rpartition(".")
                state[name] = state[f"{layer}{dot}{kind[0]}_mu"]
            model.load_state_dict(state, strict=False)
            models.append(model)
        return models
