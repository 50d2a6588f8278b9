"""Train a Bézier model directly on differentiable objectives."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from bsfnum._support.checks import as_count, require_type
from bsfnum._support.memory import require_memory
from bsfnum._support.tensors import next_seed
from bsfnum.bezier.basis import gram
from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.results import ConvergenceWarning, Outcome
from bsfnum.fronts._descent import (
    LBFGS,
    Callback,
    Iteration,
    Loss,
    PreconditionedSGD,
    Problem,
    Trail,
    descend,
    quasi_newton,
)
from bsfnum.points import Points, PointsLike
from bsfnum.sampling import CellWeights, odds_of_cells, sample

__all__ = [
    "LBFGS",
    "Iteration",
    "OptimizationResult",
    "PreconditionedSGD",
    "linear_scalarization",
    "minimize",
]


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
    """Make the loss for `minimize` that weights the objectives by each row's own coordinates.

    `objective` maps (rows, outputs) predictions to (rows, objectives) values by torch operations,
    with one objective for each vertex of the simplex.

    Examples:
        >>> import torch
        >>> from bsfnum import Points, linear_scalarization
        >>> loss = linear_scalarization(lambda x: torch.cat([x**2, (x - 1) ** 2], dim=1))
        >>> loss(torch.tensor([[0.0]]), Points([[0.75, 0.25]])).tolist()
        [0.25]
    """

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


_MESSAGES = {
    "converged": "the gradient has vanished, to the tolerance",
    "all_fixed": "every control point is fixed",
    "stopped": "the callback stopped it",
    "iteration_limit": "max_iter was reached before the gradient vanished",
    "stalled": "no step lowers the loss, though its gradient is not small; is it smooth?",
    "diverged": "the loss or its gradient is not finite; start elsewhere, or lower any step_size",
}


def minimize(
    model: BezierModel,
    loss: Loss,
    *,
    method: LBFGS | PreconditionedSGD | None = None,
    points: PointsLike | None = None,
    n_samples: int | None = None,
    seed: int | None = None,
    cell_weights: CellWeights | None = None,
    penalty: QuadraticPenalty | None = None,
    fixed: FixedControls | None = None,
    callback: Callback | None = None,
) -> OptimizationResult:
    """Minimise the mean of `loss(model(points), points)` over a copy's control points.

    A result that is no success issues a `ConvergenceWarning`, unless the callback stopped it.

    Args:
        model: The start, which is left as it is. The copy keeps its region.
        loss: Maps (rows, outputs) predictions and their `Points` to (rows,) losses, by torch
            operations.
        method: By default `LBFGS()`. Use `PreconditionedSGD` for a noisy loss, or small batches.
        points: By default `n_samples` Sobol points, or random ones of the model's region.
        n_samples: By default ten for each control point, and at least 100.
        seed: Of those points, and of any batches.
        cell_weights: The cells' odds, as for `bsfnum.sampling.sample`.
        penalty: Added to the mean loss.
        fixed: Control points to keep exactly.
        callback: Sees each `Iteration` and the model before that step, and stops by returning True.

    Returns:
        The trained `model`, with its `objective`, `history` and `status`.

    Examples:
        >>> import torch
        >>> from bsfnum import BezierModel, BezierSpace, linear_scalarization, minimize
        >>> loss = linear_scalarization(lambda x: torch.cat([(x - 1) ** 2, (x - 3) ** 2], dim=1))
        >>> result = minimize(BezierModel(BezierSpace.simplex(1, 1), [0, 0]), loss, seed=0)
        >>> result.status, result.model.coefficients.round(decimals=3).tolist()
        ('converged', [[1.0], [3.0]])
    """
    require_type(model, BezierModel, "model")
    method, space = LBFGS() if method is None else method, model.space
    if not isinstance(method, LBFGS | PreconditionedSGD):
        raise TypeError(f"method must be LBFGS(...) or PreconditionedSGD(...), not {method!r}")
    require_memory(5 * space.n_controls**2, f"training {space}", "use a smaller space")
    if points is None:
        count = max(100, 10 * space.n_controls) if n_samples is None else n_samples
        count = as_count(count, "n_samples")
        if model.region is None:
            points = sample(space, count, "sobol", seed=seed, cell_weights=cell_weights)
        else:
            points = model.region.sample(count, next_seed(seed))
    if not len(points := Points(*space.unpack(points, "points"))):
        raise ValueError("points has no rows")
    model = BezierModel(space, model.coefficients, region=model.region)
    trail, free = Trail(model, callback), np.ones(space.n_controls, bool)
    if fixed is not None:
        require_type(fixed, FixedControls, "fixed")
        rows, values = fixed.resolve(space, model.n_outputs)
        trail.controls[rows], free[rows] = values, False
    root = np.eye(space.n_controls)[:, free]  # of the inverse metric
    if free.any() and getattr(method, "preconditioner", "gram") == "gram":
        sizes, axes = np.linalg.eigh(gram(space, odds_of_cells(space, cell_weights))[free][:, free])
        seen = sizes > 1e-14 * sizes[-1]
        root = root @ (axes[:, seen] / np.sqrt(sizes[seen]))
    problem = Problem(model, loss, points, QuadraticPenalty() if penalty is None else penalty)
    with np.errstate(over="ignore", invalid="ignore"):
        if not root.size:
            status = "all_fixed"
        elif isinstance(method, LBFGS):
            status = quasi_newton(problem, trail, root, method)
        else:
            status = descend(problem, trail, root, method, next_seed(seed))
        objective = problem(trail.controls)[0]
    result = OptimizationResult(
        trail.current(), tuple(trail.history), objective, status, _MESSAGES[status]
    )
    if not result.success and status != "stopped":
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result
