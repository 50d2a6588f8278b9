"""Limits that a container or a batch job sets."""

import pytest

from bsfnum import BezierSpace
from bsfnum._support import memory
from bsfnum.sampling import sample

MIB = 1 << 20
VERSIONS = {
    "0::/slurm/job/step": ("", "memory.max", "memory.current", "inactive_file"),
    "4:memory:/slurm/job/step": (
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


@pytest.mark.parametrize("line", VERSIONS)
@pytest.mark.parametrize("limited", ["slurm/job", ""])  # a container sees only its own group
def test_a_job_past_its_group_s_limit_is_refused(line, limited, tmp_path, monkeypatch):
    controller, limit, usage, cache = VERSIONS[line]
    for group, most in ("slurm/job/step", "max"), (limited, 500 * MIB):
        (folder := tmp_path / controller / group).mkdir(parents=True, exist_ok=True)
        (folder / limit).write_text(f"{most}\n")
        (folder / usage).write_text(f"{400 * MIB}\n")
        (folder / "memory.stat").write_text(f"anon 5\n{cache} {100 * MIB}\n")
    (tmp_path / "membership").write_text(f"3:cpu,cpuacct:/\n{line}\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    assert memory.free_memory() == 200 * MIB
    with pytest.raises(ValueError, match=r"0\.2 GiB is free"):
        sample(BezierSpace.simplex(3, degree=1), 10**7)
