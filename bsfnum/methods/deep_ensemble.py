"""Deep ensembles (Lakshminarayanan, Pritzel and Blundell 2017)."""

import copy
import itertools
import math
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import joblib
import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state
from torch.nn.functional import cross_entropy, softplus

from bsfnum._inputs import as_count, as_positive, next_seed
from bsfnum.core.running import as_output, evaluating, own_randomness
from bsfnum.methods._method import Method, inputs_to
from bsfnum.methods._training import Descent, History, Run, train

_LEAST_VARIANCE = 1e-6  # of the targets'
_FOLDS = 10
_HASHED_BYTES = 1024


class _Member(nn.Module):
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

    def forward(self, x: Tensor) -> Tensor:
        """Give (2, rows, outputs) means and variances, or (1, rows, classes) logits."""
        watch: AbstractContextManager[list[Tensor]] = (
            nullcontext([])
            if self.last is None
            else inputs_to(self.network.get_submodule(self.last))
        )
        with watch as features:
            output = as_output(self.network(x.clone()), len(x))
        if not self.regression:
            return output[None]
        # Detached, so that the shared layers serve the mean alone.
        raw = (
            torch.addmm(self.offset, features[0].detach(), self.slopes) if features else self.offset
        )
        return torch.stack([output, (softplus(raw) + _LEAST_VARIANCE).expand_as(output)])


