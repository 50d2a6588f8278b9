import pickle

import numpy as np
import pytest
import torch

from bsfnum import (
    BezierSpace,
    ConvergenceError,
    ConvergenceWarning,
    FixedControls,
    QuadraticPenalty,
    Samples,
    fit,
)
from bsfnum.model_selection import KFold, LeaveOneOut, cross_validate, select_degree
from bsfnum.preprocessing import MinMaxScaler, StdScaler
from bsfnum.sampling import sample
from bsfnum.solvers import SparseLeastSquares
from tests.inputs import MIXED_CELLS, line, noisy_samples, random_model, triangulation

SPACE = BezierSpace.simplex(2, degree=3)


def test_folds():
    state = torch.get_rng_state()
    assert [test.tolist() for _, test in KFold(4, seed=7).split(8)] == [
        [7, 0],
        [3, 4],
        [1, 5],
        [2, 6],
    ]
    for train, test in KFold(3).split(11):
        assert sorted([*train.tolist(), *test.tolist()]) == list(range(11))
    assert [test.tolist() for _, test in KFold(2, shuffle=False).split(3)] == [[0, 1], [2]]
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("rows", "splits"), [(40, 3), (25, 25), (1500, 7)])
@pytest.mark.parametrize(
    "options", [{}, {"penalty": QuadraticPenalty(1e-3, 1e-2), "fixed": FixedControls({2: [1, 2]})}]
)
def test_each_fold_is_a_plain_fit_without_its_rows(rows, splits, options):
    samples = noisy_samples(SPACE, rows)
    validation = cross_validate(SPACE, samples, cv=KFold(splits, seed=1), **options)
    errors, scores = torch.empty(rows, dtype=torch.float64), []
    for fold, model in zip(validation.require_success().folds, validation.models, strict=True):
        plain, held = fit(SPACE, samples.take(fold.train_indices), **options), fold.test_indices
        torch.testing.assert_close(model.coefficients, plain.model.coefficients)
        assert fold.result.metrics == pytest.approx(plain.metrics)
        assert fold.result.condition_number == pytest.approx(plain.condition_number)
        errors[held] = (
            (plain.model(samples.points).detach() - samples.values)[held].square().mean(1)
        )
        scores.append(np.average(errors[held], weights=samples.weights[held]))
    assert validation.metrics == pytest.approx(
        {
            "mean_mse": np.mean(scores),
            "std_mse": np.std(scores),
            "pooled_mse": np.average(errors, weights=samples.weights),
        }
    )


def test_one_undetermined_fold_fails_the_whole():
    samples = Samples(line([0, 0, 0, 1]), [1, 2, 3, 4])
    with pytest.warns(ConvergenceWarning, match="fold 1 is rank_deficient"):
        validation = cross_validate(BezierSpace.simplex(1, 1), samples, cv=KFold(2, shuffle=False))
    assert not validation.success
    with pytest.raises(ConvergenceError):
        validation.require_success()


def test_a_fold_without_weight_is_left_out_of_the_metrics():
    space, cv = BezierSpace.simplex(1, degree=0), KFold(3, shuffle=False)
    samples = Samples(line([0, 0.5, 1]), [1, 1e300, 3], weights=[1, 0, 1])
    metrics = cross_validate(space, samples, cv=cv).metrics
    assert metrics == {"mean_mse": 4, "std_mse": 0, "pooled_mse": 4}
    with pytest.raises(ValueError, match="one fold holds all the weight"):
        cross_validate(space, Samples(samples.points, samples.values, weights=[1, 0, 0]), cv=cv)


def test_bad_folds():
    with pytest.raises(ValueError, match="n_splits must be at least 2"):
        KFold(1)
    with pytest.raises(TypeError, match="shuffle"):
        KFold(4, 7)
    with pytest.raises(ValueError, match="exceeds the 3 samples"):
        cross_validate(SPACE, noisy_samples(SPACE, 3))


