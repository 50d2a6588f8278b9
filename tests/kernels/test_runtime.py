"""Kernels beside threads, forks and Ctrl-C."""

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
