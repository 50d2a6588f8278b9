import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from bsfnum.calibration import ConformalIntervals, ConformalSets, TemperatureScaling, VectorScaling
from bsfnum.metrics import interval_coverage


def classified(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    logits = 2 * torch.randn(count, 4, generator=generator, dtype=torch.float64)
    return logits, torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]


@pytest.mark.parametrize("scale", [1e-3, 1, 3, 1e4])
def test_temperature_reaches_the_closed_form_optimum(scale):
    # Three rows of four are right, so the best probability is 3/4 and the best logit log 3.
    scaler = TemperatureScaling().fit([[scale, 0]] * 4, [0, 0, 0, 1])
    assert scaler.temperature.item() == pytest.approx(scale / np.log(3))
    twin = TemperatureScaling()
    twin.load_state_dict(scaler.state_dict())
    assert twin([[scale, 0]]).softmax(1)[0].tolist() == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(
    "distort", [lambda z: z, lambda z: -z, lambda z: 0 * z, lambda z: 50 * z + 7]
)
def test_scaling_never_worsens_the_validation_nll(distort):
    logits, labels = classified(60)
    logits = distort(logits)
    scalers = (
        torch.nn.Identity(),
        TemperatureScaling().fit(logits, labels),
        VectorScaling(4).fit(logits, labels),
    )
    raw, tempered, vector = (cross_entropy(scaler(logits), labels) for scaler in scalers)
    assert vector <= tempered <= raw


def test_vector_scaling_undoes_a_distortion_of_each_class():
    logits, labels = classified(20_000)
    distorted = logits * torch.tensor([3, 0.5, 1, 8]) + torch.tensor([0, 4, -2, 1])
    scaler = VectorScaling(4).fit(distorted, labels)
    assert (scaler(distorted).softmax(1) - logits.softmax(1)).abs().mean() < 0.005


def test_perfect_validation_rows_do_not_make_a_model_certain():
    with pytest.warns(UserWarning, match="classified correctly"):
        assert TemperatureScaling().fit([[1, 0], [0, 1]], [0, 1]).temperature == 1


def test_coverage_holds_over_many_seeds():
    intervals, sets = [], []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        scale = rng.uniform(0.1, 3, (119, 2))
        y = scale * rng.standard_t(2, (119, 2)) * [1, 100]
        fitted = ConformalIntervals(0.9).fit(0 * y[:19], y[:19], scale[:19])
        intervals.append(interval_coverage(*fitted.predict(0 * y[19:], scale[19:]), y[19:]))
        logits, labels = classified(119, seed)
        probs = (3 * logits).softmax(1)
        chosen = ConformalSets(0.9).fit(probs[:19], labels[:19]).predict(probs[19:])
        sets.append(chosen[range(100), labels[19:]].double().mean())
    # With 19 rows the expected coverage is exactly 18/20; one rank either way is 0.05 off.
    assert np.mean(intervals) == pytest.approx(0.9, abs=0.012)
    assert np.mean(sets) == pytest.approx(0.9, abs=0.012)


def test_the_rank_is_not_moved_by_rounding():
    low, high = ConformalIntervals(0.55).fit(np.zeros(99), np.arange(1, 100)).predict([[0]])
    assert (low.tolist(), high.tolist()) == ([[-55]], [[55]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: TemperatureScaling()([[1, 0]]), RuntimeError, "not fitted"),
        (lambda: VectorScaling(2)([[1, 0]]), RuntimeError, "not fitted"),
        (lambda: ConformalSets().predict([[1, 0]]), RuntimeError, "not fitted"),
        (lambda: VectorScaling(3).fit(*classified(9)), ValueError, "num_classes is 3"),
        (lambda: ConformalSets().fit(*classified(99)), ValueError, "logits"),
        (lambda: ConformalIntervals(95), ValueError, "between 0 and 1"),
        (lambda: ConformalIntervals(0.95).fit([0] * 18, [1] * 18), ValueError, "at least 19"),
        (lambda: ConformalIntervals(0.5).fit([0], [1], 2).predict([0]), ValueError, "both"),
        (lambda: ConformalIntervals(0.5).fit([0], [1]).predict([[0, 0]]), ValueError, "1 output"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
