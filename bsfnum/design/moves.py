"""Moves inside a polytope, for random walks and for local search.

Each runs along a *circuit*: a direction on as few columns as will keep some of the rows' sums. It
is scaled to whole steps of the stepped columns, so a move stays on their lattice.
"""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from bsfnum._support.arrays import Floats, Ints
from bsfnum.design.factor import SLACK
from bsfnum.design.limits import Polytope

_BASES = 24
_SWEEPS = 20  # moves for each column, after which a walk has forgotten its start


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


class Moves:
    """The circuits of a polytope, of which each row takes one at random."""

    def __init__(self, polytope: Polytope) -> None:
        self.polytope, grid, random = polytope, polytope.grid, np.random.default_rng(0)
        equal, self.movable = polytope.low == polytope.high, np.flatnonzero(grid.low < grid.high)
        found: dict[bytes, Floats] = {}
        for basis in range(_BASES if len(equal) else 1):
            # Holding an inequality too gives the directions that run along it.
            held = equal | (random.random(len(equal)) < basis % 3 / 2)
            for circuit in circuits(polytope.matrix[held], random.permutation(self.movable)):
                strides = [
                    _exact(step) / abs(each)
                    for column, each in circuit.items()
                    if (step := polytope.axes[column].step)
                ]
                stride = Fraction(
                    math.lcm(*(each.numerator for each in strides)),
                    math.gcd(*(each.denominator for each in strides)) or 1,
                )
                direction = np.zeros(len(polytope.axes))
                direction[list(circuit)] = [float(each * stride) for each in circuit.values()]
                found.setdefault((direction / direction[min(circuit)] + 0.0).tobytes(), direction)
        self.directions = np.reshape(list(found.values()), (-1, len(polytope.axes)))
        sizes = np.abs(self.directions) / np.maximum(grid.high - grid.low, 1e-300)
        self._stepped = (sizes * grid.stepped).any(axis=1)
        # The column that decides a move's length: a listed one, a logarithmic one, or the fastest.
        kinds = np.array([2 * bool(axis.values) + axis.log for axis in polytope.axes])
        self._leads = np.where(sizes > 0, kinds + sizes / sizes.sum(axis=1)[:, None], -1).argmax(1)
        rates = self.directions @ polytope.matrix.T
        rates[np.abs(rates) < 1e-14 * np.abs(self.directions) @ np.abs(polytope.matrix.T)] = 0
        self._rates = np.hstack([self.directions, rates])
        self._ends = np.append(grid.low, polytope.low), np.append(grid.high, polytope.high)

    def _segments(self, settings: Floats, chosen: Ints) -> tuple[Floats, Floats]:
        """Give the least and the greatest length that each row may move."""
        rates = self._rates[chosen]
        sums = np.hstack([settings, settings @ self.polytope.matrix.T])
        with np.errstate(divide="ignore", invalid="ignore"):
            low, high = ((ends - sums) / rates for ends in self._ends)
        least = np.minimum(low, high).max(axis=1, where=rates != 0, initial=-np.inf)
        most = np.maximum(low, high).min(axis=1, where=rates != 0, initial=np.inf)
        stepped = self._stepped[chosen]
        least, most = np.minimum(least, 0), np.maximum(most, 0)
        return (
            np.where(stepped, np.ceil(least - SLACK), least),
            np.where(stepped, np.floor(most + SLACK), most),
        )

    def step(
        self, settings: Floats, random: np.random.Generator, reach: Floats | None = None
    ) -> Floats:
        """Move each row by about `reach` of a column's range, or else anywhere along its line.

        A move that would leave the polytope stops at its face.
        """
        if not len(self.directions):
            return settings
        polytope, rows = self.polytope, np.arange(len(settings))
        chosen = random.integers(len(self.directions), size=len(rows))
        directions, leads, stepped = (
            self.directions[chosen],
            self._leads[chosen],
            self._stepped[chosen],
        )
        least, most = self._segments(settings, chosen)
        here, rate, grid = settings[rows, leads], directions[rows, leads], polytope.grid
        log, low, high = grid.log[leads], grid.low[leads], grid.high[leads]
        with np.errstate(all="ignore"):  # the logarithmic forms are not used on other columns
            if reach is None:
                shares = random.random(len(rows))
                lengths = least + shares * (most - least + stepped)
                start, stop = here + least * rate, here + most * rate
                lengths = np.where(log, (start * (stop / start) ** shares - here) / rate, lengths)
                lengths = np.where(stepped, np.floor(lengths), lengths)
            else:
                shares = (reach * random.standard_normal(len(rows))).clip(-1, 1)
                lengths = np.where(log, here * ((high / low) ** shares - 1), shares * (high - low))
                lengths /= rate
                lengths = np.where(stepped, np.sign(lengths) * np.ceil(np.abs(lengths)), lengths)
        for column, axis in enumerate(polytope.axes):
            if axis.values and (listed := leads == column).any():
                targets = random.choice(np.array(axis.values), int(listed.sum()))
                lengths[listed] = (targets - here[listed]) / rate[listed]
        if polytope.sparse:  # a blend that has all its parts can take another only in exchange
            leaving = (random.random(directions.shape) * (directions != 0)).argmax(axis=1)
            emptying = -settings[rows, leaving] / directions[rows, leaving]
            lengths = np.where(random.random(len(rows)) < 0.3, emptying, lengths)
        moved = grid.snap(settings + lengths.clip(least, most)[:, None] * directions)
        return np.where(polytope.keeps(moved)[:, None], moved, settings)

    def walk(self, settings: Floats, random: np.random.Generator) -> Floats:
        """Run a Gibbs sampler from each row."""
        for _ in range(_SWEEPS * len(self.movable)):
            settings = self.step(settings, random)
        return settings
