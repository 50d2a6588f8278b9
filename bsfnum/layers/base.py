"""Independent Gaussian weights (Blundell et al. 2015), shared by every Bayesian layer."""

import abc
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from bsfnum._support.checks import as_positive

DEFAULT_INIT_SIGMA = 0.01


class Gaussian(NamedTuple):
    """One tensor of weights: N(mu, softplus(rho)**2) where `kept`, and zero elsewhere."""

    mu: Tensor
    rho: Tensor
    kept: Tensor

    def mean(self) -> Tensor:
        return self.mu * self.kept

    def sigma(self) -> Tensor:
        return softplus(self.rho) * self.kept

    def value(self) -> Tensor:
        """Give the running member's draw, or else the mean."""
        draw = MEMBER_DRAW.get()
        return self.mean() if draw is None else draw(self)

    def exposed(self) -> Tensor:
        """Give `value()`, as the parameter itself where that is the same, so it can be written."""
        return self.value() if MEMBER_DRAW.get() or not self.kept.all() else self.mu

    def log_sigma(self) -> Tensor:
        # Far below zero softplus underflows, while its logarithm is rho to within rounding.
        rho = self.rho.to(torch.promote_types(self.rho.dtype, torch.float32))
        return torch.where(rho < -40, rho, softplus(rho.clamp(min=-40)).log())

    def kl_divergence(self, prior_sigma: float) -> Tensor:
        """Give the sum of KL(weight || N(0, prior_sigma**2)) over the kept weights."""
        log_sigma = self.log_sigma()
        moments = ((2 * log_sigma).exp() + self.mu.to(log_sigma).square()) / (2 * prior_sigma**2)
        return ((math.log(prior_sigma) - log_sigma + moments - 0.5) * self.kept).sum()


# While an ensemble member runs, this gives that member's value of each tensor of weights.
MEMBER_DRAW: ContextVar[Callable[[Gaussian], Tensor] | None] = ContextVar("draw", default=None)


class BaseBayesianLayer(nn.Module, abc.ABC):
    """A linear map with Gaussian weights. It samples in train mode and uses means in eval mode.

    Training draws the outputs, not the weights (local reparameterisation, Kingma et al. 2015),
    which gives each row its own noise and lowers the variance of the gradient.

    Attributes:
        w_mu, b_mu: The means of the weights and the bias.
        w_rho, b_rho: Their raw scales; a standard deviation is `softplus(rho)`.
        w_mask, b_mask: False where a weight is pruned.
    """

    w_mu: nn.Parameter
    w_rho: nn.Parameter
    w_mask: Tensor
    b_mu: nn.Parameter | None
    b_rho: nn.Parameter | None
    b_mask: Tensor | None

    def __init__(self, plain: nn.Module, prior_sigma: float, init_sigma: float) -> None:
        """Take the parameters of a plain torch layer as the means."""
        super().__init__()
        self.prior_sigma = as_positive(prior_sigma, "prior_sigma")
        self.init_sigma = as_positive(init_sigma, "init_sigma")
        self._adopt(plain)

    def _adopt(self, plain: nn.Module) -> None:
        for prefix, name in ("w", "weight"), ("b", "bias"):
            mean, rho, mask = getattr(plain, name), None, None
            if mean is not None:
                rho = nn.Parameter(torch.full_like(mean, self._init_rho), mean.requires_grad)
                mask = torch.ones_like(mean, dtype=torch.bool)
            self.register_parameter(f"{prefix}_mu", mean)
            self.register_parameter(f"{prefix}_rho", rho)
            self.register_buffer(f"{prefix}_mask", mask)

    @property
    def _init_rho(self) -> float:
        return self.init_sigma + math.log(-math.expm1(-self.init_sigma))

    def reset_parameters(self) -> None:
        """Draw new means as torch does, and undo any training and pruning."""
        bound = 1 / math.sqrt(max(1, self.w_mu.shape[1:].numel()))
        for mu, rho, kept in self.gaussians():
            nn.init.uniform_(mu, -bound, bound)
            nn.init.constant_(rho, self._init_rho)
            kept.fill_(True)

    def gaussians(self) -> Iterator[Gaussian]:
        """Yield the weights, then the bias if there is one."""
        yield Gaussian(self.w_mu, self.w_rho, self.w_mask)
        if self.b_mu is not None and self.b_rho is not None and self.b_mask is not None:
            yield Gaussian(self.b_mu, self.b_rho, self.b_mask)

    @property
    def weight(self) -> Tensor:
        """The weights that eval mode uses. Until some are pruned, this is `w_mu` itself."""
        return next(self.gaussians()).exposed()

    @property
    def bias(self) -> Tensor | None:
        return next((each.exposed() for each in [*self.gaussians()][1:]), None)

    def kl_divergence(self) -> Tensor:
        """Give the KL divergence from the prior, summed over the weights that are not pruned."""
        return torch.stack([g.kl_divergence(self.prior_sigma) for g in self.gaussians()]).sum()

    @abc.abstractmethod
    def _map(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """Apply the plain layer with these parameters."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or MEMBER_DRAW.get():
            return self._map(input, *(each.value() for each in self.gaussians()))
        mean = self._map(input, *(each.mean() for each in self.gaussians()))
        variance = self._map(input.square(), *(each.sigma().square() for each in self.gaussians()))
        # The root's slope is infinite at zero, which pruned weights and zero inputs reach.
        tiny = torch.finfo(variance.dtype).tiny
        deviation = variance.clamp(min=tiny).sqrt() * (variance > 0)
        return torch.addcmul(mean, deviation, torch.randn_like(mean))
