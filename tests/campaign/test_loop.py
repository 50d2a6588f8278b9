import math

import numpy as np
import pytest
import torch
from matplotlib import pyplot as plt

from bsfnum import BezierSpace, Campaign, Mixture, Points, Samples, SurpriseWarning, fit_smooth
from bsfnum.sampling import grid, sample
from tests.campaign.problems import DOMAINS, PAINT, TRIANGLE, response


def rows(points):
    return set(zip(points.cell_ids.tolist(), map(tuple, points.parameters.tolist()), strict=True))


@pytest.mark.parametrize("name", DOMAINS)
def test_no_point_is_asked_twice_and_global_randomness_is_untouched(name):
    state = torch.get_rng_state()
    campaign, batches = Campaign(DOMAINS[name], seed=0), []
    for _ in range(4):
        batches.append(batch := campaign.ask(7))
        told = batch.take([4, 1, 0, 3, 2])
        campaign.tell(told, response(told))
        campaign.fail(batch.take([5]), "spilt")
    assert len(rows(Points.concatenate(batches))) == 28
    assert rows(campaign.pending) == rows(Points.concatenate(b.take([6]) for b in batches))
    assert [failure.reason for failure in campaign.failures] == ["spilt"] * 4
    assert [each[:3] for each in campaign.history] == [(k + 1, 5 * k + 5, k) for k in range(4)]
    assert torch.equal(state, torch.get_rng_state())


def test_indices_are_original_rows_and_repeated_rows_are_one_point():
    catalogue = grid(TRIANGLE, 3).take(np.arange(5000) % 10).to(dtype=torch.float32)
    campaign = Campaign(catalogue, seed=0)
    campaign.tell(grid(TRIANGLE, 3).take([2]), 1.0)
    batches = [campaign.ask(3) for _ in range(3)]
    assert sorted(torch.cat([b.indices for b in batches]).tolist()) == [0, 1, 3, 4, 5, 6, 7, 8, 9]
    for batch in batches:
        assert torch.equal(batch.parameters, catalogue.parameters[batch.indices].double())
    with pytest.raises(ValueError, match="exceeds the 0 point"):
        campaign.ask()
    assert campaign.run(response, budget=99, progress=False) == "exhausted"
    assert len(campaign.samples) == 10


def test_a_point_on_a_shared_face_is_one_point():
    space = BezierSpace.glued([["a", "b"], ["b", "c"]], degree=2)
    campaign = Campaign(Points([[0, 1], [1, 0], [0, 1]], [0, 1, 1]), space=space)
    campaign.tell(space.place(["b"], [[1]]), 0.0)
    assert campaign.ask().indices.tolist() == [2]


def test_the_model_is_fit_smooth_s_of_the_measurements_alone():
    campaign, extra = Campaign(TRIANGLE, seed=0), sample(TRIANGLE, 8, seed=0)
    with pytest.raises(RuntimeError, match="two distinct"):
        campaign.interval(extra)
    campaign.fail(campaign.ask(2))
    campaign.tell(Samples(extra, response(extra)))
    campaign.tell(extra, response(extra) + 0.01)
    assert len(campaign.samples) == 16
    expected = fit_smooth(campaign.samples)
    assert torch.equal(campaign.model.coefficients, expected.model.coefficients)
    assert campaign.history[-1].errors[0] ** 2 == pytest.approx(expected.metrics["loo_mse"])


@pytest.mark.filterwarnings("ignore::bsfnum.SurpriseWarning")  # at a lone point on the step
def test_a_campaign_homes_in_on_a_steep_step():
    def step(points):
        return torch.tanh((points.parameters[:, 1:] - 0.27) / 0.02)

    def error(campaign):
        return (campaign.predict(test) - step(test)).square().mean().sqrt().item()

    line = BezierSpace.simplex(1, 1)
    campaign, test = Campaign(line, seed=0), grid(line, 500)
    campaign.run(step, budget=40, batch_size=5, progress=False)
    by_chance = [Campaign(line) for _ in range(5)]
    for seed, each in enumerate(by_chance):
        each.tell(points := sample(line, 40, seed=seed), step(points))
    # The model is the same, so the margin is owed to the choice of points alone.
    assert error(campaign) < np.median([error(each) for each in by_chance]) / 10
    near = (campaign.samples.points.parameters[:, 1] - 0.27).abs() < 0.1
    assert near.sum() > 40 * 0.2  # the share that an even spread would put there


@pytest.mark.parametrize(
    "bounds", [(0.32, None), {"a": (0, 0.001)}, {"a": (0.3, 0.31)}, {"a": (0.2, 0.2)}], ids=str
)
def test_a_narrow_mixture_is_learnt_on_its_own_scale(bounds):
    mixture = Mixture(["a", "b", "c"], bounds)
    low, high = map(torch.from_numpy, mixture.limits)

    def stretched(points):
        return response(Points((points.parameters - low) / (high - low + 1e-12)))

    campaign, test = Campaign(mixture, seed=0), mixture.sample(300, seed=1)
    campaign.run(stretched, budget=30, batch_size=10, progress=False)
    asked = campaign.samples.points.parameters
    assert ((low <= asked) & (asked <= high)).all()
    assert (campaign.predict(test)[:, 0] - stretched(test)).square().mean().sqrt() < 0.02
    assert np.isfinite(campaign.plot_ternary().collections[0].get_array()).all()
    plt.close("all")


