"""The Laplace approximation (MacKay 1992), with linearised predictions (Immer et al. 2021)."""

import functools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from bsfnum._support.checks import as_positive
from bsfnum._support.memory import require_memory
from bsfnum._support.tensors import local_generator
from bsfnum.core import batch
from bsfnum.core.anatomy import CONVOLUTIONS
from bsfnum.core.backbone import Backbone, Copier, trainable
from bsfnum.core.batch import Inputs, InputsLike, Wrapper
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.running import evaluating, own_randomness
from bsfnum.methods import _curvature, _evidence, _last_layer
from bsfnum.methods._curvature import VALUES, Block, Likelihood, Spread, rotate, unfused
from bsfnum.methods._data import Batch, Batches, leading
from bsfnum.methods._method import Method
from bsfnum.methods._training import Descent, History, Run, train

_STRUCTURES = {"full": "full", "kron": "kronecker", "diag": "diagonal"}
_SMALL = 3000  # parameters up to which the default is a full matrix
_LARGE = 1_000_000  # and above which the whole network's evidence costs too much
_RETUNINGS = 8  # of the prior and noise, while the network trains
_CHECKED_POINTS = 256  # at which draws are compared with the network


class Linearised(Wrapper):
    """A network's first-order expansion in some of its parameters, at a step away from them."""

    def __init__(self, network: nn.Module, steps: dict[str, Tensor]) -> None:
        super().__init__()
        self.network, self.names = network, list(steps)
        self.steps = nn.ParameterList(steps.values())

    def run(self, x: InputsLike) -> Tensor:
        inputs = batch.as_input(x, self)

        def outputs(*values: Tensor) -> Tensor:
            return batch.run_with(self.network, dict(zip(self.names, values, strict=True)), inputs)

        at = tuple(operator.attrgetter(name)(self.network) for name in self.names)
        with unfused():
            value, slope = torch.func.jvp(outputs, at, tuple(self.steps))[:2]
        output: Tensor = value + slope
        return output


