"""The rivals of `campaigns`. Each fits, then gives a predictor and n rows of a pool."""

import math
import warnings
from collections.abc import Callable

import numpy as np
from campaign_problems import Array
from scipy.linalg import solve_triangular
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from bsfnum import BezierSpace, Ensemble, Samples, fit
from bsfnum.active_learning import query_by_committee
from bsfnum.model_selection import KFold, LeaveOneOut, cross_validate, select_degree

Round = tuple[Callable[[Array], Array], list[int]]


def committee(points: Array, values: Array, pool: Array, n: int) -> Round:
    """Choose the degree by leave-one-out, and ask where five folds' fits disagree most."""
    samples, space = Samples(points, values), BezierSpace.simplex(points.shape[1] - 1, 0)
    degrees = [d for d in range(21) if math.comb(space.width - 1 + d, d) < len(points)]
    with warnings.catch_warnings(action="ignore"):
        space = space.with_degree(
            select_degree(space, samples, degrees=degrees, cv=LeaveOneOut()).best_degree
        )
        folds = cross_validate(space, samples, cv=KFold(5, seed=0))
        model = fit(space, samples).model
    picks = query_by_committee(Ensemble(folds.models), pool, n).indices.tolist()
    return lambda rows: model(rows).numpy(force=True), picks


def gaussian_process(points: Array, values: Array, pool: Array, n: int) -> Round:
    """Fit Matérn-5/2 with a length for each column, plus noise.

    Ask where the variance is largest, given the earlier picks.
    """
    lengths = np.full(points.shape[1], 0.5)
    kernel = ConstantKernel(1.0, (1e-3, 1e5)) * Matern(lengths, (1e-2, 1e2), nu=2.5)
    process = GaussianProcessRegressor(kernel + WhiteKernel(1e-2, (1e-10, 10)), normalize_y=True)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        process.fit(points, values)
    signal, noise = process.kernel_.k1, process.kernel_.k2.noise_level
    explained = solve_triangular(process.L_, signal(points, pool), lower=True)
    variance, picks = signal.diag(pool) - np.square(explained).sum(axis=0), []
    for _ in range(n):
        picks.append(best := int(variance.argmax()))
        row = signal(pool[[best]], pool)[0] - explained[:, best] @ explained
        row /= np.sqrt(max(variance[best], 0) + noise)
        explained, variance = np.vstack([explained, row]), variance - row**2
        variance[best] = -np.inf
    return lambda rows: process.predict(rows).reshape(len(rows), -1), picks
