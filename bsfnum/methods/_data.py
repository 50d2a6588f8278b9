"""Training data as batches whose rows have positions."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from bsfnum._support.memory import free_memory
from bsfnum.core import batch
from bsfnum.core.batch import Inputs
from bsfnum.core.running import own_randomness

_COMPARED_ROWS = 256  # read twice, to see whether a loader augments them


class Batch(NamedTuple):
    x: Inputs
    y: Tensor
    rows: Tensor  # positions in the dataset, or in the stream

    def take(self, index: Tensor | slice) -> "Batch":
        return Batch(batch.take(self.x, index), self.y[index], self.rows[index])


@dataclass(frozen=True)
class Batches:
    """Rows that can be gone through again and again.

    Attributes:
        read: Gives the batches at the listed positions; for a stream, whatever comes.
        order: Gives one epoch's positions. A stream has none.
        size: The number of positions, where it is known.
        fixed: Whether a position is known to give the same row each time.
    """

    read: Callable[[Sequence[Tensor]], Iterable[Batch]]
    order: Callable[[], Sequence[Tensor]] | None = None
    size: int = 0
    fixed: bool = True

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.read(() if self.order is None else self.order()))

    def mapped(self, function: Callable[[Batch], Batch]) -> "Batches":
        return replace(self, read=lambda order: map(function, self.read(order)))

    def only(self, chosen: Tensor) -> "Batches":
        """Give the rows at whose positions `chosen` is true."""
        if self.order is None:
            return self.without(~chosen)
        order = self.order()
        rows = torch.cat([*order]).unique()
        return replace(self, order=lambda: rows[chosen[rows]].split(len(order[0])))

    def without(self, held: Tensor) -> "Batches":
        """Give the other rows, in an order that still changes from epoch to epoch."""
        parts = self.mapped(lambda each: each.take(~held[each.rows % len(held)]))
        return Batches(lambda _: (each for each in parts if len(each.rows)))

    def repeats(self) -> bool:
        """Tell whether positions give the same inputs each time."""
        if self.fixed:
            return True
        order = () if self.order is None else self.order()
        with own_randomness():
            passes = [[batch.tensors(b.x) for b in leading(self.read(order))] for _ in range(2)]
        return all(map(torch.equal, *(itertools.chain(*each) for each in passes)))

    def listed(self) -> "Batches | None":
        """Give one pass that is kept in memory, if it fits."""
        kept, room = [], free_memory() // 4
        for each in self:
            kept.append(each)
            if (room := room - sum(part.nbytes for part in batch.tensors(each.x))) < 0:
                return None
        return Batches(lambda _: kept)

    def kept(self) -> "Batches":
        """Read rows that repeat only once. They are batched as before, unless they are ragged."""
        if self.order is None:
            return self.listed() or self
        order, rows = self.order(), torch.arange(self.size, device="cpu")
        if self.size > 2 * sum(map(len, order)):  # the sampler takes a small part of its dataset
            return self
        listed = replace(self, order=lambda: rows.split(len(order[0]))).listed()
        parts = [] if listed is None else list(listed)
        shapes = {tuple(t.shape[1:] for t in (*batch.tensors(b.x), b.y)) for b in parts}
        if len(shapes) != 1 or sum(len(part.rows) for part in parts) != self.size:
            return (listed and self.listed()) or self
        x = batch.each_tensor(lambda *each: torch.cat(each), *(part.x for part in parts))
        whole = Batch(x, torch.cat([part.y for part in parts]), rows)
        return replace(self, read=slicer(whole), fixed=True)


def leading(batches: Iterable[Batch], rows: int = _COMPARED_ROWS) -> Iterator[Batch]:
    for each in batches:
        yield each
        if (rows := rows - len(each.rows)) <= 0:
            return


def slicer(whole: Batch) -> Callable[[Sequence[Tensor]], Iterable[Batch]]:
    return lambda order: (whole.take(rows) for rows in order)
