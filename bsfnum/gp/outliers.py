"""Tell a mistyped value from a real feature of the response.

Readings that the others contradict are *suspects*. The caller tunes again without them, and each is
then judged against what the rest predict. Both steps work on patches of nearby readings, so their
time is linear in the rows.
"""

from collections.abc import Iterator

import numpy as np

from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.gp.priors import squared_distances
from bsfnum.gp.process import Hyperparameters, Process
from bsfnum.gp.readings import Readings
from bsfnum.gp.warps import Warp

SLIPS = np.array([-1, 1e-3, 1e-2, 0.1, 10, 1e2, 1e3])  # factors that undo a slip of the hand
_PATCH = 400
_FEWEST = 5  # readings, below which nothing is contradicted
SUSPECT = 3.0  # deviations
_GUILTY = 4.5
_GROSS = 500.0
_NEIGHBOURS = 5
_SUPPORT = 0.04
_LOCAL = _MEND = True
_PRE = 10


def patches(readings: Readings) -> Iterator[Ints]:
    """Halve the firm readings along their widest coordinate, until each part is small."""
    parts = [np.flatnonzero(readings.counts)]
    while parts:
        if len(rows := parts.pop()) > _PATCH:
            places = readings.places[readings.groups[rows]]
            order = np.argsort(places[:, places.var(axis=0).argmax()], kind="stable")
            parts += np.array_split(rows[order], 2)
        elif len(rows) >= _FEWEST:
            yield rows


def find_suspects(readings: Readings, warp: Warp, tuned: Hyperparameters) -> Ints:
    """Give the readings that might be outliers, and those that stand out along with them."""
    found = [np.empty(0, np.int64)]
    for rows in patches(readings):
        data = readings.apart(rows, warp)
        fit = Process(tuned, data).fit
        precision, dual, squares = fit.precision.copy(), fit.dual.copy(), fit.squares
        # Remove the worst in turn, and look further than the first that passes: several gross
        # errors inflate the scale, and so hide each other.
        removed: list[int] = []
        count = 0
        while len(removed) < max(1, len(rows) // 8):
            diagonal = precision.diagonal().clip(min=1e-300)
            drops = dual**2 / diagonal
            drops[removed] = -1
            removed.append(worst := int(drops.argmax()))
            squares = max(squares - drops[worst], 1e-12 * squares)
            scale = squares / (len(rows) - 1 - len(removed))
            if drops[worst] > SUSPECT**2 * scale:
                count = len(removed)
            elif len(removed) > count + 2:
                break
            column = precision[worst] / diagonal[worst]
            dual -= column * dual[worst]
            precision -= column[:, None] * precision[worst]
        if count:
            out = np.array(removed[:count])
            block = np.linalg.pinv(fit.precision[np.ix_(out, out)], hermitian=True)
            errors = block @ fit.dual[out]
            scale = max(fit.squares - errors @ fit.dual[out], 1e-12 * fit.squares)
            deviations = np.sqrt(block.diagonal() * scale / (len(rows) - 1 - count)) + 1e-30
            values = readings.values[rows[out]]
            slips = _mended(values, warp, data.values[out] - errors, deviations)
            # Tuning has bent towards them, so they need not yet look as bad as they are.
            if (~np.isnan(slips) | _is_gross(errors, errors / deviations, _GROSS / _PRE)).any():
                found.append(rows[out])
    return np.sort(np.concatenate(found))


def judge(
    readings: Readings, suspects: Ints, warp: Warp, tuned: Hyperparameters, varied: bool
) -> tuple[Ints, Floats]:
    """Give the outliers, and what each was meant to be, or NaN where that is not plain.

    Args:
        warp, tuned: Fitted without the suspects.
        varied: Whether the other values vary. If not, nothing says how far is too far.
    """
    outliers, meant = [np.empty(0, np.int64)], [np.empty(0)]
    for rows in patches(readings):
        if not (held := np.isin(rows, suspects)).any():
            continue
        out, rest = readings.apart(rows[held], warp), readings.apart(rows[~held], warp)
        process = Process(tuned, rest)
        means, variances = process.moments(out.sites)
        deviations = np.sqrt(variances + process.scale * process.noise / out.weights)
        errors = out.values - means
        mended = _mended(readings.values[rows[held]], warp, means, deviations)
        # A neighbour that is a plain slip itself vouches for nothing.
        others = np.append(process.errors, np.where(np.isnan(mended), errors, 0))
        scores = others / np.append(np.sqrt(process.error_variances), deviations)
        distances = np.hstack(
            [squared_distances(tuned.prior, out.sites, d.sites) for d in (rest, out)]
        )
        np.fill_diagonal(distances[:, len(rest.values) :], np.inf)
        near = np.argsort(distances, axis=1, kind="stable")[:, : min(_NEIGHBOURS, len(rows) - 1)]
        alike = others[near] * errors[:, None] > _SUPPORT * errors[:, None] ** 2
        supported = (alike & (np.abs(scores[near]) > SUSPECT)).any(axis=1)
        local = np.sqrt(np.square(scores[near]).mean(axis=1).clip(min=1)) if _LOCAL else 1
        score, freedom = errors / deviations / local, rest.freedom
        # Student's t on so few rows reaches further than a normal deviate of the same rarity.
        guilty = freedom * np.log1p(score**2 / freedom) > _GUILTY**2 * 0.8
        guilty &= ~supported & (~np.isnan(mended) | (varied & _is_gross(errors, score, _GROSS)))
        outliers.append(rows[held][guilty])
        meant.append(mended[guilty] * (1 if _MEND else np.nan))
    order = np.argsort(np.concatenate(outliers))
    return np.concatenate(outliers)[order], np.concatenate(meant)[order]


def slipped(values: Floats, warp: Warp) -> Floats:
    """Give the (values, slips) warped values that each might have been."""
    with np.errstate(over="ignore"):
        return warp(values[:, None] * SLIPS)


def _mended(values: Floats, warp: Warp, means: Floats, deviations: Floats) -> Floats:
    """Undo the slip that makes each value as predicted, or give NaN if none does."""
    misses = np.abs(slipped(values, warp) - means[:, None])
    best, error = misses.argmin(axis=1), np.abs(warp(values) - means)
    matched = misses.min(axis=1) < np.minimum(
        np.maximum(SUSPECT * deviations, error / 20), error / 2
    )
    # Any value can be shrunk to match a prediction that might be zero.
    sharp = np.abs(warp(np.zeros(1)) - means) > SUSPECT * deviations
    return values * np.where(matched & sharp, SLIPS[best], np.nan)


def _is_gross(errors: Floats, scores: Floats, limit: float) -> np.ndarray:
    """Weigh a wild value against a real one, whose errors have the tails of t with 3 degrees.

    The first has a density that is flat over the output's spread, and the second one that falls as
    1 / (score³ error). So an error that is small beside the spread must be very sure.
    """
    return np.asarray(np.abs(errors * scores**3) > limit)
