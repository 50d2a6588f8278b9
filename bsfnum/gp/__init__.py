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
| `region` | sites | Fills the design, and sets the frame |
| `edges` | (links, columns) | Sparse differences between linked columns, as on a Bézier net |
| `gaps` | (labels,) | The squared distance between two different codes of each label |
| `scatter`, `repeats` | (sites,) | Replicates' weighted squares, and their degrees of freedom |
| `knee` | | The size of value at which a warp turns from linear to logarithmic |
| `shape` | | How the noise varies over the design |
| `pilots` | | The processes of an average, given only the few hundred sites that tuning saw |
| `shares` | (processes,) | Their weights, which sum to one. `Kind.SHARES` is a mixture's parts |
| `guide` | | The hyperparameters to plan with: the best that are not a polynomial's |

One process, given values y at its `data` sites, in the prior's units:

| Name | Shape | Meaning |
|---|---|---|
| A | (data, data) | The prior's covariance plus the noise |
| P, `precision` | (data, data) | A⁻¹ with the constant mean integrated out |
| `whiten` | (data, data) | The inverse of a root of A, which makes measurements independent |
| `dual` | (data,) | Py. The mean at a site is the constant plus `cross @ dual` |
| `errors` | (data,) | Leave-one-out residuals |
| `cross` | (rows, data) | The prior's covariances between other sites and the data |
| `explained` | (data, rows) | `whiten @ cross.T`. Its squares are the variance that data remove |
| `unknown` | (rows,) | The deviation that is added because the constant mean is not known |

Planning a batch, over Gaussian variables such as a process's values at the pool:

| Name | Shape | Meaning |
|---|---|---|
| C | (variables, variables) | Their covariance, given the data and the pending measurements |
| M | (variables, variables) | Makes tr(CM) the mean variance over the region |
| b | (variables,) | A candidate, which measures bᵀ times the variables |
| s, `step` | (variables,) | Cb / √(noise + bᵀCb). Measuring b takes s sᵀ from C |
| `gains` | (pool,) | bᵀCMCb. Over noise + bᵀCb, it is the fall in the mean variance |

`fitting` runs one output through `readings` (copies and replicates), `account` (the choice among
`warps` and shapes of `noise`), `outliers` and `tuning` (the `priors`, each fitted by `descent` and
conditioned as a `process`), to an `average`. `planning` picks a batch by variance `reduction`,
conditioning on `pending` points.
"""

from bsfnum.gp.classifier import fit_classifier, has_pattern
from bsfnum.gp.defaults import DEFAULTS, Defaults
from bsfnum.gp.fitting import MAX_POINTS, fit_output
from bsfnum.gp.frame import Frame
from bsfnum.gp.kernels import Kernel
from bsfnum.gp.layout import Block, Kind, Layout
from bsfnum.gp.marginal import Marginal
from bsfnum.gp.output_fit import OutputFit
from bsfnum.gp.posterior import Posterior
from bsfnum.gp.sites import Sites

__all__ = [
    "DEFAULTS",
    "MAX_POINTS",
    "Block",
    "Defaults",
    "Frame",
    "Kernel",
    "Kind",
    "Layout",
    "Marginal",
    "OutputFit",
    "Posterior",
    "Sites",
    "fit_classifier",
    "fit_output",
    "has_pattern",
]
