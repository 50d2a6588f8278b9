"""One output's rows, with copies recognised and replicates grouped."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from bsfnum._support.arrays import Bools, Floats, Ints
from bsfnum.gp.layout import Layout
from bsfnum.gp.likelihood import Observations
from bsfnum.gp.sites import Sites
from bsfnum.gp.transforms import Linear, rounded

FAINT = 0.05  # of the median weight: a fainter row says nothing about the noise
_COPY_RADIUS = 0.02  # in a frame's units: it covers shares rounded to two or three decimals
_VAGUE_STAND_IN = 0.1  # the latent variance that a censored reading starts with


class Readings(NamedTuple):
    """The distinct results, each with its site. Copies of one only add to its weight.

    Attributes:
        sites: The distinct sites.
        places: Their coordinates, in which near sites are near.
        groups: Each reading's row of `sites`.
        counts: How many rows that are not faint each reading stands for.
        censoring: 1 where the result is above its value, -1 where it is below, and otherwise 0.
        errors: The standard errors that were told, or NaN.
    """

    sites: Sites
    places: Floats
    groups: Ints
    values: Floats
    weights: Floats
    counts: Floats
    censoring: Ints
    errors: Floats

    def take(self, rows: Ints) -> "Readings":
        return Readings._make([self.sites, self.places, *(field[rows] for field in self[2:])])

    @property
    def is_copied(self) -> Bools:
        """Marks the values that came again when repeated, unless most rows were told twice."""
        return np.asarray(self.counts > np.median(self.counts))

    @property
    def is_repeated(self) -> Bools:
        """Marks the readings whose site has been measured more than once."""
        return np.asarray(self.is_copied | (np.bincount(self.groups)[self.groups] > 1))

    def known_variances(self, transform: Linear) -> Floats:
        """Give each reading's latent variance. One whose error is blank has the median of them."""
        told = ~np.isnan(self.errors)
        if not told.any():
            return np.zeros(len(told))
        variances = np.square(self.errors * np.exp(transform.log_slopes(self.values)))
        return np.where(told, variances, np.median(variances[told]))

    def apart(self, transform: Linear) -> Observations:
        """Take each reading as an observation of its own."""
        values = transform.to_fit(self.values)
        variances = self.known_variances(transform) / self.counts.clip(min=1)
        variances[self.censoring != 0] = _VAGUE_STAND_IN
        data = Observations.single(self.sites[self.groups], values, self.weights)
        return data._replace(variances=variances, censoring=self.censoring)

    @property
    def merging(self) -> tuple[Ints, Ints]:
        """The first reading of each merged observation, and each reading's observation.

        A reading that is censored, or has its own error, is an observation by itself.
        """
        alone = (self.censoring != 0) | ~np.isnan(self.errors).all()
        keys = np.column_stack([self.groups, np.where(alone, np.arange(len(alone)), -1)])
        return _distinct(keys)

    def merged(self, transform: Linear) -> Observations:
        """Merge each site's readings."""
        first, owners = self.merging
        data = self.apart(transform)
        totals = np.bincount(owners, data.weights).astype(np.float64)
        means = np.bincount(owners, data.weights * data.values) / totals
        offsets = data.values - means[owners]
        # Rows that all agree to the last digit are copies, and say nothing about the noise.
        varied = np.bincount(owners, np.where(np.abs(offsets) > 1e-12, self.counts, 0)) > 0
        varied &= np.bincount(owners, self.counts > 0) > 1
        return data.take(first)._replace(
            values=means,
            weights=totals,
            scatter=np.where(varied, np.bincount(owners, data.weights * offsets**2), 0.0),
            repeats=np.where(varied, np.bincount(owners, self.counts) - 1.0, 0.0),
        )


def read(
    layout: Layout, sites: Sites, values: Floats, weights: Floats, censoring: Ints, errors: Floats
) -> tuple[Readings, Ints]:
    """Give the readings, and which of them each row is."""
    weights = weights.clip(min=1e-30)
    weights = rounded((weights / np.median(weights)).clip(1e-30, 1e30))
    if layout.edges is None:
        keys = sites
        frame = Layout(layout.blocks).frame(sites)
        places = np.hstack([frame(sites), np.delete(sites, frame.numbers, axis=1)])
    else:  # a few random projections keep distances well enough
        places = sites @ np.random.default_rng(0).normal(0, 0.3, (sites.shape[1], 12))
        keys = places
    first, groups = _distinct(keys)
    if len(first) < 2:
        raise ValueError("a fit needs two or more distinct points to tell how the response varies")
    twins = _originals(np.column_stack([places, censoring]), values)
    originals = first[groups[twins]]
    values = values[twins]
    if (originals != originals[0]).any():
        kept, groups = _distinct(groups[originals, None])
        first = originals[kept]
    told = np.column_stack([groups, values, censoring, np.nan_to_num(errors, nan=-1)])
    rows, owners = _distinct(told)
    readings = Readings(
        sites[first],
        places[first],
        groups[rows],
        values[rows],
        np.bincount(owners, weights).astype(np.float64),
        np.bincount(owners, weights >= FAINT).astype(np.float64),
        censoring[rows],
        errors[rows],
    )
    return readings, owners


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
        tree = KDTree(keys)
        free = np.ones(len(tied), bool)
        for row in range(len(tied)):
            if free[row]:
                near = np.array(tree.query_ball_point(keys[row], _COPY_RADIUS))
                near = near[free[near]]
                originals[tied[near]] = tied[row]
                free[near] = False
    return originals
