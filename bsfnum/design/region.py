"""A design's bounds, limits and catalogue, as a region of its Bézier space."""

from collections.abc import Sequence

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.bezier.region import Region, intersection
from bsfnum.design.limits import Limit
from bsfnum.design.mixture import Mixture


def region_of_mixtures(mixtures: Sequence[Mixture], limits: Sequence[Limit]) -> Region | None:
    """Give the fractions that keep the bounds and limits. Steps and `max_parts` play no part."""
    dimensions = [len(mixture.names) - 1 for mixture in mixtures]
    totals = {name: mixture.total for mixture in mixtures for name in mixture.names}
    low, high = np.hstack([np.transpose(each.bounds) / each.total for each in mixtures])
    regions = [Region.between(dimensions, low, high)]
    for limit in limits:
        weights = np.array([[limit.coefficients.get(name, 0) * totals[name] for name in totals]])
        if limit.low is not None:
            regions.append(Region(dimensions, -weights, np.array([-limit.low])))
        if limit.high is not None:
            regions.append(Region(dimensions, weights, np.array([limit.high])))
    return intersection(*regions)


def region_of_catalogue(dimensions: Sequence[int], points: Floats) -> Region | None:
    """Keep each coordinate between the least and the greatest that the catalogue has."""
    return intersection(Region.between(dimensions, points.min(axis=0), points.max(axis=0)))
