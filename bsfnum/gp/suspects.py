"""Find the readings that the others contradict, and judge them by a fit that never saw them.

Both steps work on patches of nearby readings, so their time is linear in the rows.
"""

from collections.abc import Iterator

import numpy as np

from bsfnum._support.arrays import Bools, Floats, Ints
from bsfnum.gp.censoring import conditioned
from bsfnum.gp.comparison import Comparison, shortfall
from bsfnum.gp.likelihood import Observations
from bsfnum.gp.process import Factored, Process
from bsfnum.gp.selection import Explanation
from bsfnum.gp.transforms import Linear
from bsfnum.gp.tuning import TUNING_POINTS

_FEWEST = 5  # readings, below which nothing is contradicted
_BENDING = 30  # by which a suspect's grossness may fall short, as tuning has bent towards it


def patch_rows(explanation: Explanation) -> Iterator[Ints]:
    """Halve the firm readings along their widest coordinate, until each part is small."""
    readings = explanation.readings
    parts = [] if explanation.tuner.is_constant else [np.flatnonzero(readings.counts)]
    while parts:
        rows = parts.pop()
        if len(rows) > TUNING_POINTS:
            places = readings.places[readings.groups[rows]]
            order = np.argsort(places[:, places.var(axis=0).argmax()], kind="stable")
            parts += np.array_split(rows[order], 2)
        elif len(rows) >= _FEWEST:
            yield rows


