import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

from bsfnum import Ensemble
from bsfnum.core import stochastic
from bsfnum.layers import BayesianLinear
from bsfnum.utils import to_bayesian
from tests.networks import Around, Functional, FusedAttention, mlp, rows


class Jittered:
    def sample_models(self, n_models, scale=1.0):
        models = [nn.Linear(4, 3) for _ in range(n_models)]
        for model in models:
            model.bias.data += scale * np.random.normal()  # noqa: NPY002
        return models


def with_norm(seed):
    return nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(4), mlp(seed), nn.BatchNorm1d(3))


def bayesian():
    return to_bayesian(with_norm(0), init_sigma=0.1)


KINDS = {
    "explicit": lambda seed: Ensemble.from_models([with_norm(seed + k) for k in range(5)]),
    "dropout": lambda seed: Ensemble.from_stochastic(with_norm(0), 5, "dropout", seed),
    "bayesian": lambda seed: Ensemble.from_stochastic(bayesian(), 5, "bayesian", seed),
    "both": lambda seed: Ensemble.from_stochastic(bayesian(), 5, "both", seed),
    "posterior": lambda seed: Ensemble.from_posterior(Jittered(), 5, seed=seed, scale=2),
}
every_kind = pytest.mark.parametrize("build", KINDS.values(), ids=KINDS)


@every_kind
def test_a_member_is_one_function(build):
    ensemble, x = build(0), rows(6)
    with torch.inference_mode():
        first = ensemble.predict_members(x).clone()
    assert first.shape == (ensemble.num_members, 6, 3) == (5, 6, 3)
    assert first.std(dim=0).min() > 0
    # With gradients on, torch folds a batch of products into one, which rounds in another order.
    tracked = ensemble.members(x)
    torch.testing.assert_close(tracked, first)
    assert torch.equal(ensemble.members(x), tracked)
    assert torch.equal(build(0).members(x), tracked)
    assert not torch.allclose(build(1).members(x), tracked, atol=1e-3)
    torch.testing.assert_close(ensemble.members(x[[4, 4, 1]]), first[:, [4, 4, 1]])
    torch.testing.assert_close(ensemble.members(x[:1]), first[:, :1])
    torch.testing.assert_close(ensemble(x), first.mean(0))
    torch.testing.assert_close(ensemble.predict_proba(x), first.softmax(-1).mean(0))
    ensemble(x).sum().backward()
    assert next(ensemble.parameters()).grad.any()


@every_kind
def test_predicting_changes_nothing(build):
    ensemble, x = build(0), rows(6)
    for number, module in enumerate(ensemble.modules()):
        module.training = number % 3 > 0
    flags, state = [m.training for m in ensemble.modules()], copy.deepcopy(ensemble.state_dict())
    generator, loader = torch.get_rng_state(), DataLoader(TensorDataset(x, x), batch_size=4)
    batched = ensemble.members(loader)
    with pytest.raises(RuntimeError):
        ensemble(torch.ones(2, 5))
    assert [m.training for m in ensemble.modules()] == flags
    torch.testing.assert_close(ensemble.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), generator)
    assert torch.equal(x, rows(6))
    torch.testing.assert_close(batched, ensemble.eval().members(x))
    torch.testing.assert_close(ensemble.predict_proba(loader), ensemble.predict_proba(x))


@every_kind
def test_state_copies_and_dtypes_keep_the_members(build):
    ensemble, other, x = build(0), build(1), rows(6)
    expected = ensemble.members(x)
    other.members(x)
    other.load_state_dict(ensemble.state_dict())
    for twin in other, copy.deepcopy(ensemble), pickle.loads(pickle.dumps(ensemble)):
        assert torch.equal(twin.members(x), expected)
    for form in x.tolist(), x.double().numpy(), pd.DataFrame(x.numpy()):
        torch.testing.assert_close(ensemble.members(form), expected)
    torch.testing.assert_close(ensemble.double().members(x), expected.double(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("kind", ["dropout", "bayesian", "posterior"])
def test_resampling_is_new_and_repeatable(kind):
    a, b, x = KINDS[kind](0), KINDS[kind](0), rows(3)
    seen = [a.members(x), a.resample().members(x), a.resample().members(x)]
    assert len({each.sum().item() for each in seen}) == 3
    assert torch.equal(b.resample().members(x), seen[1])
    assert torch.equal(a.resample(7).members(x), b.resample(7).members(x))


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Dropout(0.3), (2, 3)),
        (nn.Dropout(0.3, inplace=True), (5,)),
        (nn.Dropout1d(0.3), (2, 3)),
        (nn.Dropout2d(0.3), (2, 2, 2)),
        (nn.Dropout3d(0.3), (2, 2, 1, 2)),
        (nn.AlphaDropout(0.3), (2, 3)),
        (nn.FeatureAlphaDropout(0.3), (2, 3)),
    ],
)
def test_masks_have_torch_s_own_distribution(layer, shape):
    torch.manual_seed(0)
    x = torch.full((1, *shape), 2.0)
    ours = Ensemble.from_stochastic(layer, 2000, seed=0).members(x).flatten(1)
    theirs = layer(x.expand(20_000, *shape).clone()).flatten(1)
    torch.testing.assert_close(ours.unique(), theirs.unique())
    torch.testing.assert_close(ours.mean(0), theirs.mean(0), rtol=0, atol=0.12)
    torch.testing.assert_close(ours.T.corrcoef(), theirs.T.corrcoef(), rtol=0, atol=0.1)


