"""A measurement outranks the model. Each rule is tried with a mistake, and with a discovery."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import Campaign, Choice, Design, Maximize, Minimize, Range, SurpriseWarning, Within

GRID = Design(Range("temp", 40, 100, step=10), Range("time", 1, 6, step=1))
SQUARE = Design(Range("a", 0, 1), Range("b", 0, 1))


def quietly(call, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=SurpriseWarning):
        return call(*arguments, **options)


def every(design):
    return design.sample(int(np.prod([f.axes[0].steps + 1 for f in design.factors])), seed=0)


def is_corner(runs):
    return (runs["temp"] == 100) & (runs["time"] == 6)


def reaction(runs, usual, corner, random=None):
    jitter = 0 if random is None else random.normal(0, 0.02 * usual, len(runs["temp"]))
    side = np.where(is_corner(runs), corner, usual) + jitter
    return {"yield": runs["temp"] / 2 + 6 * runs["time"], "side": side}


SPECIFICATIONS = [(0.5, 5, Within(high=1)), (90, -91, Within(low=80))]


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize(("usual", "corner", "window"), SPECIFICATIONS)
@pytest.mark.parametrize("is_real", [False, True])
def test_a_result_that_breaks_a_specification_counts_until_it_is_repeated(
    usual, corner, window, noisy, is_real
):
    random = np.random.default_rng(0) if noisy else None
    campaign = Campaign(GRID, seed=0, goals={"yield": Maximize(), "side": window})
    table = every(GRID)
    table = table.assign(**reaction(table, usual, corner, random))
    with pytest.warns(SurpriseWarning, match="unconfirmed until it is run again"):
        campaign.tell(table)
    id = int(np.flatnonzero(is_corner(table))[0])
    with pytest.warns(SurpriseWarning, match=f"in run {id} is unconfirmed, and could change"):
        best = campaign.best().iloc[0]
    assert (best.temp, best.time, best.meets, best.confirmed) == (90, 6, True, True)
    there = campaign.predictions({"temp": 100, "time": 6}).iloc[0]
    assert there.side == pytest.approx(table.side[id])
    assert there.side_low < min(usual, corner) + 0.2 * abs(usual - corner)
    assert there.side_high > max(usual, corner) - 0.2 * abs(usual - corner)
    assert (there.meets, there.confirmed) == (False, False)
    assert campaign.status().unconfirmed == [id]

    repeat = campaign.ask(1)
    assert is_corner(repeat).all()
    quietly(campaign.tell, repeat, reaction(repeat, usual, corner if is_real else usual, random))
    with warnings.catch_warnings(action="error"):
        best = campaign.best().iloc[0]
    assert (is_corner(best), best.meets, best.confirmed) == (not is_real, True, True)
    assert campaign.status().unconfirmed == []


@pytest.mark.parametrize("seed", range(8))
def test_run_reports_and_repeats_a_surprise_before_it_converges(seed):
    campaign = Campaign(GRID, seed=seed, goals={"yield": Maximize(), "side": Within(high=1)})
    with pytest.warns(SurpriseWarning, match="side 5 is far from the 0.5"):
        campaign.run(lambda batch: reaction(batch, 0.5, 5), 42, 4, progress=False)
    assert is_corner(campaign.runs).sum() == 2
    best = campaign.best().iloc[0]
    assert best["yield"] == pytest.approx(81, abs=1.1)
    assert best.meets


def test_an_open_design_s_best_keeps_clear_of_an_unconfirmed_breach():
    design = Design(Range("temp", 40, 100), Range("time", 1, 6))
    campaign = Campaign(design, seed=0, goals={"yield": Maximize(), "side": Within(high=1)})
    table = every(GRID)
    quietly(campaign.tell, table.assign(**reaction(table, 0.5, 5)))
    best = quietly(campaign.best).iloc[0]
    assert best.temp < 96 or best.time < 5.6
    beside = campaign.predictions({"temp": [99.9, 90], "time": [6, 6]})
    assert beside.side.tolist() == [0.5, 0.5]
    assert beside.chance[0] < 0.7 < 0.99 < beside.chance[1]


def screen(ligands, bases, hits, seed):
    factors = [Choice("ligand", [f"L{k}" for k in range(ligands)])]
    if bases > 1:
        factors.append(Choice("base", [f"B{k}" for k in range(bases)]))
    random = np.random.default_rng(seed)
    rows = itertools.product(*(factor.options for factor in factors))
    table = pd.DataFrame(rows, columns=[factor.name for factor in factors])
    table = table.sample(frac=1, random_state=seed, ignore_index=True)
    table["y"] = random.normal(5, 1, len(table))
    table.iloc[:hits, -1] = [50, 43, 61][:hits]
    return Design(*factors), table


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("ligands", "bases", "told", "hits"), [(40, 1, 25, 1), (120, 1, 96, 3), (24, 8, 96, 3)]
)
def test_hits_lead_and_are_all_repeated(ligands, bases, told, hits, seed):
    design, table = screen(ligands, bases, hits, seed)
    campaign = Campaign(design, seed=0, goals={"y": Maximize()})
    quietly(campaign.tell, table[:told])
    with pytest.warns(SurpriseWarning, match="unconfirmed"):
        best = campaign.best(hits + 1, made=True)
    assert best.y[:hits].tolist() == pytest.approx(sorted(table.y[:hits], reverse=True))
    assert best.confirmed.tolist() == [False] * hits + [True]
    status = campaign.status()
    assert (status.worthwhile, status.unconfirmed) == (True, list(range(hits)))
    assert "Little is left" not in str(status)

    batch = campaign.ask(8).to_frame()
    assert sorted(campaign.runs.replicate_of.dropna()) == list(range(hits))
    if bases > 1:
        near = batch[hits:].ligand.isin(table.ligand[:hits]) | batch[hits:].base.isin(
            table.base[:hits]
        )
        assert near.sum() >= 2
    again = batch.merge(table)
    again.loc[0, "y"] = 5.2 if hits > 1 else 52  # of three hits, one was a mistake
    quietly(campaign.tell, again)
    best = campaign.best(3, made=True)
    assert best.confirmed.all()
    assert (best.y > 35).sum() == max(1, hits - 1)


def test_repeats_take_up_to_half_a_batch_and_more_if_nothing_else_is_left():
    design, table = screen(120, 1, 3, 0)
    for told, n, repeats in (96, 4, 2), (96, 1, 1), (120, 3, 3):
        campaign = Campaign(design, seed=0, goals={"y": Maximize()})
        quietly(campaign.tell, table[:told])
        campaign.ask(n)
        assert campaign.runs.replicate_of.count() == repeats


def test_a_campaign_without_goals_repeats_a_surprise_too():
    table = SQUARE.sample(24, seed=0)
    table["y"] = 20 + 5 * table.a - table.b**2
    table.loc[3, "y"] *= 10
    campaign = Campaign(SQUARE, seed=0)
    with pytest.warns(SurpriseWarning, match=f"mistyped for {table.y[3] / 10:.9g}"):
        campaign.tell(table)
    with pytest.warns(SurpriseWarning, match="in run 3 is unconfirmed"):
        campaign.effects()
    repeat = campaign.ask(4).take([0])
    with pytest.warns(SurpriseWarning, match="run 3: .* contradicted by its repeat"):
        campaign.tell(repeat, table.y[3] / 10)
    assert campaign.predict(repeat).item() == pytest.approx(table.y[3] / 10)


def test_a_surprise_that_cannot_change_the_answer_is_not_named_in_it():
    table = SQUARE.sample(30, seed=0)
    table["y"] = 50 + 40 * table.a + np.random.default_rng(0).normal(0, 0.3, 30)
    table.loc[table.a.idxmin(), "y"] = 17
    campaign = Campaign(SQUARE, seed=0, goals={"y": Maximize()})
    [surprise] = quietly(campaign.tell, table).surprises
    assert "mistyped" not in surprise
    with warnings.catch_warnings(action="error"):
        assert campaign.best(made=True).confirmed.item()


def test_a_blank_waits_whatever_a_later_batch_brings():
    def life(runs):
        return 1000 * np.exp(-8 * ((runs["a"] - 0.7) ** 2 + (runs["b"] - 0.6) ** 2))

    campaign = Campaign(SQUARE, seed=0, outputs=["life", "mass"], goals={"life": Maximize()})
    for _ in range(3):
        batch = campaign.ask(6)
        campaign.tell(batch, {"life": life(batch), "mass": 1 + batch["a"]})
    for _ in range(2):
        batch = campaign.ask(6)
        campaign.tell({"point_id": batch.ids, "mass": 1 + batch["a"]})
    campaign.tell({"point_id": batch.ids[0], "life": life(batch)[0]})
    best = campaign.best()
    assert "success" not in best
    assert life(best).item() > 980


def test_a_compromise_is_in_the_user_s_units():
    x = np.linspace(0, 1, 41)
    table = pd.DataFrame({"x": x, "yield": 100 * x**3, "impurity": 10 ** (4 * x**2 - 3)})
    goals = {"yield": Maximize(), "impurity": Minimize()}
    campaign = Campaign(Range("x", 0, 1, step=0.025), goals=goals)
    campaign.tell(table)
    worst = np.minimum(table["yield"] / 100, 1 - table.impurity / 10)
    assert campaign.best().x.item() == pytest.approx(x[worst.argmax()], abs=0.026)


@pytest.mark.parametrize(("name", "rank"), [("direct_arylation", 5), ("amidation", 1)])
def test_a_whole_table_of_yields_gives_one_of_its_best_rows(name, rank, shared):
    table = pd.read_csv(shared / "data" / "molecules" / f"{name}.csv")
    campaign = Campaign(Design.from_table(table.drop(columns="yield")), goals={"yield": Maximize()})
    surprises = quietly(campaign.tell, table).surprises
    assert not [text for text in surprises if "mistyped" in text]
    best = quietly(campaign.best).iloc[0]
    measured = table["yield"][best.point_id]
    assert (table["yield"] > measured).sum() < rank
    assert best.yield_high < 120
    if table["yield"].min() == 0:
        assert campaign.interval(table)[0].min() == 0


@pytest.mark.parametrize("values", [[6, 0, 0, 0, 0, 0, 0, 0], [6, 5, 0, 0, 0, 0, 0, 0]])
def test_tied_values_do_not_prove_that_there_is_no_noise(values):
    campaign = Campaign(SQUARE, seed=0, goals={"y": Maximize()})
    batch = campaign.ask(8)
    quietly(campaign.tell, batch, values)
    low, high = campaign.interval(batch)
    assert (high - low).min() > 1
    assert low.min() == 0
    assert quietly(campaign.best, made=True).point_id.item() in (0, 1)


@pytest.mark.parametrize("noise", [0.01, 0.2])
def test_a_chance_agrees_with_the_interval_at_an_untried_option(noise):
    design = Design(Range("a", 0, 1), Choice("salt", [*"pqrs"]))
    campaign = Campaign(design, goals={"y": Within(0.9, 1.1)})
    table = Design(Range("a", 0, 1), Choice("salt", [*"pqr"])).sample(18, seed=0)
    campaign.tell(table.assign(y=0.5 + table.a + np.random.default_rng(0).normal(0, noise, 18)))
    untried = {"a": 0.5, "salt": "s"}
    for level in 0.3, 0.95:
        low, high = campaign.interval(untried, level, noise=False)
        campaign.set_goals({"y": Within(low.item(), high.item())})
        assert campaign.predictions(untried).chance.item() == pytest.approx(level)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_the_error_is_that_of_a_new_recipe_when_recipes_repeat_along_an_idle_factor(noise):
    design = Design(*(Range(name, 0, 1) for name in "abcd"), Range("age", values=[3, 7, 28, 56]))

    def footprint(runs):
        return 300 + 80 * np.sin(5 * runs.a) + 60 * runs.b * runs.c - 40 * runs.d

    mixes = design.sample(16, seed=0).drop(columns="age")
    table = mixes.merge(pd.DataFrame({"age": [3, 7, 28, 56]}), how="cross")
    campaign = Campaign(design, goals={"y": Minimize()})
    campaign.tell(table.assign(y=footprint(table) + np.random.default_rng(0).normal(0, noise, 64)))
    new = design.sample(300, seed=1)
    actual = np.sqrt(np.mean((campaign.predict(new).numpy()[:, 0] - footprint(new)) ** 2))
    assert actual / 3 < campaign.status().errors["y"] < 3 * actual
    assert campaign.history[-1].errors[0] == campaign.status().errors["y"]


def test_history_gives_true_errors_or_none():
    table = SQUARE.sample(70, seed=0)
    table["y"] = np.sin(4 * table.a) + np.random.default_rng(0).normal(0, 0.1, 70)
    campaign = Campaign(SQUARE, outputs="y")
    for row in range(70):
        campaign.tell(table[row : row + 1])
    errors = np.array([each.errors[0] for each in campaign.history])
    assert np.isnan(errors[32:]).any()
    for row in np.flatnonzero(~np.isnan(errors))[-5:]:
        fresh = Campaign(SQUARE, outputs="y")
        fresh.tell(table[: row + 1])
        assert errors[row] == fresh.history[0].errors[0]
    assert np.isfinite(campaign.plot_learning_curve().lines[0].get_ydata()).all()


def test_among_twenty_factors_the_best_is_not_overrated():
    design = Design(*(Range(f"x{k}", 0, 1) for k in range(20)))

    def response(x):
        return np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2] - np.square(x[:, 3:8] - 0.5).sum(axis=1)

    covered = far = 0
    gains = []
    for seed in range(9):
        random = np.random.default_rng(seed)
        x = random.random((90, 20))
        campaign = Campaign(design, seed=seed, goals={"y": Maximize()})
        quietly(campaign.tell, x, response(x) + random.normal(0, 0.06 * np.ptp(response(x)), 90))
        with warnings.catch_warnings(record=True, action="always") as caught:
            best = campaign.best()
        truth = response(best[list(design.names)].to_numpy()).item()
        covered += best.y_low.item() <= truth <= best.y_high.item()
        far += any("far from every run" in str(each.message) for each in caught)
        promised = campaign.status(4).expected_gain
        brought = max(0, response(campaign.ask(4).settings).max() - response(x).max())
        gains.append([promised, brought, 2 - response(x).max()])
    promised, brought, left = np.mean(gains, axis=0)
    assert brought / 2 < promised < min(2 * brought, left)
    assert covered >= 8
    assert far >= 5


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(5, 30), st.sampled_from([0, 0.01, 0.05]), st.booleans())
def test_a_recipe_measured_at_five_times_its_limit_is_never_certified(seed, count, noise, twice):
    random = np.random.default_rng(seed)
    table = SQUARE.sample(count, seed=seed)
    table["y"] = table.a + table.b
    table["side"] = 0.5 + 0.2 * table.a + random.normal(0, noise, count)
    table.loc[[table.y.idxmax(), 0][: 1 + twice], "side"] = 5
    campaign = Campaign(SQUARE, seed=0, goals={"y": Maximize(), "side": Within(high=1)})
    quietly(campaign.tell, table)
    assert not campaign.predictions(table[table.side == 5]).meets.any()


def test_a_recipe_that_missed_its_specification_by_noise_comes_with_a_warning():
    table = every(GRID)
    table = table.assign(**reaction(table, 0.85, 0.85))
    table["side"] += np.random.default_rng(0).normal(0, 0.1, 42)
    table.loc[is_corner(table), "side"] = 1.01
    campaign = Campaign(GRID, seed=0, goals={"yield": Maximize(), "side": Within(high=1)})
    campaign.tell(table)
    with pytest.warns(SurpriseWarning, match="of this recipe did not meet side at most 1"):
        assert is_corner(campaign.best()).item()


def test_the_search_expects_to_learn_less_where_the_noise_is_greater():
    design = Design(Range("a", 0, 1), Choice("rig", ["quiet", "loud"]))
    table = design.sample(80, seed=0)
    noise = np.random.default_rng(0).normal(0, np.where(table.rig == "loud", 1, 0.05))
    campaign = Campaign(design, seed=0, goals={"y": Maximize()})
    campaign.tell(table.assign(y=np.sin(5 * table.a) + noise))
    model = campaign._surrogate.search_model(campaign._record)
    quiet, loud = np.exp(model.at(np.array([[0.3, 0], [0.3, 1]])).log_signal)
    assert quiet > 3 * loud


def test_one_confirmed_hit_does_not_certify_every_recipe_with_its_ligand():
    design, table = screen(12, 6, 0, 0)
    table["y"] = np.random.default_rng(0).normal(0.5, 0.3, 72)
    others = table[table.ligand != "L3"][:24]
    hit = pd.DataFrame({"ligand": "L3", "base": "B4", "y": [45.3, 44.6]})
    campaign = Campaign(design, seed=0, goals={"y": Maximize()})
    quietly(campaign.tell, pd.concat([others, hit], ignore_index=True))
    best = campaign.best().iloc[0]
    assert (best.base, best.made, best.confirmed) == ("B4", True, True)
    assert 42 < best.y_low < best.y_high < 48
    assert campaign.predictions({"ligand": "L3", "base": "B0"}).y_low.item() < 5
    assert "L3" in campaign.ask(4)["ligand"]


def test_a_repeat_that_differs_by_its_noise_contradicts_nothing():
    table = SQUARE.sample(24, seed=0)
    table["y"] = 0.05 + table.a**4
    top = table.loc[[table.y.idxmax()]]
    campaign = Campaign(SQUARE, seed=0)
    campaign.tell(table)
    assert not campaign.tell(top[["a", "b"]].to_numpy(), top.y.item() * 1.12).surprises


@pytest.mark.parametrize("seed", range(5))
def test_best_does_not_step_over_a_cliff_that_one_run_has_found(seed):
    random = np.random.default_rng(seed)
    a = np.append(random.random(16), [1.0, 1.0])
    b = np.append(0.25 * random.random(16), [0.28, 0.42])
    heights = (a + b / 2) * (a + b < 1.3) + random.normal(0, 0.005, 18)
    campaign = Campaign(SQUARE, seed=seed, goals={"y": Maximize()})
    quietly(campaign.tell, {"a": a, "b": b, "y": heights})
    best = quietly(campaign.best).iloc[0]
    assert best["a"] + best["b"] < 1.3
    assert best["y"] == pytest.approx(1.14, abs=0.03)