@pytest.mark.filterwarnings("ignore::bsfnum.ConvergenceWarning")
@pytest.mark.parametrize(
    ("space", "rows"),
    [(SPACE, 8), (SPACE, 11), (SPACE, 150), (BezierSpace.glued(MIXED_CELLS, 1), 45)],
)
@pytest.mark.parametrize("penalty", [None, QuadraticPenalty(1e-3, 0), QuadraticPenalty(0, 1e-2)])
@pytest.mark.parametrize("fixed", [None, FixedControls({2: [1, 2]})])
def test_leave_one_out_equals_refitting(space, rows, penalty, fixed):
    samples = noisy_samples(space, rows)
    samples.weights[:2] = torch.tensor([0, 40])
    closed, plain = (
        cross_validate(space, samples, cv=cv, penalty=penalty, fixed=fixed)
        for cv in (LeaveOneOut(), KFold(rows, shuffle=False))
    )
    assert (closed.success, closed.message) == (plain.success, plain.message)
    assert closed.metrics == pytest.approx(plain.metrics, rel=1e-7)
    for fast, slow in zip(closed.folds, plain.folds, strict=True):
        torch.testing.assert_close(fast.result.model.coefficients, slow.result.model.coefficients)
        assert fast.result.rank == slow.result.rank
        assert fast.result.metrics == pytest.approx(slow.result.metrics, abs=1e-9)


def test_leave_one_out_fails_where_one_row_holds_up_the_fit():
    samples = Samples(line([0, 0, 0, 1]), [1, 2, 3, 4])
    with pytest.warns(ConvergenceWarning, match="fold 3 is rank_deficient"):
        assert not cross_validate(BezierSpace.simplex(1, 1), samples, cv=LeaveOneOut()).success


def test_leave_one_out_refuses_a_large_mesh_at_once():
    space, _ = triangulation(500, degree=3)
    with pytest.raises(ValueError, match="use KFold"):
        cross_validate(space, noisy_samples(space, 10), cv=LeaveOneOut())


@pytest.mark.parametrize("cv", [KFold(4, seed=0), LeaveOneOut()])
def test_evidence_is_untouched_by_later_edits_and_can_be_pickled(cv):
    samples = noisy_samples(SPACE, 30)
    expected = cross_validate(SPACE, samples, cv=cv).models[2].coefficients
    validation = cross_validate(SPACE, samples, cv=cv)
    samples.values.zero_()
    assert torch.equal(pickle.loads(pickle.dumps(validation)).models[2].coefficients, expected)


@pytest.mark.parametrize("cv", [KFold(4, seed=0), LeaveOneOut()])
@pytest.mark.parametrize("penalty", [None, QuadraticPenalty(0.01, 0.01)])
def test_each_fold_scales_by_its_training_rows_alone(cv, penalty):
    base, template = noisy_samples(SPACE, 30), MinMaxScaler()
    samples = Samples(base.points, base.values * torch.tensor([1e4, 1e-3]) + 50)
    validation = cross_validate(SPACE, samples, cv=cv, penalty=penalty, scaler=template)
    errors = []
    for fold in validation.folds:
        train, test = samples.take(fold.train_indices), samples.take(fold.test_indices)
        scaler = MinMaxScaler().fit(train.values)
        model = fit(
            SPACE, Samples(train.points, scaler.transform(train.values)), penalty=penalty
        ).model
        assert torch.equal(fold.scaler.scale, scaler.scale)
        torch.testing.assert_close(
            scaler.transform(fold.result.model(test.points)), model(test.points)
        )
        errors.append(model(test.points) - scaler.transform(test.values))
    assert validation.metrics["scaled_mse"] == pytest.approx(
        torch.cat(errors).square().mean().item()
    )
    assert template.scale is None


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("cv", [KFold(5, seed=0), LeaveOneOut()])
def test_the_true_degree_wins(noise, cv):
    points = sample(SPACE, 200, seed=0)
    values = random_model(SPACE)(points).detach().numpy() + np.random.default_rng(0).normal(
        0, noise, (200, 2)
    )
    search = select_degree(SPACE, Samples(points, values), degrees=[6, 5, 4, 3, 2, 1], cv=cv)
    assert (search.best_degree, search.best_space) == (3, SPACE)
    assert [candidate.degree for candidate in search.candidates] == [6, 5, 4, 3, 2, 1]


