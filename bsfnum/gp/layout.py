"""What the columns of a site mean, and the kernel that they make together."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from bsfnum._support.arrays import Bools, Floats, Ints
from bsfnum.gp.defaults import DEFAULTS, Defaults
from bsfnum.gp.frame import Frame, with_roots
from bsfnum.gp.kernels import GraphKernel, Kernel, Metric, OnColumns, StationaryKernel
from bsfnum.gp.sites import Sites

_CONSTANT = 1e-9  # the deviation below which a column does not vary


class Kind(enum.Enum):
    """How a factor's columns enter the kernel. The first three join one shared distance."""

    SHARES = "shares"  # non-negative columns that sum to one
    NUMBERS = "numbers"  # columns that share one length
    LABEL = "label"  # one column of integer codes, which are the same or different
    TIMES = "times"  # columns with a kernel of their own, which multiplies the shared one
    PLUS = "plus"  # columns with a kernel of their own, which is added to that product


class Block(NamedTuple):
    """One factor's columns, and its own kernel if its kind has one."""

    kind: Kind
    width: int = 1
    kernel: Kernel | None = None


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
        for kind, width, kernel in self.blocks:
            if width < 1 or (kind is Kind.LABEL and width != 1):
                raise ValueError(f"a block of {kind.value} cannot be {width} columns wide")
            if (kind in (Kind.TIMES, Kind.PLUS)) != (kernel is not None):
                raise ValueError("a block has a kernel if, and only if, its kind is TIMES or PLUS")

    @cached_property
    def owners(self) -> Ints:
        """Each column's block."""
        return np.repeat(np.arange(len(self.blocks)), [block.width for block in self.blocks])

    def columns(self, kind: Kind) -> Bools:
        return np.array([block.kind is kind for block in self.blocks])[self.owners]

    def _own_kernels(self, kind: Kind) -> list[Kernel]:
        kernels: list[Kernel] = []
        start = 0
        for block in self.blocks:
            if block.kind is kind and block.kernel is not None:
                kernels.append(OnColumns(block.kernel, slice(start, start + block.width)))
            start += block.width
        return kernels

    def kernel(self, shared: Kernel, like: Kernel | None = None) -> Kernel:
        """Join the factors' own kernels to the shared one, with their parameters as in `like`."""
        whole = shared
        for own in self._own_kernels(Kind.TIMES):
            whole = whole * own
        for own in self._own_kernels(Kind.PLUS):
            whole = whole + own
        if like is None or whole is shared:
            return whole
        tuned = like.parameters[len(like.first.parameters) :]
        return whole.with_parameters(np.append(shared.parameters, tuned))

    def usual_kernel(self, sites: Sites, defaults: Defaults = DEFAULTS) -> Kernel:
        """Give the kernel to plan with when there are no responses to tune one on."""
        if self.edges is not None:
            return GraphKernel(self.edges)
        metric = Metric(self.frame(sites, defaults), defaults.lengths)
        return self.kernel(StationaryKernel.of_length(metric, defaults.lengths.median))

    def distance(self, sites: Sites) -> Frame | Kernel:
        """Give what measures `squared_distances` before any tuning, in the frame of `sites`."""
        if self.edges is None and all(block.kernel is None for block in self.blocks):
            return self.frame(sites)
        return 2 * self.usual_kernel(sites)

    def _moments(self, sites: Floats, offset: float | None) -> tuple[Floats, Floats]:
        """Give each column's mean and deviation in the region, or else among some sites."""
        if self.region is None:
            return sites.mean(axis=0), sites.std(axis=0)
        if offset not in self._region_moments:
            region = with_roots(self.region, self.columns(Kind.SHARES), offset)
            self._region_moments[offset] = region.mean(axis=0), region.std(axis=0)
        return self._region_moments[offset]

    @cached_property
    def _region_moments(self) -> dict[float | None, tuple[Floats, Floats]]:
        return {}

    def frame(
        self, sites: Floats, defaults: Defaults = DEFAULTS, sqrt_inputs: bool = False
    ) -> Frame:
        """Give the frame of the region. `sites` stand for it where it is absent, or is constant."""
        parts = self.columns(Kind.SHARES)
        offset = defaults.sqrt_offset if sqrt_inputs else None
        sites = with_roots(sites, parts, offset)
        centre, spreads = self._moments(sites, offset)
        shared = np.array([block.kernel is None for block in self.blocks])
        scales = np.zeros(len(centre))
        for index in np.flatnonzero(shared).tolist():
            own = self.owners == index
            spread = spreads[own]
            if spread.max() <= _CONSTANT and len(sites):
                spread = np.sqrt(np.square(sites[:, own] - centre[own]).mean(axis=0))
            if spread.max() > _CONSTANT:
                scales[own] = _scales(self.blocks[index].kind, spread, defaults)
        if not scales.any():
            scales[shared[self.owners]] = 1
        factors = max(1, len(np.unique(self.owners[scales > 0])))
        is_label = self.columns(Kind.LABEL)
        numbers = np.flatnonzero((scales > 0) & ~is_label)
        labels = np.flatnonzero((scales > 0) & is_label)
        return Frame(
            numbers,
            labels,
            self.owners[np.append(numbers, labels)],
            parts,
            offset,
            centre[numbers],
            scales[numbers] * np.sqrt(factors),
            np.full(len(labels), 2 / factors),
        )


def _scales(kind: Kind, spreads: Floats, defaults: Defaults) -> Floats:
    """Give divisors under which one block's columns have a total variance of one."""
    widest = spreads.max()
    scales = np.full(len(spreads), widest)
    if kind is Kind.SHARES:
        # Parts share one scale, except those that vary far less than the others.
        varied = spreads > 1e-6 * widest
        scales[varied] = np.minimum(defaults.narrow_part * spreads[varied], widest)
    return np.asarray(scales * np.linalg.norm(spreads / scales))
