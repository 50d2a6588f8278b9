"""The one training loop, and the gradient learner that most methods give it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from tqdm import tqdm

from bsfnum.core.batch import Inputs
from bsfnum.methods._data import Batch, Batches

History = dict[str, list[float]]
_WARM_UP = 0.02  # of the training
_SPACING = 1.1  # the ratio between the epochs at which held-out rows are scored
TOLERANCE = 0.04  # a later epoch is preferred unless its held-out error is so much worse


@dataclass(frozen=True)
class Run:
    """What one call of `fit` asked for.

    Attributes:
        rows, count: The rows and the batches in one epoch.
        ranks: A random rank for each position, if rows may be held out.
    """

    train: Batches
    validation: Batches | None
    epochs: int
    patience: int
    lr: float
    rows: int
    count: int
    example: Inputs
    ranks: Tensor | None


class Learner(Protocol):
    """One model, or several at once. For several, losses and tensors lead with a members axis."""

    def step(self, each: Batch, progress: float) -> Tensor:
        """Learn from a batch, `progress` of the way through training, and give its mean loss."""

    def score(self, each: Batch) -> Tensor:
        """Give the mean loss of a batch that is not learnt from."""

    def tensors(self) -> Iterable[Tensor]:
        """Give everything that is learnt, to be copied and restored in place."""


class _Best:
    """Each member's best state so far, and the last epoch at which any was replaced."""

    def __init__(self, learner: Learner, tolerance: float) -> None:
        self.learner, self.tolerance, self.epoch = learner, tolerance, 0
        self.least: Tensor | None = None
        self.kept: list[Tensor] = []

    @torch.no_grad()
    def judge(self, data: Batches, epoch: int) -> Tensor:
        score = _mean(((self.learner.score(b), len(b.rows)) for b in data), "validation", epoch)
        if self.least is None:
            self.least, self.kept = score, [tensor.clone() for tensor in self.learner.tensors()]
        elif (better := score < self.least * (1 + self.tolerance)).any():
            self.least, self.epoch = torch.minimum(self.least, score), epoch
            for old, new in zip(self.kept, self.learner.tensors(), strict=True):
                old[better] = new[better]
        return score

    @torch.no_grad()
    def restore(self) -> None:
        for old, new in zip(self.kept, self.learner.tensors(), strict=False):
            new.copy_(old)


def train(
    learner: Learner,
    run: Run,
    label: str,
    after_epoch: Callable[[int], None] | None = None,
    held_out: Batches | None = None,
) -> History:
    """Train until no member's loss on unseen rows has improved lately, and keep each one's best.

    Those are the validation rows, scored at every epoch, or else `held_out`.
    """
    history: History = {"train_loss": []} | ({"val_loss": []} if run.validation else {})
    best, due = _Best(learner, 0 if run.validation else TOLERANCE), 1
    steps = run.epochs * run.count
    with tqdm(range(run.epochs), desc=label, unit="epoch", leave=False, disable=None) as bar:
        for epoch in bar:
            losses = (
                (learner.step(each, min(1, (epoch * run.count + k + 0.5) / steps)), len(each.rows))
                for k, each in enumerate(run.train)
            )
            history["train_loss"].append(_mean(losses, "training", epoch).mean().item())
            if after_epoch is not None:
                after_epoch(epoch)
            bar.set_postfix({k: v[-1] for k, v in history.items() if v}, refresh=False)
            if run.validation is not None:
                history["val_loss"].append(best.judge(run.validation, epoch).mean().item())
            elif held_out is not None and epoch + 1 >= due:
                best.judge(held_out, epoch)
                due = min(run.epochs, math.ceil(_SPACING * (epoch + 1)))
            else:
                continue
            if epoch - best.epoch >= run.patience:
                break
    best.restore()
    return history


def _mean(losses: Iterable[tuple[Tensor, int]], kind: str, epoch: int) -> Tensor:
    pairs = list(losses)
    if not pairs:
        raise ValueError(f"the {kind} loader ran dry; it must give its batches again each epoch")
    mean = torch.stack([loss * rows for loss, rows in pairs]).sum(dim=0) / sum(n for _, n in pairs)
    if not mean.isfinite().all():
        raise RuntimeError(f"the {kind} loss stopped being finite in epoch {epoch + 1}; lower lr")
    return mean


def live_norms(module: nn.Module) -> list[_NormBase]:
    """List the norm layers that follow the data: all but those frozen and put in eval mode."""
    norms = (each for each in module.modules() if isinstance(each, _NormBase))
    return [m for m in norms if m.training or not m.affine or m.weight.requires_grad]


class Descent:
    """Adam with a short warm-up and cosine decay, on `loss(batch, progress)` for each member."""

    def __init__(
        self,
        module: nn.Module,
        loss: Callable[[Batch, float], Tensor],
        score: Callable[[Batch], Tensor],
        run: Run,
        prior_precision: float = 0.0,
        tensors: list[Tensor] | None = None,
    ) -> None:
        """`tensors` stands in for the module's own trainable weights and buffers, if given."""
        self.module, self.loss, self._score, self.run = module, loss, score, run
        if tensors is None:
            tensors = [*(p for p in module.parameters() if p.requires_grad), *module.buffers()]
        self._tensors = tensors
        trained = [tensor for tensor in tensors if tensor.requires_grad]
        self.optimiser = torch.optim.Adam(trained, run.lr, fused=True)
        self.set_prior(prior_precision)
        self._live, self._mode = live_norms(module), ""

    def set_prior(self, precision: float) -> None:
        """A Gaussian prior on each weight is weight decay, on a loss that is a mean over rows."""
        self.optimiser.param_groups[0]["weight_decay"] = precision / self.run.rows

    def _enter(self, mode: str) -> None:
        if mode != self._mode:
            self._mode = mode
            self.module.train(mode != "eval")
            for norm in self.module.modules():
                if isinstance(norm, _NormBase):  # one row has no statistics of its own
                    norm.training = mode == "train" and norm in self._live

    @torch.enable_grad()
    def step(self, each: Batch, progress: float) -> Tensor:
        self._enter("train" if len(each.rows) > 1 else "one row")
        rate = min(1, progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2
        self.optimiser.param_groups[0]["lr"] = self.run.lr * rate
        self.optimiser.zero_grad()
        loss = self.loss(each, progress)
        loss.sum().backward()
        self.optimiser.step()
        return loss.detach()

    def score(self, each: Batch) -> Tensor:
        self._enter("eval")
        return self._score(each)

    def tensors(self) -> list[Tensor]:
        return self._tensors
