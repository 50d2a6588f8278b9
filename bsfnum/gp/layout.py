"""What the columns of a site mean, and coordinates that put them on one scale."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from bsfnum._support.arrays import Floats, Ints

Sites = Any  # (rows, columns) floats, or a sparse array where the layout has edges

_NARROW = 3  # a part that varies less than the widest by this factor gets a scale of its own
_ROOT_OFFSET = 0.02  # keeps the slope finite at zero, or no smooth response would suit the roots


class Kind(enum.Enum):
    SHARES = "shares"  # non-negative columns that sum to one
    NUMBERS = "numbers"  # columns that share one length
    LABEL = "label"  # one column of integer codes, which are the same or different


class Block(NamedTuple):
    """One factor's columns."""

    kind: Kind
    width: int = 1


@dataclass(frozen=True, eq=False)
class Layout:
    """The factors of a site, in the order of its columns.

    Attributes:
        region: Sites that fill the design. Lengths are relative to it, or else to the data.
        edges: A sparse matrix that takes differences between linked columns. With it, a site is a
            sparse row of weights on the columns, and the prior is that linked columns are alike.
    """

    blocks: Sequence[Block]
    region: Floats | None = None
    edges: "scipy.sparse.sparray | None" = None

    def __post_init__(self) -> None:
        for kind, width in self.blocks:
            if width < 1 or (kind is Kind.LABEL and width != 1):
                raise ValueError(f"a block of {kind.value} cannot be {width} columns wide")

    @cached_property
    def owners(self) -> Ints:
        """Each column's block."""
        return np.repeat(np.arange(len(self.blocks)), [block.width for block in self.blocks])

    def columns(self, kind: Kind) -> NDArray[np.bool_]:
        return np.array([block.kind is kind for block in self.blocks])[self.owners]

    def frame(self, sites: Floats, rooted: bool = False) -> "Frame":
        """Give the frame of the region, or of these sites if there is none."""
        return Frame.around(self, sites if self.region is None else self.region, sites, rooted)


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates in which a region has mean squared norm one, shared equally among its factors.

    Attributes:
        numbers: The columns that are not labels, less those that never vary.
        labels: The columns that are, likewise.
        rooted: Which of `numbers` have their square root taken first. That suits a response to
            small amounts of a part.
        gaps: The squared distance between two different codes of each label.
    """

    layout: Layout
    numbers: Ints
    labels: Ints
    rooted: NDArray[np.bool_]
    centre: Floats
    scales: Floats
    gaps: Floats

    @classmethod
    def around(cls, layout: Layout, region: Floats, sites: Floats, rooted: bool) -> "Frame":
        """`sites` give the scale of a factor that is constant in `region`."""
        is_label, roots = layout.columns(Kind.LABEL), layout.columns(Kind.SHARES) & rooted
        region, sites = _rooted(region, roots), _rooted(sites, roots)
        centre, spreads = region.mean(axis=0), region.std(axis=0)
        scales = np.zeros(len(centre))
        for index, block in enumerate(layout.blocks):
            own = layout.owners == index
            spread = spreads[own]
            if spread.max() <= 1e-9 and len(sites):
                spread = np.sqrt(np.square(sites[:, own] - centre[own]).mean(axis=0))
            if (widest := spread.max()) <= 1e-9:
                continue
            scale = np.full(block.width, widest)
            if block.kind is Kind.SHARES:
                # Parts share one scale, except those that vary far less than the others.
                scale = np.where(
                    spread > 1e-6 * widest, np.minimum(_NARROW * spread, widest), widest
                )
            scales[own] = scale * np.linalg.norm(spread / scale)
        if not scales.any():
            scales[:] = 1
        factors = len(np.unique(layout.owners[scales > 0]))
        numbers, labels = (np.flatnonzero((scales > 0) & each) for each in (~is_label, is_label))
        scales, gaps = scales[numbers] * np.sqrt(factors), np.full(len(labels), 2 / factors)
        return cls(layout, numbers, labels, roots[numbers], centre[numbers], scales, gaps)

    @cached_property
    def owners(self) -> Ints:
        """The block of each of `numbers`, then of each of `labels`."""
        return self.layout.owners[np.append(self.numbers, self.labels)]

    def __call__(self, sites: Floats) -> Floats:
        """Give the (rows, numbers) coordinates."""
        rows = sites if len(self.numbers) == sites.shape[1] else sites[:, self.numbers]
        return (_rooted(rows, self.rooted) - self.centre) / self.scales


def _rooted(rows: Floats, columns: NDArray[np.bool_]) -> Floats:
    return np.where(columns, np.sqrt(np.abs(rows) + _ROOT_OFFSET), rows) if columns.any() else rows


def stacked(a: Sites, b: Sites) -> Sites:
    return scipy.sparse.vstack([a, b], "csr") if scipy.sparse.issparse(a) else np.vstack([a, b])


def chunks(rows: int, width: int, values: int = 1 << 20) -> list[slice]:
    """Cut `rows` rows into slices of about that many values."""
    step = max(1, values // max(width, 1))
    return [slice(start, start + step) for start in range(0, max(rows, 1), step)]
