"""What the built-in methods share: reading data, predicting, drawing members, and stored state."""

import abc
import copy
import math
import statistics
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from bsfnum._support.checks import as_count, as_level, as_positive
from bsfnum._support.predictions import softmax
from bsfnum._support.tensors import next_seed
from bsfnum.core import batch
from bsfnum.core.anatomy import classes_back, classes_last
from bsfnum.core.backbone import Backbone, Copier, Head, trainable, with_head
from bsfnum.core.base import BaseBayesianEnsemble
from bsfnum.core.batch import Inputs, InputsLike, TargetsLike
from bsfnum.core.columns import ATTRIBUTE, in_order
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.loading import Loader, inputs_of
from bsfnum.core.running import own_randomness
from bsfnum.methods import _survey
from bsfnum.methods._adapter import Adapter
from bsfnum.methods._classes import Class
from bsfnum.methods._folds import ranked
from bsfnum.methods._given import Given, read_given
from bsfnum.methods._training import History, Run

_TASKS = ("regression", "classification")
_COPIED_WEIGHTS = 1 << 16  # up to which sampled models share nothing
_KEPT_VALUES = 1 << 24  # up to which the inputs are converted once, and not at every epoch


class Method(BaseBayesianEnsemble):
    """A posterior method for a network that returns values or logits.

    `model` itself is never changed by fitting; copies of it are trained.
    """

    _default_steps: ClassVar[int] = 4000
    _default_lr: ClassVar[float] = 0.01
    _least_epochs: ClassVar[int] = 1
    _restarts: ClassVar[bool] = False  # whether the trainable weights start afresh
    _holds_out: ClassVar[bool] = False  # whether only unseen rows can tell it when to stop
    _settings: ClassVar[tuple[str, ...]] = ()  # attributes that are saved as they are

    def __init__(self, model: nn.Module, task: str | None, seed: int | None) -> None:
        super().__init__(model)
        if task not in (None, *_TASKS):
            raise ValueError(f"task must be one of {_TASKS}, not {task!r}")
        if not trainable(model):
            raise ValueError("model has no parameter that requires grad, so nothing can be learnt")
        self.task, self._named_task = task or "regression", task
        self._seed = self._stream = next_seed(seed)
        self._adapter, self._core = Adapter(), model

    @property
    def _regression(self) -> bool:
        return self.task == "regression"

    @property
    def classes_(self) -> list[Class] | None:
        """The label of each column of probabilities, unless the labels were their numbers."""
        return self._adapter.classes

    @abc.abstractmethod
    def _fit(self, run: Run) -> History:
        """Train the core, and fill `ensemble`."""

    @abc.abstractmethod
    def _predict(self, x: Inputs, n_samples: int) -> tuple[Tensor, Tensor]:
        """Give the scaled mean and variance, or the mean probabilities and their variance."""

    @abc.abstractmethod
    def _sample(self, n_models: int, copier: Copier) -> list[nn.Module]:
        """Draw cores. The global generators are seeded."""

    def _blank_core(self) -> nn.Module:
        """Give a copy of the core to train. It shares the frozen weights."""
        return Copier(share=True)(self._core, trainable(self._core))

    def _blank_member(self) -> nn.Module:
        """Give a module that can take the `state_dict` of an entry of `ensemble`."""
        return self._blank_core()

    def _default_epochs(self, rows: int, batches: int) -> int:
        return min(2000, max(20, math.ceil(self._default_steps / batches)))

    def _scales(self, epochs: int) -> bool:
        return epochs > 0

    def _head(self, steps: list[str], epochs: int) -> list[str]:
        """Give the steps after a frozen backbone, or none if the method needs the whole network."""
        return steps

    def fit(  # type: ignore[override]
        self,
        train_loader: InputsLike | Loader,
        val_loader: TargetsLike | Loader | None = None,
        *,
        y: TargetsLike | None = None,
        validation: tuple[InputsLike, TargetsLike] | None = None,
        classes: Sequence[Class] | None = None,
        epochs: int | None = None,
        lr: float | None = None,
        patience: int | None = None,
        batch_size: int | None = None,
        standardize: bool = True,
        holdout: bool = True,
    ) -> History:
        """Train afresh, as `fit(X, y)` or `fit(loader, val_loader)`. A failure keeps the last fit.

        Args:
            train_loader: Inputs as arrays or a DataFrame, or batches that end in their targets.
            val_loader: Batches to stop on. After arrays, this place holds `y`.
            y: A target for each row of the arrays: values, class numbers or class names.
            validation: An (X, y) pair to stop on, when fitting arrays.
            classes: The label in `y` that each output stands for.
            epochs: The most to run; by default enough for a few thousand steps, and at least 20.
            lr: Adam's peak rate; by default 0.01 (0.02 for a deep ensemble), and lower for
                networks of over 100,000 trainable weights.
            patience: Epochs without a better loss on unseen rows before training stops.
            batch_size: For arrays; by default 128, and fewer for images or long texts.
            standardize: Whether the columns of a table are standardised.
            holdout: Whether rows may be held out, when there are none for validation.

        Returns:
            Each epoch's `train_loss`, and `val_loss` if there are validation rows.
        """
        if epochs is not None:
            epochs = as_count(epochs, "epochs", self._least_epochs)
        with own_randomness(self._seed):
            arguments = train_loader, val_loader, y, validation, classes, batch_size
            given = read_given(self.model, self._named_task, *arguments, trained=epochs == 0)
            trial = copy.copy(self)
            seen, example, chosen = trial._adapt(given, epochs, standardize)
            values = sum(part[0].numel() for part in batch.tensors(example)) * seen.rows
            keep = chosen > 0 and (bool(trial._adapter.steps) or values <= _KEPT_VALUES)
            data, ranks = trial._adapter.served(given.train, self.model, keep), None
            if holdout and self._holds_out and chosen and given.validation is None:
                data, ranks = ranked(data, seen.rows, self._regression)
            if patience is None:  # a number of epochs that the user chose is run to its end
                whole = epochs is not None and given.validation is None
                patience = max(10, chosen if whole else chosen // 3)
            run = Run(
                data,
                given.validation and trial._adapter.served(given.validation, self.model, keep),
                chosen,
                as_count(patience, "patience"),
                as_positive(
                    _survey.default_lr(self._default_lr, trial._core) if lr is None else lr, "lr"
                ),
                seen.rows,
                seen.count,
                trial._adapter.features(example, self.model),
                ranks,
            )
        history = trial._fit(run)
        for member in trial.ensemble:
            member.eval().zero_grad()
        vars(self).update(vars(trial), is_fitted=True)
        return history

    def _adapt(
        self, given: Given, epochs: int | None, standardize: bool
    ) -> tuple[_survey.Survey, Inputs, int]:
        """Check the data, and set the adapter and the core. Also give two rows and the epochs."""
        example = _survey.two_rows(given.train, "train_loader")
        found = _survey.inspect(self.model, example)
        seen = _survey.survey(given.train, given.names, found, self._named_task)
        if given.validation is not None:
            _survey.survey(given.validation, given.validation_names, found, self.task)
        epochs = self._default_epochs(seen.rows, seen.count) if epochs is None else epochs
        steps = self._head(_survey.split(found, example), epochs)
        adapter, core = _survey.adapt(found, example, self._regression, steps)
        adapter.columns, adapter.classes = given.columns, given.classes
        width = max(2, classes_last(torch.empty(found.output.shape), adapter.class_axis).shape[-1])
        if given.classes and len(given.classes) != width:
            raise ValueError(
                f"the labels are {given.classes}, but the model has {width} classes; give it one "
                "output for each, or name them all with classes=[...]"
            )
        if self._scales(epochs):
            seen.columns = seen.columns if standardize else {}
            core = _survey.choose_units(adapter, core, found, seen, given.train, self._restarts)
        self._adapter, self._core, self._stream = adapter, core, self._seed
        return seen, example, epochs

    def headless(self, x: Inputs, epochs: int | None) -> tuple[Adapter, Self] | None:
        """Split off any frozen backbone. Give an adapter that runs it, and the head's method."""
        example = batch.take(x, [0, 0])
        found = _survey.inspect(self.model, example)
        steps = self._head(_survey.split(found, example), 1 if epochs is None else epochs)
        if not steps or len(found.output.shape) > 2:
            return None
        head = copy.copy(self)
        adapter, head.model = _survey.adapt(found, example, self._regression, steps)
        return adapter, head

    def holding(self, fitted: Self, split: Adapter | None, classes: list[Class] | None) -> Self:
        """Give a method for this one's model, with the fit of a copy or of its `headless` part."""
        whole = copy.copy(fitted)
        whole.model, whole._adapter = self.model, replace(fitted._adapter, classes=classes)
        for name in ("steps", "backbone", "columns") if split else ():
            setattr(whole._adapter, name, getattr(split, name))
        return whole

    def _require_fitted(self) -> None:
        if not self.is_fitted:
            raise RuntimeError(f"this {type(self).__name__} is not fitted; call fit or load first")

    @torch.no_grad()
    def predict(self, X: InputsLike, n_samples: int = 100) -> tuple[Tensor, Tensor]:
        """Give two tensors in the shape of the network's output. Calls repeat exactly.

        For regression they are the mean and the predictive variance, noise included. For
        classification they are the mean probabilities and their variance across the posterior.

        Args:
            X: Inputs of the kind that `fit` took, or a DataLoader of them.
            n_samples: The number of posterior draws, for a method that predicts by sampling.
        """
        self._require_fitted()
        n_samples, adapter = as_count(n_samples, "n_samples", minimum=2), self._adapter
        parts, start = [], 0
        with own_randomness():  # even an unshuffled loader draws from the global generator
            for inputs in inputs_of(X, self.model) if isinstance(X, DataLoader) else [X]:
                for x in batch.chunks(batch.as_tree(in_order(inputs, adapter.columns), self.model)):
                    batch.require_numbers(x, "X", range(start, start := start + batch.row_count(x)))
                    moments = self._predict(adapter.features(x, self.model), n_samples)
                    parts.append(torch.stack(moments).to(adapter.scale.dtype))
        if not parts:
            raise ValueError("X has no rows")
        mean, variance = classes_back(batch.joined(parts, axis=1), adapter.class_axis)
        return mean * adapter.scale + adapter.center, variance * adapter.scale.square()

    def interval(self, X: InputsLike, level: float = 0.95) -> tuple[Tensor, Tensor]:
        """Give (low, high) for the inputs `X`, each (rows, outputs). It is only for regression.

        The intervals are Gaussian, and hold a new target with the chance `level`.
        """
        if not self._regression:
            raise ValueError("interval is for task='regression'; for classes, see ConformalSets")
        z = statistics.NormalDist().inv_cdf((1 + as_level(level)) / 2)
        mean, variance = self.predict(X)
        return mean - z * variance.sqrt(), mean + z * variance.sqrt()

    def _moments(self, outputs: Tensor, noise: Tensor | float) -> tuple[Tensor, Tensor]:
        """Summarise stacked draws with their classes last, adding the noise for regression."""
        values = outputs if self._regression else softmax(outputs)
        mean = values.mean(dim=0)
        variance = (values - mean).square().mean(dim=0)
        return mean, variance + noise if self._regression else variance

    def _draw(self, count: int, seed: int | None, copier: Copier) -> tuple[list[nn.Module], ...]:
        """Give members' cores, and the whole members."""
        self._require_fitted()
        if seed is None:
            seed = self._stream = next_seed(self._stream)
        adapter = self._adapter
        with own_randomness(next_seed(seed)), torch.no_grad():
            drawn = (self._named(adapter.in_units(each)) for each in self._sample(count, copier))
            cores = [self._as_member(core).eval() for core in drawn]
        if (backbone := adapter.backbone) is None:
            return cores, cores
        networks = (self._named(copier(backbone.network)) for _ in cores)
        return cores, [
            with_head(n, adapter.steps, c).eval() for n, c in zip(networks, cores, strict=True)
        ]

    def _named(self, network: nn.Module) -> nn.Module:
        if self._adapter.columns:
            setattr(network, ATTRIBUTE, self._adapter.columns)
        return network

    def _as_member(self, core: nn.Module) -> nn.Module:
        return core

    def _joined(self, cores: list[nn.Module]) -> Ensemble:
        """Give an ensemble that predicts as these cores do, without repeating what they share."""
        return Ensemble(cores)

    def sample_models(self, n_models: int = 10, *, seed: int | None = None) -> list[nn.Module]:
        """Draw `n_models` deterministic modules in eval mode, which work in the data's own units.

        With no `seed`, each call continues a sequence that the method's own seed fixes. Models of
        over 65,536 weights share those that do not vary, frozen; deep-copy one before changing it.
        """
        share = sum(weight.numel() for weight in self.model.parameters()) > _COPIED_WEIGHTS
        return self._draw(as_count(n_models, "n_models"), seed, Copier(share))[1]

    def assemble(self, n_members: int, *, seed: int | None = None) -> Ensemble:
        """Give the ensemble of `Ensemble.from_posterior`."""
        cores, members = self._draw(n_members, seed, Copier(share=True))
        heads, backbone = self._joined(cores), None
        if steps := self._adapter.steps:
            backbone = Backbone(batch.unwrapped(members[0]), steps[0])
        plain = backbone is None and heads.draws is None and heads.heads is None
        ensemble = heads if plain else Ensemble(members).split(backbone, heads)
        ensemble.class_axes = [] if self._regression else [self._adapter.class_axis]
        ensemble.task = self.task
        return ensemble

    def _state_names(self) -> tuple[str, ...]:
        return "_seed", "_stream", *self._settings

    def _get_ensemble_state(self) -> dict[str, Any]:
        backbone = self._adapter.backbone
        return {
            **{name.lstrip("_"): getattr(self, name) for name in ("task", *self._state_names())},
            **self._adapter.state(),
            "members": [self._weights(member) for member in self.ensemble],
            "backbone": None if backbone is None else self._weights(backbone.network),
        }

    def _set_ensemble_state(self, state: dict[str, Any]) -> None:
        if self._named_task not in (None, state["task"]):
            raise ValueError(f"it is for task={state['task']!r}")
        self.task = state["task"]
        self._named_task = self._named_task if self._regression else self.task
        for name in self._state_names():
            setattr(self, name, state[name.lstrip("_")])
        stored = {each.name: state[each.name] for each in fields(Adapter) if each.name in state}
        self._adapter = adapter = Adapter(**stored)
        adapter.regression = self._regression
        weight = next(self.model.parameters())
        adapter.center, adapter.scale = adapter.center.to(weight), adapter.scale.to(weight)
        adapter.units = {name: pair.cpu() for name, pair in adapter.units.items()}
        self._core = self.model
        if adapter.steps or len(trainable(self.model)) < len([*self.model.parameters()]):
            self._core = copy.deepcopy(self.model).eval()
        if adapter.steps:
            self._core.load_state_dict(state["backbone"])
            adapter.backbone = Backbone(self._core, adapter.steps[0])
            self._core = copy.deepcopy(Head.of(self._core, adapter.steps)).requires_grad_()
        with own_randomness():
            self.ensemble = [self._blank_member().eval() for _ in state["members"]]
        for member, weights in zip(self.ensemble, state["members"], strict=True):
            member.load_state_dict(weights)
