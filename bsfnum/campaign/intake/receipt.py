"""What a call did to the record."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from bsfnum._support.warnings import warn_caller
from bsfnum.tables.table import as_html

Kind = Literal["added", "named", "skipped", "changed", "ignored", "surprise"]
_MOST_LINES = 20


class SurpriseWarning(UserWarning):
    """Something that was recorded, or left out, deserves a second look."""


class Line(NamedTuple):
    """One thing that happened, to a run or else to a row or column of the table."""

    kind: Kind
    point_id: int | None
    text: str

    def __str__(self) -> str:
        return self.text if self.point_id is None else f"run {self.point_id}: {self.text}"


@dataclass(frozen=True, repr=False)
class Receipt:
    """What was added, skipped, changed or ignored, and what was surprising. Print it.

    Attributes:
        lines: The `kind`, `point_id` and `text` of each. An added run's text is "new", "partial",
            "completed", "replicate", "failed" or "excluded".
    """

    lines: tuple[Line, ...] = ()

    def _ids(self, kind: Kind) -> list[int]:
        ids = (line.point_id for line in self.lines if line.kind == kind)
        return [id for id in dict.fromkeys(ids) if id is not None]

    def _texts(self, *kinds: Kind) -> list[str]:
        return [str(line) for kind in kinds for line in self.lines if line.kind == kind]

    @property
    def added(self) -> list[int]:
        """The IDs of the runs that gained results, or failed."""
        return self._ids("added")

    @property
    def skipped(self) -> list[int]:
        """The IDs of the runs whose rows held nothing new."""
        return self._ids("skipped")

    @property
    def changed(self) -> list[int]:
        """The IDs of the runs in which a setting, result, note or status was replaced."""
        return self._ids("changed")

    @property
    def ignored(self) -> list[str]:
        """The rows and columns that the model does not use, and why."""
        return self._texts("ignored")

    @property
    def surprises(self) -> list[str]:
        """What deserves a second look. A call that has any gives a `SurpriseWarning`."""
        return self._texts("surprise")

    def _repr_html_(self) -> str:
        import pandas

        frame = pandas.DataFrame(self.lines, columns=Line._fields).astype({"point_id": "Int64"})
        return as_html(repr(self).split("\n")[0], frame)

    def warn(self) -> "Receipt":
        if self.surprises:
            warn_caller("\n".join(_first(self.surprises)), SurpriseWarning)
        return self

    def __repr__(self) -> str:
        counts = Counter(line.text for line in self.lines if line.kind == "added")
        counts.update(changed=len(self.changed))
        counts.update({"already recorded": sum(line.text == "recorded" for line in self.lines)})
        counts.update({"still pending": sum(line.text == "pending" for line in self.lines)})
        summary = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        details = _first(self._texts("surprise", "changed", "ignored", "named"))
        return "\n".join([summary, *details] if summary else details) or "nothing new"


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    if more <= 0:
        return lines
    return [*lines[:_MOST_LINES], f"and {more} more, which are in receipt.lines"]
