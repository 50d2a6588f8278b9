"""How every comparison measures time and memory."""

import threading
import time

import psutil


def best_time(call, seconds):
    """Warm up, then give the answer and the best time of three or more calls, or one slow one."""
    answer, times, total = call(), [], 0
    while total < seconds or (len(times) < 3 and total < 5):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        total += times[-1]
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
