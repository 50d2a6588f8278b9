"""Methods on pretrained, frozen and dense networks."""

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from bsfnum import Ensemble, methods
from tests.methods.problems import bands, network
from tests.pretrained import bert, collate, encoded, resnet, sentences

pytestmark = pytest.mark.filterwarnings("ignore:this model draws")
CLASSIFIERS = [name for name in methods.__all__ if name != "ProbabilisticBackprop"]
every_classifier = pytest.mark.parametrize("name", CLASSIFIERS)


def build(name, model, **options):
    options |= {"n_members": 2} if name == "DeepEnsemble" else {}
    return getattr(methods, name)(model, task="classification", seed=0, **options)


def count_rows(module):
    """Copies of the module add to the list too."""
    counts = []
    module.register_forward_hook(lambda _, __, output: counts.append(len(output)))
    return counts


def stored_bytes(module):
    return sum({p.untyped_storage().data_ptr(): p.nbytes for p in module.parameters()}.values())


@every_classifier
@pytest.mark.parametrize("frozen", [False, True])
def test_ragged_texts_are_learnt_and_saved(name, frozen, tmp_path):
    method, (x, y) = build(name, bert(frozen=frozen)), encoded(20, seed=1)
    method.fit(DataLoader(sentences(48), 16, shuffle=True, collate_fn=collate), epochs=30)
    probabilities = method.predict(x, n_samples=10)[0]
    assert (probabilities.argmax(1) == y).float().mean() >= 0.85
    ragged = DataLoader(sentences(20, seed=1), 3, collate_fn=collate)
    members = Ensemble.from_posterior(method, 4, seed=0)
    assert (members.predict_proba(ragged).argmax(1) == y).float().mean() >= 0.85
    method.save(tmp_path / "method.pt")
    loaded = build(name, bert(frozen=frozen)).load(tmp_path / "method.pt")
    assert torch.equal(loaded.predict(x, n_samples=10)[0], probabilities)


@every_classifier
def test_a_frozen_backbone_runs_once_for_all_epochs_and_members(name):
    model, (x, y) = bert(frozen=True), encoded(200)
    counts, method = count_rows(model.distilbert.embeddings), build(name, model)
    method.fit(x, y, epochs=5)
    assert sum(counts) < 230
    members = Ensemble.from_posterior(method, 5, seed=0)
    counts.clear()
    outputs = members.members(x)
    assert counts == [200]
    if name != "MCDropout":
        torch.testing.assert_close(outputs[1], Ensemble([members.models[1]])(x))


def test_last_layer_members_and_checkpoints_hold_the_network_once(tmp_path):
    model, (x, y) = bert(max_position_embeddings=20_000), encoded(40)
    counts = count_rows(model.distilbert.embeddings)
    method = build("LaplaceApproximation", model)
    method.fit(x, y, epochs=0)
    assert sum(counts) < 50
    members = Ensemble.from_posterior(method, 5, seed=0)
    counts.clear()
    assert members.members(x).std(0).min() > 0
    assert counts == [40]
    assert stored_bytes(members) < 1.01 * stored_bytes(model)
    method.save(tmp_path / "method.pt")
    assert (tmp_path / "method.pt").stat().st_size < 1.1 * stored_bytes(model)


@torch.no_grad()
def test_a_thousand_classes_from_few_rows_agree_with_a_confident_network():
    model, x = resnet(1000), torch.randn(48, 3, 8, 8)
    features = model.resnet(x).pooler_output.flatten(1)
    head = model.classifier[1]
    head.weight *= 100 / features.std(0).mean()
    head.bias.copy_(-head.weight @ features.mean(0))
    chance, label = model(x).logits.softmax(1).max(1)
    method = build("LaplaceApproximation", model)
    method.fit(x[:24], label[:24], epochs=0)
    members, sure = Ensemble.from_posterior(method, 10, seed=0).members(x), chance > 0.9
    assert sure.sum() > 20
    assert torch.equal(method.predict(x)[0].argmax(1)[sure], label[sure])
    assert (members.argmax(2) == label)[:, sure].float().mean() > 0.95


@pytest.mark.parametrize("name", ["MCDropout", "SWAG"])
def test_a_trained_network_needs_no_epochs(name):
    trained, (x, y) = build("LaplaceApproximation", network(3)), bands()
    trained.fit(x, y, epochs=100)
    method = build(name, trained.sample_models(1)[0])
    method.fit(x, y, epochs=0)
    probabilities, variance = method.predict(x)
    assert (probabilities.argmax(1) == y).float().mean() > 0.9
    assert variance.max() > 0


@every_classifier
def test_one_logit_is_a_binary_classifier(name):
    method, x = build(name, network(1)), bands()[0]
    method.fit(x, x[:, 0] > 0, epochs=60)
    probabilities = method.predict([[-0.8], [0.8]])[0]
    torch.testing.assert_close(probabilities, torch.eye(2), atol=0.2, rtol=0)


@every_classifier
def test_each_pixel_has_a_class(name):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 8, 1), nn.ReLU(), nn.Dropout(0.05), nn.Conv2d(8, 3, 1))
    x, y = bands(32 * 9)
    x, y, method = x.view(32, 1, 3, 3), y.view(32, 3, 3), build(name, model)
    method.fit(x, y, epochs=100, lr=0.05)
    probabilities = method.predict(x, n_samples=10)[0]
    torch.testing.assert_close(probabilities.sum(1), torch.ones(32, 3, 3))
    assert (probabilities.argmax(1) == y).float().mean() > 0.9


@every_classifier
def test_each_token_has_a_class_and_padding_has_none(name):
    method, x = build(name, bert(tokens=True)), encoded(24)[0]
    y = (x["input_ids"] % 2).where(x["attention_mask"] > 0, -100)
    method.fit(x, y, epochs=40)
    assert (method.predict(x, n_samples=10)[0].argmax(2) == y)[y >= 0].float().mean() > 0.9


@every_classifier
def test_batch_norm_fits_with_a_last_batch_of_one_row(name):
    torch.manual_seed(0)
    model, (x, y) = nn.Sequential(nn.BatchNorm1d(1), network(3)), bands(33)
    method = build(name, model)
    method.fit(DataLoader(TensorDataset(x, y), 32, shuffle=True), epochs=100)
    assert (method.predict(x, n_samples=10)[0].argmax(1) == y).float().mean() > 0.8


def test_each_swag_draw_has_its_own_batch_statistics():
    torch.manual_seed(0)
    model, (x, y) = nn.Sequential(nn.Linear(1, 4), nn.BatchNorm1d(4), nn.Linear(4, 3)), bands()
    method = build("SWAG", model, n_members=3)
    method.fit(x, y, epochs=20)
    for drawn in method.sample_models(3):
        torch.testing.assert_close(drawn[1].running_mean, drawn[0](x).mean(0))
        torch.testing.assert_close(drawn[1].running_var, drawn[0](x).var(0))


def test_a_network_s_own_names_for_its_classes_are_kept():
    method = build("LaplaceApproximation", bert(id2label={0: "pos", 1: "neg", 2: "neutral"}))
    method.fit(encoded(4)[0], ["neg", "pos"] * 2, epochs=0)
    assert method.classes_ == ["pos", "neg", "neutral"]
