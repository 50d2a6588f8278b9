"""Tell a mistyped value from a real feature of the response.

Readings that the others contradict are *suspects*. The prior is tuned again without them, and each
is judged against what the rest predict. It is an outlier if it is far from that prediction, no
neighbour strays the same way, and it is gross or a *slip* of the decimal point or the sign.
Both steps work on patches of nearby readings, so their time is linear in the rows.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bsfnum._support.arrays import Floats, Ints
from bsfnum.gp.kernels import Prior, squared_distances
from bsfnum.gp.layout import Sites
from bsfnum.gp.process import Factored, Process
from bsfnum.gp.replicates import Readings
from bsfnum.gp.selection import TUNING_POINTS, Account, account_for
from bsfnum.gp.transforms import Warp

_UNDOINGS = np.array([-1, 1e-3, 1e-2, 0.1, 10, 1e2, 1e3])  # the factors that undo a slip
_FEWEST = 5  # readings, below which nothing is contradicted
UNUSUAL, _GUILTY = 3.0, 4.5  # deviations; chance reaches the second once in 150,000 readings
# A wild value has a density that is flat over the output's spread. A real one has errors with the
# tails of t on 3 degrees of freedom, whose density falls as 1 / (score³ error). So that product
# decides between them. A suspect needs less, as tuning has bent towards it.
_GROSS, _MAYBE_GROSS = 1000.0, 30.0
_PLAIN = 8.0  # deviations of a prediction from zero, beyond which a slip does not match by chance
_NEIGHBOURS = 8  # enough to surround a point in a few dimensions
# The share of an error by which a neighbour must stray to support it: a peak's foot will do, but
# against a plain slip it takes a shoulder.
_FOOT, _SHOULDER = 0.04, 0.25


def find_outliers(readings: Readings, account: Account) -> tuple[Ints, Floats]:
    """Give some readings, and what each was meant to be, or NaN where no slip explains it."""
    patches, (lone, every) = list(_patches(readings)), np.zeros((2, len(readings.values)), bool)
    for rows in patches:
        worst, suspects = _suspects(readings, rows, account)
        lone[worst], every[suspects] = True, True
    # A value that came again when it was repeated is real, unless most rows were told twice.
    repeated = readings.counts > np.median(readings.counts)
    lone[repeated] = every[repeated] = False
    # A cluster's lesser members stay in at first, to speak for its worst if it is a real feature.
    # Failing that, all go out, and only plain slips are taken: they may be vouching for each other.
    for held in [lone] * bool(lone.any()) + [every] * bool((every != lone).any()):
        without = readings.amended(np.flatnonzero(held), np.full(held.sum(), np.nan))
        rest = account_for(account.layout, without).with_uneven_noise(thorough=False)
        verdicts = [
            _judge(readings, rows, held[rows], rest, account.tuner.first.prior, held is every)
            for rows in patches
            if held[rows].any()
        ]
        found, meant = map(np.concatenate, zip(*verdicts, strict=True))
        if len(found):
            return found, meant
    return np.empty(0, np.int64), np.empty(0)


def _patches(readings: Readings) -> Iterator[Ints]:
    """Halve the firm readings along their widest coordinate, until each part is small."""
    parts = [np.flatnonzero(readings.counts)]
    while parts:
        if len(rows := parts.pop()) > TUNING_POINTS:
            places = readings.places[readings.groups[rows]]
            order = np.argsort(places[:, places.var(axis=0).argmax()], kind="stable")
            parts += np.array_split(rows[order], 2)
        elif len(rows) >= _FEWEST:
            yield rows


def _suspects(readings: Readings, rows: Ints, account: Account) -> tuple[Ints, Ints]:
    """Give those of a patch that might be outliers: the worst of each cluster, and all of them."""
    data, tuned = readings.apart(rows, account.warp), account.tuner.first
    fit = Process(tuned, data).fit
    if not len(out := _contradicted(fit)):
        return out, out
    covariance = np.linalg.pinv(fit.precision[np.ix_(out, out)], hermitian=True)
    errors = covariance @ fit.dual[out]
    squares = max(fit.squares - errors @ fit.dual[out], 1e-12 * fit.squares)
    deviations = (
        np.sqrt(np.abs(covariance.diagonal()) * squares / (data.freedom - len(out))) + 1e-30
    )
    means = data.values[out] - errors
    likely = _is_gross(errors, errors / deviations, _MAYBE_GROSS)
    likely |= ~np.isnan(_mended(readings.values[rows[out]], account.warp, means, deviations))
    if not len(out := out[likely]):
        return out, out
    sizes = np.zeros(len(rows))
    sizes[out] = np.abs(errors[likely])
    near = _neighbours(tuned.prior, data.sites, out)
    return rows[out[sizes[near].max(axis=1) <= sizes[out]]], rows[out]


def _contradicted(fit: Factored) -> Ints:
    """Remove the worst row in turn, and give those up to the last that was unusual.

    It looks a little past that one, since gross errors inflate the scale and so hide each other.
    """
    precision, dual, squares = fit.precision.copy(), fit.dual.copy(), fit.squares
    removed: list[int] = []
    count = 0
    while len(removed) < min(count + 3, max(1, len(dual) // 8)):
        diagonal = precision.diagonal().clip(min=1e-300)
        drops = dual**2
        drops[removed] = 0
        drops /= diagonal
        removed.append(worst := int(drops.argmax()))
        squares = max(squares - drops[worst], 1e-12 * squares)
        if drops[worst] * (len(dual) - 1 - len(removed)) > UNUSUAL**2 * squares:
            count = len(removed)
        column = precision[worst] / diagonal[worst]
        dual -= column * dual[worst]
        precision -= column[:, None] * precision[worst]
    return np.array(removed[:count], np.int64)


def _judge(
    readings: Readings,
    rows: Ints,
    held: NDArray[np.bool_],
    rest: Account,
    bent: Prior,
    strict: bool,
) -> tuple[Ints, Floats]:
    """Give the outliers among the held readings of a patch, and what they were meant to be.

    Args:
        rest: Fitted without those readings.
        bent: Fitted with them, so it knows which factors a real peak among them depends on.
        strict: Whether only a plain slip counts.
    """
    warp, tuned, data = rest.warp, rest.tuner.first, readings.apart(rows, rest.warp)
    data = data.noisier(rest.shape(data.sites))
    out, others = data.take(np.flatnonzero(held)), data.take(np.flatnonzero(~held))
    process = Process(tuned, others)
    means, variances = process.moments(out.sites)
    deviations = np.sqrt(variances + process.scale * process.noise / out.weights)
    errors, meant = (
        out.values - means,
        _mended(readings.values[rows[held]], warp, means, deviations),
    )
    plain = ~np.isnan(meant) & (np.abs(warp(np.zeros(1)) - means) > _PLAIN * deviations)
    # A plain slip vouches for no neighbour, but a result that was repeated is no plain slip.
    groups = readings.groups[rows[held]]
    plain &= np.bincount(groups)[groups] == 1
    strays, expected = np.empty((2, len(rows)))
    strays[~held], strays[held] = process.errors, np.where(plain, 0, errors)
    expected[~held], expected[held] = np.sqrt(process.error_variances), deviations
    near = _neighbours(bent, data.sites, np.flatnonzero(held))
    strays, surprises = strays[near], np.square(strays[near] / expected[near])
    alike = strays * errors[:, None] > (np.where(plain, _SHOULDER, _FOOT) * errors**2)[:, None]
    supported = (alike & (surprises > UNUSUAL**2)).any(axis=1)
    # Where the neighbours are hard to predict too, an error counts for less.
    scores = errors / deviations / np.sqrt(surprises.mean(axis=1).clip(min=1))
    # This is the square of the normal deviate that is about as rare as Student's t.
    far = others.freedom * np.log1p(scores**2 / others.freedom) > _GUILTY**2
    # Where the others never varied, nothing says how far is gross.
    gross = _is_gross(errors, scores, _GROSS) & (tuned.scale is None)
    # Nor is it gross to top a peak whose shoulders agree too well to have strayed from each other.
    heights = data.values[near] * np.sign(errors)[:, None]
    gross &= (heights > np.maximum(UNUSUAL, _SHOULDER * np.abs(out.values))[:, None]).sum(
        axis=1
    ) < 2
    guilty = far & ~supported & (plain if strict else gross | ~np.isnan(meant))
    return rows[held][guilty], meant[guilty]


def _neighbours(prior: Prior, sites: Sites, rows: Ints) -> Ints:
    distances = squared_distances(prior, sites[rows], sites)
    distances[np.arange(len(rows)), rows] = np.inf
    return np.argsort(distances, axis=1, kind="stable")[:, : min(_NEIGHBOURS, sites.shape[0] - 1)]


def slip_misses(values: Floats, warp: Warp, means: Floats) -> Floats:
    """Give the (values, slips) distances from the warped means of what each might have been."""
    with np.errstate(over="ignore"):
        return np.abs(warp(values[:, None] * _UNDOINGS) - means[:, None])


def _mended(values: Floats, warp: Warp, means: Floats, deviations: Floats) -> Floats:
    """Undo the slip that makes each value as predicted, or give NaN if none does."""
    misses = slip_misses(values, warp, means)
    matched = misses.min(axis=1) < np.minimum(
        _GUILTY * deviations, np.abs(warp(values) - means) / 2
    )
    # Any value can be shrunk to match a prediction that might be zero.
    matched &= np.abs(warp(np.zeros(1)) - means) > UNUSUAL * deviations
    return values * np.where(matched, _UNDOINGS[misses.argmin(axis=1)], np.nan)


def _is_gross(errors: Floats, scores: Floats, limit: float) -> NDArray[np.bool_]:
    return np.asarray(np.abs(scores) * np.cbrt(np.abs(errors)) > np.cbrt(limit))
