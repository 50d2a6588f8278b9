"""What every posterior method promises."""

import copy
import functools
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from bsfnum import Ensemble, methods
from bsfnum.layers import BaseBayesianLayer
from bsfnum.metrics import interval_coverage
from tests.conftest import ROOT
from tests.methods.problems import bands, curve, loader, network

CASES = [(name, "regression") for name in methods.__all__]
CASES += [(name, "classification") for name in methods.__all__ if name != "ProbabilisticBackprop"]
every_case = pytest.mark.parametrize(("name", "task"), CASES)
every_method = pytest.mark.parametrize("name", methods.__all__)
X = torch.linspace(-1, 1, 7)[:, None]


def build(name, task, seed=0):
    return getattr(methods, name)(network(1 if task == "regression" else 3), task=task, seed=seed)


def data(task, seed=0):
    return loader(*(curve if task == "regression" else bands)(seed=seed))


@functools.cache
def fitted(name, task):
    method = build(name, task)
    method.fit(data(task), epochs=20 if name == "ProbabilisticBackprop" else 200)
    return method


@every_case
def test_use_before_fitting_is_an_error(name, task, tmp_path):
    method = build(name, task)
    method.save(tmp_path / "blank.pt")
    method.load(tmp_path / "blank.pt")
    assert not method.is_fitted
    for call in lambda: method.predict(X), method.sample_models:
        with pytest.raises(RuntimeError, match="not fitted"):
            call()


@every_method
def test_regression_is_accurate_and_covers_in_the_targets_units(name):
    x, y = curve(400, seed=1)
    mean, variance = fitted(name, "regression").predict(x.tolist())
    assert mean.shape == variance.shape == (400, 1)
    assert (mean[:, 0] - y).square().mean().sqrt() < 7.5
    radius = 1.96 * variance.sqrt()
    assert interval_coverage(mean - radius, mean + radius, y) > 0.88
    assert radius.mean() < 22


@pytest.mark.parametrize("name", [name for name, task in CASES if task == "classification"])
def test_classification_gives_probabilities_and_their_variance(name):
    x, y = bands(400, seed=1)
    probs, variance = fitted(name, "classification").predict(loader(x, y, shuffle=False))
    torch.testing.assert_close(probs.sum(1), torch.ones(400))
    assert (probs.argmax(1) == y).float().mean() > 0.9
    assert variance.shape == (400, 3)
    assert 0 < variance.max() <= 0.25


@every_method
def test_epistemic_uncertainty_grows_away_from_the_data(name):
    members = Ensemble.from_posterior(fitted(name, "regression"), 40, seed=0)
    assert members.members([[-5], [5]]).std(0).min() > 2 * members.members(X).std(0).mean()


@every_case
def test_sampled_models_are_independent_functions_that_agree_with_predict(name, task):
    method = copy.deepcopy(fitted(name, task))
    mean, variance = method.predict(X, n_samples=1000)
    models = method.sample_models(100)
    parts = [part for model in models for part in model.modules()]
    assert not any(part.training or isinstance(part, BaseBayesianLayer) for part in parts)
    ensemble = Ensemble.from_models(models)
    sampled = ensemble(X) if task == "regression" else ensemble.predict_proba(X)
    assert ((sampled - mean).abs() < 0.5 * variance.sqrt() + 0.03).all()
    before = models[10](X)
    for parameter in models[0].parameters():
        parameter.data.zero_()
    assert torch.equal(models[10](X), before)
    assert torch.equal(method.predict(X, n_samples=1000)[0], mean)


