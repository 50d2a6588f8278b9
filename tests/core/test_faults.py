"""Inputs that a network cannot take are explained, and its other failures are left alone."""

import pytest
import torch
from torch import nn

from bsfnum import Ensemble
from bsfnum.active_learning import query_pool
from bsfnum.labelling import Labelling
from bsfnum.layers import BayesianConv2d
from bsfnum.methods import SWAG, DeepEnsemble, LaplaceApproximation, MCDropout, VariationalInference
from bsfnum.search.selection import forward_select

IMAGES = torch.arange(12 * 16, dtype=torch.uint8).reshape(12, 1, 4, 4)
LABELS = torch.arange(12) % 2


def classifier(*first):
    return nn.Sequential(*first, nn.Flatten(), nn.Dropout(0.1), nn.Linear(16, 2))


def fitting(kind):
    return lambda model, x: kind(model, "classification", seed=0).fit(x, LABELS, epochs=1)


def labelling(model, x):
    Labelling(MCDropout(model, "classification"), x, strategy="coverage", check_share=0).ask(2)


USES = {
    "ensemble": lambda model, x: Ensemble([model])(x),
    "named": lambda model, x: Ensemble([model])({"input": x}),
    "stochastic": lambda model, x: Ensemble.from_stochastic(model, 3).predict_proba(x),
    "query_pool": lambda model, x: query_pool(Ensemble([model]), x, 2, "entropy"),
    "labelling": labelling,
    "forward_select": lambda model, x: forward_select([model], [(x, LABELS)], 1),
} | {
    kind.__name__: fitting(kind)
    for kind in (SWAG, DeepEnsemble, LaplaceApproximation, MCDropout, VariationalInference)
}
every_use = pytest.mark.parametrize("use", USES.values(), ids=USES)


@every_use
def test_uint8_images_are_explained(use):
    with pytest.raises(TypeError, match=r"torch.uint8, but the Conv2d layer '0' .* x / 255"):
        use(classifier(nn.Conv2d(1, 1, 1)), IMAGES)


@pytest.mark.parametrize(
    "first",
    [nn.Identity(), nn.Conv2d(1, 1, 1, bias=False), nn.BatchNorm2d(1), BayesianConv2d(1, 1, 1)],
)
@pytest.mark.parametrize(("dtype", "cure"), [(torch.uint8, "x / 255"), (torch.int64, "x.float")])
def test_integers_are_explained_at_any_float_layer(first, dtype, cure):
    with pytest.raises(TypeError, match=cure):
        Ensemble([classifier(first)])(IMAGES.to(dtype))


@every_use
@pytest.mark.parametrize(("row", "token"), [(0, 9), (11, 9), (11, -1)])
def test_tokens_outside_an_embedding_are_explained(use, row, token):
    tokens = torch.arange(48).reshape(12, 4) % 9
    tokens[row, 1] = token
    with pytest.raises(ValueError, match=f"'0' holds IDs 0 to 8, but was given {token}; use the"):
        use(classifier(nn.Embedding(9, 4)), tokens)


def test_bags_of_tokens_and_tokens_of_another_dtype_are_explained():
    ensemble = Ensemble([nn.EmbeddingBag(9, 2)])
    with pytest.raises(ValueError, match="the EmbeddingBag holds IDs 0 to 8, but was given 20"):
        ensemble([[1, 20]])
    with pytest.raises(TypeError, match=r"int64 token IDs, not torch.uint8; pass x.long"):
        ensemble(torch.ones(1, 2, dtype=torch.uint8))


def test_a_network_that_scales_its_own_images_runs_and_keeps_its_own_errors():
    class Scaled(nn.Module):
        def forward(self, x):
            return x / 255

    ensemble = Ensemble([classifier(Scaled())])
    assert ensemble(IMAGES).shape == (12, 2)
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        ensemble(IMAGES[..., :2])
