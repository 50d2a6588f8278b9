"""Whole campaigns on designs with ranges, choices and limits."""

import numpy as np
import pandas as pd
import pytest
import torch

from bsfnum import Campaign, Choice, Design, Limit, Mixture, Range, SurpriseWarning
from bsfnum.campaign import bezier_export
from tests.campaign.problems import COATING, PAINT, gloss, response


def rmse(campaign, test, truth):
    return np.sqrt(np.mean((campaign.predict(test).numpy()[:, 0] - truth) ** 2))


def test_a_coating_is_learnt_from_workbooks(tmp_path):
    Campaign(COATING, path := tmp_path / "coat.campaign", seed=0, outputs="gloss")
    for week in range(5):
        campaign, book = Campaign.load(path), tmp_path / f"week{week}.xlsx"
        sheet = campaign.to_frame(campaign.ask(10))
        sheet.assign(gloss=gloss(sheet).round(1), by="AB").iloc[::-1].to_excel(book, index=False)
        assert len(Campaign.load(path).tell(pd.read_excel(book)).added) == 10
    campaign, test = Campaign.load(path), COATING.sample(300, seed=1)
    assert rmse(campaign, test, gloss(test)) < 0.2 * gloss(test).std()
    runs = campaign.runs
    assert runs.batch.tolist() == np.repeat([1, 2, 3, 4, 5], 10).tolist()
    assert (runs.resin + runs.hardener).max() <= 65
    assert set(runs.temp) <= set(range(120, 185, 5))
    assert set(runs.catalyst[:10]) == {"tin", "bismuth", "zinc"}
    runs.to_excel(tmp_path / "runs.xlsx", index=False)
    assert len(campaign.tell(pd.read_excel(tmp_path / "runs.xlsx")).skipped) == 50
    assert campaign.runs.equals(runs)


def test_a_batch_has_named_columns_and_rows_may_be_lists():
    campaign = Campaign(COATING, seed=0)
    batch = campaign.ask(4).take([3, 1])
    table = batch.to_frame()
    assert table.columns.tolist() == ["point_id", *COATING.names]
    assert batch["point_id"].tolist() == table.point_id.tolist() == [3, 1]
    np.testing.assert_allclose(batch["resin"], 100 * batch.parameters[:, 0])
    campaign.tell(table[list(COATING.names)].to_numpy().tolist(), [1, 2])
    assert campaign.pending.indices.tolist() == [0, 2]
    assert torch.equal(campaign.predict(batch), campaign.predict(table))
    assert torch.equal(campaign.predict(batch), campaign.posterior.mean(batch))
    with pytest.raises(RuntimeError, match="no Bézier model"):
        _ = campaign.model


def test_where_holds_factors_and_parts():
    campaign = Campaign(COATING, seed=0)
    batch = campaign.ask(6, where={"catalyst": "tin", "Temp": 150, "resin": 60})
    assert set(zip(batch["catalyst"], batch["temp"], batch["resin"], strict=True)) == {
        ("tin", 150, 60)
    }
    assert batch["hardener"].max() <= 5
    for where, cause in (
        ({"catalyst": "lead"}, "not among"),
        ({"temp": 152}, "nearest is 150"),
        ({"resin": 70}, "resin \\+ hardener <= 65"),
        ({"resin": 10}, "from 20 to 70"),
        ({"resin": 30.2}, "steps"),
        ({"time": 1}, "'time'"),
        ({"temp": [150, 155]}, "one value"),
    ):
        with pytest.raises(ValueError, match=cause):
            campaign.ask(2, where=where)
    assert len(campaign.runs) == 6


def test_another_site_s_results_and_similar_options_carry_over():
    design = Design(Range("x", 0, 1), Range("z", 0, 1), Choice("site", ["old", "new"]))

    def measure(table):
        return np.sin(6 * table["x"]) * table["z"] + 0.3 * (table["site"] == "new")

    test, errors = design.sample(200, seed=1).assign(site="new"), []
    for history in 40, 0:
        campaign = Campaign(design, seed=0)
        for n, site in (history, "old"), (5, "new"):
            if n:
                campaign.tell(batch := campaign.ask(n, where={"site": site}), measure(batch))
        errors.append(rmse(campaign, test, measure(test)))
    assert errors[0] < 0.5 * errors[1]

    sizes = pd.DataFrame({"size": np.linspace(0, 1, 20), "same": 1}, [f"s{k}" for k in range(20)])
    campaign = Campaign(Choice("solvent", sizes), outputs="y")
    campaign.tell({"solvent": sizes.index[::2], "y": np.sin(3 * sizes["size"].to_numpy()[::2])})
    assert rmse(campaign, {"solvent": sizes.index}, np.sin(3 * sizes["size"])) < 0.05


