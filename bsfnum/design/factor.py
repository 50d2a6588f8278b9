"""What every kind of factor offers."""

import abc
import dataclasses
import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bsfnum._support.arrays import Floats, Ints
from bsfnum.gp import Block, Layout
from bsfnum.tables.table import Cell, Column, Table

if TYPE_CHECKING:
    from bsfnum.bezier.space import BezierSpace

Where = Callable[[int], str]  # names a row in an error
SLACK = 1e-9  # of a scale, so that bounds such as 1/3 or 0.1 + 0.2 mean what they seem to
_KINDS: dict[str, type["Factor"]] = {}


def as_real(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r:.80}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def tidy(values: Floats, scale: float | Floats) -> Floats:
    """Turn 0.30000000000000004 into 0.3, and leave alone what is not that near a short decimal."""
    unit = 10.0 ** np.clip(10 - np.floor(np.log10(np.maximum(scale, 1e-12))), 0, 22)
    short = np.rint(values * unit) / unit + 0.0
    return np.where(np.abs(short - values) <= 4e-15 * scale, short, values)


class Axis(NamedTuple):
    """The numbers that one column may take: an interval, its `low + k * step`, or `values`."""

    low: float
    high: float
    step: float | None = None
    values: tuple[float, ...] | None = None
    log: bool = False

    @property
    def scale(self) -> float:
        return max(abs(self.low), abs(self.high))

    @property
    def steps(self) -> int:
        """How many whole steps fit."""
        return (
            math.floor((self.high - self.low) / self.step * (1 + 1e-13) + SLACK) if self.step else 0
        )


