import io
import math
import unicodedata

import numpy as np
import pandas as pd
import pytest
import torch

from bsfnum import Campaign, Mixture, Points, Samples, SurpriseWarning
from tests.campaign.problems import COATING, DOMAINS, PAINT, response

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
    "no IDs": lambda sheet: sheet.drop(columns="point_id"),
    "no settings": lambda sheet: sheet.drop(columns=PARTS),
    "blank settings": lambda sheet: sheet.assign(**dict.fromkeys(PARTS)),
    "records": lambda sheet: sheet.to_dict("records"),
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


@pytest.mark.filterwarnings("ignore:.*mistyped")
@pytest.mark.parametrize("name", DOMAINS)
def test_a_sheet_may_be_told_again_as_it_fills(name):
    campaign, batch, sheet = started(DOMAINS[name])
    campaign.tell(through_csv(sheet.assign(gloss=sheet.gloss.where(sheet.index % 2 == 0))))
    assert campaign.pending.indices.tolist() == batch.indices[1::2].tolist()
    for _ in range(2):
        campaign.tell(through_csv(sheet))
    assert torch.equal(campaign.samples.points.parameters, batch.parameters[[0, 2, 4, 1, 3, 5]])
    assert len(campaign.history) == 2
    campaign.tell(sheet.assign(gloss=sheet.gloss + 1)[:1], changed="replicate")
    campaign.tell(campaign.to_frame(batch).assign(gloss=sheet.gloss + 0.01))
    assert len(campaign.samples) == 13


def test_what_was_really_dosed_is_recorded():
    campaign, batch, sheet = started()
    sheet.loc[0, PARTS] += [2.5, -2.5, 0]
    campaign.tell(sheet[:1])
    near = Points.from_amounts(batch.parameters[1:3].round(decimals=3))
    with pytest.warns(SurpriseWarning, match="nearly run 1"):
        campaign.tell(near, [1, 2])
    np.testing.assert_allclose(campaign.samples.points.parameters[0] * 100, sheet.loc[0, PARTS])
    np.testing.assert_allclose(campaign.samples.points.parameters[1:], near.parameters, rtol=1e-14)
    assert campaign.pending.indices.tolist() == [1, 2, 3, 4, 5]


def test_a_round_unasked_blend_is_not_taken_for_a_pending_one():
    campaign, _, _ = started()
    with pytest.warns(SurpriseWarning, match="run 6: it lies outside the design, in 'resin'"):
        campaign.tell(
            {"resin": [100, 50], "solvent": [None, 50], "pigment": ["", 0], "gloss": [1, 2]}
        )
    assert campaign.samples.points.parameters.tolist() == [[1, 0, 0], [0.5, 0.5, 0]]
    assert len(campaign.pending) == 6


def test_outputs_go_by_name_and_rows_by_label():
    campaign = Campaign(PAINT, seed=0)
    sheet = campaign.to_frame(campaign.ask(4)).assign(x=[1, 2, 3, 4], y=[5, 6, 7, 8])
    campaign.tell(sheet[:2], ["x", "y"])
    campaign.tell(sheet[2:], sheet.loc[[3, 2], ["y", "x"]])
    assert campaign.samples.values.tolist() == [[1, 5], [2, 6], [3, 7], [4, 8]]
    torch.testing.assert_close(campaign.predict(sheet), campaign.predict(campaign.samples.points))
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
    for copy in table, through_csv(table), table.astype("float32"):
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
    with pytest.warns(SurpriseWarning, match="nearly run"):
        doped.tell([[100, 0]], 1)
    assert doped.samples.points.parameters.tolist() == [[1, 0]]


def test_a_catalogue_in_a_table_keeps_its_units_and_rows():
    table = pd.DataFrame({"a": [75, 33.3, 0, 12.34], "b": [24.9, 66.7, 100, 87.66]})
    campaign = Campaign(table, seed=0)
    campaign.tell({"a": 12.34, "b": 87.66, "y": 1})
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
    with pytest.raises(ValueError, match="settings of another point"):
        campaign.tell(sheet[:1].assign(point_id=1))
    with pytest.raises(ValueError, match="row 0 has a result"):
        campaign.fail(sheet)
    assert len(campaign.pending) == 6


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def viscous():
    campaign = Campaign(COATING, seed=0, outputs=["gloss", "viscosity"])
    sheet = campaign.to_frame(campaign.ask(3))
    return campaign, sheet.assign(gloss=[80.5, 70.25, 61.5], viscosity=[1250, 980, 12400])


def csv(sheet):
    return sheet.to_csv(index=False)


def summarised(sheet, **label):
    row = sheet.drop(columns=["point_id", "catalyst"]).mean().to_dict() | label
    return pd.concat([sheet, pd.DataFrame([row])], ignore_index=True)


def comma_ended(sheet, commas=","):
    header, *rows = csv(sheet).splitlines()
    return read("\n".join([header, *(row + commas for row in rows)]))


