"""Neural ensemble search by random sampling and by regularised evolution (Zaidi et al. 2021)."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from bsfnum._support.checks import as_count
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.loading import Loader
from bsfnum.search.candidates import Candidate
from bsfnum.search.searcher import CHOICE, Searcher
from bsfnum.search.selection import Judge


class RandomSearcher(Searcher):
    """NES-RS: train random architectures, then choose among them by forward selection.

    Every searcher has these arguments and attributes.

    Args:
        space: The architectures to draw from.
        train_fn: Trains a model in place, or returns the trained one.
        pool_size: How many candidates to train.
        ensemble_size: How many of them to keep.
        device: Where candidates are trained and judged; by default the CPU.
        criterion: As for `forward_select`. The default is for classification.
        seed: Makes the search repeatable. Each candidate has seeds of its own, which are given to
            the global generators, so the result does not depend on `n_jobs`.
        checkpoint: A folder that keeps each finished candidate. Searching again resumes.
        n_jobs: joblib's workers. By default its active setting, which is the calling process.
        threads: torch's threads for each candidate. It is fixed because it changes rounding.

    Attributes:
        history: Every finished `Candidate` of the last search, in order.
        selected: The candidates that its ensemble holds.

    Examples:
        >>> import torch
        >>> from bsfnum.search.nes import RandomSearcher
        >>> from bsfnum.search.space import MLPSpace
        >>> def train(model): ...  # your training loop
        >>> searcher = RandomSearcher(MLPSpace(4, 2), train, pool_size=6, ensemble_size=2)
        >>> ensemble = searcher.search([(torch.rand(8, 4), torch.arange(8) % 2)])
        >>> ensemble.num_members, len(searcher.history)
        (2, 6)
    """

    def search(self, val_loader: Loader) -> Ensemble:
        """Train the pool, and choose from it on the (inputs, targets) batches of `val_loader`."""
        return self._search([val_loader])


@dataclass(eq=False, repr=False, kw_only=True)
class EvolutionarySearcher(Searcher):
    """NES-RE: mutate members of the best ensemble of a population whose oldest members retire.

    `space`, `train_fn`, `pool_size`, `ensemble_size`, `device`, `criterion`, `seed`, `checkpoint`,
    `n_jobs` and `threads` are as for [`RandomSearcher`][bsfnum.search.nes.RandomSearcher], and so
    are `history`, `selected` and `save`.

    Args:
        population_size: By default a third of the pool. It is at most `pool_size`.
        num_parent_candidates: The size of the ensemble that a parent is drawn from.
        generation_size: Children that are planned together, and so can train in parallel.

    Examples:
        >>> import torch
        >>> from bsfnum.search.nes import EvolutionarySearcher
        >>> from bsfnum.search.space import MLPSpace
        >>> def train(model): ...  # your training loop
        >>> searcher = EvolutionarySearcher(MLPSpace(4, 2), train, pool_size=6, ensemble_size=2)
        >>> ensemble = searcher.search([(torch.rand(8, 4), torch.arange(8) % 2)])
        >>> ensemble.num_members, len(searcher.history)
        (2, 6)
    """

    population_size: int | None = None
    num_parent_candidates: int = 3
    generation_size: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if not hasattr(self.space, "mutate"):
            kind = type(self.space).__name__
            raise TypeError(f"space must have mutate(config), which {kind} lacks")
        if self.population_size is None:
            self.population_size = max(2, self.pool_size // 3)
        self.population_size = min(
            as_count(self.population_size, "population_size"), self.pool_size
        )
        self.num_parent_candidates = as_count(self.num_parent_candidates, "num_parent_candidates")
        self.generation_size = as_count(self.generation_size, "generation_size")

    def search(self, val_loader: Loader, val_loader_shift: Loader | None = None) -> Ensemble:
        """Evolve the pool, then choose from all of it on `val_loader`.

        With `val_loader_shift`, each child's parent is chosen on one of the two, at random, so the
        pool also holds architectures that stand up to the shift.
        """
        loaders = [val_loader] if val_loader_shift is None else [val_loader, val_loader_shift]
        names = "population_size", "num_parent_candidates", "generation_size"
        return self._search(loaders, **{name: getattr(self, name) for name in names})

    def _generations(self, judges: list[Judge]) -> Iterator[list[Candidate]]:
        assert self.population_size is not None
        yield [self._propose(index) for index in range(self.population_size)]
        for start in range(self.population_size, self.pool_size, self.generation_size):
            population = [c.index for c in self.history if c.error is None][-self.population_size :]
            elites = [judge.select(population, self.num_parent_candidates) for judge in judges]
            children = []
            for index in range(start, min(start + self.generation_size, self.pool_size)):
                draws = random.Random(self._seed_for(CHOICE, index))
                parents = draws.choice(elites)
                children.append(
                    self._propose(index, self.history[draws.choice(parents)] if parents else None)
                )
            yield children
