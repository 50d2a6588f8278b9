"""Cells such as >500, which give a limit in place of a number."""

import re

# With the two spellings of "or equal to", and the full-width signs of East Asian keyboards.
_ABOVE = ">\u2265\u2267\uff1e"
_BELOW = "<\u2264\u2266\uff1c"
_SIGN = re.compile(rf"^\s*([{_ABOVE}{_BELOW}])=?")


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
    found = _SIGN.match(cell) if isinstance(cell, str) else None
    if found is None:
        return 0
    return 1 if found[1] in _ABOVE else -1


def without_sign(text: str) -> str:
    """Give the text after a leading <, >, <= or >=, if there is one."""
    return _SIGN.sub("", text).strip()
