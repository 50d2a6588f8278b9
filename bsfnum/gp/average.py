"""One output as a weighted average of the processes that explain it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.special
from numpy.typing import NDArray

from bsfnum._inputs import require_memory
from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.gp.layout import Layout, Sites, chunks
from bsfnum.gp.process import Hyperparameters, Observations, Process
from bsfnum.gp.tuning import Scored

_HOPELESS = 8  # a prior whose loss is this far behind the best is not even conditioned
_TEMPERATURE = 1.5  # above one, since none of the priors is the truth


@dataclass(frozen=True, eq=False)
class ModelAverage:
    """One output, as `centre + spread *` a mixture of processes."""

    layout: Layout
    centre: float
    spread: float
    data: Observations
    pilots: Sequence[Process]
    shares: Floats
    guide: Hyperparameters
    outliers: Ints

    @cached_property
    def processes(self) -> Sequence[Process]:
        if (size := len(self.data.values)) == self.pilots[0].sites.shape[0]:
            return self.pilots
        require_memory(4 * size**2, f"a smooth fit of {size:,} points", "use fewer")
        return [Process(pilot.hyperparameters, self.data) for pilot in self.pilots]

    def predict(self, sites: Sites) -> Floats:
        return self.centre + self.spread * self.mean(sites)

    def std(self, sites: Sites, noise: bool = False) -> Floats:
        return self.spread * np.sqrt(self.moments(sites)[1] + noise * self.noise)

    def interval(self, sites: Sites, level: float, noise: bool = True) -> tuple[Floats, Floats]:
        centre = self.predict(sites)
        half = self.std(sites, noise) * scipy.special.stdtrit(self.data.freedom, (1 + level) / 2)
        return centre - half, centre + half

    def expects(self, sites: Sites, values: Floats) -> NDArray[np.bool_]:
        return np.zeros(len(values), bool)

    @property
    def noise_std(self) -> float:
        return self.spread * math.sqrt(self.noise)

    @property
    def relevance(self) -> Floats:
        return np.full(len(self.layout.blocks), 1 / len(self.layout.blocks))

    def mean(self, sites: Sites) -> Floats:
        return np.asarray(self.shares @ [process.mean(sites) for process in self.processes])

    def moments(self, sites: Sites) -> tuple[Floats, Floats]:
        if not sites.shape[0]:
            return np.empty(0), np.empty(0)
        parts = chunks(sites.shape[0], len(self.data.values))
        means, variances = np.array(
            [np.hstack([each.moments(sites[part]) for part in parts]) for each in self.processes]
        ).swapaxes(0, 1)
        mean = self.shares @ means
        return mean, self.shares @ (variances + np.square(means - mean))

    def draw(self, sites: Sites, count: int, random: np.random.Generator) -> Floats:
        """Draw (sites, count) joint values."""
        sources = random.choice(len(self.shares), count, p=self.shares)
        draws = np.empty((sites.shape[0], count))
        for source in np.unique(sources):
            chosen = sources == source
            draws[:, chosen] = self.processes[source].draw(sites, int(chosen.sum()), random)
        return draws

    @property
    def noise(self) -> float:
        """The variance of one measurement about the response."""
        return float(self.shares @ [process.noise * process.scale for process in self.processes])

    @property
    def errors(self) -> Floats:
        """Each site's leave-one-out residual."""
        return np.asarray(self.shares @ [process.errors for process in self.processes])

    @property
    def error(self) -> float:
        """Their root mean square, in the output's own units."""
        return self.spread * math.sqrt(np.average(self.errors**2, weights=self.data.weights))

    @property
    def surprises(self) -> Floats:
        """Their squares, relative to what the processes expected."""
        expected = self.shares @ np.array([process.error_variances for process in self.processes])
        return np.asarray(self.errors**2 / expected)


def weighed(
    scored: Sequence[Scored], data: Observations, most: int
) -> tuple[list[Process], Floats]:
    """Keep the few settings that carry the weight. `scored` starts with the best."""
    processes = [Process(each, data) for loss, each in scored if loss <= scored[0][0] + _HOPELESS]
    losses = np.array([process.loss for process in processes])
    shares = np.exp((losses.min() - losses) / _TEMPERATURE)
    kept = [k for k in np.argsort(-shares, kind="stable")[:most] if shares[k] > 0.03]
    return [processes[k] for k in kept], shares[kept] / shares[kept].sum()
