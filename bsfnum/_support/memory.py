"""How much memory this process may still take, and the refusal of jobs that need more."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By version of cgroups: the limit, the usage, and the part of it that the kernel can reclaim.
_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def _room_in_groups() -> Iterator[int]:
    """Give what each enclosing cgroup has left. Containers and Slurm set their limits there."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        for controller in _FILES.keys() & controllers.split(","):
            limit, usage, cache = _FILES[controller]
            for group in (own := Path(name.lstrip("/")), *own.parents):
                folder = _GROUPS / controller / group
                with suppress(OSError, ValueError):  # it is out of sight, or its limit is "max"
                    room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield max(0, room + int(counts.get(cache, 0)))


def free_memory() -> int:
    """Give the bytes that can still be allocated."""
    return min([int(psutil.virtual_memory().available), *_room_in_groups()])


def require_memory(floats: int, job: str, cure: str) -> None:
    """Refuse a job whose float64 values cannot fit in the memory that is free."""
    if floats > 1 << 24 and floats * 8 > (free := free_memory()):
        need = f"about {floats / 2**27:,.1f}" if floats < 1 << 60 else "billions of"
        raise ValueError(
            f"{job} needs {need} GiB of memory, and {free / 2**30:.1f} GiB is free; {cure}"
        )
