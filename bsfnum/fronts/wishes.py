"""Find the point of a fitted model that best meets a wish."""

from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from bsfnum._kernels import bernstein
from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import as_count, as_positive, require_type
from bsfnum._support.tensors import as_floats, to_numpy
from bsfnum.bezier.degree import elevate_degree
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.results import Outcome
from bsfnum.fronts._bounding import SLACK, Candidate, Goal, branch_and_bound
from bsfnum.points import Points
from bsfnum.sampling import sample
from bsfnum.typing import ArrayLike

Limits = Mapping[Any, tuple[float | None, float | None]]
PerOutput = ArrayLike | Sequence[float | None] | Mapping[Any, float | None]  # or by name or number

_SAMPLES, _STARTS, _STEP = 1024, 8, 1e-6
_APART = 0.15  # the least distance between starts, as a share of a coordinate's range
_ROUNDING = 1e-13  # lest the two sides of an equality shut each other out
_MESSAGES = {
    "optimal": "no point within the limits is better by more than the tolerance",
    "best_found": "this is the best of several local searches, and is not proved to be global",
    "infeasible": "no point of the model meets the limits; this one comes near",
    "not_found": "no point that meets the limits was found; this one comes near",
}


@dataclass(frozen=True)
class Optimum(Outcome):
    """One point of a model, its (outputs,) `values`, and the `objective` there.

    Attributes:
        lower_bound: No point within the limits is below it, but for rounding. It is minus infinity
            for an objective that is a function.
        status: "optimal" (proved) or "best_found"; or, which are no success, "infeasible" (proved)
            and "not_found".
    """

    point: Points
    values: Tensor
    objective: float
    lower_bound: float
    status: str
    message: str

    @property
    def success(self) -> bool:
        return self.status in ("optimal", "best_found")


