"""One output's mean and variance at any site, given that more sites are about to be measured."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from bsfnum._kernels.runtime import Floats
from bsfnum.gp.average import ModelAverage
from bsfnum.gp.layout import Sites, chunks, stacked
from bsfnum.gp.process import Process
from bsfnum.gp.warps import Warp

_LEAST_NOISE = 1e-8  # of the variance at the pending sites, so that their covariance factors


class Posterior:
    """A mixture of processes, in warped units. It never changes: `believing` gives the next one.

    A pending site is believed to turn out at the mixture's mean (Ginsbourger et al. 2010). That
    takes away the variance near it, and the processes' disagreement too.
    """

    def __init__(
        self,
        processes: Sequence[Process],
        shares: Floats,
        warp: Warp,
        pending: Sites | None = None,
        believed: Floats | None = None,
    ) -> None:
        self.processes, self.shares, self.warp = processes, shares, warp
        self._pending, self._believed, self._terms = pending, believed, []
        if pending is None or believed is None:
            return
        for process in processes:
            mean, explained, unknown = process.explain(pending)
            covariance = process.prior.between(pending, pending) - explained.T @ explained
            covariance += np.outer(unknown, unknown)
            floor = max(
                _LEAST_NOISE * covariance.diagonal().max(), -2 * covariance.diagonal().min()
            )
            values, vectors = scipy.linalg.eigh(covariance, check_finite=False)
            whiten = vectors.T / np.sqrt(values.clip(min=floor) + process.noise)[:, None]
            self._terms.append((whiten, explained, unknown, whiten @ (believed - mean)))

    @classmethod
    def of(cls, fit: ModelAverage) -> "Posterior":
        return cls(fit.processes, fit.shares, fit.warp)

    def believing(self, sites: Sites) -> "Posterior":
        believed = self.moments(sites)[0]
        if self._pending is not None and self._believed is not None:
            sites, believed = stacked(self._pending, sites), np.append(self._believed, believed)
        return Posterior(self.processes, self.shares, self.warp, sites, believed)

    @property
    def noise(self) -> float:
        """The variance of one measurement."""
        return float(self.shares @ [process.noise * process.scale for process in self.processes])

    def leader(self) -> "Posterior":
        """Give the weightiest process alone, which is quicker."""
        best = [self.processes[int(self.shares.argmax())]]
        return Posterior(best, np.ones(1), self.warp, self._pending, self._believed)

    def moments(self, sites: Sites) -> tuple[Floats, Floats]:
        """Give the mean and variance of the noiseless response."""
        means, variances = np.empty((2, len(self.processes), sites.shape[0]))
        for part in chunks(sites.shape[0], len(self.processes[0].errors), 1 << 17):
            for k, process in enumerate(self.processes):
                mean, explained, unknown = process.explain(sites[part])
                variance = process.variance_left(sites[part], explained, unknown)
                if self._terms:
                    whiten, at_pending, its_unknown, surprise = self._terms[k]
                    cross = process.prior.between(self._pending, sites[part])
                    steps = whiten @ (
                        cross - at_pending.T @ explained + np.outer(its_unknown, unknown)
                    )
                    mean += surprise @ steps
                    variance = np.maximum(variance - np.square(steps).sum(axis=0), 1e-6 * variance)
                means[k, part], variances[k, part] = mean, process.scale * variance
        mean = self.shares @ means
        return mean, self.shares @ (variances + np.square(means - mean))
