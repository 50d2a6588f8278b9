"""One output's mean and variance at any site, given that more sites are about to be measured."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from bsfnum._support.arrays import Floats
from bsfnum.gp.average import ModelAverage
from bsfnum.gp.layout import Sites, chunks, stacked
from bsfnum.gp.process import Process
from bsfnum.gp.transforms import Warp

_LEAST_NOISE = 1e-8  # of the variance at the pending sites, so that their covariance factors
_MOST_REFACTORED = 64  # pending sites; after them, new ones extend the factor


class _Terms(NamedTuple):
    """One process's view of the pending sites."""

    whiten: Floats  # makes measurements there independent
    explained: Floats
    unknown: Floats
    surprise: Floats  # `errors`, whitened
    errors: Floats  # the believed values less its means
    jitter: float  # added to their variances, if there are enough of them for `whiten` to extend


def _conditioned(process: Process, old: _Terms | None, pending: Sites, believed: Floats) -> _Terms:
    """Add the last of the `pending` sites, which have `believed` values, to the `old` terms."""
    start = pending.shape[0] - len(believed)
    mean, explained, unknown = process.explain(pending[start:])
    errors = believed - mean
    if old is not None:
        explained, unknown = np.hstack([old.explained, explained]), np.append(old.unknown, unknown)
        errors = np.append(old.errors, errors)

    def covariances(start: int) -> Floats:
        covariance = process.prior.between(pending, pending[start:])
        covariance += np.outer(unknown, unknown[start:]) - explained.T @ explained[:, start:]
        return covariance

    if old is not None and old.jitter:
        cross = covariances(start)
        steps = old.whiten @ cross[:start]
        values, vectors = scipy.linalg.eigh(cross[start:] - steps.T @ steps, check_finite=False)
        # Rounding that outgrows the jitter would be magnified by every later extension.
        if values[0] > -old.jitter / 2:
            new = vectors.T / np.sqrt(values + old.jitter + process.noise)[:, None]
            whiten = np.pad(old.whiten, (0, len(new)))
            whiten[start:] = np.hstack([-(new @ steps.T) @ old.whiten, new])
            return _Terms(whiten, explained, unknown, whiten @ errors, errors, old.jitter)
    covariance = covariances(0)
    floor = max(_LEAST_NOISE * covariance.diagonal().max(), -2 * covariance.diagonal().min())
    values, vectors = scipy.linalg.eigh(covariance, check_finite=False)
    jitter = max(floor, -8 * values[0]) if len(errors) > _MOST_REFACTORED else 0.0
    values = values + jitter if jitter else values.clip(min=floor)
    whiten = vectors.T / np.sqrt(values + process.noise)[:, None]
    return _Terms(whiten, explained, unknown, whiten @ errors, errors, jitter)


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
        terms: Sequence[_Terms] = (),
    ) -> None:
        self.processes, self.shares, self.warp = processes, shares, warp
        self._pending, self._terms = pending, terms

    @classmethod
    def of(cls, fit: ModelAverage) -> "Posterior":
        return cls(fit.processes, fit.shares, fit.warp)

    def believing(self, sites: Sites) -> "Posterior":
        believed = self.moments(sites)[0]
        pending = sites if self._pending is None else stacked(self._pending, sites)
        earlier: Sequence[_Terms | None] = self._terms or [None for _ in self.processes]
        terms = [
            _conditioned(process, old, pending, believed)
            for process, old in zip(self.processes, earlier, strict=True)
        ]
        return Posterior(self.processes, self.shares, self.warp, pending, terms)

    @property
    def noise(self) -> float:
        """The variance of one measurement."""
        return float(self.shares @ [process.noise * process.scale for process in self.processes])

    def leader(self) -> "Posterior":
        """Give the weightiest process alone, which is quicker."""
        best = slice(k := int(self.shares.argmax()), k + 1)
        return Posterior(
            self.processes[best], np.ones(1), self.warp, self._pending, self._terms[best]
        )

    def moments(self, sites: Sites) -> tuple[Floats, Floats]:
        """Give the mean and variance of the noiseless response."""
        means, variances = np.empty((2, len(self.processes), sites.shape[0]))
        for part in chunks(sites.shape[0], len(self.processes[0].errors), 1 << 17):
            for k, process in enumerate(self.processes):
                mean, explained, unknown = process.explain(sites[part])
                variance = process.variance_left(sites[part], explained, unknown)
                if self._terms:
                    whiten, at_pending, its_unknown, surprise, _, _ = self._terms[k]
                    cross = process.prior.between(self._pending, sites[part])
                    steps = whiten @ (
                        cross - at_pending.T @ explained + np.outer(its_unknown, unknown)
                    )
                    mean += surprise @ steps
                    variance = np.maximum(variance - np.square(steps).sum(axis=0), 1e-6 * variance)
                means[k, part], variances[k, part] = mean, process.scale * variance
        mean = self.shares @ means
        return mean, self.shares @ (variances + np.square(means - mean))
