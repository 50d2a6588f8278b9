"""Train a Bézier model directly on differentiable objectives."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from bsfnum._inputs import (
    as_count,
    as_positive,
    next_seed,
    require_memory,
    require_type,
    to_numpy,
)
from bsfnum._kernels.runtime import Floats
from bsfnum.bezier.basis import gram
from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.results import ConvergenceWarning, Outcome
from bsfnum.points import Points
from bsfnum.sampling import odds_of_cells, sample

Loss = Callable[[Tensor, Points], Tensor]  # (rows, outputs) predictions, to (rows,) losses


@dataclass(frozen=True)
class LBFGS:
    """Quasi-Newton steps on all the points, in the metric of mean squared change over the domain.

    Attributes:
        tolerance: Stop once the gradient has fallen to this share of its first size.
    """

    max_iter: int = 500
    tolerance: float = 1e-7

    def __post_init__(self) -> None:
        as_count(self.max_iter, "max_iter")
        as_positive(self.tolerance, "tolerance", allow_zero=True)


@dataclass(frozen=True)
class PreconditionedSGD:
    """Gradient steps on a fixed set of points.

    Attributes:
        batch_size: How many of the points each step draws; by default it uses all.
        preconditioner: "gram" takes steps in the metric of mean squared change over the domain, so
            one step size suits every degree. "none" takes them in the control points.
        step_decay: "sqrt" divides the k-th step by the root of k.
        gradient_tolerance: Stop once the gradient on all the points has at most this norm.
    """

    max_iter: int = 100
    step_size: float = 0.05
    batch_size: int | None = None
    preconditioner: Literal["gram", "none"] = "gram"
    step_decay: Literal["constant", "sqrt"] = "constant"
    gradient_tolerance: float | None = None

    def __post_init__(self) -> None:
        as_count(self.max_iter, "max_iter", minimum=0)
        as_positive(self.step_size, "step_size")
        if self.batch_size is not None:
            as_count(self.batch_size, "batch_size")
        if self.gradient_tolerance is not None:
            as_positive(self.gradient_tolerance, "gradient_tolerance", allow_zero=True)
        for name, known in (
            ("preconditioner", ("gram", "none")),
            ("step_decay", ("constant", "sqrt")),
        ):
            if getattr(self, name) not in known:
                raise ValueError(f"{name} must be one of {known}, not {getattr(self, name)!r}")


@dataclass(frozen=True)
class Iteration:
    """The loss and the gradient's norm before one step. Steps count from zero."""

    iteration: int
    loss: float
    gradient_norm: float


@dataclass(frozen=True)
class OptimizationResult(Outcome):
    """The trained copy of a model.

    Attributes:
        objective: Its mean loss on all the points, plus any penalty.
        status: "converged" or "all_fixed"; or, which are no success, "iteration_limit", "stopped"
            (by the callback), "stalled" and "diverged".
    """

    model: BezierModel
    history: tuple[Iteration, ...]
    objective: float
    status: str
    message: str

    @property
    def success(self) -> bool:
        return self.status in ("converged", "all_fixed")

    @property
    def n_iterations(self) -> int:
        return len(self.history)


def linear_scalarization(objective: Callable[[Tensor], Tensor]) -> Loss:
    """Make the loss that weights (rows, objectives) values by each row's own coordinates."""

    def loss(x: Tensor, points: Points) -> Tensor:
        values = objective(x)
        if not isinstance(values, Tensor) or values.shape != points.parameters.shape:
            found = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise ValueError(
                f"the objective must give a tensor of shape {tuple(points.parameters.shape)}, with "
                f"a column for each vertex of the simplex, not {found}"
            )
        return (values * points.parameters).sum(dim=1)

    return loss


