"""A committee of models that predict together."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, cast

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from bsfnum._inputs import as_count, next_seed, require_type
from bsfnum._predictions import require_classes
from bsfnum.bezier.evaluation import evaluate
from bsfnum.bezier.model import BezierModel, is_plain
from bsfnum.bezier.space import BezierSpace
from bsfnum.core.running import as_input, as_output, evaluating, inputs_of, own_randomness
from bsfnum.core.stochastic import Draws


class Posterior(Protocol):
    """Anything that can draw models."""

    def sample_models(self, n_models: int) -> Sequence[nn.Module]: ...


class Ensemble(nn.Module):
    """Bézier models or networks with outputs of one shape. They are shared, not copied.

    Members run in eval mode, and predicting leaves their flags, their buffers and torch's global
    generators as they were. Gradients flow unless the caller turns them off.

    Inputs are rows along the first axis: a tensor, array, list, DataFrame or `Points`, or a
    DataLoader of those or of (inputs, targets). They are moved to each member's device and dtype.
    """

    def __init__(self, models: Iterable[nn.Module]) -> None:
        super().__init__()
        if isinstance(models, nn.Sequential) or not isinstance(models, Iterable):
            raise TypeError(
                f"models must be a list of models, not {type(models).__name__}; after "
                "cross_validate pass its .models, and for one network use from_stochastic"
            )
        self.models = nn.ModuleList(_checked(list(models)))
        self.draws: Draws | None = None
        self._source: tuple[Posterior, dict[str, Any], int] | None = None

    @classmethod
    def from_models(cls, models: Iterable[nn.Module]) -> "Ensemble":
        """Combine trained models, as a deep ensemble does."""
        return cls(models)

    @classmethod
    def from_stochastic(
        cls, model: nn.Module, num_samples: int = 30, mode: str = "auto", seed: int | None = None
    ) -> "Ensemble":
        """Make members from one network's "dropout" masks, "bayesian" weights, or "both".

        "auto" uses whichever it has. A member is one draw, shared by all rows and kept until
        `resample`. Later training of the network reaches the ensemble.
        """
        require_type(model, nn.Module, "model")
        ensemble = cls([model])
        ensemble.draws = Draws(model, num_samples, mode, seed)
        return ensemble

    @classmethod
    def from_posterior(
        cls, source: Posterior, n_members: int = 10, *, seed: int | None = None, **options: Any
    ) -> "Ensemble":
        """Take members from `source.sample_models(n_members, **options)`.

        The call sees global generators seeded from `seed`, which are restored afterwards, and is
        given `seed` too if it takes one.
        """
        if not callable(getattr(source, "sample_models", None)):
            raise TypeError(f"source must have sample_models, which {type(source).__name__} lacks")
        takes_seed = "seed" in inspect.signature(source.sample_models).parameters
        passed = options | {"seed": seed} if takes_seed else options
        seed = next_seed(seed)
        with own_randomness(seed):
            models = list(source.sample_models(as_count(n_members, "n_members"), **passed))
        if len(models) != n_members:
            raise ValueError(f"source gave {len(models)} models when asked for {n_members}")
        ensemble = cls(models)
        ensemble._source = source, options, seed
        return ensemble

    def resample(self, seed: int | None = None) -> "Ensemble":
        """Draw new members in place. With no seed they follow from the present ones."""
        if self.draws is not None:
            self.draws.resample(seed)
        elif self._source is not None:
            source, options, last = self._source
            seed = last if seed is None else seed
            fresh = self.from_posterior(source, self.num_members, seed=seed, **options)
            if (weight := next(self.parameters(), None)) is not None:
                fresh.to(weight)
            self.models, self._source = fresh.models, fresh._source
        else:
            raise RuntimeError(
                "only an ensemble from from_stochastic or from_posterior can resample"
            )
        return self

    @property
    def num_members(self) -> int:
        return len(self.models if self.draws is None else self.draws.seeds)

    @property
    def shared_masks(self) -> bool:
        """False if the network is known to draw noise that rows cannot share, as attention does."""
        return self.draws is None or self.draws.shared

    @property
    def is_bezier(self) -> bool:
        """Whether the members are plain Bézier models, which have `space` and `coefficients`."""
        return all(map(is_plain, self.models))

    def _bezier_models(self) -> list[BezierModel]:
        if not self.is_bezier:
            raise TypeError("this needs an Ensemble whose members are all plain BezierModel")
        return cast(list[BezierModel], list(self.models))

    @property
    def space(self) -> BezierSpace:
        return self._bezier_models()[0].space

    @property
    def coefficients(self) -> Tensor:
        """The members' current control points, (members, controls, outputs)."""
        return torch.stack([model.coefficients for model in self._bezier_models()])

    def _predict(self, x: Any) -> Tensor:
        if self.is_bezier:
            return evaluate(self.space, self.coefficients, x)
        with evaluating(self.models):
            if self.draws is not None:
                return self.draws.predict(self.models[0], as_input(x, self.models[0]))
            outputs = []
            for model in self.models:
                if isinstance(model, BezierModel):
                    outputs.append(model(x))
                else:
                    rows = as_input(x, model)
                    outputs.append(
                        as_output(model(rows.clone()), len(rows))
                    )  # it may work in place
        for number, output in enumerate(outputs):
            if output.shape != outputs[0].shape:
                raise ValueError(
                    f"member {number} returned shape {tuple(output.shape)}, but member 0 returned "
                    f"{tuple(outputs[0].shape)}; members need the same outputs"
                )
        return torch.stack([output.to(outputs[0].device) for output in outputs])

    def predict_members(self, x: Any) -> Tensor:
        """Give every member's raw outputs, (members, rows, outputs)."""
        return over_batches(self._predict, x, axis=1)

    members = predict_members

    def forward(self, x: Any) -> Tensor:
        """Give the mean of the raw outputs, (rows, outputs)."""
        if self.is_bezier:
            mean = self.coefficients.mean(dim=0, keepdim=True)
            return over_batches(lambda rows: evaluate(self.space, mean, rows).squeeze(0), x, axis=0)
        return over_batches(lambda rows: self._predict(rows).mean(dim=0), x, axis=0)

    def predict_proba(self, x: Any) -> Tensor:
        """Give the mean of the members' softmaxes, (rows, classes). Members must return logits."""

        def probabilities(rows: Any) -> Tensor:
            logits = self._predict(rows)
            require_classes(logits, "the members' logits", members=True)
            return logits.softmax(dim=-1).mean(dim=0)

        return over_batches(probabilities, x, axis=0)