@pytest.mark.parametrize(
    ("points", "values", "cause"),
    [
        ([[1, 0, 0], [0, 1, 0]], [1, math.nan], "row 1.*fail"),
        ([[1, 0, 0], [0, 1, 0]], [1], "1 rows"),
        ([[1, 0, 0], [0, 0.5, 0]], [1, 2], "row 1.*sum to 0.5"),
        ([[1, 0, 0], [-0.5, 0.5, 1]], [1, 2], "row 1.*negative"),
        ([[1, 0]], [1], "width 2"),
        ([[1, 0, 0]], [[1, 2]], "2 output"),
    ],
)
def test_a_refused_tell_changes_nothing(points, values, cause, tmp_path):
    campaign = Campaign(TRIANGLE, tmp_path / "file", seed=0)
    campaign.tell(campaign.ask(2).take([0]), [1])
    before = repr(campaign), campaign.path.read_bytes()
    with pytest.raises(ValueError, match=cause):
        campaign.tell(points, values)
    assert (repr(campaign), campaign.path.read_bytes()) == before


def test_run_keeps_to_its_budget_records_failures_and_resumes(capsys):
    def fragile(points):
        if len(calls) == 2:
            calls.append(points)
            raise OSError("the robot jammed")
        calls.append(points)
        return torch.where(points.parameters[:, 0] > 0.6, math.nan, response(points))

    campaign, calls = Campaign(TRIANGLE, seed=0), []
    with pytest.raises(OSError, match="jammed"):
        campaign.run(fragile, budget=22, batch_size=5)
    assert campaign.run(fragile, budget=22, batch_size=5) == "budget"
    assert rows(calls[2]) == rows(calls[3])
    assert len(campaign.samples) + len(campaign.failures) == 22 > len(campaign.samples)
    assert (campaign.samples.points.parameters[:, 0] <= 0.6).all()
    assert "22/22" in capsys.readouterr().err


def test_values_that_run_cannot_record_are_in_the_error():
    with pytest.raises(ValueError, match="1 rows") as caught:
        Campaign(TRIANGLE).run(lambda _: [1.2345], budget=4, batch_size=2, progress=False)
    assert "1.2345" in caught.value.__notes__[0]


def test_run_stops_on_a_target_or_a_plateau():
    options, random = {"budget": 200, "batch_size": 6, "progress": False}, np.random.default_rng(0)
    campaign = Campaign(TRIANGLE, seed=0)
    assert campaign.run(response, target_error=0.01, **options) == "target"
    assert campaign.history[-3].errors[0] > 0.01 >= campaign.history[-1].errors[0]
    campaign = Campaign(TRIANGLE, seed=0)
    noisy = lambda p: response(p).numpy() + random.normal(0, 0.2, len(p))  # noqa: E731
    assert campaign.run(noisy, target_error=0.01, patience=3, **options) == "plateau"
    flat = Campaign(TRIANGLE, seed=0)  # nothing found yet is not a small error
    assert flat.run(lambda p: np.zeros(len(p)), 24, 6, target_error=1, progress=False) == "budget"


def test_plots_show_the_record_and_names_stay_text():
    campaign = Campaign(PAINT, seed=0, outputs=["_$cost$", "$gloss^$"])
    campaign.run(lambda p: torch.stack([response(p), p.parameters[:, 1]], 1), 12, 4, progress=False)
    campaign.ask(3)
    curve = campaign.plot_learning_curve()
    assert curve.lines[1].get_ydata().tolist() == [each.errors[1] for each in campaign.history]
    assert [text.get_text() for text in curve.get_legend().get_texts()] == ["_$cost$", "$gloss^$"]
    ternary = campaign.plot_ternary("$gloss^$")
    colours, observed, pending = ternary.collections
    assert (len(observed.get_offsets()), len(pending.get_offsets())) == (12, 3)
    assert (colours.get_array().min(), colours.get_array().max()) == pytest.approx(
        (0, 0.8), abs=0.01
    )
    for ax in curve, ternary, campaign.plot_ternary(quantity="std"):
        ax.figure.canvas.draw()
    plt.close("all")


def test_run_does_not_stop_while_a_feature_is_being_found_or_the_domain_is_unseen():
    def bump(points):
        return torch.exp(-40 * (points.parameters - torch.tensor([0.2, 0.3, 0.5])).square().sum(1))

    assert Campaign(TRIANGLE, seed=0).run(bump, 30, patience=5, progress=False) == "budget"
    campaign, x = Campaign(TRIANGLE, seed=0), np.linspace(0, 1, 20)
    for part in x[::2], x[1::2]:
        campaign.tell(np.column_stack([part, 1 - part, 0 * part]), part)
    campaign.run(lambda p: p.parameters @ p.parameters.new([1, 0, 3]), 40, 4, target_error=0.01)
    assert campaign.predict([[0, 0, 1]]).item() == pytest.approx(3, abs=0.01)


def test_predictions_beyond_a_mixture_s_limits_stay_sound():
    campaign = Campaign(Mixture(["a", "b", "c"], {"a": (0.3, 0.45), "b": (0.3, 0.45)}), seed=0)
    campaign.run(lambda p: torch.sin(30 * p.parameters[:, 0]), 20, 10, progress=False)
    with pytest.warns(SurpriseWarning, match="outside the design"):
        campaign.tell(outside := [[0.1, 0.1, 0.8]], 0.24)
    assert campaign.predict(outside).item() == pytest.approx(0.24, abs=0.01)
    assert [end.item() for end in campaign.interval(outside)] == pytest.approx([0.24] * 2, abs=0.05)
