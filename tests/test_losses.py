import pytest
import torch
from torch import nn
from torch.distributions import Bernoulli, Categorical, Normal

from bsfnum.losses import GaussianLikelihood, VariationalLoss

KL = torch.tensor(12.0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("samples", [(), (5,), (64,)])
def test_classification_is_summed_nll_plus_a_share_of_kl(reduction, samples):
    logits, labels = torch.randn(*samples, 64, 10), torch.randint(10, (64,))
    likelihood = nn.CrossEntropyLoss(reduction=reduction)
    expected = -Categorical(logits=logits).log_prob(labels).sum(-1).mean() + KL / 4
    for target in labels, labels[:, None], labels.int():
        torch.testing.assert_close(VariationalLoss(likelihood, 4)(logits, target, KL), expected)
    assert likelihood.reduction == reduction


@pytest.mark.parametrize("samples", [(), (3,), (7,)])
@pytest.mark.parametrize("target_shape", [(7,), (7, 1)])
def test_regression_matches_the_normal_density(samples, target_shape):
    preds, target = torch.randn(*samples, 7, 1), torch.randn(7)
    loss = VariationalLoss(GaussianLikelihood(0.5), kl_weight=0.1)
    expected = -Normal(preds[..., 0], torch.e**0.5).log_prob(target).sum(-1).mean() + 0.1 * KL
    torch.testing.assert_close(loss(preds, target.view(target_shape), KL), expected)
    torch.testing.assert_close(
        loss(list(preds.view(-1, 7)), target.view(target_shape), KL), expected
    )


def test_integer_targets_of_a_binary_loss_are_values():
    logits, target = torch.randn(6, 1), torch.randint(2, (6,))
    expected = -Bernoulli(logits=logits[:, 0]).log_prob(target.float()).sum()
    torch.testing.assert_close(VariationalLoss(nn.BCEWithLogitsLoss())(logits, target, 0), expected)


def test_the_noise_level_is_learnt():
    loss, errors = VariationalLoss(GaussianLikelihood(0)), torch.tensor([3.0, -3])
    loss(errors, torch.zeros(2), 0).backward()
    assert next(loss.parameters()).grad == 2 - 18  # n - sum(e²) / sigma²


@pytest.mark.parametrize(
    ("likelihood", "preds", "target", "message"),
    [
        (GaussianLikelihood(), torch.ones(5, 2), torch.ones(5), "same shape"),
        (nn.MSELoss(), torch.ones(5, 5), torch.ones(5), "same shape"),
        (nn.MSELoss(), torch.ones(5, 1), torch.ones(5, 2), "same shape"),
        (nn.CrossEntropyLoss(), torch.ones(5, 3), torch.ones(4).long(), "class labels"),
        (nn.functional.cross_entropy, torch.ones(5, 3), torch.ones(5).long(), "one value a row"),
    ],
)
def test_nothing_broadcasts_or_averages_silently(likelihood, preds, target, message):
    with pytest.raises(ValueError, match=message):
        VariationalLoss(likelihood)(preds, target, KL)


def test_a_user_s_own_likelihood():
    preds, counts = torch.randn(8, 2), torch.randint(5, (8,))
    squared = VariationalLoss(lambda p, y: (p - y) ** 2)
    for target in counts, counts[:, None]:
        torch.testing.assert_close(
            squared(preds[:, :1], target, 0), ((preds[:, 0] - counts) ** 2).sum()
        )
    moments = VariationalLoss(lambda p, y: -Normal(p[:, 0], p[:, 1].exp()).log_prob(y))
    expected = -Normal(preds[:, 0], preds[:, 1].exp()).log_prob(counts.float()).sum()
    torch.testing.assert_close(moments(preds, counts.float(), 0), expected)
    with pytest.raises(ValueError, match="broadcast"):
        squared(preds, counts[:, None].float(), 0)
