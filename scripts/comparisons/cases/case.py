"""What a timed case is, and the inputs that several use."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

PEERS = {"torch_bsf": "pytorch-bsf", "bensemble": "bensemble"}
FORMS = {"tensor": torch.from_numpy, "array": np.asarray, "table": pd.DataFrame}


class Case(NamedTuple):
    name: str
    target: float  # the least speed-up or, with no rival, the most seconds
    ours: Callable
    rival: str | None = None
    theirs: Callable | None = None  # of a list of calls, the fastest counts
    same: bool = False  # whether both must give one answer
    times_itself: bool = False  # the call returns its own seconds
    group: str = ""


class Library:
    """The names of bsfnum or of a peer, whichever of the usual modules holds them."""

    _MODULES = (
        *("", ".active_learning", ".model_selection", ".sampling", ".preprocessing", ".metrics"),
        *(
            ".core.ensemble",
            ".layers",
            ".search.selection",
            ".uncertainty.decomposition",
            ".uncertainty",
            ".calibration.scaling",
        ),
    )

    def __init__(self, package):
        self.package, self.ours = package, package == "bsfnum"
        importlib.import_module(package)

    def __getattr__(self, name):
        for suffix in self._MODULES:
            try:
                return getattr(importlib.import_module(self.package + suffix), name)
            except (ModuleNotFoundError, AttributeError):
                continue
        raise AttributeError(name)


def beside(peer, name, target, build, *arguments, same=False):
    """Make a case of `build(library, seed, *arguments)`, which serves for both libraries."""

    def with_library(package, seed):
        return build(Library(package), seed, *arguments)

    ours, theirs = partial(with_library, "bsfnum"), partial(with_library, peer)
    return Case(name, target, ours, PEERS[peer], theirs, same)


def blends(rows, width, seed):
    return np.random.default_rng(seed).dirichlet(np.ones(width), rows)


def response(points, outputs, seed):
    random = np.random.default_rng([seed, 1])
    values = np.sin(points @ random.normal(0, 2, (points.shape[1], outputs)))
    return values + random.normal(0, 0.05, values.shape)


def as_form(library, form, array):
    """Give bsfnum the user's own kind of data. The peers take only tensors."""
    return FORMS[form if library.ours else "tensor"](array)
