"""What the built-in methods share: checks, target scaling, seeds and stored state."""

import abc
import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from bsfnum._inputs import as_count, as_positive, next_seed
from bsfnum.core.base import BaseBayesianEnsemble
from bsfnum.core.ensemble import over_batches
from bsfnum.core.running import as_input, as_output, evaluating, own_randomness
from bsfnum.methods._data import Batches
from bsfnum.methods._training import History, Run

_TASKS = ("regression", "classification")
_BOUNDED = ("Abs", "Clamp", "Elu", "Exp", "Hard", "Pow", "Relu", "Sigmoid", "Soft", "Tanh")
_PREDICTION_ROWS = 1024


class Rescale(nn.Module):
    """Returns scaled regression outputs to the targets' units."""

    center: Tensor
    scale: Tensor

    def __init__(self, center: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("center", center.clone())
        self.register_buffer("scale", scale.clone())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.center


@contextmanager
def inputs_to(layer: nn.Module) -> Iterator[list[Tensor]]:
    """Collect what a layer is called on."""
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        yield seen


@torch.no_grad()
def find_last_layer(model: nn.Module, x: Tensor) -> str | None:
    """Name the `Linear` layer, if any, that gives the model's output and shares no weights."""
    calls: list[tuple[str, Tensor, Tensor]] = []
    layers = {module: name for name, module in model.named_modules() if type(module) is nn.Linear}
    handles = [
        layer.register_forward_hook(lambda m, _, out: calls.append((layers[m], out, out._version)))
        for layer in layers
    ]
    try:
        with evaluating(model):
            output = as_output(model(x.clone()), len(x))
    finally:
        for handle in handles:
            handle.remove()
    if not calls:
        return None
    name, last, version = calls[-1]
    weight = model.get_submodule(name).weight
    uses = sum(p is weight for _, p in model.named_parameters(remove_duplicate=False))
    untouched = last.data_ptr() == output.data_ptr() and last._version == version
    alone = uses == 1 and [call[0] for call in calls].count(name) == 1
    return name if untouched and alone and last.shape == output.shape else None


@torch.enable_grad()
def _is_bounded(model: nn.Module, x: Tensor) -> bool:
    """Tell whether the output comes from a function of limited range, such as a sigmoid."""
    with evaluating(model):
        step = as_output(model(x.clone()), len(x)).grad_fn
    while step is not None and not step.name().replace("Expand", "").startswith(_BOUNDED):
        sources = [source for source, _ in step.next_functions if source is not None]
        step = sources[0] if len(sources) == 1 else None  # weights make a second source
    return step is not None


class Method(BaseBayesianEnsemble):
    """A posterior method for a network that returns (rows, outputs): values, or logits.

    `model` itself is never changed by fitting; copies of it are trained.
    """

    _default_steps: ClassVar[int] = 4000
    _default_lr: ClassVar[float] = 0.01
    _least_epochs: ClassVar[int] = 1
    _settings: ClassVar[tuple[str, ...]] = ()  # attributes that are saved as they are

    def __init__(self, model: nn.Module, task: str, seed: int | None) -> None:
        super().__init__(model)
        if task not in _TASKS:
            raise ValueError(f"task must be one of {_TASKS}, not {task!r}")
        if not any(parameter.requires_grad for parameter in model.parameters()):
            raise ValueError("model has no parameter that requires grad, so nothing can be learnt")
        self.task = task
        self._seed = self._stream = next_seed(seed)
        self._center = self._scale = torch.empty(0)
        self._last: str | None = None

    @property
    def _regression(self) -> bool:
        return self.task == "regression"

    @abc.abstractmethod
    def _fit(self, run: Run) -> History:
        """Train in scaled units, and fill `ensemble`."""

    @abc.abstractmethod
    def _predict(self, x: Tensor, n_samples: int) -> tuple[Tensor, Tensor]:
        """Give the scaled mean and variance, or the mean probabilities and their variance."""

    @abc.abstractmethod
    def _sample(self, n_models: int) -> list[nn.Module]:
        """Give independent networks in scaled units. The global generators are seeded."""

    @abc.abstractmethod
    def _blank_member(self) -> nn.Module:
        """Give a module that can take the `state_dict` of an entry of `ensemble`."""

    def _default_epochs(self, data: Batches) -> int:
        return min(2000, max(20, math.ceil(self._default_steps / data.count)))

    def _scales_targets(self, epochs: int) -> bool:
        return self._regression

    def fit(  # type: ignore[override]
        self,
        train_loader: Any,
        val_loader: Any = None,
        *,
        epochs: int | None = None,
        lr: float | None = None,
        patience: int | None = None,
    ) -> History:
        """Train afresh on (inputs, targets) batches. If it fails, an earlier fit is kept.

        Args:
            val_loader: Enables early stopping, and the best epoch's weights are kept.
            epochs: By default, enough for a few thousand steps, and at least 20.
            lr: Adam's peak learning rate; by default 0.01, or 0.02 for a deep ensemble.
            patience: Epochs without a better validation loss; by default a third of `epochs`.

        Returns:
            Each epoch's `train_loss`, and `val_loss` if there is a validation loader.
        """
        lr = self._default_lr if lr is None else as_positive(lr, "lr")
        if epochs is not None:
            epochs = as_count(epochs, "epochs", self._least_epochs)
        with own_randomness(self._seed):
            data = Batches(train_loader, "train_loader", self.model, self._regression)
            epochs = self._default_epochs(data) if epochs is None else epochs
            validation, last = None, find_last_layer(self.model, data.example)
            # A bounded output could not reach standardised targets.
            if self._scales_targets(epochs) and (
                last is not None or not _is_bounded(self.model, data.example)
            ):
                data = data.standardised()
            if val_loader is not None:
                validation = Batches(val_loader, "val_loader", self.model, self._regression)
                validation = validation.scaled(data.center, data.scale)
        patience = max(10, epochs // 3) if patience is None else as_count(patience, "patience")
        trial = copy.copy(self)
        trial._center, trial._scale, trial._stream = data.center, data.scale, self._seed
        trial._last = last
        history = trial._fit(Run(data, validation, epochs, patience, lr))
        for member in trial.ensemble:
            member.eval().zero_grad()
        vars(self).update(vars(trial), is_fitted=True)
        return history

    def _error(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Give the mean squared error, or the mean cross-entropy."""
        outputs = as_output(outputs, len(y))
        return mse_loss(outputs, y) if self._regression else cross_entropy(outputs, y)

    def _require_fitted(self) -> None:
        if not self.is_fitted:
            raise RuntimeError(f"this {type(self).__name__} is not fitted; call fit or load first")

    @torch.no_grad()
    def predict(self, X: Any, n_samples: int = 100) -> tuple[Tensor, Tensor]:
        """Give two (rows, outputs) tensors, for an array or a DataLoader. Calls repeat exactly.

        For regression they are the mean and the predictive variance, noise included. For
        classification they are the mean probabilities and their variance across the posterior.
        """
        self._require_fitted()
        n_samples = as_count(n_samples, "n_samples", minimum=2)

        def moments(batch: Any) -> Tensor:
            parts = as_input(batch, self.ensemble[0]).split(_PREDICTION_ROWS)
            return torch.cat([torch.stack(self._predict(x, n_samples)) for x in parts], dim=1)

        mean, variance = over_batches(moments, X, axis=1).to(self._scale.dtype)
        return mean * self._scale + self._center, variance * self._scale.square()

    def _moments(self, outputs: Tensor, noise: Tensor | float) -> tuple[Tensor, Tensor]:
        """Summarise (samples, rows, outputs) draws, adding the noise variance for regression."""
        values = outputs if self._regression else outputs.softmax(dim=-1)
        variance = values.var(dim=0, correction=0)
        return values.mean(dim=0), variance + noise if self._regression else variance

    def sample_models(self, n_models: int = 10, *, seed: int | None = None) -> list[nn.Module]:
        """Draw independent modules in eval mode, which predict in the targets' units.

        With no seed, each call continues a sequence that the method's own seed fixes.
        """
        self._require_fitted()
        n_models = as_count(n_models, "n_models")
        if seed is None:
            seed = self._stream = next_seed(self._stream)
        with own_randomness(next_seed(seed)), torch.no_grad():
            return [self._in_target_units(model).eval() for model in self._sample(n_models)]

    def _in_target_units(self, model: nn.Module) -> nn.Module:
        if not self._center.any() and (self._scale == 1).all():
            return model
        same = self._last is not None and type(model) is type(self.model)
        last = model.get_submodule(self._last or "") if same else None
        if not isinstance(last, nn.Linear) or last.bias is None:
            return nn.Sequential(model, Rescale(self._center, self._scale))
        last.weight.mul_(self._scale[:, None])
        last.bias.mul_(self._scale).add_(self._center)
        return model

    def _state_names(self) -> tuple[str, ...]:
        return "_seed", "_stream", "_center", "_scale", "_last", *self._settings

    def _get_ensemble_state(self) -> dict[str, Any]:
        members = [member.state_dict() for member in self.ensemble]
        names = ("task", *self._state_names())
        return {name.lstrip("_"): getattr(self, name) for name in names} | {"members": members}

    def _set_ensemble_state(self, state: dict[str, Any]) -> None:
        if state["task"] != self.task:
            raise ValueError(f"it is for task={state['task']!r}")
        for name in self._state_names():
            setattr(self, name, state[name.lstrip("_")])
        weight = next(self.model.parameters())
        self._center, self._scale = self._center.to(weight), self._scale.to(weight)
        with own_randomness():
            self.ensemble = [self._blank_member().eval() for _ in state["members"]]
        for member, weights in zip(self.ensemble, state["members"], strict=True):
            member.load_state_dict(weights)
