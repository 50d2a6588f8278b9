"""Random walks inside a polytope that is too thin to hit by chance.

Each move is a Gibbs step along a *circuit*: a direction on as few columns as will keep some of the
rows' sums. It is scaled to whole steps of the stepped columns, so a walk stays on their lattice.
"""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.design.factor import SLACK
from bsfnum.design.limits import Polytope

_SWEEPS = 24


def _exact(value: float) -> Fraction:
    """Give the simple fraction that a number was meant as, such as 1/10 or 1/3."""
    simple = Fraction(value).limit_denominator(10**7)
    return simple if float(simple) == value else Fraction(repr(float(value)))


def circuits(matrix: Floats, order: Ints) -> Iterator[dict[int, Fraction]]:
    """Give a basis of the null space, by exact elimination with pivots taken in that order."""
    rows = [[*map(_exact, row)] for row in matrix.tolist()]
    pivots: dict[int, list[Fraction]] = {}
    for column in order.tolist():
        if (row := next((row for row in rows if row[column]), None)) is None:
            others = {pivot: -kept[column] for pivot, kept in pivots.items() if kept[column]}
            yield {column: Fraction(1)} | others
            continue
        rows.remove(row)
        row = [entry / row[column] for entry in row]
        for other in (*rows, *pivots.values()):
            if weight := other[column]:
                other[:] = [a - weight * b if b else a for a, b in zip(other, row, strict=True)]
        pivots[column] = row


def walk(polytope: Polytope, settings: Floats, random: np.random.Generator) -> Floats:
    """Move every row at random, until it has forgotten where in the polytope it began."""
    settings, equal = settings.copy(), polytope.low == polytope.high
    movable = np.flatnonzero([axis.low < axis.high for axis in polytope.axes])
    for sweep in range(_SWEEPS):
        # Holding an inequality too gives the directions that run along a thin slab.
        held = equal | (random.random(len(equal)) < sweep % 3 / 2)
        for circuit in circuits(polytope.matrix[held], random.permutation(movable)):
            _move(polytope, settings, circuit, ~held, random)
    return settings[polytope.keeps(settings)]


def _move(
    polytope: Polytope,
    settings: Floats,
    circuit: dict[int, Fraction],
    free: np.ndarray,
    random: np.random.Generator,
) -> None:
    columns, count = list(circuit), len(settings)
    axes = [polytope.axes[column] for column in columns]
    strides = [
        _exact(a.step) / abs(d) for a, d in zip(axes, circuit.values(), strict=True) if a.step
    ]
    stride = Fraction(
        math.lcm(*(each.numerator for each in strides)),
        math.gcd(*(each.denominator for each in strides)) or 1,
    )
    direction = np.array([float(each * stride) for each in circuit.values()])
    here, matrix = settings[:, columns], polytope.matrix[free]
    slopes = np.concatenate([direction, matrix[:, columns] @ direction])
    moving = np.abs(slopes) > 1e-14 * np.append(
        np.zeros(len(axes)), np.abs(matrix[:, columns]) @ np.abs(direction)
    )
    sums = np.hstack([here, settings @ matrix.T])[:, moving]
    ends = [
        (np.append(bounds, limits[free])[moving] - sums) / slopes[moving]
        for bounds, limits in (
            ([axis.low for axis in axes], polytope.low),
            ([axis.high for axis in axes], polytope.high),
        )
    ]
    least, most = np.minimum(*ends).max(axis=1), np.maximum(*ends).min(axis=1)
    shares = random.random(count)
    if strides:
        least, most = np.ceil(least - SLACK), np.floor(most + SLACK)
        lengths = least + np.floor(shares * (most - least + 1))
    elif axes[0].log:
        start, stop = (here[:, 0] + each * direction[0] for each in (least, most))
        lengths = (start * (stop / start) ** shares - here[:, 0]) / direction[0]
    else:
        lengths = least + shares * (most - least)
    if listed := [k for k, axis in enumerate(axes) if axis.values]:
        targets = random.choice(np.array(axes[listed[0]].values), count)
        lengths = (targets - here[:, listed[0]]) / direction[listed[0]]
    elif counted := [k for k, c in enumerate(columns) if any(s[c] for s, _ in polytope.sparse)]:
        # A blend that has all its parts can take another only by giving one up.
        leaving = random.choice(counted, count)
        emptying = -here[np.arange(count), leaving] / direction[leaving]
        lengths = np.where(random.random(count) < 0.3, emptying, lengths)
    moved = here + lengths[:, None] * direction
    snapped = np.column_stack([axis.snap(moved[:, k]) for k, axis in enumerate(axes)])
    settings[:, columns] = snapped
    settings[:, columns] = np.where(polytope.keeps(settings)[:, None], snapped, here)