@every_case
def test_a_seed_repeats_and_nothing_else_is_touched(name, task):
    results = []
    for seed, noise in (0, 1), (0, 2), (1, 1):
        method = build(name, task, seed)
        weights, state = (
            copy.deepcopy(method.model.state_dict()),
            torch.manual_seed(noise).get_state(),
        )
        history = method.fit(data(task), data(task, seed=1), epochs=2)
        results.append(torch.cat([*method.predict(X), method.sample_models(1)[0](X)]))
        assert [len(history[key]) for key in ("train_loss", "val_loss")] == [2, 2]
        assert torch.equal(torch.get_rng_state(), state)
        torch.testing.assert_close(method.model.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(results[0], results[1])
    assert not torch.equal(results[0], results[2])


def test_a_fresh_process_loads_the_same_predictions(tmp_path):
    for name, task in CASES:
        fitted(name, task).save(tmp_path / f"{name}-{task}.pt")
    program = """if True:
        import sys, torch
        from tests.methods.test_contract import CASES, X, build
        torch.set_num_threads(int(sys.argv[2]))
        results = []
        for name, task in CASES:
            method = build(name, task, seed=None)
            method.load(f"{sys.argv[1]}/{name}-{task}.pt")
            results.append([*method.predict(X), method.sample_models(2)[1](X)])
        torch.save(results, f"{sys.argv[1]}/results.pt")
    """
    command = [sys.executable, "-c", program, tmp_path, str(torch.get_num_threads())]
    subprocess.run(command, check=True, cwd=ROOT)
    for case, loaded in zip(CASES, torch.load(tmp_path / "results.pt"), strict=True):
        method = copy.deepcopy(fitted(*case))
        expected = [*method.predict(X), method.sample_models(2)[1](X)]
        torch.testing.assert_close(loaded, expected, rtol=0, atol=0)


class Squeezed(nn.Module):
    """A network written by hand, whose last layer has no bias."""

    def __init__(self, outputs):
        super().__init__()
        self.first, self.drop, self.last = (
            nn.Linear(1, 8),
            nn.Dropout(0.1),
            nn.Linear(8, outputs, bias=False),
        )

    def forward(self, x):
        return self.last(self.drop(torch.tanh(self.first(x)))).squeeze(-1)


@every_method
@pytest.mark.parametrize("make", [network, Squeezed])
def test_each_output_may_have_its_own_units(name, make):
    x, y = (part.double() for part in curve())
    targets, results = torch.stack([y, (y - 1000).abs()], dim=1), []
    model = make(2).double()
    for scale, shift in (torch.ones(2), 0), (torch.tensor([2.0**-20, 2.0**20]), 64):
        method = getattr(methods, name)(model, seed=0)
        method.fit(loader(x, (targets + shift) * scale), epochs=3)
        (mean, variance), drawn = method.predict(X), method.sample_models(1)[0](X.double())
        results.append([mean / scale - shift, variance / scale**2, drawn / scale - shift])
    torch.testing.assert_close(*results, rtol=1e-4, atol=0)


@every_method
def test_a_failed_fit_names_its_cause_and_keeps_the_last_one(name):
    method, (x, y) = copy.deepcopy(fitted(name, "regression")), curve()
    expected = method.predict(X)
    for bad, error, message in [
        (
            loader(x, torch.where(y > 1040, torch.nan, y)),
            ValueError,
            "targets of train_loader .* NaN",
        ),
        (loader(x / 0, y), ValueError, "inputs of train_loader"),
        (loader(x, torch.stack([y, y], 1)), ValueError, "same shape"),
        (iter(loader(x, y)), TypeError, "DataLoader"),
        ([x], TypeError, "pair"),
        ([], ValueError, "no batches"),
    ]:
        with pytest.raises(error, match=message):
            method.fit(bad, epochs=1)
    if name != "ProbabilisticBackprop":
        with pytest.raises(RuntimeError, match="stopped being finite in epoch"):
            method.fit(loader(x, y), epochs=20, lr=1e30)
    torch.testing.assert_close(method.predict(X), expected, rtol=0, atol=0)


def test_early_stopping_keeps_the_best_epoch_and_is_quiet(capsys):
    (x, y), method = curve(), methods.LaplaceApproximation(network(), seed=0)
    mirrored = 2000 - y
    history = method.fit(loader(x, y), [(x.numpy(), mirrored.numpy())], epochs=300, patience=5)
    assert len(history["val_loss"]) == np.argmin(history["val_loss"]) + 6 < 300
    error = (method.predict(x)[0][:, 0] - mirrored).square().mean() / y.var(correction=0)
    assert error.item() == pytest.approx(min(history["val_loss"]), rel=1e-3)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: methods.DeepEnsemble(network(), task="regresion"), "task must be"),
        (lambda: methods.MCDropout(nn.Linear(1, 1)), "no dropout"),
        (
            lambda: methods.LaplaceApproximation(network(), hessian_structure="x"),
            "hessian_structure",
        ),
        (lambda: methods.ProbabilisticBackprop(network(3), "classification"), "only for"),
        (lambda: methods.ProbabilisticBackprop(nn.Sequential(nn.LayerNorm(1))), "has LayerNorm"),
        (lambda: build("MCDropout", "classification").fit(data("regression")), "not an integer"),
        (lambda: build("DeepEnsemble", "regression").fit(data("regression"), epochs=0), "epochs"),
    ],
)
def test_mistakes_are_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("name", ["DeepEnsemble", "LaplaceApproximation", "MCDropout"])
def test_a_bounded_output_reaches_its_targets(name):
    x = curve()[0]
    method = getattr(methods, name)(nn.Sequential(network(), nn.Sigmoid()), seed=0)
    method.fit(loader(x, torch.sigmoid(4 * x)), epochs=60)
    assert (method.predict(X)[0] - torch.sigmoid(4 * X)).abs().max() < 0.1


@pytest.mark.parametrize("name", ["DeepEnsemble", "LaplaceApproximation"])
def test_a_frozen_backbone_keeps_its_statistics(name):
    backbone = nn.Sequential(nn.Linear(1, 1), nn.BatchNorm1d(1)).eval().requires_grad_(False)
    method = getattr(methods, name)(nn.Sequential(backbone, nn.Linear(1, 1)), seed=0)
    method.fit(data("regression"), data("regression"), epochs=2)
    torch.testing.assert_close(method.sample_models(1)[0][0].state_dict(), backbone.state_dict())
