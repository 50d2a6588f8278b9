"""Kernels beside threads, forks and Ctrl-C."""

import os
import platform
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from bsfnum import BezierSpace
from bsfnum.active_learning import committee_indices, farthest_points, query_by_committee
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


def test_ctrl_c_is_answered_within_a_second():
    # Each job would run for many seconds. Processor time is counted, so load cannot fail this.
    program = """
        import os, signal, threading, time
        import numpy as np, torch
        from bsfnum import BezierModel, BezierSpace, Ensemble
        from bsfnum.active_learning import farthest_indices, query_by_committee
        from bsfnum.sampling import sample

        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng, space = np.random.default_rng(0), BezierSpace.simplex(3, degree=30)
        wide, pool = rng.random((100_000, 64)), sample(space, 1_000_000, seed=0)
        models = [BezierModel(space, rng.random((space.n_controls, 10))) for _ in range(20)]
        jobs = [
            lambda k: farthest_indices(wide[:k], wide[:k] + 1e-3 * wide[:k][::-1], min(k, 50_000)),
            lambda k: farthest_indices(pool.parameters[:k], None, k),
            lambda k: query_by_committee(Ensemble(models), pool.parameters[: 10 * k], 1),
        ]

        def interrupt():
            sent.append(time.process_time())
            os.kill(os.getpid(), signal.SIGINT)

        jobs[1](10_000)  # compiles the bucket kernels; Numba's compiler may swallow an interrupt
        for threads in 1, 2:
            torch.set_num_threads(threads)
            for job in jobs:
                job(100)
                sent = []
                threading.Timer(0.3, interrupt).start()
                try:
                    job(300_000)
                except KeyboardInterrupt:
                    print((time.process_time() - sent[0]) / threads)
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    delays = [float(delay) for delay in output.split()]
    assert len(delays) == 6
    assert max(delays) < 1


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
