import copy
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, Subset, TensorDataset

from bsfnum.search.selection import (
    classification_nll_criterion,
    forward_select,
    regression_mse_criterion,
)
from tests.networks import Lookup, mlp, rows

X = rows(50)
LABELS, VALUES = X[:, :3].argmax(1), X[:, 1:]


def plain_nll(members, batches, device):
    x, y = (torch.cat(part) for part in zip(*batches, strict=True))
    return (
        -torch.stack([m(x).double().softmax(1) for m in members])
        .mean(0)[range(len(y)), y]
        .log()
        .mean()
        .item()
    )


def plain_mse(members, batches, device):
    x, y = (torch.cat(part) for part in zip(*batches, strict=True))
    return (torch.stack([m(x).double() for m in members]).mean(0) - y).square().mean().item()


@settings(max_examples=10)
@given(st.integers(0, 1000), st.booleans())
@pytest.mark.parametrize(
    ("built_in", "plain", "y"),
    [
        (classification_nll_criterion, plain_nll, LABELS),
        (regression_mse_criterion, plain_mse, VALUES),
    ],
)
def test_equals_the_plain_algorithm_with_a_shuffled_loader(built_in, plain, y, seed, replace):
    pool, expected = [mlp(seed + k).eval() for k in range(7)], []
    for _ in range(4):
        left = [model for model in pool if replace or model not in expected]
        expected.append(min(left, key=lambda model: plain([*expected, model], [(X, y)], None)))
    value = plain(expected, [(X, y)], None)
    for model in pool:
        model.train()
    data, state = TensorDataset(X, y), torch.get_rng_state()
    for dataset, criterion in (data, built_in), (Subset(data, range(50)), built_in), (data, plain):
        loader = DataLoader(dataset, batch_size=16, shuffle=True)
        assert (
            forward_select(pool, loader, 4, torch.device("cpu"), criterion, replace=replace)
            == expected
        )
    assert built_in(expected, loader, "cpu") == pytest.approx(value)
    assert all(module.training for model in pool for module in model.modules())
    assert torch.equal(torch.get_rng_state(), state)


def test_each_model_sees_the_data_once():
    pool, seen = [mlp(seed) for seed in range(5)], []
    for model in pool:
        model.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    forward_select(pool, DataLoader(TensorDataset(X, LABELS), batch_size=16), 3)
    assert sum(seen) == 5 * 50


@pytest.mark.parametrize(
    "criterion", [classification_nll_criterion, lambda m, d, _: float(len(m[-1](X)))]
)
def test_ties_go_to_the_earliest_and_broken_models_never_win(criterion):
    pool = [copy.deepcopy(mlp()) for _ in range(5)]
    pool[0][3].bias.data[0], pool[2][3].bias.data[1] = math.nan, math.inf
    assert forward_select(pool, [(X, LABELS)], 3, "cpu", criterion) == [pool[1], pool[3], pool[4]]
    with pytest.raises(ValueError, match="only 3 of the pool's 5"):
        forward_select(pool, [(X, LABELS)], 4, "cpu", criterion)


def test_criteria_in_closed_form():
    confident, row = Lookup([[0.0, 2000]]), torch.zeros(1, 1)
    assert classification_nll_criterion([confident], [(row, torch.tensor([0]))], "cpu") == 2000
    members = [Lookup([[1.0], [2]]), Lookup([[3.0], [6]])]
    batch = torch.tensor([[0.0], [1]]), torch.tensor([2.0, 1])  # targets (rows,), outputs (rows, 1)
    assert regression_mse_criterion(members, [batch], "cpu") == 4.5


def test_bad_input():
    with pytest.raises(ValueError, match="exceeds the pool of 1"):
        forward_select([mlp()], [(X, LABELS)], 2)
    with pytest.raises(ValueError, match="at least one batch"):
        forward_select([mlp()], [], 1)
    with pytest.raises(ValueError, match="same shape"):
        forward_select([mlp()], [(X, X[:, 0])], 1, criterion=regression_mse_criterion)
    with pytest.raises(TypeError, match="only once"):
        forward_select([mlp()], iter([(X, LABELS)]), 1, criterion=plain_nll)
