import os
import subprocess
import sys
import tempfile

PROGRAM = """
import time
from bsfnum import *
from bsfnum.active_learning import *
space, rows = BezierSpace.simplex(1, degree=1), [[1, 0], [0, 1]]
committee = Ensemble(BezierModel(space, [0, k]) for k in (1, 2))
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
CALLS = {
    "fit": "fit(space, Samples(rows, [0, 1]))",
    "fit_smooth": "fit_smooth(Samples(rows, [0, 1]))",
    "query_by_committee": "query_by_committee(committee, rows)",
    "farthest_points": "farthest_points(rows, rows)",
}


class FirstCall:
    """The first call in a new process, with the compile cache empty or filled."""

    params = (list(CALLS), ["empty", "filled"])
    param_names = ("call", "cache")
    timeout = 300

    def track_seconds(self, call, cache):
        command = [sys.executable, "-c", PROGRAM.format(CALLS[call])]
        with tempfile.TemporaryDirectory() as folder:
            for _ in range(1 if cache == "empty" else 2):
                output = subprocess.check_output(
                    command, env=os.environ | {"NUMBA_CACHE_DIR": folder}
                )
        return float(output)

    track_seconds.unit = "seconds"