class _Problem:
    """The mean loss on fixed points, as a function of float64 control points."""

    def __init__(
        self, model: BezierModel, loss: Loss, points: Points, penalty: QuadraticPenalty
    ) -> None:
        self.loss, self.like, self.ridge = loss, model.coefficients.detach(), penalty.ridge
        self.points, self.basis = (
            points.to(self.like.device, self.like.dtype),
            model.space.basis(points).matrix,
        )
        self.basis = self.basis.toarray() if model.space.n_cells == 1 else self.basis
        self.smoothing = penalty.smoothness_rows(model.space) if penalty.smoothness else None

    @torch.enable_grad()
    def __call__(self, controls: Floats, rows: Any = None) -> tuple[float, Floats]:
        basis, points = (
            (self.basis, self.points)
            if rows is None
            else (self.basis[rows], self.points.take(rows))
        )
        x = torch.from_numpy(basis @ controls).to(self.like).requires_grad_()
        losses = self.loss(x, points)
        if (
            not isinstance(losses, Tensor)
            or losses.shape != x.shape[:1]
            or not losses.requires_grad
        ):
            raise ValueError(
                f"loss must give a tensor of shape ({len(x)},), computed from its first argument "
                "by torch operations"
            )
        total = losses.sum()
        value, slopes = total.item() / len(x), to_numpy(torch.autograd.grad(total, x)[0])
        gradient = basis.T @ slopes / len(x)
        if self.ridge:
            value, gradient = (
                value + self.ridge * np.square(controls).sum(),
                gradient + 2 * self.ridge * controls,
            )
        if self.smoothing is not None:
            steps = self.smoothing @ controls
            value, gradient = (
                value + np.square(steps).sum(),
                gradient + 2 * self.smoothing.T @ steps,
            )
        return float(value), gradient


class _Trail:
    """The history, the latest finite control points, and the user's callback."""

    def __init__(self, model: BezierModel, callback: Any) -> None:
        self.model, self.callback, self.history = model, callback, list[Iteration]()
        self.controls = to_numpy(model.coefficients.double()).copy()

    def current(self) -> BezierModel:
        self.model.coefficients.data = torch.tensor(self.controls).to(self.model.coefficients)
        return self.model

    def stops(self, value: float, norm: float) -> bool:
        step = Iteration(len(self.history), value, norm)
        if self.callback is not None and self.callback(step, self.current()):
            return True
        self.history.append(step)
        return False


def _descend(
    problem: _Problem, trail: _Trail, root: Floats, method: PreconditionedSGD, seed: int
) -> str:
    metric, rng, controls = root @ root.T, np.random.default_rng(seed), trail.controls
    moving, size, tolerance = root.any(axis=1), method.batch_size, method.gradient_tolerance
    for step in range(method.max_iter + 1):
        value, gradient = problem(controls, size and rng.integers(len(problem.points), size=size))
        if not math.isfinite(value + (norm := float(np.linalg.norm(gradient[moving])))):
            return "diverged"
        trail.controls = controls
        if tolerance is not None and tolerance >= (
            np.linalg.norm(problem(controls)[1][moving]) if size else norm
        ):
            return "converged"
        if step == method.max_iter:
            break
        if trail.stops(value, norm):
            return "stopped"
        rate = method.step_size / (math.sqrt(step + 1) if method.step_decay == "sqrt" else 1)
        controls = controls - rate * (metric @ gradient)
    return "iteration_limit"


def _quasi_newton(problem: _Problem, trail: _Trail, root: Floats, method: LBFGS) -> str:
    start, moving = trail.controls, root.any(axis=1)
    latest = accepted = problem(start)
    unit = float(np.linalg.norm(root.T @ latest[1]))  # so that the loss's own scale does not matter
    if not math.isfinite(latest[0] + unit):
        return "diverged"

    def controls(steps: Floats) -> Floats:
        return np.asarray(start + root @ steps.reshape(root.shape[1], -1))

    def evaluate(steps: Floats) -> tuple[float, Floats]:
        nonlocal latest
        latest = problem(controls(steps)) if steps.any() else latest
        slopes = (root.T @ latest[1]).ravel() / unit
        if not math.isfinite(latest[0] + slopes.sum()):  # outside the loss's domain: step back
            return accepted[0] / unit + 1 + np.linalg.norm(steps), np.zeros_like(steps)
        return latest[0] / unit, slopes

    def after_step(steps: Floats) -> None:
        nonlocal accepted
        if trail.stops(accepted[0], float(np.linalg.norm(accepted[1][moving]))):
            raise StopIteration
        trail.controls, accepted = controls(steps), latest

    if not unit:
        return "converged"
    rounding = torch.finfo(problem.like.dtype).eps
    options = {"maxiter": method.max_iter, "gtol": method.tolerance, "ftol": 10 * rounding}
    zeros = np.zeros(root.shape[1] * start.shape[1])
    found = scipy.optimize.minimize(
        evaluate, zeros, jac=True, method="L-BFGS-B", callback=after_step, options=options
    )
    flat = np.linalg.norm(root.T @ accepted[1]) <= unit * max(1e-3, 30 * rounding**0.5)
    return {99: "stopped", 1: "iteration_limit"}.get(
        found.status, "converged" if flat else "stalled"
    )


