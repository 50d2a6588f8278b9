"""Settings for `fit(..., solver=)`. By default the solver is chosen from the size of the space."""

from dataclasses import dataclass

from bsfnum._support.checks import as_count, as_positive


@dataclass(frozen=True)
class DenseLeastSquares:
    """Blocked QR, then SVD. It always finds the rank, in memory of order controls squared.

    Examples:
        >>> from bsfnum import BezierSpace, Samples, fit
        >>> from bsfnum.solvers import DenseLeastSquares
        >>> samples = Samples([[1, 0], [0, 1]], [2, 4])
        >>> fit(BezierSpace.simplex(1, 1), samples, solver=DenseLeastSquares()).rank
        2
    """


@dataclass(frozen=True)
class SparseLeastSquares:
    """Preconditioned LSMR with iterative refinement, in memory of order samples plus cells.

    Attributes:
        max_iter: The most iterations for each output before the fit is "not_converged".
        atol: The loosest LSMR tolerance that you accept. It always refines to rounding error.
        btol: Likewise.

    Examples:
        >>> from bsfnum import BezierSpace, Samples, fit
        >>> from bsfnum.solvers import SparseLeastSquares
        >>> samples = Samples([[1, 0], [0, 1]], [2, 4])
        >>> fit(BezierSpace.simplex(1, 1), samples, solver=SparseLeastSquares(max_iter=100)).status
        'solved'
    """

    max_iter: int = 20_000
    atol: float = 0.0
    btol: float = 0.0

    def __post_init__(self) -> None:
        as_count(self.max_iter, "max_iter")
        for name in "atol", "btol":
            as_positive(getattr(self, name), name, allow_zero=True)


Solver = DenseLeastSquares | SparseLeastSquares