class Grid:
    """Some axes, side by side."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        fields = [(a.low, a.high, a.scale, a.step or 1, a.steps) for a in axes]
        self.low, self.high, self.scale, self._step, self._steps = np.reshape(fields, (-1, 5)).T
        self.stepped = np.array([axis.step is not None for axis in axes], bool)
        self.log = np.array([axis.log for axis in axes], bool)
        self._listed = {k: np.array(axis.values) for k, axis in enumerate(axes) if axis.values}

    def snap(self, settings: Floats) -> Floats:
        """Give the nearest (rows, columns) numbers that are allowed."""
        if self.stepped.any():
            doses = np.rint((settings - self.low) / self._step).clip(0, self._steps)
            settings = np.where(self.stepped, self.low + doses * self._step, settings)
        settings = tidy(settings, self.scale).clip(self.low, self.high)
        for k, listed in self._listed.items():
            settings[:, k] = listed[np.searchsorted((listed[1:] + listed[:-1]) / 2, settings[:, k])]
        return np.asarray(settings)


class Factor(abc.ABC):
    """A frozen dataclass that owns some columns. Its methods see those columns alone.

    A new kind is a subclass in a file of its own. Importing it, as `design/__init__.py` does, lets
    a stored campaign find it by the name of its class. It must supply:

    - `names`, and `blocks` of `bsfnum.gp.Block`, as class attributes, properties, or by `_set`;
    - `draw`, `features`, `deviations` and `holding`, over (rows, columns) float64 settings;
    - hashable fields that its constructor takes back unchanged from JSON, or else its own
      `description` and `from_description`;
    - if its columns depend on each other, as a mixture's do, `checked` and `with_column`.

    The rest has defaults. Cells are read and written as numbers; for anything else, override `read`
    and `cells`. With `axes`, the design keeps it on them and moves it along them. Without, it is
    moved by `neighbours`, which draws afresh, and without `codes` either, nothing is `outside` it
    and a report describes it by `str`.

    Attributes:
        names: Its columns.
        blocks: How the surrogate reads its features. Their widths add up to that of `features`. A
            block joins the distance that all factors share, or brings a `Kernel` of its own.
        axes: One for each column, if they are numbers between bounds, which limits may weigh.
        codes: If it is one column of options with no order, the numbers, from 0, of those on offer.
            Its cells may then be text, and effects, plots and formulas go option by option.
        is_blend: Whether its columns are shares of a whole, as a mixture's parts are.
    """

    names: tuple[str, ...]
    blocks: tuple[Block, ...]
    axes: tuple[Axis, ...] = ()
    codes: Ints | None = None
    is_blend = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if (taken := _KINDS.get(cls.__name__, cls).__module__) != cls.__module__:
            raise TypeError(
                f"{taken} already has a factor named {cls.__name__}, and files know a kind by its "
                "name alone; choose another"
            )
        _KINDS[cls.__name__] = cls

    @abc.abstractmethod
    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """Give that many distinct settings in random order, or all if there are fewer."""

    @abc.abstractmethod
    def features(self, settings: Floats) -> Floats:
        """Give (rows, features) numbers of size about one, equal only for one experiment."""

    @abc.abstractmethod
    def deviations(self, settings: Floats, planned: Floats) -> Floats:
        """Give how far each cell is from its plan, as a share of that column's range."""

    @abc.abstractmethod
    def holding(self, values: Mapping[str, float]) -> Self:
        """Give a factor that draws only these settings of some columns, or raise ValueError."""

    def read(self, table: Table) -> Floats:
        """Give a table's settings, with NaN for a blank."""
        return np.column_stack([table.numbers(name) for name in self.names])

    def checked(self, settings: Floats, where: Where) -> Floats:
        """Fill in the blanks that have a meaning, and refuse what cannot be a setting."""
        if (blank := ~np.isfinite(settings)).any():
            row, column = np.argwhere(blank)[0]
            raise ValueError(
                f"{where(row)} has no {self.names[column]!r}; fill in that cell. If it held text "
                "such as 'None' or 'NA', read the file with keep_default_na=False"
            )
        return settings

    def cells(self, settings: Floats) -> list[Column]:
        """Give the columns as the user writes them."""
        return list(settings.T.copy())

    def offered_options(self, without: Sequence[int] = ()) -> list[Cell]:
        """Give the options of `codes` as the user writes them, leaving out some by number."""
        codes = np.array([] if self.codes is None else self.codes, np.float64)
        return list(self.cells(codes[~np.isin(codes, without), None])[0].tolist())

    @property
    def cell_space(self) -> "BezierSpace | None":
        """The Bézier space whose cells are its settings. Such a factor is the whole design."""
        return None

    def cell_ids(self, settings: Floats) -> Ints | None:
        """Give the cell of `cell_space` in which each setting lies."""
        return None

    def own_layout(self) -> Layout | None:
        """Give the layout of the whole design, if `blocks` cannot describe it."""
        return None

    def to_points(self, settings: Floats) -> Floats:
        return settings

    def from_points(self, points: Floats, where: Where) -> Floats:
        return self.checked(points, where)

    def keys(self, settings: Floats) -> Floats:
        """Give coordinates of size about one, in which one experiment has one place."""
        return self.features(settings)

    def outside(self, settings: Floats) -> NDArray[np.bool_]:
        """Mark the cells that are beyond their bounds, or are not options on offer."""
        if self.codes is not None:
            return ~np.isin(settings, self.codes)
        if not self.axes:
            return np.zeros(settings.shape, bool)
        slack = SLACK * (grid := Grid(self.axes)).scale
        return np.asarray((settings < grid.low - slack) | (settings > grid.high + slack))

    def neighbours(self, settings: Floats, reach: Floats, random: np.random.Generator) -> Floats:
        """Change each row a little. A factor with axes leaves that to the design."""
        return np.resize(self.draw(len(settings), random), settings.shape)

    def with_column(self, settings: Floats, column: int, values: Floats) -> Floats:
        """Give valid settings with other values in one column, for `where`, effects and traces.

        A trace also passes values that lie between those which the column may take.
        """
        return np.where(np.arange(settings.shape[1]) == column, values[:, None], settings)

    def landmarks(self, settings: Floats, random: np.random.Generator) -> Floats:
        """Turn draws into settings that are often best, and that chance would never give."""
        return settings

    def replacing(self, old: Self) -> Self:
        """Give this factor in a form that reads the settings recorded under `old`."""
        return self

    def description(self) -> dict[str, Any]:
        """Give JSON values, which `from_description` reads."""
        return dataclasses.asdict(self)  # type: ignore[call-overload, no-any-return]

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        return cls(**description)

    def _set(self, **fields: object) -> None:
        self.__dict__.update(fields)


def split(factors: Sequence[Factor], settings: Floats) -> Iterator[tuple[Factor, Floats]]:
    """Give each factor with a view of its own columns."""
    start = 0
    for factor in factors:
        end = start + len(factor.names)
        yield factor, settings[:, start:end]
        start = end


def kind_named(name: str) -> type[Factor]:
    """Find the class of a stored factor."""
    if name not in _KINDS:
        raise ValueError(
            f"it has a factor of the kind {name!r}, which is not among {sorted(_KINDS)}; first "
            "import the module that defines it, or upgrade bsfnum"
        )
    return _KINDS[name]


def first_of_each(rows: np.ndarray) -> Ints:
    """Give the first of each set of rows with equal bits, by a 64-bit hash."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        hashes = (hashes ^ (column + 0.0).view(np.uint64)) * np.uint64(0xBF58476D1CE4E5B9)
        hashes = (hashes ^ hashes >> np.uint64(31)) * np.uint64(0x94D049BB133111EB)
        hashes ^= hashes >> np.uint64(29)
    return np.sort(np.unique(hashes, return_index=True)[1])
