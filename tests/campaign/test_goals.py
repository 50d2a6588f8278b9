"""Campaigns that seek something."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster

from bsfnum import (
    Campaign,
    Choice,
    Design,
    Maximize,
    Minimize,
    Mixture,
    Range,
    SurpriseWarning,
    Target,
    Within,
)
from tests.campaign.problems import COATING, DOMAINS, gloss, response

SQUARE = Design(Range("a", 0, 1), Range("b", 0, 1))
COST = {"cost": {"resin": 0.04, "pigment": 0.12, "catalyst": {"tin": 1, "bismuth": 2, "zinc": 0}}}


def bowl(t):
    return (t["a"] - 0.3) ** 2 + (t["b"] - 0.8) ** 2


def ran(design, goals, measure, budget, size=4, seed=0, **options):
    campaign = Campaign(design, seed=seed, goals=goals, **options)
    campaign.run(measure, budget, size, min_gain=0, progress=False)
    return campaign


def coat(t):
    return {"gloss": gloss(t), "viscosity": 2000 * np.exp(-t["solvent"] / 30)}


def test_the_best_coating_within_its_specifications():
    goals = {"gloss": Maximize(), "viscosity": Within(500, 800), "cost": Within(high=3.5)}
    campaign = ran(COATING, goals, coat, 48, computed=COST)
    best = campaign.best(3)
    assert campaign.runs.cost.max() <= 3.5
    assert not best.duplicated(list(COATING.names)).any()
    top = best.iloc[0]
    assert top.cost == pytest.approx(0.04 * top.resin + 0.12 * top.pigment + 1)
    assert gloss(top) > 76.5  # the most is 77.5, with 62.5 of resin, no pigment, and tin at 155
    assert 500 <= coat(top)["viscosity"] <= 800
    assert top.gloss_low <= gloss(top) <= top.gloss_high
    assert (top.meets, top.chance >= 0.9, top.chance) == (True, True, top.viscosity_chance)
    assert campaign.to_frame(campaign.ask(1)).columns[-3:].tolist() == [
        "catalyst",
        "gloss",
        "viscosity",
    ]
    assert len(campaign.tell(campaign.runs).skipped) == 49


@pytest.mark.parametrize("name", DOMAINS)
def test_every_domain_is_searched_and_resumes_as_if_unbroken(name, tmp_path):
    def play(current):
        for goal in Maximize(), Maximize(), Target(0.5), Within(0.2, 0.4), Minimize():
            current().set_goals({"y": goal})
            batch = current().ask(5)
            current().tell(batch.take(slice(3)), response(batch)[:3])
            current().fail(batch.take([3]))
        return current()

    unbroken = Campaign(DOMAINS[name], seed=1)
    Campaign(DOMAINS[name], path := tmp_path / "file", seed=1)
    loaded, _ = play(lambda: Campaign.load(path)), play(lambda: unbroken)
    assert loaded.runs.drop(columns="time").equals(unbroken.runs.drop(columns="time"))
    assert not loaded.runs.duplicated(list(loaded.design.names)).any()
    assert loaded.goals == {"y": Minimize()}
    assert loaded.best(2).equals(unbroken.best(2))


def test_the_first_batch_covers_options_and_bounds_and_uses_history():
    design = Design(
        Mixture([*"abc"]), Range("t", 0, 9), Choice("e", [*"pqrstuv"]), Choice("d", [1, 2, 3])
    )
    batch = Campaign(design, seed=0, goals={"y": Maximize()}).ask(7)
    assert (len(set(batch["e"])), len(set(batch["d"]))) == (7, 3)
    assert (batch["t"].min(), batch["t"].max()) == (0, 9)
    assert 0 < (batch.parameters[:, :3] == 0).any(dim=1).sum() < 7
    campaign = Campaign(design, seed=0, goals={"y": Maximize()})
    campaign.tell(batch.take([0, 1, 2]).to_frame().drop(columns="point_id").assign(y=[1, 2, 3]))
    assert set(campaign.ask(4)["e"]) == set(batch["e"][3:])


def test_a_target_is_hit_and_weights_are_in_the_outputs_units():
    top = ran(SQUARE, {"y": Target(250)}, lambda t: 1000 * bowl(t), 20).best().iloc[0]
    assert 1000 * bowl(top) == pytest.approx(250, abs=2)
    goals = {"y": Minimize(weight=0.001), "z": Maximize(weight=0.2), "w": Target(0.6, weight=5)}
    campaign = ran(SQUARE, goals, lambda t: {"y": 1000 * bowl(t), "z": t["a"], "w": t["b"]}, 28)
    top = campaign.best().iloc[0]
    assert (top.a, top.b, top.score) == pytest.approx((0.4, 0.6, 0.03), abs=0.02)


def test_a_front_is_found_and_best_is_its_compromise():
    goals = {"f": Minimize(), "g": Minimize()}
    campaign = ran(
        SQUARE,
        goals,
        lambda t: {
            "f": t["a"] + (t["b"] - 0.5) ** 2,
            "g": (1 - t["a"]) ** 2 + (t["b"] - 0.5) ** 2,
        },
        32,
    )
    front = campaign.front()
    assert len(front) > 15
    assert front.made.all()
    assert np.diff([0, *np.sort(front.a), 1]).max() < 0.15
    assert (front.b - 0.5).abs().median() < 0.03
    assert campaign.best().a.item() == pytest.approx(0.382, abs=0.03)


def test_five_goals_make_a_front():
    def measure(t):
        return np.column_stack([np.square(t.parameters.numpy() - e).sum(1) for e in np.eye(5)])

    assert (
        len(ran(Mixture([*"abcde"]), {k: Minimize() for k in "vwxyz"}, measure, 24, 8).front()) > 20
    )


def test_a_specification_alone_gives_varied_recipes():
    runs = ran(SQUARE, {"y": Within(0.9, 1.1)}, lambda t: t["a"] + t["b"], 28).runs[8:]
    met = runs[runs.y.between(0.9, 1.1)]
    assert len(met) >= 15
    assert np.diff([0, *np.sort(met.a), 1]).max() < 0.2


def test_where_nothing_meets_the_specifications_the_nearest_is_given():
    campaign = ran(
        SQUARE,
        {"y": Minimize(), "z": Within(low=3)},
        lambda t: {"y": bowl(t), "z": t["a"] + t["b"]},
        16,
    )
    with pytest.warns(SurpriseWarning, match="no recipe is likely to meet"):
        top = campaign.best().iloc[0]
    assert (top.a, top.b, top.meets) == (1, 1, False)
    assert campaign.front().empty


def test_best_is_the_model_s_and_not_the_luckiest():
    campaign, a = Campaign(Range("a", 0, 1), goals={"y": Maximize()}), np.linspace(0, 1, 60)
    values = -4 * (a - 0.7) ** 2 + np.random.default_rng(0).normal(0, 0.2, 60)
    values[20] = values.max() + 0.05
    campaign.tell(a[:, None], values)
    top = campaign.best().iloc[0]
    assert (top.a, top.y) == pytest.approx((0.7, 0), abs=0.1)


@pytest.mark.parametrize("again", [80, 80.4, None])
def test_a_lone_surprise_that_would_win_is_run_again(again):
    campaign = Campaign(SQUARE, seed=0, goals={"y": Maximize()})
    table = SQUARE.sample(24, seed=0)
    table["y"] = 9 - 4 * bowl(table) + np.random.default_rng(0).normal(0, 0.05, 24)
    honest = table.y[fluke := table.y.idxmin()]
    table.loc[fluke, "y"] = 80
    with pytest.warns(SurpriseWarning, match="mistyped"):
        campaign.tell(table)
    with pytest.warns(SurpriseWarning, match=f"y 80 in run {fluke} is unconfirmed"):
        top = campaign.best().iloc[0]
    assert (top.point_id, top.y, top.confirmed) == (fluke, pytest.approx(80), False)
    repeat = campaign.ask(3).take([0])
    assert campaign.runs.replicate_of[24:].fillna(-1).tolist() == [fluke, -1, -1]
    assert (repeat["a"], repeat["b"]) == (table.a[fluke], table.b[fluke])
    assert table.a[fluke] not in campaign.ask(2)["a"]
    campaign.tell(repeat, again or honest)
    top = campaign.best().iloc[0]
    assert top.confirmed
    assert top.y > 60 if again else bowl(top) < 0.02


@pytest.mark.filterwarnings("ignore::bsfnum.SurpriseWarning")
@pytest.mark.parametrize(("top", "repeats"), [(None, 0), (80, 1)])
def test_runs_that_tie_at_a_ceiling_are_no_surprise(top, repeats):
    campaign = Campaign(SQUARE, seed=0, goals={"y": Maximize()})
    table = SQUARE.sample(30, seed=0)
    table["y"] = np.minimum(9 - 4 * bowl(table), 8.8)
    if top:
        table.loc[[table.y.idxmin(), table.y.idxmax()], "y"] = top
    campaign.tell(table)
    campaign.ask(2)
    assert campaign.runs.replicate_of.count() == repeats


@pytest.mark.parametrize("goals", [None, {"y": Minimize()}])
def test_failures_teach(goals):
    def measure(t):
        return np.where(t["a"] > 0.5, np.nan, (t["a"] - 0.47) ** 2 + (t["b"] - 0.3) ** 2 + t["c"])

    campaigns = [ran(Mixture([*"abc"]), goals, measure, 40, seed=seed) for seed in range(4)]
    assert np.mean([each.runs.status[20:] == "failed" for each in campaigns]) < 0.12
    if goals:
        assert np.median([measure(each.best()) for each in campaigns]) < 0.056  # the least is 0.04


def test_effects_rank_the_factors_and_say_which_way():
    campaign = ran(COATING, None, lambda t: 3 * (t["catalyst"] == "zinc") - t["temp"] / 60, 30, 10)
    effects = campaign.effects().set_index("factor")
    assert effects.index[:2].tolist() == ["catalyst", "temp"]
    assert effects.importance[:2].sum() == pytest.approx(1, abs=0.01)
    assert effects.effect[:2].tolist() == pytest.approx([3, 1], abs=0.05)
    assert effects.highest_at[:2].tolist() == ["zinc", 120]


def test_run_stops_when_little_is_left_and_status_agrees():
    campaign = Campaign(SQUARE, seed=0, goals={"y": Minimize()})
    assert str(campaign.status()) == "Runs: none."
    campaign.run(lambda t: 100 * bowl(t), 6, 6, progress=False)
    early = campaign.status()
    assert (early.worthwhile, early.batch_size, early.unit) == (True, 6, "in y")
    assert campaign.run(lambda t: 100 * bowl(t), 200, 4, progress=False) == "converged"
    assert campaign.runs.y.min() < 0.01
    assert campaign.status().expected_gain < 0.01 < 0.3 < early.expected_gain
    assert "Little is left to gain" in str(campaign.status())
    assert (len(campaign.runs) < 50, len(campaign.pending)) == (True, 0)


def test_an_executor_goes_on_while_one_run_is_slow_and_records_all_before_an_error():
    def measure(t):
        if t.ids[0] == 0:
            assert release.wait(60)
        if t.ids[0] == 12:
            release.set()
            raise OSError("the solver crashed")
        return bowl(t)

    campaign, release = Campaign(SQUARE, seed=0, goals={"y": Minimize()}), threading.Event()
    with ThreadPoolExecutor(3) as pool:
        with pytest.raises(OSError, match="crashed"):
            campaign.run(measure, 30, executor=pool, progress=False)
        assert campaign.pending.ids.tolist() == [12]
        assert campaign.run(bowl, 20, executor=pool, min_gain=0, progress=False) == "budget"
    assert campaign.runs.status.tolist() == ["done"] * 20


def test_a_dask_worker_may_be_killed(tmp_path):
    def measure(point, marker=tmp_path / "killed"):
        if point["point_id"] == 5 and not marker.exists():
            marker.touch()
            os._exit(1)
        return (point["a"] - 0.3) ** 2

    campaign = Campaign(SQUARE, tmp_path / "file", seed=0, goals={"y": Minimize()})
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        campaign.run(measure, 12, 2, executor=client.get_executor(), min_gain=0, progress=False)
    runs = Campaign.load(campaign.path).runs
    assert (tmp_path / "killed").exists()
    assert runs.y.tolist() == ((runs.a - 0.3) ** 2).tolist()
    assert len(runs) == 12


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: {"goals": {"glos": Maximize()}, "outputs": "gloss"}, "names no output"),
        (lambda: {"goals": {"y": Within(5, 5)}}, "empty"),
        (lambda: {"goals": {"y": Within()}}, "low=, high="),
        (lambda: {"goals": {"y": Maximize(2), "z": Minimize()}}, r"only \['y'\]"),
        (lambda: {"goals": {"y": Maximize(-1)}}, "weight"),
        (lambda: {"goals": {"y": Maximize}}, "must be Maximize()"),
        (lambda: {"goals": {"y": Target(np.nan)}}, "finite"),
        (lambda: {"goals": {"temp": Minimize()}}, "is a setting"),
        (lambda: {"goals": {k: Minimize() for k in "uvwxyz"}}, "at most 5"),
        (lambda: {"computed": {"cost": {"wax": 1}}}, "'wax'"),
        (lambda: {"computed": {"cost": {"catalyst": {"tin": 1}}}}, "no value for.*bismuth"),
        (lambda: {"computed": {"cost": lambda t: 1}}, "stored"),
        (lambda: {"computed": COST, "outputs": "cost"}, "differ"),
    ],
)
def test_bad_goals_are_refused(build, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        Campaign(COATING, **build())


def test_answers_need_goals_and_results():
    campaign = Campaign(SQUARE, outputs="y")
    with pytest.raises(RuntimeError, match="no goals"):
        campaign.best()
    campaign.set_goals({"Y": Maximize()})
    with pytest.raises(RuntimeError, match=r"until \['y'\] have results"):
        campaign.front()
    campaign.undo()
    assert campaign.goals == {}


def test_a_held_site_is_optimised_though_another_is_better():
    def measure(t):
        return bowl(t) + 5 * (t["site"] == "new")

    design = Design(*SQUARE.factors, Choice("site", ["old", "new"]))
    campaign, where = Campaign(design, seed=0, goals={"y": Minimize()}), {"site": "new"}
    for n, held in (16, {"site": "old"}), (4, where), (4, where):
        campaign.tell(batch := campaign.ask(n, held), measure(batch))
    assert bowl(campaign.runs.query("site == 'new'")).min() < 0.01
    assert measure(campaign.best(where=where)).item() < 5.01


def test_a_held_part_leaves_the_others_on_their_steps():
    batch = ran(COATING, {"y": Maximize()}, gloss, 24).ask(6, {"resin": 30})
    assert (batch.settings[:, :4] % 0.5 == 0).all()


def test_a_very_large_batch_is_distinct():
    batch = ran(SQUARE, {"y": Minimize()}, bowl, 8).ask(150)
    assert len(batch.parameters.round(decimals=3).unique(dim=0)) == 150


def test_a_goal_that_cannot_be_measured_somewhere_counts_as_failing_there():
    def measure(t):
        return {"y": np.where(t["a"] > 0.6, np.nan, t["a"] + t["b"]), "pH": 7 + t["b"]}

    campaign = ran(SQUARE, {"y": Maximize()}, measure, 36, outputs=["y", "pH"])
    assert campaign.runs.y[12:].isna().mean() < 0.25
    assert 0.5 < campaign.best().a.item() <= 0.6
    with pytest.warns(SurpriseWarning, match="tend to fail"):
        assert campaign.best(where={"a": 0.95}).success.item() < 0.1


def test_a_cost_that_nothing_keeps_is_refused_before_any_run():
    campaign = Campaign(COATING, goals={"y": Maximize(), "cost": Within(high=0.5)}, computed=COST)
    with pytest.raises(ValueError, match="no new setting keeps cost at most"):
        campaign.ask(4)


def test_a_front_has_no_tail_where_an_objective_is_flat():
    def measure(t):
        return {"f": t["a"] + t["b"], "g": 1 - t["a"] - 1e-4 * t["b"]}

    campaign = ran(SQUARE, {"f": Minimize(), "g": Minimize()}, measure, 32)
    assert campaign.front().b.max() < 0.05
