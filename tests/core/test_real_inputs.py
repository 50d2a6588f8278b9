"""Ensembles of networks with several inputs, or with outputs other than (rows, classes)."""

import pytest
import torch
from torch import nn
from torch.nn.functional import dropout
from torch.utils.data import DataLoader, TensorDataset

from bsfnum import Ensemble
from tests.networks import mlp, rows
from tests.pretrained import bert, collate, encoded, sentences

pytestmark = pytest.mark.filterwarnings("ignore:this model draws")


def helper(x, rate):
    return dropout(x, rate)


class Guarded(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        x = self.norm(x)
        return helper(x, 0.5) if self.training else x


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = mlp(0)

    def forward(self, x, mask=None):
        return self.body(x if mask is None else x * mask)


@torch.no_grad()
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_attention_dropout_gives_train_mode_s_variance(attention):
    rates = {"dropout": 0, "seq_classif_dropout": 0, "attention_dropout": 0.3}
    model, x = bert(attn_implementation=attention, **rates), encoded(10)[0]
    ours = Ensemble.from_stochastic(model, 300, seed=0).members(x)
    assert not any(part.training for part in model.modules())
    theirs = torch.stack([model.train()(**x).logits for _ in range(300)])
    assert ours.var(0).mean() / theirs.var(0).mean() == pytest.approx(1, abs=0.2)


def test_guarded_dropout_is_active_and_norms_are_not():
    members = Ensemble.from_stochastic(Guarded(), 50, seed=0).members(torch.ones(3, 4))
    assert members.round(decimals=3).unique().tolist() == [0, 2]


def test_a_mask_is_used_however_it_is_given():
    model, x, y = Masked().eval(), rows(6), torch.zeros(6)
    mask, ensemble = (rows(6) > 0).float(), Ensemble([model])
    for given in [
        (x, mask),
        (x.numpy(), mask.numpy()),
        {"x": x, "mask": mask, "labels": y},
        DataLoader(TensorDataset(x, mask), 4),
        DataLoader(TensorDataset(x, mask, y), 4),
        DataLoader([((a, b), c) for a, b, c in zip(x, mask, y, strict=True)], 4),
    ]:
        torch.testing.assert_close(ensemble(given), model(x, mask))
    torch.testing.assert_close(ensemble(x, mask=mask), model(x, mask))
    with pytest.raises(ValueError, match="as a tuple"):
        ensemble([x, mask])
    with pytest.raises(TypeError, match="a parameter for each"):
        Ensemble([mlp(0)])((x, mask))


@torch.no_grad()
def test_tokens_may_be_encoded_paired_or_ragged():
    model, (x, y) = bert(), encoded(12)
    pair = x["input_ids"], x["attention_mask"]
    for given in [
        x,
        pair,
        DataLoader(TensorDataset(*pair), 5),
        DataLoader(TensorDataset(*pair, y), 5),
        DataLoader(sentences(12), 2, collate_fn=collate),
    ]:
        expected = model(**x).logits.softmax(1)
        torch.testing.assert_close(Ensemble([model]).predict_proba(given), expected)


def test_one_logit_gives_two_columns():
    model, x = nn.Linear(4, 1), rows(5)
    chance = model(x).sigmoid()
    expected = torch.cat([1 - chance, chance], dim=1)
    torch.testing.assert_close(Ensemble([model]).predict_proba(x), expected)


@torch.no_grad()
def test_pixels_and_tokens_keep_their_axis_of_classes():
    model, x = nn.Conv2d(2, 3, 1), torch.randn(4, 2, 3, 3)
    torch.testing.assert_close(Ensemble([model]).predict_proba(x), model(x).softmax(1))
    model, x = bert(tokens=True, num_labels=7), encoded(5)[0]
    torch.testing.assert_close(Ensemble([model]).predict_proba(x), model(**x).logits.softmax(2))


def test_probabilities_and_missing_inputs_are_refused():
    x = rows(5)
    with pytest.raises(ValueError, match="remove that last softmax"):
        Ensemble([nn.Sequential(mlp(0), nn.Softmax(1))]).predict_proba(x)
    x[3, 1] = torch.nan
    with pytest.raises(ValueError, match="row 3 holds NaN"):
        Ensemble([mlp(0)])(DataLoader(x, 2))


def test_an_exported_dropout_ensemble_predicts_the_same():
    ensemble = Ensemble.from_stochastic(mlp(0), 4, seed=0)
    shapes = ({0: torch.export.Dim("rows", max=10**6)},)
    program = torch.export.export(ensemble, (rows(5),), dynamic_shapes=shapes, strict=False)
    torch.testing.assert_close(program.module()(rows(9)), ensemble(rows(9)))
