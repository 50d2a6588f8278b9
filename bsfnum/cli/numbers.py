"""Read a file of numbers, whose columns need no names."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.tables import read_table
from bsfnum.tables.grids import WORKBOOKS, read_text, require_size

_MOST_ROWS = 5_000_000


def _is_number(text: str) -> bool:
    try:
        float(text.strip("\"' "))
    except ValueError:
        return False
    return True


def read_numbers(
    path: Path, header: int, columns: Sequence[str] | None = None, *, weights: bool = False
) -> tuple[list[str], Floats]:
    """Give the columns' names, or else their numbers, and (rows, columns) values.

    After `header` lines, bare numbers are split at commas or else at spaces. A file that begins
    with names is read as a campaign's sheets are. With `weights`, a first line of 0,1 is a row.
    """
    require_size(path)
    if path.suffix.lower() not in WORKBOOKS:
        lines = read_text(path, "save it as 'CSV UTF-8'").splitlines()[header:]
        lines = [line for line in lines if line.strip(", \t") and not line.startswith("#")]
        if not lines:
            raise ValueError(f"{path.name} has no rows")
        if _is_number(re.split(r"[,;\s]", lines[0].strip())[0]):
            numbering = ",".join(map(str, range(lines[0].count(",") + 1)))
            if not weights and lines[0] == numbering != "0" and "." in lines[-1]:
                raise ValueError(
                    f"{path.name} begins with {numbering}, which may be a header or a row; pass "
                    "--header 1, or write those numbers with decimal points"
                )
            values = _bare(path, lines)
            names = [*map(str, range(values.shape[1]))]
            if unknown := [each for each in columns or () if each not in names]:
                raise ValueError(f"{path.name} has no column {unknown[0]!r}; they are {names}")
            return [*(columns or names)], values[:, [*map(int, columns or names)]]
    table = read_table(path, columns or (), columns, _MOST_ROWS)
    table.require(columns or ())
    if not columns and (
        unnamed := [n for n in table.names if n.startswith("Unnamed: ") and table.filled(n).any()]
    ):
        raise ValueError(
            f"{path.name} has a column with no name ({unnamed[0]}); if it is an index, drop it"
        )
    names = [*(columns or (n for n in table.names if table.filled(n).any()))]
    if not names or any(map(_is_number, names)):
        raise ValueError(f"{path.name} needs a row of names, and numbers under them")
    values = np.column_stack([table.numbers(name) for name in names])
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise ValueError(f"{table.where(row)} has no number in the column {names[column]!r}")
    return names, values


def _bare(path: Path, lines: list[str]) -> Floats:
    try:
        delimiter = "," if "," in lines[0] else None
        return np.loadtxt(lines, delimiter=delimiter, ndmin=2, quotechar='"')
    except ValueError as error:
        raise ValueError(
            f"{path.name} must be numbers with decimal points, between commas or spaces, or else "
            f"have a row of names: {error}"
        ) from None
