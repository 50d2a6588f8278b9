"""One output's posterior, and how well it predicts the results that it was not given."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bsfnum._support.arrays import Bools, Floats, Ints
from bsfnum._support.memory import require_memory
from bsfnum.gp.censoring import conditioned
from bsfnum.gp.comparison import Comparison
from bsfnum.gp.isolated import Isolated
from bsfnum.gp.kernels import PolynomialKernel
from bsfnum.gp.left_out import left_out_predictions
from bsfnum.gp.likelihood import Observations
from bsfnum.gp.marginal import Marginal
from bsfnum.gp.posterior import Posterior
from bsfnum.gp.process import Hyperparameters
from bsfnum.gp.sites import Sites
from bsfnum.gp.transforms import Linear, Probit, centre_and_spread
from bsfnum.gp.tuning import Tuner, weighed

_NARROW = 0.1  # of an output's spread: an interval with no room in it for a gross miss


@dataclass(frozen=True, eq=False)
class OutputFit:
    """The fit of one output's rows. The cubic work waits until `posterior` is needed.

    Attributes:
        subset_posterior: Given only the few hundred observations that tuning saw.
        tuner: What tuned its kernels, unless the output is a pass or a fail.
        data: The observations of the rows that are no surprise.
        sites, values, weights, censoring: Of every row, as told.
        owners: Each row's place in `data`, or -1 for a surprise.
        groups: A number that the rows of one site share.
        unconfirmed: The surprises that have not been repeated.
        contradicted: Those whose repeat agreed with the others instead. They have no weight.
    """

    subset_posterior: Posterior
    tuner: Tuner | None
    data: Observations
    sites: Sites
    values: Floats
    weights: Floats
    censoring: Ints
    owners: Ints
    groups: Ints
    unconfirmed: Ints
    contradicted: Ints

    @property
    def surprises(self) -> Ints:
        """The rows that the others cannot explain, and that the smooth fit leaves out."""
        return np.flatnonzero(self.owners < 0)

    @cached_property
    def _centre_and_spread(self) -> tuple[float, float]:
        ordinary = self.owners >= 0
        return centre_and_spread(self.values[ordinary], self.weights[ordinary])

    @property
    def centre(self) -> float:
        return self._centre_and_spread[0]

    @property
    def spread(self) -> float:
        """The deviation of the results that are no surprise, which is 0 if they never varied."""
        return self._centre_and_spread[1]

    @property
    def _is_whole(self) -> bool:
        return len(self.data.values) == len(self.subset_posterior.processes[0].data.values)

    @cached_property
    def posterior(self) -> Posterior:
        posterior = self.subset_posterior
        if not self._is_whole:
            size = len(self.data.values)
            job = f"a smooth fit of {size:,} points"
            require_memory(
                (len(posterior.shares) + 2) * size**2, job, "use fewer points or outputs"
            )
            processes = [conditioned(p.hyperparameters, self.data) for p in posterior.processes]
            posterior = replace(posterior, processes=processes)
        return replace(posterior, isolated=self._isolated(posterior))

    def _isolated(self, smooth: Posterior) -> Isolated | None:
        rows = np.setdiff1d(self.surprises, self.contradicted)
        if not len(rows):
            return None
        _, first, groups = np.unique(self.groups[rows], return_index=True, return_inverse=True)
        latent = smooth.transform.forward(self.values[rows]).clip(-1e100, 1e100)
        counts = np.bincount(groups)
        values = np.bincount(groups, latent) / counts
        scatter = np.bincount(groups, np.square(latent - values[groups])) / counts
        sites = self.sites[rows[first]]
        return Isolated(
            sites,
            values,
            misses=values - smooth.moments(sites)[0],
            noises=smooth.noise(sites) / counts + scatter,
            censoring=self.censoring[rows[first]],
            is_confirmed=~np.isin(rows[first], self.unconfirmed),
            others=self.data.sites,
            distance=smooth.layout.distance(self.sites),
        )

    @cached_property
    def search_posterior(self) -> Posterior:
        """The posterior reweighed for seeking an optimum: see `Tuner.for_optimization`."""
        posterior = self.posterior.confirmed
        if self.tuner is None or not self._is_whole:
            return posterior
        known = {id(each.hyperparameters): each for each in posterior.processes}
        candidates = [each.hyperparameters for each in posterior.processes]
        kept, shares = weighed(candidates + self.tuner.for_optimization(), 4)
        processes = [known.get(id(each)) or conditioned(each, self.tuner.data) for each in kept]
        return replace(posterior, processes=processes, shares=shares)

    @property
    def planning_hyperparameters(self) -> Hyperparameters:
        """The best that can bend anywhere, as a polynomial cannot."""
        if self.tuner is None:
            return self.subset_posterior.processes[0].hyperparameters
        found = self.tuner.candidates
        return next(each for each in found if not isinstance(each.kernel.first, PolynomialKernel))

    # Results beside what the others predict

    @cached_property
    def _left_out(self) -> Floats:
        return left_out_predictions(self.posterior, self.planning_hyperparameters.kernel)

    @property
    def left_out(self) -> Floats:
        """Each row's prediction from the other sites."""
        predictions = self._left_out[self.owners]
        if len(self.surprises):
            predictions[self.surprises] = self.posterior.smooth.predict(self.sites[self.surprises])
        return predictions

    def _rms(self, sizes: Floats) -> float:
        shape = self.posterior.shape(self.data.sites)
        return math.hypot(*centre_and_spread(sizes, self.data.weights * shape))

    @cached_property
    def error(self) -> float:
        """The root mean square error in predicting each site from the others."""
        transform = self.posterior.transform
        censoring = self.data.censoring
        if isinstance(transform, Probit):
            return self._rms((censoring > 0) - self._left_out)
        told = np.where(censoring, self.data.limits, self.data.values)
        misses = transform.unbounded_inverse(told) - self._left_out
        return self._rms(np.where(censoring * misses < 0, 0, misses))

    @property
    def noise_std(self) -> float:
        """The deviation of a measurement of median weight, as a root mean square over the sites."""
        posterior = self.posterior.smooth
        if isinstance(posterior.transform, Probit):
            return self._rms(np.sqrt(self._left_out * (1 - self._left_out)))
        deviations = np.sqrt(posterior.noise(self.data.sites))
        told = np.where(self.data.censoring, self.data.limits, self.data.values)
        marginal = Marginal(posterior.transform, posterior.freedom, told, deviations, deviations)
        return self._rms(marginal.std)

    @property
    def squared_scores(self) -> Floats:
        """Each observation's squared leave-one-out residual, over what was expected of it."""
        posterior = self.posterior
        errors = posterior.shares @ np.array([each.errors for each in posterior.processes])
        expected = posterior.shares @ np.array([p.error_variances for p in posterior.processes])
        # A noisy corner needs more observations, so its noise is no excuse.
        noises = posterior.noise(self.data.sites)
        weights = self.data.weights * posterior.shape(self.data.sites)
        return np.asarray(errors**2 / (expected - (noises - noises.mean()) / weights))

    @property
    def meant(self) -> Floats:
        """What each of `surprises` would be without a slip, or NaN if it does not look mistyped."""
        rows = self.surprises
        comparison = _compared(self.posterior, self.sites[rows], self.values[rows])
        if comparison is None:
            return np.empty(0)
        meant = comparison.meant(self.values[self.owners >= 0])
        return np.where(self.censoring[rows], np.nan, meant)

    def expects(self, sites: Sites, values: Floats) -> Bools:
        """Tell which new results would be no surprise to a refit. It errs towards False.

        A refit knows more, so lying inside today's interval is enough only where that interval is
        mostly noise, or is narrow.
        """
        comparison = _compared(self.subset_posterior, sites, values)
        if comparison is None:
            return np.ones(len(values), bool)
        if 4 * len(values) > len(self.data.values) or not self.spread:
            return np.zeros(len(values), bool)
        posterior = self.subset_posterior
        defaults = posterior.defaults
        noises = posterior.noise(sites)
        # Suspects are sought under even noise, so a noisy corner is no excuse.
        even = np.minimum(noises, posterior.noise(self.data.sites).mean())
        variances = comparison.deviations**2 - noises
        reach = defaults.suspect_deviations * np.sqrt(variances + even)
        inside = np.abs(comparison.misses) < 0.8 * reach
        narrow = (reach < _NARROW) & ~comparison.fits_a_slip(defaults)
        return np.asarray(inside & ((variances < even) | narrow))


def _compared(posterior: Posterior, sites: Sites, values: Floats) -> Comparison | None:
    """Set some results beside their predictions, unless the output is a pass or a fail."""
    if not isinstance(posterior.transform, Linear):
        return None
    means, variances = posterior.moments(sites)
    deviations = np.sqrt(variances + posterior.noise(sites))
    return Comparison(posterior.transform, values, means, deviations, posterior.freedom)
