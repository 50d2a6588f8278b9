import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.func import functional_call, hessian, jacfwd, jacrev

from bsfnum import BezierModel, BezierSpace, Ensemble, Points
from bsfnum.sampling import grid, sample
from tests import oracles
from tests.inputs import MIXED_CELLS, line, random_model


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=2),
    st.integers(1, 3),
)
def test_predictions_match_the_rational_basis(factors, outputs):
    dimensions, degrees = zip(*factors, strict=True)
    space = BezierSpace.simploid(dimensions, degree=degrees)
    model, points = random_model(space, outputs), sample(space, 3, seed=1)
    basis = oracles.basis(dimensions, degrees, points.parameters)
    expected = (basis @ oracles.rational(model.coefficients.detach())).astype(float)
    np.testing.assert_allclose(model(points).detach(), expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("degree", [30, 35, 70, 1000])
def test_high_degrees_reproduce_a_line(degree):
    model = BezierModel(BezierSpace.simplex(1, degree=degree), np.arange(degree + 1) / degree)
    x = torch.tensor([0.3], dtype=torch.float64, requires_grad=True)
    value = model(line(x))
    assert value.item() == pytest.approx(0.3, abs=1e-12)
    assert torch.autograd.grad(value, x)[0].item() == pytest.approx(1, abs=1e-9)


def test_a_row_has_the_same_bits_in_any_batch():
    space = BezierSpace.simplex(3, degree=5)
    model, rows = random_model(space, 3), sample(space, 70_000, seed=0).parameters
    whole = model(rows)
    with torch.no_grad():
        for part in slice(1), slice(5, 22), slice(65_530, 65_541), slice(3, None, 7):
            assert torch.equal(model(rows[part]), whole[part])
        assert torch.equal(BezierModel(space, model.coefficients[:, 2])(rows), whole[:, 2:])


@pytest.mark.parametrize(
    "space", [BezierSpace.simplex(2, degree=3), BezierSpace.simploid((1, 1), degree=(2, 0))]
)
def test_first_and_second_derivatives_at_vertices_and_inside(space):
    model = random_model(space)
    rows = torch.cat([grid(space, 1).parameters, sample(space, 2, seed=0).parameters])
    inputs = rows.requires_grad_(), model.coefficients

    def predict(points, coefficients):
        return functional_call(model, {"coefficients": coefficients}, points)

    assert torch.autograd.gradcheck(predict, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(predict, inputs)


@pytest.mark.parametrize(
    "second",
    [
        hessian,
        lambda f: jacrev(jacrev(f)),
        lambda f: jacrev(jacfwd(f)),
        lambda f: jacfwd(jacfwd(f)),
    ],
)
def test_function_transforms_give_the_closed_form_hessian(second):
    model = BezierModel(BezierSpace.simplex(1, degree=2), [2, 3, 5])  # 2a² + 6ab + 5b²
    hessians = torch.vmap(second(lambda row: model(row[None]).sum()))(line([0, 0.25, 1]))
    torch.testing.assert_close(hessians, torch.tensor([[4.0, 6], [6, 10]]).double().expand(3, 2, 2))


def test_vmap_over_coefficients():
    space = BezierSpace.simplex(2, degree=2)
    models, rows = [random_model(space, seed=k) for k in range(3)], grid(space, 3).parameters
    stacked = torch.func.stack_module_state(models)[0]
    batched = torch.vmap(lambda state: functional_call(models[0], state, rows))(stacked)
    torch.testing.assert_close(batched, torch.stack([model(rows) for model in models]))


def test_pickle_copy_and_state_dict():
    space = BezierSpace.simploid((2, 1), degree=(2, 3))
    model, other, points = random_model(space), random_model(space, seed=1), grid(space, 3)
    expected = model(points)
    other.load_state_dict(model.state_dict())
    for twin in pickle.loads(pickle.dumps(model)), copy.deepcopy(model), other:
        assert twin.space == space
        assert torch.equal(twin(points), expected)


def test_dtypes_and_empty_input():
    model = BezierModel(BezierSpace.simplex(1, degree=1), torch.tensor([1.0, 3.0]))
    assert model(torch.tensor([[0.5, 0.5]])).dtype == torch.float32
    assert model([[0.5, 0.5]]).dtype == torch.float64
    assert model([]).shape == (0, 1)


def test_coefficients_are_copied_and_checked():
    space, values = BezierSpace.simplex(1, degree=1), torch.ones(2, 1)
    model = BezierModel(space, values)
    values.zero_()
    assert model([[1, 0]]).item() == 1
    with pytest.raises(ValueError, match=r"3 rows.*2 control points"):
        BezierModel(space, [1, 2, 3])
    with pytest.raises(ValueError, match="coefficients row 1 holds NaN"):
        BezierModel(space, [1, np.nan])
    with pytest.raises(ValueError, match="from_amounts"):
        model([[50, 50]])


def test_points_made_in_inference_mode_can_be_trained_on():
    model = random_model(BezierSpace.simplex(2, degree=2), outputs=1)
    with torch.inference_mode():
        points = sample(model.space, 5, seed=0)
    model(points).sum().backward()
    assert model.coefficients.grad.sum().item() == pytest.approx(5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "space",
    [
        BezierSpace.simplex(2, 0),
        BezierSpace.simplex(3, 5),
        BezierSpace.simploid((1, 2), (3, 1)),
        BezierSpace.glued(MIXED_CELLS, 3),
    ],
)
def test_the_kernel_s_gradients_are_those_of_plain_torch(space, dtype):
    committee = Ensemble(random_model(space, 3, seed) for seed in range(2)).to(dtype)
    points = Points.concatenate([sample(space, 37, seed=0), grid(space, 1)]).to(dtype=dtype)
    inputs = [points.parameters.requires_grad_(), *committee.parameters()]
    for values in committee.members(points), committee.models[1](points):
        quick, plain = (
            torch.autograd.grad(values.sin().sum(), inputs, None, True, graph, allow_unused=True)
            for graph in (False, True)
        )
        torch.testing.assert_close(quick, plain, rtol=1e-5, atol=1e-5)


def test_a_batch_of_gradients_gives_the_basis():
    model, rows = random_model(BezierSpace.simplex(1, 2), 1), line([0.5, 1])
    eye = torch.eye(2, dtype=torch.float64)[..., None]
    basis = torch.autograd.grad(model(rows), model.coefficients, eye, is_grads_batched=True)[0]
    assert basis[..., 0].tolist() == [[0.25, 0.5, 0.25], [0, 0, 1]]
