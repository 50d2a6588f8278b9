"""SWA-Gaussian (Maddox, Garipov, Izmailov, Vetrov and Wilson 2019).

After training, the optimiser goes on at a constant rate. The weights that it visits give a mean, a
diagonal variance, and the last `rank` deviations D from the running mean. The posterior is
N(mean, (diagonal + D'D / (rank - 1)) / 2). The optimiser is Adam, where the paper has SGD, so that
one rate serves losses of any scale.
"""

import collections
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from bsfnum._support.checks import as_count, as_positive
from bsfnum._support.memory import require_memory
from bsfnum._support.tensors import local_generator, next_seed
from bsfnum.core import batch
from bsfnum.core.backbone import Copier, trainable
from bsfnum.core.batch import Inputs
from bsfnum.core.running import evaluating, own_randomness
from bsfnum.methods._data import Batch, leading
from bsfnum.methods._folds import train_one
from bsfnum.methods._method import Method
from bsfnum.methods._training import Descent, History, Run, live_norms

_RATE = 0.1  # of the peak learning rate
_STRIDE = 5  # steps between the weights that are collected
_NORM_ROWS = 2048  # from which a draw's BatchNorm statistics are taken


def summarise(iterates: Iterable[Tensor], rank: int) -> tuple[Tensor, Tensor, Tensor]:
    """Give the mean, the variance, and the last deviations from the running mean."""
    deviations: collections.deque[Tensor] = collections.deque(maxlen=rank)
    mean = squares = torch.zeros(())
    for count, weights in enumerate(iterates, 1):
        before = weights - mean
        mean = mean + before / count
        deviations.append(weights - mean)
        squares = squares + before * deviations[-1]
    return mean, squares / count, torch.stack([*deviations])


