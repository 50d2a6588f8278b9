"""Kernels beside threads, forks and Ctrl-C."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from bsfnum import BezierSpace
from bsfnum._kernels import disagreement, runtime
from bsfnum._kernels.farthest import scan
from bsfnum.active_learning import (
    committee_indices,
    farthest_indices,
    farthest_points,
    query_by_committee,
)
from bsfnum.sampling import sample
from tests.conftest import ROOT
from tests.inputs import random_committee

SPACE = BezierSpace.simplex(3, degree=4)


def picks(seed):
    pool, committee = sample(SPACE, 70_000, seed=int(seed)), random_committee(SPACE)
    return torch.cat(
        [
            farthest_points(pool, sample(SPACE, 500, seed=99), n=5).indices,
            query_by_committee(committee, pool, n=5).indices,
            committee_indices(committee.members(pool), 5),
        ]
    )


def test_picks_do_not_depend_on_torch_threads_which_stay_as_set(threads):
    results = []
    for count in 1, 3:
        threads(count)
        results.append(picks(0))
        assert torch.get_num_threads() == count
    assert torch.equal(*results)


def test_python_threads_may_call_at_once():
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(picks, range(8)))
    assert all(torch.equal(result, picks(seed)) for seed, result in enumerate(together))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_loader_workers_may_call_after_their_parent():
    expected = [picks(seed) for seed in range(3)]
    loader = torch.utils.data.DataLoader(
        np.arange(3),
        batch_size=None,
        collate_fn=picks,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=120,
    )
    assert torch.equal(torch.stack(list(loader)), torch.stack(expected))


@pytest.mark.parametrize("count", [1, 2])
def test_ctrl_c_ends_a_call_within_a_slice_for_each_thread(count, monkeypatch):
    started, ending = [], threading.Event()
    shutdown = ThreadPoolExecutor.shutdown
    monkeypatch.setattr(
        ThreadPoolExecutor, "shutdown", lambda *a, **k: ending.set() or shutdown(*a, **k)
    )

    def work(part):
        started.append(part)
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        ending.wait()  # a helper's slice lasts until the interrupted call waits for it

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            runtime.in_slices(work, 100_000, runtime.SLICE_WORK, count)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(started) <= count


def test_long_jobs_return_to_python_between_short_kernel_calls(monkeypatch):
    # Python answers Ctrl-C between kernel calls, so count the operations of the largest call.
    sizes, random = [], np.random.default_rng(0)

    def watch(module, name, operations):
        kernel = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a: sizes.append(operations(*a)) or kernel(*a))

    watch(scan, "advance", lambda forest, _, __, ___, rows, level: len(rows) * forest.blocks.size)
    watch(
        disagreement, "_bezier_scores", lambda _, rows, __, columns, *___: len(rows) * columns.size
    )
    space = BezierSpace.simplex(3, degree=20)
    for job in (
        lambda: farthest_indices(*random.random((2, 20_000, 30)), 200),
        lambda: query_by_committee(random_committee(space, 10, 5), sample(space, 20_000, seed=0)),
    ):
        sizes.clear()
        job()
        assert max(sizes) <= 5 * runtime.SLICE_WORK < sum(sizes) / 4


def test_an_edit_to_a_callee_in_another_file_is_not_served_from_the_cache(tmp_path):
    shutil.copytree(ROOT / "bsfnum" / "_kernels", tmp_path / "bsfnum" / "_kernels")
    program = (
        "import numpy as np; from bsfnum._kernels.farthest import direct;"
        "bounds = np.full(16, 99.0); direct._lower(np.ones((1, 16)), np.full((1, 1), 3.0), bounds);"
        "print(bounds[0])"
    )
    (tmp_path / "bsfnum" / "__init__.py").touch()
    simd, results = tmp_path / "bsfnum" / "_kernels" / "simd.py", []
    for _ in range(2):
        results.append(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))
        simd.write_text(simd.read_text().replace('"fsub"', '"fadd"'))
    assert [*map(float, results)] == [4, 16]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors all fuse")
def test_a_processor_without_fused_multiply_add_calls_no_library(tmp_path):
    program = """
        from bsfnum import BezierModel, BezierSpace
        from bsfnum._kernels import bernstein
        print(BezierModel(BezierSpace.simplex(1, degree=2), [0, 1, 2])([[0.75, 0.25]]).item())
        print("llvm.fma" in "".join(bernstein._predict.inspect_llvm().values()))
    """
    env = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], env=env)
    assert output.split() == [b"0.5", b"False"]
