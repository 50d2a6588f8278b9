"""The large farthest-point cases of benchmark_peers.py, and their rivals."""

from functools import partial

import numpy as np
import torch
from scipy.spatial import cKDTree

from bsfnum.active_learning import farthest_indices


def uniform(rows, width, seed=0):
    return np.random.default_rng(seed).random((rows, width))


def blends(rows, width, seed=0):
    return np.random.default_rng(seed).dirichlet(np.ones(width), rows)


def clustered(rows, width, seed=0):
    random = np.random.default_rng(seed)
    centres, sizes = uniform(30, width), np.logspace(-5, -1, 30)[:, None]
    members = random.integers(30, size=rows)
    return centres[members] + sizes[members] * random.normal(size=(rows, width))


def in_order(rows, width, seed=0):
    points = uniform(rows, width, seed)
    return points[points[:, 0].argsort()]


def gridded(rows, width, seed=0):
    side = round(rows ** (1 / width))
    return np.indices([side] * width).reshape(width, -1).T.copy() / max(side - 1, 1)


def with_tree(points, observed, n):
    nearest = cKDTree(observed).query(points)[0] ** 2
    columns, picks, gaps = np.ascontiguousarray(points.T), [], np.empty(points.shape[::-1])
    for _ in range(n):
        picks.append(best := nearest.argmax())
        np.subtract(columns, columns[:, best, None], out=gaps)
        np.minimum(nearest, np.einsum("ij,ij->j", gaps, gaps), out=nearest)
    return torch.tensor(picks)


def with_cdist(points, observed, n):
    """Take every distance by matrix product, in blocks that stay in cache."""
    points, observed = torch.from_numpy(points), torch.from_numpy(observed)
    mode, picks = "use_mm_for_euclid_dist", []
    blocks = points.split(max(1, (1 << 20) // len(observed)))
    nearest = torch.cat(
        [torch.cdist(block, observed, compute_mode=mode).amin(1) for block in blocks]
    )
    nearest, norms = nearest.square(), points.square().sum(dim=1)
    for _ in range(n):
        picks.append(best := nearest.argmax())
        squares = torch.addmv(norms + norms[best], points, points[best], alpha=-2)
        torch.minimum(nearest, squares, out=nearest)
    return torch.stack(picks)


def with_fpsample(points, n):
    """Give a call for each height. Its first pick is the observed row."""
    from fpsample import bucket_fps_kdline_sampling

    single = points.astype(np.float32)
    return [partial(bucket_fps_kdline_sampling, single, n + 1, h, 0) for h in range(3, 11)]


def sizes(pool, seen, n):
    return f"{len(pool):,} x {len(seen):,}, width {pool.shape[1]}, n={n:,}"


def scale_cases():
    """Yield a name, the peer, the target speed-up, our call, and the peer's calls."""
    pool, seen = blends(1_000_000, 4), blends(10_000, 4, seed=1)
    calls = partial(farthest_indices, pool, seen, 64), [partial(with_tree, pool, seen, 64)]
    yield sizes(pool, seen, 64), "cKDTree and NumPy", 4, *calls
    for rows, width, n, target in (
        (1_000_000, 3, 4096, 1),
        (100_000, 3, 1000, 1),
        (100_000, 8, 1000, 1.5),
    ):
        pool = uniform(rows, width)
        calls = partial(farthest_indices, pool, pool[:1], n), with_fpsample(pool, n)
        yield sizes(pool, pool[:1], n), "fpsample", target, *calls
    pool, seen = np.split(np.random.default_rng(0).normal(size=(22_000, 128)), [20_000])
    calls = partial(farthest_indices, pool, seen, 64), [partial(with_cdist, pool, seen, 64)]
    yield sizes(pool, seen, 64), "torch cdist", 10, *calls


def shape_cases():
    """Yield a name, our call, and brute force, for pools of 100,000 points."""
    for make in uniform, clustered, in_order, gridded:
        for width, observed, n in (4, 2000, 64), (3, 1, 1000):
            pool, seen = make(100_000, width), make(observed, width, seed=1)
            name = f"{make.__name__.replace('_', ' ')}, {sizes(pool, seen, n)}"
            yield name, partial(farthest_indices, pool, seen, n), partial(with_cdist, pool, seen, n)
