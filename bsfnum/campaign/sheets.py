"""Read tables by column name, as they come back from a spreadsheet."""

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bsfnum._kernels.runtime import Floats

ID, CELL = "point_id", "cell"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def fold(name: Any) -> str:
    """Give the form in which names are compared, which ignores spaces at the ends, and case."""
    return " ".join(str(name).replace("\ufeff", "").split()).casefold()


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


def is_table(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns")


def as_table(data: Any, names: Sequence[str]) -> Any:
    """Take a Series as a table: a column if IDs index it, or a row if some of `names` do."""
    if is_table(data) or not hasattr(data, "iloc"):
        return data
    if ID in map(fold, data.index.names):
        return data.to_frame(names[0] if data.name is None else data.name)
    return data.to_frame().T if set(map(fold, data.index)) & set(map(fold, names)) else data


def half_units(values: Floats) -> Floats:
    """Give how far rounding may have moved each value, by the fewest decimals that show it."""
    slack = np.zeros(values.shape)
    for digits in range(6, -1, -1):
        slack[np.isclose(values.round(digits), values, rtol=1e-7, atol=0)] = 0.5 * 10.0**-digits
    return slack


class Sheet:
    """A DataFrame, or a mapping from names to columns. Blank cells are read as NaN."""

    def __init__(self, table: Any, label: str) -> None:
        import pandas

        if isinstance(table, Mapping):
            table = {name: each if np.ndim(each) else [each] for name, each in table.items()}
        frame = pandas.DataFrame(table)
        self.index = frame.index
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        self.frame, self.label = frame, label
        self.columns = [str(name) for name in frame.columns]

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.columns)

    def others(self, names: Iterable[str]) -> list[str]:
        """List the remaining columns, but for those that pandas made of an index or a margin."""
        known = {ID, *map(fold, names), *map(fold, self.index.names)}
        return [c for c in self.columns if fold(c) not in known and not c.startswith("Unnamed: ")]

    def is_blank(self, column: str) -> bool:
        return bool(self.frame.iloc[:, self.columns.index(column)].isna().all())

    def holds_numbers(self, name: str) -> Any:
        """Mark the rows with a number in a column, where others may have text such as "spilt"."""
        import pandas

        column = self.frame.iloc[:, [*map(fold, self.columns)].index(fold(name))]
        return np.isfinite(pandas.to_numeric(column, errors="coerce").astype(float).to_numpy())

    def read(self, names: Sequence[str]) -> Floats:
        """Give (rows, names) numbers."""
        return np.column_stack([self._column(name) for name in names])

    def where(self, row: int) -> str:
        return f"{self.label} row {self.index[row]}"

    def _column(self, name: str) -> Floats:
        places = [k for k, column in enumerate(self.columns) if fold(column) == fold(name)]
        if len(places) != 1:
            raise ValueError(
                f"{self.label} needs one column named {name!r}, and has {len(places)}; its columns "
                f"are {self.columns!r:.300}. If it was read from a file, check sep= and header="
            )
        column = self.frame.iloc[:, places[0]]
        values = np.full(len(column), np.nan)
        for row, (cell, blank) in enumerate(zip(column.tolist(), column.isna(), strict=True)):
            text = "" if blank else str(cell).strip().replace("\N{MINUS SIGN}", "-")
            if text:
                number = isinstance(cell, numbers.Real) or _NUMBER.fullmatch(text)
                values[row] = float(text if isinstance(cell, str) else cell) if number else np.inf
            if np.isinf(values[row]):
                raise ValueError(
                    f"{self.where(row)} has {cell!r:.80} in column {name!r}, which is not a plain "
                    "finite number; correct or clear that cell. For decimal commas, read the file "
                    "with decimal=','"
                )
        return values
