import inspect

import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.distributions import Normal, kl_divergence

from bsfnum import Ensemble
from bsfnum.layers import BayesianConv1d, BayesianConv2d, BayesianLinear
from bsfnum.losses import VariationalLoss
from bsfnum.utils import enable_dropout, get_total_kl, prune_model, to_bayesian
from tests.networks import Around, FusedAttention, mlp, rows

PAIRS = [
    (BayesianLinear, nn.Linear, (4, 3), (4,)),
    (BayesianLinear, nn.Linear, (4, 3, False, "cpu", torch.float64), (2, 4)),
    (BayesianConv1d, nn.Conv1d, (4, 2, 4, 1, "same", 2, 2, False, "circular"), (4, 9)),
    (BayesianConv2d, nn.Conv2d, (2, 3, (3, 2), 2, 1), (2, 4, 4)),
    (BayesianConv2d, nn.Conv2d, (2, 2, 3, 1, "same", 1, 2, True, "reflect"), (2, 4, 4)),
]


@pytest.mark.parametrize(("kind", "plain", "arguments", "shape"), PAIRS)
def test_layers_are_drop_ins(kind, plain, arguments, shape):
    names = [list(inspect.signature(each).parameters) for each in (kind, plain)]
    assert names[0] == [*names[1], "prior_sigma", "init_sigma"]
    torch.manual_seed(0)
    reference = plain(*arguments)
    torch.manual_seed(0)
    layer, x = (
        kind(*arguments, init_sigma=0.3),
        torch.randn(1, *shape, dtype=reference.weight.dtype),
    )
    assert torch.equal(layer.eval()(x), reference(x))
    assert torch.equal(to_bayesian(reference.eval())(x), reference(x))

    samples = layer.train()(x.expand(5000, *shape))
    for parameter in reference.parameters():
        nn.init.constant_(parameter, 0.3**2)
    torch.testing.assert_close(samples.var(0), reference(x**2)[0], rtol=0.1, atol=0)
    torch.testing.assert_close(samples.mean(0), layer.eval()(x)[0], rtol=0, atol=0.1)


def test_kl_is_summed_and_matches_torch_distributions():
    layer = BayesianLinear(3, 2, bias=False, init_sigma=0.5)
    nn.init.ones_(layer.w_mu)
    assert get_total_kl(layer).item() == pytest.approx(4.908883, abs=1e-5)
    conv = BayesianConv2d(2, 3, 2, dtype=torch.float64, prior_sigma=0.7)
    nn.init.uniform_(conv.w_rho, -60, 30)
    expected = sum(
        kl_divergence(
            Normal(mu, nn.functional.softplus(rho)), Normal(0, conv.w_mu.new_tensor(0.7))
        ).sum()
        for mu, rho in ((conv.w_mu, conv.w_rho), (conv.b_mu, conv.b_rho))
    )
    torch.testing.assert_close(get_total_kl(nn.Sequential(conv, conv)), expected)


def test_vanishing_scales_and_zero_inputs_leave_everything_finite():
    layer = BayesianLinear(3, 2, bias=False)
    nn.init.constant_(layer.w_rho[0], -200)
    loss = get_total_kl(layer) + layer(torch.tensor([[0.0, 0, 0], [1, 2, 3]])).sum()
    loss.backward()
    assert all(each.isfinite().all() for each in (loss, layer.w_mu.grad, layer.w_rho.grad))
    assert layer.w_rho.grad[0].tolist() == [-1] * 3


def test_pruned_weights_stay_zero_under_training_and_in_ensembles():
    layer = BayesianLinear(4, 1, bias=False, init_sigma=1)
    optimiser = torch.optim.Adam(layer.parameters(), 0.01)

    def step():
        optimiser.zero_grad()
        (layer(rows(8)).sum() + get_total_kl(layer)).backward()
        optimiser.step()

    step()
    layer.w_mu.data = torch.tensor([[0.1, -2, -0.5, 3]])
    assert prune_model(layer) == 0.5
    for _ in range(5):
        step()
    twin = BayesianLinear(4, 1, bias=False)
    twin.load_state_dict(layer.state_dict())
    pruned_inputs = torch.eye(4)[[0, 2]]
    assert get_total_kl(layer).isfinite()
    assert (twin.weight != 0).tolist() == [[False, True, False, True]]
    assert not twin(pruned_inputs).any()
    assert not Ensemble.from_stochastic(twin).members(pruned_inputs).any()
    assert prune_model(twin, threshold=0) == 0.5
    twin.reset_parameters()
    assert twin.weight.all()


def test_conversion_copies_and_keeps_sharing():
    first, tied = nn.Linear(4, 4), nn.Linear(4, 4, bias=False)
    tied.weight = first.weight
    model = nn.Sequential(first, nn.ReLU(), first, tied).eval()
    converted = to_bayesian(model, prior_sigma=2)
    assert torch.equal(converted(rows(3)), model(rows(3)))
    assert converted[0] is converted[2]
    assert converted[3].w_rho is converted[0].w_rho
    assert get_total_kl(converted) == converted[0].kl_divergence()
    assert type(model[0]) is nn.Linear
    assert converted[0].w_mu.data_ptr() != first.weight.data_ptr()


@pytest.mark.parametrize(
    "model",
    [
        nn.Sequential(nn.BatchNorm1d(4), mlp()),
        Around(nn.Dropout1d()),
        Around(nn.AlphaDropout()),
        Around(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)),
        Around(nn.GRU(8, 8, 2, dropout=0.5), lambda m, h: m(h)[0]),
        Around(FusedAttention()),
    ],
)
@torch.no_grad()
def test_enable_dropout_reaches_the_whole_family_and_nothing_else(model):
    enable_dropout(model.eval())
    assert not torch.equal(model(rows(9)), model(rows(9)))
    others = nn.BatchNorm1d | nn.Linear | nn.LayerNorm
    assert not any(module.training for module in model.modules() if isinstance(module, others))


def test_mistakes_are_errors():
    for operation in enable_dropout, get_total_kl, prune_model, to_bayesian:
        with pytest.raises(ValueError, match="model has no"):
            operation(nn.ReLU())
    with pytest.raises(ValueError, match="init_sigma must be finite and positive"):
        BayesianLinear(2, 2, init_sigma=0)
    with pytest.raises(TypeError, match="prior_sigma="):
        BayesianLinear(2, 2, 0.5)


def test_the_variational_recipe_learns_digits_with_defaults():
    x, y = load_digits(return_X_y=True)
    images = torch.tensor(x / 16, dtype=torch.float32).view(-1, 1, 8, 8)
    train, test, labels, truth = train_test_split(images, torch.tensor(y), random_state=0)
    torch.manual_seed(0)
    model = nn.Sequential(
        BayesianConv2d(1, 8, kernel_size=3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        BayesianLinear(8 * 4 * 4, 10),
    )
    batches = list(zip(train.split(64), labels.split(64), strict=True))
    criterion = VariationalLoss(nn.CrossEntropyLoss(reduction="none"), num_batches=len(batches))
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
    for inputs, targets in batches * 100:
        optimiser.zero_grad()
        criterion(model(inputs), targets, get_total_kl(model)).backward()
        optimiser.step()
    predicted = Ensemble.from_stochastic(model, mode="bayesian", seed=0).predict_proba(test)
    assert (predicted.argmax(1) == truth).double().mean() >= 0.95


def test_torch_s_initialisers_reach_the_means():
    layer = BayesianLinear(4, 1).eval()
    nn.init.constant_(layer.weight, 2)
    layer.bias.data.fill_(3)
    assert layer(torch.ones(4)).item() == 11
