"""What a fit reports."""

import sys
from dataclasses import dataclass
from typing import Self

from bsfnum.bezier.model import BezierModel


class ConvergenceWarning(UserWarning):
    """A fit did not succeed. Its result says why."""


class ConvergenceError(RuntimeError):
    """Raised by `require_success()` when a fit did not succeed."""


class Outcome:
    """A result that says whether it can be trusted."""

    status: str
    message: str

    @property
    def success(self) -> bool:
        raise NotImplementedError

    def require_success(self) -> Self:
        """Return this result, or raise `ConvergenceError` if it is no success."""
        if not self.success:
            raise ConvergenceError(f"{self.status}: {self.message}")
        return self


@dataclass(frozen=True)
class MatrixDiagnostics:
    """The numerical rank and 2-norm condition number of a matrix, or None where unknown.

    Singular values below `cutoff`, eps * max(shape), times the largest count as zero, and the
    condition number is then infinite.
    """

    shape: tuple[int, int]
    rank: int | None
    condition_number: float | None

    @property
    def cutoff(self) -> float:
        return sys.float_info.epsilon * max(self.shape)


@dataclass(frozen=True)
class FitDiagnostics:
    """The least-squares problem that was solved. Matrices have a column for each free control.

    Attributes:
        data: The weighted design matrix alone.
        system: That matrix with the penalty's rows under it.
        iterations: The most that any output took, for the sparse solver.
    """

    solver: str
    data: MatrixDiagnostics
    system: MatrixDiagnostics
    iterations: int | None = None
    converged: bool = True


@dataclass(frozen=True)
class FitResult(Outcome):
    """A fitted model, and whether it can be trusted.

    Attributes:
        metrics: `data_loss` is the weighted mean over rows of the squared error summed over
            outputs, and `data_mse` is that divided by the number of outputs. `objective` adds
            `ridge_penalty` and `smoothness_penalty` to `data_loss`.
        status: "solved", "rank_deficient", "not_converged", "rank_unknown" or "overflow". Only
            the first is a success; for the others `message` names the cure.
    """

    model: BezierModel
    metrics: dict[str, float]
    diagnostics: FitDiagnostics
    status: str
    message: str

    @property
    def success(self) -> bool:
        return self.status == "solved"

    @property
    def rank(self) -> int | None:
        """How many of the free control points the data and penalty determine."""
        return self.diagnostics.system.rank

    @property
    def condition_number(self) -> float | None:
        return self.diagnostics.system.condition_number