_MESSAGES = {
    "converged": "the gradient has vanished, to the tolerance",
    "all_fixed": "every control point is fixed",
    "stopped": "the callback stopped it",
    "iteration_limit": "max_iter was reached before the gradient vanished",
    "stalled": "no step lowers the loss, though its gradient is not small; is it smooth?",
    "diverged": "the loss or its gradient is not finite; lower step_size, or start elsewhere",
}


def minimize(
    model: BezierModel,
    loss: Loss,
    *,
    method: LBFGS | PreconditionedSGD | None = None,
    points: Any = None,
    n_samples: int | None = None,
    seed: int | None = None,
    cell_weights: Any = None,
    penalty: QuadraticPenalty | None = None,
    fixed: FixedControls | None = None,
    callback: Callable[[Iteration, BezierModel], Any] | None = None,
) -> OptimizationResult:
    """Minimise the mean of `loss(model(points), points)` over a copy's control points.

    A result that is no success issues a `ConvergenceWarning`, unless the callback stopped it.

    Args:
        method: By default `LBFGS()`. Use `PreconditionedSGD` for a noisy loss, or small batches.
        points: By default `n_samples` Sobol points, drawn with `seed` and `cell_weights`: ten for
            each control point, and at least 100.
        callback: Sees each `Iteration` and the model before that step, and stops by returning True.
    """
    require_type(model, BezierModel, "model")
    method, space = LBFGS() if method is None else method, model.space
    if not isinstance(method, LBFGS | PreconditionedSGD):
        raise TypeError(f"method must be LBFGS(...) or PreconditionedSGD(...), not {method!r}")
    require_memory(5 * space.n_controls**2, f"training {space}", "use a smaller space")
    if points is None:
        count = max(100, 10 * space.n_controls) if n_samples is None else n_samples
        points = sample(
            space, as_count(count, "n_samples"), "sobol", seed=seed, cell_weights=cell_weights
        )
    if not len(points := Points(*space.unpack(points, "points"))):
        raise ValueError("points has no rows")
    model = BezierModel(space, model.coefficients)
    trail, free = _Trail(model, callback), np.ones(space.n_controls, bool)
    if fixed is not None:
        require_type(fixed, FixedControls, "fixed")
        rows, values = fixed.resolve(space, model.n_outputs)
        trail.controls[rows], free[rows] = values, False
    root = np.eye(space.n_controls)[:, free]  # of the inverse metric
    if free.any() and getattr(method, "preconditioner", "gram") == "gram":
        sizes, axes = np.linalg.eigh(gram(space, odds_of_cells(space, cell_weights))[free][:, free])
        seen = sizes > 1e-14 * sizes[-1]
        root = root @ (axes[:, seen] / np.sqrt(sizes[seen]))
    problem = _Problem(model, loss, points, QuadraticPenalty() if penalty is None else penalty)
    with np.errstate(over="ignore", invalid="ignore"):
        if not root.size:
            status = "all_fixed"
        elif isinstance(method, LBFGS):
            status = _quasi_newton(problem, trail, root, method)
        else:
            status = _descend(problem, trail, root, method, next_seed(seed))
        objective = problem(trail.controls)[0]
    result = OptimizationResult(
        trail.current(), tuple(trail.history), objective, status, _MESSAGES[status]
    )
    if not result.success and status != "stopped":
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result