class SWAG(Method):
    """A Gaussian fitted to the weights that training visits at a constant learning rate.

    `fit(..., epochs=0)` starts from the network as it is. The noise variance is fitted to the
    errors on validation rows or held-out ones.

    Args:
        model: A network that returns values or logits. Fitting trains copies of it.
        task: "regression" or "classification". Left out, it is regression, and targets that look
            like class labels are refused.
        seed: Fixes the training and the draws.
        rank: Of the covariance's low-rank part. The fit holds that many copies of the weights.
        prior_precision: Of the Gaussian prior on each weight.
        n_members: For a network with BatchNorm, which needs the data to give a draw its statistics.
            That many are drawn in `fit`, and predictions and sampled models cycle through them.

    Examples:
        >>> from torch import nn, rand
        >>> from bsfnum.methods import SWAG
        >>> x, network = rand(32, 2), nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1))
        >>> method = SWAG(network, "regression", seed=0, rank=2)
        >>> history = method.fit(x, x.sum(dim=1), epochs=3)
        >>> mean, variance = method.predict(x[:5])
        >>> mean.shape, variance.shape
        (torch.Size([5, 1]), torch.Size([5, 1]))
    """

    _least_epochs, _holds_out = 0, True
    _settings = ("_names", "_variance", "_deviations", "_statistics", "_noise")

    def __init__(
        self,
        model: nn.Module,
        task: str | None = None,
        *,
        seed: int | None = None,
        rank: int = 20,
        prior_precision: float = 0.1,
        n_members: int = 30,
    ) -> None:
        super().__init__(model, task, seed)
        self.rank, self.n_members = as_count(rank, "rank", 2), as_count(n_members, "n_members", 2)
        self.prior_precision = as_positive(prior_precision, "prior_precision", allow_zero=True)
        self._names: list[str] = []
        self._variance = self._deviations = self._noise = torch.zeros(())
        self._statistics: list[dict[str, Tensor]] = []

    def _fit(self, run: Run) -> History:
        network, adapter = self._blank_core(), self._adapter
        weights, norms = trainable(network), live_norms(network)
        count = sum(each.numel() for each in weights.values())
        require_memory((self.rank + 4) * count, f"rank={self.rank}", "lower it, or freeze layers")

        def loss(each: Batch, progress: float = 1) -> Tensor:
            return adapter.losses(adapter.outputs(network, each.x)[None], each.y).mean()

        def iterates() -> Iterable[Tensor]:
            # Halfway through its schedule, the learner has half its peak rate.
            learner = Descent(
                network, loss, loss, replace(run, lr=2 * _RATE * run.lr), self.prior_precision
            )
            batches = itertools.chain.from_iterable(
                itertools.repeat(run.train, 2 * self.rank * _STRIDE)
            )
            for step, each in enumerate(itertools.islice(batches, 2 * self.rank * _STRIDE), 1):
                learner.step(each, 0.5)
                if step % _STRIDE == 0:
                    yield torch.cat([weight.detach().flatten() for weight in weights.values()])

        with own_randomness(self._seed):
            history, unseen = train_one(network, adapter, run, self.prior_precision, "SWAG")
            if self._regression and unseen.folds is not None:  # collecting shows it every row
                unseen.networks = [Copier(share=False)(each) for each in unseen.networks]
            mean, self._variance, self._deviations = summarise(iterates(), self.rank)
            if not self._variance.isfinite().all():
                raise RuntimeError("the weights stopped being finite; lower lr")
            self.ensemble, self._names, self._statistics = [network], list(weights), []
            self._assign(network, self._split(mean))
            if tracking := [norm for norm in norms if norm.track_running_stats]:
                self._statistics = [self._refresh(k, tracking, run) for k in range(self.n_members)]
            self._noise = torch.zeros(())
            if self._regression:
                self._noise = unseen.noise(lambda x: self._predict(x, 30)[1])
        return history

    def _split(self, flat: Tensor) -> dict[str, Tensor]:
        like = [self.ensemble[0].get_parameter(name) for name in self._names]
        parts = flat.split([weight.numel() for weight in like])
        return {n: part.view_as(w) for n, part, w in zip(self._names, parts, like, strict=True)}

    @staticmethod
    @torch.no_grad()
    def _assign(network: nn.Module, state: dict[str, Tensor]) -> None:
        own = network.state_dict()
        for name, value in state.items():
            own[name].copy_(value)

    def _drawn(self, number: int) -> dict[str, Tensor]:
        """Give draw `number`'s weights, with its statistics if there are any."""
        number = number % len(self._statistics) if self._statistics else number
        generator, rank = local_generator(next_seed(self._seed) + number), len(self._deviations)
        noise = torch.randn(
            rank + len(self._variance), generator=generator, dtype=torch.float32, device="cpu"
        )
        low, high = noise.to(self._variance).split([rank, len(self._variance)])
        step = (self._variance.sqrt() * high + low @ self._deviations / (rank - 1) ** 0.5) / 2**0.5
        state = {
            name: (self.ensemble[0].get_parameter(name).detach() + part.to(self._adapter.scale))
            for name, part in self._split(step).items()
        }
        return state | (self._statistics[number] if self._statistics else {})

    @torch.no_grad()
    def _refresh(self, number: int, norms: Sequence[nn.Module], run: Run) -> dict[str, Tensor]:
        """Average the BatchNorm statistics of one draw over the data."""
        network = Copier(share=True)(self.ensemble[0]).eval()
        names = [name for name, module in self.ensemble[0].named_modules() if module in norms]
        batches = [each.x for each in leading(run.train, _NORM_ROWS) if len(each.rows) > 1]
        for name in names if batches else ():
            norm = network.get_submodule(name)
            norm.reset_running_stats()  # type: ignore[operator]
            vars(norm).update(momentum=None, training=True)
        weights = self._drawn(number)
        for x in batches:
            batch.run_with(network, weights, x)
        return {k: v for k, v in network.named_buffers() if k.rpartition(".")[0] in names}

    def _predict(self, x: Inputs, n_samples: int) -> tuple[Tensor, Tensor]:
        numbers = range(min(n_samples, len(self._statistics) or n_samples))
        with evaluating(self.ensemble[0]):
            outputs = [batch.run_with(self.ensemble[0], self._drawn(k), x) for k in numbers]
        return self._moments(self._adapter.stacked(torch.stack(outputs)), self._noise)

    def _sample(self, n_models: int, copier: Copier) -> list[nn.Module]:
        first = int(torch.randint(2**61, (), device="cpu"))
        models = [copier(self.ensemble[0], self._names) for _ in range(n_models)]
        for number, model in enumerate(models, first):
            self._assign(model, self._drawn(number))
        return models
