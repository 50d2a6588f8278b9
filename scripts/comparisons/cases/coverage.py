"""Farthest-point picks. Names give candidates x observed."""

from functools import partial

import numpy as np
import torch
from scipy.spatial import cKDTree

from bsfnum.active_learning import farthest_indices

from .case import FORMS, Case, as_form, beside, blends


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def sphere(random, rows, width):
    points = normal(random, rows, width)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def clusters(random, rows, width):
    members, sizes = random.integers(30, size=rows), np.logspace(-5, -1, 30)[:, None]
    return random.random((30, width))[members] + sizes[members] * normal(random, rows, width)


def topics(random, rows, width):
    centres = normal(random, 200, width) + 2
    return centres[random.integers(200, size=rows)] + 0.3 * normal(random, rows, width)


POOLS = {
    "cube": lambda random, *shape: random.random(shape),
    "simplex": lambda random, rows, width: random.dirichlet(np.ones(width), rows),
    "sphere": sphere,
    "clusters": clusters,
    "sorted": lambda random, *shape: (rows := random.random(shape))[rows[:, 0].argsort()],
    "lattice": lambda random, *shape: random.integers(40, size=shape) / 39,
    "Gaussian": normal,
    "topics": topics,
    "fingerprints": lambda random, *shape: (random.random(shape, np.float32) < 0.05).astype("f"),
    "one-hot": lambda random, rows, width: np.eye(width, dtype="f")[
        random.integers(width, size=rows)
    ],
}


def with_tree(points, observed, n):
    nearest = cKDTree(observed).query(points)[0] ** 2
    columns, picks, gaps = np.ascontiguousarray(points.T), [], np.empty(points.shape[::-1])
    for _ in range(n):
        picks.append(best := nearest.argmax())
        np.subtract(columns, columns[:, best, None], out=gaps)
        np.minimum(nearest, np.einsum("ij,ij->j", gaps, gaps), out=nearest)
    return torch.tensor(picks)


def brute_force(points, observed, n):
    """Call `cdist` once, in blocks that stay in cache, and then make one product for each pick."""
    points, observed = torch.from_numpy(points), torch.from_numpy(observed)
    blocks, mode = points.split(min(1024, (1 << 20) // len(observed))), "use_mm_for_euclid_dist"
    nearest = torch.cat(
        [torch.cdist(block, observed, compute_mode=mode).amin(1) for block in blocks]
    )
    nearest, norms, picks = nearest.square(), points.norm(dim=1).square(), []
    for _ in range(n):
        picks.append(best := nearest.argmax())
        squares = torch.addmv(norms + norms[best], points, points[best], alpha=-2)
        torch.minimum(nearest, squares, out=nearest)
    return torch.stack(picks)


def with_fpsample(points, observed, n):
    """Give a call for each height of its tree. It works in float32."""
    from fpsample import bucket_fps_kdline_sampling

    single = np.concatenate([observed, points], dtype=np.float32)
    return [partial(bucket_fps_kdline_sampling, single, n + 1, h, 0) for h in range(6, 11)]


RIVALS = {
    None: lambda *job: partial(farthest_indices, *job),
    "brute force": lambda *job: partial(brute_force, *job),
    "cKDTree and NumPy": lambda *job: partial(with_tree, *job),
    "fpsample": with_fpsample,
}


def job(rival, kind, rows, observed, width, n, seed):
    points = POOLS[kind](np.random.default_rng(seed), rows + observed, width)
    seen = np.zeros(len(points), bool)
    seen[:: len(points) // observed][:observed] = True
    return RIVALS[rival](points[~seen], points[seen], n)


def on_a_simplex(lib, seed, rows, observed, width, n, form):
    pools = blends(rows, width, seed), blends(observed, width, seed + 1)
    pool, seen = (as_form(lib, form, each) for each in pools)
    farthest, points = lib.farthest_points, lib.Points
    return lambda: farthest(points(pool), points(seen), n=n).parameters


def cases():
    for target, *sizes in [
        (10, 1000, 20, 4, 5),
        (100, 10_000, 2000, 4, 8),
        (50, 100_000, 2000, 4, 64),
        (50, 100_000, 2000, 10, 64),
    ]:
        for form in FORMS if sizes[0] == 1000 else ["tensor"]:
            name = "farthest_points, {:,} x {:,}, width {}, n={}, {}".format(*sizes, form)
            yield beside("torch_bsf", name, target, on_a_simplex, *sizes, form, same=True)
    shapes = "cube", "clusters", "sorted", "lattice"
    for rival, target, *problem in [
        ("cKDTree and NumPy", 4, "simplex", 1_000_000, 10_000, 4, 64),
        ("fpsample", 2, "cube", 1_000_000, 1, 3, 4096),
        ("fpsample", 2, "sphere", 1_000_000, 1, 3, 4096),
        ("fpsample", 1, "cube", 100_000, 1, 3, 1000),
        ("fpsample", 1.5, "cube", 100_000, 1, 8, 1000),
        *(("brute force", 10, kind, 100_000, 2000, 4, 64) for kind in shapes),
        *(("brute force", 10, kind, 100_000, 1, 3, 1000) for kind in shapes),
        ("brute force", 5, "Gaussian", 20_000, 2000, 128, 64),
        ("brute force", 5, "Gaussian", 50_000, 1000, 1024, 100),
        ("brute force", 5, "sphere", 30_000, 1000, 768, 100),
        ("brute force", 5, "topics", 30_000, 1000, 768, 100),
        ("brute force", 10, "fingerprints", 50_000, 1000, 1024, 100),
        ("brute force", 4, "one-hot", 30_000, 100, 1000, 100),
    ]:
        name = "farthest_indices, {}, {:,} x {:,}, width {:,}, n={:,}".format(*problem)
        calls = partial(job, None, *problem), rival, partial(job, rival, *problem)
        yield Case(name, target, *calls, same=rival.startswith("cKD"))
