"""Metrics, and the split of uncertainty."""

import numpy as np
import pytest
import torch
from scipy import integrate, stats
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from bsfnum import metrics
from bsfnum.uncertainty import (
    decompose_classification_uncertainty,
    decompose_regression_uncertainty,
)

RNG = np.random.default_rng(0)
PROBS, LABELS = RNG.dirichlet(np.ones(4) / 2, 300), RNG.integers(4, size=300)
CLASSIFIERS = [
    metrics.negative_log_likelihood,
    metrics.brier_score,
    metrics.expected_calibration_error,
    metrics.reliability_diagram,
]


def test_classification_scores_match_scikit_learn():
    nll, brier, ece, bins = (score(PROBS, LABELS) for score in CLASSIFIERS)
    assert nll == pytest.approx(reference.log_loss(LABELS, PROBS))
    assert brier == pytest.approx(4 * reference.mean_squared_error(np.eye(4)[LABELS], PROBS))
    accuracy, confidence = calibration_curve(PROBS.argmax(1) == LABELS, PROBS.max(1), n_bins=15)
    shares = np.array(bins["proportions"])
    np.testing.assert_allclose(np.array(bins["accuracies"])[shares > 0], accuracy)
    np.testing.assert_allclose(np.array(bins["confidences"])[shares > 0], confidence)
    np.testing.assert_allclose(shares, np.histogram(PROBS.max(1), 15, (0, 1))[0] / 300)
    assert ece == pytest.approx(shares[shares > 0] @ np.abs(accuracy - confidence))


def test_certain_predictions():
    assert metrics.expected_calibration_error([[1, 0], [1, 0]], [0, 1]) == 0.5
    assert metrics.negative_log_likelihood([[1, 0]], [1]) == pytest.approx(708.396, abs=1e-3)


def test_regression_scores_match_their_definitions():
    mean, sigma, y = 0.3, 1.7, -1.1
    below = integrate.quad(lambda t: stats.norm.cdf(t, mean, sigma) ** 2, -np.inf, y)[0]
    above = integrate.quad(lambda t: stats.norm.sf(t, mean, sigma) ** 2, y, np.inf)[0]
    assert metrics.crps_gaussian([[mean]], sigma**2, [y]) == pytest.approx(below + above)
    nll = metrics.gaussian_negative_log_likelihood([mean], [[sigma**2]], [y])
    assert nll == pytest.approx(-stats.norm.logpdf(y, mean, sigma))
    draws, targets = RNG.normal(size=(7, 5, 2)), RNG.normal(size=(5, 2))
    pairwise = np.abs(draws - targets).mean() - np.abs(draws[:, None] - draws).mean() / 2
    assert metrics.crps_ensemble(draws, targets) == pytest.approx(pairwise)
    assert metrics.interval_coverage([[0], [0], [-np.inf], [2]], [1, 1, 0, 3], [1, 2, -9, 1]) == 0.5


def test_classification_uncertainty():
    members = RNG.dirichlet(np.ones(3), (5, 8))
    total, aleatoric, epistemic = decompose_classification_uncertainty(members)
    np.testing.assert_allclose(total, stats.entropy(members.mean(0), axis=-1))
    np.testing.assert_allclose(epistemic, stats.entropy(members, members.mean(0), axis=-1).mean(0))
    torch.testing.assert_close(aleatoric + epistemic, total)
    opposed = torch.eye(2)[:, None].requires_grad_()
    parts = decompose_classification_uncertainty(opposed)
    assert torch.cat(parts).tolist() == pytest.approx([np.log(2), 0, np.log(2)])
    assert torch.autograd.grad(parts.epistemic, opposed)[0].isfinite().all()


def test_regression_uncertainty():
    parts = decompose_regression_uncertainty([[[1]], [[5]]], [[0.5], [1.5]])
    assert [part.tolist() for part in parts] == [[[5]], [[1]], [[4]]]
    assert decompose_regression_uncertainty([[1], [5]], 0.25).total.tolist() == [4.25]


@pytest.mark.parametrize(
    "score", [*CLASSIFIERS, lambda probs, _: decompose_classification_uncertainty([probs])]
)
def test_logits_are_not_taken_for_probabilities(score):
    for logits in [2.0, -1], [0.2, 0.3]:
        with pytest.raises(ValueError, match=r"row 1 .* logits"):
            score([[0.5, 0.5], logits], [0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.brier_score(PROBS, LABELS + 1), "classes run from 0 to 3"),
        (lambda: metrics.brier_score(PROBS, LABELS[:1]), "each of 300 rows"),
        (lambda: metrics.brier_score([0.2, 0.8], [0, 1]), "two columns"),
        (lambda: metrics.crps_gaussian([1, 2], [1, 0], [1, 2]), "row 1 is not"),
        (lambda: metrics.crps_gaussian([[1, 2]] * 2, 1, [1, 2]), "same shape"),
        (lambda: metrics.interval_coverage([1], [0], [0]), "low above high"),
        (lambda: decompose_regression_uncertainty([[1], [2]], [[-1], [1]]), "non-negative"),
        (lambda: decompose_classification_uncertainty(PROBS), "members, rows, classes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
