"""What has been asked, told and skipped, and the file that keeps it.

The file is a journal: a header, then one entry for each call, whose `kind` is "ask", "tell" or
"skip", with its `rows`. A tell has their `labels` and any `columns`. An ask ends in a number of
`checks`.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import torch

from bsfnum._files.journal import Entry, Journal
from bsfnum._files.storage import PathLike, interpreting, require_version
from bsfnum.core.loading import Pool
from bsfnum.core.running import own_randomness

FORMAT, FORMAT_VERSION = "bsfnum-labelling", 1
_RELOAD = "Labelling.load"


def fingerprint(pool: Pool) -> dict[str, Any]:
    total = hashlib.sha256()
    with own_randomness(0):  # a Dataset may draw as it reads
        for rows in torch.arange(len(pool), device="cpu").split(1 << 14):
            total.update(b"".join(pool.digests(rows)))
    return {"rows": len(pool), "sha256": total.hexdigest()}


@dataclass
class Record:
    """Each dict is in the order in which its rows first arrived."""

    header: Entry
    labels: dict[int, Any] = field(default_factory=dict)
    pending: dict[int, None] = field(default_factory=dict)
    skipped: dict[int, None] = field(default_factory=dict)
    columns: list[list[str]] = field(default_factory=list)  # of the labels, if they had several
    asked: int = 0
    checks: set[int] = field(default_factory=set)  # the rows that were asked at random
    journal: Journal | None = None

    def create(self, path: PathLike, pool: Pool) -> None:
        self.header |= {"format": FORMAT, "version": FORMAT_VERSION, "pool": fingerprint(pool)}
        self.journal = Journal.create(path, [self.header], _RELOAD)

    @classmethod
    def open(cls, path: PathLike) -> "Record":
        with interpreting(path, "a labelling file"):
            journal, (header, *entries) = Journal.open(path, _RELOAD)
            if header.get("format") != FORMAT:
                raise ValueError("it holds something else, such as a campaign")
            require_version(header, FORMAT_VERSION)
            record = cls(header, journal=journal)
            for entry in entries:
                record._apply(entry)
        return record

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"journal": None}  # a copy would be a second writer

    def commit(self, kind: str, rows: list[int], **more: Any) -> None:
        if rows:
            entry = {"kind": kind, "rows": rows, **more}
            if self.journal is not None:
                self.journal.append(entry)
            self._apply(entry)

    def _apply(self, entry: Entry) -> None:
        rows = entry["rows"]
        target = {"ask": self.pending, "tell": self.labels, "skip": self.skipped}[entry["kind"]]
        if target is self.pending:
            self.asked += len(rows)
            self.checks.update(rows[len(rows) - entry["checks"] :])
        self.columns = entry.get("columns", self.columns)
        for other in self.pending, self.labels, self.skipped:
            for row in rows if other is not target else ():
                other.pop(row, None)
        target.update(zip(rows, entry.get("labels", [None] * len(rows)), strict=True))

    @property
    def taken(self) -> list[int]:
        return [*self.labels, *self.pending, *self.skipped]
