"""Deep ensembles (Lakshminarayanan, Pritzel and Blundell 2017)."""

import itertools
from contextlib import nullcontext

import joblib
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from bsfnum._support.checks import as_count, as_positive
from bsfnum._support.predictions import gaussian_nll
from bsfnum._support.tensors import next_seed
from bsfnum.core import batch
from bsfnum.core.backbone import Copier, trainable
from bsfnum.core.batch import Inputs, Wrapper
from bsfnum.core.running import evaluating, own_randomness
from bsfnum.methods._folds import Folds, Unseen, can_stack, noise_factor, train_copies
from bsfnum.methods._method import Method
from bsfnum.methods._training import History, Run

_LEAST_VARIANCE = 1e-6  # of the targets'
_FOLDS = 10


class _Member(Wrapper):
    """A network, with a head for the noise variance on its last layer's inputs if it has one."""

    def __init__(
        self, network: nn.Module, last: str | None, like: Tensor, regression: bool
    ) -> None:
        super().__init__()
        self.network, self.last, self.regression = network, last if regression else None, regression
        if regression:
            width = 0 if last is None else network.get_submodule(last).in_features
            self.slopes = nn.Parameter(like.new_zeros(width, len(like)))  # type: ignore[arg-type]
            self.offset = nn.Parameter(torch.zeros_like(like))

    def run(self, x: Inputs) -> Tensor:
        """Give logits, or (rows, 2, outputs) means and variances."""
        features: list[Tensor] = []
        layer = None if self.last is None else self.network.get_submodule(self.last)
        with (
            nullcontext()
            if layer is None
            else layer.register_forward_pre_hook(lambda _, given: features.append(given[0]))
        ):
            output = batch.as_output(batch.call(self.network, x), batch.row_count(x))
        if not self.regression:
            return output
        # Detached, so that the shared layers serve the mean alone.
        raw = (
            torch.addmm(self.offset, features[0].detach(), self.slopes) if features else self.offset
        )
        return torch.stack([output, (softplus(raw) + _LEAST_VARIANCE).expand_as(output)], dim=1)