def test_weight_draws_give_the_closed_form_covariance():
    layer, x = BayesianLinear(4, 1, init_sigma=0.5), rows(3)
    outputs = Ensemble.from_stochastic(layer, 4000, seed=0).members(x)[..., 0].detach()
    torch.testing.assert_close(outputs.T.cov(), 0.25 * (x @ x.T + 1), rtol=0.1, atol=0.06)
    torch.testing.assert_close(outputs.mean(0), layer.eval()(x)[:, 0], rtol=0, atol=0.08)


def test_each_mode_leaves_the_other_source_off():
    model, x = to_bayesian(mlp(), init_sigma=1e-9), rows(3)
    assert Ensemble.from_stochastic(model, mode="bayesian").members(x).std(0).max() < 1e-6
    noisy, plain = (
        Ensemble.from_stochastic(m, mode="dropout", seed=0).members(x)
        for m in (to_bayesian(mlp(), init_sigma=5), mlp())
    )
    torch.testing.assert_close(noisy, plain)


SHARED_STEPS = {
    "functional": (Functional(), lambda m, h: m(h)),
    "rows second": (nn.Dropout(), lambda m, h: m(h.transpose(0, 1)).transpose(0, 1)),
    "rows flattened": (nn.Dropout(), lambda m, h: m(h.flatten(0, 1))),
    "rows flattened, innermost": (
        nn.Dropout(),
        lambda m, h: m(h.transpose(0, 1).flatten(0, 1)).unflatten(0, (3, -1)).transpose(0, 1),
    ),
    "control flow": (nn.Dropout(), lambda m, h: h if m(h).sum().item() > 1e9 else m(h)),
    "through numpy": (nn.Dropout(), lambda m, h: torch.tensor(m(h).detach().numpy())),
    "a branch for large batches": (nn.Dropout(), lambda m, h: m(m(h)) if len(h) > 3 else m(h)),
}


@pytest.mark.parametrize("name", SHARED_STEPS)
def test_awkward_models_still_share_their_masks(name):
    ensemble = Ensemble.from_stochastic(Around(*SHARED_STEPS[name]), 8, seed=0)
    outputs = ensemble.members(rows(2).repeat(2, 1))
    torch.testing.assert_close(outputs[:, :2], outputs[:, 2:])
    assert ensemble.shared_masks
    assert outputs.std(0).min() > 1e-3


@pytest.mark.parametrize("kind", ["dropout", "both"])
def test_members_are_the_same_together_alone_and_unstored(kind, monkeypatch):
    x, hooked, seen = rows(5), KINDS[kind](0), []
    expected = KINDS[kind](0).members(x)
    hooked.models[0].register_forward_hook(lambda _, __, output: seen.append(output))
    torch.testing.assert_close(hooked.members(x), expected)
    torch.testing.assert_close(torch.stack(seen[-5:]), expected)
    monkeypatch.setattr(stochastic, "_KEPT_VALUES", 0)
    monkeypatch.setattr(stochastic, "_GROUP_VALUES", 400)
    torch.testing.assert_close(KINDS[kind](0).members(x), expected)


HIDDEN_STEPS = {
    "attention": (nn.MultiheadAttention(8, 2, 0.5, batch_first=True), lambda m, h: m(h, h, h)[0]),
    "transformer": (nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), lambda m, h: m(h)),
    "lstm": (nn.LSTM(8, 8, 2, dropout=0.5, batch_first=True), lambda m, h: m(h)[0]),
    "fused": (FusedAttention(), lambda m, h: m(h)),
    "row by row": (nn.Dropout(), lambda m, h: torch.stack([m(row) for row in h])),
}


@pytest.mark.parametrize("name", HIDDEN_STEPS)
@torch.no_grad()
def test_hidden_dropout_is_active_and_says_it_is_not_shared(name):
    model, x = Around(*HIDDEN_STEPS[name]).eval(), rows(4)
    with pytest.warns(UserWarning, match="cannot share"):  # noqa: PT031
        ensemble = Ensemble.from_stochastic(model, 8, seed=0)
        outputs = ensemble.members(x)
    assert not ensemble.shared_masks
    assert outputs.std(0).min() > 1e-4
    assert torch.equal(ensemble.members(x), outputs)
    assert not any(module.training for module in model.modules())


