"""Find the table in a file."""

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bsfnum._files.storage import PathLike
from bsfnum.tables.censored import without_sign
from bsfnum.tables.grids import Grid, Uncalculated, grids_of
from bsfnum.tables.numerals import as_numbers
from bsfnum.tables.table import Table, as_number, fold, loosely, unescaped

_TITLE_ROWS = 50


class _Header(NamedTuple):
    known: int  # how many of its cells are names that the caller expects
    words: int  # how many are not numbers
    row: int
    cells: list[Any]
    grid: Grid


def read_table(
    path: PathLike,
    known: Sequence[str],
    numeric: Collection[str] | None,
    most: int,
    *,
    texts: Collection[str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    censored: bool = False,
) -> Table:
    """Read the rows under the first row that has the most known names, or else the most words.

    Args:
        numeric: The columns in which text may spell numbers. None is all but `texts`.
        most: The limit on rows.
        sheet: The worksheet, if several have a header.
        decimal: "." or ",", if the file does not show which is its decimal mark.
        censored: Whether those columns may hold limits, such as >500.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    with grids_of(path := Path(path)) as grids:
        header = _header(path, grids, known, sheet)
        below = (each for each in header.grid.rows() if each[0] > header.row)
        rows = [each for each in itertools.islice(below, most + 1) if each[1] != header.cells]
    if len(rows) > most:
        raise ValueError(f"{path.name} has over {most:,} rows, which is the limit")
    width = max([len(header.cells), *(len(cells) for _, cells in rows)])
    names = tuple(
        f"Unnamed: {k}" if cell is None else unescaped(str(cell))
        for k, cell in itertools.zip_longest(range(width), header.cells)
    )
    table = Table(names, (), [number for number, _ in rows], path.name).spelt_as(known)
    wanted = [n for n in table.names if (n not in texts if numeric is None else n in numeric)]
    if header.grid.delimiter:
        _require_aligned(table, [cells for _, cells in rows], header, wanted)
    padded = (cells + [None] * (width - len(cells)) for _, cells in rows)
    columns = [list(each) for each in zip(*padded, strict=True)] or [[] for _ in names]
    for name, cells in zip(table.names, columns, strict=True):
        if Uncalculated in map(type, cells) and (name in wanted or name in known):
            row = [*map(type, cells)].index(Uncalculated)
            raise ValueError(
                f"{table.where(row)} has the formula {cells[row]} in column {name!r}, and the file "
                "does not hold its value; open it in a spreadsheet program, and save it"
            )
    chosen = {name: columns[table.names.index(name)] for name in wanted}
    usual = "." if header.grid.delimiter == "," else None
    numbers = as_numbers(chosen, decimal, usual, table.where, censored)
    arrays = [
        np.array(
            numbers.pop(name, None) or [unescaped(c) if isinstance(c, str) else c for c in cells],
            object,
        )
        for name, cells in zip(table.names, columns, strict=True)
    ]
    return replace(table, columns=tuple(arrays))


def _header(path: Path, grids: list[Grid], known: Sequence[str], sheet: str | None) -> _Header:
    is_text, names = grids[0].delimiter is not None, set(map(loosely, known))
    if sheet is not None and not is_text:
        titles = [grid.name for grid in grids]
        if not (grids := [grid for grid in grids if fold(grid.name) == fold(sheet)]):
            raise ValueError(f"{path.name} has no worksheet {sheet!r}; it has {titles}")
    found, faults = [], []
    for grid in grids:
        tops = []
        try:
            for number, cells in itertools.islice(grid.rows(), _TITLE_ROWS):
                texts = {loosely(cell) for cell in cells if isinstance(cell, str)}
                words = sum(as_number(text.replace(",", "")) is None for text in texts)
                tops.append(_Header(len(texts & names), words, number, cells, grid))
        except ValueError as fault:  # another delimiter may make sense of the quotes
            faults.append(fault)
        if tops:
            found.append(max(tops, key=lambda each: each.known if known else each.words))
    if faults and not (is_text and any(each.known or not known for each in found)):
        raise faults[0]
    if not found:
        raise ValueError(f"{path.name} is empty")
    best = max(found, key=lambda each: (each.known, each.words, -each.row))
    if known and not best.known:
        raise ValueError(
            f"{path.name} has no header row with any of {list(known)!r:.300}; its first row is "
            f"{best.cells!r:.200}"
        )
    rivals = [each.grid.name for each in found if each.known >= min(2, best.known)]
    if len(rivals) > 1 and not is_text:
        raise ValueError(
            f"{path.name} has tables in the worksheets {rivals}; name one with sheet= (--sheet)"
        )
    return best


def _require_aligned(
    table: Table, rows: list[list[Any]], header: _Header, numeric: list[str]
) -> None:
    """Refuse a row that has more cells than the header, unless those are plainly just blanks."""
    width, comma = len(header.cells), header.grid.delimiter == ","
    columns = [k for k, name in enumerate(table.names[:width]) if name in numeric]
    # Separators after a row's end do no harm, unless its last number might be two halves of one.
    for row, cells in enumerate(rows):
        if len(cells) > width:
            filled = [k for k in columns if cells[k] is not None]
            pairs = (f"{without_sign(cells[k])},{cells[k + 1]}" for k in filled[-3:] if comma)
            if any(cells[width:]) or any(re.fullmatch(r"[+-]?\d+,\d+", each) for each in pairs):
                raise ValueError(
                    f"{table.where(row)} has {len(cells)} cells under a header of {width}: it ends "
                    "in a separator, or has one inside a number or a note that is not in quotes. "
                    "Correct that row, or save the sheet as xlsx"
                )
