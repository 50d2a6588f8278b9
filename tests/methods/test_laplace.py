import numpy as np
import pytest
import torch
from scipy import optimize, stats
from torch import nn

from bsfnum.methods import LaplaceApproximation
from tests.methods.problems import fixed_problem, loader
from tests.networks import Around, rows

X = rows(40).double()
Y = X @ torch.tensor([1.0, -2, 0, 0.5]).double() + 3 + 0.5 * rows(40, seed=1)[:, 0]
DESIGN = nn.functional.pad(X, (0, 1), value=1)


def closed_form(prior, noise):
    covariance = torch.linalg.inv(DESIGN.T @ DESIGN / noise**2 + prior * torch.eye(5))
    return covariance @ DESIGN.T @ Y / noise**2, covariance


def linear(weights):
    model = nn.Linear(4, 1).double()
    nn.utils.vector_to_parameters(weights.clone(), model.parameters())
    return model


@pytest.mark.parametrize("epochs", [0, 500])
def test_a_linear_model_is_bayesian_linear_regression(epochs):
    weights, covariance = closed_form(prior=30, noise=0.5)
    model = linear(weights if epochs == 0 else 0 * weights)
    method = LaplaceApproximation(model, prior_precision=30, sigma_noise=0.5, seed=0)
    method.fit(loader(X, Y, batch_size=40), epochs=epochs, lr=0.1)
    mean, variance = method.predict(X)
    torch.testing.assert_close(mean[:, 0], DESIGN @ weights, rtol=0, atol=1e-6)
    torch.testing.assert_close(variance[:, 0], (DESIGN @ covariance * DESIGN).sum(1) + 0.25)


def test_tuning_finds_the_greatest_marginal_likelihood():
    def negative_log_evidence(logs):
        prior, noise = np.exp(logs)
        covariance = (DESIGN @ DESIGN.T).numpy() / prior + noise**2 * np.eye(40)
        return -stats.multivariate_normal(cov=covariance).logpdf(Y)

    prior, noise = np.exp(optimize.minimize(negative_log_evidence, [0, 0]).x)
    method = LaplaceApproximation(linear(closed_form(prior, noise)[0]))
    method.fit(loader(X, Y), epochs=0)
    assert (method.prior_precision_, method.sigma_noise_.item()) == pytest.approx(
        (prior, noise), 1e-4
    )


def test_samples_have_the_inverse_of_the_precision_as_covariance():
    x = torch.tensor([[1.0], [0]]).double()  # for (bias, weight), the precision is [[2, 1], [1, 1]]
    method = LaplaceApproximation(
        nn.Linear(1, 1).double(), prior_precision=1e-9, sigma_noise=1, seed=0
    )
    method.fit(loader(x, x), epochs=0)
    draws = torch.tensor([[m.bias.item(), m.weight.item()] for m in method.sample_models(3000)])
    torch.testing.assert_close(draws.T.cov(), torch.tensor([[1.0, -1], [-1, 2]]), rtol=0.08, atol=0)


# The expected figures in the next two tests are laplace-torch 0.5.1's, on the same problems.
@pytest.mark.parametrize(
    ("subset", "structure", "expected"),
    [
        ("all", "full", [1.65420457, 0.40291609]),
        ("all", "kron", [1.73909620, 0.09932786]),
        ("all", "diag", [0.75363140, 0.10946497]),
        ("last_layer", "full", [0.19217580, 0.11417304]),
        ("last_layer", "kron", [0.17721435, 0.06996602]),
        ("last_layer", "diag", [0.07589041, 0.09809957]),
    ],
)
def test_regression_variances_agree_with_laplace_torch(subset, structure, expected):
    model, x, y = fixed_problem(1)
    options = {"subset_of_weights": subset, "hessian_structure": structure}
    method = LaplaceApproximation(model, prior_precision=2, sigma_noise=0.5, seed=0, **options)
    method.fit(loader(x, y, batch_size=7), epochs=0)
    mean, variance = method.predict(3 * x[:2])
    assert torch.equal(mean, model(3 * x[:2]))
    assert (variance[:, 0] - 0.25).tolist() == pytest.approx(expected, rel=1e-6)
    draws = torch.stack([each(3 * x[:2]) for each in method.sample_models(500)])
    assert draws.var(0)[:, 0].tolist() == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(
    ("structure", "expected"), [("full", 28.337576), ("kron", 33.751398), ("diag", 37.665054)]
)
def test_classification_log_determinants_agree_with_laplace_torch(structure, expected):
    model, x, y = fixed_problem(3)
    method = LaplaceApproximation(
        model, "classification", hessian_structure=structure, prior_precision=2
    )
    method.fit(loader(x, y), epochs=0)
    assert -2 * method._posterior()[1].log().sum().item() == pytest.approx(expected)


def test_a_convolution_over_its_whole_input_is_factored_as_a_linear_layer_is():
    dense, x, y = fixed_problem(1)
    conv = nn.Conv1d(1, 4, 2).double()
    conv.weight.data, conv.bias.data = dense[0].weight.data[:, None], dense[0].bias.data
    results = []
    for model in dense, nn.Sequential(nn.Unflatten(1, (1, 2)), conv, nn.Flatten(), *dense[1:]):
        method = LaplaceApproximation(model, hessian_structure="kron")
        method.fit(loader(x, y), epochs=0)
        results.append(method.predict(x))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("structure", ["full", "kron"])
@pytest.mark.parametrize(
    "inner",
    [
        (nn.LayerNorm(8), lambda m, h: m(h).relu_()),
        (nn.LSTM(8, 8, batch_first=True), lambda m, h: m(h)[0]),
        (nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), lambda m, h: m(h)),
    ],
)
def test_other_layers_give_samples_that_match_the_predictions(inner, structure):
    torch.manual_seed(0)
    for weight in inner[0].parameters():
        weight.data.uniform_(-0.35, 0.35)
    method = LaplaceApproximation(Around(*inner), hessian_structure=structure, seed=0)
    method.fit(loader(rows(20), rows(20, seed=1)[:, :2]), epochs=1)
    draws = torch.stack([each(rows(2)) for each in method.sample_models(200)])
    expected = method.predict(rows(2))[1] - method.sigma_noise_**2
    torch.testing.assert_close(draws.var(0), expected, rtol=0.35, atol=0)


def test_a_last_layer_posterior_on_a_large_network_does_not_mistake_noise_for_signal():
    torch.manual_seed(0)
    x = torch.randn(700, 8)
    y = x[:, :1] + 0.5 * torch.randn(700, 1)
    hidden = nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
    method = LaplaceApproximation(nn.Sequential(*hidden, nn.Linear(64, 1)), seed=0)
    method.fit([(x[:200], y[:200])])
    mean, variance = method.predict(x[200:])
    assert 0.88 < ((mean - y[200:]).abs() < 1.96 * variance.sqrt()).double().mean() < 0.995
