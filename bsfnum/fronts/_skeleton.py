"""Fit a simplex face by face, each within the boundary that is already fitted."""

import itertools
from collections.abc import Mapping

import numpy as np

from bsfnum._kernels.fronts import dominated
from bsfnum._support.arrays import Floats
from bsfnum.bezier.space import BezierSpace
from bsfnum.fronts._front import STILL_MOVING, Front, read
from bsfnum.fronts._surface import Cloud, fit, flat, surface_of
from bsfnum.fronts.results import PointCloudFitResult
from bsfnum.typing import ArrayLike


def fit_faces(
    front: Front,
    space: BezierSpace,
    controls: Floats,
    given: Mapping[tuple[int, ...], ArrayLike] | None,
    restart: bool,
) -> dict[tuple[int, ...], PointCloudFitResult]:
    """Fit `controls` in place. With `restart`, each face starts flat between its vertices."""
    indices, degree = space.shapes[0].indices, space.shapes[0].degrees[0]
    sizes, results = range(1, min(degree, space.width) + 1), {}
    for face in itertools.chain(*(itertools.combinations(range(space.width), k) for k in sizes)):
        if given is None:
            costs = (front.cloud.values * front.signs)[:, face]
            points = front.cloud.values[~dominated(costs, costs)]
        elif face not in given:
            raise ValueError(f"face_values lacks the face {face}")
        elif (rows := read(given[face], f"face_values[{face}]")).shape[1] != len(front.signs):
            raise ValueError(f"face_values[{face}] needs all {len(front.signs)} outputs")
        else:
            points = front.units.scaled(rows)
        surface, own = surface_of(len(face) - 1, degree), indices[:, face].sum(axis=1) == degree
        local, inner = controls[own], (indices[own][:, face] > 0).all(axis=1)
        if restart:
            local[inner] = flat(surface, local[indices[own].max(axis=1) == degree])[inner]
        if len(face) == 1:
            local[:] = points.mean(axis=0)
        fixed = np.flatnonzero(~inner | (len(face) == 1))
        found = fit(surface, Cloud(points), local, front.effort, 0, fixed)
        controls[own], verdict = found.controls, ("converged", "the face is fitted")
        if len(points) < inner.sum():
            verdict = "rank_deficient", "the points are too few for its degree; add some"
        elif not found.converged:
            verdict = STILL_MOVING
        restored = map(front.units.restored, (found.controls, points))
        results[face] = front.result(surface, next(restored), next(restored), found, verdict)
    return results
