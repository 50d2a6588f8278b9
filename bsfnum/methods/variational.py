"""Mean-field variational inference: Bayes by Backprop, and the Rényi bound (Li and Turner 2016)."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from bsfnum._inputs import as_count, as_positive
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.running import as_output, own_randomness
from bsfnum.layers.base import DEFAULT_INIT_SIGMA, MEMBER_DRAW, BaseBayesianLayer, Gaussian
from bsfnum.methods._method import Method
from bsfnum.methods._training import Descent, History, Run, train
from bsfnum.utils import bayesian_weights, get_total_kl, to_bayesian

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

    A plain network is converted by `to_bayesian`; one with Bayesian layers keeps its own priors.

    Args:
        alpha: 1 maximises the ELBO. Other values maximise the Rényi bound: lower ones give a wider
            posterior, and 0 is the importance-weighted bound.
        train_samples: Weight draws in each step of the Rényi bound.
    """

    _settings = ("_log_noise",)

    def __init__(
        self,
        model: nn.Module,
        task: str = "regression",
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
        if any(isinstance(module, BaseBayesianLayer) for module in self.model.modules()):
            return copy.deepcopy(self.model)
        return to_bayesian(self.model, prior_sigma=self.prior_sigma, init_sigma=self.init_sigma)

    def _fit(self, run: Run) -> History:
        network, rows = self._blank_member(), run.train.rows
        log_noise = torch.full_like(self._scale, -2.0, requires_grad=self._regression)

        def log_likelihood(x: Tensor, y: Tensor) -> Tensor:
            """Estimate that of all the training rows from one batch."""
            outputs = as_output(network(x.clone()), len(x))
            if not self._regression:
                return -rows * cross_entropy(outputs, y)
            terms = ((outputs - y) / log_noise.exp()).square() / 2 + log_noise
            return -rows * (terms + math.log(2 * math.pi) / 2).sum(dim=1).mean()

        def loss(x: Tensor, y: Tensor, progress: float) -> Tensor:
            weight = min(1, progress / _KL_WARM_UP)
            if self.alpha == 1:
                return (weight * get_total_kl(network) - log_likelihood(x, y)) / rows
            arguments = self.alpha, self.train_samples, weight
            return -renyi_bound(network, lambda: log_likelihood(x, y), *arguments) / rows

        tensors = [*network.parameters(), *network.buffers(), log_noise]
        learner = Descent(network, loss, lambda x, y: -log_likelihood(x, y) / rows, run.lr, tensors)
        with own_randomness(self._seed):
            history = train(learner, run, "VariationalInference")
        self.ensemble, self._log_noise = [network], log_noise.detach()
        return history

    def _predict(self, x: Tensor, n_samples: int) -> tuple[Tensor, Tensor]:
        members = Ensemble.from_stochastic(self.ensemble[0], n_samples, "bayesian", self._seed)
        return self._moments(members.members(x), (2 * self._log_noise).exp())

    def _sample(self, n_models: int) -> list[nn.Module]:
        models = []
        for _ in range(n_models):
            drawn, model = copy.deepcopy(self.ensemble[0]), copy.deepcopy(self.model)
            for mu, rho, kept in (gaussian for gaussian, _ in bayesian_weights(drawn)):
                mu.add_(softplus(rho) * kept * torch.randn_like(mu))
            state = drawn.state_dict()
            for name in model.state_dict().keys() - state.keys():  # a plain layer's weight or bias
                layer, dot, kind = name.rpartition(".")
                state[name] = state[f"{layer}{dot}{kind[0]}_mu"]
            model.load_state_dict(state, strict=False)
            models.append(model)
        return models
