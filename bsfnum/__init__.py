"""Surrogates that know where they are unsure, and exact choices of what to observe next."""

from typing import TYPE_CHECKING, Any

from bsfnum._support.lazy import import_name as _import_name

if TYPE_CHECKING:
    from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
    from bsfnum.bezier.degree import elevate_degree, reduce_degree
    from bsfnum.bezier.fitting import fit
    from bsfnum.bezier.model import BezierModel
    from bsfnum.bezier.results import ConvergenceError, ConvergenceWarning, FitResult
    from bsfnum.bezier.smooth import SmoothFitResult, SmoothPosterior, fit_smooth
    from bsfnum.bezier.space import BezierSpace
    from bsfnum.campaign import (
        Campaign,
        Maximize,
        Minimize,
        Receipt,
        SurpriseWarning,
        Target,
        Within,
    )
    from bsfnum.campaign.record.outputs import Output
    from bsfnum.core.ensemble import Ensemble
    from bsfnum.design import Choice, Design, Limit, Mixture, Range
    from bsfnum.fronts.results import PointCloudFitResult, SkeletonFitResult
    from bsfnum.fronts.wishes import Optimum, find_minimum, project
    from bsfnum.interpolation import (
        SimplicialMesh,
        estimate_gradients,
        hermite_interpolant,
        refinement_indicator,
    )
    from bsfnum.labelling import Labelling
    from bsfnum.optimization import (
        LBFGS,
        OptimizationResult,
        PreconditionedSGD,
        linear_scalarization,
        minimize,
    )
    from bsfnum.point_cloud import fit_point_cloud, fit_skeleton
    from bsfnum.points import Points, Samples, Selection

__version__ = "0.1.0"

__all__ = [
    "LBFGS",
    "BezierModel",
    "BezierSpace",
    "Campaign",
    "Choice",
    "ConvergenceError",
    "ConvergenceWarning",
    "Design",
    "Ensemble",
    "FitResult",
    "FixedControls",
    "Labelling",
    "Limit",
    "Maximize",
    "Minimize",
    "Mixture",
    "OptimizationResult",
    "Optimum",
    "Output",
    "PointCloudFitResult",
    "Points",
    "PreconditionedSGD",
    "QuadraticPenalty",
    "Range",
    "Receipt",
    "Samples",
    "Selection",
    "SimplicialMesh",
    "SkeletonFitResult",
    "SmoothFitResult",
    "SmoothPosterior",
    "SurpriseWarning",
    "Target",
    "Within",
    "elevate_degree",
    "estimate_gradients",
    "find_minimum",
    "fit",
    "fit_point_cloud",
    "fit_skeleton",
    "fit_smooth",
    "hermite_interpolant",
    "linear_scalarization",
    "minimize",
    "project",
    "reduce_degree",
    "refinement_indicator",
]

# Each name is imported on first use, so that the command line can give help without loading torch.
_HOMES = {
    ".bezier.constraints": "FixedControls QuadraticPenalty",
    ".bezier.degree": "elevate_degree reduce_degree",
    ".bezier.fitting": "fit",
    ".bezier.model": "BezierModel",
    ".bezier.results": "ConvergenceError ConvergenceWarning FitResult",
    ".bezier.smooth": "SmoothFitResult SmoothPosterior fit_smooth",
    ".bezier.space": "BezierSpace",
    ".campaign": "Campaign Maximize Minimize Receipt SurpriseWarning Target Within",
    ".campaign.record.outputs": "Output",
    ".core.ensemble": "Ensemble",
    ".design": "Choice Design Limit Mixture Range",
    ".fronts.results": "PointCloudFitResult SkeletonFitResult",
    ".fronts.wishes": "Optimum find_minimum project",
    ".interpolation": "SimplicialMesh estimate_gradients hermite_interpolant refinement_indicator",
    ".optimization": "LBFGS OptimizationResult PreconditionedSGD linear_scalarization minimize",
    ".point_cloud": "fit_point_cloud fit_skeleton",
    ".labelling": "Labelling",
    ".points": "Points Samples Selection",
}


def __getattr__(name: str) -> Any:
    return _import_name(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
