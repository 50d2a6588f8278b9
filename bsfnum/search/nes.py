"""Neural ensemble search by random sampling and by regularised evolution (Zaidi et al. 2021)."""

import random
from collections.abc import Iterator
from typing import Any

from bsfnum._inputs import as_count
from bsfnum.core.ensemble import Ensemble
from bsfnum.search.candidates import Candidate, Trainer
from bsfnum.search.searcher import CHOICE, Searcher
from bsfnum.search.selection import Judge
from bsfnum.search.space import SearchSpace


class RandomSearcher(Searcher):
    """NES-RS: train random architectures, then choose among them by forward selection."""

    def search(self, val_loader: Any) -> Ensemble:
        """Train the pool, then choose from it on `val_loader`."""
        return self._search([val_loader])


class EvolutionarySearcher(Searcher):
    """NES-RE: mutate members of the best ensemble of a population whose oldest members retire.

    Args:
        population_size: By default a third of the pool. It is at most `pool_size`.
        num_parent_candidates: The size of the ensemble that a parent is drawn from.
        generation_size: Children that are planned together, and so can train in parallel.
        options: As for `Searcher`.
    """

    def __init__(
        self,
        space: SearchSpace,
        train_fn: Trainer,
        pool_size: int = 50,
        ensemble_size: int = 5,
        *,
        population_size: int | None = None,
        num_parent_candidates: int = 3,
        generation_size: int = 4,
        **options: Any,
    ) -> None:
        super().__init__(space, train_fn, pool_size, ensemble_size, **options)
        if not hasattr(space, "mutate"):
            raise TypeError(f"space must have mutate(config), which {type(space).__name__} lacks")
        if population_size is None:
            population_size = max(2, self.pool_size // 3)
        self.population_size = min(as_count(population_size, "population_size"), self.pool_size)
        self.num_parent_candidates = as_count(num_parent_candidates, "num_parent_candidates")
        self.generation_size = as_count(generation_size, "generation_size")

    def search(self, val_loader: Any, val_loader_shift: Any = None) -> Ensemble:
        """Evolve the pool, then choose from all of it on `val_loader`.

        With `val_loader_shift`, each child's parent is chosen on one of the two, at random, so the
        pool also holds architectures that stand up to the shift.
        """
        loaders = [val_loader] if val_loader_shift is None else [val_loader, val_loader_shift]
        names = "population_size", "num_parent_candidates", "generation_size"
        return self._search(loaders, **{name: getattr(self, name) for name in names})

    def _generations(self, judges: list[Judge]) -> Iterator[list[Candidate]]:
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
