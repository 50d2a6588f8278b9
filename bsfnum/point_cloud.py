"""Fit a Bézier simplex to a Pareto front whose points have no weights (Kobayashi et al. 2019)."""

import warnings
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from bsfnum._support.checks import require_type
from bsfnum.bezier.constraints import FixedControls
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.results import ConvergenceWarning, Outcome
from bsfnum.bezier.space import BezierSpace
from bsfnum.fronts import _search
from bsfnum.fronts._front import Front, as_effort, surface_for
from bsfnum.fronts._screening import Directions
from bsfnum.fronts._skeleton import fit_faces
from bsfnum.fronts._surface import fit
from bsfnum.fronts.results import PointCloudFitResult, SkeletonFitResult
from bsfnum.typing import ArrayLike


def fit_point_cloud(
    space: BezierSpace | ArrayLike | None,
    values: ArrayLike | None = None,
    *,
    degree: int | None = None,
    maximize: Directions | None = None,
    keep_dominated: bool = False,
    initial: BezierModel | None = None,
    fixed: FixedControls | None = None,
    max_iter: int = 500,
    parameter_max_iter: int = 100,
    tolerance: float = 1e-5,
    parameter_tolerance: float = 1e-5,
) -> PointCloudFitResult:
    """Fit a surface to the values of a front, and find each point's coordinates on it.

    A fit that is no success issues a `ConvergenceWarning`.

    Args:
        space: One simplex. Leave it out, or pass None, to have its dimension and degree chosen.
        values: (points, objectives). A DataFrame's columns name the model's outputs.
        degree: With no space, fixes the degree.
        maximize: The objectives to maximise, by name, number or flag; or True for all. By default
            all are minimised, unless most points are nondominated only in other directions.
        keep_dominated: Fit every point. So it does by default with `initial` or `fixed`, or unless
            there is one output for each vertex, since such values need not be objectives.
        initial: A model on `space` to start from.
        fixed: Control points to keep exactly.
        max_iter: The most iterations.
        parameter_max_iter: Likewise for each point's coordinates.
        tolerance: The change in root loss that ends the iterations.
        parameter_tolerance: Likewise for each point's coordinates, where the change is a share of
            the squared distance.

    Returns:
        The `model`, the points' (points, width) `parameters` and (points,) `distances`, which of
        them were `kept`, and the `status`.

    Examples:
        >>> import numpy as np
        >>> from bsfnum import fit_point_cloud
        >>> t = np.linspace(0, 1, 20)
        >>> result = fit_point_cloud(np.column_stack([t**2, (1 - t) ** 2]), degree=2)
        >>> result.status, result.parameters.shape
        ('converged', torch.Size([20, 2]))
    """
    space, values = _arguments(space, values, degree)
    effort = as_effort(max_iter, tolerance, parameter_max_iter, parameter_tolerance)
    guided = initial is not None or fixed is not None
    if guided and space is None:
        raise ValueError("initial and fixed need a space")
    front = Front(values, space, maximize, keep_dominated or (guided and maximize is None), effort)
    rows, pinned = np.empty(0, np.int64), front.values[:0]
    if space is None:
        surface, found = front.solve(min(front.dimension, max(1, len(front.scaled) - 1)), degree)
        verdict = front.verdict(found, len(found.controls))
    elif not guided:
        found, verdict = front.solve_on(surface := surface_for(space))
    else:
        surface = surface_for(space)
        starts = front.starts(surface) if initial is None else [front.controls(initial, space)]
        if fixed is not None:
            require_type(fixed, FixedControls, "fixed")
            rows, pinned = fixed.resolve(space, len(front.signs))
        for each in starts:
            each[rows] = front.units.scaled(pinned)
        found = front.finish(_search.best_start(surface, front.cloud, starts, effort, rows), rows)
        verdict = front.verdict(found, space.n_controls - len(rows))
    controls = front.units.restored(found.controls)
    controls[rows] = pinned
    return _warned(front.result(surface, controls, front.values, found, verdict))


def _arguments(
    space: Any, values: ArrayLike | None, degree: int | None
) -> tuple[BezierSpace | None, ArrayLike]:
    if values is None:
        if space is None or isinstance(space, BezierSpace):
            raise TypeError("give the values to fit")
        return None, space
    if space is not None and degree is not None:
        raise ValueError("give a space or a degree, not both")
    return space, values


Result = TypeVar("Result", bound=Outcome)


def _warned(result: Result) -> Result:
    if not result.success:
        warnings.warn(result.message, ConvergenceWarning, stacklevel=3)
    return result


def fit_skeleton(
    space: BezierSpace | ArrayLike | None,
    values: ArrayLike | None = None,
    *,
    face_values: Mapping[tuple[int, ...], ArrayLike] | None = None,
    degree: int | None = None,
    maximize: Directions | None = None,
    refine: bool | None = None,
    initial: BezierModel | None = None,
    max_iter: int = 500,
    parameter_max_iter: int = 100,
    tolerance: float = 1e-5,
    parameter_tolerance: float = 1e-5,
) -> SkeletonFitResult:
    """Fit the vertices, then the edges and so on, each within the boundary that is already fitted.

    A face's points are those that are nondominated in its vertices' objectives. `space`, `values`,
    `degree`, `maximize`, `initial`, `max_iter`, `parameter_max_iter`, `tolerance` and
    `parameter_tolerance` are as for `fit_point_cloud`.

    Args:
        face_values: Each face's own points, by sorted tuple of vertices, for every face of up to
            `degree` vertices.
        refine: Whether all control points are then fitted to all points. By default they are unless
            `face_values` is given: noise, or objectives that tie, make nondominated points a poor
            guide to the faces.

    Returns:
        What `fit_point_cloud` does, and in `faces` each face's own fit.

    Examples:
        >>> import numpy as np
        >>> from bsfnum import fit_skeleton
        >>> t = np.linspace(0, 1, 20)
        >>> list(fit_skeleton(np.column_stack([t**2, (1 - t) ** 2]), degree=2).faces)
        [(0,), (1,), (0, 1)]
    """
    space, values = _arguments(space, values, degree)
    effort = as_effort(max_iter, tolerance, parameter_max_iter, parameter_tolerance)
    front = Front(values, space, maximize, face_values is not None, effort)
    if space is None and degree is None:
        space = _search.best_degree(front.cloud, front.dimension, front.signs, effort).surface.space
    space = BezierSpace.simplex(front.dimension, degree or 1) if space is None else space
    surface = surface_for(space)
    if face_values is None and space.width != len(front.signs):
        raise ValueError(
            f"{space} has {space.width} vertices for {len(front.signs)} objectives; give it one "
            "for each, or pass face_values"
        )
    controls = front.starts(surface)[0] if initial is None else front.controls(initial, space)
    faces = fit_faces(front, space, controls, face_values, initial is None)
    if face_values is None if refine is None else refine:
        found, verdict = front.solve_on(surface, [controls])
    else:
        found = fit(surface, front.cloud, controls, effort, 0, np.arange(len(controls)))
        verdict = front.verdict(found, 0)
        if failed := [(face, each) for face, each in faces.items() if not each.success]:
            verdict = failed[0][1].status, f"on face {failed[0][0]}, {failed[0][1].message}"
    whole = front.result(
        surface, front.units.restored(found.controls), front.values, found, verdict
    )
    return _warned(SkeletonFitResult(**vars(whole), faces=faces))
