"""Monte Carlo dropout (Gal and Ghahramani 2016)."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from bsfnum._support.checks import as_positive
from bsfnum.core.backbone import Copier, Head
from bsfnum.core.batch import Inputs
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.running import own_randomness
from bsfnum.layers.switches import has_dropout_layer
from bsfnum.methods._folds import train_one
from bsfnum.methods._method import Method
from bsfnum.methods._training import History, Run


class MCDropout(Method):
    """Trains a network that has dropout, and predicts with many masks.

    `fit(..., epochs=0)` takes the network as already trained. The noise variance is fitted to the
    errors on validation rows or held-out ones. Each of `sample_models` keeps one set of masks.

    Args:
        model: A network that returns values or logits. Fitting trains copies of it.
        task: "regression" or "classification". Left out, it is regression, and targets that look
            like class labels are refused.
        seed: Fixes the training and the draws.
        prior_precision: Of the Gaussian prior on each weight.

    Examples:
        >>> from torch import nn, rand
        >>> from bsfnum.methods import MCDropout
        >>> x, network = rand(32, 2), nn.Sequential(nn.Linear(2, 8), nn.Dropout(), nn.Linear(8, 1))
        >>> method = MCDropout(network, "regression", seed=0)
        >>> history = method.fit(x, x.sum(dim=1), epochs=3)
        >>> mean, variance = method.predict(x[:5])
        >>> mean.shape, variance.shape
        (torch.Size([5, 1]), torch.Size([5, 1]))
    """

    _least_epochs, _holds_out = 0, True
    _settings = ("_noise",)

    def __init__(
        self,
        model: nn.Module,
        task: str | None = None,
        *,
        seed: int | None = None,
        prior_precision: float = 0.01,
    ) -> None:
        super().__init__(model, task, seed)
        Ensemble.from_stochastic(model, mode="dropout")  # refuses a network with no dropout
        self.prior_precision = as_positive(prior_precision, "prior_precision", allow_zero=True)
        self._noise = torch.zeros(())

    def _head(self, steps: list[str], epochs: int) -> list[str]:
        drops = any(map(has_dropout_layer, Head.of(self.model, steps).modules()))
        return steps if drops and epochs else []

    def _fit(self, run: Run) -> History:
        network = self._blank_core()
        with own_randomness(self._seed):
            history, unseen = train_one(
                network, self._adapter, run, self.prior_precision, "MCDropout"
            )
            self.ensemble, self._noise = [network], torch.zeros(())
            with torch.no_grad():  # a pass shows whether any dropout is used
                Ensemble.from_stochastic(network, 1, "dropout", self._seed).members(run.example)
            if self._regression:
                self._noise = unseen.noise(lambda x: self._predict(x, 100)[1])
        return history

    def _predict(self, x: Inputs, n_samples: int) -> tuple[Tensor, Tensor]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "this model draws")  # the fit has said so
            outputs = _members(self.ensemble[0], n_samples, self._seed).members(x)
        return self._moments(self._adapter.stacked(outputs), self._noise)

    def _sample(self, n_models: int, copier: Copier) -> list[nn.Module]:
        return [copier(self.ensemble[0]) for _ in range(n_models)]

    def _as_member(self, core: nn.Module) -> nn.Module:
        return _members(core, 1, int(torch.randint(2**62, (), device="cpu")))

    def _joined(self, cores: list[Any]) -> Ensemble:
        together = _members(cores[0].network, len(cores), 0)
        assert together.draws is not None
        together.draws.assign(torch.cat([core.draws.seeds for core in cores]))
        return together


def _members(network: nn.Module, count: int, seed: int) -> Ensemble:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "this model draws")
        return Ensemble.from_stochastic(network, count, "dropout", seed)
