"""Train copies of a network that each leave out a fold of the rows, and stop on those."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bsfnum._support.predictions import gaussian_nll
from bsfnum.core import batch
from bsfnum.core.backbone import Copier, trainable
from bsfnum.core.batch import Inputs
from bsfnum.core.running import evaluating
from bsfnum.methods._adapter import Adapter
from bsfnum.methods._data import Batch, Batches
from bsfnum.methods._training import Descent, History, Run, train

_FEWEST_HELD = {True: 10, False: 100}  # rows, for regression and for classification
Losses = Callable[[Tensor, Tensor], Tensor]  # (members, rows, ...) and targets to (members, rows)

_FOLDS = 5
_CHEAP = 20_000  # weights and rows, up to which several copies train nearly as fast as one
_PLENTY = 1000  # held-out rows


@dataclass(frozen=True)
class Folds:
    """Member k leaves out the positions whose fold is `own[k]`."""

    of: Tensor
    own: Tensor

    def held(self, rows: Tensor) -> Tensor:
        """Give a (members, rows) mask. A stream may be longer than it was at first."""
        return self.of[rows % len(self.of)] == self.own[:, None]

    def rows(self, data: Batches) -> Batches:
        chosen = torch.isin(self.of, self.own)
        return data if chosen.all() else data.only(chosen)


def _state(member: nn.Module) -> dict[str, Tensor]:
    return {**trainable(member), **dict(member.named_buffers())}


def _stacked(members: Sequence[nn.Module]) -> dict[str, Tensor]:
    states = [_state(member) for member in members]
    return {
        name: torch.stack([s[name].detach() for s in states]).requires_grad_(first.requires_grad)
        for name, first in states[0].items()
    }


def _batched(template: nn.Module, state: dict[str, Tensor]) -> Callable[[Inputs], Tensor]:
    return lambda x: torch.vmap(
        lambda own: batch.run_with(template, own, x), randomness="different"
    )(state)


@torch.enable_grad()
def can_stack(member: nn.Module, x: Inputs) -> bool:
    """Try one pass in each mode. An operation that vmap would only loop over is a failure."""
    template = Copier(share=True)(member).train()
    outputs = _batched(template, _stacked([member, member]))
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


def train_copies(
    members: Sequence[nn.Module],
    losses: Losses,
    errors: Losses,
    run: Run,
    prior_precision: float,
    label: str,
    folds: Folds | None = None,
    pooled: bool = False,
) -> History:
    """Train one member, or several under vmap. With `pooled` they stop at the same epoch."""
    template, state = members[0], _stacked(members) if len(members) > 1 else {}
    many = _batched(template, state)

    def outputs(x: Inputs) -> Tensor:
        return many(x) if len(members) > 1 else batch.run(template, x)[None]

    def loss(each: Batch, progress: float) -> Tensor:
        values = losses(outputs(each.x), each.y)
        if folds is not None:
            values = values * ~folds.held(each.rows).to(values.device)
        return values.mean(dim=1).squeeze(0)

    def score(each: Batch) -> Tensor:
        values = errors(outputs(each.x), each.y)
        if folds is not None:
            values = values * folds.held(each.rows).to(values.device)
        return values.mean() if pooled else values.mean(dim=1).squeeze(0)

    tensors = [*state.values()] if len(members) > 1 else None
    learner = Descent(template, loss, score, run, prior_precision, tensors)
    history = train(learner, run, label, held_out=folds.rows(run.train) if folds else None)
    with torch.no_grad():
        for number, member in enumerate(members if tensors else ()):
            for name, tensor in _state(member).items():
                tensor.copy_(state[name][number])
    return history


@dataclass
class Unseen:
    """Rows that some network was not trained on, and which network to ask for each."""

    data: Batches
    networks: Sequence[nn.Module]
    folds: Folds | None = None

    def pick(self, values: Tensor, rows: Tensor) -> Tensor:
        """Give each row's entry of (networks, rows, ...) values."""
        if self.folds is None:
            return values[0]
        return values[self.folds.held(rows).byte().argmax(dim=0), torch.arange(len(rows))]

    @torch.no_grad()
    def noise(self, spread: Callable[[Inputs], Tensor]) -> Tensor:
        """Give each output's noise variance, beside a posterior whose variance is `spread(x)`."""
        errors, spreads = [], []
        with evaluating(nn.ModuleList(self.networks)):
            for x, y, rows in self.data:
                outputs = torch.stack([batch.run(network, x) for network in self.networks])
                errors.append(self.pick(outputs, rows) - y)
                spreads.append(spread(x))
        error = torch.cat(errors)
        unit = error.square().mean(dim=0).clamp(min=1e-30)
        return unit * noise_factor(error, unit, torch.cat(spreads).to(error), highest=0.3)


def noise_factor(errors: Tensor, noise: Tensor, spread: Tensor, highest: float = 3) -> Tensor:
    """Find each output's factor on the noise that gives the errors their highest likelihood."""
    factors = torch.logspace(-1, highest, 161).to(errors)
    totals = torch.stack(
        [gaussian_nll(errors, (factor * noise + spread).sqrt()).sum(dim=0) for factor in factors]
    )
    return factors[(totals + factors.log().abs()[:, None] / 4).argmin(dim=0)]  # one, if few rows


def train_one(
    network: nn.Module, adapter: Adapter, run: Run, prior_precision: float, label: str
) -> tuple[History, Unseen]:
    """Train a network in place, and stop on the validation rows or on held-out ones.

    A small network learns from every row, beside five copies that cross-validate it. A large one
    leaves some rows out itself.
    """
    members, folds = [network], None
    if run.ranks is not None and run.epochs:
        weights = sum(each.numel() for each in trainable(network).values())
        if max(weights, run.rows) <= _CHEAP and can_stack(network, run.example):
            members = [*(copy.deepcopy(network) for _ in range(_FOLDS)), network]
        count = _FOLDS if len(members) > 1 else max(2 * _FOLDS, run.rows // _PLENTY)
        folds = Folds(run.ranks % count, torch.arange(len(members), device="cpu"))

    def measured(measure: Losses) -> Losses:
        return lambda outputs, y: measure(adapter.stacked(outputs), y)

    errors = measured(adapter.losses if folds is None else adapter.errors)
    history = train_copies(
        members, measured(adapter.losses), errors, run, prior_precision, label, folds, pooled=True
    )
    data = run.validation or (run.train if folds is None else folds.rows(run.train))
    return history, Unseen(data, members, folds)


def ranked(data: Batches, rows: int, regression: bool) -> tuple[Batches, Tensor | None]:
    """Give each position a random rank, if there are enough rows to hold some out."""
    if rows < _FEWEST_HELD[regression]:
        return data, None
    # A stream that shuffles itself has no positions until one pass of it is kept.
    steady = data if data.order or data.repeats() else data.listed()
    if steady is None:
        return data, None
    return steady, torch.randperm(steady.size or rows, device="cpu")
