"""Bézier models. Unless a name says otherwise: dimension 3, degree 5 and 3 outputs."""

from functools import partial

import numpy as np
import torch
from scipy.spatial import Delaunay

import bsfnum
from bsfnum.active_learning import query_by_variance_reduction, query_d_optimal
from bsfnum.geometry import locate, to_cartesian
from bsfnum.model_selection import LeaveOneOut, cross_validate, select_degree
from bsfnum.sampling import sample

from .case import FORMS, Case, Library, as_form, beside, blends, response

peer = partial(beside, "torch_bsf", same=True)


def samples_of(lib, seed, rows, width=4, outputs=3):
    points = blends(rows, width, seed)
    return lib.Samples(*map(torch.from_numpy, (points, response(points, outputs, seed))))


def models(lib, seed, count=10):
    space = lib.BezierSpace.simplex(3, degree=5)
    coefficients = np.random.default_rng(seed).normal(size=(count, space.n_controls, 3))
    return [lib.BezierModel(space, each) for each in torch.from_numpy(coefficients)]


def evaluation(lib, seed, rows, form):
    model, points = models(lib, seed)[0], as_form(lib, form, blends(rows, 4, seed))
    return torch.no_grad()(partial(model, points))


def gradient(lib, seed, rows, of_points):
    model = models(lib, seed)[0]
    points = torch.from_numpy(blends(rows, 4, seed)).requires_grad_(of_points)
    inputs = [model.coefficients, *[points] * of_points]
    return lambda: torch.autograd.grad(model(points).square().sum(), inputs)


def fitting(lib, seed, rows, form):
    dimension, degree = (3, 5) if rows > 100 else (2, 3)
    space = lib.BezierSpace.simplex(dimension, degree=degree)
    points = blends(rows, space.width, seed)
    data = [as_form(lib, form, each) for each in (points, response(points, 3, seed))]
    fit, samples = lib.fit, lib.Samples
    return lambda: fit(space, samples(*data)).model.coefficients


def validation(lib, seed, rows):
    space, samples = lib.BezierSpace.simplex(3, degree=5), samples_of(lib, seed, rows)
    call = partial(lib.cross_validate, space, samples, cv=lib.KFold(10, seed=0))
    return lambda: call().metrics["mean_mse"]


def degree_search(lib, seed, rows):
    space, samples = lib.BezierSpace.simplex(3, degree=1), samples_of(lib, seed, rows)
    call = partial(lib.select_degree, space, samples, degrees=range(1, 7), cv=lib.KFold(10, seed=0))
    return lambda: call().best_degree


def sampling(lib, seed, rows, method):
    return partial(lib.sample, lib.BezierSpace.simplex(3, degree=1), rows, method=method, seed=seed)


def lattice(lib, seed, resolution):
    return partial(lib.grid, lib.BezierSpace.simplex(3, degree=1), resolution)


def scaling(lib, seed, rows):
    values, kind = torch.from_numpy(response(blends(rows, 4, seed), 3, seed)), lib.StdScaler
    return lambda: kind().fit_transform(values)


def committee(lib, seed, rows):
    members, pool = lib.Ensemble(models(lib, seed)), torch.from_numpy(blends(rows, 4, seed))
    call = partial(lib.query_by_committee, members, lib.Points(pool), n=16)
    return lambda: call().parameters


def small_round(lib, seed):
    space, samples = lib.BezierSpace.simplex(2, degree=3), samples_of(lib, seed, 40, 3, 1)
    pool = lib.Points(torch.from_numpy(blends(2000, 3, seed + 1)))
    folds = partial(lib.cross_validate, space, samples, cv=lib.KFold(5, seed=0))
    query, ensemble = lib.query_by_committee, lib.Ensemble
    return lambda: query(ensemble(folds().models), pool, n=4).parameters


def estimator(seed, ours):
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    from bsfnum.sklearn import BezierRegressor

    x, y = FORMS["table"](points := blends(5000, 4, seed)), response(points, 3, seed)
    plain = make_pipeline(PolynomialFeatures(5), LinearRegression())
    model, x = (BezierRegressor(5), x) if ours else (plain, x.iloc[:, :3])
    return lambda: model.fit(x, y).predict(x)