def test_set_design_keeps_every_run(tmp_path):
    campaign = Campaign(COATING, path := tmp_path / "file", seed=0)
    campaign.run(gloss, 20, 10, progress=False)
    pending, before = campaign.ask(2, where={"catalyst": "tin"}), campaign.runs
    narrower = Design(
        Mixture(COATING.names[:4], {"resin": (40, 50)}, step=1, total=100),
        Range("temp", 150, 200, step=10),
        Choice("catalyst", ["iron", "zinc"]),
        limits=[Limit({"pigment": 1}, high=10)],
    )
    with pytest.warns(SurpriseWarning, match="run 20: it is pending, and now outside.*'catalyst'"):
        campaign.set_design(narrower)
    campaign = Campaign.load(path)
    assert campaign.design == narrower
    assert campaign.runs.equals(before)
    assert rmse(campaign, before[:20], before.value[:20]) < 1
    campaign.tell(pending, gloss(pending))
    batch = campaign.ask(12)
    assert set(batch["catalyst"]) == {"iron", "zinc"}
    assert batch["pigment"].max() <= 10 < 40 <= batch["resin"].min()
    assert campaign.runs.catalyst[20:22].tolist() == ["tin", "tin"]
    with pytest.raises(ValueError, match="keeps its factors"):
        campaign.set_design(PAINT)
    for _ in range(3):
        campaign.undo()
    assert Campaign.load(path).design == COATING


def test_a_new_catalogue_may_list_its_options_in_another_order():
    campaign = Campaign(Design.from_table({"c": ["x", "y"], "t": [1, 2]}), seed=0)
    campaign.tell({"c": "x", "t": 1, "y": 5})
    campaign.set_design(Design.from_table({"c": ["z", "x"], "t": [3, 1]}))
    assert campaign.ask(1).to_frame().to_numpy().tolist() == [[1, "z", 3]]
    assert campaign.runs.c.tolist() == ["x", "z"]


def test_outputs_go_missing_on_their_own():
    campaign = Campaign(COATING, seed=0, outputs=["gloss", "haze", "wear"])

    def measure(batch):
        haze = np.where(batch["catalyst"] == "tin", np.nan, batch["pigment"])
        return {"haze": haze, "gloss": gloss(batch), "wear": np.full(len(batch), np.nan)}

    assert campaign.run(measure, 30, 10, progress=False) == "budget"
    assert set(campaign.runs.status) == {"partial"}
    test = COATING.sample(50, seed=1).assign(catalyst="zinc")
    predicted = campaign.predict(test).numpy()
    np.testing.assert_allclose(predicted[:, 1], test.pigment, atol=1)
    assert np.isnan(predicted).all(axis=0).tolist() == [False, False, True]
    assert np.isnan(campaign.history[-1].errors).tolist() == [False, False, True]


def test_only_the_model_waits_for_the_projection(monkeypatch):
    monkeypatch.setattr(bezier_export, "project", None)
    campaign = Campaign(PAINT, seed=0)
    campaign.run(response, 12, 6, progress=False)
    low, high = campaign.interval([[40, 30, 30]])
    assert low < campaign.predict([[40, 30, 30]]) < high
    assert campaign.plot_ternary().collections
    with pytest.raises(TypeError, match="not callable"):
        _ = campaign.model


def test_two_mixtures_export_a_model_on_their_product():
    design = Design(Mixture(["a", "b"], (20, 80), total=100), Mixture(["c", "d"]))
    campaign = Campaign(design, seed=0)
    campaign.run(lambda batch: batch["a"] * batch["c"] ** 2, 20, 10, progress=False)
    assert campaign.model([[0.5, 0.5, 0.4, 0.6]]).item() == pytest.approx(8, abs=0.05)


def test_fifty_factors_of_which_two_matter():
    ranges = [Range(f"x{k}", 0, 1) for k in range(45)]
    design = Design(*ranges, *(Choice(f"c{k}", ["p", "q", "r"]) for k in range(5)))

    def measure(table):
        return np.sin(4 * table["x7"]) + (table["c2"] == "q")

    campaign, test = Campaign(design, seed=0), design.sample(200, seed=1)
    campaign.run(measure, 80, 40, progress=False)
    assert rmse(campaign, test, measure(test)) < 0.15 * measure(test).std()
