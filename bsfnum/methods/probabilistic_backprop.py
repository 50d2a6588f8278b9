"""Probabilistic backpropagation (Hernández-Lobato and Adams 2015).

Each weight has a Gaussian, and the noise precision a Gamma. Assumed density filtering updates them
from the gradient of each row's log evidence. Two things differ from the paper. Rows are absorbed
in groups, as many at once as the model is sure enough not to overshoot on, in place of one by
one. And the prior's precision is re-estimated after each pass from its conjugate update.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from bsfnum._support.predictions import gaussian_nll
from bsfnum.core.backbone import Copier, trainable
from bsfnum.core.running import own_randomness
from bsfnum.methods._data import Batch, Batches
from bsfnum.methods._folds import noise_factor
from bsfnum.methods._method import Method
from bsfnum.methods._moments import read_chain, through_activation, through_linear
from bsfnum.methods._training import TOLERANCE, History, Run, train

_SHAPE = _RATE = 6.0  # of the Gamma priors on the precisions of the weights and the noise
_GROUP_VALUES = 1 << 22
_REHEARSED_ROWS = 20_000


def _log_density(error: Tensor, variance: Tensor) -> Tensor:
    return -gaussian_nll(error, variance.sqrt())


class _Posterior(nn.Module):
    """The beliefs, in float64, and the learner that updates them."""

    mean: Tensor
    variance: Tensor
    noise: Tensor  # (2, outputs): the shape and rate of each output's precision
    prior: Tensor  # the variance of the prior that `variance` includes

    def __init__(self, model: nn.Module, outputs: int) -> None:
        super().__init__()
        self.chain = read_chain(model)
        linear = {step: model.get_submodule(step) for step in self.chain if isinstance(step, str)}
        self.biased = {name: layer.bias is not None for name, layer in linear.items()}
        shapes = {name: layer.get_parameter("weight").shape for name, layer in linear.items()}
        self.shapes = {name: (rows, n + self.biased[name]) for name, (rows, n) in shapes.items()}
        like = next(model.parameters()).detach().double()
        starts = [torch.randn(rows * n).to(like) / math.sqrt(n) for rows, n in self.shapes.values()]
        self.register_buffer("mean", torch.cat(starts))
        self.register_buffer("prior", like.new_tensor(_RATE / (_SHAPE - 1)))
        self.register_buffer("variance", self.prior.repeat(len(self.mean)))
        self.register_buffer("noise", like.new_tensor([[_SHAPE], [_RATE]]).repeat(1, outputs))
        self.group = 1

    def matrices(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.split([math.prod(shape) for shape in self.shapes.values()], dim=-1)
        pairs = zip(self.shapes.items(), parts, strict=True)
        return {name: part.unflatten(-1, shape) for (name, shape), part in pairs}

    @property
    def noise_variance(self) -> Tensor:
        return self.noise[1] / (self.noise[0] - 1)

    def forward(self, x: Tensor, beliefs: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """Give the outputs' mean and variance, without noise."""
        weights, spreads = map(self.matrices, beliefs or (self.mean, self.variance))
        moments = x.flatten(1).double(), torch.zeros_like(x.flatten(1), dtype=torch.float64)
        for step in self.chain:
            if isinstance(step, str):
                moments = through_linear(weights[step], spreads[step], *moments, self.biased[step])
            else:
                moments = through_activation(step, *moments)
        return moments

    def step(self, each: Batch, progress: float) -> Tensor:
        x, y, _ = each
        start, total = 0, self.mean.new_zeros(())
        while start < len(x):
            rows = slice(start, start + self.group)
            total -= self._absorb(x[rows], y[rows].double())
            start = rows.stop
        return total / len(x)

    def _absorb(self, x: Tensor, y: Tensor) -> Tensor:
        # A copy of the beliefs for each row makes one backward pass give each row's gradients.
        beliefs = [b.expand(len(x), -1).requires_grad_() for b in (self.mean, self.variance)]
        with torch.enable_grad():
            mean, variance = self(x, beliefs)
            evidence = _log_density(y - mean, variance + self.noise_variance).sum()
            by_mean, by_variance = torch.autograd.grad(evidence, beliefs)
        with torch.no_grad():
            # A row alone multiplies a variance by `shrink`; the rows' precisions then add.
            shrink = 1 - self.variance * (by_mean.square() - 2 * by_variance)
            valid = shrink > 1e-6
            ratios = torch.where(valid, 1 / shrink, 1)
            gain = 1 + (ratios - 1).sum(dim=0)
            step = self.variance * (by_mean * ratios * valid).sum(dim=0) / gain
            sound = gain > 0.1
            self.mean += torch.where(sound, step, 0)
            self.variance /= torch.where(sound, gain, 1)
            doubt = (variance / (variance + self.noise_variance)).sum(dim=1).mean().item()
            limit = max(1, min(2 * self.group, _GROUP_VALUES // len(self.mean)))
            self.group = int(min(limit, max(1, 1 / doubt))) if doubt > 0 else 1
            self._absorb_noise(y - mean, variance)
        return evidence.detach()

    def _absorb_noise(self, error: Tensor, variance: Tensor) -> None:
        """Match the first two moments of the precision, through the evidence at three shapes."""
        shape, rate = self.noise
        z0, z1, z2 = (_log_density(error, variance + rate / (shape + k - 1)) for k in range(3))
        first, second = (z1 - z0).exp() * shape / rate, (z2 - z1).exp() * (shape + 1) / rate
        matched = torch.stack([first / (second - first), 1 / (second - first)])
        valid = (matched[0] > 2) & matched.isfinite().all(dim=0)
        new = self.noise + torch.where(valid, matched - self.noise[:, None], 0).sum(dim=1)
        self.noise.copy_(torch.where((new[0] > 2) & (new[1] > 0), new, self.noise))

    def refine_prior(self, epoch: int) -> None:
        total = (self.mean.square() + self.variance).sum()
        prior = (_RATE + total / 2) / (_SHAPE + len(self.mean) / 2 - 1)
        learnt = 1 / self.variance - 1 / self.prior
        variance = torch.where(learnt > 0, 1 / (learnt + 1 / prior), self.variance)
        self.mean *= variance / self.variance
        self.variance.copy_(variance)
        self.prior.copy_(prior)

    def score(self, each: Batch) -> Tensor:
        mean, variance = self(each.x)
        return -_log_density(each.y - mean, variance + self.noise_variance).sum(dim=1).mean()

    def tensors(self) -> list[Tensor]:
        return list(self.buffers())


@torch.no_grad()
def _unseen(posterior: _Posterior, data: Batches) -> tuple[float, Tensor]:
    """Give the mean squared error on these rows, and the factor on the noise that fits them."""
    parts = [(*posterior(each.x), each.y) for each in data]
    mean, variance, y = map(torch.cat, zip(*parts, strict=True))
    error = mean - y
    factor = noise_factor(error, posterior.noise_variance, variance).clamp(min=1)
    return error.square().mean().item(), factor


class ProbabilisticBackprop(Method):
    """Regression with a multilayer perceptron, with no learning rate or prior to choose.

    The model gives only the architecture: linear layers and elementwise activations. Its weights
    and dropout, and the `lr` of `fit`, are not used.

    Each pass counts the rows again, so on few rows it grows too sure. With no validation rows, a
    rehearsal that leaves out a fifth of them finds a factor on the noise, and the number of passes.

    Args:
        model: The perceptron, which is left as it is.
        task: Only "regression". Left out, targets that look like class labels are refused.
        seed: Fixes the training and the draws.

    Examples:
        >>> from torch import nn, rand
        >>> from bsfnum.methods import ProbabilisticBackprop
        >>> x, network = rand(32, 2), nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1))
        >>> method = ProbabilisticBackprop(network, "regression", seed=0)
        >>> history = method.fit(x, x.sum(dim=1), epochs=3)
        >>> mean, variance = method.predict(x[:5])
        >>> mean.shape, variance.shape
        (torch.Size([5, 1]), torch.Size([5, 1]))
    """

    _restarts = _holds_out = True

    def __init__(
        self, model: nn.Module, task: str | None = None, *, seed: int | None = None
    ) -> None:
        super().__init__(model, task, seed)
        if not self._regression:
            raise ValueError("ProbabilisticBackprop is only for task='regression'")
        if len(trainable(model)) == len([*model.parameters()]):  # or only its head need be a chain
            read_chain(model)

    def _default_epochs(self, rows: int, batches: int) -> int:
        return min(100, max(20, 40_000 // rows))

    def _blank_member(self) -> _Posterior:
        return _Posterior(self._core, len(self._adapter.scale))

    def _fit(self, run: Run) -> History:
        with own_randomness(self._seed):
            factor: Tensor | float = 1.0
            if run.ranks is not None and run.rows <= _REHEARSED_ROWS:
                run, factor = self._rehearse(run, run.ranks % 5 == 0)
            posterior = self._blank_member()
            history = train(posterior, run, "ProbabilisticBackprop", posterior.refine_prior)
            if run.validation is not None:
                factor = _unseen(posterior, run.validation)[1]
        posterior.noise[1] *= factor
        self.ensemble = [posterior]
        return history

    def _rehearse(self, run: Run, held: Tensor) -> tuple[Run, Tensor]:
        posterior, unseen, results = self._blank_member(), run.train.only(held), []

        def after_epoch(epoch: int) -> None:
            posterior.refine_prior(epoch)
            results.append(_unseen(posterior, unseen))

        train(posterior, replace(run, train=run.train.without(held)), "Rehearsal", after_epoch)
        least = min(error for error, _ in results)
        last = max(k for k, (error, _) in enumerate(results) if error <= least * (1 + TOLERANCE))
        return replace(run, epochs=last + 1), results[last][1]

    def _predict(self, x: Tensor, n_samples: int) -> tuple[Tensor, Tensor]:
        posterior = self.ensemble[0]
        mean, variance = posterior(x.to(posterior.mean))
        return mean, variance + posterior.noise_variance

    def _sample(self, n_models: int, copier: Copier) -> list[nn.Module]:
        posterior, models = self.ensemble[0], [copy.deepcopy(self._core) for _ in range(n_models)]
        for model in models:
            draw = torch.normal(posterior.mean, posterior.variance.sqrt())
            for name, matrix in posterior.matrices(draw).items():
                layer, scaled = model.get_submodule(name), matrix / math.sqrt(matrix.shape[1])
                if posterior.biased[name]:
                    layer.get_parameter("bias").copy_(scaled[:, -1])
                    scaled = scaled[:, :-1]
                layer.get_parameter("weight").copy_(scaled)
        return models
