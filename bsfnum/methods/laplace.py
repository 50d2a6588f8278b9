"""The Laplace approximation (MacKay 1992), with linearised predictions (Immer et al. 2021)."""

import copy
import math
from typing import Any

import numpy as np
import scipy.optimize
import torch
from torch import Tensor, nn
from torch.func import functional_call

from bsfnum._inputs import as_positive, local_generator, require_memory, to_numpy
from bsfnum.core.running import as_output, evaluating, own_randomness
from bsfnum.methods import _curvature
from bsfnum.methods._curvature import Block, jacobians, rotate, unfused
from bsfnum.methods._data import Batches
from bsfnum.methods._method import Method
from bsfnum.methods._training import Descent, History, Run, train

_STRUCTURES = {"full": _curvature.full, "kron": _curvature.kronecker, "diag": _curvature.diagonal}
_SMALL = 3000  # parameters up to which the default is a full matrix
_RETUNINGS = 5  # of the prior and noise, while the network trains


class Linearised(nn.Module):
    """A network's first-order expansion in some of its parameters, at a step away from them."""

    def __init__(self, network: nn.Module, steps: dict[str, Tensor]) -> None:
        super().__init__()
        self.network, self.names = network, list(steps)
        self.steps = nn.ParameterList(steps.values())

    def forward(self, x: Tensor) -> Tensor:
        def run(*values: Tensor) -> Any:
            return functional_call(self.network, dict(zip(self.names, values, strict=True)), (x,))

        at = tuple(self.network.get_parameter(name) for name in self.names)
        with unfused():
            value, slope = torch.func.jvp(run, at, tuple(self.steps))[:2]
        output: Tensor = value + slope
        return output


