"""Ways to split rows into folds."""

import abc
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bsfnum._support.arrays import Ints
from bsfnum._support.checks import as_count
from bsfnum._support.tensors import local_generator, to_numpy


def other_rows(rows: Ints, n_samples: int) -> Tensor:
    return torch.from_numpy(np.delete(np.arange(n_samples), rows))


class Splitter(abc.ABC):
    """Holds each row out exactly once."""

    @abc.abstractmethod
    def held_out(self, n_samples: int) -> list[Ints]:
        """Give the rows that each fold holds out."""

    def split(self, n_samples: int) -> tuple[tuple[Tensor, Tensor], ...]:
        """Give each fold's (training rows, held-out rows), among `n_samples` rows."""
        folds = self.held_out(n_samples)
        return tuple((other_rows(rows, n_samples), torch.from_numpy(rows)) for rows in folds)


@dataclass(frozen=True)
class KFold(Splitter):
    """Split the rows into `n_splits` runs of near-equal length: with `shuffle`, in random order.

    With no `seed`, each use draws new folds. Global random state is never read or changed.

    Examples:
        >>> from bsfnum.model_selection import KFold
        >>> [held_out.tolist() for _, held_out in KFold(2, shuffle=False).split(5)]
        [[0, 1, 2], [3, 4]]
    """

    n_splits: int = 5
    shuffle: bool = True
    seed: int | None = None

    def __post_init__(self) -> None:
        as_count(self.n_splits, "n_splits", minimum=2)
        if not isinstance(self.shuffle, bool | np.bool_):
            raise TypeError(f"shuffle must be True or False, not {self.shuffle!r}; name seed=")
        if self.seed is not None:
            as_count(self.seed, "seed", minimum=0)

    def held_out(self, n_samples: int) -> list[Ints]:
        if as_count(n_samples, "n_samples", minimum=0) < self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} exceeds the {n_samples} samples; use fewer folds"
            )
        if not self.shuffle:
            return np.array_split(np.arange(n_samples), self.n_splits)
        order = torch.randperm(n_samples, generator=local_generator(self.seed), device="cpu")
        return np.array_split(to_numpy(order), self.n_splits)


@dataclass(frozen=True)
class LeaveOneOut(Splitter):
    """Hold out each row alone. In closed form, this costs a few fits, not one for each row.

    Examples:
        >>> from bsfnum.model_selection import LeaveOneOut
        >>> LeaveOneOut().split(3)[0]
        (tensor([1, 2]), tensor([0]))
    """

    def held_out(self, n_samples: int) -> list[Ints]:
        return list(np.arange(as_count(n_samples, "the number of samples", minimum=2))[:, None])