@torch.no_grad()
def test_bayesian_weights_reach_the_transformer_s_fast_path():
    model = to_bayesian(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), init_sigma=0.3)
    outputs = Ensemble.from_stochastic(model, 4, "bayesian", 0).members(torch.randn(2, 3, 8))
    assert outputs.std(0).min() > 1e-4


def test_later_training_reaches_the_ensemble():
    model = mlp(linear=BayesianLinear)
    ensemble = Ensemble.from_stochastic(model, 3, seed=0)
    before = ensemble.members(rows(2))
    model[3].b_mu.data += 5
    torch.testing.assert_close(ensemble.members(rows(2)), before + 5)


def test_a_buffer_that_moves_in_eval_mode_is_restored():
    model = nn.Linear(4, 1)
    model.register_buffer("calls", torch.zeros(()))
    model.register_forward_pre_hook(lambda module, _: module.calls.add_(1) and None)
    Ensemble([model])(rows(2))
    assert model.calls == 0


def test_integer_lists_suit_the_network():
    tokens = Ensemble([nn.Sequential(nn.Embedding(9, 2), nn.Flatten())])
    assert tokens([[1, 8]]).shape == (1, 4)
    assert Ensemble([nn.Sequential(nn.Linear(2, 1), nn.Flatten(0))])([[1, 8]]).shape == (1, 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: Ensemble.from_stochastic(nn.Linear(4, 1)),
            ValueError,
            "no dropout .* no Bayesian",
        ),
        (lambda: Ensemble.from_stochastic(mlp(p=0)), ValueError, "p > 0"),
        (lambda: Ensemble.from_stochastic(mlp(), mode="dropuot"), ValueError, "mode must be"),
        (lambda: Ensemble.from_stochastic(mlp(), mode="both"), ValueError, "no Bayesian layer"),
        (lambda: Ensemble.from_stochastic(mlp(), 0), ValueError, "num_samples"),
        (
            lambda: Ensemble.from_stochastic(Around(nn.Dropout(), lambda m, h: h))(rows(2)),
            ValueError,
            "forward pass uses no dropout",
        ),
        (lambda: Ensemble([mlp(), mlp(outputs=1)])(rows(2)), ValueError, "member 1 returned"),
        (lambda: Ensemble([nn.LSTM(4, 2)])(rows(2)), TypeError, "one tensor"),
        (lambda: Ensemble(mlp()), TypeError, "from_stochastic"),
        (lambda: Ensemble([mlp()]).resample(), RuntimeError, "can resample"),
        (lambda: Ensemble.from_posterior(mlp()), TypeError, "sample_models"),
    ],
)
def test_mistakes_are_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_items_folded_into_the_rows_get_their_own_masks():
    model = nn.Sequential(nn.Flatten(0, 1), nn.Dropout(), nn.Unflatten(0, (-1, 50)))
    means = Ensemble.from_stochastic(model, 1000, seed=0).members(torch.ones(2, 50, 1)).mean(2)
    assert means.std().item() == pytest.approx(50**-0.5, rel=0.1)


class Trimmed(nn.Dropout):
    def forward(self, x):
        return super().forward(x[:, : int((x != 0).sum(1).max())]).sum(1)


def test_members_do_not_depend_on_the_first_row_they_saw():
    short, long = torch.tensor([[1.0, 0, 0, 0]]), torch.ones(1, 4)
    first, second = (Ensemble.from_stochastic(Trimmed(), 20, seed=0) for _ in range(2))
    first.members(short)
    assert torch.equal(first.members(long), second.members(long))


class Augmenting(FusedAttention):
    def forward(self, x):
        return super().forward(x + 100 * self.training)


@pytest.mark.filterwarnings("ignore:this model draws", "ignore::DeprecationWarning")
def test_hidden_dropout_needs_no_other_training_behaviour():
    scripted = getattr(torch.jit, "script", lambda model: model)  # torch 2.16 has none
    for model in Augmenting(), scripted(nn.Sequential(nn.Dropout())):
        outputs = Ensemble.from_stochastic(model, 400, seed=0).members(torch.ones(2, 3, 8))
        assert outputs.mean().item() == pytest.approx(1, abs=0.1)
        assert outputs.std(0).min() > 0.1


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_checkpointed_members_predict_but_refuse_wrong_gradients(reentrant):
    model = Around(nn.Dropout(), lambda m, h: checkpoint(m, h, use_reentrant=reentrant))
    outputs = Ensemble.from_stochastic(model, 4, seed=0)(rows(2))
    with pytest.raises(RuntimeError, match="checkpointing"):
        outputs.sum().backward()


def test_layers_before_the_first_draw_run_once():
    calls = []
    trunk = Around(nn.Linear(8, 4000), lambda m, h: calls.append(len(h)) or m(h)[..., :8])
    Ensemble.from_stochastic(nn.Sequential(trunk, nn.Dropout()), seed=0).members(rows(500))
    assert calls.count(500) == 1
