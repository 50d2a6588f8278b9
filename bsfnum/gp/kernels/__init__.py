"""Covariance functions, each of variance about one. They add and multiply."""

from bsfnum.gp.kernels.base import Gram, Kernel, OnColumns, Precomputed
from bsfnum.gp.kernels.graph import GraphKernel
from bsfnum.gp.kernels.polynomial import PolynomialKernel
from bsfnum.gp.kernels.stationary import Metric, Profile, StationaryKernel

__all__ = [
    "Gram",
    "GraphKernel",
    "Kernel",
    "Metric",
    "OnColumns",
    "PolynomialKernel",
    "Precomputed",
    "Profile",
    "StationaryKernel",
]
