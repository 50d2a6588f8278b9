"""Correct a model's confidence, on data that it was not trained on."""

from bsfnum.calibration.conformal import ConformalIntervals, ConformalSets
from bsfnum.calibration.scaling import TemperatureScaling, VectorScaling

__all__ = ["ConformalIntervals", "ConformalSets", "TemperatureScaling", "VectorScaling"]
