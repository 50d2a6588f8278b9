import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import (
    BezierSpace,
    ConvergenceWarning,
    FixedControls,
    Points,
    QuadraticPenalty,
    Samples,
    fit,
)
from bsfnum.bezier import identifiability
from bsfnum.geometry import to_cartesian
from bsfnum.model_selection import KFold, cross_validate
from bsfnum.preprocessing import StdScaler
from bsfnum.sampling import grid, sample
from bsfnum.solvers import DenseLeastSquares, SparseLeastSquares
from tests.inputs import MIXED_CELLS, line, noisy_samples, triangulation

BOTH = DenseLeastSquares(), SparseLeastSquares()
tolerate_failure = pytest.mark.filterwarnings("ignore::bsfnum.ConvergenceWarning")


def assert_agree(dense, sparse, tolerance=1e-9):
    assert (sparse.status, sparse.rank) == (dense.status, dense.rank)
    expected = dense.model.coefficients
    assert (sparse.model.coefficients - expected).abs().max() < tolerance * expected.abs().max()
    assert sparse.metrics == pytest.approx(dense.metrics, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize(("vertices", "solver"), [(12, "dense"), (300, "sparse")])
def test_a_polynomial_is_recovered_on_a_mesh(vertices, solver):
    space, corners = triangulation(vertices, degree=3)

    def measured(points):
        x, y = to_cartesian(space, corners, points).T
        return Samples(points, torch.stack([1 + x**3 - 2 * x * y**2, 1e200 * y, 0 * x], dim=1))

    with np.errstate(over="ignore"):  # the second output's squared error
        result = fit(space, measured(sample(space, 30 * space.n_given, seed=0)))
    assert (result.status, result.rank) == ("solved", space.n_controls)
    assert result.diagnostics.solver == solver
    test = measured(grid(space, 5))
    errors = (result.model(test.points) - test.values) / torch.tensor([1, 1e200, 1], dtype=float)
    assert errors.abs().max() < 1e-11


@pytest.mark.parametrize("penalty", [None, QuadraticPenalty(1e-4, 0), QuadraticPenalty(0, 1e-3)])
@pytest.mark.parametrize("fixed", [None, FixedControls({0: [1, 2], 7: [0.1, -3]})])
def test_dense_and_sparse_agree(penalty, fixed):
    space = BezierSpace.glued(MIXED_CELLS, degree=3)
    samples = noisy_samples(space, 700)
    assert_agree(*(fit(space, samples, penalty=penalty, fixed=fixed, solver=s) for s in BOTH))


@tolerate_failure
@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 3), st.floats(0.2, 3), st.booleans())
def test_rank_and_minimum_norm_agree_on_scarce_data(seed, degree, density, on_faces):
    space, _ = triangulation(14, degree, seed)
    weights = dict.fromkeys(range(space.n_cells), 1) if on_faces else None
    points = sample(space, int(density * space.n_controls), seed=seed, cell_weights=weights)
    samples = Samples(points, np.random.default_rng(seed).normal(size=len(points)))
    assert_agree(*(fit(space, samples, solver=solver) for solver in BOTH), tolerance=1e-5)


@tolerate_failure
def test_smoothing_cannot_reach_a_piece_without_data():
    space = BezierSpace.glued([[0, 1, 2], [2, 3], [4, 5, 6]], degree=2)
    points = sample(space, 3, seed=0, cell_weights=[1, 0, 0])
    samples, penalty = Samples(points, [1, 2, 3]), QuadraticPenalty(smoothness=0.1)
    dense, sparse = (fit(space, samples, penalty=penalty, solver=solver) for solver in BOTH)
    assert_agree(dense, sparse)
    assert sparse.rank == space.n_controls - 1


@tolerate_failure
def test_a_chain_that_magnifies_errors_is_not_certified():
    # Each segment determines its far end from its near one, 99 times less accurately.
    space = BezierSpace.glued([[k, k + 1] for k in range(12)], degree=1)
    samples = Samples(line([0] + [0.01] * 12), np.ones(13), cell_ids=[0, *range(12)])
    assert {fit(space, samples, solver=solver).status for solver in BOTH} == {"rank_deficient"}


