"""The chance of a pass: a latent process, plus standard normal noise, is then above zero."""

import numpy as np

from bsfnum._support.arrays import Bools
from bsfnum.gp.censoring import Cavities, conditioned
from bsfnum.gp.defaults import DEFAULTS, Defaults
from bsfnum.gp.kernels import Kernel, StationaryKernel
from bsfnum.gp.layout import Layout
from bsfnum.gp.likelihood import NormalLikelihood, Observations
from bsfnum.gp.output_fit import OutputFit
from bsfnum.gp.posterior import Posterior
from bsfnum.gp.process import Hyperparameters, Process
from bsfnum.gp.selection import subset
from bsfnum.gp.sites import Sites
from bsfnum.gp.transforms import Linear, Probit
from bsfnum.gp.tuning import TUNING_POINTS, Tuner, weighed

_NO_PATTERN = 0.01  # the latent variance of outcomes that strike anywhere alike
_FEWEST_TO_TUNE = 5


def fit_classifier(
    layout: Layout, sites: Sites, passed: Bools, defaults: Defaults = DEFAULTS
) -> OutputFit:
    """Fit some passes and fails. Kernels count by how well they predict each from the others."""
    signs = np.where(passed, 1, -1)
    ones = np.ones(len(signs))
    data = Observations.single(sites, 0 * ones)._replace(censoring=signs, variances=1e3 * ones)
    few = data.take(subset(np.arange(len(signs))))

    def attempt(kernel: Kernel, variance: float, log_weight: float) -> tuple[float, Process]:
        likelihood = NormalLikelihood(1 / variance, variance)
        mean_variance = defaults.latent_mean_variance / variance
        process = conditioned(Hyperparameters(kernel, likelihood, 0, 1, mean_variance), few)
        return -Cavities.of(process).log_chance - log_weight, process

    kernels = _kernels(layout, few, defaults)
    # Latent values of different variances cannot be averaged, so the best variance stands alone.
    families = [[attempt(kernels[0], _NO_PATTERN, 0)]]
    for variance in defaults.latent_variances:
        families.append([attempt(k, variance, defaults.weights.failure_pattern) for k in kernels])
    family = min(families, key=lambda attempts: min(loss for loss, _ in attempts))
    family.sort(key=lambda each: each[0])
    ranked = [Hyperparameters(p.kernel, p.likelihood, loss) for loss, p in family]
    shares = weighed(ranked, 4 if len(signs) <= TUNING_POINTS else 1)[1]
    processes = [process for _, process in family[: len(shares)]]
    posterior = Posterior(layout, defaults, Probit(), processes, shares)
    rows = np.arange(len(signs))
    return OutputFit(
        posterior,
        tuner=None,
        data=data,
        sites=sites,
        values=ones * passed,
        weights=ones,
        censoring=0 * signs,
        owners=rows,
        groups=rows,
        unconfirmed=rows[:0],
        contradicted=rows[:0],
    )


def has_pattern(fit: OutputFit) -> bool:
    """Tell whether a classifier's chance depends on the site."""
    return fit.subset_posterior.processes[0].fit.scale > _NO_PATTERN


def _kernels(layout: Layout, data: Observations, defaults: Defaults) -> list[Kernel]:
    """Give the usual kernel and that of a regression on the outcomes, and each made longer."""
    kernels = [layout.usual_kernel(data.sites, defaults)]
    signs = data.censoring.astype(np.float64)
    if np.ptp(signs) and len(signs) >= _FEWEST_TO_TUNE and layout.edges is None:
        plain = Observations.single(data.sites, Linear.of(signs, data.weights).forward(signs))
        tuner = Tuner(layout, plain, defaults)
        kernels.append(tuner.stationary(defaults.lengths, full=True).kernel)
    longer = [
        layout.kernel(kernel.first.lengthened(defaults.probit_lengthening), like=kernel)
        for kernel in kernels
        if isinstance(kernel.first, StationaryKernel)
    ]
    return kernels + longer