MISREADS = {
    "thousands": (
        lambda s: read(
            s.assign(viscosity=["1.250", "980", "12.400"]).to_csv(sep=";", decimal=","),
            sep=";",
            decimal=",",
        ),
        "'1.250'.*ambiguous.*thousands=",
    ),
    "semicolons": (lambda s: read(s.to_csv(sep=";", index=False)), "sep="),
    "a title": (lambda s: read("Week 2,,,,,,,,\n" + csv(s)), "header="),
    "an ending comma": (comma_ended, "index_col=False"),
    "two ending commas": (lambda s: comma_ended(s, ",,"), "index_col=False"),
    "a comma and no IDs": (lambda s: comma_ended(s.iloc[:, 1:]), "index_col=False"),
    "a comma and no settings": (lambda s: comma_ended(s.iloc[:, [0, -2, -1]]), "index_col=False"),
    "two columns": (
        lambda s: read(csv(s.assign(x=1)).replace(",x", ",viscosity")),
        "one column named 'viscosity', and has 2",
    ),
    "units": (
        lambda s: s.assign(**{"viscosity (cP)": s.viscosity, "viscosity": None}),
        r"'viscosity \(cP\)' has numbers where 'viscosity' has none",
    ),
    "an average's ID": (lambda s: summarised(s, point_id="Average"), "'Average'.*summary"),
    "an average's note": (lambda s: summarised(s, note="Mean", catalyst="tin"), "'Mean'.*summary"),
    "a bare average": (lambda s: summarised(s, catalyst="tin"), "averages of the rows"),
    "a lone result": (lambda s: pd.concat([s, pd.DataFrame({"gloss": [7]})]), "summary"),
    "a word": (lambda s: s.assign(gloss=[1, "gelled", 2]), "row 1.*'gelled'.*fail.*'status'"),
    "a limit's unit": (lambda s: s.assign(viscosity=[1, 2, ">5000 cP"]), "'>5000 cP'.*no unit"),
    "a truth": (lambda s: s.assign(gloss=[1.5, True, 2.5]), "row 1 has True"),
    "a setting's units": (lambda s: s.rename(columns={"temp": "temp (C)"}), "none named 'temp'"),
    "a rounded average": (lambda s: summarised(s, catalyst="tin").round(1), "averages of the rows"),
    "a status": (lambda s: s.assign(status="hmm"), "'hmm'.*'failed'"),
    "failed and measured": (lambda s: s.assign(status="failed"), "has a result"),
    "a blank trace": (
        lambda s: s.iloc[:1, 1:].assign(resin=48.5, hardener=0, solvent=50, pigment=None),
        r"sum to 98\.5",
    ),
}


@pytest.mark.parametrize("name", MISREADS)
def test_a_sheet_that_could_be_misread_is_refused_with_the_cause(name):
    (campaign, sheet), (edit, cause) = viscous(), MISREADS[name]
    with pytest.raises(ValueError, match=cause):
        campaign.tell(edit(sheet))
    assert len(campaign.pending) == 3


def test_text_is_read_if_only_one_convention_fits_its_column():
    campaign, sheet = viscous()
    campaign.tell(sheet.assign(viscosity=["1.250", "980", "12.4"], gloss=["0.125", "1e3", "-2"]))
    assert campaign.samples.values.tolist() == [[0.125, 1.25], [1000, 980], [-2, 12.4]]


def test_a_status_column_fails_and_excludes():
    campaign, sheet = viscous()
    sheet = sheet.assign(gloss=[1, "gelled", 3], viscosity=[4, None, 6])
    sheet = read(
        csv(sheet.assign(Status=[None, "Failed", "excluded"], reason=[None, None, "dust"]))
    )
    assert str(campaign.tell(sheet)) == "1 new, 1 failed, 1 excluded"
    assert campaign.tell(sheet).skipped == [0, 1, 2]
    assert campaign.runs.reason.tolist() == ["", "gelled", "dust"]
    assert campaign.samples.values.tolist() == [[1, 4]]


def test_a_renamed_setting_or_status_is_a_surprise():
    campaign, sheet = viscous()
    with pytest.warns(SurpriseWarning, match=r"no column for \['temp'\], so the plan stands"):
        campaign.tell(sheet.rename(columns={"temp": "oven"}))
    with pytest.warns(SurpriseWarning, match="row 1 says 'failed' under 'outcome'"):
        campaign.tell(sheet.assign(outcome=["ok", "failed", "ok"]))


def test_a_misspelt_result_column_is_a_surprise():
    campaign, sheet = viscous()
    with pytest.warns(SurpriseWarning, match="'viscosty' has numbers where 'viscosity' has none"):
        campaign.tell(sheet.rename(columns={"viscosity": "viscosty"}))
    assert campaign.runs.viscosty.tolist() == [1250, 980, 12400]


@pytest.mark.parametrize("name", ["value", "time", "status", "batch", "reason", "viscosit\xe9"])
@pytest.mark.parametrize("role", ["part", "output", "note"])
def test_any_name_works(name, role):
    if role == "note" and name in ("status", "reason"):
        name = f"my {name}"
    parts = [name if role == "part" else "a", "b"]
    output = {"part": None, "output": name, "note": "y"}[role]
    campaign = Campaign(Mixture(parts), seed=0, outputs=output)
    sheet = campaign.to_frame(campaign.ask(2))
    sheet = sheet.assign(**{sheet.columns[-1]: [1, 2]}, **{name: [7, 8]} if role == "note" else {})
    campaign.tell(sheet.rename(columns=lambda each: unicodedata.normalize("NFD", each)))
    campaign.exclude(1, "odd")
    runs = campaign.runs
    assert runs.columns.is_unique
    assert (
        runs[unicodedata.normalize("NFD", name) if role == "note" else name].tolist()
        == sheet[name].tolist()
    )
    assert campaign.samples.values.tolist() == [[1]]
    assert campaign.tell(read(csv(runs))).skipped == [0, 1]
