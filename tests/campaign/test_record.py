"""One row is one run, and nothing told is lost or guessed at."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import Campaign, Design, Mixture, Range, SurpriseWarning
from bsfnum.campaign.model import surrogate
from tests.campaign.problems import COATING, PAINT, gloss, response

pytestmark = pytest.mark.filterwarnings("error::bsfnum.SurpriseWarning")
EXTRA = {"resin": 40, "hardener": 10, "solvent": 30, "pigment": 20, "temp": 150, "catalyst": "tin"}


def started(outputs="gloss", path=None):
    campaign = Campaign(COATING, path, seed=0, outputs=outputs)
    return campaign, campaign.to_frame(campaign.ask(4))


def with_row(sheet, **cells):
    return pd.concat([sheet, pd.DataFrame([cells])], ignore_index=True)


@pytest.mark.parametrize(("changed", "kept"), [("correct", [88]), ("replicate", [88.4, 88])])
def test_a_differing_cell_is_refused_and_then_kept_as_the_caller_says(changed, kept):
    campaign, sheet = started()
    campaign.tell(sheet[:1].assign(gloss=88.4))
    with pytest.raises(ValueError, match=r"run 0.*gloss 88 where it has 88\.4.*correct.*replicate"):
        campaign.tell(sheet[:2].assign(gloss=88.0))
    assert campaign.samples.values.tolist() == [[88.4]]
    receipt = campaign.tell(sheet[:1].assign(gloss=88.0), changed=changed)
    assert (receipt.changed, receipt.added) == (([0], []) if changed == "correct" else ([], [4]))
    for again in None, changed:
        assert (
            str(campaign.tell(sheet[:1].assign(gloss=88.0), changed=again)) == "1 already recorded"
        )
    assert campaign.samples.values[:, 0].tolist() == kept


def test_a_mistyped_value_is_named_and_its_correction_replaces_it():
    clean, typed = (Campaign(PAINT, seed=0, outputs="y") for _ in range(2))
    for campaign in clean, typed:
        batch = campaign.ask(40)
    values = 80 + 10 * response(batch).numpy() + np.random.default_rng(0).normal(0, 0.1, 40)
    clean.tell(batch, values)
    with pytest.warns(SurpriseWarning, match=r"run 3: y [\d.]+ is far from .* mistyped for"):
        receipt = typed.tell(batch, values * np.where(np.arange(40) == 3, 10, 1))
    assert len(receipt.surprises) == 1
    assert typed.correct(3, {"y": torch.tensor(values[3])}).changed == [3]
    assert typed.predict(batch).equal(clean.predict(batch))
    assert typed.history == clean.history
    late = typed.ask(1)
    with pytest.warns(SurpriseWarning, match="run 40: .*mistyped"):
        typed.tell(late, 8 + response(late))


@pytest.mark.parametrize("header", ["point_id", "Point ID", "PointID", "ID", None])
def test_a_sheet_with_a_hand_added_row_counts_once(header):
    campaign, sheet = started()
    sheet = with_row(sheet.assign(gloss=[1, 2, 3, None]), **EXTRA, gloss=5)
    sheet = sheet.rename(columns={"point_id": header}) if header else sheet.drop(columns="point_id")
    for _ in range(3):
        campaign.tell(sheet)
    assert campaign.runs.gloss.fillna(0).tolist() == [1, 2, 3, 0, 5]
    sheet.loc[4, "gloss"] = 6
    with pytest.raises(ValueError, match="run 4: it gives gloss 6 where it has 5"):
        campaign.tell(sheet)
    campaign.tell(sheet, changed="correct")
    assert campaign.runs.gloss.fillna(0).tolist() == [1, 2, 3, 0, 6]


@settings(max_examples=40)
@given(st.data())
def test_any_order_of_filling_and_retelling_gives_the_final_sheet(data):
    campaign, sheet = started(["gloss", "haze"])
    sheet = pd.concat([sheet, sheet[:1], sheet[:1], pd.DataFrame([EXTRA] * 2)], ignore_index=True)
    sheet[["gloss", "haze"]] = np.arange(16.0).reshape(8, 2)
    # A replicate is known by what it already holds, so its gloss comes first.
    days = np.sort(
        np.reshape(data.draw(st.lists(st.integers(0, 2), min_size=16, max_size=16)), (8, 2))
    )
    for day in 0, 1, 1, 2, 2:
        copy = sheet.copy()
        copy[["gloss", "haze"]] = copy[["gloss", "haze"]].where(days <= day)
        with warnings.catch_warnings(action="ignore", category=SurpriseWarning):
            campaign.tell(copy.iloc[data.draw(st.permutations(range(8)))])
    columns = ["gloss", "haze", *COATING.names]
    assert sorted(campaign.runs[columns].to_numpy().tolist()) == sorted(
        sheet[columns].to_numpy().tolist()
    )


def test_an_extra_row_with_the_same_id_is_a_replicate_even_with_the_same_value():
    campaign, sheet = started()
    twice = sheet.loc[[1, 1]].assign(gloss=7)
    assert str(campaign.tell(twice)).startswith("1 new, 1 replicate\n")
    assert campaign.tell(twice).skipped == [1, 4]
    assert campaign.runs.loc[4, ["batch", "replicate_of", "gloss"]].tolist() == [1, 1, 7]


def test_a_changed_cell_is_not_slipped_into_a_replicate_s_blank():
    campaign, sheet = started(["gloss", "haze"])
    campaign.tell(sheet.loc[[0, 0]].assign(gloss=[1, 1.1], haze=[2, None]))
    with pytest.raises(ValueError, match=r"run 0: it gives haze 2\.5 where it has 2"):
        campaign.tell(sheet[:1].assign(haze=2.5))


def test_settings_are_recorded_as_told():
    campaign = Campaign(PAINT, seed=0)
    planned = campaign.ask(1).to_frame().iloc[0, 1:].astype(float)
    near = planned.round().tolist()
    with pytest.warns(SurpriseWarning, match="run 1: it is nearly run 0, which is still pending"):
        campaign.tell([near], 1)
    campaign.tell(dict(zip(PAINT.names, near, strict=True)) | {"point_id": 0, "value": 2})
    campaign.tell([[33, 33, 33]], 3)
    assert campaign.runs[list(PAINT.names)].to_numpy().tolist() == [near, near, [33, 33, 33]]
    np.testing.assert_allclose(campaign.samples.points.parameters[2], 1 / 3)


@pytest.mark.parametrize(
    ("cell", "far"), [({"wax": 0.15}, 1), ({"wax": 1}, 0), ({"c": 10}, 1), ({"c": 2}, 0)]
)
def test_a_dose_far_from_its_plan_is_queried(cell, far):
    design = Design(
        Mixture(["wax", "oil"], {"wax": (0, 3)}, total=100), Range("c", 0.01, 100, log=True)
    )
    campaign = Campaign(design, seed=0, outputs="y")
    sheet = campaign.to_frame(campaign.ask(1, where={"wax": 1.5, "c": 1})).assign(y=1, **cell)
    [(name, value)] = cell.items()
    for changed in (None, "replicate") * far:
        with pytest.raises(ValueError, match=f"{name} {value} where the plan has 1"):
            campaign.tell(sheet, changed=changed)
    with warnings.catch_warnings(action="ignore", category=SurpriseWarning):
        assert campaign.tell(sheet, changed="correct" if far else None).changed == [0]
    assert campaign.runs[name].item() == value


def test_a_recorded_setting_is_not_changed_or_changed_back_unasked():
    campaign, sheet = started()
    campaign.tell(sheet[:1].assign(gloss=1))
    campaign.correct(1, {"temp": sheet.temp[1] + 1 if sheet.temp[1] < 180 else 179})
    other = "tin" if sheet.catalyst[2] != "tin" else "zinc"
    for row, cause in (
        (sheet[:1].assign(temp=sheet.temp[0] - 1), "record of run 0"),
        (sheet[1:2], "record of run 1"),
        (sheet[2:3].assign(catalyst=other), "catalyst"),
        (sheet[2:3].assign(point_id=3), "another point, run 2"),
    ):
        with pytest.raises(ValueError, match=cause):
            campaign.tell(row.assign(gloss=1))


@pytest.mark.parametrize("together", [True, False])
def test_a_column_that_the_design_lacks_is_named_when_it_separates_replicates(together):
    campaign = Campaign(PAINT, outputs="y")
    table = pd.DataFrame(
        {"resin": 40, "solvent": 30, "pigment": 30, "temp": [120, 180], "y": [1, 9]}
    )
    if not together:
        assert "'temp'" in campaign.tell(table[:1]).ignored[0]
    with pytest.warns(SurpriseWarning, match="column 'temp' has 120 and 180"):
        campaign.tell(table if together else table[1:])
    assert campaign.tell(table[::-1]).skipped == [1, 0]
    assert campaign.runs.temp.tolist() == [120, 180]


@pytest.mark.parametrize("form", ["batch", "sheet", "id", "rows"])
def test_a_result_after_a_failure_is_one_run(form):
    campaign = Campaign(PAINT, seed=0)
    batch = campaign.ask(1)
    sheet = campaign.to_frame(batch)
    points = {"batch": batch, "rows": 100 * batch.parameters}.get(form, sheet)
    for _ in range(2):
        campaign.fail(0 if form == "id" else points, "late")
    assert "it had failed" in str(campaign.tell(points, [1.0]))
    assert campaign.runs.status.tolist() == ["done"]
    campaign.run(response, budget=3, progress=False)
    assert len(campaign.samples) == 3
    with pytest.raises(ValueError, match="the status 'failed' where it has 'done'"):
        campaign.fail(batch)
    campaign.fail(batch, changed="replicate")
    assert campaign.runs.status.tolist() == ["done"] * 3 + ["failed"]


def test_points_add_runs_but_a_batch_fills_its_own_blanks():
    campaign = Campaign(PAINT, seed=0, outputs=["a", "b"])
    batch = campaign.ask(1)
    receipts = [str(campaign.tell(batch, each)) for each in ([1, np.nan], [None, 2], [1, 2])]
    assert receipts == ["1 partial", "1 completed", "1 replicate"]
    for _ in range(2):
        campaign.tell([[30, 30, 40]], [3, 4])
    assert campaign.samples.values.tolist() == [[1, 2], [1, 2], [3, 4], [3, 4]]


def test_a_batch_of_another_campaign_brings_no_ids():
    campaign, _ = started()
    foreign = Campaign(COATING, seed=5).ask(2)
    assert campaign.tell(foreign, [1, 2]).added == [4, 5]


def test_every_change_is_logged_and_can_be_undone(tmp_path):
    campaign, sheet = started(["gloss", "haze"], path := tmp_path / "file")
    states = [campaign.runs]
    for change, statuses in (
        (
            lambda: campaign.tell(sheet[:2].assign(gloss=1, haze=[2, None], by="AB")),
            "done partial pending",
        ),
        (lambda: campaign.fail(2, "gelled"), "done partial failed"),
        (lambda: campaign.exclude(0, "dusty"), "excluded partial failed"),
        (lambda: campaign.correct(1, {"gloss": None, "by": None}), "excluded pending failed"),
        (lambda: campaign.correct(0, {"status": "done", "note": "cleaned"}), "done pending failed"),
        (lambda: campaign.correct(2, {"haze": 3}), "done pending partial"),
    ):
        assert change().lines
        assert campaign.runs.status[:3].tolist() == statuses.split()
        assert Campaign.load(path).runs.equals(campaign.runs)
        states.append(campaign.runs)
    assert states[3].reason.tolist() == ["dusty", "", "gelled", ""]
    for before in states[-2::-1]:
        Campaign.load(path).undo()
        assert Campaign.load(path).runs.equals(before)
    campaign = Campaign.load(path)
    assert campaign.undo().changed == [0, 1, 2, 3]
    with pytest.raises(RuntimeError, match="nothing to undo"):
        campaign.undo()
    assert Campaign.load(path).ask(4)["point_id"].tolist() == [4, 5, 6, 7]
    with pytest.raises(ValueError, match="point_id 0, which names a run that was undone"):
        Campaign.load(path).tell(sheet.assign(gloss=1))


def test_an_excluded_run_is_out_of_the_model():
    campaign, other = Campaign(COATING, seed=0), Campaign(COATING, seed=0)
    batch = campaign.ask(9)
    campaign.tell(batch, gloss(batch))
    campaign.exclude(8, "wrong oven")
    other.tell(batch.take(slice(8)), gloss(batch)[:8])
    assert campaign.predict(batch).equal(other.predict(batch))
    assert campaign.runs.value[8] == gloss(batch)[8]


@pytest.mark.parametrize(
    ("point_id", "cells", "cause"),
    [
        (9, {"gloss": 1}, "names no run"),
        (0, {"glos": 1}, "some of"),
        (0, {}, "some of"),
        (0, {"gloss": "high"}, "'high'"),
        (0, {"resin": 99}, "sum to"),
        (0, {"temp": None}, "cannot be blank"),
    ],
)
def test_bad_corrections_are_refused(point_id, cells, cause):
    with pytest.raises(ValueError, match=cause):
        started()[0].correct(point_id, cells)


@pytest.mark.filterwarnings("ignore::bsfnum.SurpriseWarning")
def test_threads_share_a_campaign(tmp_path):
    campaign = Campaign(PAINT, tmp_path / "file", seed=0)
    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(campaign.ask, [25] * 8))
        rows = [batch.take([k]) for batch in batches for k in range(25)]
        list(pool.map(lambda row: campaign.tell(row, response(row)), rows))
    samples = Campaign.load(campaign.path).samples
    assert len(samples.points.parameters.unique(dim=0)) == 200
    assert samples.values[:, 0].allclose(response(samples.points))


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))]
)
def test_a_copy_is_detached(twin, tmp_path):
    campaign, sheet = started(path=tmp_path / "file")
    stored, trial = campaign.path.read_bytes(), twin(campaign)
    trial.tell(sheet.assign(gloss=1))
    assert (trial.path, len(trial.samples), len(campaign.samples)) == (None, 4, 0)
    assert campaign.path.read_bytes() == stored


def test_the_limit_on_runs_is_checked_before_any_fit(monkeypatch):
    campaign, points = Campaign(PAINT, seed=0), PAINT.sample(9990, seed=0)
    monkeypatch.setattr("bsfnum.campaign.campaign.new_doubts", lambda *_: ())
    monkeypatch.setattr(surrogate, "fit_output", None)
    campaign.tell(points, response(points))
    with pytest.raises(ValueError, match="at most 10,000"):
        campaign.ask(20)
    with pytest.raises(ValueError, match="at most 10,000"):
        campaign.tell(points.take(slice(20)), np.zeros(20))


def test_a_replicate_is_found_by_its_label_or_its_other_results():
    campaign, sheet = started(["gloss", "haze", "wear"])
    with pytest.warns(SurpriseWarning, match="'panel'"):
        receipt = campaign.tell(sheet.loc[[1, 1]].assign(gloss=[9.1, 94], panel=["A", "B"]))
    assert "run 4: the ID of the table row 1, a replicate of run 1" in str(receipt)
    assert campaign.tell(sheet[1:2].assign(haze=7, panel="B")).added == [4]
    assert campaign.tell(sheet[1:2].assign(gloss=9.4, haze=7), changed="correct").changed == [4]
    assert campaign.runs.gloss[[1, 4]].tolist() == [9.1, 9.4]


def test_a_run_that_repeats_another_s_results_is_a_surprise():
    campaign, sheet = started()
    campaign.tell(EXTRA | {"gloss": 71.3})
    with pytest.warns(SurpriseWarning, match="run 5: it has the very results of run 4"):
        campaign.tell(EXTRA | {"temp": 155, "gloss": 71.3})
    with pytest.warns(SurpriseWarning, match="run 6: it has the very results of run 0"):
        campaign.tell(sheet.loc[[0, 0]].assign(gloss=88.4))


def test_a_stale_sheet_is_called_stale_and_a_new_dose_alone_is_no_replicate():
    campaign, sheet = started()
    campaign.tell(row := sheet[:1].assign(gloss=884))
    with pytest.raises(ValueError, match="temp"):
        campaign.tell(row.assign(temp=row.temp - 1), changed="replicate")
    campaign.correct(0, {"gloss": 88.4})
    with pytest.raises(ValueError, match="has been corrected since: update the row"):
        campaign.tell(row)
    assert str(campaign.tell(row[:0])) == "nothing new"


def test_a_hand_added_row_is_completed_though_a_note_has_changed():
    campaign, _ = started(["gloss", "haze"])
    campaign.tell(EXTRA | {"gloss": 1, "haze": None, "humidity": 40})
    assert campaign.tell(EXTRA | {"gloss": 1, "haze": 2, "humidity": 45}).added == [4]


@pytest.mark.parametrize("order", [1, -1])
def test_a_setting_shown_to_fewer_decimals_is_no_change(order):
    campaign = Campaign(Range("t", 1, 10), seed=0, outputs=["a", "b"])
    sheet = campaign.to_frame(campaign.ask(3))
    first, second = [sheet, sheet.round(4)][::order]
    campaign.tell(first.assign(a=[1, 2, 3]))
    assert str(campaign.tell(second.assign(b=[4, 5, 6]))) == "3 completed"
