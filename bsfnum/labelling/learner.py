"""Fit a posterior method to rows of a pool, and run a frozen backbone over the pool only once."""

import copy
import functools
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm import tqdm

from bsfnum._support.memory import free_memory
from bsfnum.core import batch
from bsfnum.core.columns import column_names
from bsfnum.core.loading import Pool
from bsfnum.core.running import own_randomness
from bsfnum.methods._adapter import Adapter
from bsfnum.methods._method import Method

_BATCH = 32  # for a method that takes only loaders


class Learner:
    """The user's method, or its head alone if the pool's features can be kept."""

    def __init__(self, method: Any, source: Pool, options: dict[str, Any], seed: int) -> None:
        self.method, self.source, self.options, self.seed = method, source, options, seed
        self._split: Adapter | None = None  # the backbone's, if its features are kept

    @functools.cached_property
    @torch.no_grad()
    def view(self) -> tuple[Any, Pool]:
        """Give the method that is fitted, and the pool as that method reads it."""
        source, model = self.source, self.source.model
        rows = torch.arange(len(source), device="cpu")
        if not isinstance(self.method, Method):
            return self.method, source
        with own_randomness(self.seed):
            x = batch.as_tree(source.read(rows[:1]), model)
            if (split := self.method.headless(x, self.options.get("epochs"))) is None:
                return self.method, source
            adapter, head = split
            first = adapter.features(x, model)
            vector = first.numel() == max(first.shape)  # and so of one shape in every batch
            if not vector or 2 * first.nbytes * len(source) > free_memory():
                return self.method, source
            kept = first.new_empty(len(source), *first.shape[1:], device="cpu")
            for part in tqdm(rows.split(source.step), "Features", leave=False, disable=None):
                kept[part] = adapter.features(batch.as_tree(source.read(part), model), model).cpu()
        adapter.columns, self._split = column_names(source.read(rows[:1])), adapter
        return head, Pool(kept, head.model)

    def fitted(self, rows: Tensor, y: Tensor) -> Any:
        """Give a copy of the viewed method that has learnt these rows."""
        method, pool = self.view
        with own_randomness(self.seed):
            x = pool.read(rows)
            inputs = batch.as_input(x, method.model)
            batch.require_numbers(inputs, "pool", rows)
            if isinstance(method, Method):
                method, options = copy.copy(method), dict(self.options)
                if self._split:  # as for the whole network, whose features are not a table
                    options["standardize"] = False
                method.fit(x, y, **options)
                return method
            method, y = copy.deepcopy(method), batch.moved(y, method.model)

            def collate(places: list[int]) -> tuple[Any, Tensor]:
                return batch.take(inputs, places), y[places]

            places: Any = range(len(y))
            method.fit(DataLoader(places, _BATCH, True, collate_fn=collate), **self.options)
        return method

    def whole(self, fitted: Any, classes: list[Any] | None = None) -> Any:
        """Turn a result of `fitted` into a method that takes the user's own inputs."""
        if not isinstance(fitted, Method):
            return fitted
        return self.method.holding(fitted, self._split, classes)

    def adopt(self, fitted: Any, classes: list[Any] | None) -> None:
        vars(self.method).update(vars(self.whole(fitted, classes)))
