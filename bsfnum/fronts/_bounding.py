"""Branch and bound for a convex function of a model's outputs, under limits on them.

A piece of a model lies in the convex hull of its control points, and a convex function lies above
its tangent plane. So the least value of that plane on the control points bounds the piece from
below. Its gap shrinks with the square of the piece's size. A region's limits are linear in the
coordinates, which each piece carries as further outputs, so they are limits like the others.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Bools, Floats, Ints
from bsfnum.bezier.region import Region
from bsfnum.bezier.shape import Shape
from bsfnum.bezier.subdivision import move_vertex

SLACK = 1e-9  # by which a limit may be passed, as a share of its output's range or of the cell
_MOST_VALUES, _MOST_WORK = 1 << 23, 1 << 27  # in the live pieces, and in all that are ever made
_RESTART = 8  # rounds between local searches from the most promising piece of a region


class Candidate(NamedTuple):
    value: float
    cell: int
    point: Floats


@dataclass(frozen=True)
class Goal:
    """Minimise `function` of (rows, outputs) values y, where `y @ sides <= ends`, in a region."""

    function: Callable[[Floats], Floats]
    slopes: Callable[[Floats], Floats] | None  # known only if the function is convex
    sides: Floats
    ends: Floats
    region: Region | None

    def output_excess(self, values: Floats) -> Floats:
        return np.asarray(values @ self.sides - self.ends)

    def excess(self, values: Floats, points: Floats) -> Floats:
        """Give by how much each limit is passed: those on the outputs, and then the region's."""
        if self.region is None:
            return self.output_excess(values)
        return np.concatenate([self.output_excess(values), self.region.excess(points)], axis=-1)

    def values_within(self, values: Floats, points: Floats) -> Floats:
        within = (self.excess(values, points) <= SLACK).all(axis=-1)
        return np.where(within, self.function(values), np.inf)

    def bounds(self, nets: Floats, points: Floats) -> Floats:
        """Bound (controls, pieces, outputs) nets from below, by infinity if past a limit."""
        assert self.slopes is not None
        centers, excess = nets.mean(axis=0), self.excess(nets, points)
        planes = self.function(centers) + ((nets - centers) * self.slopes(centers)).sum(axis=2)
        bounds = planes.min(axis=0)
        outside = (excess.min(axis=0) > SLACK).any(axis=1)
        crossed = excess.max(axis=0) > SLACK
        crossed[outside] = False
        # Any non-negative multiples of the limits may be added. A limit that calls for a negative
        # one, as one side of an equality does, is left out of a second try.
        for _ in range(2):
            pieces = np.flatnonzero(crossed.any(axis=1))
            if not len(pieces):
                break
            multiples = _flattening(planes[:, pieces], excess[:, pieces], crossed[pieces])
            added = (excess[:, pieces] * multiples.clip(min=0)).sum(axis=2)
            bounds[pieces] = np.maximum(bounds[pieces], (planes[:, pieces] + added).min(axis=0))
            negative = crossed[pieces] & (multiples < 0)
            crossed[pieces] &= ~negative & negative.any(axis=1, keepdims=True)
        return np.where(outside, np.inf, bounds)


def _flattening(planes: Floats, excess: Floats, used: Bools) -> Floats:
    """Give the (pieces, limits) multiples of the used limits that flatten each plane most."""
    tilts = np.where(used, excess - excess.mean(axis=0), 0).transpose(1, 0, 2)
    return np.asarray((np.linalg.pinv(tilts, 1e-6) @ -planes.T[..., None])[..., 0])


def _shrunk(shape: Shape, nets: Floats, low: Floats) -> Floats:
    """Give the nets of the part of a cell where each coordinate is at least `low`."""
    for factor in shape.factors:
        axes = range(factor.start, factor.stop)
        room = 1.0
        for kept in axes:
            if low[kept] == 0 or room == 0:
                continue
            share = max(0.0, 1 - low[kept] / room)
            room *= share
            for moved in axes:
                if moved != kept:
                    nets = move_vertex(shape, nets, kept, moved, share)
    return nets


def branch_and_bound(
    goal: Goal,
    shape: Shape,
    controls: Floats,
    cells: Ints,
    best: Candidate,
    polish: Callable[[Candidate], Candidate],
    tolerance: float,
) -> tuple[Candidate, float]:
    """Search (controls, cells, outputs) nets. Give the best point, and their lower bound."""
    degrees, outputs = shape.axis_degrees, controls.shape[2]
    # A piece carries its own coordinates as further outputs.
    own = np.where(degrees, shape.indices / degrees.clip(min=1), shape.center)
    nets = np.concatenate([controls, own[:, None].repeat(len(cells), axis=1)], axis=2)
    columns = nets.shape[2]  # of the numbers that are worked out for each control point
    if goal.region is not None and not goal.region.is_empty:
        nets = _shrunk(shape, nets, goal.region.vertices.min(axis=0))
        columns = max(columns, outputs + len(goal.region.ends))
    corners = shape.corners
    firsts = corners[(shape.indices[corners] == degrees).argmax(axis=0)]  # a corner for each axis
    pairs = (itertools.combinations(range(each.start, each.stop), 2) for each in shape.factors)
    edges = np.array([*itertools.chain(*pairs)] or [(0, 0)])
    floor, work, rounds = np.inf, 0, 0
    while True:
        rounds += 1
        at_corners = nets[corners].reshape(-1, nets.shape[2])
        found = goal.values_within(at_corners[:, :outputs], at_corners[:, outputs:])
        corner, piece = divmod(int(found.argmin()), len(cells))
        if found.min() < best.value - tolerance:
            point = nets[corners[corner], piece, outputs:]
            best = polish(Candidate(float(found.min()), int(cells[piece]), point))
        bounds = goal.bounds(nets[..., :outputs], nets[..., outputs:])
        if goal.region is not None and rounds % _RESTART == 0:
            # No corner may ever fall within a flat region.
            piece = int(bounds.argmin())
            middle = nets[corners, piece, outputs:].mean(axis=0)
            other = polish(Candidate(np.inf, int(cells[piece]), middle))
            if other.value < best.value:
                best = other
        live = bounds < best.value - tolerance
        floor = min(floor, bounds[~live].min(initial=np.inf))
        work += len(nets) * len(cells) * columns + _MOST_WORK // 1000
        nets = nets[:, live]
        cells = cells[live]
        if not live.any() or len(nets) * len(cells) * columns > _MOST_VALUES or work > _MOST_WORK:
            return best, float(min(floor, bounds.min()))
        ends = nets[firsts[edges], :, outputs:]
        longest = np.square(ends[:, 0] - ends[:, 1]).sum(axis=2).argmax(axis=0)
        halves = [
            (move_vertex(shape, nets[:, longest == k], kept, moved, 0.5), cells[longest == k])
            for k in np.unique(longest)
            for kept, moved in (edges[k].tolist(), edges[k, ::-1].tolist())
        ]
        nets = np.concatenate([half for half, _ in halves], axis=1)
        cells = np.concatenate([owners for _, owners in halves])
