"""Each output as a weighted average of the processes that explain it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsfnum._inputs import require_memory
from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.bezier.problem import Problem
from bsfnum.bezier.smooth.priors import Frame, Net, Polynomial, Sites, as_sites, blocks
from bsfnum.bezier.smooth.process import Observations, Process, Setting
from bsfnum.bezier.smooth.tuning import Scored, tune_noise, tune_polynomials, tune_radial

MAX_POINTS = 10_000
_TUNING_POINTS = 400
_FAINT = 0.05  # of the median weight
_HOPELESS = 8  # a setting whose loss is this far behind the best is not even conditioned
_TEMPERATURE = 1.5  # above one, since none of the priors is the truth
_MOST_PROCESSES = 4


@dataclass(frozen=True)
class Blend:
    """One output, as `centre + spread *` a mixture of processes. Its methods are standardised.

    Attributes:
        guide: The best setting that can bend anywhere, for planning observations.
    """

    centre: float
    spread: float
    data: Observations
    processes: Sequence[Process]
    shares: Floats
    guide: Setting

    def mean(self, sites: Sites) -> Floats:
        return np.asarray(self.shares @ [process.mean(sites) for process in self.processes])

    def moments(self, sites: Sites) -> tuple[Floats, Floats]:
        parts = blocks(sites.shape[0], len(self.data.values))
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


def fit_blends(problem: Problem, region: Floats | None = None) -> list[Blend]:
    """Fit each output alone. Lengths are relative to the points of `region`, or else the data."""
    space, used = problem.space, np.flatnonzero(problem.weights)
    places, groups = np.unique(
        np.column_stack([problem.cells[used], problem.points[used]]), axis=0, return_inverse=True
    )
    size, outputs = len(places), problem.values.shape[1]
    if size < 2:
        raise ValueError(
            "samples needs two or more distinct points to tell how the response varies"
        )
    cure = "for that many, select_degree and fit do as well and are faster"
    if size > MAX_POINTS:
        raise ValueError(f"samples has {size:,} distinct points, above {MAX_POINTS:,}; {cure}")
    require_memory((2 * outputs + 4) * size**2, f"a smooth fit of {size:,} points", cure)
    points = np.ascontiguousarray(places[:, 1:])
    sites = as_sites(space, points, places[:, 0].astype(np.int64))
    weights = problem.weights[used].clip(min=1e-30)
    weights = _rounded(weights / np.median(weights))
    frames = [Frame.around(points if region is None else region, warp) for warp in (False, True)]
    nets = [Net(space, order, decay) for order in (1, 2, 3) for decay in (2.0, 20.0, 200.0)]
    # A faint row that happens to fit well would make the other rows look free of noise.
    firm = np.flatnonzero(np.bincount(groups, weights) >= _FAINT)
    firm = np.random.default_rng(0).permutation(firm if len(firm) > 1 else size)
    tuning = np.sort(firm[:_TUNING_POINTS])

    def fit_output(values: Floats) -> Blend:
        centre, spread, values = _standardised(values, weights)
        # Rounded values are the same in any units, so a change of units cannot alter the tuning.
        data = _merged(sites, groups, _rounded(values), weights)
        few = data.take(tuning)
        if space.mesh is not None:
            scored = [tune_noise(net, few) for net in nets]
        else:
            dimension = sum(space.shapes[0].dimensions)
            scored = [*tune_radial(frames, few), *tune_polynomials(frames[0], dimension, few)]
        scored.sort(key=lambda each: each[0])
        guide = next(each for _, each in scored if not isinstance(each.prior, Polynomial))
        processes, shares = _weighed(scored, few, _MOST_PROCESSES if size <= _TUNING_POINTS else 2)
        if size > len(tuning):
            processes = [Process(process.setting, data) for process in processes]
        return Blend(centre, spread, data, processes, shares, guide)

    return [fit_output(values) for values in problem.values[used].T]


def _rounded(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)


def _standardised(values: Floats, weights: Floats) -> tuple[float, float, Floats]:
    """Give the centre, the spread, and the values in those terms, at any finite magnitude."""
    if (values == values[0]).all():
        return float(values[0]), 0.0, np.zeros(len(values))
    unit = 2.0 ** (math.frexp(np.abs(values).max())[1] - 1)
    anchor = np.median(values / unit)
    values = values / unit - anchor
    centre = np.average(values, weights=weights)
    spread = math.sqrt(np.average(np.square(values - centre), weights=weights))
    # Whatever is within rounding of the centre is the centre, in any units.
    return float(anchor + centre) * unit, spread * unit, (values - centre) / spread + 64 - 64


def _merged(sites: Sites, groups: Ints, values: Floats, weights: Floats) -> Observations:
    totals = np.bincount(groups, weights).astype(np.float64)
    means = np.bincount(groups, weights * values) / totals
    scatter = np.bincount(groups, weights * np.square(values - means[groups]))
    # Rows that all agree to the last digit are copies, and say nothing about the noise.
    distinct = np.unique(np.column_stack([groups, values]), axis=0)[:, 0].astype(np.int64)
    varied = np.bincount(distinct) > 1
    repeats = np.where(varied, np.bincount(groups, weights >= _FAINT) - 1.0, 0.0).clip(min=0)
    return Observations(sites, means, totals, np.where(repeats > 0, scatter, 0.0), repeats)


def _weighed(
    scored: Sequence[Scored], data: Observations, most: int
) -> tuple[list[Process], Floats]:
    """Keep the few settings that carry the weight. `scored` starts with the best."""
    processes = [Process(each, data) for loss, each in scored if loss <= scored[0][0] + _HOPELESS]
    losses = np.array([process.loss for process in processes])
    shares = np.exp((losses.min() - losses) / _TEMPERATURE)
    kept = [k for k in np.argsort(-shares, kind="stable")[:most] if shares[k] > 0.03]
    return [processes[k] for k in kept], shares[kept] / shares[kept].sum()
