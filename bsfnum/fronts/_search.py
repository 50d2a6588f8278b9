"""Choose a start, a degree and a dimension for a cloud, and see whether one simplex suits it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse

from bsfnum._support.arrays import Floats, Ints
from bsfnum.bezier.basis import design
from bsfnum.bezier.shape import count_lattice
from bsfnum.fronts._screening import MOST_NOISE
from bsfnum.fronts._surface import (
    Cloud,
    Effort,
    Fit,
    Surface,
    fit,
    flat,
    surface_of,
    widest_vertices,
)

_MOST_DEGREE, _MOST_CONTROLS = 8, 500
_EXACT = 1e-4  # a root mean squared distance that no higher degree need improve
_THIN = 0.15  # the ratio of a collapsed direction's slope to the largest
_SAME_NOISE = 1.3
_LEAST_GAP = 0.05


class Start(NamedTuple):
    surface: Surface
    fit: Fit


def vertex_choices(values: Floats, width: int, signs: Floats) -> list[Floats]:
    """Give the widest simplex and, with an objective for each vertex, that of their best points."""
    widest = widest_vertices(values, width)
    if width != values.shape[1]:
        return [widest]
    order = scipy.optimize.linear_sum_assignment((widest * signs).T)[1]
    best = values[(values * signs).argmin(axis=0)]
    return [best] if np.array_equal(best, widest[order]) else [best, widest[order]]


def best_start(
    surface: Surface, cloud: Cloud, starts: list[Floats], effort: Effort, fixed: Ints | None = None
) -> Start:
    fits = (fit(surface, cloud, controls, effort.brief, 0, fixed) for controls in starts)
    return Start(surface, min(fits, key=lambda each: each.losses[-1]))


def best_degree(cloud: Cloud, dimension: int, signs: Floats, effort: Effort) -> Start:
    """Raise the degree until the Bayesian information criterion has twice failed to improve."""
    count = len(cloud.values)
    choices = vertex_choices(cloud.values, dimension + 1, signs)
    tried, scores = list[Start](), list[float]()
    for degree in range(1, _MOST_DEGREE + 1):
        size = count_lattice([dimension], [degree])
        if tried and (
            size > min(count / (1 if degree == 2 else 2), _MOST_CONTROLS)
            or np.argmin(scores) < len(scores) - 2
        ):
            break
        surface = surface_of(dimension, degree)
        if degree <= 2:  # a flat fit to a curved front is a poor start
            starts = [flat(surface, each) for each in choices]
        else:
            nodes = design(tried[-1].surface.space, surface.nodes) @ tried[-1].fit.controls
            starts = [surface.through(nodes)]
        found = best_start(surface, cloud, starts, effort).fit
        # Or the next degree would be credited with the iterations that this one lacked.
        longer = replace(
            effort, iterations=min(effort.iterations, 30), tolerance=2 * effort.tolerance
        )
        tried.append(Start(surface, fit(surface, cloud, found.controls, longer, found.noise)))
        error = tried[-1].fit.squares.mean()
        scores.append(count * math.log(max(error, _EXACT**2)) + size * math.log(count))
        if error <= _EXACT**2:
            break
    return tried[int(np.argmin(scores))]


def spanned(surface: Surface, found: Fit, cloud: Cloud, effort: Effort) -> int:
    """Count the directions in which the surface has not collapsed; or 1 if a curve fits as well."""
    slopes = np.median(surface.slopes(found.controls), axis=0)
    dimension, count = max(1, int((slopes > _THIN * slopes[0]).sum())), len(cloud.values)
    if dimension == 1 or count < 2 * len(found.controls):  # too few points to show their noise
        return dimension
    curve = surface_of(1, 3)
    rival = fit(curve, cloud, flat(curve, widest_vertices(cloud.values, 2)), effort.brief, 0)
    outputs = cloud.values.shape[1]
    across = max(1, outputs - surface.space.width + 1)
    noise = found.squares.sum() / (across * (count - len(found.controls)))
    own = rival.squares.mean() / max(1, outputs - 1)
    return 1 if own < min(_SAME_NOISE**2 * noise, MOST_NOISE**2) else dimension


def folded(lower: Surface, controls: Floats, surface: Surface) -> Floats:
    """Give the controls of the same surface on a larger simplex, whose last vertices coincide."""
    indices, own = surface.space.shapes[0].indices, lower.space.shapes[0].indices
    merged = np.add.reduceat(indices, np.arange(own.shape[1]), axis=1)
    return np.asarray(controls[(merged[:, None] == own).all(axis=2).argmax(axis=1)])


def pieces(cloud: Cloud) -> int:
    """Count the groups of points that no point's nearest few neighbours link."""
    count = len(cloud.values)
    wanted = min(count, round(math.log2(count)) + 4)
    neighbours = cloud.tree.query(cloud.values, wanted)[1].reshape(count, -1)
    pairs = np.column_stack([np.arange(count).repeat(wanted), neighbours.ravel()])
    a, b = np.concatenate([pairs, cloud.tree.query_pairs(_LEAST_GAP, output_type="ndarray")]).T
    graph = scipy.sparse.coo_array((np.ones(len(a)), (a, b)), shape=(count, count))
    return int(scipy.sparse.csgraph.connected_components(graph, directed=False)[0])