class Patch:
    """Some readings, as the fit with all of them included sees them.

    Attributes:
        held: Marks the suspects.
    """

    def __init__(self, explanation: Explanation, rows: Ints) -> None:
        self.rows = rows
        self._defaults = explanation.defaults
        self._readings = explanation.readings.take(rows)
        transform = explanation.transform
        process = conditioned(explanation.tuner.first, self._readings.apart(transform))
        self._kernel = process.kernel
        fitted = process.data.values - process.fit.ratios * process.fit.alpha
        self._fitted = transform.unbounded_inverse(fitted)
        self._is_copied = explanation.readings.is_copied[rows]
        self.held = np.zeros(len(rows), bool)
        self.held[self._suspects(process, transform, self._readings.values)] = True
        self._hold_replicates(explanation)

    def _hold_replicates(self, explanation: Explanation) -> None:
        """Replicates that agree predict each other, so their means are screened too."""
        first, owners = self._readings.merging
        if not _FEWEST <= len(first) < len(owners):
            return
        transform = explanation.transform
        merged = self._readings.merged(transform)
        means = merged._replace(scatter=0 * merged.scatter, repeats=0 * merged.repeats)
        process = conditioned(explanation.tuner.first, means)
        sites = self._suspects(process, transform, transform.unbounded_inverse(means.values))
        self.held |= np.isin(owners, np.setdiff1d(sites, owners[self.held]))

    def _suspects(self, process: Process, transform: Linear, values: Floats) -> Ints:
        fit = process.fit
        defaults = self._defaults
        out = _contradicted(fit, defaults.suspect_deviations)
        if not len(out):
            return out
        covariance = np.linalg.pinv(fit.precision[np.ix_(out, out)], hermitian=True)
        errors = covariance @ fit.alpha[out]
        squares = max(fit.squares - errors @ fit.alpha[out], 1e-12 * fit.squares)
        freedom = process.data.freedom - len(out)
        deviations = np.sqrt(np.abs(covariance.diagonal()) * squares / freedom) + 1e-30
        means = process.data.values[out] - errors
        comparison = Comparison(transform, values[out], means, deviations, freedom)
        maybe_gross = comparison.are_gross(defaults.gross_miss / _BENDING)
        return np.asarray(out[maybe_gross | comparison.fits_a_slip(defaults)])

    def verdicts(self, rest: Explanation) -> tuple[Bools, Floats]:
        """Judge the suspects by an explanation that never saw them.

        Returns:
            Whether each is a surprise. Also what was expected of it, if it is so far off that a fit
            must follow it or leave it out, and otherwise NaN.
        """
        defaults = self._defaults
        held = np.flatnonzero(self.held)
        data = self._readings.apart(rest.transform)
        data = data.noisier(rest.shape(data.sites))
        process = conditioned(rest.tuner.first, data.take(np.flatnonzero(~self.held)))
        comparison = self._compared(process, data.take(held), rest)
        slipped = comparison.fits_a_slip(defaults)

        # A value that looks mistyped vouches for no neighbour, unless it is a replicate.
        groups = self._readings.groups[held]
        silent = slipped & (np.bincount(groups)[groups] == 1)
        misses = np.zeros(len(self.rows))
        misses[~self.held] = np.abs(process.errors)
        misses[held] = np.where(silent, 0, np.abs(comparison.misses))
        scores = np.zeros(len(self.rows))
        scores[~self.held] = np.abs(process.errors) / np.sqrt(process.error_variances)
        scores[held] = comparison.scores
        near = self._neighbours(data, held)
        alike = misses > defaults.neighbour_share * np.abs(comparison.misses)[:, None]
        vouching = alike & (scores > defaults.suspect_deviations)
        supported = (near & vouching).any(axis=1)

        # Where the neighbours are hard to predict too, a miss counts for less.
        calm = near & ~self.held
        roughness = np.where(calm, scores**2, 0).sum(axis=1) / calm.sum(axis=1).clip(min=1)
        widened = comparison.deviations * np.sqrt(roughness.clip(min=1))
        tempered = comparison._replace(deviations=widened)
        gross = tempered.are_gross(defaults.gross_miss)
        far = (gross | slipped) & tempered.beyond(defaults.surprise_deviations)
        # Replicates that differ by less than the output's spread show noise, and no mistake.
        has_twin = np.isin(groups, self._readings.groups[~self.held])
        is_scatter = has_twin & ~slipped & (np.abs(comparison.misses) < 1)
        possible = data.censoring[held] * comparison.misses >= 0  # a limit that is passed is kept
        possible &= ~is_scatter
        expected = rest.transform.unbounded_inverse(comparison.means)
        followed = shortfall(self._fitted[held], comparison.values, expected) < 0.5
        explained = followed & (supported | self._is_copied[held])
        return possible & far & ~explained, np.where(possible & (far | gross), expected, np.nan)

    def _compared(self, process: Process, held: Observations, rest: Explanation) -> Comparison:
        means, variances = process.moments(held.sites)
        variances += process.scale * process.likelihood.ratios(held)
        # A patch of a large table may be calm by chance, as where most yields are zero.
        deviations = np.sqrt(variances * max(1, rest.tuner.process.scale / process.scale))
        if rest.tuner.is_constant:  # results that never varied explain no other value
            deviations = np.full(len(means), 1e-30)
        values = self._readings.values[self.held]
        return Comparison(rest.transform, values, means, deviations, process.data.freedom)

    def _neighbours(self, data: Observations, rows: Ints) -> Bools:
        """Mark the few nearest to each of some rows. Those no nearer than the median are none."""
        distances = self._kernel.squared_distances(data.sites[rows], data.sites)
        distances[np.arange(len(rows)), rows] = np.inf
        ordered = np.sort(distances, axis=1)
        last = min(self._defaults.neighbours, len(self.rows) - 1) - 1
        nearest = distances <= ordered[:, last, None]
        return np.asarray(
            nearest & (distances < (1 - 1e-6) * ordered[:, len(self.rows) // 2, None])
        )


def _contradicted(fit: Factored, deviations: float) -> Ints:
    """Remove the worst row in turn, and give those up to the last that was that far off.

    It looks a little past that one, since gross errors inflate the scale and so hide each other.
    """
    precision = fit.precision.copy()
    alpha = fit.alpha.copy()
    squares = fit.squares
    removed: list[int] = []
    count = 0
    while len(removed) < min(count + 3, max(1, len(alpha) // 6)):
        diagonal = precision.diagonal().clip(min=1e-300)
        drops = alpha**2
        drops[removed] = 0
        drops /= diagonal
        worst = int(drops.argmax())
        removed.append(worst)
        squares = max(squares - drops[worst], 1e-12 * squares)
        if drops[worst] * (len(alpha) - 1 - len(removed)) > deviations**2 * squares:
            count = len(removed)
        column = precision[worst] / diagonal[worst]
        alpha -= column * alpha[worst]
        precision -= column[:, None] * precision[worst]
    return np.array(removed[:count], np.int64)
