import numpy as np
import pytest
import torch

from bsfnum import (
    BezierModel,
    BezierSpace,
    ConvergenceWarning,
    FixedControls,
    PreconditionedSGD,
    QuadraticPenalty,
    Samples,
    fit,
    linear_scalarization,
    minimize,
)
from bsfnum.model_selection.elastic_net_grid import elastic_net_grid
from bsfnum.sampling import grid, sample

SPACE = BezierSpace.simplex(2, 3)
START = BezierModel(SPACE, np.zeros((10, 3)))
LOCATION = linear_scalarization(lambda x: (x[:, None] - torch.eye(3)).square().sum(2))


@pytest.mark.parametrize("method", [None, PreconditionedSGD(999, 0.2, 32, gradient_tolerance=1e-8)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_location_problem_s_pareto_set_is_its_weights(method, dtype):
    if method and dtype == torch.float32:
        method = PreconditionedSGD(999, 0.2, gradient_tolerance=1e-6)
    start = BezierModel(SPACE, torch.zeros(10, 3, dtype=dtype))
    result, points = (
        minimize(start, LOCATION, method=method, seed=0).require_success(),
        grid(SPACE, 5),
    )
    torch.testing.assert_close(result.model(points), points.parameters, atol=2e-3, rtol=0)
    assert result.objective == pytest.approx(0.5, abs=0.01)
    assert result.model.coefficients.dtype == dtype
    assert not start.coefficients.any()


def test_a_squared_loss_gives_least_squares_with_its_penalty_and_fixed_controls():
    space = BezierSpace.glued([[0, 1, 2], [1, 2, 3]], 2)
    points = sample(space, 50, seed=0)
    values, fixed = (
        points.parameters.sin(),
        FixedControls.from_cells(space, [(1, (0, 0, 2), [1, 2, 3])]),
    )
    options = {"penalty": QuadraticPenalty(0.01, 0.02), "fixed": fixed}
    start = BezierModel(space, np.ones((space.n_controls, 3)))
    found = minimize(start, lambda x, _: (x - values).square().sum(1), points=points, **options)
    exact = fit(space, Samples(points, values), **options)
    torch.testing.assert_close(
        found.model.coefficients, exact.model.coefficients, atol=1e-5, rtol=0
    )
    assert found.objective == pytest.approx(exact.metrics["objective"])
    basis = space.basis(points)
    torch.testing.assert_close(basis.matmat(exact.model.coefficients), exact.model(points))
    torch.testing.assert_close(basis.rmatmat(values), basis.to_dense().T @ values)
    with pytest.raises(ValueError, match="fixed twice"):
        FixedControls.from_cells(space, [(0, (0, 2, 0), 1), (1, (2, 0, 0), 2)])


def test_one_preconditioned_step_of_a_half_nearly_solves_a_squared_loss():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        found = minimize(START, LOCATION, method=PreconditionedSGD(1, 0.5), n_samples=8192, seed=0)
    np.testing.assert_allclose(
        found.model.coefficients.detach(), SPACE.shapes[0].indices / 3, atol=0.02
    )


@pytest.mark.parametrize("method", [None, PreconditionedSGD()])
def test_a_callback_stops_it(method):
    found = minimize(START, LOCATION, method=method, callback=lambda step, _: step.iteration == 2)
    assert (found.status, found.success, found.n_iterations) == ("stopped", False, 2)


def test_a_divergence_keeps_a_finite_model():
    with pytest.warns(ConvergenceWarning, match="not finite"):
        found = minimize(START, LOCATION, method=PreconditionedSGD(step_size=1e30))
    assert found.model.coefficients.isfinite().all()


def test_a_step_out_of_the_loss_s_domain_is_taken_back():
    start = BezierModel(SPACE, np.full(10, 0.3))
    found = minimize(start, lambda x, _: (20 * x - x.log())[:, 0], seed=0).require_success()
    np.testing.assert_allclose(found.model.coefficients.detach(), 0.05, atol=1e-4)


def test_the_elastic_net_grid_has_pytorch_bsf_s_rows():
    rows = elastic_net_grid(3, 3, 2)
    assert rows.shape == (10, 3)
    np.testing.assert_allclose(
        rows[[0, 4, 6, 9]],
        [[0, 0, 1], [0.75974693, 0.12012654, 0.12012654], [1, 0, 0], [0, 0, 1]],
        atol=1e-8,
    )
