"""One output as a weighted average of the processes that explain it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.special
from numpy.typing import NDArray

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.memory import require_memory
from bsfnum.gp.layout import Kind, Layout, Sites, chunks
from bsfnum.gp.likelihood import NoiseShape
from bsfnum.gp.outliers import UNUSUAL, slip_misses
from bsfnum.gp.process import Hyperparameters, Observations, Process
from bsfnum.gp.transforms import Warp, centre_and_spread


@dataclass(frozen=True, eq=False)
class ModelAverage:
    """One output, as a mixture of processes seen through a warp.

    `moments`, `noise`, `data` and the processes are in warped units, and the rest in the output's.

    Attributes:
        centre, spread: The mean and deviation of the values. The second is 0 if they never varied.
        shape: How the noise varies over the design.
        pilots: The processes, given only the few hundred sites that tuning saw.
        shares: Their weights.
        guide: The best hyperparameters that can bend anywhere, for planning observations.
        outliers: The rows that look mistyped, and are not believed.
        doubted: The sites of `data` where an outlier has no plain explanation, and might be real.
        groups: Each row's site in `data`.
    """

    layout: Layout
    centre: float
    spread: float
    warp: Warp
    shape: NoiseShape
    data: Observations
    pilots: Sequence[Process]
    shares: Floats
    guide: Hyperparameters
    outliers: Ints
    doubted: Ints
    groups: Ints

    @cached_property
    def processes(self) -> Sequence[Process]:
        """The processes, given every site."""
        if (size := len(self.data.values)) == len(self.pilots[0].errors):
            return self.pilots
        cure = "use fewer points or outputs"
        require_memory((len(self.pilots) + 2) * size**2, f"a smooth fit of {size:,} points", cure)
        data = self.data.noisier(self.shape(self.data.sites))
        return [Process(pilot.hyperparameters, data) for pilot in self.pilots]

    def predict(self, sites: Sites) -> Floats:
        """Give the response's posterior median, which without a warp is its mean."""
        return self.warp.inverse(self.shares @ [each.mean(sites) for each in self.processes])

    def std(self, sites: Sites, noise: bool = False) -> Floats:
        """Give the deviation of the response, or with `noise` of a new measurement."""
        return self.warp.deviation(*self.moments(sites, noise))

    def interval(self, sites: Sites, level: float, noise: bool = True) -> tuple[Floats, Floats]:
        """Give (low, high), which hold a new measurement, or the response, with that chance."""
        means, variances = self.moments(sites, noise)
        half = np.sqrt(variances) * scipy.special.stdtrit(self.data.freedom, (1 + level) / 2)
        return self.warp.inverse(means - half), self.warp.inverse(means + half)

    def draw(self, sites: Sites, count: int, random: np.random.Generator) -> Floats:
        """Draw (sites, count) joint values of the response."""
        sources = random.choice(len(self.shares), count, p=self.shares)
        draws = np.empty((sites.shape[0], count))
        for source in np.unique(sources):
            chosen = sources == source
            draws[:, chosen] = self.processes[source].draw(sites, int(chosen.sum()), random)
        return self.warp.inverse(draws)

    def moments(self, sites: Sites, noise: bool = False) -> tuple[Floats, Floats]:
        """Give the warped mean and variance of the response, or of a new measurement."""
        means, variances = self._moments(self.processes, sites)
        return means, variances + self.noise(sites) if noise else variances

    def noise(self, sites: Sites) -> Floats:
        """Give the warped variance of one measurement about the response."""
        return self._noise(self.processes) * self.shape(sites)

    def _noise(self, processes: Sequence[Process]) -> float:
        return float(self.shares @ [process.noise * process.scale for process in processes])

    def _moments(self, processes: Sequence[Process], sites: Sites) -> tuple[Floats, Floats]:
        if not sites.shape[0]:
            return np.empty(0), np.empty(0)
        parts = chunks(sites.shape[0], len(processes[0].errors))
        means, variances = np.array(
            [np.hstack([each.moments(sites[part]) for part in parts]) for each in processes]
        ).swapaxes(0, 1)
        mean = self.shares @ means
        variance = self.shares @ (variances + np.square(means - mean))
        # A few options show poorly how much options differ. So at a new one the variance grows,
        # about as Student's t does, and has a floor in case they were alike by chance.
        extra = np.zeros(len(mean))
        for column, codes in self._options.items():
            new = ~np.isin(sites[:, column], codes)
            extra += new * (4 * variance + 2 / len(codes)) / len(codes)
        return mean, variance + extra

    @cached_property
    def _options(self) -> dict[int, Floats]:
        labels = np.flatnonzero(self.layout.columns(Kind.LABEL)).tolist()
        return {column: np.unique(self.data.sites[:, column]) for column in labels}

    def expects(self, sites: Sites, values: Floats) -> NDArray[np.bool_]:
        """Tell which new measurements a refit would not call outliers. It errs towards False.

        A refit knows more, so lying inside today's interval is enough only where that interval is
        mostly noise, or so narrow that no slip or gross error fits in it.
        """
        if 4 * len(values) > len(self.data.values) or not self.spread:
            return np.zeros(len(values), bool)
        means, variances = self._moments(self.pilots, sites)
        # The screening takes the noise to be even, so a noisy corner is no excuse.
        noise = self._noise(self.pilots) * np.minimum(self.shape(sites), self._ratios.mean())
        reach = UNUSUAL * np.sqrt(variances + noise)
        misses = slip_misses(values, self.warp, means).min(axis=1)
        # Pilots that saw only some of the sites may take for noise what the others resolve.
        no_slip, whole = misses > 2 * reach, len(self.data.values) == len(self.pilots[0].errors)
        settled, narrow = (variances < noise) & (whole | no_slip), no_slip & (reach < 0.1)
        return np.asarray((np.abs(self.warp(values) - means) < 0.8 * reach) & (settled | narrow))

    @cached_property
    def _ratios(self) -> Floats:
        return self.shape(self.data.sites)

    @cached_property
    def _errors(self) -> Floats:
        """Each site's warped leave-one-out residual."""
        return np.asarray(self.shares @ [process.errors for process in self.processes])

    @property
    def left_out(self) -> Floats:
        """Each row's prediction from the other sites."""
        return self.warp.inverse(self.data.values - self._errors)[self.groups]

    def _rms(self, sizes: Floats) -> float:
        return math.hypot(*centre_and_spread(sizes, self.data.weights))

    @cached_property
    def error(self) -> float:
        """The root mean square error in predicting each site from the others."""
        seen, guessed = self.data.values, self.data.values - self._errors
        return self._rms(self.warp.inverse(seen) - self.warp.inverse(guessed))

    @property
    def noise_std(self) -> float:
        """The deviation of a measurement of median weight, as a root mean square over the sites."""
        return self._rms(self.warp.deviation(self.data.values, self.noise(self.data.sites)))

    @property
    def surprises(self) -> Floats:
        """Each site's squared leave-one-out residual, relative to what was expected of it."""
        expected = self.shares @ np.array([process.error_variances for process in self.processes])
        # A noisy corner needs more observations, so its noise is no excuse.
        excess = self._noise(self.processes) * (self._ratios - self._ratios.mean())
        surprises: Floats = self._errors**2 / (expected - excess / self.data.weights)
        surprises[self.doubted] = surprises.sum()  # its neighbours will settle the matter
        return surprises
