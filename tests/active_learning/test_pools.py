import itertools
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset

from bsfnum import Ensemble, methods
from bsfnum.active_learning import query_by_committee, query_pool
from bsfnum.active_learning.strategies import STRATEGIES, batch_bald
from tests import oracles
from tests.inputs import committee_problems
from tests.methods.problems import bands, network
from tests.networks import Around, Lookup, mlp, rows
from tests.pretrained import bert, collate, encoded, sentences


def stored(outputs):
    """An ensemble with these (members, rows, outputs) predictions, and its pool."""
    return Ensemble(map(Lookup, outputs)), torch.arange(len(outputs[0]), dtype=torch.float64)[
        :, None
    ]


def information(probs, batch):
    """I(labels of the batch; member), by listing every labelling."""
    joint = np.array(
        [
            probs[:, batch, labels].prod(axis=1)
            for labels in itertools.product(range(probs.shape[2]), repeat=len(batch))
        ]
    )
    return stats.entropy(joint.mean(axis=1)) - stats.entropy(joint, axis=0).mean()


@given(committee_problems(), st.integers(1, 7))
def test_variance_is_exact_in_any_batches(problem, batch_size):
    outputs, n = problem
    picks = query_pool(*stored(outputs), n, "variance", batch_size=batch_size)
    assert picks.tolist() == oracles.committee(outputs, n)


def test_query_by_committee_takes_networks():
    outputs = np.random.default_rng(0).integers(3, size=(3, 2500, 2)).astype(float)
    committee, pool = stored(outputs)
    picks = query_by_committee(committee, pool.requires_grad_(), 40)
    assert picks.indices.tolist() == oracles.committee(outputs, 40)
    assert picks.parameters.requires_grad


def test_scores_follow_their_definitions():
    logits = np.random.default_rng(0).normal(0, 2, (5, 60, 4))
    probs = special.softmax(logits, axis=-1)
    ordered = np.sort(probs.mean(0))
    for strategy, scores in {
        "entropy": stats.entropy(probs.mean(0), axis=-1),
        "margin": ordered[:, -2] - ordered[:, -1],
        "bald": np.array([information(probs, [row]) for row in range(60)]),
    }.items():
        picks = query_pool(*stored(logits), 60, strategy, batch_size=7)
        assert np.array_equal(picks, np.argsort(-scores))


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([1, 4, 100]))
def test_batch_bald_matches_enumeration(seed, batch_size):
    logits, expected = np.random.default_rng(seed).normal(0, 2, (6, 12, 3)), []
    probs = special.softmax(logits, axis=-1)
    for _ in range(4):
        rest = sorted(set(range(12)) - set(expected))
        expected.append(max(rest, key=lambda row: information(probs, [*expected, row])))
    assert query_pool(*stored(logits), 4, "batch_bald", batch_size=batch_size).tolist() == expected


def test_sampled_batch_bald_stays_near_the_exact_batch(monkeypatch):
    logits = np.random.default_rng(0).normal(0, 1, (20, 15, 3)).repeat(4, axis=1)
    probs = special.softmax(logits, axis=-1)
    exact, top = (query_pool(*stored(logits), 6, s).tolist() for s in ("batch_bald", "bald"))
    monkeypatch.setattr(batch_bald, "MAX_LABELLINGS", 25)
    sampled = query_pool(*stored(logits), 6, "batch_bald", seed=0).tolist()
    assert information(probs, sampled) > 0.98 * information(probs, exact) > information(probs, top)


def test_power_bald_picks_in_proportion_to_the_score():
    logits = np.random.default_rng(1).normal(0, 2, (4, 3, 2))
    scores = np.array([information(special.softmax(logits, axis=-1), [row]) for row in range(3)])
    ensemble, pool = stored(logits)
    picks = [query_pool(ensemble, pool, 1, "power_bald", seed=seed).item() for seed in range(800)]
    assert stats.chisquare(np.bincount(picks), 800 * scores / scores.sum()).pvalue > 0.01


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_keeps_the_contract(strategy):
    ensemble, x = Ensemble.from_stochastic(mlp(), 6, seed=0), rows(30)
    ensemble.task = "classification"
    state, pairs = torch.get_rng_state(), TensorDataset(x, torch.zeros(30))
    expected = query_pool(ensemble, x, 5, strategy, exclude=[3, 4], seed=0)
    assert expected.dtype == torch.int64
    picks, scores = query_pool(ensemble, x, 5, strategy, exclude=[3, 4], seed=0, return_scores=True)
    assert torch.equal(picks, expected)
    assert scores.shape == (30,)
    assert scores[[3, 4]].isnan().all()
    assert scores[picks].isfinite().all() or strategy == "random"
    assert sorted(query_pool(ensemble, x, 30, strategy).tolist()) == [*range(30)]
    for pool in (
        x.numpy(),
        x.tolist(),
        pd.DataFrame(x.numpy()),
        pairs,
        Subset(pairs, range(30)),
        list(pairs),
        DataLoader(pairs, 7),
    ):
        picks = query_pool(ensemble, pool, 5, strategy, exclude={3, 4}, batch_size=8, seed=0)
        assert torch.equal(picks, expected)
    labelled = torch.zeros(30, dtype=torch.bool)
    for _ in range(3):  # rounds over a shrinking pool name the original rows
        labelled[query_pool(ensemble, x[[0] * 30], 10, strategy, exclude=labelled)] = True
    assert labelled.all()
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(ValueError, match="exceeds the pool of 0"):
        query_pool(ensemble, x, 1, strategy, exclude=labelled)
    x[17] = torch.nan
    if strategy != "random":  # which reads nothing
        with pytest.raises(ValueError, match="row 17 hold NaN"):
            query_pool(ensemble, x, 1, strategy, exclude=[2], batch_size=5)
    assert len(query_pool(ensemble, x, 1, strategy, exclude=[17])) == 1


