"""Bounds, limits, standard errors and passes, as the model takes them."""

import numpy as np
import pandas as pd
import pytest

from bsfnum import Campaign, Design, Maximize, Minimize, Output, Range, Within

pytestmark = pytest.mark.filterwarnings("ignore::bsfnum.SurpriseWarning")
SQUARE = Design(Range("a", 0, 1), Range("b", 0, 1))


def away(runs):
    return np.hypot(runs["a"] - 0.7, runs["b"] - 0.35)


def told(table, goal, output="y"):
    campaign = Campaign(SQUARE, seed=0, outputs=[output], goals={"y": goal})
    campaign.tell(table)
    return campaign


@pytest.mark.parametrize("scale", ["auto", "linear", "log"])
@pytest.mark.parametrize("sign", [1, -1])
def test_no_prediction_interval_or_gain_passes_the_bounds(scale, sign):
    table = 0.6 * SQUARE.sample(14, seed=0)
    rising = 2 + 80 * (table.a + table.b) + np.random.default_rng(0).normal(0, 0.5, 14)
    table["y"] = rising if sign > 0 else 100 - rising
    goal = Maximize() if sign > 0 else Minimize()
    campaign = told(table, goal, Output("y", 0, 100, scale))
    everywhere = campaign.predictions(SQUARE.sample(300, seed=1))[["y", "y_low", "y_high"]]
    assert 0 <= everywhere.min(axis=None) <= everywhere.max(axis=None) <= 100
    room = 100 - rising.max()
    assert 0 < campaign.status().expected_gain < room + 2
    assert sign * campaign.best().y.item() > (sign * table.y).max()
    campaign.set_goals({"y": Within(low=101)})
    assert campaign.best().chance.item() < 1e-9


def test_a_declared_scale_is_kept():
    table = SQUARE.sample(20, seed=0)
    table["y"] = np.exp(9 * table.a + np.random.default_rng(0).normal(0, 0.2, 20))
    for scale, is_lopsided in ("log", True), ("linear", False):
        row = told(table, Maximize(), Output("y", scale=scale)).predictions(table[:1]).iloc[0]
        assert (row.y_high - row.y > 1.05 * (row.y - row.y_low)) == is_lopsided


@pytest.mark.parametrize("sign", [">", "<"])
def test_limits_give_a_better_recommendation_than_numbers_at_the_limit(sign):
    def closeness(runs):
        return 900 * np.exp(-4 * away(runs) ** 2 - 2 * (runs["a"] - 0.7) * (runs["b"] - 0.35))

    direction, goal = (1, Maximize()) if sign == ">" else (-1, Minimize())
    regrets = []
    for seed in range(8):
        table = SQUARE.sample(30, seed=seed)
        values = closeness(table) + np.random.default_rng(seed).normal(0, 15, 30)
        limit = round(np.quantile(values, 2 / 3))
        cells = [f"{sign}{direction * limit}" if v > limit else direction * v for v in values]
        clipped = direction * values.clip(upper=limit)
        bests = [told(table.assign(y=y), goal).best() for y in (cells, clipped)]
        regrets.append([900 - closeness(each).item() for each in bests])
        assert direction * bests[0].y.item() > limit
    ours, plain = np.mean(regrets, axis=0)
    assert ours < plain / 2


def test_an_output_that_is_all_limits_still_answers():
    table = SQUARE.sample(10, seed=0).assign(y="<0.05")
    campaign = told(table, Within(high=0.1))
    best = campaign.best().iloc[0]
    assert best.y <= 0.05
    assert best.meets
    assert len(campaign.ask(3)) == 3


def test_a_limit_that_the_others_cannot_reach_is_a_surprise_and_one_that_they_pass_is_not():
    table = SQUARE.sample(25, seed=0)
    values = (100 + 20 * table.a + np.random.default_rng(0).normal(0, 1, 25)).astype(object)
    values[[0, 1]] = ">500", ">5"
    campaign = told(table.assign(y=values), Maximize())
    assert campaign.status().unconfirmed == [0]
    assert campaign.predict(table[1:2]).item() == pytest.approx(100 + 20 * table.a[1], abs=2)


def test_known_errors_find_an_optimum_that_noisy_rows_hide():
    distances = []
    for seed in range(8):
        table = SQUARE.sample(40, seed=seed)
        errors = np.resize([0.05, 3], 40)
        table["y"] = -4 * away(table) ** 2 + np.random.default_rng(seed).normal(0, errors)
        declared = told(table.assign(se=errors), Maximize(), Output("y", error="se"))
        distances.append([away(each.best()).item() for each in (declared, told(table, Maximize()))])
    ours, unaided = np.transpose(distances)
    assert ours.max() < 0.05
    assert unaided.mean() > 3 * ours.mean()


def test_replicates_count_by_their_errors():
    table = SQUARE.sample(12, seed=0).assign(y=lambda t: 10 * t.a, se=0.1)
    twice = pd.DataFrame({"a": 0.5, "b": 0.5, "y": [5.0, 9.0], "se": [0.01, 4]})
    campaign = told(
        pd.concat([table, twice], ignore_index=True), Maximize(), Output("y", error="se")
    )
    assert campaign.predict(twice[:1]).item() == pytest.approx(5, abs=0.02)
    assert campaign.status().unconfirmed == []


def test_passes_give_a_chance_that_follows_the_truth():
    random = np.random.default_rng(0)
    table, test = SQUARE.sample(150, seed=0), SQUARE.sample(300, seed=1)

    def chance(runs):
        return 1 / (1 + np.exp(8 * (runs["a"] - 0.5)))

    campaign = told(table.assign(y=random.random(150) < chance(table)), Maximize())
    found = campaign.predictions(test)
    assert 0 <= found.y_low.min() <= found.y_high.max() <= 1
    assert np.abs(found.y - chance(test)).mean() < 0.08
    assert ((found.y_low <= chance(test)) & (chance(test) <= found.y_high)).mean() > 0.85
    assert campaign.best().a.item() < 0.25
    assert 0.2 < campaign.status().errors["y"] < 0.45


def test_a_campaign_keeps_to_a_pass_as_to_any_specification(tmp_path):
    def measure(runs):
        return {"y": runs["a"] + runs["b"], "sealed": np.where(runs["a"] < 0.6, "yes", "no")}

    campaign = Campaign(SQUARE, seed=0, goals={"y": Maximize(), "sealed": Within(low=0.8)})
    campaign.run(measure, 32, 4, min_gain=0, progress=False)
    best = campaign.best().iloc[0]
    assert 0.4 < best.a < 0.6
    assert best.b > 0.9
    assert 0.8 < best.sealed <= best.sealed_high
    assert best.sealed_low <= best.sealed
    assert "sealed" in campaign.report(tmp_path / "a.html").read_text()


@pytest.mark.parametrize("goals", [None, {"y": Maximize()}])
@pytest.mark.parametrize("word", ["yes", "no"])
def test_an_output_that_has_only_ever_passed_or_failed_can_be_asked_about(goals, word):
    campaign = Campaign(SQUARE, seed=0, outputs="y", goals=goals)
    batch = campaign.ask(10)
    campaign.tell(batch, {"y": [word] * 10})
    chances = campaign.predict(campaign.ask(3))
    assert ((chances > 0.75) if word == "yes" else (chances < 0.25)).all()
