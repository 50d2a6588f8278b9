"""One output's rows, with copies recognised and replicates grouped."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from bsfnum._support.arrays import Floats, Ints
from bsfnum.gp.layout import Layout, Sites
from bsfnum.gp.process import Observations
from bsfnum.gp.transforms import Warp, rounded

FAINT = 0.05  # of the median weight: a fainter row says nothing about the noise
_COPY_RADIUS = 0.02  # in a frame's units: it covers shares rounded to two or three decimals


class Readings(NamedTuple):
    """The distinct pairs of a site and a value. Copies of a pair only add to its weight.

    Attributes:
        sites: The distinct sites.
        places: Their coordinates, in which near sites are near.
        groups: Each reading's row of `sites`.
        counts: How many rows that are not faint each reading stands for.
    """

    sites: Sites
    places: Floats
    groups: Ints
    values: Floats
    weights: Floats
    counts: Floats

    def merged(self, warp: Warp) -> Observations:
        """Merge each site's readings."""
        groups, values, weights = self.groups, warp(self.values), self.weights
        totals = np.bincount(groups, weights).astype(np.float64)
        means = np.bincount(groups, weights * values) / totals
        scatter = np.bincount(groups, weights * np.square(values - means[groups]))
        # Rows that all agree to the last digit are copies, and say nothing about the noise.
        varied = np.bincount(groups, self.counts * (np.abs(values - means[groups]) > 1e-12)) > 0
        varied &= np.bincount(groups, self.counts > 0) > 1
        repeats = np.where(varied, np.bincount(groups, self.counts) - 1.0, 0.0)
        return Observations(self.sites, means, totals, np.where(varied, scatter, 0.0), repeats)

    def apart(self, rows: Ints, warp: Warp) -> Observations:
        """Take some readings, each as an observation of its own."""
        sites, none = self.sites[self.groups[rows]], np.zeros(len(rows))
        return Observations(sites, warp(self.values[rows]), self.weights[rows], none, none)

    def amended(self, rows: Ints, values: Floats) -> "Readings":
        """Replace some values. A reading given NaN keeps its site, and loses its weight."""
        new = self._replace(**{k: getattr(self, k).copy() for k in ("values", "weights", "counts")})
        new.values[rows], dropped = values, rows[np.isnan(values)]
        new.weights[dropped], new.counts[dropped] = 1e-30, 0
        new.values[dropped] = new.values[new.weights.argmax()]
        return new


def read(layout: Layout, sites: Sites, values: Floats, weights: Floats) -> tuple[Readings, Ints]:
    """Give the readings, and which of them each row is."""
    weights = weights.clip(min=1e-30)
    weights = rounded((weights / np.median(weights)).clip(1e-30, 1e30))
    if layout.edges is None:
        keys = sites
        frame = Layout(layout.blocks).frame(sites)
        places = np.hstack([frame(sites), sites[:, frame.labels]])
    else:  # a few random projections keep distances well enough
        keys = places = sites @ np.random.default_rng(0).normal(0, 0.3, (sites.shape[1], 12))
    first, groups = _distinct(keys)
    if len(first) < 2:
        raise ValueError("a fit needs two or more distinct points to tell how the response varies")
    twins = _originals(places, values)
    originals, values = first[groups[twins]], values[twins]
    if (originals != originals[0]).any():
        kept, groups = _distinct(groups[originals, None])
        first = originals[kept]
    rows, owners = _distinct(np.column_stack([groups, values]))
    totals, counts = (
        np.bincount(owners, w).astype(np.float64) for w in (weights, weights >= FAINT)
    )
    return Readings(sites[first], places[first], groups[rows], values[rows], totals, counts), owners


def _distinct(keys: Floats | Ints) -> tuple[Ints, Ints]:
    """Give the first of each set of equal rows, in sorted order, and each row's set."""
    order = np.lexsort(keys.T[::-1])
    starts = np.append(True, (keys[order[1:]] != keys[order[:-1]]).any(axis=1))
    groups = np.empty(len(keys), np.int64)
    groups[order] = starts.cumsum() - 1
    return order[starts], groups


def _originals(places: Floats, values: Floats) -> Ints:
    """Give, for each row, the earliest of the same value at nearly the same place.

    Two such rows are one measurement told twice. Kept apart, they would rule out any noise.
    """
    originals = np.arange(len(values))
    order = np.argsort(values, kind="stable")
    halves = values[order] / 2
    # The tolerance allows for a trip through float32, but not for a large offset.
    tolerance = np.minimum(1e-7 * np.abs(halves[1:]), 1e-5 * (halves[-1] - halves[0]))
    ranks = np.empty(len(values), np.int64)
    ranks[order] = np.append(0, (np.diff(halves) > tolerance).cumsum())
    tied = np.flatnonzero(np.bincount(ranks)[ranks] > 1)
    if len(tied):
        keys = np.column_stack([ranks[tied], places[tied]])
        tree, free = KDTree(keys), np.ones(len(tied), bool)
        for row in range(len(tied)):
            if free[row]:
                near = np.array(tree.query_ball_point(keys[row], _COPY_RADIUS))
                near = near[free[near]]
                originals[tied[near]], free[near] = tied[row], False
    return originals
