"""Posterior methods, each built as `Method(model, task="regression" or "classification")`."""

from bsfnum.methods.deep_ensemble import DeepEnsemble
from bsfnum.methods.laplace import LaplaceApproximation
from bsfnum.methods.mc_dropout import MCDropout
from bsfnum.methods.probabilistic_backprop import ProbabilisticBackprop
from bsfnum.methods.swag import SWAG
from bsfnum.methods.variational import VariationalInference

__all__ = [
    "SWAG",
    "DeepEnsemble",
    "LaplaceApproximation",
    "MCDropout",
    "ProbabilisticBackprop",
    "VariationalInference",
]
