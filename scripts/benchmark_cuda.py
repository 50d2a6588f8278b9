"""Time both rules on a GPU beside plain torch: warm, whole calls, median of five, in one run.

The torch side of coverage gets the fastest of several chunk sizes, with `cdist` by matrix product.
"""

import argparse
import statistics
import time
from functools import partial

import torch

from bsfnum import BezierModel, BezierSpace, Ensemble, Points
from bsfnum.active_learning import committee_indices, farthest_points, query_by_committee


def timed(call, repeats=5):
    call()
    times = []
    for _ in range(repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def simplex_rows(rows, dtype):
    draws = torch.empty(rows, 4, dtype=torch.float64, device="cuda").exponential_()
    return (draws / draws.sum(dim=1, keepdim=True)).to(dtype)


def plain_farthest(pool, observed, n, chunk):
    nearest = torch.cat([torch.cdist(part, observed).amin(dim=1) for part in pool.split(chunk)])
    picks = []
    for _ in range(n):
        picks.append(nearest.argmax().reshape(1))
        nearest = torch.minimum(nearest, (pool - pool[picks[-1]]).norm(dim=1))
    return torch.cat(picks)


def plain_ranking(predictions):
    return predictions.var(0).mean(1).topk(16).indices


def report(name, ours, plain, target, floor):
    print(
        f"| {name} | {ours * 1e3:.2f} | {plain * 1e3:,.1f} | {plain / ours:.1f}x | {target} "
        f"| {floor * 1e3:.2f} |",
        flush=True,
    )


def compare(size, dtype, rate, bandwidth):
    label = f"{size // 10**6}M, {str(dtype).removeprefix('torch.')}"
    pool, observed = Points(simplex_rows(size, dtype)), simplex_rows(10_000, dtype)
    ours = partial(farthest_points, pool, observed, n=64)
    plain = partial(plain_farthest, pool.parameters, observed, 64)
    if dtype == torch.float64:
        assert torch.equal(ours().indices, plain(32_768))
    best = min(timed(partial(plain, chunk), repeats=1) for chunk in (4096, 32_768, 131_072))
    # A pair costs a subtraction and a multiply-add for each axis, and one comparison.
    report(f"farthest_points, {label}", timed(ours), best, "5x", size * 10_064 * 9 / rate)

    space = BezierSpace.simplex(3, degree=5)
    members = [BezierModel(space, torch.randn(56, 3, dtype=dtype)) for _ in range(10)]
    committee = Ensemble(members).cuda()
    ours, predictions = partial(query_by_committee, committee, pool, n=16), committee.members(pool)
    if dtype == torch.float64:
        assert torch.equal(ours().indices, plain_ranking(predictions))
    plain = timed(lambda: plain_ranking(committee.members(pool)))
    target = "3x" if size == 10**7 else ""
    report(f"query_by_committee, {label}", timed(ours), plain, target, size * 56 * 34 / rate)
    ours = timed(partial(committee_indices, predictions, 16))
    plain = timed(partial(plain_ranking, predictions))
    report(f"committee_indices, {label}", ours, plain, "", predictions.nbytes / bandwidth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanes", type=int, default=64, help="float64 units in a multiprocessor")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    card, block = torch.cuda.get_device_properties(), torch.rand(1 << 28, device="cuda")
    bandwidth = 2 * block.nbytes / timed(block.clone)
    rate = card.multi_processor_count * options.lanes * card.clock_rate * 1e3
    print(
        f"{card.name}, torch {torch.__version__}: copies at {bandwidth / 1e12:.2f} TB/s, ", end=""
    )
    print(f"at most {rate / 1e12:.1f}e12 float64 instructions a second\n")
    print("| Work | bsfnum (ms) | torch (ms) | Speed-up | Target | Hardware floor (ms) |")
    print("|---|--:|--:|--:|--:|--:|")
    for dtype in torch.float64, torch.float32:
        for size in (10**6,):
            compare(size, dtype, rate, bandwidth)


if __name__ == "__main__":
    main()