def _folds(x: Tensor, y: Tensor) -> Tensor:
    """Give each row a fold from a hash of its bytes, which no shuffling changes.

    Targets count too, so that no member loses all the replicates of a point.
    """
    data = x.reshape(len(x), -1).contiguous().view(torch.uint8)
    data = data[:, :: data.shape[1] // _HASHED_BYTES | 1]
    coarse = (y * 2**14).round().long()  # so that rounding in their scaling changes no fold
    data = torch.cat([data.long(), coarse], dim=1)
    weights = torch.arange(1, data.shape[1] + 1, device=x.device) ** 3 * 2654435761 % 1000003
    return (data * weights).sum(dim=1) % 65521 % _FOLDS


def _losses(outputs: Tensor, y: Tensor, beta: float) -> Tensor:
    """Give the (members, rows) NLL, from the members' stacked outputs.

    Weighting each row by a power of its variance stops rows that are fitted badly from being
    written off as noise (beta-NLL, Seitzer et al. 2022).
    """
    if outputs.shape[1] == 1:
        logits = outputs[:, 0].transpose(1, 2)
        return cross_entropy(logits, y.expand(len(outputs), -1), reduction="none")
    mean, variance = outputs.unbind(dim=1)
    terms = ((mean - y).square() / variance + variance.log() + math.log(2 * math.pi)) / 2
    return (terms * variance.detach() ** beta if beta else terms).sum(dim=2)


class DeepEnsemble(Method):
    """Copies of the network, trained from different random starts. `predict` uses all of them.

    For regression each member also learns a noise variance that depends on the input. Training
    residuals understate it, so it is scaled to fit unseen rows: the validation rows, or if there
    are none, a different tenth of the training rows that each member leaves out.

    Args:
        n_members: How many to train. `sample_models` cycles through them.
        prior_precision: Of the Gaussian prior on each weight.
        vectorize: Train the members together under `torch.vmap`, if the network allows it.
        n_jobs: joblib's workers, for members that train apart.
    """

    _default_steps, _default_lr = 6000, 0.02
    _settings = ("n_members", "_inflation")

    def __init__(
        self,
        model: nn.Module,
        task: str = "regression",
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
        return _Member(copy.deepcopy(self.model), self._last, self._scale, self._regression)

    def _fresh_member(self) -> _Member:
        """Start every layer again, but for those that are frozen."""
        member = self._blank_member()
        before = [(p, p.clone()) for p in member.network.parameters()]
        for module in reversed(list(member.network.modules())):  # a parent's rule has the last word
            reset = getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None))
            if reset is not None and any(p.requires_grad for p in module.parameters()):
                reset()
        for parameter, value in before:
            if not parameter.requires_grad:
                parameter.copy_(value)
            elif parameter.ndim > 1 and torch.equal(parameter, value):  # it has no rule: shuffle it
                parameter.data = (
                    value.detach().flatten()[torch.randperm(value.numel())].view_as(value)
                )
        return member

    def _fit(self, run: Run) -> History:
        with own_randomness(self._seed):
            self.ensemble = members = [self._fresh_member() for _ in range(self.n_members)]
            if len(members) > 1 and all(map(torch.equal, *(m.parameters() for m in members[:2]))):
                raise ValueError("model has no reset_parameters, so every member would be the same")
            together = self.vectorize and _can_stack(members[0], run.train.example)
            history = self._train_together(members, run) if together else {}
        history = history or self._train_apart(members, run)
        if self._regression:
            with own_randomness(self._seed), torch.no_grad():
                self._inflation = self._calibrate(run)
        return history

    def _learner(
        self,
        module: nn.Module,
        outputs: Callable[[Tensor], Tensor],
        tensors: list[Tensor],
        run: Run,
        numbers: Tensor,
    ) -> Descent:
        """Train the members with these numbers, whose stacked predictions `outputs` gives."""
        holding_out = self._holds_out(run)
        own_folds = numbers.to(run.train.example.device)[:, None] % _FOLDS

        def loss(x: Tensor, y: Tensor, progress: float) -> Tensor:
            losses = _losses(outputs(x), y, beta=0.5)
            return (losses * (_folds(x, y) != own_folds) if holding_out else losses).mean(dim=1)

        def score(x: Tensor, y: Tensor) -> Tensor:
            return _losses(outputs(x), y, beta=0).mean(dim=1)

        learner = Descent(module, loss, score, run.lr, tensors)
        learner.optimiser.param_groups[0]["weight_decay"] = self.prior_precision / run.train.rows
        return learner

    def _holds_out(self, run: Run) -> bool:
        return self._regression and run.validation is None and run.train.rows >= _FOLDS

    def _calibrate(self, run: Run) -> Tensor:
        """Find each output's factor on the noise that gives unseen rows the highest likelihood."""
        factors = torch.logspace(-1, 3, 161).to(self._scale)[:, None, None]
        total = factors.log()[:, 0].abs().expand(-1, len(self._scale)) / 4  # near one, if few rows
        for x, y in run.validation or run.train:
            means, noises = self._outputs(x).unbind(dim=1)
            errors = (means.mean(dim=0) - y).square()
            spread, noise = means.var(dim=0, correction=0), noises.mean(dim=0)
            if self._holds_out(run):
                folds = _folds(x, y)
                rows = (folds < len(means)).nonzero()[:, 0]
                errors = (means[folds[rows], rows] - y[rows]).square()
                # One member errs by its distance from the mean as well.
                spread, noise = 2 * spread[rows], noises[folds[rows], rows]
            variance = factors * noise + spread
            total = total + (errors / variance + variance.log()).sum(dim=1) / 2
        return factors.flatten()[total.argmin(dim=0)]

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

    def _train_together(self, members: list[_Member], run: Run) -> History:
        template, state = copy.deepcopy(members[0]), _stacked(members)
        outputs = _batched(template, state)
        learner = self._learner(
            template, outputs, [*state.values()], run, torch.arange(len(members))
        )
        history = train(learner, run, "DeepEnsemble")
        with torch.no_grad():
            for number, member in enumerate(members):
                for name, tensor in itertools.chain(
                    member.named_parameters(), member.named_buffers()
                ):
                    tensor.copy_(state[name][number])
        return history

    def _train_alone(
        self, member: _Member, number: int, run: Run, dtype: torch.dtype
    ) -> tuple[_Member, History]:
        torch.set_default_dtype(dtype)  # a worker process does not inherit it
        tensors = [*member.parameters(), *member.buffers()]
        learner = self._learner(
            member, lambda x: member(x)[None], tensors, run, torch.tensor([number])
        )
        with own_randomness(next_seed(self._seed + number)):
            return member, train(learner, run, "DeepEnsemble member")

    def _outputs(self, x: Tensor) -> Tensor:
        with evaluating(nn.ModuleList(self.ensemble)):
            return torch.stack([member(x) for member in self.ensemble])

    def _predict(self, x: Tensor, n_samples: int) -> tuple[Tensor, Tensor]:
        outputs = self._outputs(x)
        return self._moments(outputs[:, 0], outputs[:, -1].mean(dim=0) * self._inflation)

    def _sample(self, n_models: int) -> list[nn.Module]:
        members = itertools.islice(itertools.cycle(self.ensemble), n_models)
        return [copy.deepcopy(member.network) for member in members]


def _stacked(members: list[_Member]) -> dict[str, Tensor]:
    parameters, buffers = stack_module_state(members)
    return parameters | buffers


def _batched(template: nn.Module, state: dict[str, Tensor]) -> Callable[[Tensor], Tensor]:
    run = torch.vmap(
        lambda own, x: functional_call(template, own, (x,)), (0, None), randomness="different"
    )
    return lambda x: run(state, x)


@torch.enable_grad()
def _can_stack(member: _Member, x: Tensor) -> bool:
    """Try one pass in each mode. An operation that vmap would only loop over is a failure."""
    template = copy.deepcopy(member).train()
    outputs = _batched(template, _stacked([template, template]))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "There is a performance drop")
            outputs(x).sum().backward()
            template.eval()
            with torch.no_grad():
                outputs(x)
    except Exception:  # a true fault happens again when the members train apart
        return False
    return True
