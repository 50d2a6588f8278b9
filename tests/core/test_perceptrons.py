"""Perceptrons skip their modules, and must behave as if they did not."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from bsfnum import Ensemble
from bsfnum.core import perceptrons
from tests.networks import rows

ACTIVATIONS = [nn.ReLU, nn.Tanh, nn.GELU, nn.Sigmoid, nn.LeakyReLU, nn.ELU, lambda: nn.SiLU(True)]


def network(activation=nn.ReLU, width=6, bias=True, p=0.3):
    hidden = nn.Linear(4, width), activation(), nn.Dropout(p), nn.Linear(width, 5, bias)
    return nn.Sequential(*hidden, activation(), nn.Dropout(p), nn.Linear(5, 2)).double()


def plainly(models, x):
    return torch.stack([model.eval()(x) for model in models])


@settings(max_examples=40)
@given(
    st.sampled_from(ACTIVATIONS), st.sampled_from([0, 1, 9, 50_000]), st.booleans(), st.booleans()
)
def test_members_equal_their_own_calls(activation, count, bias, grad):
    models, x = [network(activation, bias=bias) for _ in range(3)], rows(count).double()
    with torch.set_grad_enabled(grad):
        outputs, expected = Ensemble(models).members(x), plainly(models, x)
    torch.testing.assert_close(outputs, expected)
    if grad:
        weights = [*models[1].parameters()]
        torch.testing.assert_close(
            *(torch.autograd.grad(y.square().sum(), weights) for y in (outputs, expected))
        )


def hold_bias_as_buffer(model):
    bias = model[0].bias.detach() + 1
    del model[0].bias
    model[0].register_buffer("bias", bias)


CHANGES = {
    "data": lambda model: model[0].weight.data.mul_(2),
    "layer": lambda model: model.__setitem__(1, nn.Tanh()),
    "option": lambda model: setattr(model[1], "negative_slope", 0.5),
    "hook": lambda model: model[3].register_forward_hook(lambda _, __, output: -output),
    "forward": lambda model: setattr(model[1], "forward", torch.sin),
    "no bias": lambda model: setattr(model[0], "bias", None),
    "buffer": hold_bias_as_buffer,
    "parametrized": lambda model: nn.utils.parametrize.register_parametrization(
        model[0], "weight", nn.Tanh()
    ),
    "width": lambda model: model._modules.update(network(nn.LeakyReLU, 9)._modules),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("count", [5, 50_000])
def test_any_change_to_a_member_reaches_the_ensemble(change, count):
    models, x = [network(nn.LeakyReLU) for _ in range(3)], rows(count).double()
    before = (ensemble := Ensemble(models)).members(x)
    CHANGES[change](models[1])
    torch.testing.assert_close(after := ensemble.members(x), plainly(models, x))
    assert not torch.allclose(before, after)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("count", "p"), [(0, 0.3), (3, 0.3), (3000, 0.3), (200, 0.9), (200, 1.0)])
@pytest.mark.parametrize("grad", [False, True])
def test_dropout_members_have_the_masks_of_any_other_network(
    activation, count, p, grad, monkeypatch
):
    ensemble = Ensemble.from_stochastic(network(activation, p=p), 7, seed=0)
    with torch.set_grad_enabled(grad):
        quick = ensemble.members(x := rows(count))
        monkeypatch.setattr(perceptrons, "layers_of", lambda *_: None)
        torch.testing.assert_close(quick, ensemble.members(x))


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(2, 3, 2), nn.Dropout2d(), nn.Conv2d(3, 3, 2))
        self.flatten = torch.reshape

    def forward(self, x):
        return self.flatten(self.layers(x), (len(x), -1))


def test_a_network_may_view_its_convolutions():
    model, x = Viewing(), torch.randn(3, 2, 5, 5)
    expected = Ensemble.from_stochastic(model, 4, seed=0).members(x)
    model.flatten = torch.Tensor.view
    torch.testing.assert_close(Ensemble.from_stochastic(model, 4, seed=0).members(x), expected)


def test_an_ensemble_can_be_mapped():
    models, x = [network() for _ in range(2)], rows(6).double().view(3, 2, 4)
    torch.testing.assert_close(torch.vmap(Ensemble(models))(x), plainly(models, x).mean(dim=0))
