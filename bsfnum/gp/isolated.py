"""Results that no other site bears out, and the doubt that they leave around them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Bools, Floats, Ints
from bsfnum.gp.frame import Frame
from bsfnum.gp.kernels import Kernel
from bsfnum.gp.marginal import Marginal
from bsfnum.gp.process import Process
from bsfnum.gp.sites import Sites, chunks, stacked

_SAME = 1e-11  # a squared distance, within which two sites are one but for rounding
_ROUNDING = 1e-9  # of a ratio of squared distances
_REACH = 1.96  # deviations: a 95% interval just holds both the result and what the others predict


class _Location(NamedTuple):
    """Where some sites lie among such results.

    Attributes:
        nearness: Falls from one at the nearest to zero, where another run is as near.
    """

    nearest: Ints
    nearness: Floats
    is_there: Bools


def _locate(distance: Frame | Kernel, sites: Sites, results: Sites, others: Sites) -> _Location:
    distances = distance.squared_distances(sites, results)
    own = distances.min(axis=1)
    parts = chunks(sites.shape[0], others.shape[0])
    rivals = [distance.squared_distances(sites[part], others).min(axis=1) for part in parts]
    nearness = 1 - own / np.concatenate(rivals).clip(min=_SAME)
    nearness[nearness <= _ROUNDING] = 0
    return _Location(distances.argmin(axis=1), nearness, own < _SAME)


@dataclass(frozen=True, eq=False)
class Lone:
    """Confirmed surprises that the smooth fit follows.

    One site cannot show how far its effect extends. So away from it, the interval reaches back to
    what would be predicted `without` it.
    """

    sites: Sites
    without: Process
    distance: Frame | Kernel

    def variance(self, sites: Sites, means: Floats) -> Floats:
        nearness = _locate(self.distance, sites, self.sites, self.without.data.sites).nearness
        return np.square((1 - nearness) * (means - self.without.mean(sites)) / _REACH)


@dataclass(frozen=True, eq=False)
class Isolated:
    """Each is the median at its own site, and moves no other median.

    Where it is the nearest run, the interval reaches towards it. At its own site, until a repeat
    confirms it, the interval reaches back to what the other results predict.

    Attributes:
        values: Latent, as are `misses`, by which they exceed what the others predict.
        noises: The variance of each value's noise.
        censoring: 1 or -1 where a value is only a limit. The interval then reaches past it.
        others: The sites of the other results, and of any that are pending.
    """

    sites: Sites
    values: Floats
    misses: Floats
    noises: Floats
    censoring: Ints
    is_confirmed: Bools
    others: Sites
    distance: Frame | Kernel

    def confirmed(self) -> "Isolated | None":
        rows = np.flatnonzero(self.is_confirmed)
        if not len(rows):
            return None
        return replace(
            self,
            sites=self.sites[rows],
            values=self.values[rows],
            misses=self.misses[rows],
            noises=self.noises[rows],
            censoring=self.censoring[rows],
            is_confirmed=self.is_confirmed[rows],
        )

    def beside(self, pending: Sites) -> "Isolated":
        return replace(self, others=stacked(self.others, pending))

    def _locate(self, sites: Sites) -> _Location:
        return _locate(self.distance, sites, self.sites, self.others)

    def in_doubt(self, sites: Sites) -> Bools:
        """Mark the sites whose nearest run is unconfirmed."""
        nearest, nearness, _ = self._locate(sites)
        return (nearness > 0) & ~self.is_confirmed[nearest]

    def approach(self, sites: Sites, distance: Frame | Kernel, neighbours: int) -> Floats:
        """Give how far each site has come from its nearest run towards one of these results.

        It is zero at every run, and below one. A result counts for a site to which it is the
        nearest run, and for those around its own nearest `neighbours`.
        """
        parts = chunks(sites.shape[0], self.others.shape[0])
        runs = [distance.squared_distances(sites[p], self.others).argmin(axis=1) for p in parts]
        gaps = distance.squared_distances(self.others, self.sites).clip(min=_SAME)
        widest = np.sort(gaps, axis=0)[:neighbours][-1]
        starts = gaps[np.concatenate(runs)]
        left = distance.squared_distances(sites, self.sites)
        shares = np.where(starts <= widest, 1 - left / starts, 0).max(axis=1)
        _, nearness, is_there = _locate(distance, sites, self.sites, self.others)
        shares = np.maximum(shares, nearness)
        return np.where(is_there | (shares <= _ROUNDING), 0, shares)

    def applied(self, marginal: Marginal, sites: Sites, noise: Floats) -> Marginal:
        """Amend the marginal of the other results, which includes the variances `noise`."""
        nearest, nearness, is_there = self._locate(sites)
        reach = self.misses[nearest] / _REACH
        backwards = np.where(is_there & ~self.is_confirmed[nearest], -reach, 0)
        onwards = np.where(is_there, np.abs(self.censoring[nearest]), nearness) * reach
        usual = np.where(is_there, np.sqrt(self.noises[nearest] + noise), marginal.above)
        return replace(
            marginal,
            median=np.where(is_there, self.values[nearest], marginal.median),
            below=np.hypot(usual, np.minimum(backwards, onwards).clip(max=0)),
            above=np.hypot(usual, np.maximum(backwards, onwards).clip(min=0)),
        )
