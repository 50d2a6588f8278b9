"""The training objective of Bayesian layers."""

import copy
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from bsfnum._support.checks import as_count, as_positive
from bsfnum._support.predictions import gaussian_nll, matched


class GaussianLikelihood(nn.Module):
    """The negative log density of N(prediction, sigma**2) for each value, constant included.

    Call it on `(preds, target)` of one shape. `log_sigma` starts at `init_log_sigma` and is learnt,
    so give this module's parameters to the optimiser too.

    Examples:
        >>> import torch
        >>> from bsfnum.losses import GaussianLikelihood
        >>> likelihood = GaussianLikelihood(init_log_sigma=0.0)
        >>> likelihood(torch.zeros(2), torch.tensor([0.0, 1.0])).detach()
        tensor([0.9189, 1.4189])
    """

    def __init__(self, init_log_sigma: float = -2.0) -> None:
        super().__init__()
        if not math.isfinite(init_log_sigma):
            raise ValueError(f"init_log_sigma must be finite, not {init_log_sigma}")
        self.log_sigma = nn.Parameter(torch.tensor(float(init_log_sigma)))

    @property
    def sigma(self) -> Tensor:
        return self.log_sigma.exp()

    def forward(self, preds: Tensor, target: Tensor) -> Tensor:
        errors = preds - matched(target, preds, "target", "preds")
        log_sigma = self.log_sigma.to(torch.promote_types(errors.dtype, self.log_sigma.dtype))
        return gaussian_nll(errors, log_sigma.exp())


_ELEMENTWISE = (
    GaussianLikelihood,
    nn.BCELoss,
    nn.BCEWithLogitsLoss,
    nn.HuberLoss,
    nn.L1Loss,
    nn.MSELoss,
    nn.PoissonNLLLoss,
    nn.SmoothL1Loss,
)


class VariationalLoss(nn.Module):
    """A batch's share of the negative evidence lower bound: summed NLL + KL / `num_batches`.

    Call it on `(preds, target, kl_divergence)` for a scalar. `preds` is (rows, ...), or several
    samples of that, whose losses are averaged; `kl_divergence` is `get_total_kl(model)`.

    Args:
        likelihood_model: Gives the negative log-likelihood of each row or value, such as
            `nn.CrossEntropyLoss` or `GaussianLikelihood`. A torch loss's reduction is ignored.
        num_batches: The number of batches in an epoch, so that an epoch counts the KL once.
        kl_weight: Multiplies the KL, for annealing.

    Examples:
        >>> import torch
        >>> from bsfnum.losses import VariationalLoss
        >>> loss = VariationalLoss(torch.nn.MSELoss(), num_batches=10)
        >>> loss(torch.zeros(4, 1), torch.ones(4, 1), kl_divergence=5.0)
        tensor(4.5000)
    """

    def __init__(
        self,
        likelihood_model: Callable[[Tensor, Tensor], Tensor],
        num_batches: int = 1,
        *,
        kl_weight: float = 1.0,
    ) -> None:
        super().__init__()
        if isinstance(likelihood_model, type) or not callable(likelihood_model):
            raise TypeError(f"likelihood_model must be a loss object, not {likelihood_model!r}")
        if getattr(likelihood_model, "reduction", "none") != "none":
            likelihood_model = copy.copy(likelihood_model)
            vars(likelihood_model)["reduction"] = "none"
        self.likelihood_model = likelihood_model
        self.num_batches = as_count(num_batches, "num_batches")
        self.kl_weight = as_positive(kl_weight, "kl_weight", allow_zero=True)

    def forward(
        self, preds: Tensor | Sequence[Tensor], target: Tensor, kl_divergence: Tensor | float
    ) -> Tensor:
        """Score (rows, ...) predictions, or average over (samples, rows, ...) or a list of them."""
        if isinstance(kl_divergence, Tensor) and kl_divergence.numel() != 1:
            raise ValueError("kl_divergence must be one number; use get_total_kl(model)")
        likelihood, first = self.likelihood_model, preds if isinstance(preds, Tensor) else preds[0]
        known = isinstance(likelihood, (*_ELEMENTWISE, nn.CrossEntropyLoss, nn.NLLLoss))
        one_each = first.shape[-1:] == (1,) or first.shape == target.shape
        labels = not (
            target.is_floating_point()
            or isinstance(likelihood, _ELEMENTWISE)
            or (one_each and not known)
        )
        if labels:
            target = (target[:, 0] if target.shape[1:] == (1,) else target).long()
        if isinstance(preds, Tensor):
            preds = list(preds) if _has_samples(preds, target, labels) else [preds]
        totals = []
        for sample in preds:
            if labels and sample.shape[:1] + sample.shape[2:] != target.shape:
                raise ValueError(
                    f"preds has shape {tuple(sample.shape)} and target {tuple(target.shape)}; "
                    "class labels need (rows, classes) logits"
                )
            # A user's own likelihood may take several numbers for a target, such as two moments.
            paired = not labels and (known or sample.numel() == target.numel())
            values = (
                matched(target, sample, "target", "preds").to(sample.dtype) if paired else target
            )
            terms = likelihood(sample, values)
            if terms.ndim == 0:
                raise ValueError("likelihood_model must give one value a row; use reduction='none'")
            if terms.numel() > target.numel():
                raise ValueError(
                    f"likelihood_model gave shape {tuple(terms.shape)} for a target of shape "
                    f"{tuple(target.shape)}, so it has broadcast them; match their shapes inside it"
                )
            totals.append(terms.sum())
        return torch.stack(totals).mean() + self.kl_weight * kl_divergence / self.num_batches


def _has_samples(preds: Tensor, target: Tensor, labels: bool) -> bool:
    if labels:
        return preds.ndim == target.ndim + 2
    shapes = {target.shape, (*target.shape, 1)}
    if target.shape[-1:] == (1,):
        shapes.add(target.shape[:-1])
    # A square could be samples or outputs, so it goes on to be refused.
    square = preds.ndim == 2 and preds.shape[0] == preds.shape[1]
    return preds.shape not in shapes and preds.shape[1:] in shapes and not square
