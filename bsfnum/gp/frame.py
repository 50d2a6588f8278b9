"""Coordinates that put every factor on one scale."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from bsfnum._support.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates in which a region has mean squared norm one, shared equally among its factors.

    Attributes:
        numbers: The columns that are not labels, less those that never vary.
        labels: The columns that are, likewise.
        owners: The block of each of `numbers`, then of each of `labels`.
        is_part: Marks the columns of a site that are parts of a mixture.
        sqrt_offset: If it is given, parts are replaced by the square root of themselves plus this.
        gaps: The squared distance between two different codes of each label.
    """

    numbers: Ints
    labels: Ints
    owners: Ints
    is_part: Bools
    sqrt_offset: float | None
    centre: Floats
    scales: Floats
    gaps: Floats

    @property
    def parts(self) -> Bools:
        """Marks those of `numbers` that are parts of a mixture."""
        return self.is_part[self.numbers]

    def __call__(self, sites: Floats) -> Floats:
        """Give the (rows, numbers) coordinates."""
        rows = with_roots(sites, self.is_part, self.sqrt_offset)
        if len(self.numbers) < sites.shape[1]:
            rows = rows[:, self.numbers]
        return (rows - self.centre) / self.scales

    def squared_distances(self, a: Floats, b: Floats) -> Floats:
        """Give the (a, b) squared distances, which are two on average in the region."""
        squares: Floats = cdist(self(a), self(b), "sqeuclidean")
        for column, gap in zip(self.labels, self.gaps, strict=True):
            squares += gap * (a[:, column, None] != b[:, column])
        return squares


def with_roots(rows: Floats, columns: Bools, offset: float | None) -> Floats:
    return rows if offset is None else np.where(columns, np.sqrt(np.abs(rows) + offset), rows)