class LaplaceApproximation(Method):
    """A Gaussian on the weights with precision GGN + prior_precision * I, around their MAP value.

    GGN is the Gauss-Newton matrix of the summed negative log-likelihood. `fit(..., epochs=0)`
    takes the network as already trained, in the data's own units.

    Args:
        model: A network that returns values or logits. Fitting trains copies of it.
        task: "regression" or "classification". Left out, it is regression, and targets that look
            like class labels are refused.
        seed: Fixes the training and the draws.
        subset_of_weights: "all" or "last_layer". By default, all of up to 3,000 parameters.
        hessian_structure: "full", "kron" or "diag". By default, full for up to 3,000, else "kron".
        prior_precision: By default it maximises the marginal likelihood. For a classifier it is
            then raised, if need be, until a draw's probabilities are on average within 0.1 nats of
            the network's on the fitted rows. If it is given, nothing is scaled, so that it refers
            to the weights as the user sees them.
        sigma_noise: The noise's deviation in the targets' units; by default tuned likewise.

    Attributes:
        prior_precision_: The value in use after fitting.

    Examples:
        >>> from torch import nn, rand
        >>> from bsfnum.methods import LaplaceApproximation
        >>> x, network = rand(32, 2), nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1))
        >>> method = LaplaceApproximation(network, "regression", seed=0)
        >>> history = method.fit(x, x.sum(dim=1), epochs=3)
        >>> mean, variance = method.predict(x[:5])
        >>> mean.shape, variance.shape
        (torch.Size([5, 1]), torch.Size([5, 1]))
    """

    _least_epochs = 0
    _settings = ("_names", "_blocks", "_noise", "prior_precision_")

    def __init__(
        self,
        model: nn.Module,
        task: str | None = None,
        *,
        seed: int | None = None,
        subset_of_weights: str | None = None,
        hessian_structure: str | None = None,
        prior_precision: float | None = None,
        sigma_noise: float | None = None,
    ) -> None:
        super().__init__(model, task, seed)
        if subset_of_weights not in (None, "all", "last_layer"):
            raise ValueError(
                f"subset_of_weights must be 'all' or 'last_layer', not {subset_of_weights!r}"
            )
        if hessian_structure not in (None, *_STRUCTURES):
            raise ValueError(
                f"hessian_structure must be one of {(*_STRUCTURES,)}, not {hessian_structure!r}"
            )
        if sigma_noise is not None and not self._regression:
            raise ValueError("sigma_noise is only for task='regression'")
        self.subset_of_weights, self.hessian_structure = subset_of_weights, hessian_structure
        self.prior_precision = (
            None if prior_precision is None else as_positive(prior_precision, "prior_precision")
        )
        self.sigma_noise = None if sigma_noise is None else as_positive(sigma_noise, "sigma_noise")
        self.prior_precision_ = self.prior_precision or 1.0
        self._names: list[str] = []
        self._blocks: list[tuple[Any, ...]] = []
        self._noise = torch.ones(())

    @property
    def sigma_noise_(self) -> Tensor:
        """Each output's noise deviation after fitting, in the targets' units."""
        self._require_fitted()
        return self._noise.to(self._adapter.scale) * self._adapter.scale

    def _scales(self, epochs: int) -> bool:
        return epochs > 0 and self.prior_precision is None

    def _choose(self, network: nn.Module) -> tuple[list[str], str]:
        """Give the parameters that get a posterior, and its structure."""
        sizes = {name: weight.numel() for name, weight in trainable(network).items()}
        small = sum(sizes.values()) <= _SMALL
        if (self.subset_of_weights or ("all" if small else "last_layer")) == "last_layer":
            kinds = nn.Linear, *CONVOLUTIONS
            layers = [name for name, m in network.named_modules() if isinstance(m, kinds)]
            last = layers[-1] if self._adapter.last is None and layers else self._adapter.last
            sizes = {name: size for name, size in sizes.items() if name.rpartition(".")[0] == last}
            if not sizes:
                raise ValueError(
                    "model has no trainable last Linear layer; use subset_of_weights='all'"
                )
        count = sum(sizes.values())
        structure = self.hessian_structure or ("full" if count <= _SMALL else "kron")
        if structure == "full":
            require_memory(5 * count**2, f"a full Hessian of {count:,} parameters", "use 'kron'")
        return list(sizes), structure

    def _fit(self, run: Run) -> History:
        network, adapter = self._blank_core(), self._adapter
        self._names, structure = self._choose(network)
        self.prior_precision_ = self.prior_precision or 1.0
        self._noise = torch.ones_like(adapter.scale, dtype=torch.float64)
        if self.sigma_noise is not None:
            self._noise = self.sigma_noise / adapter.scale.double()

        def error(each: Batch) -> Tensor:
            return adapter.losses(adapter.outputs(network, each.x)[None], each.y).mean()

        def loss(each: Batch, progress: float) -> Tensor:
            if not self._regression:
                return error(each)
            errors = (batch.run(network, each.x) - each.y) / self._noise.to(each.y)
            return errors.square().sum(dim=1).mean() / 2

        # The whole network is fitted, so only its evidence can say how much of the misfit is noise.
        weights = trainable(network)
        whole = [*weights], structure if [*weights] == self._names else "kron"
        if sum(weight.numel() for weight in weights.values()) > _LARGE:
            whole = self._names, structure
        tune_noise = self._regression and self.sigma_noise is None

        def retune(epoch: int) -> None:
            """Let the marginal likelihood set the weight decay as training goes."""
            due = epoch + 1 < run.epochs and (epoch + 1) % math.ceil(run.epochs / _RETUNINGS) == 0
            if due and whole[0] == [*weights]:
                self._approximate(network, *whole, run.train, tune_noise)
                learner.set_prior(self.prior_precision_)

        history: History = {"train_loss": []} | ({"val_loss": []} if run.validation else {})
        with own_randomness(self._seed):
            if run.epochs:
                learner = Descent(network, loss, error, run, self.prior_precision_)
                history = train(learner, run, "LaplaceApproximation", retune)
            if tune_noise and whole[0] != self._names:
                self._approximate(network, *whole, run.train, tune_noise)
                tune_noise = False
            self.ensemble = [network]
            checked = self._approximate(network, self._names, structure, run.train, tune_noise)
            if not self._regression and self.prior_precision is None:
                with torch.no_grad(), evaluating(network):
                    spreads = [*_first_points(checked)]
                self.prior_precision_ = _evidence.faithful_prior(spreads, self.prior_precision_)
        return history

    def _in_features(self, names: Iterable[str]) -> bool:
        """Tell whether these parameters are the last layer's alone."""
        return all(name.rpartition(".")[0] == self._adapter.last for name in names)

    def _parts(self, names: list[str]) -> _last_layer.Parts:
        return names[0].endswith("weight"), names[-1].endswith("bias")

    def _features(self, network: nn.Module, x: Inputs) -> tuple[Tensor, Tensor]:
        """Give float64 (rows, ..., outputs) predictions and the (points, fan-in) features."""
        last = self._adapter.last or ""
        layer = network.get_submodule(last)
        features = Backbone(network, last)(batch.each_tensor(Tensor.clone, x))
        return self._adapter.stacked(layer(features)).double(), _curvature.patches(layer, features)

    @torch.no_grad()
    def _approximate(
        self, network: nn.Module, names: list[str], structure: str, data: Batches, tune_noise: bool
    ) -> Iterator[tuple[Tensor, Spread]]:
        """Set the blocks, the prior and the noise. Give the first rows' spreads, on demand."""
        short, misfit, observed = self._in_features(names), 0.0, 0
        first: list[tuple[Tensor, Tensor]] = []

        def passes() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
            for x, y, _ in data:
                if not short:
                    yield batch.run(network, x).double(), y, y
                    continue
                outputs, features = self._features(network, x)
                if self._adapter.dense:  # padding is left out
                    counted = self._adapter.labels(y, outputs) >= 0
                    outputs, features = outputs[counted], features[counted.flatten()]
                    y = torch.zeros_like(outputs[:, 0], dtype=torch.int64)
                if sum(len(each) for each, _ in first) < _CHECKED_POINTS:
                    first.append((outputs[:_CHECKED_POINTS], features[:_CHECKED_POINTS]))
                yield outputs, features, y

        with evaluating(network):
            seen: Iterable[tuple[Tensor, Tensor, Tensor]] = passes()
            if self._regression:
                seen = list(seen)
                errors = torch.cat([outputs - y for outputs, _, y in seen])
                if tune_noise:  # each output's share; their common size is tuned
                    self._noise = errors.square().mean(dim=0).sqrt().clamp(min=1e-12)
                misfit, observed = (errors / self._noise).square().sum().item(), errors.numel()
            likelihood, kind = Likelihood(self._adapter, self._noise), _STRUCTURES[structure]
            if short:
                points = ((f, likelihood.hessians(outputs, y)) for outputs, f, y in seen)
                blocks = getattr(_last_layer, kind)(points, self._parts(names))
            else:
                blocks = getattr(_curvature, kind)(network, names, data, likelihood)
        norm = sum(network.get_parameter(name).double().square().sum().item() for name in names)
        self.prior_precision_, gain = _evidence.maximise(
            blocks,
            norm,
            misfit,
            observed,
            self.prior_precision_,
            self.prior_precision is None,
            tune_noise,
        )
        self._noise = self._noise / math.sqrt(gain)
        self._blocks = [(block.values * gain, *block[1:]) for block in blocks]
        if short:
            return (pair for each in first for pair in self._from_features(*each))
        return (pair for each in leading(data) for pair in self._linearise(each.x))

    def _from_features(self, outputs: Tensor, features: Tensor) -> Iterator[tuple[Tensor, Spread]]:
        blocks, parts = [Block(*block) for block in self._blocks], self._parts(self._names)
        width, points = outputs.shape[-1], outputs.flatten(0, -2)
        rotated = blocks[0].values.numel() if blocks[0].left is None else 0
        step = max(1, VALUES // (width * max(rotated if blocks[0].right is not None else 0, 400)))
        for mean, part in zip(points.split(step), features.split(step), strict=True):
            yield mean, _last_layer.spread(blocks, part, parts, width)

    def _linearise(self, x: Inputs) -> Iterator[tuple[Tensor, Spread]]:
        """Yield runs of (rows, ..., outputs) predictions, with their spreads."""
        network = self.ensemble[0]
        blocks = [Block(*block) for block in self._blocks]
        values = torch.cat([block.values.flatten() for block in blocks])
        for mean, jacobian in _curvature.jacobians(
            network, self._names, x, self._adapter.class_axis
        ):
            yield mean, _curvature.eigen_spread(rotate(blocks, jacobian), values)

    def _predict(self, x: Inputs, n_samples: int) -> tuple[Tensor, Tensor]:
        @functools.cache
        def noise(width: int, device: torch.device) -> Tensor:
            options: dict[str, Any] = {"dtype": torch.float64, "device": "cpu"}
            generator = local_generator(self._seed)
            return torch.randn(width, n_samples, generator=generator, **options).T.to(device)

        def moments(outputs: Tensor, spread: Spread) -> Tensor:
            mean, (axes, deviations) = outputs.flatten(0, -2), spread(self.prior_precision_)
            if self._regression:
                return torch.stack([mean, _evidence.variances(axes, deviations) + self._noise**2])
            steps = _evidence.draws(axes, deviations, noise(mean.shape[1], mean.device))
            return torch.stack(self._moments(steps.add_(mean), 0)).view(2, *outputs.shape[:-1], -1)

        with evaluating(self.ensemble[0]):
            if self._in_features(self._names):
                outputs, features = self._features(self.ensemble[0], x)
                parts = [moments(*pair) for pair in self._from_features(outputs, features)]
                mean, variance = torch.cat(parts, dim=1).unflatten(1, outputs.shape[:-1])
            else:
                mean, variance = torch.cat([moments(*pair) for pair in self._linearise(x)], dim=1)
        return mean, variance

    def _posterior(self) -> tuple[list[Block], Tensor]:
        """Give the eigenbasis, and the standard deviation along each of its axes."""
        blocks = [Block(*block) for block in self._blocks]
        values = torch.cat([block.values.flatten() for block in blocks])
        return blocks, (values + self.prior_precision_).rsqrt()

    def _sample(self, n_models: int, copier: Copier) -> list[nn.Module]:
        (blocks, deviations), models = self._posterior(), []
        # Steps in earlier layers would leave the region where this posterior is valid.
        linear = self._in_features(self._names)
        for _ in range(n_models):
            model = copier(self.ensemble[0], self._names if linear else ())
            weights = {name: model.get_parameter(name) for name in self._names}
            noise = rotate(blocks, torch.randn_like(deviations))  # free of the axes' signs
            step = rotate(blocks, deviations * noise, back=True)
            pieces = zip(
                weights.items(), step.split([w.numel() for w in weights.values()]), strict=True
            )
            steps = {name: piece.view_as(weight).to(weight) for (name, weight), piece in pieces}
            for name, weight in weights.items() if linear else ():
                weight.add_(steps[name])
            models.append(model if linear else Linearised(model, steps))
        return models

    def _joined(self, cores: list[nn.Module]) -> Ensemble:
        last = self._adapter.last
        if not last or not self._in_features(self._names):
            return Ensemble(cores)
        if isinstance(cores[0], Wrapper):  # it holds units, which its last layer could not
            return Ensemble(cores)
        heads = Ensemble(core.get_submodule(last) for core in cores)
        return Ensemble(cores).split(Backbone(cores[0], last), heads)


def _first_points(pairs: Iterable[tuple[Tensor, Spread]]) -> Iterator[tuple[Tensor, Spread]]:
    count = 0
    for number, (mean, spread) in enumerate(pairs, 1):
        yield mean.flatten(0, -2), spread
        if (count := count + mean.shape[:-1].numel()) >= _CHECKED_POINTS or number == 16:
            return
