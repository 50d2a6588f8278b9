"""Gaussian processes over plain arrays, which tune themselves.

`fit_output` takes one output's rows through these steps, to an `OutputFit` and its `Posterior`:

1. `replicates` recognises copies and groups replicates.
2. `selection` chooses among the `transforms`, and among the shapes of `uneven_noise`.
3. `tuning` tries the `kernels`. For each, `hyperparameters` fits it and the `likelihood`, with
   `censoring` standing in for limits, and a `process` is conditioned on the data.
4. `surprises` sets aside the `suspects` that fail a `comparison` with what the other results
   predict. Each stays `isolated` at its own site.

A `Posterior` averages the best processes. Its `marginal` gives every prediction, interval and
chance. `fit_classifier` gives one for passes and fails. `planning` ranks candidates by variance
`reduction`, `conditioning` counts pending runs, and `greedy` is the loop that picks a batch. Every
tuned number is in `defaults`.

| Name | Shape | Meaning |
|---|---|---|
| `sites` | (rows, columns) | Inputs, whose columns a `Layout` describes. Sparse if it has edges |
| `weights` | (rows,) | Inverse to each row's noise variance |
| `latent` | | In the standardised units to which a transform takes an output |
| `noise` | | The ratio of the noise's variance to the kernel's |
| `scale` | | Turns the kernel's variances into latent ones |
| `loss` | | A negative log likelihood or posterior, less a constant |
| `shares` | (processes,) | Weights that sum to one. `Kind.SHARES` is a mixture's parts |
| `region` | sites | Fills the design, and sets the `frame`, which puts factors on one scale |
| `gaps` | (labels,) | The squared distance between two different codes of each label |
| `edges` | (links, columns) | Sparse differences between linked columns, as on a Bézier net |
| `pool`, `nodes` | sites | Candidates, and points over which a variance is averaged |

One process, given values y at its `data` sites, in the kernel's units:

| Name | Shape | Meaning |
|---|---|---|
| A | (data, data) | The kernel's covariance plus the noise |
| P, `precision` | (data, data) | A⁻¹ with the constant mean integrated out |
| `whiten` | (data, data) | The inverse of a root of A, which makes measurements independent |
| `alpha` | (data,) | Py. The mean at a site is the constant plus `cross @ alpha` |
| `cross` | (rows, data) | The kernel's covariances between other sites and the data |

Planning a batch, over Gaussian variables such as a process's values at the pool:

| Name | Shape | Meaning |
|---|---|---|
| C | (variables, variables) | Their covariance, given the data and the pending measurements |
| M | (variables, variables) | Makes tr(CM) the mean variance over the region |
| b | (variables,) | A candidate, which measures bᵀ times the variables |
| s, `step` | (variables,) | Cb / √(noise + bᵀCb). Measuring b takes s sᵀ from C |
| `gains` | (pool,) | bᵀCMCb. Over noise + bᵀCb, it is the fall in the mean variance |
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
