"""What a fit to a front reports."""

from dataclasses import dataclass

from torch import Tensor

from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.results import Outcome


@dataclass(frozen=True)
class PointCloudFitResult(Outcome):
    """A surface, and where on it each point lies. Distances are in shares of each output's range.

    Attributes:
        parameters: (points, width) coordinates of each point's nearest on the surface.
        distances: (points,) distances to those.
        kept: (points,) False for a dominated point that was left out.
        maximize: The outputs that were taken as maximised.
        objective_history: The loss before the last stage's iterations, and after each.
        status: "converged", or "degenerate" if the front has fewer dimensions than the simplex.
            These are no success: "disconnected", "rank_deficient" and "iteration_limit".
    """

    model: BezierModel
    parameters: Tensor
    distances: Tensor
    kept: Tensor
    maximize: tuple[int, ...]
    objective_history: tuple[float, ...]
    status: str
    message: str

    @property
    def success(self) -> bool:
        return self.status in ("converged", "degenerate")

    @property
    def n_iterations(self) -> int:
        return len(self.objective_history) - 1


@dataclass(frozen=True)
class SkeletonFitResult(PointCloudFitResult):
    """Also has `faces`: for each sorted tuple of vertices, that face's own fit to its points."""

    faces: dict[tuple[int, ...], PointCloudFitResult]
