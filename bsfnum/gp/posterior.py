"""What is known of one output. Every prediction, interval, chance and pick reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from bsfnum._support.arrays import Bools, Floats
from bsfnum.gp.conditioning import PendingSites
from bsfnum.gp.defaults import Defaults
from bsfnum.gp.isolated import Isolated, Lone
from bsfnum.gp.layout import Kind, Layout
from bsfnum.gp.marginal import Marginal
from bsfnum.gp.process import Process, jitter
from bsfnum.gp.sites import Sites, chunks, stacked
from bsfnum.gp.transforms import Probit, Transform
from bsfnum.gp.uneven_noise import EVEN, NoiseShape


@dataclass(frozen=True, eq=False)
class Posterior:
    """A weighted average of processes, seen through a transform. It never changes.

    `moments` and `noise` are in latent units, and the rest in the output's own.

    Attributes:
        shares: The processes' weights, which sum to one.
        shape: How the noise that was learnt varies over the design.
        known_noise: The variance that is added to it, if results came with their errors.
        least_noise: The variance below which tied results cannot show the noise to be.
        isolated: The results that the processes were not given.
        lone: Those that they were given, but that only a repeat bears out.
        pending: Each process's view of the measurements that are under way, if any are.
    """

    layout: Layout
    defaults: Defaults
    transform: Transform
    processes: Sequence[Process]
    shares: Floats
    shape: NoiseShape = EVEN
    known_noise: float = 0.0
    least_noise: float = 0.0
    isolated: Isolated | None = None
    lone: Lone | None = None
    pending: Sequence[PendingSites] = ()

    # At one site at a time

    def marginal(self, sites: Sites, noise: bool = False) -> Marginal:
        """Give the distribution of the response, or with `noise` of a new measurement.

        Of a pass or a fail, it is always that of the chance of a pass.
        """
        means, variances = self.moments(sites)
        has_noise = noise and not isinstance(self.transform, Probit)
        noises = self.noise(sites) if has_noise else np.zeros(len(means))
        deviations = np.sqrt(variances + noises)
        marginal = Marginal(self.transform, self.freedom, means, deviations, deviations)
        if self.isolated is None or not len(means):
            return marginal
        return self.isolated.applied(marginal, sites, noises)

    def predict(self, sites: Sites) -> Floats:
        """Give the response's median, or the chance of a pass."""
        if self.isolated is not None or self.pending or isinstance(self.transform, Probit):
            return self.marginal(sites).prediction
        return self.transform.inverse(self.shares @ [each.mean(sites) for each in self.processes])

    def std(self, sites: Sites, noise: bool = False) -> Floats:
        return self.marginal(sites, noise).std

    def interval(self, sites: Sites, level: float, noise: bool = True) -> tuple[Floats, Floats]:
        return self.marginal(sites, noise).interval(level)

    def in_doubt(self, sites: Sites) -> Bools:
        """Mark the sites whose nearest run has an unconfirmed result."""
        if self.isolated is None or not sites.shape[0]:
            return np.zeros(sites.shape[0], bool)
        return self.isolated.in_doubt(sites)

    @cached_property
    def freedom(self) -> float:
        """The degrees of freedom of Student's t."""
        return max(self.processes[0].data.freedom, 1)

    def noise(self, sites: Sites) -> Floats:
        """Give the variance of one measurement about the response."""
        learnt = self.shares @ [each.likelihood.noise * each.scale for each in self.processes]
        noises: Floats = learnt * self.shape(sites) + self.known_noise
        return noises.clip(min=self.least_noise)

    def moments(self, sites: Sites) -> tuple[Floats, Floats]:
        """Give the mean and the variance of the response, leaving out what is isolated."""
        means, variances = np.empty((2, len(self.processes), sites.shape[0]))
        size = len(self.processes[0].data.values)
        sources: Sequence[Process | PendingSites] = self.pending or self.processes
        for part in chunks(sites.shape[0], size, max(1 << 17, 256 * size)) if means.size else ():
            for k, each in enumerate(sources):
                means[k, part], variances[k, part] = each.moments(sites[part])
        mean = self.shares @ means
        variance = self.shares @ (variances + np.square(means - mean))
        variance += self._at_new_options(sites, variance)
        if self.lone is not None and len(mean):
            variance += self.lone.variance(sites, mean)
        return mean, variance

    def _at_new_options(self, sites: Sites, variance: Floats) -> Floats:
        """Give more variance, since a few options show poorly how much options differ.

        It grows about as Student's t does, and has a floor in case they were alike by chance.
        """
        extra = np.zeros(len(variance))
        for column, codes in self._options.items():
            floor = self.defaults.new_option_floor / len(codes)
            is_new = ~np.isin(sites[:, column], codes)
            more = self.defaults.new_option_inflation * variance[is_new] + floor
            extra[is_new] += more / len(codes)
        return extra

    @cached_property
    def _options(self) -> dict[int, Floats]:
        seen = self.processes[0].data.sites
        if self.pending:
            seen = stacked(seen, self.pending[0].at.sites)
        labels = np.flatnonzero(self.layout.columns(Kind.LABEL)).tolist()
        return {column: np.unique(seen[:, column]) for column in labels}

    # At many sites together

    def draw(self, sites: Sites, count: int, random: np.random.Generator) -> Floats:
        """Draw (sites, count) joint values of the response.

        The processes give the correlations, and `marginal` gives each site's own distribution.
        """
        sources = random.choice(len(self.shares), count, p=self.shares)
        draws = np.empty((sites.shape[0], count))
        means, variances = np.empty((2, len(self.shares), sites.shape[0]))
        for k, process in enumerate(self.processes):
            at = process.project(sites)
            covariance = process.covariance(at, at)
            root = np.sqrt(process.scale) * _root(covariance, jitter(len(process.data.values)))
            deviates = random.standard_normal((root.shape[1], np.count_nonzero(sources == k)))
            draws[:, sources == k] = at.mean[:, None] + root @ deviates
            means[k] = at.mean
            variances[k] = np.square(root).sum(axis=1)
        mean = self.shares @ means
        deviation = np.sqrt(self.shares @ (variances + np.square(means - mean))).clip(min=1e-300)
        scores = (draws - mean[:, None]) / deviation[:, None]
        marginal = self.marginal(sites)
        sides = np.where(scores > 0, marginal.above[:, None], marginal.below[:, None])
        return self.transform.inverse(marginal.median[:, None] + sides * scores)

    # Other posteriors

    def condition_on_pending(self, sites: Sites) -> "Posterior":
        """Believe that measurements at some sites turn out as predicted (Ginsbourger et al. 2010).

        That takes away the variance near them, and the processes' disagreement too.
        """
        values = self.moments(sites)[0]
        shape = self.shape(sites)
        pending = []
        for k, process in enumerate(self.processes):
            noises = process.likelihood.noise * shape + self.known_noise / process.scale
            if self.pending:
                pending.append(self.pending[k].extended(sites, values, noises))
            else:
                pending.append(PendingSites.of(process, sites, values, noises))
        isolated = self.isolated and self.isolated.beside(sites)
        return replace(self, pending=pending, isolated=isolated)

    def leader(self) -> "Posterior":
        """Give the weightiest process alone, which is quicker."""
        best = int(self.shares.argmax())
        only = slice(best, best + 1)
        return replace(
            self, processes=self.processes[only], shares=np.ones(1), pending=self.pending[only]
        )

    @cached_property
    def confirmed(self) -> "Posterior":
        """The posterior without the results that are unconfirmed."""
        return replace(self, isolated=self.isolated and self.isolated.confirmed())

    @cached_property
    def smooth(self) -> "Posterior":
        """The posterior without any isolated result, which a polynomial can follow."""
        return replace(self, isolated=None)


def _root(covariance: Floats, tolerance: float) -> Floats:
    """Give (sites, rank) columns whose products make a covariance, which is overwritten."""
    lower, order, rank, _ = lapack.dpstrf(covariance.T, tol=tolerance, lower=True, overwrite_a=True)
    root = np.empty((len(covariance), rank))
    root[order - 1] = np.tril(lower[:, :rank])
    return root