def over_batches(function: Callable[[Any], Tensor], x: Any, axis: int) -> Tensor:
    if not isinstance(x, DataLoader):
        return function(x)
    with own_randomness():  # even an unshuffled loader draws from the global generator
        results = [function(batch) for batch in inputs_of(x)]
    if not results:
        raise ValueError("the DataLoader has no batches")
    return torch.cat(results, dim=axis)


def _checked(members: list[Any]) -> list[nn.Module]:
    if not members:
        raise ValueError("models is empty; an ensemble needs at least one member")
    first = next((model for model in members if isinstance(model, BezierModel)), None)
    for number, model in enumerate(members):
        if not isinstance(model, nn.Module):
            raise TypeError(
                f"member {number} is a {type(model).__name__}, not an nn.Module; "
                "after fit, pass its .model"
            )
        if first is None or not isinstance(model, BezierModel):
            continue
        if not model.space.compatible(first.space):
            raise ValueError(
                f"member {number} is on {model.space}, which is not compatible with an earlier "
                f"member's {first.space}; refit it, or match degrees with elevate_degree"
            )
        if model.n_outputs != first.n_outputs:
            raise ValueError(
                f"member {number} has {model.n_outputs} outputs, but an earlier member has "
                f"{first.n_outputs}"
            )
    return members
