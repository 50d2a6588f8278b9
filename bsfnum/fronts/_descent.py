"""The two ways in which `minimize` lowers a loss: their settings, and their steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import as_count, as_positive
from bsfnum._support.tensors import to_numpy
from bsfnum.bezier.constraints import QuadraticPenalty
from bsfnum.bezier.model import BezierModel
from bsfnum.points import Points

Loss = Callable[[Tensor, Points], Tensor]  # (rows, outputs) predictions, to (rows,) losses
Callback = Callable[["Iteration", BezierModel], object]  # True stops the descent


@dataclass(frozen=True)
class LBFGS:
    """Quasi-Newton steps on all the points, in the metric of mean squared change over the domain.

    Attributes:
        max_iter: The most steps before the status is "iteration_limit".
        tolerance: Stop once the gradient has fallen to this share of its first size.

    Examples:
        >>> from bsfnum import LBFGS, BezierModel, BezierSpace, minimize
        >>> start = BezierModel(BezierSpace.simplex(1, 1), [0, 0])
        >>> method = LBFGS(max_iter=50)
        >>> minimize(start, lambda x, _: (x[:, 0] - 1) ** 2, method=method, seed=0).status
        'converged'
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
        max_iter: The most steps before the status is "iteration_limit".
        step_size: What the preconditioned gradient is multiplied by.
        batch_size: How many of the points each step draws; by default it uses all.
        preconditioner: "gram" takes steps in the metric of mean squared change over the domain, so
            one step size suits every degree. "none" takes them in the control points.
        step_decay: "sqrt" divides the k-th step by the root of k.
        gradient_tolerance: Stop once the gradient on all the points has at most this norm.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace, PreconditionedSGD, minimize
        >>> start = BezierModel(BezierSpace.simplex(1, 1), [0, 0])
        >>> method = PreconditionedSGD(step_size=0.25, gradient_tolerance=1e-6)
        >>> minimize(start, lambda x, _: (x[:, 0] - 1) ** 2, method=method, seed=0).status
        'converged'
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


class Problem:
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
    def __call__(self, controls: Floats, rows: Ints | None = None) -> tuple[float, Floats]:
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


class Trail:
    """The history, the latest finite control points, and the user's callback."""

    def __init__(self, model: BezierModel, callback: Callback | None) -> None:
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


def descend(
    problem: Problem, trail: Trail, root: Floats, method: PreconditionedSGD, seed: int
) -> str:
    metric, rng, controls = root @ root.T, np.random.default_rng(seed), trail.controls
    moving, size, tolerance = root.any(axis=1), method.batch_size, method.gradient_tolerance
    for step in range(method.max_iter + 1):
        rows = rng.integers(len(problem.points), size=size) if size else None
        value, gradient = problem(controls, rows)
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


def quasi_newton(problem: Problem, trail: Trail, root: Floats, method: LBFGS) -> str:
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
