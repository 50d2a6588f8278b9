"""Notice settings, results and statuses that were typed under a header of the user's own."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from bsfnum.campaign.intake.receipt import Line
from bsfnum.campaign.intake.results import as_word
from bsfnum.tables.table import Cell, Table, as_limit, fold

Notes = Mapping[str, Sequence[Cell]]


def _contains(longer: str, name: str) -> bool:
    """Tell whether a header holds a name as whole words, as "viscosity (cP)" does."""
    return bool(re.search(rf"(?<![^\W_]){re.escape(fold(name))}(?![^\W_])", fold(longer)))


def in_results(
    table: Table, blanks: Mapping[str, NDArray[np.bool_]], notes: Notes
) -> Iterator[Line]:
    """`blanks` marks, for each output, the rows that await it."""
    measured = any(table.filled(output).any() for output in blanks)
    for output, blank in blanks.items():
        for name, cells in notes.items():
            told = [cells[row] for row in np.flatnonzero(blank).tolist()]
            alike = _contains(name, output) or fold(name)[:4] == fold(output)[:4]
            if any(as_limit(cell) is not None for cell in told):
                text = f"column {name!r} has numbers where {output!r} has none"
                if _contains(name, output) and not table.filled(output).any():
                    raise ValueError(
                        f"in {table.title}, {text}; if they are its results, put them under "
                        f"{output!r}, in that output's units, and otherwise drop the column"
                    )
                if alike or output not in table or not measured:
                    yield Line("surprise", None, f"{text}; they were kept as notes")
            elif alike and any(as_word(cell) is not None for cell in told):
                text = f"column {name!r} has passes or fails where {output!r} has none"
                yield Line("surprise", None, f"{text}; they were kept as notes")


def in_settings(table: Table, settings: Sequence[str], notes: Notes) -> Iterator[Line]:
    """A setting that has no column stays as planned, which is wrong if it has been renamed."""
    missing = [name for name in settings if name not in table]
    for setting in missing:
        for name in notes:
            if _contains(name, setting) or _contains(setting, name):
                raise ValueError(
                    f"{table.title} has a column {name!r}, and none named {setting!r}; if that is "
                    "the setting, rename it, and otherwise add the setting's own column"
                )
    if notes and 0 < len(missing) < len(settings):
        text = f"there is no column for {missing}, so the plan stands; {list(notes)} are only notes"
        yield Line("surprise", None, text)


def in_statuses(
    table: Table, status: str, unmarked: NDArray[np.bool_], notes: Notes
) -> Iterator[Line]:
    for name, cells in notes.items():
        for row in np.flatnonzero(unmarked).tolist():
            if fold(cells[row]) in ("fail", "failed"):
                text = (
                    f"{table.where(row)} says {cells[row]!r} under {name!r}, which is only a note"
                )
                yield Line("surprise", None, f"{text}; to fail the run, say so under {status!r}")
