"""What the benchmarks share. Import it before NumPy: BLAS reads its thread count when it loads."""

import os
import threading
import time

import psutil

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


def extra_memory(call):
    """Give the answer, and the most megabytes by which resident memory rose during the call."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        answer = call()
    finally:
        done.set()
        watcher.join()
    return answer, (max(sizes) - sizes[0]) / 1e6
