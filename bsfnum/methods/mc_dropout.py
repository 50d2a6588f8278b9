"""Monte Carlo dropout (Gal and Ghahramani 2016)."""

import copy
import functools
import warnings

import torch
from torch import Tensor, nn

from bsfnum._inputs import as_positive
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.running import own_randomness
from bsfnum.methods._method import Method
from bsfnum.methods._training import Descent, History, Run, train


class MCDropout(Method):
    """Trains a network that has dropout, and predicts with many masks.

    The noise variance is the mean prediction's squared error, on the validation rows if there are
    any and otherwise on the training rows. Each of `sample_models` keeps one set of masks.

    Args:
        prior_precision: Of the Gaussian prior on each weight.
    """

    _settings = ("_noise",)

    def __init__(
        self,
        model: nn.Module,
        task: str = "regression",
        *,
        seed: int | None = None,
        prior_precision: float = 0.01,
    ) -> None:
        super().__init__(model, task, seed)
        Ensemble.from_stochastic(model, mode="dropout")  # refuses a network with no dropout
        self.prior_precision = as_positive(prior_precision, "prior_precision", allow_zero=True)
        self._noise = torch.zeros(())

    def _blank_member(self) -> nn.Module:
        return copy.deepcopy(self.model)

    def _fit(self, run: Run) -> History:
        network = self._blank_member()

        def error(x: Tensor, y: Tensor, progress: float = 1) -> Tensor:
            return self._error(network(x), y)

        learner = Descent(network, error, error, run.lr)
        learner.optimiser.param_groups[0]["weight_decay"] = self.prior_precision / run.train.rows
        with own_randomness(self._seed):
            history = train(learner, run, "MCDropout")
            self.ensemble = [network]
            if self._regression:
                data, members = run.validation or run.train, _members(network, 100, self._seed)
                with torch.no_grad():
                    errors = ((members(x) - y).square().sum(dim=0) for x, y in data)
                    self._noise = functools.reduce(torch.add, errors) / data.rows
        return history

    def _predict(self, x: Tensor, n_samples: int) -> tuple[Tensor, Tensor]:
        return self._moments(
            _members(self.ensemble[0], n_samples, self._seed).members(x), self._noise
        )

    def _sample(self, n_models: int) -> list[nn.Module]:
        seeds = torch.randint(2**62, (n_models,), device="cpu").tolist()
        return [_members(copy.deepcopy(self.ensemble[0]), 1, seed) for seed in seeds]


def _members(network: nn.Module, count: int, seed: int) -> Ensemble:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "this model draws")  # the constructor has said so
        return Ensemble.from_stochastic(network, count, "dropout", seed)
