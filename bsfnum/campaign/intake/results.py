"""Read a column of results, or of their standard errors."""

import numpy as np

from bsfnum.campaign.record.readings import BOOLEANS, Reading
from bsfnum.tables.censored import side_of
from bsfnum.tables.table import Table, as_limit, fold, shown

_SIGNS = {1: ">", -1: "<", 0: ""}
# These may be results, or may say that the run gave none.
FAIL = Reading(0.0, "pass/fail")
FAILED = Reading(0.0, "passed/failed")


def not_a_result(status: str) -> str:
    """Advise on text in place of a result. `status` is the name of that column."""
    return (
        "if the run gave no result, record it with fail, or write 'failed' in a column named "
        f"{status!r}, which keeps this text as the reason. If its other results stand, type a "
        "number or move the text to a column of notes"
    )


def as_word(cell: object) -> Reading | None:
    """Give a cell's pass or fail, if it is a boolean or a word for one."""
    if isinstance(cell, bool | np.bool_):
        return Reading(float(cell), BOOLEANS)
    return Reading.of_word(fold(cell)) if isinstance(cell, str) else None


def is_result(cell: object) -> bool:
    return as_limit(cell) is not None or as_word(cell) is not None


def readings_in(table: Table, name: str, advice: str) -> list[Reading | None]:
    """Read numbers, limits, passes and fails. `advice` is for any other text."""
    cells = table.cells(name)
    words = [as_word(cell) for cell in cells]
    rest = [cell if word is None else None for cell, word in zip(cells, words, strict=True)]
    values = table.with_only(name, rest).numbers(name, advice, censored=True)
    return [
        word if np.isnan(value) else Reading(value, _SIGNS[side_of(cell)])
        for cell, word, value in zip(cells, words, values.tolist(), strict=True)
    ]


def errors_in(table: Table, name: str) -> list[float | None]:
    advice = "a standard error is a number of at least 0, or blank"
    values = table.numbers(name, advice).tolist()
    for row, cell in enumerate(table.cells(name)):
        if values[row] < 0 or isinstance(cell, bool | np.bool_):
            raise ValueError(f"{table.where(row)} has {shown(cell)} in column {name!r}; {advice}")
    return [None if np.isnan(value) else value for value in values]
