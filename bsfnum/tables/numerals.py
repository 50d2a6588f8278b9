"""Numbers that a file spells as text, read only where one decimal mark fits."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from bsfnum.tables.censored import Censored, side_of, without_sign
from bsfnum.tables.grids import Percent

MISSING = frozenset(["na", "n/a", "#n/a", "nan", "null", "-", "\N{EN DASH}", "\N{EM DASH}"])
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<group>[{other}{_SPACES}])\d{{3}}(?:(?P=group)\d{{3}})*"
    number = rf"[+-]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    return re.compile(rf"(?P<number>{number})\s?(?P<percent>%?)", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _read(text: str, mark: str) -> float | None:
    if not (found := _PATTERNS[mark].fullmatch(text.replace("\N{MINUS SIGN}", "-"))):
        return None
    number = float(found["number"].replace(found["group"] or "_", "").replace(mark, "."))
    return Percent(number / 100) if found["percent"] else number


def _readings(text: str, censored: bool) -> dict[str, float]:
    text = without_sign(text) if censored else text
    return {mark: each for mark in _PATTERNS if (each := _read(text, mark)) is not None}


def _typed(text: str, number: float) -> float | Censored:
    return Censored.of(text, number) if side_of(text) else number


def as_numbers(
    columns: Mapping[str, list[Any]],
    decimal: str | None,
    usual: str | None,
    where: Callable[[int], str],
    censored: bool = False,
) -> dict[str, list[Any]]:
    """Turn the text that spells numbers into them, and leave other text for the caller to refuse.

    A cell such as 1.250 takes the mark that the rest of its column shows, or else of the file.

    Args:
        decimal: The mark, if the user has named it.
        usual: The mark to take for a cell that holds it, if nothing shows another.
        censored: Whether to read the limit of a cell such as >500 too.
    """
    readings = {
        name: {cell: _readings(cell, censored) for cell in set(cells) if type(cell) is str}
        for name, cells in columns.items()
    }
    shown = {
        name: {mark for found in own.values() if len(found) == 1 for mark in found}
        for name, own in readings.items()
    }
    everywhere, converted = set().union(*shown.values()), {}
    for name, cells in columns.items():
        values: dict[Any, Any] = {}
        for text, found in readings[name].items():
            marks = {decimal} if decimal else shown[name] or everywhere or {usual} & set(text)
            if len(set(found.values())) == 1 and (not decimal or decimal in found):
                values[text] = _typed(text, next(iter(found.values())))
            elif len(found) > 1 and len(marks) == 1:
                values[text] = _typed(text, found[marks.copy().pop() or "."])
            elif len(found) > 1:
                raise ValueError(
                    f"{where(cells.index(text))} has {text!r} in column {name!r}, which is "
                    f"ambiguous: {found['.']:.12g} or {found[',']:.12g}, if it has a thousands "
                    "separator. Name the decimal mark with decimal= (--decimal), or retype it"
                )
            elif text.casefold() in MISSING:
                values[text] = None
        converted[name] = [values.get(cell, cell) if type(cell) is str else cell for cell in cells]
    return converted