def test_unseeded_folds_are_the_same_for_every_degree():
    space = BezierSpace.simploid((1, 1), degree=1)
    search = select_degree(space, noisy_samples(space, 60), degrees=[(1, 2), 2], cv=KFold(3))
    first, second = (
        [f.test_indices.tolist() for f in c.validation.folds] for c in search.candidates
    )
    assert first == second


def test_a_scaler_stops_a_large_output_from_deciding_alone():
    x, space = np.linspace(0, 1, 60), BezierSpace.simplex(1, degree=1)
    noise = (-1.0) ** np.arange(60)
    samples = Samples(line(x), np.column_stack([1e6 * (x + 0.01 * noise), (x - 0.5) ** 4]))
    assert select_degree(space, samples, degrees=[1, 4]).best_degree == 1
    assert select_degree(space, samples, degrees=[1, 4], scaler=StdScaler()).best_degree == 4


def test_a_failed_degree_cannot_win_even_with_the_least_error():
    samples = Samples(line([0, 0.5, 1] * 10), [0, 1, 0] * 10)
    search = select_degree(BezierSpace.simplex(1, degree=1), samples, degrees=[1, 3])
    low, high = (candidate.validation for candidate in search.candidates)
    assert high.metrics["pooled_mse"] < low.metrics["pooled_mse"]
    assert search.best_degree == 1
    hopeless = select_degree(BezierSpace.simplex(1, degree=1), samples, degrees=[3, 4])
    assert not hopeless.success
    with pytest.raises(ConvergenceError, match="every degree failed"):
        _ = hopeless.best_space


def test_degree_five_is_undetermined_on_the_catalyst_plate(shared):
    table = np.loadtxt(shared / "data" / "mixtures" / "oer_plate_3496.csv", delimiter=",")
    space, samples = BezierSpace.simplex(5, degree=5), Samples(table[:, :6], table[:, 6])
    with pytest.warns(ConvergenceWarning, match="246 of 252"):
        assert fit(space, samples).rank == 246
    for cv in KFold(5, seed=0), LeaveOneOut():
        search = select_degree(space, samples, degrees=range(1, 6), cv=cv)
        assert "246 of 252" in search.candidates[4].validation.message
        assert search.best_degree == 4


@pytest.mark.parametrize("scaler", [None, StdScaler(), MinMaxScaler()])
def test_a_constant_output_does_not_decide_the_degree(scaler):
    points = sample(SPACE, 200, seed=0)
    a, b, c = points.parameters.T
    samples = Samples(points, torch.stack([1e-9 * a * b * c, 1e5 * (a + b + c)], dim=1))
    assert select_degree(SPACE, samples, degrees=range(1, 6), scaler=scaler).best_degree == 3


@pytest.mark.parametrize("scale", [1e160, 1e-170])
@pytest.mark.parametrize(
    "options",
    [{}, {"cv": LeaveOneOut()}, {"scaler": StdScaler()}, {"solver": SparseLeastSquares()}],
)
def test_the_chosen_degree_does_not_depend_on_the_units(scale, options):
    x, space = np.linspace(0, 1, 60), BezierSpace.simplex(1, 1)
    y = (2 * x - 1) ** 3 + np.random.default_rng(0).normal(0, 0.02, 60)
    found = [
        select_degree(space, Samples(line(x), y * s), [1, 2, 3, 9], **options) for s in (1, scale)
    ]
    assert [each.best_degree for each in found] == [3, 3]
    if "scaler" in options:
        torch.testing.assert_close(*(each.best.validation.output_mse for each in found))


def test_a_penalty_that_overflows_is_no_success():
    options = {"penalty": QuadraticPenalty(ridge=4), "fixed": FixedControls({0: 1e160})}
    with pytest.warns(ConvergenceWarning, match="overflows"), np.errstate(over="ignore"):
        result = fit(BezierSpace.simplex(1, 1), Samples(line([0, 0.5, 1]), [0, 1, 2]), **options)
    assert (result.success, result.status) == (False, "overflow")


def test_a_range_of_degrees_that_runs_too_high_is_refused_before_any_is_built(monkeypatch):
    space = BezierSpace.simplex(3, degree=1)
    samples = Samples(np.eye(4), np.arange(4))
    monkeypatch.delattr(BezierSpace, "with_degree")
    with pytest.raises(ValueError, match="too large"):
        select_degree(space, samples, range(1, 10**9))
