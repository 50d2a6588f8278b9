"""A file's cells, before any of them is known to be a header."""

import csv
import io
import itertools
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

MAX_BYTES = 100_000_000
WORKBOOKS, TEXTS = (".xlsx", ".xlsm"), (".csv", ".tsv", ".txt")


class Percent(float):
    """A number shown as a percentage: 0.45 for 45%."""


class Uncalculated(str):
    """A formula whose value the file does not hold."""


class Grid(NamedTuple):
    """A worksheet, or a text file as one delimiter splits it.

    Attributes:
        rows: Gives the number and the cells of each row that holds anything. A blank is None.
    """

    name: str
    rows: Callable[[], Iterator[tuple[int, list[Any]]]]
    delimiter: str | None = None


def read_text(path: Path, cure: str) -> str:
    require_size(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not in the UTF-8 encoding; {cure}") from None


def require_size(path: Path) -> None:
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(f"{path.name} has {size / 1e6:,.0f} MB, above the limit of 100 MB")


@contextmanager
def grids_of(path: Path) -> Iterator[list[Grid]]:
    require_size(path)
    if path.suffix.lower() in TEXTS:
        text = read_text(path, "save it as 'CSV UTF-8', or as xlsx")
        yield [Grid(path.name, partial(_split, path, text, each), each) for each in ",;\t"]
    elif path.suffix.lower() in WORKBOOKS:
        with _worksheets(path) as grids:
            yield grids
    else:
        raise ValueError(
            f"{path.name} is not a sheet that can be read; save it as xlsx, csv or tsv"
        )


def _split(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[Any]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for number, cells in enumerate(reader, start=1):
            if any(row := [cell.strip() or None for cell in cells]):
                yield number, row
    except csv.Error as error:
        raise ValueError(
            f"{path.name} line {reader.line_num} has unbalanced quotes: {error}"
        ) from None


@contextmanager
def _workbook_errors(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of features it skips
            yield
    # Damaged bytes surface as many types, from zipfile, zlib, the XML parser and openpyxl.
    except Exception as error:
        raise ValueError(
            f"{path.name} is damaged, has a password, or is not an xlsx workbook: {error}"
        ) from error


@contextmanager
def _worksheets(path: Path) -> Iterator[list[Grid]]:
    import openpyxl

    data = io.BytesIO(path.read_bytes())
    with _workbook_errors(path), zipfile.ZipFile(data) as archive:
        size = sum(member.file_size for member in archive.infolist())
        # A program that cannot calculate asks for that on loading, and may store zeros meanwhile.
        stale = size <= MAX_BYTES and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    if size > MAX_BYTES:
        raise ValueError(f"{path.name} unpacks to {size / 1e6:,.0f} MB, above the limit of 100 MB")
    with _workbook_errors(path):
        typed, shown = (
            openpyxl.load_workbook(data, True, data_only=each) for each in (False, True)
        )

    def rows(name: str) -> Iterator[tuple[int, list[Any]]]:
        for book in typed, shown:
            book[name].reset_dimensions()  # which other programs often state wrongly
        pairs = enumerate(zip(typed[name].rows, shown[name].rows, strict=True), start=1)
        while True:
            with _workbook_errors(path):
                some = [
                    (k, [*map(partial(_cell, stale), *pair)])
                    for k, pair in itertools.islice(pairs, 64)
                ]
            if not some:
                return
            yield from ((k, row) for k, row in some if any(cell is not None for cell in row))

    with closing(typed), closing(shown):
        yield [Grid(each.title, partial(rows, each.title)) for each in typed.worksheets]


def _cell(stale: bool, typed: Any, shown: Any) -> Any:
    value = shown.value
    if typed.data_type == "f" and (
        value in (None, 0) if stale else value is None and shown.data_type == "n"
    ):
        return Uncalculated(getattr(typed.value, "text", typed.value))
    if isinstance(value, str):
        return value.strip() or None
    if type(value) in (int, float) and _scales(shown.number_format):
        return Percent(value)
    return value


def _scales(number_format: str) -> bool:
    """Tell whether a format multiplies by 100, which a quoted or escaped % does not."""
    return "%" in "".join(number_format.split('"')[::2]).replace("\\%", "")
