"""What is particular to deep ensembles, variational inference and probabilistic backpropagation."""

import copy
import math

import pytest
import torch
from scipy import stats
from torch import nn
from torch.distributions import Normal

from bsfnum.layers import BayesianLinear
from bsfnum.methods import DeepEnsemble, ProbabilisticBackprop, VariationalInference
from bsfnum.methods._adapter import Adapter
from bsfnum.methods._data import Batch
from bsfnum.methods._folds import can_stack
from bsfnum.methods._moments import through_activation
from bsfnum.methods.variational import renyi_bound
from tests.methods.problems import curve, loader, network
from tests.networks import Around, rows


def test_a_deep_ensemble_predicts_with_all_ten_members_and_cycles():
    method, (x, y) = DeepEnsemble(network(), seed=0), curve()
    method.fit(loader(x, y), epochs=2)
    models = method.sample_models(12)
    outputs = torch.stack([model(x) for model in models])
    assert all(type(model) is nn.Sequential for model in models)
    assert len(outputs.unique(dim=0)) == 10
    assert torch.equal(outputs[10:], outputs[:2])
    torch.testing.assert_close(method.predict(x, n_samples=2)[0], outputs[:10].mean(0))


@pytest.mark.parametrize("validated", [False, True])
def test_members_learn_the_same_together_apart_and_in_workers(validated):
    x, y = (part.double() for part in curve())
    model = nn.Sequential(
        nn.Linear(1, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 1)
    )
    results = []
    for options in {}, {"vectorize": False}, {"vectorize": False, "n_jobs": 2 if validated else 1}:
        method = DeepEnsemble(model.double(), seed=0, n_members=3, **options)
        method.fit(loader(x, y, shuffle=False), [(x, 2000 - y)] if validated else None, epochs=6)
        results.append(method.predict(x))
    torch.testing.assert_close(results[0], results[1])
    torch.testing.assert_close(results[1], results[2])


def test_a_network_that_vmap_cannot_run_trains_apart_and_keeps_frozen_weights():
    model = Around(nn.Linear(8, 8), lambda m, h: m(h) if m(h).sum().item() < 1e9 else h)
    model.first.requires_grad_(False)
    method = DeepEnsemble(model, seed=0, n_members=2)
    assert not can_stack(model, rows(3))
    method.fit(loader(rows(30), rows(30)[:, :2]), epochs=2)
    a, b = method.sample_models(2)
    assert torch.equal(a.first.weight, model.first.weight)
    assert not torch.equal(a.module.weight, b.module.weight)


def test_a_deep_ensemble_learns_where_the_noise_is():
    torch.manual_seed(0)
    x = 2 * torch.rand(600, 1) - 1
    method = DeepEnsemble(nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1)), seed=0)
    method.fit(loader(x, x + (1.1 + x) * torch.randn(600, 1), batch_size=100), epochs=60)
    deviations = method.predict([[-0.6], [0.6]])[1].sqrt()[:, 0]
    assert deviations.tolist() == pytest.approx([0.5, 1.7], rel=0.25)


@pytest.mark.parametrize("alpha", [-2, 0, 0.5, 1 - 1e-6, 1, 3])
def test_the_renyi_bound_at_the_exact_posterior_is_the_log_evidence(alpha):
    x, y = torch.tensor([[1.0], [2], [-1]]).double(), torch.tensor([[0.5], [2], [0]]).double()
    precision = 1 / 0.7**2 + x.square().sum().item()
    layer = BayesianLinear(
        1, 1, False, dtype=torch.float64, prior_sigma=0.7, init_sigma=precision**-0.5
    )
    layer.w_mu.data = x.T @ y / precision
    evidence = stats.multivariate_normal(cov=0.7**2 * x @ x.T + torch.eye(3)).logpdf(y[:, 0])

    def bound(samples):
        torch.manual_seed(0)
        return renyi_bound(
            layer, lambda: Normal(layer(x), 1).log_prob(y).sum(), alpha, samples
        ).item()

    assert bound(3) == pytest.approx(evidence, abs=1e-8)
    # One deviation away, it falls short by the Rényi divergence, alpha / 2.
    layer.w_mu.data += precision**-0.5
    if 0 <= alpha <= 1:
        assert bound(1500) == pytest.approx(evidence - alpha / 2, abs=0.12)


@pytest.mark.parametrize("alpha", [1, 0.5])
def test_variational_inference_finds_a_one_weight_posterior(alpha):
    x = torch.linspace(-1, 1, 50)[:, None]
    y = 0.8 * x + 0.3 * (-1) ** torch.arange(50)[:, None]
    model = BayesianLinear(1, 1, bias=False, init_sigma=0.03)
    method = VariationalInference(model, seed=0, alpha=alpha, train_samples=4)
    method.fit([(x, y)], epochs=700, lr=0.05)
    slopes = torch.cat([each(torch.ones(1, 1)) for each in method.sample_models(300)])
    assert slopes.mean().item() == pytest.approx(
        ((x * y).sum() / x.square().sum()).item(), abs=0.04
    )
    assert slopes.std().item() == pytest.approx(0.3 / x.norm().item(), rel=0.25)


def test_activation_moments_match_integration():
    mean, variance = torch.tensor([0.3]).double(), torch.tensor([0.49]).double()
    for function, scalar in (torch.relu, lambda z: max(z, 0)), (nn.Tanh(), math.tanh):
        first = stats.norm(0.3, 0.7).expect(scalar)
        second = stats.norm(0.3, 0.7).expect(lambda z, f=scalar: f(z) ** 2)
        moments = torch.cat(through_activation(function, mean, variance)).tolist()
        assert moments == pytest.approx([first, second - first**2], abs=1e-4)


def test_one_filtering_step_on_one_weight_is_the_conjugate_update():
    method = ProbabilisticBackprop(nn.Linear(1, 1, bias=False))
    method._adapter = Adapter(torch.zeros(1), torch.ones(1))
    beliefs = method._blank_member()
    before = copy.deepcopy(beliefs)
    beliefs.step(Batch(torch.tensor([[2.0]]), torch.tensor([[3.0]]), torch.arange(1)), 0)
    precision = 1 / before.variance + 4 / before.noise_variance
    torch.testing.assert_close(beliefs.variance, 1 / precision)
    expected = (before.mean / before.variance + 6 / before.noise_variance) / precision
    torch.testing.assert_close(beliefs.mean, expected)


def test_replicated_points_are_known_to_every_member():
    torch.manual_seed(0)
    x = torch.linspace(-1.5, 1.5, 5).repeat(24)[:, None]
    method = DeepEnsemble(nn.Sequential(nn.Linear(1, 32), nn.ReLU(), nn.Linear(32, 1)), seed=0)
    method.fit([(x, 10 * torch.sin(2 * x) + 0.1 * torch.randn(120, 1))], epochs=800)
    mean, variance = method.predict(x[:5])
    assert (mean - 10 * torch.sin(2 * x[:5])).abs().max() < 0.2
    assert variance.sqrt().max() < 0.4
