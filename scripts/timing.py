"""What the benchmarks share. Import it before NumPy: BLAS reads its thread count when it loads."""

import os
import time

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"


def best_time(call, seconds):
    """Warm up, then give the answer and the best time of at least three calls."""
    answer, times = call(), []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return answer, min(times)
