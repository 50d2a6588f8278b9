"""A user's cloud of values, from its checks to the result of a fit."""

from collections.abc import Sequence

import numpy as np
import torch

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import as_count, as_positive, require_type
from bsfnum._support.tensors import as_rows, require_finite, to_numpy
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.space import BezierSpace
from bsfnum.core.columns import column_names
from bsfnum.fronts import _search
from bsfnum.fronts._screening import SAMPLE, Directions, Units, evident_signs, screen, signs_of
from bsfnum.fronts._surface import Cloud, Effort, Fit, Surface, fit, flat, surface_of, trimmed
from bsfnum.fronts.results import PointCloudFitResult
from bsfnum.typing import ArrayLike

Verdict = tuple[str, str]  # a status and its message

STILL_MOVING = "iteration_limit", "the surface was still moving; raise max_iter"
_MOST_FITTED = 10_000  # points; the others only get their coordinates
_MOST_OBJECTIVES, _MOST_CONTROLS = 12, 2000


def read(values: ArrayLike, name: str = "values") -> Floats:
    rows = as_rows(values, name)
    if not len(rows):
        raise ValueError(f"{name} has no rows")
    require_finite(rows, name)
    return to_numpy(rows.double())


def as_effort(max_iter: int, tolerance: float, steps: int, step_tolerance: float) -> Effort:
    return Effort(
        as_count(max_iter, "max_iter"),
        as_positive(tolerance, "tolerance", allow_zero=True),
        as_count(steps, "parameter_max_iter"),
        as_positive(step_tolerance, "parameter_tolerance", allow_zero=True),
    )


def surface_for(space: BezierSpace) -> Surface:
    require_type(space, BezierSpace, "space")
    (dimension, *others), degree = space.shapes[0].dimensions, space.shapes[0].degrees[0]
    if space.mesh is not None or others or not dimension or not degree:
        raise ValueError(
            f"a front needs one simplex of dimension and degree 1 or more, not {space}"
        )
    if space.n_controls > _MOST_CONTROLS:
        raise ValueError(f"{space} has over {_MOST_CONTROLS:,} control points; lower the degree")
    return surface_of(dimension, degree)


class Front:
    """The user's values, and a cloud of those that count, in random order."""

    def __init__(
        self,
        values: ArrayLike,
        space: BezierSpace | None,
        maximize: Directions | None,
        keep: bool,
        effort: Effort,
    ) -> None:
        self.values, self.effort = read(values), effort
        outputs, self.names = self.values.shape[1], next(iter(column_names(values)), [])
        if space is None and not 2 <= outputs <= _MOST_OBJECTIVES:
            raise ValueError(
                f"values has {outputs} columns; give 2 to {_MOST_OBJECTIVES} objectives"
            )
        self.dimension = outputs - 1 if space is None else surface_for(space).space.width - 1
        order = np.lexsort(self.values.T)
        fresh = np.append(True, (self.values[order[1:]] != self.values[order[:-1]]).any(axis=1))
        shuffle = np.random.default_rng(0).permutation(fresh.sum())
        distinct, self.signs = self.values[order[fresh]][shuffle], np.ones(outputs)
        kept = np.ones(len(distinct), bool)
        if maximize is not None:
            self.signs = signs_of(maximize, self.names, outputs)
        if not keep and (maximize is not None or outputs == self.dimension + 1):
            self.signs = evident_signs(distinct) if maximize is None else self.signs
            kept = screen(distinct, self.signs, self.dimension, effort)
        self.kept = np.empty(len(order), bool)
        self.kept[order] = kept[np.argsort(shuffle)][np.cumsum(fresh) - 1]
        self.units = Units.of(distinct[kept])
        self.scaled = self.units.scaled(distinct[kept][:_MOST_FITTED])
        self.cloud = Cloud(self.scaled[:SAMPLE])

    def controls(self, initial: BezierModel, space: BezierSpace) -> Floats:
        require_type(initial, BezierModel, "initial")
        if initial.space != space or initial.n_outputs != len(self.signs):
            raise ValueError(f"initial must be on {space}, with {len(self.signs)} outputs")
        return self.units.scaled(to_numpy(initial.coefficients.double()))

    def starts(self, surface: Surface) -> list[Floats]:
        choices = _search.vertex_choices(self.cloud.values, surface.space.width, self.signs)
        return [flat(surface, each) for each in choices]

    def finish(self, start: _search.Start, fixed: Ints | None = None) -> Fit:
        surface, found = start
        for cloud in [self.cloud] + [Cloud(self.scaled)] * (len(self.scaled) > SAMPLE):
            found = fit(surface, cloud, found.controls, self.effort, found.noise, fixed)
        return trimmed(surface, found) if fixed is None or not len(fixed) else found

    def solve(
        self, dimension: int, degree: int | None, starts: Sequence[Floats] = ()
    ) -> tuple[Surface, Fit]:
        """Fit in this dimension or, if the front is degenerate, in a lower one."""
        if degree is None:
            start = _search.best_degree(self.cloud, dimension, self.signs, self.effort)
        else:
            surface = surface_for(BezierSpace.simplex(dimension, degree))
            start = _search.best_start(
                surface, self.cloud, [*starts, *self.starts(surface)], self.effort
            )
        found = self.finish(start)
        if (spanned := _search.spanned(start.surface, found, self.cloud, self.effort)) < dimension:
            return self.solve(spanned, degree)
        return start.surface, found

    def solve_on(self, surface: Surface, starts: Sequence[Floats] = ()) -> tuple[Fit, Verdict]:
        space = surface.space
        lower, found = self.solve(space.width - 1, space.shapes[0].degrees[0], starts)
        verdict = self.verdict(found, lower.space.n_controls)
        if lower.space == space:
            return found, verdict
        if verdict[0] == "converged":
            verdict = (
                "degenerate",
                (
                    f"the front has {lower.space.width - 1} of the simplex's {space.width - 1} "
                    "dimensions, so its last vertices coincide and coordinates are not unique"
                ),
            )
        return found._replace(controls=_search.folded(lower, found.controls, surface)), verdict

    def verdict(self, found: Fit, free: int) -> Verdict:
        if (count := len(self.scaled)) < free:
            return "rank_deficient", (
                f"{count} distinct points on the front cannot determine {free} control points; "
                "lower the degree, add points, or check the directions in maximize="
            )
        if (pieces := _search.pieces(self.cloud)) > 1:
            return "disconnected", (
                f"the points fall into {pieces} or more pieces, and one simplex also spans the "
                "gaps; fit each piece alone, or add points if the gaps are only unsampled"
            )
        if not found.converged:
            return STILL_MOVING
        return "converged", f"the surface fits {self.kept.sum()} of {len(self.kept)} points"

    def result(
        self,
        surface: Surface,
        controls: Floats,
        values: Floats,
        found: Fit,
        verdict: Verdict,
    ) -> PointCloudFitResult:
        """`controls` and `values` are in the user's units."""
        points, squares = surface.project(found.controls, self.units.scaled(values))
        model = BezierModel(surface.space, controls)
        model.output_names = tuple(self.names)
        return PointCloudFitResult(
            model,
            torch.from_numpy(points),
            torch.from_numpy(np.sqrt(squares)),
            torch.from_numpy(self.kept if values is self.values else np.ones(len(values), bool)),
            tuple(np.flatnonzero(self.signs < 0).tolist()),
            tuple(map(float, found.losses)),
            *verdict,
        )
