"""How every comparison measures time and memory."""

import threading
import time

import psutil

_TURNS = 5


def _seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_times(calls, seconds):
    """Warm up, then give each call's answer and best time, from about that many seconds for each.

    The calls take turns, so that a machine whose speed drifts treats them alike. A slow call that
    has had three seconds sits out.
    """
    answers, times = [call() for call in calls], [[] for _ in calls]
    for _ in range(_TURNS):
        for call, own in zip(calls, times, strict=True):
            end = time.perf_counter() + seconds / _TURNS
            while sum(own) < max(3, seconds):
                own.append(_seconds(call))
                if time.perf_counter() >= end:
                    break
    return [(answer, min(own)) for answer, own in zip(answers, times, strict=True)]


def best_time(call, seconds):
    return best_times([call], seconds)[0]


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