class LaplaceApproximation(Method):
    """A Gaussian on the weights with precision GGN + prior_precision * I, around their MAP value.

    GGN is the Gauss-Newton matrix of the summed negative log-likelihood. `fit(..., epochs=0)`
    takes the network as already trained, in the targets' own units.

    Args:
        subset_of_weights: "all" or "last_layer". By default, all of up to 3,000 parameters.
        hessian_structure: "full", "kron" or "diag". By default, full for up to 3,000, else "kron".
        prior_precision: By default it maximises the marginal likelihood. If it is given, targets
            are not scaled, so that it refers to the weights as the user sees them.
        sigma_noise: The noise's deviation in the targets' units; by default tuned likewise.

    Attributes:
        prior_precision_: The value in use after fitting.
    """

    _least_epochs = 0
    _settings = ("_names", "_blocks", "_noise", "prior_precision_")

    def __init__(
        self,
        model: nn.Module,
        task: str = "regression",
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
        return self._noise.to(self._scale) * self._scale

    def _scales_targets(self, epochs: int) -> bool:
        return self._regression and epochs > 0 and self.prior_precision is None

    def _blank_member(self) -> nn.Module:
        return copy.deepcopy(self.model)

    def _choose(self, network: nn.Module) -> tuple[list[str], str]:
        """Give the parameters that get a posterior, and its structure."""
        sizes = {name: p.numel() for name, p in network.named_parameters() if p.requires_grad}
        small = sum(sizes.values()) <= _SMALL
        if (self.subset_of_weights or ("all" if small else "last_layer")) == "last_layer":
            linear = [name for name, m in network.named_modules() if isinstance(m, nn.Linear)]
            last = linear[-1] if self._last is None and linear else self._last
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
        network = self._blank_member()
        self._names, structure = self._choose(network)
        self.prior_precision_ = self.prior_precision or 1.0
        self._noise = torch.full_like(self._scale, 0.3, dtype=torch.float64)
        if self.sigma_noise is not None:
            self._noise = self.sigma_noise / self._scale.double()

        def loss(x: Tensor, y: Tensor, progress: float) -> Tensor:
            if not self._regression:
                return self._error(network(x), y)
            errors = (as_output(network(x), len(x)) - y) / self._noise.to(y)
            return errors.square().sum(dim=1).mean() / 2

        learner = Descent(network, loss, lambda x, y: self._error(network(x), y), run.lr)
        trained = [name for name, p in network.named_parameters() if p.requires_grad]
        # The whole network is fitted, so only its evidence can say how much of the misfit is noise.
        whole = trained, structure if trained == self._names else "kron"

        def retune(epoch: int) -> None:
            """Let the marginal likelihood set the weight decay as training goes."""
            if 0 < epoch + 1 < run.epochs and (epoch + 1) % math.ceil(run.epochs / _RETUNINGS) == 0:
                self._approximate(network, *whole, run.train, tune_noise)
            decay = self.prior_precision_ / run.train.rows
            learner.optimiser.param_groups[0]["weight_decay"] = decay

        tune_noise = self._regression and self.sigma_noise is None
        with own_randomness(self._seed):
            retune(-1)
            history = train(learner, run, "LaplaceApproximation", retune)
            if tune_noise and trained != self._names:
                self._approximate(network, *whole, run.train, tune_noise)
                tune_noise = False
            self._approximate(network, self._names, structure, run.train, tune_noise)
        self.ensemble = [network]
        return history

    @torch.no_grad()
    def _approximate(
        self, network: nn.Module, names: list[str], structure: str, data: Batches, tune_noise: bool
    ) -> None:
        with evaluating(network):
            misfit = 0.0
            if self._regression:
                errors = ((as_output(network(x), len(x)) - y).double() for x, y in data)
                squares = torch.stack([each.square().sum(dim=0) for each in errors]).sum(dim=0)
                if tune_noise:  # each output's share; their common size is tuned
                    self._noise = (squares / data.rows).sqrt().clamp(min=1e-12)
                misfit = (squares / self._noise.square()).sum().item()
            blocks = _STRUCTURES[structure](network, names, data, self._roots)
        values = to_numpy(torch.cat([block.values.flatten() for block in blocks]))
        norm = sum(network.get_parameter(name).double().square().sum().item() for name in names)
        if not (np.isfinite(values).all() and math.isfinite(misfit)):
            raise RuntimeError(
                "the network's outputs or gradients are not finite; check its weights"
            )
        observed = data.rows * len(self._noise)

        def negative_log_evidence(logs: Any) -> tuple[float, Any]:
            """Convex in the logs of the prior precision and of a factor on the noise precision."""
            prior, gain = np.exp(logs)
            posterior = gain * values + prior
            determined = (gain * values / posterior).sum()
            value = (
                prior * norm + np.log(posterior / prior).sum() + gain * misfit - observed * logs[1]
            )
            return value, np.array(
                [prior * norm - determined, gain * misfit + determined - observed]
            )

        fixed_prior = (math.log(self.prior_precision_),) * 2
        bounds = [
            (-25, 25) if self.prior_precision is None else fixed_prior,
            (-25, 25) if tune_noise else (0, 0),
        ]
        start, options = [fixed_prior[0], 0], {"ftol": 1e-14}
        best = scipy.optimize.minimize(
            negative_log_evidence, start, jac=True, bounds=bounds, options=options
        )
        self.prior_precision_, gain = map(float, np.exp(best.x))
        self._noise = self._noise / math.sqrt(gain)
        self._blocks = [(block.values * gain, *block[1:]) for block in blocks]

    def _roots(self, outputs: Tensor) -> Tensor:
        if self._regression:
            return torch.diag(1 / self._noise).expand(len(outputs), -1, -1)
        p = outputs.softmax(dim=1)
        return p.sqrt()[..., None] * (torch.eye(p.shape[1]).to(p) - p[:, None])

    def _posterior(self) -> tuple[list[Block], Tensor]:
        """Give the eigenbasis, and the standard deviation along each of its axes."""
        blocks = [Block(*block) for block in self._blocks]
        return blocks, (
            torch.cat([b.values.flatten() for b in blocks]) + self.prior_precision_
        ).rsqrt()

    def _predict(self, x: Tensor, n_samples: int) -> tuple[Tensor, Tensor]:
        (blocks, deviations), parts = self._posterior(), []
        options: dict[str, Any] = {"generator": local_generator(self._seed), "dtype": torch.float64}
        noise = torch.randn(len(self._scale), n_samples, **options).to(x.device)
        with evaluating(self.ensemble[0]):
            for mean, jacobian in jacobians(self.ensemble[0], self._names, x):
                root = rotate(blocks, jacobian) * deviations
                if self._regression:
                    parts.append((mean, root.square().sum(dim=2) + self._noise.square()))
                    continue
                values, vectors = torch.linalg.eigh(root @ root.mT)
                symmetric = vectors * values.clamp(min=0).sqrt()[:, None] @ vectors.mT
                parts.append(self._moments(mean + (symmetric @ noise).movedim(2, 0), 0))
        means, variances = zip(*parts, strict=True)
        return torch.cat(means), torch.cat(variances)

    def _sample(self, n_models: int) -> list[nn.Module]:
        (blocks, deviations), models = self._posterior(), []
        for _ in range(n_models):
            model = copy.deepcopy(self.ensemble[0])
            weights = {name: model.get_parameter(name) for name in self._names}
            noise = rotate(blocks, torch.randn_like(deviations))  # free of the axes' signs
            step = rotate(blocks, deviations * noise, back=True)
            pieces = zip(
                weights.items(), step.split([w.numel() for w in weights.values()]), strict=True
            )
            steps = {name: piece.view_as(weight).to(weight) for (name, weight), piece in pieces}
            # Steps in earlier layers would leave the region where this posterior is valid.
            if any(name.rpartition(".")[0] != self._last for name in steps):
                model = Linearised(model, steps)
            else:
                for name, weight in weights.items():
                    weight.add_(steps[name])
            models.append(model)
        return models
