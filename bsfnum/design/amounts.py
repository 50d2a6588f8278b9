"""Amounts that should add up to a total, as they are told: rounded, or weighed a little off."""

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum._support.simplex import ROW_TOLERANCE
from bsfnum.design.factor import Where


def sum_slack(parts: int) -> float:
    """Give the share of the total by which a sum may be off: whole percents lose 0.5% a part."""
    return max(0.02, 0.005 * parts) + ROW_TOLERANCE


def normalised(amounts: Floats) -> Floats:
    """Divide amounts by their sum along the last axis. A row of zeros stays so."""
    return np.asarray(amounts / amounts.sum(axis=-1, keepdims=True).clip(min=1e-300))


def checked_amounts(amounts: Floats, total: float, where: Where) -> Floats:
    """Give (rows, parts) amounts as told. A blank is zero, if the rest make the total.

    Rows that all sum to one, in place of the total, are fractions of it.
    """
    blank = np.isnan(amounts)
    amounts = np.where(blank, 0, amounts)
    if (wrong := (np.isinf(amounts) | (amounts < -ROW_TOLERANCE * total)).any(axis=1)).any():
        raise ValueError(
            f"{where(int(wrong.argmax()))} has an amount that is negative or not finite; correct "
            "or drop that row"
        )
    sums = amounts.sum(axis=1)
    slack = sum_slack(amounts.shape[1]) / np.where(blank.any(axis=1), 10, 1)
    if (wrong := np.abs(sums / total - 1) > slack).any():
        if (np.abs(sums - 1) <= slack).all():
            return amounts * total
        row = int(wrong.argmax())
        cure = "correct that row, or scale its parts to the total, as Points.from_amounts does to 1"
        raise ValueError(
            f"{where(row)} has amounts {amounts[row][~blank[row]].tolist()} that sum to "
            f"{sums[row]:.6g}, not {total:.6g}; {'fill in its blank' if blank[row].any() else cure}"
        )
    return amounts


def equal_parts(allowed: Floats, random: np.random.Generator, most: int | None = None) -> Floats:
    """Share each row equally among some parts. `allowed` is 2 for a must, and 0 for a must not."""
    ranks = (-allowed - random.random(allowed.shape)).argsort(axis=1).argsort(axis=1)
    counts = 1 + random.integers(most or allowed.shape[1], size=(len(allowed), 1))
    present = (ranks < counts) & (allowed > 0) | (allowed > 1)
    return normalised(present.astype(np.float64))


def making_way(amounts: Floats, part: int, values: Floats) -> Floats:
    """Set one part's amounts. The others keep their ratios (Cox's direction), and the sum."""
    others = np.where(np.arange(amounts.shape[1]) == part, 0, amounts + 1e-300)
    moved = normalised(others) * (amounts.sum(axis=1) - values).clip(min=0)[:, None]
    moved[:, part] = values
    return np.asarray(moved)


def fractions(amounts: Floats, total: float) -> Floats:
    """Divide rows by the total, or by their own sum where that is not the total."""
    if amounts.min(initial=0) < -ROW_TOLERANCE:
        amounts = amounts.clip(min=0)
    sums = amounts.sum(axis=1, keepdims=True)
    return np.asarray(amounts / np.where(np.abs(sums / total - 1) < 9e-7, total, sums))
