"""Neural ensembles, their scores, and pool strategies."""

import itertools
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from bsfnum import Ensemble
from bsfnum.active_learning import query_pool
from bsfnum.methods import DeepEnsemble

from .case import FORMS, Case, as_form, beside

peer = partial(beside, "bensemble")


def mlp(*widths, rate=0.0, linear=nn.Linear):
    layers = []
    for pair in itertools.pairwise(widths[:-1]):
        layers += [linear(*pair), nn.ReLU(), *[nn.Dropout(rate)] * bool(rate)]
    return nn.Sequential(*layers, linear(*widths[-2:]))


def predicting(ensemble, x):
    return torch.no_grad()(partial(ensemble.predict_members, x))


def trained(lib, seed, rows, form):
    ensemble = lib.Ensemble.from_models([mlp(20, 64, 5) for _ in range(10)])
    return predicting(ensemble, as_form(lib, form, torch.randn(rows, 20).numpy()))


def stochastic(lib, seed, mode, rows):
    options = {"linear": lib.BayesianLinear} if mode == "bayesian" else {"rate": 0.2}
    model = mlp(64, 256, 256, 10, **options)
    return predicting(lib.Ensemble.from_stochastic(model, 30, mode), torch.randn(rows, 64))


class Convolutions(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 32, 3, padding=1)
        self.dropout, self.last = nn.Dropout(0.2), nn.Linear(32, 10)

    def forward(self, x):
        x = self.second(self.dropout(self.first(x).relu())).relu()
        return self.last(x.mean(dim=(2, 3)))


def convolutional(lib, seed, own_class):
    model = Convolutions()
    if not own_class:
        body = model.first, nn.ReLU(), model.dropout, model.second, nn.ReLU()
        model = nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), model.last)
    return predicting(lib.Ensemble.from_stochastic(model, 20), torch.randn(64, 3, 32, 32))


def attention(seed, ours):
    model, x = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), torch.randn(32, 24, 64)
    if ours:
        return predicting(Ensemble.from_stochastic(model, 20, seed=seed), x)
    return torch.no_grad()(lambda: torch.stack([model(x) for _ in range(20)]))


def selection(lib, seed):
    pool = [mlp(64, 128, 10) for _ in range(50)]
    loader = DataLoader(TensorDataset(torch.randn(2000, 64), torch.randint(10, (2000,))), 128)
    return partial(
        lib.forward_select, pool, loader, 5, torch.device("cpu"), lib.classification_nll_criterion
    )


def scoring(lib, seed, name, rows):
    logits = 3 * torch.randn(10, rows, 10)
    labels, function = (logits[0] + 3 * torch.randn(rows, 10)).argmax(dim=1), getattr(lib, name)
    if name == "TemperatureScaling":
        return lambda: function().fit(logits[0], labels)
    if name.startswith("decompose"):
        return partial(function, logits.softmax(dim=2))
    return partial(function, logits[0].softmax(dim=1), labels)


def training(vectorize, seed):
    loader = DataLoader(TensorDataset(torch.randn(927, 8), torch.randn(927, 1)), 32, shuffle=True)
    return partial(
        DeepEnsemble(mlp(8, 50, 1), seed=seed, vectorize=vectorize).fit, loader, epochs=10
    )


def querying(strategy, seed):
    members = Ensemble.from_stochastic(mlp(8, 32, 10, rate=0.5), 30, seed=seed)
    options = {"task": "classification", "exclude": range(20), "seed": seed}
    return partial(query_pool, members, torch.randn(1_000_000, 8), 100, strategy, **options)


def embedded(strategy, ours, seed):
    x = torch.randn(200, 384)[torch.randint(200, (20_000,))] + torch.randn(20_000, 384)
    head, options = nn.Linear(384, 10), {"task": "classification", "exclude": range(20), "seed": 0}
    if ours:
        return partial(query_pool, Ensemble([head]), x, 100, strategy, **options)
    from labelling_rivals import picks

    def probabilities(rows):
        return head(torch.as_tensor(rows).float()).softmax(dim=1).detach().numpy()

    return partial(
        picks, strategy, probabilities, np.asarray, x.numpy(), dict.fromkeys(range(20), 0), 100, 0
    )


def cases():
    for rows, target in (1, 2), (64, 2), (8192, 1.1):
        for form in FORMS if rows == 64 else ["tensor"]:
            name = f"from_models, ten 20-64-5 networks, batch {rows:,}, {form}"
            yield peer(name, target if form == "tensor" else 1, trained, rows, form, same=True)
    for mode, rows, target in ("dropout", 8, 5), ("dropout", 1024, 5), ("bayesian", 1024, 2):
        yield peer(
            f"30 {mode} members of 64-256-256-10, batch {rows:,}", target, stochastic, mode, rows
        )
    for own_class, kind in enumerate(["Sequential", "a class of its own"]):
        name = f"20 members, dropout between convolutions, 64 images, {kind}"
        yield peer(name, 1.5, convolutional, own_class)
    calls = partial(attention, ours=True), "a loop in train mode", partial(attention, ours=False)
    yield Case("20 members of a TransformerEncoderLayer", 1.2, *calls)
    yield peer("forward_select, 5 of 50 networks, 2,000 rows", 50, selection)
    for name in (
        *("negative_log_likelihood", "brier_score", "expected_calibration_error"),
        *("decompose_classification_uncertainty", "TemperatureScaling"),
    ):
        for rows in 100, 100_000:
            yield peer(f"{name}, {rows:,} rows of 10 classes", 1, scoring, name, rows)
    calls = partial(training, True), "vectorize=False", partial(training, False)
    yield Case("DeepEnsemble, 10 members of 8-50-1, 10 epochs of 927 rows", 4, *calls)
    for strategy in "auto", "bald":
        name = f"query_pool, {strategy}, 100 of 1,000,000 rows, 30 members of 8-32-10"
        yield Case(name, 10, partial(querying, strategy))
    for ours, theirs in ("typiclust", "TypiClust"), ("coverage", "CoreSet"), ("badge", "BADGE"):
        calls = partial(embedded, ours, True), "scikit-activeml", partial(embedded, theirs, False)
        yield Case(f"query_pool, {ours}, 100 of 20,000 rows of 384 features", 5, *calls)
