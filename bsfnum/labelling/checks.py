"""Check rows: a random sample of the pool, on which a model can be judged without bias.

They are the first rows of one random order. A row there that is labelled already, or is a copy of a
labelled one, is a check at no cost.
"""

import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from bsfnum._support.tensors import local_generator
from bsfnum.core.loading import Pool
from bsfnum.labelling.record import Record

_BLOCK = 32


class Checks:
    def __init__(self, pool: Pool, record: Record) -> None:
        self.pool, self.record, self._digests = pool, record, dict[int, bytes]()

    @functools.cached_property
    def _order(self) -> Tensor:
        generator = local_generator(self.record.header["seed"])
        return torch.randperm(len(self.pool), generator=generator, device="cpu")

    def _keyed(self, rows: list[int]) -> list[tuple[int, bytes]]:
        if new := [row for row in rows if row not in self._digests]:
            digests = self.pool.digests(torch.tensor(new, device="cpu"))
            self._digests.update(zip(new, digests, strict=True))
        return [(row, self._digests[row]) for row in rows]

    def _in_order(self) -> Iterator[tuple[int, bytes]]:
        for start in range(0, len(self._order), _BLOCK):
            yield from self._keyed(self._order[start : start + _BLOCK].tolist())

    @property
    def reserve(self) -> int:
        """How many coming checks a strategy must leave alone.

        It picks a row that stands for its neighbours, so a fit that leaves that row out does worse
        on it than on a new one.
        """
        return (
            min(len(self.pool) // 25, max(30, len(self.record.checks)))
            if self.record.header["check_share"]
            else 0
        )

    def next(self, n: int, picked: Sequence[int] = ()) -> list[int]:
        """Give the next n rows that need a label, or all that are left."""
        seen, rows = {key for _, key in self._keyed([*self.record.taken, *picked])}, list[int]()
        for row, key in self._in_order() if n else ():
            if key not in seen:
                seen.add(key)
                rows.append(row)
                if len(rows) == n:
                    break
        return rows

    def holders(self) -> list[int]:
        """Give, for each labelled row, the first labelled one with the same inputs."""
        first: dict[bytes, int] = {}
        return [first.setdefault(key, row) for row, key in self._keyed([*self.record.labels])]

    def known(self) -> list[int]:
        """List the labelled rows that are checks. Copies count once."""
        record, found = self.record, dict[int, None]()
        holders = {key: row for row, key in self._keyed([*record.labels])[::-1]}
        seen = {key for _, key in self._keyed(record.taken)}
        for _, key in self._in_order():
            if key not in seen:  # with none asked for, labels that happen to lead may be biased
                return [*found] if record.checks else []
            if key in holders:
                found[holders[key]] = None
        return [*found]
