"""A campaign's file: an SQLite database of JSON entries, to which writers only append."""

import json
import sqlite3
import uuid
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bsfnum._storage import PathLike, require_version

FORMAT_VERSION = 1
Entry = dict[str, Any]


@contextmanager
def _transaction(path: Path, kind: str) -> Iterator[sqlite3.Connection]:
    path.stat()
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=60)) as database:
        database.execute("PRAGMA synchronous = EXTRA")
        with database:
            database.execute(f"BEGIN {kind}")
            yield database


def _pack(entry: Entry) -> bytes:
    """Compress an entry, which also gives it a checksum."""
    return zlib.compress(json.dumps(entry, allow_nan=False).encode(), level=1)


@dataclass
class Journal:
    """An open file, and the revision of it that this writer has seen.

    The token is new at each write, so a file that was replaced is not taken for the same one.
    """

    path: Path
    revision: int
    token: str

    @classmethod
    def create(cls, path: PathLike, header: Entry) -> "Journal":
        journal = cls(Path(path).resolve(), 0, uuid.uuid4().hex)
        if not journal.path.parent.is_dir():
            raise FileNotFoundError(f"the folder {journal.path.parent} does not exist")
        packed = _pack(header | {"version": FORMAT_VERSION})
        try:
            journal.path.touch(exist_ok=False)
        except FileExistsError:
            raise FileExistsError(
                f"{path} exists, and a new campaign never overwrites a file; continue it with "
                "Campaign.load(path), or choose another path"
            ) from None
        try:
            with _transaction(journal.path, "IMMEDIATE") as database:
                database.execute("CREATE TABLE head (revision INTEGER, token TEXT)")
                database.execute("CREATE TABLE entries (revision INTEGER PRIMARY KEY, json BLOB)")
                database.execute("INSERT INTO head VALUES (0, ?)", [journal.token])
                database.execute("INSERT INTO entries VALUES (0, ?)", [packed])
        except BaseException:
            journal.path.unlink()
            raise
        return journal

    @classmethod
    def open(cls, path: PathLike) -> tuple["Journal", list[Entry]]:
        """Give the journal and its entries, the header first."""
        with _transaction(target := Path(path).resolve(), "DEFERRED") as database:
            [(revision, token)] = database.execute("SELECT revision, token FROM head")
            rows = database.execute("SELECT revision, json FROM entries ORDER BY 1").fetchall()
        entries = [json.loads(zlib.decompress(packed)) for _, packed in rows]
        require_version(entries[0], FORMAT_VERSION)
        if len(rows) != revision + 1 or any(row[0] != k for k, row in enumerate(rows)):
            raise ValueError(
                f"it should have revisions 0 to {revision}, and has {len(rows)} others"
            )
        return cls(target, revision, token), entries

    def append(self, entry: Entry) -> None:
        """Put an entry on disk, unless another writer has changed the file."""
        revision, token = self.revision + 1, uuid.uuid4().hex
        try:
            with _transaction(self.path, "IMMEDIATE") as database:
                moved = database.execute(
                    "UPDATE head SET revision = ?, token = ? WHERE token = ?",
                    [revision, token, self.token],
                )
                if not moved.rowcount:
                    raise RuntimeError(
                        f"{self.path} has changed since this campaign saw revision {self.revision} "
                        "of it, so nothing was written; call Campaign.load(path), and repeat this"
                    )
                database.execute("INSERT INTO entries VALUES (?, ?)", [revision, _pack(entry)])
        except sqlite3.Error as error:
            raise RuntimeError(f"nothing was written to {self.path}: {error}") from error
        self.revision, self.token = revision, token
