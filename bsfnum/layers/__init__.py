"""Drop-in Bayesian versions of torch's linear and convolution layers."""

from bsfnum.layers.base import BaseBayesianLayer
from bsfnum.layers.conv import BayesianConv1d, BayesianConv2d
from bsfnum.layers.linear import BayesianLinear

__all__ = ["BaseBayesianLayer", "BayesianConv1d", "BayesianConv2d", "BayesianLinear"]
