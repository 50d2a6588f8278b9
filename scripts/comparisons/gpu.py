"""Time both rules on a GPU beside plain torch: the best of several warm, whole calls.

The torch side of coverage gets the fastest of several chunk sizes, with `cdist` by matrix product.
"""

from functools import partial

import torch
from timing import best_time

from bsfnum import BezierModel, BezierSpace, Ensemble, Points
from bsfnum.active_learning import (
    committee_indices,
    farthest_indices,
    query_by_committee,
)


def timed(call):
    return best_time(lambda: (call(), torch.cuda.synchronize()), 0.2)[1]


def simplex_rows(rows, dtype):
    draws = torch.empty(rows, 4, dtype=torch.float64, device="cuda").exponential_()
    return (draws / draws.sum(dim=1, keepdim=True)).to(dtype)


def plain_farthest(pool, observed, n, chunk):
    nearest = torch.cat([torch.cdist(part, observed).amin(dim=1) for part in pool.split(chunk)])
    nearest, norms, picks = nearest.square(), pool.norm(dim=1).square(), []
    for _ in range(n):
        picks.append(best := nearest.argmax().reshape(1))
        squares = torch.addmv(norms + norms[best], pool, pool[best][0], alpha=-2)
        nearest = torch.minimum(nearest, squares)
    return torch.cat(picks)


def plain_ranking(predictions):
    return predictions.var(0).mean(1).topk(16).indices


def report(name, ours, plain):
    print(f"| {name} | {ours * 1e3:.2f} | {plain * 1e3:,.1f} | {plain / ours:.1f}x |", flush=True)


def compare_coverage(pool, observed, n):
    ours, plain = (
        partial(farthest_indices, pool, observed, n),
        partial(plain_farthest, pool, observed, n),
    )
    if pool.dtype == torch.float64:
        assert torch.equal(ours(), plain(32_768))
    best = min(timed(partial(plain, chunk)) for chunk in (4096, 32_768, 131_072))
    sizes = f"{len(pool):,} x {len(observed):,}, width {pool.shape[1]}, n={n:,}"
    report(f"farthest_indices, {sizes}, {str(pool.dtype)[6:]}", timed(ours), best)


def compare_committee(pool):
    label, space = f"{len(pool):,}, {str(pool.dtype)[6:]}", BezierSpace.simplex(3, degree=5)
    members = [BezierModel(space, torch.randn(56, 3, dtype=pool.dtype)) for _ in range(10)]
    committee, points = Ensemble(members).cuda(), Points(pool)
    ours, predictions = (
        partial(query_by_committee, committee, points, 16),
        committee.members(points),
    )
    if pool.dtype == torch.float64:
        assert torch.equal(ours().indices, plain_ranking(predictions))
    plain = timed(lambda: plain_ranking(committee.members(points)))
    report(f"query_by_committee, {label}", timed(ours), plain)
    ours = timed(partial(committee_indices, predictions, 16))
    report(f"committee_indices, {label}", ours, timed(partial(plain_ranking, predictions)))


def main():
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| Work | bsfnum (ms) | torch (ms) | Speed-up |\n|---|--:|--:|--:|")
    for dtype in torch.float64, torch.float32:
        for size in 10**6, 10**7:
            compare_coverage(simplex_rows(size, dtype), simplex_rows(10_000, dtype), 64)
    for size, width, observed, n in (
        (10**6, 3, 1, 4096),
        (10**6, 16, 10_000, 64),
        (10**5, 768, 1000, 100),
        (10**6, 768, 1000, 100),
    ):
        rows = torch.randn(size + observed, width, device="cuda")
        compare_coverage(rows[:size], rows[size:], n)
    for size in 10**6, 10**7:
        compare_committee(simplex_rows(size, torch.float32))