def test_an_undecided_rank_is_reported_as_unknown(monkeypatch):
    monkeypatch.setattr(identifiability, "MAX_ISLAND", 10)
    space, _ = triangulation(30, degree=1)
    points = Points(np.full((space.n_given, 3), 1 / 3), np.arange(space.n_given))
    samples = Samples(points, np.ones(len(points)))
    with pytest.warns(ConvergenceWarning, match="rank is unknown"):
        result = fit(space, samples, solver=SparseLeastSquares())
    assert (result.success, result.status, result.rank) == (False, "rank_unknown", None)
    with pytest.warns(ConvergenceWarning, match="only some of 30"):
        result = fit(space, samples.take(slice(25)), solver=SparseLeastSquares())
    assert (result.status, result.rank) == ("rank_deficient", None)


def test_stopping_early_is_not_a_success():
    space, _ = triangulation(30, degree=3)
    with pytest.warns(ConvergenceWarning, match="after 3 iterations"):
        result = fit(space, noisy_samples(space, 2000), solver=SparseLeastSquares(max_iter=3))
    assert (result.success, result.status) == (False, "not_converged")


def test_cross_validation_agrees():
    space, _ = triangulation(12, degree=2)
    options = {
        "cv": KFold(3, seed=0),
        "penalty": QuadraticPenalty(1e-3, 1e-3),
        "scaler": StdScaler(),
    }
    dense, sparse = (
        cross_validate(space, noisy_samples(space, 300), solver=s, **options) for s in BOTH
    )
    assert sparse.metrics == pytest.approx(dense.metrics)
    assert_agree(dense.folds[1].result, sparse.folds[1].result)


def test_unknown_solver():
    space = BezierSpace.simplex(1, degree=1)
    with pytest.raises(TypeError, match="SparseLeastSquares"):
        fit(space, noisy_samples(space, 5), solver="qr")


@pytest.mark.parametrize(
    ("heavy", "penalty"),
    [
        (1e8, None),
        (1e11, None),
        (1, QuadraticPenalty(smoothness=1e-8)),
        (1, QuadraticPenalty(smoothness=1e6)),
    ],
)
def test_uneven_scales_are_solved_as_the_dense_solver_does(heavy, penalty):
    space, _ = triangulation(50, degree=3)
    samples = noisy_samples(space, 300 if penalty else 3000, outputs=1)
    samples.weights[:20] *= heavy
    assert_agree(*(fit(space, samples, penalty=penalty, solver=s) for s in BOTH), tolerance=1e-6)


@tolerate_failure
@pytest.mark.parametrize("smoothness", [1e10, 1e14, 1e18, 1e30])
def test_data_lost_to_a_huge_penalty_is_never_a_wrong_success(smoothness):
    space, _ = triangulation(50, degree=3)
    samples, penalty = (
        Samples(sample(space, 500, seed=0), [5] * 500),
        QuadraticPenalty(0, smoothness),
    )
    result = fit(space, samples, penalty=penalty, solver=SparseLeastSquares())
    assert not result.success or (result.model.coefficients - 5).abs().max() < 1e-6


@tolerate_failure
@pytest.mark.parametrize("density", [2, 3])
def test_a_large_underdetermined_fit_reaches_the_minimum_norm(density, monkeypatch):
    monkeypatch.setattr(identifiability, "MAX_ISLAND", 10)
    space = triangulation(80, 3)[0]
    samples = noisy_samples(space, density * space.n_given)
    dense, sparse = (fit(space, samples, solver=solver) for solver in BOTH)
    assert (sparse.status, sparse.diagnostics.converged) == ("rank_deficient", True)
    assert sparse.diagnostics.iterations < 400
    expected = dense.model.coefficients
    torch.testing.assert_close(
        sparse.model.coefficients, expected, rtol=0, atol=1e-5 * expected.abs().max().item()
    )
