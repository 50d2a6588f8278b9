"""Pictures of a campaign. Each draws on the axes given, or on new ones. Names stay as typed."""

from bsfnum.campaign.report.plots.factors import importances, trace
from bsfnum.campaign.report.plots.runs import front, learning_curve, left_out, progress
from bsfnum.campaign.report.plots.slices import contour, ternary

__all__ = [
    "contour",
    "front",
    "importances",
    "learning_curve",
    "left_out",
    "progress",
    "ternary",
    "trace",
]
