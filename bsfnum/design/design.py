"""Factors, and the limits or the catalogue that narrow them.

A design works on plain arrays. The few methods that deal in `Points`, Bézier spaces or torch's
seeds import those when they are called.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import as_count, require_type
from bsfnum.bezier.region import Region
from bsfnum.design import catalogue as catalogues
from bsfnum.design.factor import Axis, Factor, Where, first_of_each, kind_named, split
from bsfnum.design.limits import Limit
from bsfnum.design.mixture import Mixture
from bsfnum.design.neighbours import Neighbourhood
from bsfnum.design.region import region_of_catalogue, region_of_mixtures
from bsfnum.design.sampler import Sampler
from bsfnum.gp import Frame, Kernel, Layout, Sites
from bsfnum.tables.table import Column, Table, TableLike, agree, as_names, is_table

if TYPE_CHECKING:
    from pandas import DataFrame

    from bsfnum.bezier.space import BezierSpace
    from bsfnum.points import Points
    from bsfnum.typing import ArrayLike

MAX_FACTORS, MAX_COLUMNS, MAX_LIMITS = 50, 128, 100
SAME = 2e-7  # settings this close in every key are one experiment, even through float32
_REGION = 512

DomainLike: TypeAlias = "Design | Factor | BezierSpace | Points | TableLike | ArrayLike"


class Design:
    """The settings that a campaign may ask for: factors, and linear limits across them.

    Args:
        *factors: Up to 50 of `Mixture`, `Range` and `Choice`, with distinct names.
        limits: `Limit`s on their parts and ranges. If nothing keeps them all, the error names those
            that clash.

    Attributes:
        names: The columns of settings.
        catalogue: The only settings that may be asked for, if it came from a table.

    Examples:
        >>> from bsfnum import Choice, Design, Limit, Mixture, Range
        >>> paint = Mixture(["resin", "solvent"], step=5, total=100)
        >>> factors = paint, Range("temp", 120, 180), Choice("catalyst", ["tin", "zinc"])
        >>> design = Design(*factors, limits=[Limit({"resin": 1, "temp": 0.5}, high=130)])
        >>> design.sample(3, seed=0).columns.tolist()
        ['resin', 'solvent', 'temp', 'catalyst']
    """

    def __init__(self, *factors: Factor, limits: Iterable[Limit] = ()) -> None:
        for factor in factors:
            if not isinstance(factor, Factor):
                raise TypeError(
                    f"each factor must be a Mixture, Range or Choice, not {factor!r:.80}; pass "
                    "them one by one, and limits as limits=[...]"
                )
        self.factors, self.limits = factors, (limits,) if isinstance(limits, Limit) else (*limits,)
        self.names = as_names([n for each in factors for n in each.names], "the factors' names")
        self.catalogue: Floats | None = None
        self._held: dict[int, float] = {}
        if not 0 < len(factors) <= MAX_FACTORS or len(self.names) > MAX_COLUMNS:
            raise ValueError(
                f"a design takes 1 to {MAX_FACTORS} factors, in at most {MAX_COLUMNS} columns; "
                f"this has {len(factors)}, in {len(self.names)}"
            )
        if len(self.limits) > MAX_LIMITS:
            raise ValueError(f"a design takes at most {MAX_LIMITS} limits, not {len(self.limits)}")
        numeric = [name for factor in factors if factor.axes for name in factor.names]
        for limit in self.limits:
            require_type(limit, Limit, "each limit")
            if unknown := [name for name in limit.coefficients if name not in numeric]:
                raise ValueError(
                    f"the limit {limit} names {unknown}, but the parts and ranges are {numeric}"
                )
        self._sampler = Sampler(factors, self.limits)

    @classmethod
    def from_table(cls, frame: TableLike, mixture: Iterable[str] | None = None) -> "Design":
        """Make a catalogue of up to a million rows: text columns are choices, and numbers ranges.

        Args:
            frame: The settings that can be run, one a row, with no column of results.
            mixture: The columns that are parts, whose rows have a common sum.

        Examples:
            >>> from bsfnum import Design
            >>> Design.from_table({"temp": [120, 150], "catalyst": ["tin", "zinc"]})
            <Design of 2 rows of temp, catalyst>
        """
        table = catalogues.as_catalogue(frame, MAX_COLUMNS)
        return cls.listing(*catalogues.factors_of(table, mixture))

    @classmethod
    def listing(cls, factors: Iterable[Factor], settings: Floats) -> "Design":
        """Make a catalogue of settings that are already checked."""
        design = cls(*factors)
        design.catalogue = settings
        return design

    @classmethod
    def of(cls, domain: DomainLike, space: "BezierSpace | None" = None) -> "Design":
        """Read a design, a factor, a `BezierSpace`, or a catalogue of blends or of `Points`."""
        if space is not None and (isinstance(domain, Design | Factor) or is_table(domain)):
            raise ValueError(catalogues.HAS_A_SPACE)
        if isinstance(domain, Design):
            return domain
        if isinstance(domain, Factor):
            return cls(domain)
        if is_table(domain):
            table = catalogues.as_catalogue(domain, MAX_COLUMNS)
            catalogues.require_mixture(table)
            return cls.listing(*catalogues.factors_of(table, table.names))

        from bsfnum.design.cells import read_domain

        cells, settings = read_domain(domain, space)
        return cls(cells) if settings is None else cls.listing([cells], settings)

    def sample(self, n: int, *, seed: int | None = None) -> "DataFrame":
        """Draw `n` distinct settings that keep every limit and step. `seed` repeats the draw."""
        import pandas

        from bsfnum._support.tensors import next_seed

        n, random = as_count(n, "n"), np.random.default_rng(next_seed(seed))
        settings = self.unvisited(n, np.empty((0, len(self.names))), random, n)[0]
        if len(settings) < n:
            raise ValueError(f"n={n} exceeds the {len(settings)} setting(s) of this design")
        return pandas.DataFrame(self.cells(settings))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Design)
            and (self.factors, self.limits) == (other.factors, other.limits)
            and np.array_equal(self.catalogue, other.catalogue)  # type: ignore[arg-type]
        )

    def __hash__(self) -> int:
        return hash((self.factors, self.limits))

    def __repr__(self) -> str:
        if self.catalogue is not None:
            return f"<Design of {len(self.catalogue):,} rows of {', '.join(self.names)}>"
        limits = [f"limits={list(self.limits)}"] * bool(self.limits)
        return f"Design({', '.join([*map(repr, self.factors), *limits])})"

    @property
    def mixtures(self) -> list[Mixture]:
        return [factor for factor in self.factors if isinstance(factor, Mixture)]

    @property
    def cell_space(self) -> "BezierSpace | None":
        """The space of a design that was made from a `BezierSpace`, or from its points."""
        return self.factors[0].cell_space

    @property
    def categorical(self) -> dict[str, Factor]:
        """The factors that are a column of options, by its name."""
        return {factor.names[0]: factor for factor in self.factors if factor.codes is not None}

    @property
    def ranges(self) -> dict[str, Axis]:
        """The columns that vary on their own between two bounds."""
        alone = {
            factor.names[0]: factor.axes[0] for factor in self.factors if len(factor.axes) == 1
        }
        return {name: axis for name, axis in alone.items() if axis.low < axis.high}

    # Settings, and their other forms

    def split(self, settings: Floats) -> Iterator[tuple[Factor, Floats]]:
        """Give each factor with its own columns."""
        return split(self.factors, settings)

    def _joined(self, convert: Callable[[Factor, Floats], Any], settings: Floats) -> Any:
        parts = [convert(factor, own) for factor, own in self.split(settings)]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def read(self, table: Table) -> Floats:
        """Give a table's settings, with NaN for a blank."""
        return np.hstack([factor.read(table) for factor in self.factors])

    def checked(self, settings: Floats, where: Where) -> Floats:
        return np.asarray(self._joined(lambda f, own: f.checked(own, where), settings))

    def cells(self, settings: Floats) -> dict[str, Column]:
        columns = [cells for factor, own in self.split(settings) for cells in factor.cells(own)]
        return dict(zip(self.names, columns, strict=True))

    def to_points(self, settings: Floats) -> "Points":
        from bsfnum.points import Points

        rows = self._joined(lambda factor, own: factor.to_points(own), settings)
        return Points(rows, self.factors[0].cell_ids(settings))

    def from_points(self, points: "Points") -> Floats:
        from bsfnum.design.cells import cell_settings, coordinates

        if self.cell_space is not None:
            return cell_settings(self.cell_space, points)
        rows = coordinates(points)
        if len(rows) and (rows.shape[1] != len(self.names) or points.cell_ids.any()):
            raise ValueError(
                f"points has width {rows.shape[1]}, but must lie in cell 0 with a column for each "
                f"of {list(self.names)}"
            )
        rows, where = rows.reshape(-1, len(self.names)), "points row {}".format
        return np.asarray(self._joined(lambda f, own: f.from_points(own, where), rows))

    def features(self, settings: Floats) -> Sites:
        return self._joined(lambda factor, own: factor.features(own), settings)

    def keys(self, settings: Floats) -> Floats:
        return np.asarray(self._joined(lambda factor, own: factor.keys(own), settings))

    def deviations(self, settings: Floats, planned: Floats) -> Floats:
        """Give how far each cell is from its plan, as a share of that column's range."""
        pairs = zip(self.split(settings), self.split(planned), strict=True)
        return np.hstack([factor.deviations(own, plan) for (factor, own), (_, plan) in pairs])

    def with_column(self, settings: Floats, column: int, values: Floats | float) -> Floats:
        """Set one column. A mixture's other parts make way, and keep their ratios."""
        moved, name = settings.copy(), self.names[column]
        for factor, own in self.split(moved):
            if name in factor.names:
                own[:] = factor.with_column(
                    own, factor.names.index(name), values + np.zeros(len(own))
                )
        return moved

    def outside(self, settings: Floats) -> NDArray[np.bool_]:
        """Mark the cells that are beyond their bounds, or are options no longer."""
        return np.asarray(self._joined(lambda factor, own: factor.outside(own), settings))

    def breaches(self, settings: Floats) -> dict[int, list[str]]:
        """Name the columns that are out of bounds and the limits that are broken, by row."""
        marks, names = self.outside(settings), [*map(repr, self.names)]
        if (polytope := self._sampler.polytope) is not None:
            broken = polytope.broken(settings[:, self._sampler.columns])[:, : len(self.limits)]
            marks, names = np.hstack([marks, broken]), [*names, *map(str, self.limits)]
        rows = np.flatnonzero(marks.any(axis=1)).tolist()
        return {row: list(itertools.compress(names, marks[row])) for row in rows}

    def matches(self, settings: Floats, among: Floats) -> list[list[int]]:
        """Give, for each setting, the rows of `among` that are the same experiment."""
        if not len(settings) or not len(among):
            return [[] for _ in settings]
        tree = KDTree(self.keys(among))
        return list(tree.query_ball_point(self.keys(settings), SAME, np.inf, return_sorted=True))

    # What the surrogate needs

    @cached_property
    def space(self) -> "BezierSpace | None":
        """The Bézier space of the points, if the design is nothing but mixtures or cells."""
        if self.cell_space is not None:
            return self.cell_space
        if len(self.mixtures) < len(self.factors):
            return None

        from bsfnum.bezier.smooth import smooth_space
        from bsfnum.bezier.space import BezierSpace

        return smooth_space(BezierSpace.simploid([len(f.names) - 1 for f in self.factors], 1))

    @cached_property
    def region(self) -> Floats | None:
        """Features that fill the design, unless it is a whole Bézier space."""
        if self.cell_space is not None:
            return None
        if len(self.mixtures) < len(self.factors):
            return np.asarray(self.features(self.filling))
        if all(np.ptp(each.limits, axis=0).min() == 1 for each in self.mixtures):
            return None
        shuffled = [
            np.random.default_rng(seed).permutation(mixture.filling())
            for seed, mixture in enumerate(self.mixtures)
        ]
        return np.hstack(shuffled)

    @cached_property
    def model_region(self) -> Region | None:
        """The part of `space` that a Bézier model of the design keeps to, unless it is all."""
        if self.space is None or self.space.mesh is not None:
            return None
        if self.catalogue is not None:
            points = self._joined(lambda factor, own: factor.to_points(own), self.catalogue)
            return region_of_catalogue(self.space.shapes[0].dimensions, points)
        if self.cell_space is not None:
            return None
        return region_of_mixtures(self.mixtures, self.limits)

    @cached_property
    def layout(self) -> Layout:
        own = self.factors[0].own_layout()
        if own is not None:
            return own
        return Layout(tuple(b for factor in self.factors for b in factor.blocks), self.region)

    @cached_property
    def filling(self) -> Floats:
        """Settings that fill the design."""
        return self.draw(_REGION, np.random.default_rng(0))[0]

    @cached_property
    def centre(self) -> Floats:
        """A (1, columns) setting near the middle."""
        return self.most_central(self.filling)

    def most_central(self, settings: Floats) -> Floats:
        """Give the (1, columns) one of some settings that is nearest their mean."""
        keys = self.keys(settings)
        offsets = np.square((keys - keys.mean(axis=0)) / keys.std(axis=0).clip(min=1e-9))
        return settings[[offsets.sum(axis=1).argmin()]]

    @cached_property
    def extent(self) -> Floats:
        """About the least and the greatest value of each column."""
        rows = self.catalogue
        if rows is None:
            rows = self.neighbourhood.boundary(self.filling, np.random.default_rng(0))
        return np.array([rows.min(axis=0), rows.max(axis=0)])

    @cached_property
    def distance(self) -> Frame | Kernel:
        """Measures distances between features, with every factor on one scale."""
        return self.layout.distance(self.features(self.filling))

    @cached_property
    def unlisted(self) -> "Design":
        """The factors without the catalogue, which is too large to send to a worker."""
        return Design(*self.factors) if self.catalogue is not None else self

    # Candidates

    @cached_property
    def neighbourhood(self) -> Neighbourhood:
        return Neighbourhood(self.factors, self.limits)

    @cached_property
    def offered(self) -> Ints:
        """The rows of the catalogue that may be asked for: the first of each set of equal ones."""
        assert self.catalogue is not None
        return first_of_each(np.rint(self.keys(self.catalogue) / SAME))

    def draw(self, count: int, random: np.random.Generator) -> tuple[Floats, Ints | None]:
        """Give that many settings, or all if there are fewer, and their rows in a catalogue."""
        if self.catalogue is None:
            return self._sampler.draw(count, random), None
        rows = random.choice(self.offered, min(count, len(self.offered)), replace=False)
        return self.catalogue[rows], rows

    def unvisited(
        self, count: int, visited: Floats, random: np.random.Generator, least: int
    ) -> tuple[Floats, Ints | None]:
        """Draw as `draw` does, leaving out visited settings. If short of `least`, look harder."""
        tree = KDTree(self.keys(visited))
        for effort in (1, 4, 16) if self.limits else (1,):
            settings, rows = self.draw(effort * (count + len(visited)), random)
            gaps = tree.query(self.keys(settings), p=np.inf, distance_upper_bound=SAME)[0]
            if len(kept := np.flatnonzero(gaps > SAME)[:count]) >= least:
                break
        return settings[kept], None if rows is None else rows[kept]

    # Other designs

    def holding(self, where: Mapping[str, str | float] | None) -> "Design":
        """Give the part of the design in which some columns have the given values."""
        if where is None or where == {}:
            return self
        require_type(where, Mapping, "where")
        table = Table.of(where, "where").spelt_as(self.names)
        if unknown := [name for name in table.names if name not in self.names]:
            raise ValueError(f"where names {unknown}, but the design has {list(self.names)}")
        if len(table) != 1 or not all(table.filled(name).all() for name in table.names):
            raise ValueError(f"where must give one value for each name, not {where!r:.200}")
        values = {k: value for k, value in enumerate(self.read(table)[0]) if not np.isnan(value)}
        if self.catalogue is not None:
            held = self.listing(self.factors, self.catalogue)
            held.offered = self.offered
            for column, value in values.items():
                held.offered = held.offered[agree(value, self.catalogue[held.offered, column])]
            if not len(held.offered):
                raise ValueError(f"no row of the catalogue has where={dict(where)}")
        else:
            factors, named = [], {self.names[k]: float(value) for k, value in values.items()}
            try:
                for factor in self.factors:
                    own = {name: named[name] for name in factor.names if name in named}
                    factors.append(factor.holding(own) if own else factor)
                held = Design(*factors, limits=self.limits)
            except ValueError as error:
                raise ValueError(f"where={dict(where)} cannot be held: {error}") from None
        held._held = values
        return held

    def comparable(self, settings: Floats) -> Floats:
        """Move runs to the held values, and drop those outside the design, unless all are."""
        for column, value in self._held.items():
            settings = self.with_column(settings, column, value)
        inside = np.delete(settings, list(self.breaches(settings)), axis=0)
        return inside if len(inside) else settings

    def replacing(self, old: "Design") -> "Design":
        """Give this design in a form that reads the settings recorded under `old`."""
        ours, theirs = (
            [f"{type(f).__name__}{list(f.names)}" for f in d.factors] for d in (self, old)
        )
        if ours != theirs:
            raise ValueError(
                f"a campaign keeps its factors, in their order: {', '.join(theirs)}, and this "
                f"design has {', '.join(ours)}. To add or drop one, start a new campaign, and tell "
                "it the old one's runs without their point_id"
            )
        factors = [new.replacing(f) for new, f in zip(self.factors, old.factors, strict=True)]
        if self.catalogue is None:
            return Design(*factors, limits=self.limits)
        cells = tuple(self.cells(self.catalogue).values())
        table = Table(self.names, cells, range(len(self.catalogue)), "the catalogue")
        return self.listing(factors, Design(*factors).read(table))

    def description(self) -> dict[str, Any]:
        """Give JSON values, which `from_description` reads."""
        return {
            "factors": [[type(each).__name__, each.description()] for each in self.factors],
            "limits": [vars(limit) for limit in self.limits],
            "catalogue": None if self.catalogue is None else catalogues.packed(self.catalogue),
        }

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Design":
        factors = [_stored_factor(kind, each) for kind, each in description["factors"]]
        design = cls(*factors, limits=[Limit(**each) for each in description["limits"]])
        if description["catalogue"] is not None:
            design.catalogue = catalogues.unpacked(description["catalogue"], len(design.names))
        return design


def _stored_factor(kind: str, description: Mapping[str, Any]) -> Factor:
    if kind == "Cells":  # the one kind that importing this folder does not register
        from bsfnum.design.cells import Cells

        return Cells.from_description(description)
    return kind_named(kind).from_description(description)
