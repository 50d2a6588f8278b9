"""Track, from commit to commit, the calls that `scripts/comparisons speed` times beside rivals."""

import itertools
import sys
import tracemalloc
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[2] / "scripts" / "comparisons"))
from cases import CASES


def _cases(times_itself):
    return {case.name: case for case in CASES if case.times_itself == times_itself}


class Calls:
    params = (list(_cases(times_itself=False)),)
    param_names = ("work",)
    timeout = 300

    def setup(self, work):
        torch.manual_seed(0)
        self.call = _cases(times_itself=False)[work].ours(0)
        self.call()

    def time_call(self, work):
        self.call()

    def track_extra_memory(self, work):
        """Add the peaks of NumPy and of torch. Unlike peak RSS, this leaves out the imports."""
        tracemalloc.start()
        self.call()
        arrays = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        with torch.profiler.profile(profile_memory=True) as profile:
            self.call()
        events = profile.profiler.kineto_results.events()
        changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
        return arrays + max(itertools.accumulate((size for _, size in changes), initial=0))

    track_extra_memory.unit = "bytes"


class FirstCalls:
    params = (list(_cases(times_itself=True)),)
    param_names = ("work",)
    timeout = 300

    def track_seconds(self, work):
        return _cases(times_itself=True)[work].ours(0)()

    track_seconds.unit = "seconds"
