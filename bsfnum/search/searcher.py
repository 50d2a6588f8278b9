"""What every search shares: seeds, training through joblib, the history and the checkpoint."""

import copy
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import joblib
import numpy as np
import torch
from tqdm import tqdm

from bsfnum._files.storage import PathLike
from bsfnum._support.checks import as_count
from bsfnum._support.tensors import next_seed
from bsfnum.core.batch import as_tree, tensors
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.loading import Loader
from bsfnum.core.running import own_randomness
from bsfnum.search.candidates import Candidate, Trainer, describe, train_candidate
from bsfnum.search.selection import Criterion, Device, Judge, classification_nll_criterion
from bsfnum.search.space import SearchSpace
from bsfnum.search.storage import Folder, save_members, stable_repr

_CONFIG, _TRAINING, CHOICE = range(3)  # what a seed is for


@dataclasses.dataclass(eq=False, repr=False)
class Searcher:
    """Trains `pool_size` candidates from a space, and keeps `ensemble_size` of them.

    These fields are the options of every searcher, and `RandomSearcher` describes them. A subclass
    adds its own as keyword-only fields.
    """

    space: SearchSpace
    train_fn: Trainer
    pool_size: int = 50
    ensemble_size: int = 5
    _: dataclasses.KW_ONLY
    device: Device = None
    criterion: Criterion | None = None
    seed: int | None = None
    checkpoint: PathLike | None = None
    n_jobs: int | None = None
    threads: int = 1

    def __post_init__(self) -> None:
        space = self.space
        if isinstance(space, type) or not all(hasattr(space, name) for name in ("sample", "build")):
            raise TypeError(f"space must be a SearchSpace object, not {space!r}")
        if not callable(self.train_fn):
            raise TypeError(f"train_fn must be a function of the model, not {self.train_fn!r}")
        self.pool_size = as_count(self.pool_size, "pool_size")
        self.ensemble_size = as_count(self.ensemble_size, "ensemble_size")
        if self.ensemble_size > self.pool_size:
            raise ValueError(
                f"ensemble_size={self.ensemble_size} exceeds pool_size={self.pool_size}"
            )
        self.criterion = self.criterion or classification_nll_criterion
        self.seed = None if self.seed is None else as_count(self.seed, "seed", minimum=0)
        self.threads = as_count(self.threads, "threads")
        self.history: list[Candidate] = []
        self.selected: list[Candidate] = []

    def save(self, path: PathLike) -> None:
        """Write the chosen members' configurations and weights to `path`, for `load_ensemble`."""
        if not self.selected:
            raise RuntimeError("there is no ensemble to save yet; run the search first")
        save_members(path, self.selected, self.space)

    def _start(self, loaders: Sequence[Loader], **settings: object) -> list[Judge]:
        """Check the validation data and the checkpoint, before anything is trained."""
        assert self.criterion is not None
        judges = [Judge(loader, self.device, self.criterion) for loader in loaders]
        self._folder, self._root_seed = None, next_seed(self.seed)
        if self.checkpoint is not None:
            settings |= {
                "method": type(self).__name__,
                "space": stable_repr(self.space)
                if dataclasses.is_dataclass(self.space)
                else type(self.space).__name__,
                "threads": self.threads,
                "pool_size": self.pool_size,
                "ensemble_size": self.ensemble_size,
                "criterion": getattr(self.criterion, "__name__", type(self.criterion).__name__),
                "validation data": [_fingerprint(judge) for judge in judges],
                "default dtype": str(torch.get_default_dtype()),
            }
            self._folder = Folder(self.checkpoint, self.space, settings, self.seed)
            self._root_seed = self._folder.root_seed
        self.history, self.selected = [], []
        return judges

    def _seed_for(self, purpose: int, index: int) -> int:
        return int(np.random.SeedSequence([self._root_seed, purpose, index]).generate_state(1)[0])

    def _propose(self, index: int, parent: Candidate | None = None) -> Candidate:
        with own_randomness(self._seed_for(_CONFIG, index)):
            config = (
                self.space.sample()
                if parent is None
                else self.space.mutate(copy.deepcopy(parent.config))
            )
        seed = self._seed_for(_TRAINING, index)
        return Candidate(
            index, copy.deepcopy(config), seed, None if parent is None else parent.index
        )

    def _generations(self, judges: list[Judge]) -> Iterator[list[Candidate]]:
        """Yield candidates to train. Each list is in `history` before the next is asked for."""
        yield [self._propose(index) for index in range(self.pool_size)]

    def _train_pool(self, judges: list[Judge]) -> list[int]:
        """Train every candidate, and give the indices of those that can be chosen."""
        train = joblib.delayed(train_candidate)
        arguments = self.space, self.train_fn, self.device, torch.get_default_dtype(), self.threads
        options = {"desc": type(self).__name__, "unit": "model", "leave": False, "disable": None}
        with tqdm(total=self.pool_size, **options) as bar:
            for generation in self._generations(judges):
                pending = []
                for candidate in generation:
                    if self._folder is not None and self._folder.restore(candidate):
                        self._admit(candidate, judges)
                        bar.update()
                    else:
                        pending.append(candidate)
                for candidate in _as_finished(
                    [train(each, *arguments) for each in pending], self.n_jobs
                ):
                    if self._folder is not None:
                        self._folder.store(candidate)
                    self._admit(candidate, judges)
                    bar.update()
        usable = [candidate.index for candidate in self.history if candidate.error is None]
        self._require(len(usable))
        return usable

    def _admit(self, candidate: Candidate, judges: list[Judge]) -> None:
        if candidate.model is not None:
            try:
                for judge in judges:
                    judge.add(candidate.index, candidate.model)
                scores = [judge.score([candidate.index]) for judge in judges]
            except Exception as error:
                candidate.error = describe(error)
            else:
                if all(map(math.isfinite, scores)):
                    candidate.score = scores[0]
                else:
                    candidate.error = "it diverged: its validation outputs or score are not finite"
        self.history.append(candidate)
        self.history.sort(key=lambda each: each.index)

    def _require(self, count: int) -> None:
        if count >= self.ensemble_size:
            return
        failed = [candidate for candidate in self.history if candidate.error is not None]
        for candidate in failed:  # so that a search with the fault mended tries them again
            if self._folder is not None:
                self._folder.forget(candidate)
        cause = (
            f"candidate {failed[0].index}: {failed[0].error}"
            if failed
            else "the criterion is not finite"
        )
        raise RuntimeError(
            f"only {count} of {self.pool_size} candidates can be used, but ensemble_size is "
            f"{self.ensemble_size}. The first cause is {cause}"
        )

    def _finish(self, chosen: Sequence[int]) -> Ensemble:
        self._require(len(chosen))
        self.selected = [self.history[index] for index in chosen]
        return (
            Ensemble(c.model for c in self.selected if c.model is not None).to(self.device).eval()
        )

    def _search(self, loaders: Sequence[Loader], **settings: object) -> Ensemble:
        judges = self._start(loaders, **settings)
        return self._finish(judges[0].select(self._train_pool(judges), self.ensemble_size))


def _as_finished(tasks: list[Any], n_jobs: int | None) -> Iterator[Candidate]:
    """Yield results as they come or, if the back end cannot, a round of its workers at a time."""
    if joblib.parallel.get_active_backend()[0].supports_return_generator:
        yield from joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(tasks)
        return
    workers = joblib.effective_n_jobs(n_jobs)
    with joblib.Parallel(n_jobs, batch_size=1) as parallel:
        for start in range(0, len(tasks), workers):
            yield from parallel(tasks[start : start + workers])


def _fingerprint(judge: Judge) -> str:
    """Summarise the validation rows in a way that their order does not change."""
    if not judge.built_in:
        return "unknown"
    parts = [part for x in judge.inputs for part in tensors(as_tree(x, torch.nn.Identity()))]
    inputs, targets = (
        math.fsum(part.cpu().double().abs().sum().item() for part in each)
        for each in (parts, judge.targets)
    )
    return f"{sum(map(len, judge.targets))} rows, {inputs:.6g}, {targets:.6g}"