class DeepEnsemble(Method):
    """Copies of the network, trained from different random starts. `predict` uses all of them.

    With no validation rows, each member leaves out a different tenth of the rows, and they stop on
    those. For regression each also learns a noise variance that depends on the input. Training
    residuals understate it, so it is scaled to fit the unseen rows.

    Args:
        model: A network that returns values or logits. Fitting trains copies of it.
        task: "regression" or "classification". Left out, it is regression, and targets that look
            like class labels are refused.
        seed: Fixes the training and the draws.
        n_members: How many to train. `sample_models` cycles through them.
        prior_precision: Of the Gaussian prior on each weight.
        vectorize: Train the members together under `torch.vmap`, if the network allows it.
        n_jobs: joblib's workers, for members that train apart.

    Examples:
        >>> from torch import nn, rand
        >>> from bsfnum.methods import DeepEnsemble
        >>> x, network = rand(32, 2), nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1))
        >>> method = DeepEnsemble(network, "regression", seed=0, n_members=3)
        >>> history = method.fit(x, x.sum(dim=1), epochs=3)
        >>> mean, variance = method.predict(x[:5])
        >>> mean.shape, variance.shape
        (torch.Size([5, 1]), torch.Size([5, 1]))
    """

    _default_steps, _default_lr = 6000, 0.02
    _restarts = _holds_out = True
    _settings = ("n_members", "_inflation")

    def __init__(
        self,
        model: nn.Module,
        task: str | None = None,
        *,
        seed: int | None = None,
        n_members: int = 10,
        prior_precision: float = 0.1,
        vectorize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(model, task, seed)
        self.n_members = as_count(n_members, "n_members")
        self.prior_precision = as_positive(prior_precision, "prior_precision", allow_zero=True)
        self.vectorize, self.n_jobs = vectorize, n_jobs
        self._inflation = torch.ones(())

    def _blank_member(self) -> _Member:
        adapter = self._adapter
        return _Member(self._blank_core(), adapter.last, adapter.scale, self._regression)

    @torch.no_grad()
    def _fresh_member(self) -> _Member:
        """Start every layer again, but for those that are frozen."""
        member = self._blank_member()
        fresh = Copier(share=False)(member.network)  # the member's frozen weights are shared
        for module in reversed(list(fresh.modules())):  # a parent's rule has the last word
            reset = getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None))
            if reset is not None and trainable(module):
                reset()
        for old, new in zip(member.network.buffers(), fresh.buffers(), strict=True):
            old.copy_(new)
        for name, weight in trainable(member.network).items():
            value: Tensor = fresh.get_parameter(name)
            if weight.ndim > 1 and torch.equal(weight, value):  # it has no rule: shuffle it
                value = value.flatten()[torch.randperm(value.numel())].view_as(value)
            weight.copy_(value)
        return member

    def _fit(self, run: Run) -> History:
        with own_randomness(self._seed):
            self.ensemble = members = [self._fresh_member() for _ in range(self.n_members)]
            if len(members) > 1 and all(map(torch.equal, *(m.parameters() for m in members[:2]))):
                raise ValueError("model has no reset_parameters, so every member would be the same")
            together = self.vectorize and can_stack(members[0], run.example)
            history = self._train(members, range(len(members)), run) if together else {}
        history = history or self._train_apart(members, run)
        if self._regression:
            with own_randomness(self._seed), torch.no_grad():
                self._inflation = self._calibrate(run)
        return history

    def _folds(self, numbers: range, run: Run) -> Folds | None:
        own = torch.tensor(numbers, device="cpu") % _FOLDS
        return None if run.ranks is None else Folds(run.ranks % _FOLDS, own)

    def _train(self, members: list[_Member], numbers: range, run: Run) -> History:
        adapter, folds = self._adapter, self._folds(numbers, run)

        def losses(outputs: Tensor, y: Tensor, beta: float = 0.5) -> Tensor:
            """Weighting each row by a power of its variance stops rows that are fitted badly from
            being written off as noise (beta-NLL, Seitzer et al. 2022)."""
            if not adapter.regression:
                return adapter.losses(adapter.stacked(outputs), y)
            mean, variance = outputs.unbind(dim=2)
            return (gaussian_nll(mean - y, variance.sqrt()) * variance.detach() ** beta).sum(dim=2)

        def errors(outputs: Tensor, y: Tensor) -> Tensor:
            if folds is None:
                return losses(outputs, y, beta=0)
            means = outputs[:, :, 0] if adapter.regression else adapter.stacked(outputs)
            return adapter.errors(means, y)

        arguments = run, self.prior_precision, "DeepEnsemble", folds
        return train_copies(members, losses, errors, *arguments, pooled=folds is not None)

    def _calibrate(self, run: Run) -> Tensor:
        folds, parts = self._folds(range(self.n_members), run), []
        data = run.validation or (run.train if folds is None else folds.rows(run.train))
        unseen = Unseen(data, self.ensemble, folds)
        for x, y, rows in data:
            means, noises = self._outputs(x).unbind(dim=2)
            mean, spread, noise = means.mean(dim=0), means.var(dim=0, correction=0), noises.mean(0)
            if folds is not None:  # one member errs by its distance from the mean as well
                mean, spread, noise = (
                    unseen.pick(means, rows),
                    2 * spread,
                    unseen.pick(noises, rows),
                )
            parts.append(torch.stack([mean - y, noise, spread]))
        return noise_factor(*torch.cat(parts, dim=1))

    def _train_apart(self, members: list[_Member], run: Run) -> History:
        train_alone, dtype = joblib.delayed(self._train_alone), torch.get_default_dtype()
        jobs = (train_alone(member, number, run, dtype) for number, member in enumerate(members))
        trained, histories = zip(*joblib.Parallel(self.n_jobs)(jobs), strict=True)
        self.ensemble = list(trained)
        epochs = {
            name: itertools.zip_longest(*(h[name] for h in histories), fillvalue=np.nan)
            for name in histories[0]
        }
        return {name: np.nanmean(list(rows), axis=1).tolist() for name, rows in epochs.items()}

    def _train_alone(
        self, member: _Member, number: int, run: Run, dtype: torch.dtype
    ) -> tuple[_Member, History]:
        torch.set_default_dtype(dtype)  # a worker process does not inherit it
        with own_randomness(next_seed(self._seed + number)):
            return member, self._train([member], range(number, number + 1), run)

    def _outputs(self, x: Inputs) -> Tensor:
        with evaluating(nn.ModuleList(self.ensemble)):
            return torch.stack([batch.run(member, x) for member in self.ensemble])

    def _predict(self, x: Inputs, n_samples: int) -> tuple[Tensor, Tensor]:
        outputs = self._outputs(x)
        if not self._regression:
            return self._moments(self._adapter.stacked(outputs), 0)
        return self._moments(outputs[:, :, 0], outputs[:, :, 1].mean(dim=0) * self._inflation)

    def _sample(self, n_models: int, copier: Copier) -> list[nn.Module]:
        members = itertools.islice(itertools.cycle(self.ensemble), n_models)
        return [copier(member.network, trainable(member.network)) for member in members]
