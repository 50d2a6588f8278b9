"""Tables as people type them: columns found by name, and numbers read without guessing."""

import html
import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bsfnum._support.arrays import Floats
from bsfnum.tables.censored import Censored, without_sign

if TYPE_CHECKING:
    from pandas import DataFrame, Series

Column = NDArray[Any]  # numbers with NaN for a blank, or objects with None
Cell = str | float | bool | None
TableLike: TypeAlias = "DataFrame | Mapping[str, Any]"  # by name: columns, or single cells

ID = "point_id"
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")  # its point may separate thousands
_PUNCTUATED = re.compile(r"[+-]?[\d.,'\N{RIGHT SINGLE QUOTATION MARK}\s]*\d")
_FORMULA = re.compile(r"'*\s*[=+@-]|'*[\t\r]")
_DIGITS = 1e-9  # a spreadsheet that saves a CSV file keeps about ten digits


def clean(text: object) -> str:
    """Give text with its accents composed, and no spaces at the ends or doubled."""
    text = unicodedata.normalize("NFC", str(text)).replace("\ufeff", "")
    return unescaped(" ".join(text.split()))


def escaped(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would take for a formula in a CSV file."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def fold(name: object) -> str:
    """Give the form in which names are compared, which ignores case too."""
    return clean(name).casefold()


def loosely(name: str) -> str:
    """Give a header without the spaces, hyphens and underscores between its words."""
    return re.sub(r"(?<=\w)[ _-]+(?=\w)", "", fold(name))


def as_names(names: Iterable[str], label: str) -> tuple[str, ...]:
    if isinstance(names, str | set | frozenset) or not isinstance(names, Iterable):
        raise TypeError(f"{label} must be a list of strings, not {names!r:.80}")
    names = tuple(names)
    if not all(isinstance(name, str) and fold(name) for name in names):
        raise TypeError(f"{label} must be strings that are not blank, not {list(names)!r:.200}")
    if len({ID, *map(fold, names)}) <= len(names):
        raise ValueError(
            f"{label} must differ from each other and from {ID!r} by more than case, but they are "
            f"{list(names)}"
        )
    return tuple(map(str, names))


def free_name(name: str, taken: Iterable[str], prefix: str) -> str:
    """Give the name of a column of ours, which makes way for the user's own."""
    folded = set(map(fold, taken))
    while fold(name) in folded:
        name = prefix + name
    return name


def as_number(cell: object) -> float | None:
    """Give a cell's number, if it is one or spells one plainly."""
    if isinstance(cell, str):
        text = cell.strip().replace("\N{MINUS SIGN}", "-")
        return float(text) if _PLAIN.fullmatch(text) else None
    return float(cell) if isinstance(cell, numbers.Number | np.bool_) else None  # type: ignore[arg-type]


def as_limit(cell: object) -> float | None:
    """Give a cell's number, or its limit if it is such as >500."""
    if isinstance(cell, Censored):
        return cell.limit
    return as_number(without_sign(cell) if isinstance(cell, str) else cell)


def censored_text(sign: str, limit: float) -> str:
    """Spell a limit so that it has one reading: >1.1250, as the point of >1.125 may group."""
    number = f"{limit:.15g}"
    return f"{sign}{number}0" if _GROUPED.fullmatch(number) else f"{sign}{number}"


def agree(a: ArrayLike, b: ArrayLike) -> NDArray[np.bool_]:
    """Tell which numbers are the same to nine digits, or one is the other as a float32."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    with np.errstate(over="ignore"):
        near = np.abs(a - b) <= _DIGITS * np.abs(a)
        return np.asarray(near | (a.astype(np.float32) == b) | (b.astype(np.float32) == a))


def shown(cell: object) -> str:
    return (
        f"{cell:.12g}"
        if isinstance(cell, float)
        else f"{cell!r:.80}"
        if isinstance(cell, str)
        else str(cell)
    )


def as_html(heading: str, frame: "DataFrame") -> str:
    """Give a table for a notebook, in which neither markup nor dollars take effect."""
    table = frame.astype(object).where(frame.notna(), "").to_html(index=False, max_rows=60)
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(heading)}</p>{table}</div>'


def is_table(data: object) -> TypeGuard[TableLike]:
    return isinstance(data, Mapping) or hasattr(data, "columns")


def _as_column(series: "Series") -> Column:
    if series.dtype.kind in "iuf" and not series.hasnans:
        return np.asarray(series.to_numpy(getattr(series.dtype, "numpy_dtype", None)))
    if series.dtype.kind in "iuf":
        return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
    cells = np.array(series.astype(object))
    cells[series.isna().to_numpy()] = None
    cells[[isinstance(cell, str) and not cell.strip() for cell in cells]] = None
    return cells


@dataclass(frozen=True)
class Table:
    """Named columns of cells.

    Attributes:
        rows: What the user calls each row.
        title: What an error calls the table.
    """

    names: tuple[str, ...]
    columns: tuple[Column, ...]
    rows: Sequence[object]
    title: str

    @classmethod
    def of(cls, table: "TableLike | Table", title: str) -> "Table":
        """Read a DataFrame or a mapping. An index that has a name is one more column."""
        import pandas

        if isinstance(table, Table):
            return table
        if isinstance(table, Mapping):
            table = {
                k: each.tolist() if hasattr(each, "detach") else each for k, each in table.items()
            }
            table = {name: each if np.ndim(each) else [each] for name, each in table.items()}
            if len(lengths := {len(each) for each in table.values()}) > 1:
                raise ValueError(f"{title} has columns of different lengths, {sorted(lengths)}")
        elif hasattr(table, "to_pandas"):
            table = table.to_pandas()
        frame = pandas.DataFrame(table)
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        series = [*(frame.index.get_level_values(name).to_series() for name in levels)]
        series += [column for _, column in frame.items()]
        names = tuple(map(str, [*levels, *frame.columns]))
        return cls(names, tuple(map(_as_column, series)), frame.index, title)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.names.index(name)]

    def where(self, row: int) -> str:
        return f"{self.title} row {self.rows[int(row)]}"

    def take(self, rows: NDArray[Any]) -> "Table":
        labels = [self.rows[row] for row in np.arange(len(self))[rows].tolist()]
        return replace(self, columns=tuple(each[rows] for each in self.columns), rows=labels)

    def with_only(self, name: str, cells: Sequence[object]) -> "Table":
        """Give the same rows, with one column of these cells."""
        return replace(self, names=(name,), columns=(np.fromiter(cells, object, len(cells)),))

    def spelt_as(self, known: Sequence[str]) -> "Table":
        """Rename the columns that are known ones but for case, spaces, hyphens or underscores."""
        exact, present = {fold(name): name for name in known}, set(map(fold, self.names))
        loose: dict[str, list[str]] = {}
        for name in sorted(known, key=lambda name: fold(name) in present):
            loose.setdefault(loosely(name), []).append(name)

        def spelling(name: str) -> str:
            meant = loose.get(loosely(name), [])
            return exact.get(fold(name)) or (meant[0] if len(meant) == 1 else name)

        names = tuple(map(spelling, self.names))
        # pandas gives the second of two equal headers the ending ".1".
        stems = [n if n in known else spelling(re.sub(r"\.\d$", "", n)) for n in names]
        for name in set(names).intersection(known):
            if len(twins := [self.names[k] for k, stem in enumerate(stems) if stem == name]) > 1:
                raise ValueError(
                    f"{self.title} needs one column named {name!r}, and has {len(twins)}: {twins}. "
                    "Keep one; a replicate goes in a row of its own"
                )
        return replace(self, names=names)

    def require(self, names: Iterable[str]) -> None:
        if missing := [name for name in names if name not in self]:
            raise ValueError(
                f"{self.title} has no column named {' or '.join(map(repr, missing))}; its columns "
                f"are {list(self.names)!r:.300}. If it was read from a file, check sep= and header="
            )

    def filled(self, name: str) -> NDArray[np.bool_]:
        """Mark the cells that are not blank. An absent column is blank."""
        if name not in self:
            return np.zeros(len(self), bool)
        column = self[name]
        if column.dtype != object:
            return np.asarray(~np.isnan(column))
        return np.array([cell is not None for cell in column], bool)

    def cells(self, name: str) -> list[Any]:
        """Give a column as Python values, with None for a blank."""
        if name not in self:
            return [None] * len(self)
        return [None if cell != cell else cell for cell in self[name].tolist()]

    def numbers(
        self, name: str, advice: str = "correct or clear that cell", censored: bool = False
    ) -> Floats:
        """Give a column's finite numbers, with NaN for a blank.

        Args:
            advice: What to do about other text.
            censored: Whether a cell such as >500 gives its limit.
        """
        if name not in self:
            return np.full(len(self), np.nan)
        if (column := self[name]).dtype != object:
            values = column.astype(np.float64)
        else:
            reader = as_limit if censored else as_number
            read = [math.nan if cell is None else reader(cell) for cell in column]
            if {bool, float} <= set(map(type, column)):  # a stray TRUE is no measurement
                read = [None if type(c) is bool else n for c, n in zip(column, read, strict=True)]
            values = np.array([math.inf if each is None else each for each in read], np.float64)
        if (wrong := np.isinf(values)).any():
            cell = self.cells(name)[row := int(wrong.argmax())]
            text = cell.strip() if isinstance(cell, str) else ""
            if censored and text != without_sign(text):
                advice = "write a limit with a decimal point and no unit, as in >500 or <0.05"
            elif _PUNCTUATED.fullmatch(text):
                advice = (
                    "retype it, or read the file with its own decimal=',' or thousands=. Those "
                    "take effect only in a column that holds no words"
                )
            raise ValueError(
                f"{self.where(row)} has {shown(cell)} in column {name!r}, which is not a plain "
                f"finite number; {advice}"
            )
        if column.dtype == object:
            self._require_one_reading(name)
        return values

    def _require_one_reading(self, name: str) -> None:
        """Refuse text whose points could all be separating thousands."""
        cells = self[name]
        pointed = {
            row: without_sign(cell).replace("\N{MINUS SIGN}", "-")
            for row, cell in enumerate(cells)
            if isinstance(cell, str) and "." in cell and not isinstance(cell, Censored)
        }
        if not pointed or not all(map(_GROUPED.fullmatch, pointed.values())):
            return
        row, number = next(iter(pointed.items()))
        text = cells[row].strip()
        if text == without_sign(text):
            cure = (
                "For the second, read the file with thousands='.' and decimal=','; for the first, "
                "convert the column to numbers"
            )
        else:
            cure = f"Write {text}0 for the first, or {text.replace('.', '')} for the second"
        raise ValueError(
            f"{self.where(row)} has the text {text!r} in column {name!r}, which is ambiguous: "
            f"{float(number):g} or {number.replace('.', '')}. {cure}"
        )
