import numpy as np
import pytest
import torch

from bsfnum import BezierModel, BezierSpace, Ensemble, elevate_degree, reduce_degree
from bsfnum.sampling import grid, sample
from tests.inputs import MIXED_CELLS, line, random_model


@pytest.mark.parametrize(
    ("space", "degree"),
    [
        (BezierSpace.simplex(1, degree=0), 3),
        (BezierSpace.simplex(1, degree=3), 80),
        (BezierSpace.simplex(4, degree=2), 5),
        (BezierSpace.simploid((2, 1), degree=(2, 3)), (4, 3)),
        (BezierSpace.glued(MIXED_CELLS, degree=2), 4),
    ],
)
def test_elevation_keeps_the_function_and_reduction_undoes_it(space, degree):
    model, points = random_model(space), grid(space, 6)
    raised = elevate_degree(model, degree)
    assert raised.space == space.with_degree(degree)
    torch.testing.assert_close(raised(points), model(points), rtol=0, atol=1e-13)
    lowered = reduce_degree(raised, space.degree)
    torch.testing.assert_close(lowered.coefficients, model.coefficients, rtol=0, atol=1e-12)


def test_the_best_line_for_a_parabola():
    reduced = reduce_degree(BezierModel(BezierSpace.simplex(1, degree=2), [0, 0, 1]), 1)
    assert reduced(line([0, 1]))[:, 0].tolist() == pytest.approx([-1 / 6, 5 / 6])  # x - 1/6


@pytest.mark.parametrize(
    "space", [BezierSpace.simploid((2, 1), degree=4), BezierSpace.glued(MIXED_CELLS, degree=4)]
)
def test_the_error_of_reduction_is_orthogonal_to_the_smaller_space(space):
    model, points = random_model(space, 1), sample(space, 1 << 16, "sobol", seed=0)
    reduced = reduce_degree(model, 2)
    basis = BezierModel(reduced.space, np.eye(reduced.space.n_controls))(points)
    error = model(points) - reduced(points)
    assert (basis.T @ error / basis.norm(dim=0)[:, None] / error.norm()).abs().max() < 5e-3


def test_reduction_on_one_glued_cell_equals_the_closed_form():
    glued = BezierSpace.glued([[[0, 1], [2, 3], [4, 5]]], degree=(4, 3))
    plain = BezierSpace.simploid((2, 1), degree=(4, 3))
    torch.testing.assert_close(
        *(reduce_degree(random_model(space), (2, 1)).coefficients for space in (glued, plain))
    )


def test_members_of_different_degrees_join_one_committee():
    models = [random_model(BezierSpace.simplex(2, degree=d)).float() for d in (1, 2, 3)]
    committee = Ensemble(elevate_degree(model, 3) for model in models)
    assert committee.coefficients.dtype == torch.float32
    with pytest.raises(ValueError, match="use reduce_degree"):
        elevate_degree(models[2], 2)
    with pytest.raises(ValueError, match="use elevate_degree"):
        reduce_degree(models[0], 2)
