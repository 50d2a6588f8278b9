"""Archives of JSON and `.npy` members, written atomically and read without unpickling."""

import io
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from bsfnum._support.memory import free_memory

PathLike = str | os.PathLike[str]


@contextmanager
def _beside(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """Give the full path, and a name in the same folder that is removed afterwards."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    temporary = target.with_name(f".bsfnum-{uuid.uuid4().hex}.tmp")
    try:
        yield target, temporary
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Give a file that takes the place of `path` only once it is whole and on disk."""
    with _beside(path) as (target, temporary):
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)


def _require_free(path: PathLike, target: Path) -> None:
    if target.exists() and (target.is_dir() or target.stat().st_size):
        raise FileExistsError(f"{path} exists, and is never overwritten; choose another name")


@contextmanager
def creating(path: PathLike) -> Iterator[Path]:
    """Give an empty file that becomes `path` once it is whole, unless `path` holds something."""
    with _beside(path) as (target, temporary):
        _require_free(path, target)
        temporary.touch(exist_ok=False)
        yield temporary
        try:
            os.link(temporary, target)  # unlike a rename, it cannot overwrite a rival's file
        except OSError:  # the name is taken, or this drive has no links
            _require_free(path, target)
            temporary.replace(target)


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_archive(path: PathLike, members: Mapping[str, Any]) -> None:
    """Write members whose names end in `.json` or `.npy`."""
    with replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                if name.endswith(".npy"):
                    np.save(member, value, allow_pickle=False)
                else:
                    member.write(json.dumps(value, allow_nan=False).encode())


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[IO[bytes]]:
    """Give an open file. Any failure to read or interpret it raises RuntimeError."""
    with Path(path).open("rb") as file, interpreting(path, kind):
        yield file


@contextmanager
def interpreting(path: PathLike, kind: str) -> Iterator[None]:
    """Turn any failure to make sense of an existing file into a RuntimeError."""
    Path(path).stat()
    try:
        yield
    except BlockingIOError as error:
        raise RuntimeError(f"{path} cannot be read: {error}") from error
    # Damaged bytes surface as many types, from zipfile, zlib, json, SQLite, NumPy and torch.
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise RuntimeError(f"{path} is damaged, or is not {kind}: {cause}") from error


def require_version(stored: Mapping[str, Any], version: int) -> None:
    if stored["version"] != version:
        raise ValueError(f"it has format version {stored['version']}; upgrade bsfnum")


def read_archive(file: IO[bytes]) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        wanted = [m for m in archive.infolist() if m.filename.endswith((".json", ".npy"))]
        if 2 * sum(member.file_size for member in wanted) > free_memory():
            raise ValueError("it would not fit in memory")
        return {
            member.filename: _decode(member.filename, archive.read(member)) for member in wanted
        }


def _decode(name: str, data: bytes) -> Any:
    if name.endswith(".npy"):
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    return json.loads(data)
