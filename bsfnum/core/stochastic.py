"""Members that are draws from one stochastic network.

Member k's seed fixes its dropout masks and weight noise, which every row shares. So the members
can run together under `torch.vmap`, and whatever precedes the first draw is computed once for all.
"""

import functools
import math
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from bsfnum._support.checks import as_count
from bsfnum._support.tensors import local_generator
from bsfnum.core import batch, perceptrons
from bsfnum.core.batch import Inputs
from bsfnum.core.dropout import SharedDropout
from bsfnum.core.probe import Findings, Layout, Noise, probe
from bsfnum.core.running import seed_torch, torch_random_state
from bsfnum.layers.base import MEMBER_DRAW, BaseBayesianLayer, Gaussian
from bsfnum.layers.switches import has_dropout_layer, hides_dropout, may_drop, switches

_MODES = ("auto", "dropout", "bayesian", "both")
_GROUP_VALUES = 1 << 20  # activations or weights of the members that run together on a CPU
_KEPT_VALUES = 1 << 25  # above this, noise is drawn again at each call and not stored
_UNSHARED = (
    "this model draws random numbers inside attention, an RNN or its own code, where rows cannot "
    "share a mask: each row's predictions are valid, but a member is not one function of all rows"
)


@dataclass
class _Plan:
    """How to run the members on inputs of one shape."""

    signature: tuple[Any, ...]
    found: Findings
    switched: set[nn.Module]  # they skip a dropout call unless they are in train mode
    attention_rates: list[float]
    together: bool
    stored: dict[int, Tensor]  # every member's noise by stream, if it is small enough to keep
    channels_last: bool = False  # until the network turns out to `view` a convolution's output

    @property
    def noise_values(self) -> int:
        return sum(math.prod(layout.shape) for layout in self.found.layouts.values())


def _draw(seed: int, stream: int, shape: tuple[int, ...]) -> Tensor:
    """Give uniform noise for a mask, or normal noise for weights: the same on every device."""
    generator = local_generator(seed + (stream + 1) * 0x9E3779B9)
    sampler = torch.rand if stream % 2 else torch.randn
    return sampler(shape, generator=generator, dtype=torch.float32, device="cpu")


