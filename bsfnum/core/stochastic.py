"""Members that are draws from one stochastic network.

Member k's seed fixes its dropout masks and weight noise, which every row shares. So the members
can run together under `torch.vmap`, and whatever precedes the first draw is computed once for all.
"""

import math
import warnings
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from bsfnum._inputs import as_count, local_generator
from bsfnum.core.dropout import SharedDropout
from bsfnum.core.running import as_output, seed_torch, torch_random_state
from bsfnum.layers.base import MEMBER_DRAW, BaseBayesianLayer, Gaussian
from bsfnum.utils import calls_fused_attention, has_dropout_layer, hides_dropout, names_in_code

Noise = Callable[[int, tuple[int, ...]], Tensor]

_MODES = ("auto", "dropout", "bayesian", "both")
_GROUP_VALUES = 1 << 20  # activations or weights of the members that run together on a CPU
_KEPT_VALUES = 1 << 25  # above this, noise is drawn again at each call and not stored
_UNSHARED = (
    "this model draws random numbers inside attention, an RNN or its own code, where rows cannot "
    "share a mask: each row's predictions are valid, but a member is not one function of all rows"
)


@dataclass
class _Plan:
    """What a forward pass draws, for inputs of one shape.

    Each tensor of noise has a stream: 2i + 1 for dropout call i, and 2j for parameter j.
    """

    signature: tuple[Any, ...]
    shapes: dict[int, tuple[int, ...]]  # by stream; a mask has length one along the rows
    row_values: int  # roughly the widest activation, for one row
    together: bool
    stored: dict[int, Tensor]  # every member's noise, if it is small enough to keep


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

    def __init__(self, model: nn.Module, count: int, mode: str, seed: int | None) -> None:
        super().__init__()
        if mode not in _MODES:
            raise ValueError(f"mode must be one of {_MODES}, not {mode!r}")
        modules = list(model.modules())
        bayesian = any(isinstance(module, BaseBayesianLayer) for module in modules)
        # Functional dropout leaves no layer behind, so a hint is enough until the first pass.
        dropout = any(
            has_dropout_layer(module)
            or hides_dropout(module)
            or calls_fused_attention(module)
            or any(_is_dropout_function(name, module) for name in names_in_code(module))
            for module in modules
        )
        self.mode = mode
        self._require_sources(dropout, bayesian, "model has")
        self.dropout, self.bayesian = dropout and mode != "bayesian", bayesian and mode != "dropout"
        self.fused = self.dropout and any(map(calls_fused_attention, modules))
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
        self.seeds.copy_(torch.randint(2**62, self.seeds.shape, generator=generator, device="cpu"))

    def resample(self, seed: int | None) -> None:
        self._fill(local_generator(int(self.seeds[0]) if seed is None else seed))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_plan": None}

    def _runner(self, model: nn.Module) -> Callable[[Tensor, Noise], Tensor]:
        """Give a function that runs one member. Work that members have in common is done once."""
        streams = {id(parameter): 2 * j for j, parameter in enumerate(model.parameters())}
        moments: dict[int, tuple[Tensor, Tensor]] = {}

        def run(x: Tensor, noise: Noise) -> Tensor:
            def weights(gaussian: Gaussian) -> Tensor:
                stream = streams[id(gaussian.mu)]
                if stream not in moments:
                    moments[stream] = gaussian.mean(), gaussian.sigma()
                mean, sigma = moments[stream]
                return torch.addcmul(mean, sigma, noise(stream, mean.shape).to(mean))

            token = MEMBER_DRAW.set(weights if self.bayesian else None)
            masks = SharedDropout(lambda call, shape: noise(2 * call + 1, shape))
            try:
                with masks if self.dropout else nullcontext():
                    output = model(x.clone())  # the first layer may work in place
            finally:
                MEMBER_DRAW.reset(token)
            return as_output(output, len(x))

        return run

    @torch.no_grad()
    def _probe(self, model: nn.Module, x: Tensor, signature: tuple[Any, ...]) -> _Plan:
        """Pass two rows and then three, to see which axes of each mask belong to the rows."""
        passes: list[dict[int, tuple[int, ...]]] = []

        def noise(stream: int, shape: tuple[int, ...]) -> Tensor:
            passes[-1][stream] = shape
            return torch.full((), float(stream % 2))

        before, row = torch_random_state(), x[:1] if len(x) else x.new_zeros(1, *x.shape[1:])
        for rows in 2, 3:
            passes.append({})
            self._runner(model)(row.repeat_interleave(rows, dim=0), noise)
        few, more = passes
        aligned = {s: len(v) for s, v in few.items()} == {s: len(v) for s, v in more.items()}
        if self.shared and not (aligned and torch.equal(before, torch_random_state())):
            self.shared = False
            warnings.warn(_UNSHARED, UserWarning, stacklevel=2)
        parities = {stream % 2 for stream in few}
        self._require_sources(
            1 in parities or not self.shared, 0 in parities, "the forward pass uses"
        )
        shapes = {
            stream: tuple(a if a == b else 1 for a, b in zip(shape, more[stream], strict=True))
            for stream, shape in (few.items() if aligned else ())
        }
        widths = [math.prod(shape) // 2 if s % 2 else shape[0] for s, shape in few.items()]
        # glibc hands freed memory back to the system once it exceeds twice the largest block freed
        # so far. Freeing one untouched block keeps each group from faulting its pages in again.
        torch.empty(7 * _GROUP_VALUES, dtype=torch.float32, device="cpu")
        plan = _Plan(signature, shapes, max(row.numel(), *widths, 1), self.shared, {})
        if sum(map(math.prod, shapes.values())) * len(self.seeds) <= _KEPT_VALUES:
            with torch.inference_mode(False):  # or autograd could not use them later
                plan.stored = self._noise(plan, slice(None), x.device)
        return plan

    def _noise(self, plan: _Plan, members: slice, device: torch.device) -> dict[int, Tensor]:
        if plan.stored:
            return {stream: noise[members] for stream, noise in plan.stored.items()}
        seeds = self.seeds[members].tolist()
        return {
            stream: torch.stack([_draw(seed, stream, shape) for seed in seeds]).to(device)
            for stream, shape in plan.shapes.items()
        }

    def predict(self, model: nn.Module, x: Tensor) -> Tensor:
        """Give (members, rows, ...) predictions. The caller holds `evaluating(model)`."""
        seeds, modules = self.seeds.tolist(), list(model.modules())
        for module in modules if self.dropout and not self.shared else ():
            module.training = hides_dropout(module)
        for module in modules if self.fused else ():
            module.training |= calls_fused_attention(module)
        layout = [p.shape for p in model.parameters()], [*map(has_dropout_layer, modules)]
        signature = x.device, x.shape[1:], seeds, layout
        if self._plan is None or self._plan.signature != signature:
            self._plan = self._probe(model, x, signature)
        plan, run = self._plan, self._runner(model)

        def member(planned: dict[int, Tensor], seed: int | None = None) -> Tensor:
            def noise(stream: int, shape: tuple[int, ...]) -> Tensor:
                known = plan.shapes.get(stream)
                if known is not None and _broadcasts(known, shape):
                    return planned[stream]
                # Only this input takes this branch, so assume that its rows come first.
                if seed is None:
                    raise RuntimeError("members must take this branch one at a time")
                rows_first = stream % 2 and len(shape) > 1
                return _draw(seed, stream, (1, *shape[1:]) if rows_first else shape)

            return run(x, noise)

        # Hooks would see, and might keep, tensors that are only valid inside vmap.
        if plan.together and not any(m._forward_hooks or m._forward_pre_hooks for m in modules):
            room = _GROUP_VALUES if x.is_cpu else 64 * _GROUP_VALUES
            size = len(x) * plan.row_values + sum(map(math.prod, plan.shapes.values()))
            step = max(1, room // max(1, size))
            parts = (slice(start, start + step) for start in range(0, len(seeds), step))
            # Models fail under vmap in many ways. A true fault happens again in the loop below.
            with suppress(Exception), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "There is a performance drop")
                return torch.cat(
                    [torch.vmap(member)(self._noise(plan, p, x.device)) for p in parts]
                )
        outputs = []
        for number, seed in enumerate(seeds):
            seed_torch(seed)
            noise = self._noise(plan, slice(number, number + 1), x.device)
            outputs.append(member({stream: each[0] for stream, each in noise.items()}, seed))
        plan.together = False
        return torch.stack(outputs)


def _is_dropout_function(name: str, module: nn.Module) -> bool:
    return "dropout" in name.lower() and not isinstance(getattr(module, name, None), nn.Module)


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return len(shape) == len(to) and all(a in (1, b) for a, b in zip(shape, to, strict=True))
