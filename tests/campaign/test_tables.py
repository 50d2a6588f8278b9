import io

import numpy as np
import pandas as pd
import pytest
import torch

from bsfnum import Campaign, Points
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
    "rounded, no IDs": lambda sheet: sheet.round(dict.fromkeys(PARTS, 0)).drop(columns="ask_id"),
    "text": lambda sheet: through_csv(sheet, dtype=str).map(" {} ".format),
    "headers": lambda sheet: sheet.rename(columns=lambda name: f"\ufeff {name.upper()} "),
    "notes and gaps": lambda sheet: sheet.assign(notes="ok").reindex([0, 1, 9, 2, 3, 4, 5, 10]),
    "indexed": lambda sheet: sheet.set_index("ask_id"),
    "a dict": lambda sheet: sheet.to_dict("list"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_sheet_comes_back_as_the_same_results(edit):
    campaign, batch, sheet = started()
    np.testing.assert_allclose(sheet[PARTS], batch.parameters * 100)
    campaign.tell(EDITS[edit](sheet))
    assert not len(campaign.pending)
    pd.testing.assert_frame_equal(
        campaign.to_frame().sort_values("ask_id", ignore_index=True), sheet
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


def test_the_only_filled_column_is_the_result():
    campaign = Campaign(PAINT, seed=0)
    campaign.tell(campaign.to_frame(campaign.ask(2)).assign(gloss=[1, 2]))
    assert campaign.to_frame().gloss.tolist() == [1, 2]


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
        ("ask_id", 99, "row 2.*ask_id 99"),
        ("ask_id", 1.5, "row 2.*ask_id 1.5"),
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
