import re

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
from bsfnum.sampling import sample
from tests import oracles
from tests.inputs import line, noisy_samples, random_model

SPACE = BezierSpace.simplex(2, degree=2)


def design(samples, degree=2):
    return oracles.basis((2,), (degree,), samples.points.parameters).astype(float)


@pytest.mark.parametrize("outputs", [1, 40])
def test_recovers_a_polynomial_from_many_blocks(outputs):
    space = BezierSpace.simploid((2, 1), degree=(3, 2))
    truth, points = random_model(space, outputs), sample(space, 9000, seed=0)
    result = fit(space, Samples(points, truth(points))).require_success()
    torch.testing.assert_close(result.model.coefficients, truth.coefficients, rtol=0, atol=1e-11)
    assert result.rank == 30
    assert result.metrics["data_mse"] < 1e-26


@pytest.mark.parametrize("rows", [20, 300])
@pytest.mark.parametrize("penalty", [QuadraticPenalty(), QuadraticPenalty(0.01, 0.2)])
@pytest.mark.parametrize("fixed", [{}, {(2, 0, 0): [1, -1], 4: [0.1, 0.3]}])
def test_the_stated_objective_is_minimised(rows, penalty, fixed):
    samples = noisy_samples(SPACE, rows)
    result = fit(SPACE, samples, penalty=penalty, fixed=FixedControls(fixed)).require_success()
    p, ends = result.model.coefficients, SPACE.adjacency().T
    errors = (torch.tensor(design(samples)) @ p - samples.values).square().sum(1)
    loss = errors @ samples.weights / samples.weights.sum()
    roughness = (p[ends[0]] - p[ends[1]]).square().sum()
    objective = loss + penalty.ridge * p.square().sum() + penalty.smoothness * roughness
    free = [1, 2, 3, 5] if fixed else list(range(6))
    assert torch.autograd.grad(objective, p)[0][free].abs().max() < 1e-13
    assert result.metrics["objective"] == pytest.approx(objective.item(), rel=1e-12)
    assert result.metrics["data_mse"] == pytest.approx(loss.item() / 2, rel=1e-12)
    assert not fixed or p[[0, 4]].tolist() == [[1, -1], [0.1, 0.3]]
    weighted = design(samples)[:, free] * samples.weights.sqrt().numpy()[:, None]
    assert result.diagnostics.data.condition_number == pytest.approx(np.linalg.cond(weighted))


def test_weights_count_as_repeats_at_any_scale():
    samples, counts = noisy_samples(SPACE, 30), np.arange(30) % 4
    repeated = samples.take(np.repeat(np.arange(30), counts))
    expected = fit(SPACE, Samples(repeated.points, repeated.values)).model.coefficients
    for scale in 1, 1e-300, 1e307:
        weighted = Samples(samples.points, samples.values, weights=counts * scale)
        torch.testing.assert_close(fit(SPACE, weighted).model.coefficients, expected)


@pytest.mark.parametrize("repeats", [1, 500])
def test_too_few_distinct_points_give_the_minimum_norm_failure(repeats):
    space = BezierSpace.simplex(2, degree=5)
    few = noisy_samples(space, 10)
    with pytest.warns(ConvergenceWarning, match="10 of 21"):
        result = fit(space, few.take(np.tile(np.arange(10), repeats)))
    assert (result.success, result.status, result.rank) == (False, "rank_deficient", 10)
    assert result.condition_number == np.inf
    expected = np.linalg.pinv(design(few, 5)) @ few.values.numpy()
    np.testing.assert_allclose(result.model.coefficients.detach(), expected, atol=1e-9)
    with pytest.raises(ConvergenceError, match="lower the degree"):
        result.require_success()
    cured = fit(space, few, penalty=QuadraticPenalty(smoothness=1e-6))
    assert (cured.success, cured.rank, cured.diagnostics.data.rank) == (True, 21, 10)


def test_every_control_may_be_fixed():
    space, fixed = BezierSpace.simplex(1, degree=1), FixedControls({0: 1, 1: 3})
    result = fit(space, Samples([[0.5, 0.5]], [4]), fixed=fixed, penalty=QuadraticPenalty(ridge=1))
    assert result.success
    assert result.metrics["objective"] == 4 + 10


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({(3, 0): 1}, r"\(3, 0\) is not in a cell of degree 2"),
        ({3: 1}, "fixed control 3 is past the 3"),
        ({0: [1, 2]}, "2 values for 1 outputs"),
        ({0: 1, (2, 0): 2}, "fixed twice"),
        ({0: np.nan}, "finite"),
    ],
)
def test_bad_fixed_controls(fixed, message):
    samples = Samples(line([0, 0.5, 1]), [1, 2, 3])
    with pytest.raises(ValueError, match=message):
        fit(BezierSpace.simplex(1, degree=2), samples, fixed=FixedControls(fixed))


def test_bad_input():
    with pytest.raises(ValueError, match=r"samples row 0 sums to 0\.99, .*Points\.from_amounts"):
        fit(SPACE, Samples([[0.33] * 3], [1]))
    for nothing in Samples([], []), Samples([[1, 0, 0]], [1], weights=[0]):
        with pytest.raises(ValueError, match="nothing to fit"):
            fit(SPACE, nothing)
    for bad in -1, np.nan, np.inf:
        with pytest.raises(ValueError, match="ridge must be finite and non-negative"):
            QuadraticPenalty(ridge=bad)
    huge = BezierSpace.simplex(3, degree=150)
    with pytest.raises(ValueError, match="GiB of memory"):
        fit(huge, Samples([[1, 0, 0, 0]], [1]), penalty=QuadraticPenalty(ridge=1))


@pytest.mark.parametrize(("name", "degree"), [("Pontius", 2), ("Wampler4", 5), ("Filip", 10)])
def test_nist_certified_residual_deviation(shared, name, degree):
    path = shared / "data" / "nist" / f"{name}.dat"
    certified = re.search(r"Residual\s+Standard Deviation\s+(\S+)", path.read_text())[1]
    y, x = np.loadtxt(path, skiprows=60).T
    samples = Samples(line((x - x.min()) / np.ptp(x)), y)
    mse = fit(BezierSpace.simplex(1, degree=degree), samples).require_success().metrics["data_mse"]
    deviation = np.sqrt(mse * len(y) / (len(y) - degree - 1))
    assert deviation == pytest.approx(float(certified), rel=1e-12, abs=0)


@pytest.mark.parametrize(("degree", "expected"), [(2, 2.8001e-4), (3, 8.2577e-5)])
def test_group_lasso_test_error(shared, degree, expected):
    def read(name):
        return np.loadtxt(shared / "data" / "pareto" / f"grouplasso_{name}.txt")

    result = fit(BezierSpace.simplex(2, degree=degree), Samples(read("train_w"), read("train_x")))
    errors = result.model(read("test_w")).detach().numpy() - read("test_x")
    assert f"{np.square(errors).sum(1).mean():.4e}" == f"{expected:.4e}"
