"""Methods on tables as people have them: raw units, names, text labels, few and noisy rows."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge
from torch import nn

from bsfnum import Ensemble, methods
from bsfnum.methods.swag import summarise
from tests.methods.problems import bands, curve, loader, network

every_method = pytest.mark.parametrize("name", methods.__all__)


def mlp(inputs, outputs=1):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(inputs, 50), nn.ReLU(), nn.Dropout(0.05), nn.Linear(50, outputs))


@every_method
def test_the_units_of_a_column_change_nothing(name, tmp_path):
    x, y = curve()
    x, results = torch.cat([x, x.flip(0)], dim=1).double(), []
    for table in x, x * torch.tensor([2.0**-20, 2.0**10]) + torch.tensor([0, 2.0**20]):
        method = getattr(methods, name)(mlp(2).double(), seed=0)
        method.fit(table, y, epochs=3)
        method.save(tmp_path / "method.pt")
        method = getattr(methods, name)(mlp(2).double()).load(tmp_path / "method.pt")
        results.append([*method.predict(table), Ensemble.from_posterior(method, 2, seed=0)(table)])
    torch.testing.assert_close(*results, rtol=1e-5, atol=0)


@every_method
def test_a_small_noisy_table_is_not_overfitted(name):
    x, y = load_diabetes(return_X_y=True, scaled=False)
    method = getattr(methods, name)(mlp(10), seed=0)
    method.fit(x[:300], y[:300], epochs=20 if name == "ProbabilisticBackprop" else 200)
    low, high = (end[:, 0].numpy() for end in method.interval(x[300:]))
    linear = BayesianRidge().fit(x[:300], y[:300]).predict(x[300:])
    assert np.linalg.norm((low + high) / 2 - y[300:]) < 1.07 * np.linalg.norm(linear - y[300:])
    assert 0.9 <= np.mean((low < y[300:]) & (y[300:] < high)) <= 0.995


def test_a_short_variational_fit_takes_its_noise_from_the_residuals():
    (x, y), method = load_diabetes(return_X_y=True), methods.VariationalInference(mlp(10), seed=0)
    method.fit(x[:250], y[:250], validation=(x[250:320], y[250:320]), epochs=60)
    low, high = (end[:, 0].numpy() for end in method.interval(x[320:], 0.95))
    assert 0.9 <= np.mean((low < y[320:]) & (y[320:] < high)) <= 0.995


def test_scaling_keeps_what_a_trained_network_computes():
    x, y = curve()
    first = methods.SWAG(network(), seed=0)
    first.fit(100 + 5 * x, y, epochs=100)
    trained = first.sample_models(1)[0]
    again = methods.LaplaceApproximation(trained, seed=0)
    again.fit(100 + 5 * x, y, epochs=1, lr=1e-9)
    torch.testing.assert_close(
        again.predict(100 + 5 * x)[0], trained(100 + 5 * x), rtol=1e-4, atol=0
    )


def test_frames_go_by_column_name_and_labels_may_be_text(tmp_path):
    x, y = bands()
    frame = pd.DataFrame({"dose": x[:, 0], "day": np.arange(96)})
    method = methods.MCDropout(mlp(2, 3), "classification", seed=0)
    method.fit(frame, pd.Series(np.array(["low", "mid", "high"])[y]), epochs=100)
    method.save(tmp_path / "method.pt")
    method = methods.MCDropout(mlp(2, 3)).load(tmp_path / "method.pt")
    chosen = method.predict(pd.DataFrame({"day": 50, "dose": [-0.9, 0, 0.9]}))[0].argmax(1)
    assert [method.classes_[k] for k in chosen] == ["low", "mid", "high"]
    with pytest.raises(ValueError, match="lacks the column 'day'"):
        method.predict(frame[["dose"]])


def test_held_out_rows_are_chosen_by_position_under_augmentation():
    class Jittered(torch.utils.data.TensorDataset):
        def __getitem__(self, row):
            x, y = super().__getitem__(row)
            return x + 1e-4 * torch.randn(20), y

    x, y = torch.randn(2, 60, 20, generator=torch.Generator().manual_seed(0))
    method = methods.MCDropout(mlp(20), seed=0)
    method.fit(torch.utils.data.DataLoader(Jittered(x, y[:, 0]), 60, shuffle=True), epochs=150)
    assert method.predict(y)[1].mean() > 0.6  # the targets are pure noise, of variance one


@every_method
def test_silent_mistakes_are_refused(name):
    (x, y), build = bands(), getattr(methods, name)
    for data in (x, (y > 0).long()), (loader(x, (y > 0).long()),), (x, ["a", "b"] * 48):
        with pytest.raises(ValueError, match="task="):
            build(network()).fit(*data)
    if name != "ProbabilisticBackprop":
        with pytest.raises(ValueError, match="ends in a softmax"):
            build(nn.Sequential(network(3), nn.Softmax(1)), "classification").fit(x, y)
    method = build(network(), seed=0)
    method.fit(*curve(), epochs=1)
    with pytest.raises(ValueError, match="X row 2 holds NaN"):
        method.predict([[0], [1], [np.nan]])


@given(arrays(float, st.tuples(st.integers(3, 9), st.just(2)), elements=st.floats(-9, 9)))
def test_swag_s_running_moments_are_those_of_its_iterates(iterates):
    mean, variance, deviations = summarise(torch.from_numpy(iterates), rank=3)
    running = iterates.cumsum(0) / np.arange(1, len(iterates) + 1)[:, None]
    np.testing.assert_allclose(mean, iterates.mean(0), atol=1e-9)
    np.testing.assert_allclose(variance, iterates.var(0), atol=1e-9)
    np.testing.assert_allclose(deviations, (iterates - running)[-3:], atol=1e-9)


class TwoTables(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = mlp(3, 2)

    def forward(self, first, second):
        return self.body(torch.cat([first, second], dim=1))


@pytest.mark.parametrize("name", ["DeepEnsemble", "LaplaceApproximation", "MCDropout"])
def test_every_frame_goes_by_name_also_in_members_and_validation(name):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 5)), columns=[*"abcyz"])
    x, y, turned = (table[["a"]], table[["b", "c"]]), table[["y", "z"]], table[[*"zycb"]]
    results = []
    for other in (x, y), ((table[["a"]], turned), turned):
        method = getattr(methods, name)(TwoTables(), seed=0)
        method.fit(x, y, validation=other, epochs=3)
        members = Ensemble.from_posterior(method, 2, seed=0)
        results.append([*method.predict(other[0]), members(other[0])])
    torch.testing.assert_close(*results)


def test_labels_stand_for_the_outputs_that_the_user_says():
    (x, y), method = bands(), methods.MCDropout(network(3), "classification", seed=0)
    ordered = pd.Categorical.from_codes(y, ["low", "mid", "high"])
    for labels, options in (ordered, {}), (y + 1, {"classes": [1, 2, 3]}):
        method.fit(x, labels, epochs=60, **options)
        assert method.classes_ == options.get("classes", ["low", "mid", "high"])
        assert method.predict([[-0.9], [0], [0.9]])[0].argmax(1).tolist() == [0, 1, 2]
    for labels, epochs in (y + 1, 1), (["a", "b"] * 48, 1), (["a", "b", "c"] * 32, 0):
        with pytest.raises(ValueError, match="classes="):
            method.fit(x, labels, epochs=epochs)
    with pytest.raises(ValueError, match="column 'site', which is not all numbers"):
        method.fit(pd.DataFrame({"site": ["a", "b"] * 48}), y)
