import io
import math

import numpy as np
import pandas as pd
import pytest
import torch

from bsfnum import Campaign, Mixture, Points, Samples
from tests.campaign.problems import DOMAINS, PAINT, response

PARTS = list(PAINT.names)


def started(domain=PAINT):
    campaign = Campaign(domain, seed=0, outputs="gloss")
    batch = campaign.ask(6)
    return campaign, batch, campaign.to_frame(batch).assign(gloss=response(batch).numpy())


def through_csv(sheet, **options):
    return pd.read_csv(io.StringIO(sheet.to_csv()), **options)


EDITS = {
    "as it was": lambda sheet: sheet,
    "reordered": lambda sheet: through_csv(sheet.iloc[::-1, ::-1]),
    "whole percent": lambda sheet: sheet.round(dict.fromkeys(PARTS, 0)),
    "rounded, no IDs": lambda sheet: sheet.round(dict.fromkeys(PARTS, 0)).drop(columns="point_id"),
    "text": lambda sheet: through_csv(sheet, dtype=str).map(" {} ".format),
    "headers": lambda sheet: sheet.rename(columns=lambda name: f"\ufeff {name.upper()} "),
    "notes and gaps": lambda sheet: sheet.assign(notes="ok").reindex([0, 1, 9, 2, 3, 4, 5, 10]),
    "indexed": lambda sheet: sheet.set_index("point_id"),
    "a dict": lambda sheet: sheet.to_dict("list"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_sheet_comes_back_as_the_same_results(edit):
    campaign, batch, sheet = started()
    np.testing.assert_allclose(sheet[PARTS], batch.parameters * 100)
    campaign.tell(EDITS[edit](sheet))
    assert not len(campaign.pending)
    pd.testing.assert_frame_equal(
        campaign.to_frame().sort_values("point_id", ignore_index=True), sheet
    )


@pytest.mark.parametrize("name", DOMAINS)
def test_a_sheet_may_be_told_again_as_it_fills(name):
    campaign, batch, sheet = started(DOMAINS[name])
    campaign.tell(through_csv(sheet.assign(gloss=sheet.gloss.where(sheet.index % 2 == 0))))
    assert campaign.pending.indices.tolist() == batch.indices[1::2].tolist()
    for _ in range(2):
        campaign.tell(through_csv(sheet))
    assert torch.equal(campaign.samples.points.parameters, batch.parameters[[0, 2, 4, 1, 3, 5]])
    assert len(campaign.history) == 2
    campaign.tell(sheet.assign(gloss=sheet.gloss + 1)[:1])
    campaign.tell(campaign.to_frame(batch).assign(gloss=sheet.gloss))
    assert len(campaign.samples) == 13


def test_what_was_really_dosed_is_recorded():
    campaign, batch, sheet = started()
    sheet.loc[0, PARTS] += [2.5, -2.5, 0]
    campaign.tell(sheet[:1])
    near = Points.from_amounts(batch.parameters[1:3].round(decimals=3))
    campaign.tell(near, [1, 2])
    np.testing.assert_allclose(campaign.samples.points.parameters[0] * 100, sheet.loc[0, PARTS])
    assert torch.equal(campaign.samples.points.parameters[1:], near.parameters)
    assert campaign.pending.indices.tolist() == [3, 4, 5]


def test_a_round_unasked_blend_is_not_taken_for_a_pending_one():
    campaign, _, _ = started()
    campaign.tell({"resin": [100, 50], "solvent": [None, 50], "pigment": ["", 0], "gloss": [1, 2]})
    assert campaign.samples.points.parameters.tolist() == [[1, 0, 0], [0.5, 0.5, 0]]
    assert len(campaign.pending) == 6


def test_outputs_go_by_name_and_rows_by_label():
    campaign = Campaign(PAINT, seed=0)
    sheet = campaign.to_frame(campaign.ask(4)).assign(x=[1, 2, 3, 4], y=[5, 6, 7, 8])
    campaign.tell(sheet[:2], ["x", "y"])
    campaign.tell(sheet[2:], sheet.loc[[3, 2], ["y", "x"]])
    assert campaign.samples.values.tolist() == [[1, 5], [2, 6], [3, 7], [4, 8]]
    torch.testing.assert_close(campaign.predict(sheet), campaign.model(campaign.samples.points))
    with pytest.raises(ValueError, match="outputs are"):
        campaign.tell(sheet, "x")


def test_a_stray_column_is_not_taken_for_the_result():
    campaign = Campaign(PAINT, seed=0)
    sheet = campaign.to_frame(campaign.ask(2)).assign(vial=[7, 8])
    with pytest.raises(ValueError, match="name the table's result"):
        campaign.tell(sheet)
    campaign.tell(sheet.assign(value=[1, 2]))
    assert campaign.samples.values.tolist() == [[1], [2]]


@pytest.mark.parametrize("columns", [["point_id", "gloss"], [*PARTS, "gloss"], "samples", "series"])
@pytest.mark.parametrize("how", ["batch", "sheet", "run", "alone"])
def test_values_that_name_their_points_go_to_them(columns, how):
    campaign, batch, sheet = started()
    order = [3, 5, 0, 1, 4, 2]
    if columns == "samples":
        results = Samples(batch, response(batch)).take(order)
    elif columns == "series":
        results = sheet.set_index("point_id").gloss[order]
    else:
        results = sheet.loc[order, columns].reset_index(drop=True)
    if how == "run":
        campaign.run(lambda _: results, 6, 6, progress=False)
    else:
        campaign.tell(*{"batch": [batch], "sheet": [sheet], "alone": []}[how], results)
    assert torch.equal(campaign.samples.values[:, 0], response(campaign.samples.points))
    assert not len(campaign.pending)


def test_values_of_other_points_are_refused():
    campaign, batch, sheet = started()
    with pytest.raises(ValueError, match="not those of points"):
        campaign.tell(batch.take([0, 1]), sheet[1:3])


def test_a_series_is_a_row_with_names():
    campaign = Campaign(PAINT, seed=0, outputs=["gloss", "cost"])
    campaign.run(lambda _: pd.Series({"cost": 100, "gloss": 0.5}), 1, progress=False)
    sheet = campaign.to_frame(campaign.ask(2)).assign(gloss=0.25, cost=50)
    campaign.tell(sheet.iloc[0])
    for _ in range(2):
        campaign.fail(sheet.assign(gloss="spilt", cost=None).iloc[1])
    assert campaign.samples.values.tolist() == [[0.5, 100], [0.25, 50]]
    assert (len(campaign.pending), len(campaign.failures)) == (0, 1)


def test_the_campaign_s_own_table_adds_nothing():
    campaign, _, sheet = started()
    campaign.tell([[30, 30, 40], [30, 30, 40], [50, 50, 0]], [0.123456, 0.123456, 7])
    campaign.tell(sheet[:4])
    table = campaign.to_frame()
    for copy in table, table.round(3), table.astype("float32"):
        campaign.tell(copy)
    assert campaign.to_frame().equals(table)


def test_deliberate_blends_are_not_taken_for_roundings():
    campaign = Campaign(Mixture(["a", "b"], {"a": (32.5, 60)}, step=0.5, total=100), seed=0)
    asked = campaign.to_frame(campaign.ask(1)).iloc[0]
    blend = [math.floor(asked.a) + 1, 99 - math.floor(asked.a)]
    campaign.tell([blend], 1)
    np.testing.assert_allclose(campaign.samples.points.parameters * 100, [blend])
    doped = Campaign(pd.DataFrame({"a": [99.6, 50], "b": [0.4, 50]}), seed=0)
    doped.ask(2)
    doped.tell([[100, 0]], 1)
    assert doped.samples.points.parameters.tolist() == [[1, 0]]


def test_a_catalogue_in_a_table_keeps_its_units_and_rows():
    table = pd.DataFrame({"a": [75, 33.3, 0, 12.34], "b": [24.9, 66.7, 100, 87.66]})
    campaign = Campaign(table, seed=0)
    campaign.tell({"a": 12.3, "b": 87.7, "y": 1})
    batch = campaign.ask(3)
    assert sorted(batch.indices.tolist()) == [0, 1, 2]
    assert campaign.to_frame(batch)[["a", "b"]].equals(
        table.iloc[batch.indices].reset_index(drop=True)
    )


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("gloss", "1,5", "row 2.*'1,5'.*decimal"),
        ("gloss", "failed", "row 2.*'failed'"),
        ("gloss", np.inf, "row 2"),
        ("resin", 3.3, "row 2.*sum to"),
        ("resin", None, "row 2.*sum to"),
        ("point_id", 99, "row 2.*point_id 99"),
        ("point_id", 1.5, "row 2.*point_id 1.5"),
        ("Resin", 1, "one column named 'resin'"),
    ],
)
def test_a_bad_cell_is_named_and_nothing_is_recorded(column, cell, cause):
    campaign, _, sheet = started()
    sheet = sheet.astype(object)
    sheet.loc[2, column] = cell
    with pytest.raises(ValueError, match=cause):
        campaign.tell(sheet)
    assert (len(campaign.samples), len(campaign.pending)) == (0, 6)


