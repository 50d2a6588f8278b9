"""Branch and bound for a convex function of a model's outputs, under limits on them.

A piece of a model lies in the convex hull of its control points, and a convex function lies above
its tangent plane. So the least value of that plane on the control points bounds the piece from
below. Its gap shrinks with the square of the piece's size.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Floats, Ints
from bsfnum.bezier.shape import Shape
from bsfnum.bezier.subdivision import move_vertex

SLACK = 1e-9  # by which a limit may be passed, as a share of its output's range
_MOST_VALUES, _MOST_WORK = 1 << 23, 1 << 27  # in the live pieces, and in all that are ever made


class Candidate(NamedTuple):
    value: float
    cell: int
    point: Floats


@dataclass(frozen=True)
class Goal:
    """Minimise `function` of (rows, outputs) values y, where `y @ sides <= ends`."""

    function: Callable[[Floats], Floats]
    slopes: Callable[[Floats], Floats] | None  # known only if the function is convex
    sides: Floats
    ends: Floats

    def excess(self, values: Floats) -> Floats:
        return np.asarray(values @ self.sides - self.ends)

    def values_within(self, values: Floats) -> Floats:
        return np.where((self.excess(values) <= SLACK).all(axis=-1), self.function(values), np.inf)

    def bounds(self, nets: Floats) -> Floats:
        """Bound (controls, pieces, outputs) nets from below, by infinity if past a limit."""
        assert self.slopes is not None
        centers, excess = nets.mean(axis=0), self.excess(nets)
        planes = self.function(centers) + ((nets - centers) * self.slopes(centers)).sum(axis=2)
        bounds = planes.min(axis=0)
        if len(self.ends):
            # Any non-negative multiples of the limits may be added. These flatten the plane most.
            crossed = ((excess - excess.mean(axis=0)) * (excess.max(axis=0) > 0)).transpose(1, 0, 2)
            multiples = (np.linalg.pinv(crossed, 1e-6) @ -planes.T[..., None])[..., 0].clip(min=0)
            bounds = np.maximum(bounds, (planes + (excess * multiples).sum(axis=2)).min(axis=0))
        return np.where((excess.min(axis=0) > SLACK).any(axis=1), np.inf, bounds)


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
    corners = shape.corners
    firsts = corners[(shape.indices[corners] == degrees).argmax(axis=0)]  # a corner for each axis
    pairs = (itertools.combinations(range(each.start, each.stop), 2) for each in shape.factors)
    edges = np.array([*itertools.chain(*pairs)] or [(0, 0)])
    floor, work = np.inf, 0
    while True:
        found = goal.values_within(nets[corners, :, :outputs].reshape(-1, outputs))
        corner, piece = divmod(int(found.argmin()), len(cells))
        if found.min() < best.value - tolerance:
            point = nets[corners[corner], piece, outputs:]
            best = polish(Candidate(float(found.min()), int(cells[piece]), point))
        bounds = goal.bounds(nets[..., :outputs])
        live = bounds < best.value - tolerance
        floor = min(floor, bounds[~live].min(initial=np.inf))
        nets, cells, work = nets[:, live], cells[live], work + nets.size + _MOST_WORK // 1000
        if not live.any() or nets.size > _MOST_VALUES or work > _MOST_WORK:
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
