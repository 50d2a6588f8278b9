"""A committee of models that predict together."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, cast, runtime_checkable

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from bsfnum._support.checks import as_count, require_type
from bsfnum._support.predictions import softmax
from bsfnum._support.tensors import next_seed
from bsfnum.bezier.evaluation import evaluate
from bsfnum.bezier.model import BezierModel, is_plain
from bsfnum.bezier.space import BezierSpace
from bsfnum.core import anatomy, batch, perceptrons
from bsfnum.core.batch import InputsLike
from bsfnum.core.loading import inputs_of
from bsfnum.core.running import evaluating, own_randomness
from bsfnum.core.stochastic import Draws
from bsfnum.core.trace import trace


class Posterior(Protocol):
    """Anything that can draw models."""

    def sample_models(self, n_models: int) -> Sequence[nn.Module]: ...


@runtime_checkable
class Assembler(Protocol):
    """A posterior that knows what its models share."""

    def assemble(self, n_members: int) -> "Ensemble": ...


class Ensemble(batch.Wrapper):
    """Bézier models or networks with outputs of one shape. They are shared, not copied.

    Members run in eval mode, and predicting leaves their flags, their buffers and torch's global
    generators as they were. Gradients flow unless the caller turns them off.

    Inputs are rows along the first axis: a tensor, array, list, DataFrame or `Points`; a tuple or
    dict of those, such as a tokenizer gives; or a DataLoader, whose batches may end in targets.
    They are moved to each member's device and dtype. Members return a tensor, or `.logits`.

    Args:
        models: One or more modules. Bézier models must be on compatible spaces.

    Examples:
        >>> import torch
        >>> from bsfnum import Ensemble
        >>> ensemble = Ensemble([torch.nn.Linear(4, 3) for _ in range(5)])
        >>> x = torch.zeros(8, 4)
        >>> ensemble.members(x).shape
        torch.Size([5, 8, 3])
        >>> ensemble(x).shape, ensemble.predict_proba(x).shape
        (torch.Size([8, 3]), torch.Size([8, 3]))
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
        self.backbone: nn.Module | None = None
        self.heads: Ensemble | None = None
        self.class_axes: list[int | None] = []  # each member's, once they are known
        self.task: str | None = None  # known if a method drew the members
        self._source: tuple[Posterior, dict[str, Any], int] | None = None

    @classmethod
    def from_models(cls, models: Iterable[nn.Module]) -> "Ensemble":
        """Combine trained `models`, as a deep ensemble does. `Ensemble(models)` is the same."""
        return cls(models)

    @classmethod
    def from_stochastic(
        cls, model: nn.Module, num_samples: int = 30, mode: str = "auto", seed: int | None = None
    ) -> "Ensemble":
        """Make members from one network's dropout masks or Bayesian weights.

        A member is one draw, shared by all rows and kept until `resample`. Later training of the
        network reaches the ensemble.

        Args:
            model: A network with dropout or Bayesian layers.
            num_samples: The number of members.
            mode: What varies: "dropout", "bayesian" or "both". "auto" uses whichever it has.
            seed: Fixes the draws.

        Examples:
            >>> from torch import nn
            >>> from bsfnum import Ensemble
            >>> network = nn.Sequential(nn.Linear(2, 16), nn.Dropout(0.2), nn.Linear(16, 1))
            >>> Ensemble.from_stochastic(network, 20, seed=0).members([[0.0, 1.0]]).shape
            torch.Size([20, 1, 1])
        """
        require_type(model, nn.Module, "model")
        ensemble = cls([model])
        ensemble.draws = Draws(model, num_samples, mode, seed)
        return ensemble

    @classmethod
    def from_posterior(
        cls, source: Posterior, n_members: int = 10, *, seed: int | None = None, **options: Any
    ) -> "Ensemble":
        """Take `n_members` members from a fitted `source`, by its `sample_models`.

        That call gets the `options`. It sees global generators seeded from `seed`, which are
        restored afterwards, and is given `seed` too if it takes one. The members of a built-in
        method share whatever does not vary, and a backbone that they share runs once.
        """
        if not callable(getattr(source, "sample_models", None)):
            raise TypeError(f"source must have sample_models, which {type(source).__name__} lacks")
        takes_seed = "seed" in inspect.signature(source.sample_models).parameters
        passed = options | {"seed": seed} if takes_seed else options
        seed = next_seed(seed)
        n_members = as_count(n_members, "n_members")
        with own_randomness(seed):
            if isinstance(source, Assembler):
                ensemble = source.assemble(n_members, **passed)
            else:
                ensemble = cls(list(source.sample_models(n_members, **passed)))
        if (count := ensemble.num_members) != n_members:
            raise ValueError(f"source gave {count} models when asked for {n_members}")
        ensemble._source = source, options, seed
        return ensemble

    def resample(self, seed: int | None = None) -> "Ensemble":
        """Draw new members in place, and give self. With no `seed` they follow from the last ones.

        Raises:
            RuntimeError: The ensemble is not from `from_stochastic` or `from_posterior`.
        """
        if self.draws is not None:
            self.draws.resample(seed)
        elif self._source is not None:
            source, options, last = self._source
            seed = last if seed is None else seed
            fresh = self.from_posterior(source, self.num_members, seed=seed, **options)
            if (weight := next(self.parameters(), None)) is not None:
                fresh.to(weight)
            self.models, self._source = fresh.models, fresh._source
            self.backbone, self.heads = fresh.backbone, fresh.heads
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
        if self.heads is not None:
            return self.heads.shared_masks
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

    @property
    def network(self) -> nn.Module:  # type: ignore[override]
        return self.models[0]

    def split(self, backbone: nn.Module | None, heads: "Ensemble") -> "Ensemble":
        """Declare that the members are `heads` on one backbone, which then runs once for all."""
        self.backbone, self.heads = backbone, heads
        return self

    def _predict(self, x: InputsLike) -> Tensor:
        """The caller holds `evaluating(self)`."""
        if self.heads is not None:
            if self.backbone is not None:
                x = batch.each_tensor(Tensor.clone, batch.as_input(x, self.backbone))
                x = self.backbone(x)
            quick = self.heads._as_perceptrons(x)
            return self.heads._predict(x) if quick is None else quick
        if self.draws is not None:
            return self.draws.predict(self.network, batch.as_input(x, self.network))
        outputs = [
            model(x)
            if isinstance(model, BezierModel)
            else batch.run(model, batch.as_input(x, model))
            for model in self.models
        ]
        for number, output in enumerate(outputs):
            if output.shape != outputs[0].shape:
                raise ValueError(
                    f"member {number} returned shape {tuple(output.shape)}, but member 0 returned "
                    f"{tuple(outputs[0].shape)}; members need the same outputs"
                )
        return torch.stack([output.to(outputs[0].device) for output in outputs])

    def _as_perceptrons(self, x: InputsLike) -> Tensor | None:
        """Predict without calling the members, if they are plain enough."""
        models = self._modules["models"]._modules.values()  # type: ignore[union-attr]
        if self.heads is not None or type(first := next(iter(models))) is not nn.Sequential:
            return None
        if not isinstance(x, Tensor):
            if len({str(batch.fitted_columns(model)) for model in models}) > 1:  # type: ignore[arg-type]
                return None
            x = batch.as_tree(x, first)
        if (members := perceptrons.layers_of(models, x)) is None:  # type: ignore[arg-type]
            return None
        if self.draws is None:
            return perceptrons.together(members, x)
        return self.draws.of_perceptron(members[0], x)

    def _outputs(self, x: InputsLike, start: int = 0) -> Tensor:
        """Give the (members, rows, ...) outputs of one batch, which begins at row `start`."""
        if (outputs := self._as_perceptrons(x)) is None:
            if self.is_bezier:
                return evaluate(self.space, self.coefficients, x)  # type: ignore[arg-type]
            with evaluating(self):
                outputs = self._predict(x)
        # A network may fill in missing values itself, so they are refused only if they come out.
        if not _seems_finite(outputs):
            bad = outputs.transpose(0, 1).flatten(1).isnan().any(dim=1).nonzero()[:, 0].cpu()
            batch.require_numbers(batch.take(batch.as_tree(x, self), bad), "inputs", bad + start)
        return outputs

    def class_axis(self, x: InputsLike) -> int | None:
        """Check that the members return logits, and find which axis holds the classes."""
        if not self.class_axes:
            # The members of a posterior have one architecture.
            models = self.models if self._source is None else self.models[:1]
            networks = [batch.unwrapped(m) for m in models if not isinstance(m, BezierModel)]
            axes: list[int | None] = []
            for network in dict.fromkeys(networks):
                with evaluating(network):
                    found = trace(network, batch.take(batch.as_input(x, network), slice(2)))
                anatomy.require_logits(found)
                axes.append(anatomy.class_axis(found))
            self.class_axes = axes or [-1]
        return self.class_axes[0]

    def _over_batches(
        self, x: InputsLike, finish: Callable[[Tensor, InputsLike], Tensor], axis: int
    ) -> Tensor:
        if not isinstance(x, DataLoader):
            return finish(self._outputs(x), x)
        results, start = [], 0
        with own_randomness():  # even an unshuffled loader draws from the global generator
            for inputs in inputs_of(x, self.network):
                results.append(finish(self._outputs(inputs, start), inputs))
                start += results[-1].shape[axis]
        if not results:
            raise ValueError("the DataLoader has no batches")
        return batch.joined(results, axis)

    def predict_members(self, x: InputsLike) -> Tensor:
        """Give every member's raw outputs for the inputs `x`, as (members, rows, outputs)."""
        return self._over_batches(x, lambda outputs, _: outputs, axis=1)

    members = predict_members

    def run(self, x: InputsLike) -> Tensor:
        """Give the mean of the raw outputs, (rows, outputs). Calling the ensemble does this."""
        if self.is_bezier and not isinstance(x, DataLoader):
            return evaluate(self.space, self.coefficients.mean(dim=0), x)  # type: ignore[arg-type]
        return self._over_batches(x, lambda outputs, _: outputs.mean(dim=0), axis=0)

    def predict_proba(self, x: InputsLike) -> Tensor:
        """Give the mean of the members' softmaxes for the inputs `x`, in the shape of their logits.

        One logit gives two columns. Logits for each pixel or token keep their axis of classes.
        """

        def probabilities(logits: Tensor, inputs: InputsLike) -> Tensor:
            axis = self.class_axis(inputs)
            return anatomy.classes_back(softmax(anatomy.classes_last(logits, axis)).mean(0), axis)

        return self._over_batches(x, probabilities, axis=0)


def _seems_finite(outputs: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return True  # their values cannot be read
    return math.isfinite((outputs.detach() if outputs.requires_grad else outputs).sum().item())


def _checked(members: list[nn.Module]) -> list[nn.Module]:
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
