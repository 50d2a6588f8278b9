"""Gaussian processes over plain arrays, which tune themselves.

| Name | Shape | Meaning |
|---|---|---|
| `sites` | (rows, columns) | Inputs, whose columns a `Layout` describes. Sparse if it has edges |
| `values` | (rows,) | One output |
| `weights` | (rows,) | Inverse to each row's noise variance |
| `pool`, `nodes` | sites | Candidates, and points over which a variance is averaged |
| `frame` | | Puts every factor's columns on one scale |
| `metric` | (numbers, numbers) | Turns framed columns into ones whose correlation length is one |
| `prior` | | A covariance function of variance about one |
| `noise` | | The ratio of the noise's variance to the prior's |
| `scale` | | Turns the prior's variances into the output's |
| `warp` | | Maps values to the standardised units in which a process works |
| `loss` | | A negative log likelihood or posterior, less a constant |

`fitting` runs one output through `readings` (copies and replicates), `account` (the choice among
`warps` and shapes of `noise`), `outliers` and `tuning` (the `priors`, each fitted by `descent` and
conditioned as a `process`), to an `average`. `planning` picks a batch by variance `reduction`,
conditioning on `pending` points.
"""

from bsfnum.gp.average import ModelAverage
from bsfnum.gp.cautious import cautious_posterior
from bsfnum.gp.classifier import Classifier, fit_classifier
from bsfnum.gp.fitting import MAX_POINTS, fit_output
from bsfnum.gp.layout import Block, Frame, Kind, Layout, Sites
from bsfnum.gp.planning import node_count, plan_batch, shortlist_size
from bsfnum.gp.posterior import Posterior
from bsfnum.gp.priors import squared_distances, usual_prior
from bsfnum.gp.warps import Warp

__all__ = [
    "MAX_POINTS",
    "Block",
    "Classifier",
    "Frame",
    "Kind",
    "Layout",
    "ModelAverage",
    "Posterior",
    "Sites",
    "Warp",
    "cautious_posterior",
    "fit_classifier",
    "fit_output",
    "node_count",
    "plan_batch",
    "shortlist_size",
    "squared_distances",
    "usual_prior",
]
