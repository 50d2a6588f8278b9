"""Surrogates that know where they are unsure, and exact choices of what to observe next."""

from bsfnum.bezier.constraints import FixedControls, QuadraticPenalty
from bsfnum.bezier.degree import elevate_degree, reduce_degree
from bsfnum.bezier.fitting import fit
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.results import ConvergenceError, ConvergenceWarning, FitResult
from bsfnum.bezier.smooth import SmoothFitResult, SmoothPosterior, fit_smooth
from bsfnum.bezier.space import BezierSpace
from bsfnum.campaign import Campaign, Maximize, Minimize, Receipt, SurpriseWarning, Target, Within
from bsfnum.core.ensemble import Ensemble
from bsfnum.design import Choice, Design, Limit, Mixture, Range
from bsfnum.points import Points, Samples, Selection

__version__ = "0.1.0"

__all__ = [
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
    "Limit",
    "Maximize",
    "Minimize",
    "Mixture",
    "Points",
    "QuadraticPenalty",
    "Range",
    "Receipt",
    "Samples",
    "Selection",
    "SmoothFitResult",
    "SmoothPosterior",
    "SurpriseWarning",
    "Target",
    "Within",
    "elevate_degree",
    "fit",
    "fit_smooth",
    "reduce_degree",
]