class _Search:
    """A model whose outputs are scaled to about 0 to 1, and a sample of where it holds."""

    def __init__(self, model: BezierModel) -> None:
        require_type(model, BezierModel, "model")
        self.model = model
        self.region = model.region
        if self.region is not None and 0 in model.space.shapes[0].degrees:
            # A control net can carry its own coordinates only from degree one.
            model = elevate_degree(model, [max(1, each) for each in model.space.shapes[0].degrees])
        self.space = model.space
        if self.region is None or self.region.is_empty:
            drawn = sample(self.space, _SAMPLES, "sobol", seed=0)
            self.points = to_numpy(drawn.parameters)
            self.cells = to_numpy(drawn.cell_ids)
            self.apart = np.full(self.space.width, _APART)
        else:
            self.points = np.vstack([self.region.vertices, self.region.sample(_SAMPLES)])
            self.cells = np.zeros(len(self.points), np.int64)
            self.apart = _APART * np.ptp(self.points, axis=0) + SLACK
        self.controls = to_numpy(model.coefficients.double())
        values = self.at(self.points, self.cells)
        self.low, span = values.min(axis=0), np.ptp(values, axis=0)
        size = np.abs(values).max(axis=0)
        self.span = np.where(span > 1e-12 * size, span, np.where(size, size, 1))
        self.controls, self.values = self.scaled(self.controls), self.scaled(values)

    def scaled(self, values: Floats) -> Floats:
        return np.asarray((values - self.low) / self.span)

    def at(self, points: Floats, cells: Ints | int) -> Floats:
        rows = np.pad(points, ((0, 0), (0, self.space.width - points.shape[1])))
        cells = np.broadcast_to(cells, len(rows))
        return np.asarray(
            bernstein.predict(self.space.tables, rows, cells, self.controls[None], 1)[0]
        )

    def output(self, number: int | str, name: str) -> int:
        if isinstance(number, str):
            if number not in (names := self.model.output_names):
                known = f"are {names}" if names else "have only numbers, from 0"
                raise ValueError(f"{name} is {number!r}, but the model's outputs {known}")
            return names.index(number)
        if as_count(number, name, minimum=0) >= len(self.span):
            raise ValueError(f"{name} is {number}, but the model has {len(self.span)} output(s)")
        return int(number)

    def vector(self, data: PerOutput, name: str, missing: float = np.nan) -> Floats:
        if items := getattr(data, "items", None):  # a mapping, or a Series
            given = {self.output(key, f"a key of {name}"): value for key, value in items()}
            data = [given.get(k, missing) for k in range(len(self.span))]
        values = to_numpy(as_floats(data, name).double()).reshape(-1)
        if values.shape != self.span.shape or np.isinf(values).any():
            raise ValueError(f"{name} must have a number for each of {len(self.span)} output(s)")
        return values

    def limits(self, limits: Limits | None) -> tuple[Floats, Floats]:
        sides, ends = [], []
        for key, pair in ({} if limits is None else limits).items():
            k = self.output(key, "an output in limits")
            if (
                not isinstance(pair, Sized)
                or len(pair) != 2
                or any(each is not None and np.isnan(each) for each in pair)
            ):
                raise ValueError(f"limits[{key}] must be (low, high), with None for no limit")
            if pair[0] is not None and pair[1] is not None and pair[0] > pair[1]:
                raise ValueError(f"the limits on output {key} are {pair}, with the low end higher")
            for sign, end in zip((-1, 1), pair, strict=True):
                if end is not None and sign * end < np.inf:
                    sides.append(sign * np.eye(len(self.span))[k])
                    ends.append(sign * (end - self.low[k]) / self.span[k])
        return np.reshape(sides, (-1, len(self.span))).T, np.array(ends)

    def polish(self, goal: Goal, start: Candidate, unit: float) -> Candidate:
        """Improve a point within its cell, with slopes from central differences."""
        shape = self.space.shapes[self.space.cell_shapes[start.cell]]
        sums = np.repeat(np.eye(len(shape.factors)), np.add(shape.dimensions, 1), axis=1)
        steps = _STEP * np.vstack(
            [np.zeros(shape.width), np.eye(shape.width), -np.eye(shape.width)]
        )
        cache: dict[bytes, tuple[Floats, Floats]] = {}

        def around(t: Floats) -> tuple[Floats, Floats]:
            if t.tobytes() not in cache:
                y = self.at(t + steps, start.cell)
                table = np.column_stack([goal.function(y) / unit, -goal.output_excess(y)])
                above, below = np.split(table[1:], 2)
                cache[t.tobytes()] = table[0], np.nan_to_num(above - below).T.copy() / (2 * _STEP)
            return cache[t.tobytes()]

        constraints = [{"type": "eq", "fun": lambda t: sums @ t - 1, "jac": lambda _: sums}]
        if len(goal.ends):
            constraints.append(
                {
                    "type": "ineq",
                    "fun": lambda t: around(t)[0][1:],
                    "jac": lambda t: around(t)[1][1:],
                }
            )
        region = goal.region
        if region is not None:
            constraints.append(
                {
                    "type": "ineq",
                    "fun": lambda t: _ROUNDING - region.excess(t),
                    "jac": lambda _: -region.matrix,
                }
            )
        with np.errstate(invalid="ignore"):
            found = scipy.optimize.minimize(
                lambda t: (around(t)[0][0], around(t)[1][0]),
                start.point[: shape.width],
                jac=True,
                method="SLSQP",
                bounds=[(0, 1)] * shape.width,
                constraints=constraints,
                options={"ftol": 1e-13},
            ).x
            point = np.where(found > 1e-12, found, 0)
            point /= sums.T @ (sums @ point)
        value = float(goal.values_within(self.at(point[None], start.cell), point[None])[0])
        return Candidate(value, start.cell, point) if value < start.value else start

    def solve(self, goal: Goal, tolerance: float, reported: Callable[[float], float]) -> Optimum:
        tolerance = as_positive(tolerance, "tolerance")
        found = goal.function(self.values)
        if not np.isfinite(found).any():
            raise ValueError("the objective is not finite anywhere on the model")
        unit = float(np.ptp(found[np.isfinite(found)])) or 1.0
        excess = goal.excess(self.values, self.points).clip(min=SLACK).sum(axis=1)
        order = np.lexsort([found, excess])
        within = goal.values_within(self.values, self.points)
        starts = [int(order[0])]
        for row in order[1 : _SAMPLES // 4] if goal.slopes is None else ():
            apart = (np.abs(self.points[starts] - self.points[row]) > self.apart).any(axis=1)
            if len(starts) < _STARTS and (apart | (self.cells[starts] != self.cells[row])).all():
                starts.append(row)
        candidates = (Candidate(within[k], int(self.cells[k]), self.points[k]) for k in starts)
        best = min((self.polish(goal, each, unit) for each in candidates), key=lambda c: c.value)
        bound = -np.inf if goal.slopes is None else np.inf
        for shape, cells in self.space.by_shape(self.space.main_cells) if goal.slopes else ():
            nets = self.controls[self.space.controls_of(cells).T]
            best, floor = branch_and_bound(
                goal,
                shape,
                nets,
                cells,
                best,
                lambda c: self.polish(goal, c, unit),
                tolerance * unit,
            )
            bound = min(bound, floor, best.value)
        if best.value == np.inf:
            status = "infeasible" if bound == np.inf else "not_found"
        else:
            status = "optimal" if bound >= best.value - tolerance * unit else "best_found"
        point = self.space.place(best.cell, best.point[None])
        values = self.at(to_numpy(point.parameters), best.cell)
        objective = reported(float(goal.function(values)[0]))
        predicted = self.model(point).detach()[0]
        return Optimum(point, predicted, objective, reported(bound), status, _MESSAGES[status])


def find_minimum(
    model: BezierModel,
    objective: int | str | PerOutput | Callable[[Tensor], ArrayLike] = 0,
    limits: Limits | None = None,
    *,
    tolerance: float = 1e-6,
) -> Optimum:
    """Find the point of the domain at which a function of the outputs is least.

    Args:
        model: A fitted front, or any other Bézier model. If it has a `region`, that is the domain.
        objective: An output's number or name, or a weight for each: negative to maximise. For those
            the optimum is proved by subdivision. Or any function from a (rows, outputs) tensor to
            (rows,) values, which is searched from several starts.
        limits: Maps an output to (low, high), either of which may be None.
        tolerance: Of the proof, as a share of the objective's range.

    Returns:
        The `point`, its (outputs,) `values`, the `objective`, its `lower_bound` and the `status`.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace, find_minimum
        >>> front = BezierModel(BezierSpace.simplex(1, 2), [[0, 1], [0, 0], [1, 0]])
        >>> best = find_minimum(front, 0, limits={1: (None, 0.25)})
        >>> best.status, round(best.objective, 3)
        ('optimal', 0.25)
    """
    search = _Search(model)
    bounds = search.limits(limits)
    if callable(objective):
        score = objective

        def function(values: Floats) -> Floats:
            found = as_floats(
                score(torch.from_numpy(values * search.span + search.low)), "objective"
            )
            if found.numel() != len(values):
                raise ValueError(f"objective gave {found.numel()} values for {len(values)} rows")
            flat = to_numpy(found.double()).reshape(-1)
            return np.where(np.isnan(flat), np.inf, flat)

        return search.solve(Goal(function, None, *bounds, search.region), tolerance, float)
    if isinstance(objective, Integral | str):
        objective = np.eye(model.n_outputs)[search.output(objective, "objective")]
    if np.isnan(weights := search.vector(objective, "objective", 0)).any():
        raise ValueError("objective has a weight that is NaN")
    size = np.abs(weights * search.span).max() or 1.0
    slopes = weights * search.span / size
    goal = Goal(lambda y: y @ slopes, lambda _: slopes, *bounds, search.region)
    return search.solve(goal, tolerance, lambda value: float(value * size + weights @ search.low))


def project(
    model: BezierModel,
    wish: PerOutput,
    limits: Limits | None = None,
    *,
    scales: PerOutput | None = None,
    tolerance: float = 1e-6,
) -> Optimum:
    """Find, with proof, the point whose outputs are nearest to those wished for.

    Args:
        model: A fitted front, or any other Bézier model. If it has a `region`, that is the domain.
        wish: A value for each output, or None or NaN for one that does not matter. A mapping from
            outputs to values may leave those out.
        limits: As for `find_minimum`.
        scales: The unit in which each output's distance counts. By default it is the output's range
            on a sample of the domain.
        tolerance: As for `find_minimum`, on the square of the distance.

    Returns:
        What `find_minimum` does, with the distance as the `objective`.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace, project
        >>> front = BezierModel(BezierSpace.simplex(1, 2), [[0, 1], [0, 0], [1, 0]])
        >>> project(front, [0, 0], scales=[1, 1]).values.round(decimals=2).tolist()
        [0.25, 0.25]
    """
    search = _Search(model)
    center = search.scaled(search.vector(wish, "wish"))
    units = search.span if scales is None else search.vector(scales, "scales")
    if np.isnan(center).all() or not (units > 0).all():
        raise ValueError("wish needs at least one number, and scales must be positive")
    weights = search.span / units * ~np.isnan(center)
    size, center = weights.max(), np.nan_to_num(center)
    squares = np.square(weights / size)
    goal = Goal(
        lambda y: np.square(y - center) @ squares,
        lambda y: 2 * squares * (y - center),
        *search.limits(limits),
        search.region,
    )
    return search.solve(goal, tolerance, lambda value: float(size * max(value, 0) ** 0.5))
