"""One candidate of a search: its record, its training, and its rebuilding from stored weights."""

import copy
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from bsfnum._support.checks import require_type
from bsfnum.core.base import BaseBayesianEnsemble
from bsfnum.core.running import own_randomness
from bsfnum.search.selection import Device
from bsfnum.search.space import Config, SearchSpace

Trainer = Callable[[nn.Module], object]


@dataclass
class Candidate:
    """An entry of a search's history.

    Attributes:
        parent: The index of the candidate that it is a mutation of, if any.
        score: The criterion of this model alone; None if it failed.
        seconds: The time that building and training took.
        error: Why it failed, if it did.
    """

    index: int
    config: Config
    seed: int
    parent: int | None = None
    score: float | None = None
    seconds: float = 0.0
    error: str | None = None
    model: nn.Module | None = field(default=None, repr=False, compare=False)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def train_candidate(
    candidate: Candidate,
    space: SearchSpace,
    train_fn: Trainer,
    device: Device,
    dtype: torch.dtype,
    threads: int,
) -> Candidate:
    """Build and train, with the same seed, default dtype and threads in any process."""
    if torch.cuda.is_available():  # its generators, which need the seed too, do not exist before
        torch.cuda.init()
    with own_randomness(candidate.seed), torch.enable_grad():
        before, start = (torch.get_default_dtype(), torch.get_num_threads()), time.perf_counter()
        try:
            torch.set_default_dtype(dtype)
            torch.set_num_threads(threads)
            model = space.build(copy.deepcopy(candidate.config))
            require_type(model, nn.Module, "the result of build")
            returned = train_fn(model.to(device))
            parts = [*returned.values()] if isinstance(returned, dict) else returned
            parts = parts if isinstance(parts, tuple | list) else [parts]  # as in (model, history)
            if any(isinstance(part, BaseBayesianEnsemble) for part in parts):
                raise TypeError(
                    "train_fn returned a posterior method, which leaves the network untrained; "
                    "return method.sample_models(1)[0]"
                )
            model = next((p for p in parts if type(p) is type(model)), model)
            model = returned if isinstance(returned, nn.Module) else model
            model.zero_grad()
            candidate.model = model.cpu().eval()
        except Exception as error:
            candidate.error = describe(error)
        finally:
            torch.set_default_dtype(before[0])
            torch.set_num_threads(before[1])
    candidate.seconds = time.perf_counter() - start
    return candidate


def rebuild(space: SearchSpace, config: Config, seed: int, weights: Mapping[str, Any]) -> nn.Module:
    with own_randomness(seed):
        model = space.build(copy.deepcopy(config))
    model.load_state_dict(weights, assign=True)
    return model.eval()
