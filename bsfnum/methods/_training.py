"""The one training loop, and the gradient learner that most methods give it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from tqdm import tqdm

from bsfnum.methods._data import Batches

History = dict[str, list[float]]
_WARM_UP = 0.02  # of the training


@dataclass(frozen=True)
class Run:
    """What one call of `fit` asked for."""

    train: Batches
    validation: Batches | None
    epochs: int
    patience: int
    lr: float


class Learner(Protocol):
    """One model, or several at once. For several, losses and tensors lead with a members axis."""

    def step(self, x: Tensor, y: Tensor, progress: float) -> Tensor:
        """Learn from a batch, `progress` of the way through training, and give its mean loss."""

    def score(self, x: Tensor, y: Tensor) -> Tensor:
        """Give a validation batch's mean loss."""

    def tensors(self) -> Iterable[Tensor]:
        """Give everything that is learnt, to be copied and restored in place."""


def train(
    learner: Learner, run: Run, label: str, after_epoch: Callable[[int], None] | None = None
) -> History:
    """Train until no member's validation loss has improved lately, and keep each one's best."""
    history: History = {"train_loss": []} | ({"val_loss": []} if run.validation else {})
    best: Tensor | None = None
    kept: list[Tensor] = []
    last_gain, steps = 0, run.epochs * run.train.count
    with tqdm(range(run.epochs), desc=label, unit="epoch", leave=False, disable=None) as bar:
        for epoch in bar:
            losses = (
                (learner.step(x, y, min(1, (epoch * run.train.count + k + 0.5) / steps)), len(x))
                for k, (x, y) in enumerate(run.train)
            )
            history["train_loss"].append(_mean(losses, "training", epoch).mean().item())
            if after_epoch is not None:
                after_epoch(epoch)
            if run.validation is not None:
                with torch.no_grad():
                    scores = ((learner.score(x, y), len(x)) for x, y in run.validation)
                    score = _mean(scores, "validation", epoch)
                    if best is None:
                        best, kept = score, [tensor.clone() for tensor in learner.tensors()]
                    elif (better := score < best).any():
                        best, last_gain = torch.minimum(best, score), epoch
                        for old, new in zip(kept, learner.tensors(), strict=True):
                            old[better] = new[better]
                history["val_loss"].append(score.mean().item())
            bar.set_postfix({name: values[-1] for name, values in history.items()}, refresh=False)
            if best is not None and epoch - last_gain >= run.patience:
                break
    with torch.no_grad():
        for old, new in zip(kept, learner.tensors(), strict=False):
            new.copy_(old)
    return history


def _mean(losses: Iterable[tuple[Tensor, int]], kind: str, epoch: int) -> Tensor:
    pairs = list(losses)
    if not pairs:
        raise ValueError(f"the {kind} loader ran dry; it must give its batches again each epoch")
    mean = torch.stack([loss * rows for loss, rows in pairs]).sum(dim=0) / sum(n for _, n in pairs)
    if not mean.isfinite().all():
        raise RuntimeError(
            f"the {kind} loss stopped being finite in epoch {epoch + 1}; standardise the inputs "
            "or lower lr"
        )
    return mean


class Descent:
    """Adam with a short warm-up and cosine decay, on `loss(x, y, progress)` for each member."""

    def __init__(
        self,
        module: nn.Module,
        loss: Callable[[Tensor, Tensor, float], Tensor],
        score: Callable[[Tensor, Tensor], Tensor],
        lr: float,
        tensors: list[Tensor] | None = None,
    ) -> None:
        """`tensors` stands in for the module's own parameters and buffers, if given."""
        self.module, self.loss, self._score, self.lr = module, loss, score, lr
        self._tensors = [*module.parameters(), *module.buffers()] if tensors is None else tensors
        trained = [tensor for tensor in self._tensors if tensor.requires_grad]
        self.optimiser = torch.optim.Adam(trained, lr, fused=True)
        # A norm layer that the user has frozen and put in eval mode keeps its statistics.
        norms = (m for m in module.modules() if isinstance(m, _NormBase) and m.affine)
        self._frozen = [m for m in norms if not (m.training or m.weight.requires_grad)]
        self._enter_training()

    def _enter_training(self) -> None:
        self.module.train()
        for norm in self._frozen:
            norm.eval()

    @torch.enable_grad()
    def step(self, x: Tensor, y: Tensor, progress: float) -> Tensor:
        if not self.module.training:
            self._enter_training()
        rate = min(1, progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2
        self.optimiser.param_groups[0]["lr"] = self.lr * rate
        self.optimiser.zero_grad()
        loss = self.loss(x, y, progress)
        loss.sum().backward()
        self.optimiser.step()
        return loss.detach()

    def score(self, x: Tensor, y: Tensor) -> Tensor:
        if self.module.training:
            self.module.eval()
        return self._score(x, y)

    def tensors(self) -> list[Tensor]:
        return self._tensors
