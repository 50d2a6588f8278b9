"""Strategies that use geometry or other rows, against their definitions."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from scipy.spatial.distance import cdist
from torch import nn

from bsfnum import Ensemble
from bsfnum.active_learning import farthest_indices, query_pool
from bsfnum.active_learning.strategies import auto
from bsfnum.active_learning.strategies._geometry import kmeans_plus_plus
from tests.active_learning.test_pools import stored
from tests.networks import mlp, rows


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 5))
def test_auto_is_greedy_weighted_k_medoids(seed, taken):
    x = torch.from_numpy(np.random.default_rng(seed).uniform(size=(40, 4)))
    ensemble, options = Ensemble([mlp(0), mlp(1)]), {"task": "classification"}
    picks, scores = query_pool(ensemble, x, 6, exclude=range(taken), return_scores=True, **options)
    ordered = ensemble.predict_proba(x).detach().sort().values.numpy()[taken:]
    weights = (1 - ordered[:, -1] + ordered[:, -2]) ** 2
    np.testing.assert_allclose(scores[taken:], weights, atol=1e-5)
    points = x / x[taken:].std(0)
    distances, chosen = cdist(points[taken:], points), [*range(taken)]
    for pick in picks.tolist():
        costs = [weights @ distances[:, [*chosen, row]].min(1) for row in range(40)]
        assert costs[pick] <= min(costs) * (1 + 1e-5)
        chosen.append(pick)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_auto_finds_every_distinct_row_among_many_copies(task, monkeypatch):
    monkeypatch.setattr(auto, "_SAMPLE", 64)
    which = torch.cat([torch.arange(2000) % 3, torch.arange(3, 10)])
    ensemble = Ensemble.from_stochastic(mlp(), 6, seed=0)
    picks = query_pool(ensemble, rows(10)[which], 9, task=task, exclude=[0], seed=0)
    assert sorted(which[picks].tolist()) == [*range(1, 10)]


def test_coverage_uses_the_last_layer_s_inputs_without_dropout():
    model, x = mlp(), rows(50)
    hidden = model[:2](x).detach()
    ensemble = Ensemble.from_stochastic(model, seed=0)
    picks, scores = query_pool(ensemble, x, 8, "coverage", exclude=[0, 1], return_scores=True)
    assert torch.equal(picks, 2 + farthest_indices(hidden[2:], hidden[:2], 8))
    np.testing.assert_allclose(scores[2:], cdist(hidden[2:], hidden[:2]).min(1), atol=1e-5)


def test_typiclust_takes_the_centres_of_the_largest_uncovered_clusters():
    sizes, ring = torch.tensor([9, 15, 5, 12]), torch.arange(41.0)
    cluster = torch.arange(4).repeat_interleave(sizes)
    x = 100 * torch.eye(4)[cluster] + torch.stack([ring.sin(), ring.cos()] * 2, dim=1)
    centres = sizes.cumsum(0) - 1
    x[centres] = 100 * torch.eye(4)
    picks = query_pool(Ensemble([nn.Linear(4, 2)]), x, 3, "typiclust", exclude=[10], seed=0)
    assert picks.tolist() == centres[[3, 0, 2]].tolist()


def test_seeding_draws_in_proportion_to_squared_distances():
    a, b = torch.randn(2, 5, 3, generator=(generator := torch.Generator().manual_seed(0))).double()
    points = (a[:, :, None] * b[:, None]).flatten(1)
    squares, counts = cdist(points, points, "sqeuclidean"), np.zeros((5, 5))
    for _ in range(1500):
        arguments = points.square().sum(1), 0, 3, generator
        counts[*kmeans_plus_plus(lambda k: [a[k], b[k]], *arguments)[1:].tolist()] += 1
    third = np.minimum(squares[0], squares)
    chance = (squares[0] / squares[0].sum())[:, None] * third / third.sum(1, keepdims=True)
    assert stats.chisquare(counts[chance > 0], 1500 * chance[chance > 0]).pvalue > 0.01


def test_badge_starts_from_the_largest_gradient():
    model, x, norms = mlp().eval(), rows(12), []
    for logits in model(x):
        loss = nn.functional.cross_entropy(logits, logits.argmax())
        norms.append(torch.autograd.grad(loss, model[3].weight, retain_graph=True)[0].norm())
    picks, scores = query_pool(Ensemble([model]), x.repeat(3, 1), 12, "badge", return_scores=True)
    torch.testing.assert_close(scores[:12].float(), torch.stack(norms))
    assert picks[0] % 12 == torch.stack(norms).argmax()
    assert len((picks % 12).unique()) == 12


def test_epig_is_the_mean_information_between_two_rows_labels():
    logits = np.random.default_rng(0).normal(0, 2, (5, 9, 3))
    probs = special.softmax(logits, axis=-1)
    joint = np.einsum("kia,kjb->ijab", probs, probs) / 5
    apart = joint.sum(2, keepdims=True) * joint.sum(3, keepdims=True)
    scores = query_pool(*stored(logits), 2, "epig", return_scores=True)[1]
    np.testing.assert_allclose(scores, special.rel_entr(joint, apart).sum((2, 3)).mean(1))
