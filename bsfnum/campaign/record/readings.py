"""One result as it was told: a number, a limit such as >500, or a pass or a fail."""

from collections.abc import Sequence
from typing import NamedTuple

from bsfnum.tables.table import agree, censored_text, shown

Results = tuple[float | None, ...]  # one for each output, or empty if there are none
Marks = tuple[str, ...]  # one for each output, or empty if all its results are plain numbers

SIDES = {">": 1, "<": -1}
BOOLEANS = "true/false"
WORDS = ("pass/fail", "passed/failed", "yes/no", BOOLEANS)  # each for 1, and then for 0


class Reading(NamedTuple):
    """A result.

    Attributes:
        value: The number, the limit, or 1 for a pass and 0 for a fail.
        mark: One of `SIDES` for a limit, one of `WORDS` for a pass or a fail, and otherwise "".
    """

    value: float
    mark: str = ""

    @classmethod
    def of_word(cls, word: str) -> "Reading | None":
        """Read a lower-case word, if it is one for a pass or a fail."""
        for pair in WORDS:
            for each in cls(1.0, pair), cls(0.0, pair):
                if each.written == word:
                    return each
        return None

    @property
    def censoring(self) -> int:
        return SIDES.get(self.mark, 0)

    @property
    def is_word(self) -> bool:
        return self.mark in WORDS

    @property
    def is_binary(self) -> bool:
        """Whether it could be a pass or a fail, as a plain 0 or 1 could."""
        return not self.censoring and self.value in (0, 1)

    @property
    def written(self) -> str | float:
        """The result as a person would write it."""
        if self.censoring:
            return censored_text(self.mark, self.value)
        if self.is_word:
            passed, failed = self.mark.split("/")
            return passed if self.value else failed
        return self.value

    @property
    def cell(self) -> str | float | bool:
        """The result for a table, which gives this reading again when it is told."""
        return bool(self.value) if self.mark == BOOLEANS else self.written

    def agrees_with(self, other: "Reading") -> bool:
        return self.censoring == other.censoring and bool(agree(self.value, other.value))

    def completes(self, earlier: "Reading") -> bool:
        """Tell whether it keeps an earlier limit and says more, as 730 and >800 do for >500."""
        side = earlier.censoring
        if side == 0 or self.censoring == -side or self.agrees_with(earlier):
            return False
        return side * (self.value - earlier.value) >= 0

    def __str__(self) -> str:
        return str(self.cell) if self.mark else shown(self.value)


Readings = Sequence[Reading | None]  # one for each output, or empty if there are none


def joined(results: Results, marks: Marks) -> Readings:
    marks = marks or ("",) * len(results)
    pairs = zip(results, marks, strict=False)
    return [None if value is None else Reading(value, mark) for value, mark in pairs]


def split(readings: Readings) -> tuple[Results, Marks]:
    results = tuple(None if each is None else each.value for each in readings)
    marks = tuple("" if each is None else each.mark for each in readings)
    return unless_blank(results), marks if any(marks) else ()


def unless_blank(values: Sequence[float | None]) -> Results:
    return tuple(values) if any(each is not None for each in values) else ()