def test_a_blank_trace_amount_and_a_stray_catalogue_column_are_refused():
    with pytest.raises(ValueError, match=r"sum to 98\.5"):
        Campaign(PAINT).tell({"resin": 48.6, "solvent": 49.9, "pigment": None, "gloss": 1})
    table = started()[2].drop(columns="point_id")
    with pytest.raises(ValueError, match="'gloss', so that is not a part"):
        Campaign(table)


def test_copies_are_told_from_replicates_cell_by_cell():
    campaign, batch, _ = started()
    campaign.tell(batch.take([0, 1]), [0.41237, 0.38911])
    table = campaign.to_frame().round(2)
    table.loc[2, "gloss"] = 0.456
    campaign.tell(table)
    assert len(campaign.samples) == 3
    campaign.tell({"point_id": [0, 1], "gloss": [0, 1]})
    table.loc[2, PARTS] += [5, -5, 0]
    campaign.tell(table)
    assert len(campaign.samples) == 6


def test_a_sheet_beside_its_batch_still_says_what_was_dosed():
    campaign, batch, sheet = started()
    sheet.loc[0, PARTS] += [3, -3, 0]
    for _ in range(2):
        campaign.tell(batch, sheet)
    pd.testing.assert_frame_equal(campaign.to_frame(), sheet)


def test_doubtful_pairings_are_refused():
    campaign, _, sheet = started(Mixture(PARTS, {"resin": (88, 95), "solvent": (2, 8)}, total=100))
    for points, values in (sheet[:3], sheet.gloss[1:4]), (sheet[::-1], pd.Series(range(6))):
        with pytest.raises(ValueError, match="different indexes"):
            campaign.tell(points, values)
    with pytest.raises(ValueError, match="amounts of another point"):
        campaign.tell(sheet[:1].assign(point_id=1))
    with pytest.raises(ValueError, match="row 0 has a result"):
        campaign.fail(sheet)
    assert len(campaign.pending) == 6


def test_rounded_repeats_are_one_point():
    campaign, batch, sheet = started()
    rounded = sheet[PARTS].round()
    campaign.tell(rounded.loc[[0, 0, 0]], [1.1, 1.2, 1.3])
    assert torch.equal(campaign.samples.points.parameters, batch.parameters[[0, 0, 0]])
    for rows in [1, 1], [1]:
        campaign.fail(rounded.loc[rows])
    assert len(campaign.failures) == 1
