"""An append-only file of events: an SQLite database of JSON entries, the first a header."""

import itertools
import json
import sqlite3
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from bsfnum._files.storage import PathLike, creating

Entry = dict[str, Any]
PATIENCE = 10  # seconds to wait for another program's lock


def file_uri(path: PurePath) -> str:
    """Give a URI with no host, which SQLite refuses: that of a Windows share goes in the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


@contextmanager
def _transaction(path: Path, kind: str) -> Iterator[sqlite3.Connection]:
    path.stat()
    uri = f"{file_uri(path)}?mode=rw"
    with closing(sqlite3.connect(uri, uri=True, timeout=PATIENCE)) as database:
        database.execute("PRAGMA fullfsync = ON")  # on macOS, fsync stops at the drive's cache
        database.execute("PRAGMA synchronous = EXTRA")
        with database:
            database.execute(f"BEGIN {kind}")
            yield database


def _is_locked(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))


def _cause(error: sqlite3.Error) -> str:
    return (
        "it is locked by another program; close that, and try again"
        if _is_locked(error)
        else str(error)
    )


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise RuntimeError(f"nothing was written to {path}: {_cause(error)}") from error


def _insert(database: sqlite3.Connection, entries: Sequence[Entry], first: int) -> None:
    """Compress each entry, which also gives it a checksum."""
    packed = (zlib.compress(json.dumps(e, allow_nan=False).encode(), level=1) for e in entries)
    database.executemany("INSERT INTO entries VALUES (?, ?)", enumerate(packed, first))


def _free_table(database: sqlite3.Connection) -> str:
    """Name a table for the entries of an old format, beside those of any still older."""
    taken = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    later = (f"former_entries_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain(["former_entries"], later) if name not in taken)


_ENTRIES = "CREATE TABLE entries (revision INTEGER PRIMARY KEY, json BLOB)"


@dataclass
class Journal:
    """An open file, and the revision of it that this writer has seen.

    Attributes:
        token: New at each write, so that a file that was replaced is not taken for the same one.
        reload: What a writer that has fallen behind should call.
        migrated: The entries of an old file in today's format. The next write puts them in place.
    """

    path: Path
    revision: int
    token: str
    reload: str
    migrated: Sequence[Entry] = ()

    @classmethod
    def create(cls, path: PathLike, entries: Sequence[Entry], reload: str) -> "Journal":
        """Make a file that appears whole or not at all. Only an empty one is overwritten."""
        journal = cls(Path(path).resolve(), len(entries) - 1, uuid.uuid4().hex, reload)
        try:
            with _writing(journal.path), creating(journal.path) as temporary:
                with _transaction(temporary, "IMMEDIATE") as database:
                    database.execute("CREATE TABLE head (revision INTEGER, token TEXT)")
                    database.execute(
                        "INSERT INTO head VALUES (?, ?)", [journal.revision, journal.token]
                    )
                    database.execute(_ENTRIES)
                    _insert(database, entries, 0)
                # SQLite would roll the new file back with what a killed writer left of an old one.
                if not journal.path.exists() or not journal.path.stat().st_size:
                    Path(f"{journal.path}-journal").unlink(missing_ok=True)
        except FileExistsError:
            raise FileExistsError(
                f"{path} exists, and is never overwritten; continue it with {reload}, or choose "
                "another path"
            ) from None
        return journal

    @classmethod
    def open(cls, path: PathLike, reload: str) -> tuple["Journal", list[Entry]]:
        """Give the journal and its entries. A lock raises `BlockingIOError`."""
        try:
            with _transaction(target := Path(path).resolve(), "DEFERRED") as database:
                [(revision, token)] = database.execute("SELECT revision, token FROM head")
                rows = database.execute("SELECT revision, json FROM entries ORDER BY 1").fetchall()
        except sqlite3.Error as error:
            if _is_locked(error):
                raise BlockingIOError(_cause(error)) from error
            raise
        if len(rows) != revision + 1 or any(row[0] != k for k, row in enumerate(rows)):
            raise ValueError(
                f"it should have revisions 0 to {revision}, and has {len(rows)} others"
            )
        entries = [json.loads(zlib.decompress(packed)) for _, packed in rows]
        return cls(target, revision, token, reload), entries

    def append(self, entry: Entry) -> None:
        """Put an entry on disk, unless another writer has changed the file."""
        first = 0 if self.migrated else self.revision + 1
        revision, token = first + len(self.migrated), uuid.uuid4().hex
        with _writing(self.path), _transaction(self.path, "IMMEDIATE") as database:
            moved = database.execute(
                "UPDATE head SET revision = ?, token = ? WHERE token = ?",
                [revision, token, self.token],
            )
            if not moved.rowcount:
                raise RuntimeError(
                    f"{self.path} has changed since revision {self.revision} of it was read, so "
                    f"nothing was written; call {self.reload}, and repeat this"
                )
            if self.migrated:
                database.execute(f"ALTER TABLE entries RENAME TO {_free_table(database)}")
                database.execute(_ENTRIES)
            _insert(database, [*self.migrated, entry], first)
        self.revision, self.token, self.migrated = revision, token, ()
