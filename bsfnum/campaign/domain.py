"""Where a campaign may ask, and what its points are called in the user's tables."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree

from bsfnum._inputs import require_finite, to_numpy
from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.bezier.basis import sparse_design
from bsfnum.bezier.smooth import REGION_POINTS, as_sites, default_space, smooth_space
from bsfnum.bezier.space import BezierSpace
from bsfnum.campaign.journal import Entry
from bsfnum.campaign.mixture import Mixture
from bsfnum.campaign.sheets import Sheet, as_names, is_table
from bsfnum.gp import Sites
from bsfnum.points import Points, unpack
from bsfnum.sampling import sample

SAME = 2e-7  # points this close in every fraction are one experiment, even through float32


class Places(NamedTuple):
    """Points as arrays."""

    points: Floats
    cells: Ints

    @classmethod
    def of(cls, points: Any, width: int) -> "Places":
        parameters, cell_ids = unpack(points, "points")
        rows = np.array(to_numpy(parameters), np.float64, order="C").reshape(-1, width)
        return cls(rows, to_numpy(cell_ids).copy())

    @classmethod
    def read(cls, entry: Entry, width: int) -> "Places":
        rows = np.array(entry["points"], np.float64).reshape(-1, width)
        return cls(rows, np.array(entry["cells"], np.int64))

    def entry(self) -> Entry:
        return {"points": self.points.tolist(), "cells": self.cells.tolist()}

    @property
    def size(self) -> int:
        return len(self.cells)

    def take(self, rows: Any) -> "Places":
        return Places(self.points[rows], self.cells[rows])

    def copy(self) -> "Places":
        return Places(self.points.copy(), self.cells.copy())

    def put(self, rows: Any, source: "Places", source_rows: Any) -> None:
        self.points[rows], self.cells[rows] = source.take(source_rows)

    def join(self, *others: "Places") -> "Places":
        return Places(*map(np.concatenate, zip(self, *others, strict=True)))

    def as_points(self) -> Points:
        return Points(self.points, self.cells)


@dataclass(frozen=True)
class Domain:
    """A space, narrowed to a mixture or a catalogue if there is one.

    Attributes:
        total: What the amounts of each factor add up to in a table.
        sums: What each row of a catalogue added up to, if it came as a table.
    """

    space: BezierSpace
    names: tuple[str, ...]
    total: float = 1.0
    mixture: Mixture | None = None
    catalogue: Places | None = None
    sums: Floats | None = None

    @classmethod
    def of(cls, domain: Any, space: BezierSpace | None) -> "Domain":
        if isinstance(domain, BezierSpace | Mixture) and space is not None:
            raise ValueError("space= is for a catalogue; this domain already has its own")
        if isinstance(domain, Mixture):
            space = BezierSpace.simplex(len(domain.names) - 1, degree=1)
            return cls(smooth_space(space), domain.names, domain.total, domain)
        if is_table(domain):
            return cls._of_table(Sheet(domain, "the catalogue"), space)
        if isinstance(domain, BezierSpace):
            return cls(smooth_space(domain), tuple(f"t{axis}" for axis in range(domain.width)))
        if isinstance(domain, str) or not (isinstance(domain, Points) or np.iterable(domain)):
            raise TypeError(
                "domain must be a BezierSpace, a Mixture, or a catalogue of Points, not "
                f"{type(domain).__name__}; to open a file, use Campaign.load(path)"
            )
        space = default_space(*unpack(domain, "the catalogue"), space, "the catalogue")
        space.validate(domain, "the catalogue")
        if not (catalogue := Places.of(domain, space.width)).size:
            raise ValueError("the catalogue is empty")
        return dataclasses.replace(cls.of(space, None), catalogue=catalogue)

    @classmethod
    def _of_table(cls, sheet: Sheet, space: BezierSpace | None) -> "Domain":
        if space is not None:
            raise ValueError("a catalogue in a table is a mixture; pass Points to use space=")
        names = as_names(sheet.others([]), "the catalogue's columns")
        amounts = sheet.read(names)
        require_finite(torch.from_numpy(amounts), "the catalogue")
        plain, sums = cls.of(Points.from_amounts(amounts), None), amounts.sum(axis=1)
        for name, column in zip(names, amounts.T, strict=True):
            if (
                len(names) > 2
                and len(sums) > 4
                and np.ptp(sums - column) < np.ptp(sums) / 4 - SAME * sums.max()
            ):
                raise ValueError(
                    f"the catalogue's rows add up without its column {name!r}, so that is not a "
                    "part; drop it"
                )
        domain = dataclasses.replace(plain, names=names, total=float(f"{np.median(sums):.6g}"))
        domain.fractions(amounts, np.zeros(len(sums), np.int64), sheet.where)
        return dataclasses.replace(domain, sums=sums)

    @classmethod
    def read(cls, entry: Entry) -> "Domain":
        space = BezierSpace.from_description(entry["space"])
        return cls(
            space,
            tuple(entry["names"]),
            entry["total"],
            entry["mixture"] and Mixture(**entry["mixture"]),
            entry["catalogue"] and Places.read(entry["catalogue"], space.width),
            entry["sums"] and np.array(entry["sums"]),
        )

    def entry(self) -> Entry:
        return {
            "space": self.space.description(),
            "names": self.names,
            "total": self.total,
            "mixture": self.mixture and dataclasses.asdict(self.mixture),
            "catalogue": self.catalogue and self.catalogue.entry(),
            "sums": None if self.sums is None else self.sums.tolist(),
        }

    @property
    def size(self) -> int | float:
        """How many points there are to ask for, counting a catalogue's repeats."""
        if self.catalogue is not None:
            return self.catalogue.size
        return math.inf if self.mixture is None else self.mixture.size

    def draw(self, count: int, seed: int) -> tuple[Places, Ints | None]:
        """Give that many points, or all if there are fewer, and their rows in a catalogue."""
        count = int(min(count, self.size))
        if self.catalogue is not None:
            rows = np.random.default_rng(seed).choice(self.catalogue.size, count, replace=False)
            return self.catalogue.take(rows), rows
        if self.mixture is not None:
            return Places.of(self.mixture.sample(count, seed=seed), self.space.width), None
        return Places.of(sample(self.space, count, "sobol", seed=seed), self.space.width), None

    def unvisited(self, count: int, visited: Places, seed: int) -> tuple[Places, Ints | None]:
        """Draw as `draw` does, leaving out visited points and all but the first of equal ones."""
        drawn = count + visited.size
        while True:
            places, rows = self.draw(drawn, seed)
            order = np.arange(places.size) if rows is None else rows.argsort()
            codes = np.rint(self.keys(places.take(order)) / SAME)
            kept = np.sort(order[np.unique(codes, axis=0, return_index=True)[1]])
            kept = kept[self.find(places.take(kept), visited) < 0][:count]
            if len(kept) == count or drawn >= self.size or rows is None:
                return places.take(kept), None if rows is None else rows[kept]
            drawn *= 4  # the catalogue lists many points several times

    @cached_property
    def region(self) -> Floats | None:
        """Points that fill a mixture whose limits leave out some of the simplex."""
        if self.mixture is None or self.ranges.min() == 1:
            return None
        whole = Mixture(self.names, self.mixture.bounds, total=self.total)
        rows = to_numpy(whole.sample(int(min(REGION_POINTS, whole.size)), seed=0).parameters)
        # Uniform points seldom come near a corner, so half are pushed out to the boundary.
        centre, (low, high) = rows.mean(axis=0), whole.limits
        offsets = rows[1::2] - centre
        reach = np.maximum(offsets / (high - centre + SAME), offsets / (low - centre - SAME))
        rows[1::2] = centre + offsets / reach.max(axis=1, keepdims=True).clip(min=SAME)
        return np.asarray(rows.clip(low, high))

    @cached_property
    def ranges(self) -> Floats:
        """How far each coordinate can vary."""
        if self.mixture is not None:
            return np.asarray(np.ptp(self.mixture.limits, axis=0))
        return np.ones(self.space.width)

    def sites(self, places: Places) -> Sites:
        return as_sites(self.space, *places)

    def keys(self, places: Places) -> Floats:
        """Give coordinates in which one experiment has one place, whichever cell names it."""
        if self.space.mesh is None:
            return self._rescaled(*places)[0]
        linear, positions = self._vertices
        return np.asarray(sparse_design(linear, *places) @ positions)

    @cached_property
    def _vertices(self) -> tuple[BezierSpace, Floats]:
        """The vertices, in general position."""
        linear = self.space.with_degree(1)
        return linear, np.random.default_rng(0).random((linear.n_controls, 2 * linear.width + 2))

    def find(self, places: Places, among: Places) -> Ints:
        """Give a row of `among` that is the same experiment as each place, or -1."""
        index = self._index if among is self.catalogue else KDTree(self.keys(among))
        distances, rows = index.query(self.keys(places), p=np.inf, distance_upper_bound=SAME)
        return np.where(distances <= SAME, rows, -1)

    def listed_near(self, place: Places) -> Ints:
        """Give the few rows of the catalogue that are nearest to one place."""
        distances, rows = self._index.query(self.keys(place)[0], k=8, p=np.inf)
        return np.asarray(rows[distances < np.inf])

    @cached_property
    def _index(self) -> KDTree:
        assert self.catalogue is not None
        return KDTree(self.keys(self.catalogue), balanced_tree=False, compact_nodes=False)

    def amounts(self, places: Places) -> Floats:
        """Give points in the user's units, without the last digits' noise."""
        totals = np.full(places.size, self.total)
        if self.catalogue is not None and self.sums is not None:
            rows = self.find(places, self.catalogue)
            totals = np.where(rows < 0, totals, self.sums[rows])
        digits = 12 - math.floor(math.log10(self.total))
        return np.asarray(np.round(places.points * totals[:, None], digits))

    def fractions(
        self, amounts: Floats, cells: Ints, where: Callable[[int], str], strict: Any = False
    ) -> Places:
        """Scale rows of amounts, or of fractions, whose sums may be off by rounding.

        `where(row)` names a row in an error. Rows marked in `strict` are allowed a tenth as much.
        """
        faults = {
            "has an amount that is negative or not finite": ~(
                np.isfinite(amounts) & (amounts >= -SAME * self.total)
            ).all(axis=1),
            f"has no cell from 0 to {self.space.n_cells - 1}": (cells < 0)
            | (cells >= self.space.n_cells),
        }
        for fault, rows in faults.items():
            if rows.any():
                raise ValueError(f"{where(int(rows.argmax()))} {fault}; correct or drop that row")
        points, sums = self._rescaled(amounts.clip(min=0), cells)
        slack = max(0.02, 0.005 * self.space.width) / np.where(strict, 10, 1).reshape(-1, 1) + SAME
        wrong = (np.abs(sums / self.total - 1) > slack).any(axis=1)
        if wrong.any() and (np.abs(sums - 1) > slack).any():
            row = int(wrong.argmax())
            worst = max(sums[row], key=lambda each: abs(each - self.total))
            raise ValueError(
                f"{where(row)} has amounts {amounts[row].tolist()} that sum to {worst:.6g}, not "
                f"{self.total:.6g}; correct that row, or pass it through Points.from_amounts"
            )
        places = Places(points, cells)
        self.space.validate(places.as_points())
        return places

    def _rescaled(self, amounts: Floats, cells: Ints) -> tuple[Floats, Floats]:
        """Give rows whose factors sum to one, and for each coordinate its factor's former sum."""
        sums = np.empty_like(amounts)
        for kind, shape in enumerate(self.space.shapes):
            rows = self.space.cell_shapes[cells] == kind
            for factor in shape.factors:
                sums[rows, factor.start :] = amounts[rows, factor].sum(axis=1, keepdims=True)
        return amounts / np.where(sums > 0, sums, 1), sums