@pytest.mark.parametrize("strategy", sorted({*STRATEGIES} - {"random", "coverage", "typiclust"}))
def test_predictions_are_not_kept(strategy, monkeypatch):
    ensemble, live, most = Ensemble([mlp(seed) for seed in range(3)]), [], []

    def members(x):
        outputs = ensemble.predict_members(x)
        live.append(weakref.ref(outputs))
        most.append(sum(each().shape[1] for each in live if each() is not None))
        return outputs

    monkeypatch.setattr(ensemble, "members", members)
    query_pool(ensemble, rows(5000), 3, strategy, task="classification", batch_size=100)
    assert 100 <= max(most) <= 300


@pytest.mark.parametrize("strategy", ["variance", "bald", "power_bald", "batch_bald"])
def test_one_member_warns_and_ties(strategy):
    with pytest.warns(UserWarning, match="one member"):
        assert query_pool(Ensemble([mlp()]), rows(9), 2, strategy, exclude=[0]).tolist() == [1, 2]


@pytest.mark.filterwarnings("ignore:this model draws")
def test_bad_input():
    ensemble = Ensemble.from_stochastic(mlp(outputs=1))
    with pytest.raises(ValueError, match="strategy must be one of"):
        query_pool(ensemble, rows(4), 1, "BALD")
    with pytest.raises(ValueError, match="index 4 is outside"):
        query_pool(ensemble, rows(4), 1, "variance", exclude=[4])
    with pytest.raises(ValueError, match="shuffle=False"):
        query_pool(ensemble, DataLoader(rows(4), shuffle=True), 1, "variance")
    recurrent = Around(nn.LSTM(8, 8, 2, dropout=0.5, batch_first=True), lambda m, h: m(h)[0])
    with pytest.raises(ValueError, match="joint predictions"):
        query_pool(Ensemble.from_stochastic(recurrent), rows(4), 2, "batch_bald")


def test_query_by_committee_takes_tokens_and_images():
    tokens = torch.randint(9, (20, 2, 3), generator=torch.Generator().manual_seed(0))
    committee = Ensemble(nn.Embedding(9, 2) for _ in range(3))
    expected = oracles.committee(committee.members(tokens).detach().flatten(2), 4)
    for pool in tokens, tokens.tolist():
        assert query_by_committee(committee, pool, 4).indices.tolist() == expected


def test_ruled_out_classes_are_ignored():
    logits = np.random.default_rng(0).normal(size=(4, 9, 3))
    masked = np.concatenate([logits, np.full((4, 9, 1), -np.inf)], axis=2)
    assert torch.equal(*(query_pool(*stored(each), 3, "batch_bald") for each in (logits, masked)))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_takes_a_fitted_method_and_ragged_texts(strategy):
    method = methods.LaplaceApproximation(bert(), "classification", seed=0)
    method.fit(*encoded(20), epochs=0)
    pools = encoded(40, seed=1)[0], DataLoader(sentences(40, seed=1), 3, collate_fn=collate)
    assert torch.equal(*(query_pool(method, pool, 4, strategy, seed=0) for pool in pools))


def test_the_task_is_never_guessed():
    method, (x, y) = methods.MCDropout(network(3), "classification", seed=0), bands()
    method.fit(x, y, epochs=5)
    members = Ensemble.from_posterior(method, 5, seed=0)
    scores = query_pool(members, x, 1, "variance", return_scores=True)[1]
    expected = members.members(x).double().softmax(2).var(0, correction=0).mean(1)
    torch.testing.assert_close(scores, expected, atol=1e-7, rtol=0)
    with pytest.raises(ValueError, match="pass task="):
        query_pool(Ensemble.from_stochastic(network(3)), x, 1)
    with pytest.raises(ValueError, match="the method has task='classification'"):
        query_pool(method, x, 1, task="regression")
    with pytest.raises(ValueError, match="is for classification"):
        query_pool(Ensemble.from_stochastic(network()), x, 1, "margin", task="regression")


def test_padding_does_not_change_a_text_s_score():
    ensemble = Ensemble([bert(tokens=True)])
    pools = encoded(9)[0], DataLoader(sentences(9), 1, collate_fn=collate)
    scores = [query_pool(ensemble, pool, 1, "entropy", return_scores=True)[1] for pool in pools]
    torch.testing.assert_close(*scores, atol=1e-5, rtol=0)
