"""Pictures of models and their uncertainty. Each function takes and returns matplotlib axes.

Labels are shown as typed: a `$` does not start a formula.
"""

from bsfnum.plotting.bezier import plot_curve, plot_model, plot_pareto_front, plot_ternary
from bsfnum.plotting.uncertainty import plot_regression_band, plot_reliability

__all__ = [
    "plot_curve",
    "plot_model",
    "plot_pareto_front",
    "plot_regression_band",
    "plot_reliability",
    "plot_ternary",
]