def on_a_mesh(work, triangles, rows, seed):
    """A cubic space on a random triangulation."""
    vertices = np.random.default_rng(seed).random((triangles // 2 + 10, 2))
    cells = Delaunay(vertices).simplices
    space = bsfnum.BezierSpace.glued(cells, degree=3)
    points = sample(space, rows, seed=seed)
    positions = to_cartesian(space, vertices, points)
    samples = bsfnum.Samples(points, (5 * positions.sum(dim=1)).sin())
    return {
        "fit": lambda: bsfnum.fit(bsfnum.BezierSpace.glued(cells, degree=3), samples),
        "locate": partial(locate, space, vertices, positions),
        "reduce": partial(
            query_by_variance_reduction, points, sample(space, 100, seed=seed + 1), 10, space
        ),
    }[work]


def alone(work, seed):
    lib = Library("bsfnum")
    space, samples = lib.BezierSpace.simplex(3, degree=5), samples_of(lib, seed, 2000)
    pools = sample(space, 100_000, seed=seed), sample(space, 100, seed=seed + 1)

    def refusal():
        try:
            select_degree(space, samples, range(1, 10_000))
        except ValueError:
            return
        raise AssertionError("it was not refused")

    return {
        "smooth": partial(bsfnum.fit_smooth, samples_of(lib, seed, 2000, outputs=1)),
        "leave one out": partial(cross_validate, space, samples, cv=LeaveOneOut()),
        "reduce": partial(query_by_variance_reduction, *pools, 10, space),
        "d-optimal": partial(query_d_optimal, *pools, 10, space),
        "refusal": refusal,
    }[work]


def cases():
    for rows, target in (20, 3), (200_000, 30):
        for form in FORMS:
            yield peer(f"model call, {rows:,} rows, {form}", target, evaluation, rows, form)
    for rows in 20, 100, 20_000:
        yield peer(f"forward and backward, {rows:,} rows", 3, gradient, rows, False)
        yield peer(
            f"forward and backward to the points too, {rows:,} rows", 3, gradient, rows, True
        )
    for rows in 20, 500, 5000, 20_000:
        for form in FORMS if rows == 20 else ["tensor"]:
            name = f"fit, {rows:,} samples{', dimension 2, degree 3' * (rows == 20)}, {form}"
            yield peer(name, 5, fitting, rows, form)
    for rows, target in (500, 10), (20_000, 40):
        yield peer(f"10-fold cross_validate, {rows:,} samples", target, validation, rows)
    yield peer("select_degree, degrees 1 to 6, 10 folds, 20,000 samples", 15, degree_search, 20_000)
    for rows in 100, 200_000:
        for method, target in ("random", 3), ("sobol", 2):
            yield peer(
                f"sample, {method}, {rows:,} points", target, sampling, rows, method, same=False
            )
    for resolution in 5, 60:
        yield peer(f"grid, resolution {resolution}", 1, lattice, resolution, same=False)
    for rows in 100, 200_000:
        yield peer(f"StdScaler, {rows:,} rows", 1, scaling, rows, same=False)
    for rows, target in (500, 10), (200_000, 200):
        yield peer(f"query_by_committee, {rows:,} x 10 members, n=16", target, committee, rows)
    yield peer("small round: 40 samples, 5 folds, 2,000 candidates", 5, small_round)
    calls = partial(estimator, ours=True), "scikit-learn", partial(estimator, ours=False)
    yield Case("BezierRegressor, fit and predict 5,000 rows, table", 1, *calls)
    for name, seconds, *job in [
        ("build and fit 500 cubic triangles, 20,000 samples", 0.1, "fit", 500, 20_000),
        ("build and fit 5,000 cubic triangles, 200,000 samples", 1, "fit", 5000, 200_000),
        ("fit 2,000 cubic triangles to only 8,000 samples", 2, "fit", 2000, 8000),
        ("locate 200,000 positions in 5,000 triangles", 1, "locate", 5000, 200_000),
        ("variance reduction on 800 cubic triangles, 20,000 x 100, n=10", 2, "reduce", 800, 20_000),
    ]:
        yield Case(name, seconds, partial(on_a_mesh, *job))
    for name, seconds, work in [
        ("fit_smooth, 2,000 samples, one output", 1, "smooth"),
        ("leave-one-out cross_validate, 2,000 samples", 0.1, "leave one out"),
        ("query_by_variance_reduction, 100,000 x 100, n=10", 1, "reduce"),
        ("query_d_optimal, 100,000 x 100, n=10", 1, "d-optimal"),
        ("select_degree refuses range(1, 10000)", 0.05, "refusal"),
    ]:
        yield Case(name, seconds, partial(alone, work))