class Draws(nn.Module):
    """The members' seeds, and how to run a network with each.

    Attributes:
        shared: False once the network is known to draw noise that rows cannot share.
    """

    seeds: Tensor
    _masks: tuple[Any, list[Tensor]] = None, []  # a perceptron's noise, and what it was drawn for

    def __init__(self, model: nn.Module, count: int, mode: str, seed: int | None) -> None:
        super().__init__()
        if mode not in _MODES:
            raise ValueError(f"mode must be one of {_MODES}, not {mode!r}")
        modules = list(model.modules())
        bayesian = any(isinstance(module, BaseBayesianLayer) for module in modules)
        dropout = any(map(may_drop, modules))  # the first pass makes sure
        self.mode = mode
        self._require_sources(dropout, bayesian, "model has")
        self.dropout, self.bayesian = dropout and mode != "bayesian", bayesian and mode != "dropout"
        self.shared = not (self.dropout and any(map(hides_dropout, modules)))
        if not self.shared:
            warnings.warn(_UNSHARED, UserWarning, stacklevel=3)
        self.register_buffer(
            "seeds", torch.zeros(as_count(count, "num_samples"), dtype=torch.int64)
        )
        self._plan: _Plan | None = None
        self._fill(local_generator(seed))

    def _require_sources(self, dropout: bool, bayesian: bool, subject: str) -> None:
        wanted = {"dropout with p > 0": dropout, "Bayesian layer": bayesian}
        missing = [
            name
            for (name, found), skipped in zip(wanted.items(), ("bayesian", "dropout"), strict=True)
            if not found and self.mode != skipped
        ]
        if len(missing) > (self.mode == "auto"):
            raise ValueError(
                f"{subject} no {' and no '.join(missing)}, so mode={self.mode!r} has nothing to "
                "vary; add such layers, or use to_bayesian or Ensemble.from_models"
            )

    def _fill(self, generator: torch.Generator) -> None:
        self.assign(torch.randint(2**62, self.seeds.shape, generator=generator, device="cpu"))

    def assign(self, seeds: Tensor) -> None:
        self.seeds.copy_(seeds)
        self._seeds: list[int] = seeds.tolist()  # torch.export hides the buffer's values

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self._seeds = self.seeds.tolist()

    def resample(self, seed: int | None) -> None:
        self._fill(local_generator(int(self.seeds[0]) if seed is None else seed))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_plan": None}

    def _mark_unshared(self) -> None:
        if self.shared:
            self.shared = False
            warnings.warn(_UNSHARED, UserWarning, stacklevel=2)

    def _runner(
        self, model: nn.Module, rates: list[float], channels_last: bool = False
    ) -> Callable[[Inputs, Noise], Tensor]:
        """Give a function that runs one member. Work that members have in common is done once."""
        streams = {id(parameter): 2 * j for j, parameter in enumerate(model.parameters())}
        moments: dict[int, tuple[Tensor, Tensor]] = {}

        def run(x: Inputs, noise: Noise) -> Tensor:
            def weights(gaussian: Gaussian) -> Tensor:
                stream = streams[id(gaussian.mu)]
                if stream not in moments:
                    moments[stream] = gaussian.mean(), gaussian.sigma()
                mean, sigma = moments[stream]
                return torch.addcmul(mean, sigma, noise(stream, mean).to(mean))

            token = MEMBER_DRAW.set(weights if self.bayesian else None)
            masks = SharedDropout(
                lambda call, like: noise(2 * call + 1, like), rates, channels_last
            )
            try:
                with masks if self.dropout else nullcontext():
                    return batch.run(model, x)
            finally:
                MEMBER_DRAW.reset(token)

        return run

    def _switch(self, model: nn.Module, x: Inputs) -> tuple[set[nn.Module], list[float]]:
        """Find and set the flags that the network's dropout depends on."""
        found = switches(model, lambda: batch.run(model, x)) if self.dropout else (set(), [])
        for module in found[0]:
            module.training = True
        return found

    def _make_plan(self, model: nn.Module, x: Inputs, signature: tuple[Any, ...]) -> _Plan:
        row = batch.each_tensor(lambda t: t[:1] if len(t) else t.new_zeros(1, *t.shape[1:]), x)
        switched, rates = self._switch(model, batch.take(row, [0, 0]))
        before = torch_random_state()
        found = probe(lambda rows, noise: self._runner(model, rates)(rows, noise), row)
        if not (found.shareable and torch.equal(before, torch_random_state())):
            self._mark_unshared()
        parities = {stream % 2 for stream in found.streams}
        self._require_sources(
            1 in parities or not self.shared, 0 in parities, "the forward pass uses"
        )
        # glibc hands freed memory back to the system once it exceeds twice the largest block freed
        # so far. Freeing one untouched block keeps each group from faulting its pages in again:
        # 20 members of a small convolutional network take 174 ms with it, and 319 ms without.
        torch.empty(7 * _GROUP_VALUES, dtype=torch.float32, device="cpu")
        plan = _Plan(signature, found, switched, rates, self.shared and not found.checkpointed, {})
        plan.channels_last = any(type(m) is nn.Conv2d and m.weight.is_cpu for m in model.modules())
        if plan.noise_values * len(self.seeds) <= _KEPT_VALUES:
            with torch.inference_mode(False):  # or autograd could not use them later
                plan.stored = self._noise(plan, slice(None), batch.tensors(x)[0].device)
        return plan

    def _noise(self, plan: _Plan, members: slice, device: torch.device) -> dict[int, Tensor]:
        if plan.stored:
            return {stream: noise[members] for stream, noise in plan.stored.items()}
        seeds = self._seeds[members]
        return {
            stream: torch.stack([_draw(seed, stream, layout.shape) for seed in seeds]).to(device)
            for stream, layout in plan.found.layouts.items()
        }

    def of_perceptron(self, layers: perceptrons.Layers, x: Tensor) -> Tensor | None:
        """Give what `predict` would, more quickly, or None if the network has no dropout now."""
        widths, width = [], 0
        for layer in layers:
            width = layer.weight.shape[0] if type(layer) is nn.Linear else width
            widths += [width] * has_dropout_layer(layer)
        if not (widths and self.dropout and all(getattr(m, "p", 0) <= 1 for m in layers)):
            return None
        x = x.to(layers[0].weight)
        if self._masks[0] != (signature := (x.device, widths, self._seeds)):
            noise = [
                torch.stack([_draw(seed, 2 * call + 1, (1, width)) for seed in self._seeds])
                for call, width in enumerate(widths)
            ]
            self._masks = signature, [each.to(x.device) for each in noise]
        return perceptrons.dropped(layers, x, self._masks[1])

    def predict(self, model: nn.Module, x: Inputs) -> Tensor:
        """Give (members, rows, ...) predictions. The caller holds `evaluating(model)`."""
        if torch.compiler.is_compiling():
            return self._traced(model, x)
        seeds, modules = self._seeds, list(model.modules())
        rows, device = batch.row_count(x), batch.tensors(x)[0].device
        for module in modules if self.dropout and not self.shared else ():
            module.training = hides_dropout(module)
        parts = [p.shape for p in model.parameters()]
        rates = [m.p if has_dropout_layer(m) else 0 for m in modules]
        signature = device, [part.shape[1:] for part in batch.tensors(x)], seeds, parts, rates
        if self._plan is None or self._plan.signature != signature:
            self._plan = self._make_plan(model, x, signature)
        plan, found = self._plan, self._plan.found
        for module in plan.switched:
            module.training = True
        run = self._runner(model, plan.attention_rates, plan.channels_last and plan.together)

        def member(planned: dict[int, Tensor], seed: int | None = None) -> Tensor:
            def noise(stream: int, like: Tensor) -> Tensor:
                layout = found.layouts.get(stream) or _rows_first(stream, like)
                shape = layout.shared_shape(like.shape, rows)
                if stream in planned and shape == layout.shape:
                    return layout.spread(planned[stream], rows)
                if seed is None:
                    raise RuntimeError("the members must take this input one at a time")
                if shape is None or not found.shareable:
                    self._mark_unshared()
                    return _draw(seed, stream, like.shape)
                return layout.spread(_draw(seed, stream, shape), rows)

            return run(x, noise)

        # Hooks would see, and might keep, tensors that are only valid inside vmap.
        if plan.together and not any(m._forward_hooks or m._forward_pre_hooks for m in modules):
            # Each group repeats the common layers, so it may use as much memory as they do.
            room = max(
                _GROUP_VALUES * (1 if device.type == "cpu" else 64), rows * found.common_values
            )
            step = max(1, room // (rows * found.member_values + plan.noise_values + 1))
            groups = (slice(start, start + step) for start in range(0, len(seeds), step))
            # Models fail under vmap in many ways. A true fault happens again in the loop below.
            with suppress(Exception), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "There is a performance drop")
                return torch.cat([torch.vmap(member)(self._noise(plan, g, device)) for g in groups])
            if plan.channels_last:
                plan.channels_last = False
                return self.predict(model, x)
        run = self._runner(model, plan.attention_rates)
        outputs = []
        for number, seed in enumerate(seeds):
            seed_torch(seed)
            noise = self._noise(plan, slice(number, number + 1), device)
            outputs.append(member({stream: each[0] for stream, each in noise.items()}, seed))
        plan.together, stacked = False, torch.stack(outputs)
        if found.checkpointed and stacked.requires_grad:
            stacked.register_hook(_refuse_gradient)
        return stacked

    def _traced(self, model: nn.Module, x: Inputs) -> Tensor:
        """Run the members for `torch.export`, which shows no values. The noise is constant."""
        rates, rows = self._switch(model, x)[1], batch.row_count(x)
        if any(rates) or not self.shared:
            raise RuntimeError(f"only fixed members can be exported, but {_UNSHARED}")
        layouts = {} if self._plan is None else self._plan.found.layouts

        def noise(seed: int, stream: int, like: Tensor) -> Tensor:
            layout = layouts.get(stream, _rows_first(stream, like))
            if (shape := layout.shared_shape(like.shape, rows)) is None:
                raise RuntimeError("call this ensemble once before exporting it, to find its masks")
            with ThreadPoolExecutor(1) as untraced:
                drawn = untraced.submit(_draw, seed, stream, shape).result()
            return layout.spread(drawn.to(like.device), rows)

        run = self._runner(model, rates)
        return torch.stack([run(x, functools.partial(noise, seed)) for seed in self._seeds])


def _rows_first(stream: int, like: Tensor) -> Layout:
    """Give the layout to assume on a branch that no probe took."""
    return Layout((1, *like.shape[1:]), 0 if stream % 2 else None)


def _refuse_gradient(_: Tensor) -> None:
    raise RuntimeError(
        "activation checkpointing would run the members again without their draws, so their "
        "gradients would be wrong; turn it off in this model"
    )
