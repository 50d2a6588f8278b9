"""Pareto fronts without weights, and meshes."""

from functools import partial

import numpy as np
import torch
from scipy.spatial import Delaunay

import bsfnum

from .case import Case, beside, blends


def octant(rows, objectives, noise, seed):
    random = np.random.default_rng(seed)
    values = np.abs(random.normal(size=(rows, objectives)))
    return values / np.linalg.norm(values, axis=1)[:, None] + random.normal(0, noise, values.shape)


def cloud(rows, objectives, noise, seed):
    return partial(bsfnum.fit_point_cloud, octant(rows, objectives, noise, seed), degree=3)


def small_cloud(lib, seed):
    space = lib.BezierSpace.simplex(1, degree=3)
    return partial(lib.fit_point_cloud, space, torch.from_numpy(octant(12, 2, 0, seed)))


def wish(name, seed):
    model = bsfnum.fit_point_cloud(octant(2000, 3, 0, seed), degree=5).model
    return partial(getattr(bsfnum, name), model, [1, 2, 3], {2: (None, 0.5)})


def meshes(lib, seed, name):
    x = np.random.default_rng(seed).random((1010, 2))
    build = partial(lib.SimplicialMesh, x, Delaunay(x).simplices)
    return build if name == "SimplicialMesh" else partial(getattr(lib, name), build(), np.sin(x))


def minimising(lib, seed, steps):
    weights, corners = torch.tensor([[1.0, 3, 2], [2, 1, 3], [3, 2, 1]]), torch.eye(3)
    start = lib.BezierModel(lib.BezierSpace.simplex(2, degree=3), torch.zeros(10, 3).double())
    loss = lib.linear_scalarization(lambda v: (weights * (v[:, None] - corners) ** 2).sum(2))
    options = {"method": lib.PreconditionedSGD()} if steps else {}
    points = lib.Points(torch.from_numpy(blends(100, 3, seed)))
    return partial(lib.minimize, start, loss, points=points, **options)


def cases():
    peer = partial(beside, "torch_bsf")
    yield peer("fit_point_cloud, 12 rows of 2 objectives", 10, small_cloud)
    for problem in (10_000, 3, 0), (100_000, 3, 0), (100_000, 3, 0.02), (100_000, 6, 0):
        name = "fit_point_cloud, {:,} rows of {} objectives, noise {}".format(*problem)
        yield Case(name, 10, partial(cloud, *problem))
    for name in "find_minimum", "project":
        yield Case(f"{name} under a limit, degree 5", 0.2, partial(wish, name))
    for name in (
        "SimplicialMesh",
        "estimate_gradients",
        "hermite_interpolant",
        "refinement_indicator",
    ):
        yield peer(f"{name}, 2,000 triangles", 10, meshes, name)
    yield peer("minimize, 100 points, each library's default", 1, minimising, False)
    yield peer("minimize, 100 points, 100 steps of PreconditionedSGD", 1, minimising, True)
