"""Cells such as >500, which give a limit in place of a number."""

import re

SIGN = r"(?:[<>]=?|[\u2264\u2265])\s*"
_ABOVE = (">", "\N{GREATER-THAN OR EQUAL TO}")


class Censored(str):
    """Such text, once its decimal mark is settled. As a note or an option it is still its text."""

    limit: float

    @classmethod
    def of(cls, text: str, limit: float) -> "Censored":
        cell = cls(text)
        cell.limit = limit
        return cell


def side_of(cell: object) -> int:
    """Give 1 for text that says "above", -1 for "below", and 0 for any other cell."""
    if not isinstance(cell, str) or not re.match(SIGN, cell.lstrip()):
        return 0
    return 1 if cell.lstrip().startswith(_ABOVE) else -1


def without_sign(text: str) -> str:
    """Give the text after a leading <, >, <= or >=, if there is one."""
    return re.sub(f"^{SIGN}", "", text.strip())
