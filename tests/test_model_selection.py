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
from bsfnum.model_selection import KFold, cross_validate
from tests.inputs import line, noisy_samples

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
