"""Compare chunked farthest-point selection with a dense distance matrix, in time and memory.

Each measurement runs in a fresh CPU process with one thread and the same seed, after a tiny
warm-up call that loads the kernels. RSS includes the interpreter, the imports and the inputs.
"""

import argparse
import json
import multiprocessing
import platform
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import torch

from bsfnum.active_learning import farthest_indices


def dense_indices(candidates, observed, n):
    """The plain algorithm: one full matrix of direct differences, then a greedy loop."""
    distances = partial(torch.cdist, candidates, compute_mode="donot_use_mm_for_euclid_dist")
    nearest, picks = distances(observed).amin(dim=1), []
    for _ in range(n):
        picks.append(int(nearest.argmax()))
        nearest = torch.minimum(nearest, distances(candidates[picks[-1:]])[:, 0])
        nearest[picks[-1]] = -1
    return torch.tensor(picks)


def measure(options, chunk_size):
    torch.set_num_threads(1)
    rng = np.random.default_rng(options.seed)
    candidates, observed = (
        torch.from_numpy(rng.dirichlet(np.ones(options.dimensions), rows))
        for rows in (options.candidates, options.observed)
    )
    select = partial(farthest_indices, chunk_size=chunk_size) if chunk_size else dense_indices
    select(candidates[:2], observed[:1], 1)
    before = psutil.Process().memory_info().rss
    start = time.perf_counter()
    selection = select(candidates, observed, options.select)
    seconds = time.perf_counter() - start
    # psutil has no high-water mark on Unix. getrusage counts kilobytes, or bytes on macOS.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)
    return {
        "method": "chunked" if chunk_size else "dense",
        "candidates": options.candidates,
        "observed": options.observed,
        "dimensions": options.dimensions,
        "select": options.select,
        "seed": options.seed,
        "chunk_size": chunk_size,
        "selection": selection.tolist(),
        "elapsed_seconds": seconds,
        "rss_before_bytes": before,
        "peak_rss_bytes": max(peak, before),
        "threads": torch.get_num_threads(),
    }


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=positive, default=10_000)
    parser.add_argument("--observed", type=positive, default=2000)
    parser.add_argument("--dimensions", type=positive, default=4, help="coordinates in a row")
    parser.add_argument("--select", type=positive, default=8)
    parser.add_argument("--chunks", type=positive, nargs="+", default=[256, 1024])
    parser.add_argument("--repeats", type=positive, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="write JSON here, not to standard output")
    options = parser.parse_args()
    if options.select > options.candidates:
        parser.error("--select cannot exceed --candidates")
    if 8 * options.candidates * options.observed > psutil.virtual_memory().available:
        parser.error("the dense matrix would not fit in memory; lower --candidates or --observed")

    results, context = [], multiprocessing.get_context("spawn")
    for chunk_size in [None, *options.chunks]:
        for repeat in range(options.repeats):
            with ProcessPoolExecutor(1, mp_context=context) as process:
                result = process.submit(measure, options, chunk_size).result()
            results.append(result | {"repeat": repeat})
            print(
                f"{result['method']:8} chunk {chunk_size or '-':>5}: "
                f"{result['elapsed_seconds'] * 1e3:8.2f} ms, "
                f"peak RSS {result['peak_rss_bytes'] / 2**20:.0f} MiB",
                file=sys.stderr,
            )
    report = {
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "platform": platform.platform(),
        "selections_agree": all(each["selection"] == results[0]["selection"] for each in results),
        "results": results,
    }
    text = json.dumps(report, indent=2)
    if options.output:
        options.output.write_text(text + "\n")
    else:
        print(text)


if __name__ == "__main__":
    main()
