"""Bounds, limits such as >500, standard errors, and passes and fails are recorded as told."""

import ast
import io
import json
import math
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import Campaign, Output, Range, SurpriseWarning
from bsfnum.cli import main
from bsfnum.tables import write_table
from tests.conftest import ROOT

pytestmark = pytest.mark.filterwarnings("error::bsfnum.SurpriseWarning")
TEMP = Range("temp", 40, 120, step=5)
WITH_ERROR = Output("y", error="se")


def started(outputs="y", path=None, n=3):
    campaign = Campaign(TEMP, path, seed=0, outputs=outputs)
    return campaign, campaign.ask(n)


def tell(campaign, changed=None, **columns):
    """Tell columns whose rows are the first runs."""
    count = len(next(iter(columns.values())))
    return campaign.tell({"point_id": range(count), **columns}, changed=changed)


def shown(campaign, output=0):
    record = campaign._record
    return [record.shown(run, output) for run in record.runs.values()]


def measured(campaign, output=0):
    return campaign._record.measurements[output]


# Declarations


@pytest.mark.parametrize(
    ("keys", "error", "cause"),
    [
        ({"low": 5, "high": 5}, ValueError, "low of 'y' must be below high"),
        ({"high": math.inf}, ValueError, "high of 'y' must be finite"),
        ({"low": math.nan}, ValueError, "finite"),
        ({"low": "0"}, TypeError, "low of 'y' must be a number"),
        ({"scale": "logit"}, ValueError, "'auto', 'linear' or 'log'"),
        ({"scale": "log", "low": -1}, ValueError, "low must be at least 0"),
        ({"scale": "log", "high": 0}, ValueError, "high must be above 0"),
        ({"error": 0.5}, TypeError, "must name the column"),
        ({"error": "Y"}, ValueError, "must differ"),
        ({"error": "point_id"}, ValueError, "must differ"),
    ],
)
def test_a_bad_output_is_refused(keys, error, cause):
    with pytest.raises(error, match=cause):
        Output("y", **keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"outputs": Output("y", error="Temp")},
        {"outputs": [WITH_ERROR, "se"]},
        {"outputs": [WITH_ERROR, Output("z", error="se")]},
        {"outputs": WITH_ERROR, "computed": {"se": {"temp": 1}}},
    ],
)
def test_an_error_column_needs_a_name_of_its_own(keys):
    with pytest.raises(ValueError, match="error columns must differ"):
        Campaign(TEMP, **keys)


def test_outputs_go_beside_names_and_into_the_file(tmp_path):
    first = Output("y", np.int64(0), 100, "log", "se")
    Campaign(TEMP, tmp_path / "file", outputs=[first, "z"])
    assert Campaign.load(tmp_path / "file").outputs == [first, Output("z")]
    assert Campaign(TEMP, outputs=first).outputs == [first]


def test_a_result_outside_its_bounds_is_kept_and_named_once():
    campaign, _ = started(Output("y", 0, 100), n=6)
    cells = [100, 100.5, "<0", ">101", "<150", -2]
    with warnings.catch_warnings(action="ignore", category=SurpriseWarning):
        surprises = tell(campaign, y=cells).surprises
    assert [text for text in surprises if "bounds" in text] == [
        f"run {id}: y {cells[id]} is outside its bounds, from 0 to 100; it is kept"
        for id in (1, 3, 5)
    ]
    assert shown(campaign) == cells
    assert tell(campaign, y=cells, note=list("abcdef")).surprises == []


@pytest.mark.parametrize("cell", [0, -1.5, "<0"])
def test_a_log_output_refuses_what_is_not_positive(cell):
    campaign, batch = started(Output("y", scale="log"))
    for call in (
        lambda: tell(campaign, y=[1, cell]),
        lambda: campaign.tell(batch, [1, cell, 2]),
    ):
        with pytest.raises(ValueError, match=r"row 1 has .*log scale.*<limit"):
            call()
    with pytest.raises(ValueError, match="log scale"):
        campaign.correct(0, {"y": cell})
    tell(campaign, y=["<0.05", cell], status=[None, "excluded"])
    with pytest.raises(ValueError, match=r"run 1 has .*log scale"):
        campaign.correct(1, {"status": "done"})
    assert measured(campaign).values.tolist() == [0.05]


# Censored results


@pytest.mark.parametrize(
    ("cell", "value", "side"),
    [
        (">500", 500, 1),
        (" > 500 ", 500, 1),
        (">=500", 500, 1),
        ("\N{GREATER-THAN OR EQUAL TO}500", 500, 1),
        ("\N{FULLWIDTH GREATER-THAN SIGN}\N{NO-BREAK SPACE}500", 500, 1),
        ("\N{LESS-THAN OVER EQUAL TO}2", 2, -1),
        ("<0.05", 0.05, -1),
        ("<= -3", -3, -1),
        ("\N{LESS-THAN OR EQUAL TO} 1e-3", 0.001, -1),
    ],
)
def test_the_ways_to_write_a_limit(cell, value, side):
    campaign, _ = started()
    tell(campaign, y=[cell, 7])
    assert measured(campaign).values.tolist() == [value, 7]
    assert measured(campaign).censoring.tolist() == [side, 0]
    assert campaign.samples.values.tolist() == [[value], [7]]


def by_file(suffix):
    def call(campaign, batch, cells, folder):
        path = folder / f"results.{suffix}"
        path.write_bytes(write_table(batch.to_frame().assign(y=cells), path))
        campaign.tell(path)

    return call


def by_loop(campaign, batch, cells, _):
    campaign.run(lambda point: cells[point.ids[0]], 3, progress=False)


WAYS = {
    "a frame": lambda c, batch, cells, _: c.tell(batch.to_frame().assign(y=cells)),
    "records": lambda c, _, cells, __: c.tell(
        [{"point_id": k, "y": y} for k, y in enumerate(cells)]
    ),
    "a list": lambda c, batch, cells, _: c.tell(batch, cells),
    "rows": lambda c, batch, cells, _: c.tell(batch, [[each] for each in cells]),
    "an array": lambda c, batch, cells, _: c.tell(batch, np.array(cells)),
    "a series": lambda c, batch, cells, _: c.tell(batch.to_frame(), pd.Series(cells)),
    "a list beside a frame": lambda c, batch, cells, _: c.tell(batch.to_frame(), cells),
    "a dict": lambda c, batch, cells, _: c.tell(batch, {"y": cells}),
    "correct": lambda c, _, cells, __: [c.correct(k, {"y": y}) for k, y in enumerate(cells)],
    "a response": lambda c, _, cells, __: c.run(lambda _: cells, 3, 3, progress=False),
    "single responses": by_loop,
    "xlsx": by_file("xlsx"),
    "csv": by_file("csv"),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("cells", "values", "written"),
    [
        ([">500", 320.5, "<0.05"], [500, 320.5, 0.05], [">500", 320.5, "<0.05"]),
        ([">500", ">500", "<2"], [500, 500, 2], [">500", ">500", "<2"]),
        ([True, False, True], [1, 0, 1], ["true", "false", "true"]),
        (["Yes", "NO", "yes"], [1, 0, 1], ["yes", "no", "yes"]),
        (["passed", "failed", 1], [1, 0, 1], ["passed", "failed", "passed"]),
    ],
)
def test_limits_and_words_come_in_every_way(way, cells, values, written, tmp_path):
    campaign, batch = started()
    WAYS[way](campaign, batch, cells, tmp_path)
    assert measured(campaign).values.tolist() == values
    assert shown(campaign) == written


def test_a_response_may_mix_kinds_and_still_miss_a_result():
    campaign, _ = started(["a", "b", "c"], n=2)
    rows = [[">5", True, math.inf], [None, None, math.nan]]
    campaign.run(lambda _: rows, 2, 2, progress=False)
    assert [shown(campaign, k)[0] for k in range(3)] == [">5", "true", None]
    assert campaign.runs.status.tolist() == ["partial", "failed"]


def test_a_result_column_may_have_the_name_of_a_result():
    campaign = Campaign(TEMP)
    campaign.tell({"temp": 50, "passed": "yes", "by": "AB"}, ["passed"])
    assert campaign.runs.passed.tolist() == ["yes"]


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("point_id;y\n0;\N{LESS-THAN OR EQUAL TO}0,05\n1;>1.250", None, ["<0.05", ">1250"]),
        ("point_id;y\n0;12,5\n1;>1,250", None, [12.5, ">1.25"]),
        ("point_id,y\n0,3\n1,>1.125", None, [3, ">1.1250"]),
        ("point_id;y\n0;3\n1;> 1.125", ",", [3, ">1125"]),
    ],
)
def test_a_limit_takes_its_file_s_decimal_mark(text, decimal, expected, tmp_path):
    (tmp_path / "week.csv").write_text(text, encoding="utf-8")
    campaign, _ = started(n=2)
    campaign.tell(tmp_path / "week.csv", decimal=decimal)
    assert shown(campaign) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("point_id;y\n0;>1.250", "row 2.*ambiguous.*decimal="),
        ("point_id,y\n0,>95%", "percentage >95%.*95 or 0.95"),
        ("point_id,y,note\n0,<0,05,", "4 cells under a header of 3"),
        ("point_id,y\n0,>", "row 2 has '>'"),
        ("point_id,temp,y\n0,>50,1", "'>50' in column 'temp'"),
        ("point_id,y (h)\n0,>500", r"'y \(h\)' has numbers where 'y' has none"),
    ],
)
def test_a_doubtful_limit_in_a_file_is_refused(text, cause, tmp_path):
    (tmp_path / "week.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        started()[0].tell(tmp_path / "week.csv")


@pytest.mark.parametrize(
    ("cell", "cause"),
    [(">5.000", "5 or 5000. Write >5.0000 for"), ("<0,05", "decimal point"), (">inf", "'>inf'")],
)
def test_a_doubtful_limit_in_a_frame_is_refused(cell, cause):
    with pytest.raises(ValueError, match=f"row 1.*{cause}"):
        tell(started()[0], y=[1, cell])


def test_a_limit_is_the_reason_of_a_failed_run_and_the_result_of_an_excluded_one():
    campaign, _ = started(["y", "z"])
    tell(campaign, y=[">5000", ">5000", 1], z=[None, 2, 3], status=["failed", "excluded", None])
    assert campaign.runs.reason.tolist() == [">5000", "", ""]
    assert shown(campaign) == [None, ">5000", 1]
    assert (campaign.runs.y.dtype, campaign.runs.z.dtype) == (object, float)
    assert campaign.tell(campaign.runs).skipped == [0, 1, 2]


@pytest.mark.parametrize("by", ["sheet", "batch", "settings"])
@pytest.mark.parametrize(
    ("first", "later"), [(">500", 730), (">500", ">800"), (">500", 500), ("<0.05", 0.02)]
)
def test_a_later_result_completes_a_limit(first, later, by):
    campaign, batch = started(n=1)
    sheet = batch.to_frame().drop(columns=["point_id"] if by == "settings" else [])
    for cell in first, later:
        receipt = campaign.tell(batch if by == "batch" else sheet, [cell])
    assert str(receipt) == f"1 completed, 1 changed\nrun 0: y {first} is now {later}"
    assert shown(campaign) == [later]
    campaign.undo()
    assert shown(campaign) == [first]


@pytest.mark.parametrize(
    ("first", "later"), [(">500", 320), (">500", ">400"), (">500", "<800"), (500, ">500")]
)
@pytest.mark.parametrize("changed", ["correct", "replicate"])
def test_any_other_change_of_a_limit_is_refused_like_a_changed_cell(first, later, changed):
    campaign, _ = started(n=1)
    tell(campaign, y=[first])
    with pytest.raises(ValueError, match=f"it gives y {later} where it has {first}"):
        tell(campaign, y=[later])
    tell(campaign, changed, y=[later])
    assert shown(campaign) == ([later] if changed == "correct" else [first, later])
    assert str(tell(campaign, y=[later])) == "1 already recorded"


def test_replicates_that_reached_the_limit_are_no_copies_and_complete_one_by_one():
    campaign, _ = started(n=1)
    for cells in [">525", 410, ">525"], [730, 410, ">525"], [730, 410, 610]:
        campaign.tell({"point_id": [0, 0, 0], "y": cells})
        assert shown(campaign) == cells


# Standard errors


def test_errors_are_a_column_of_every_sheet_and_no_note(tmp_path):
    campaign = Campaign(TEMP, seed=0, outputs=[WITH_ERROR, "z"])
    batch = campaign.ask(3, path=tmp_path / "week.xlsx")
    book = openpyxl.load_workbook(tmp_path / "week.xlsx")
    columns = ["point_id", "temp", "y", "se", "z"]
    assert [cell.value for cell in book.active[1]] == [*columns, "status", "note"]
    assert campaign.to_frame(batch).columns.tolist() == columns
    for row, cells in enumerate([(7, 0.5), (8, None), (9, 0)], start=2):
        book.active[f"C{row}"], book.active[f"D{row}"] = cells
    book.save(tmp_path / "week.xlsx")
    assert str(campaign.tell(tmp_path / "week.xlsx")) == "3 partial"
    np.testing.assert_array_equal(measured(campaign).errors, [0.5, np.nan, 0])
    np.testing.assert_array_equal(campaign.runs.se, [0.5, np.nan, 0])
    assert campaign._record.note_names == ()


@pytest.mark.parametrize("cell", [-0.1, math.inf, "small", "<0.1", True])
def test_a_bad_error_is_refused_by_row(cell):
    with pytest.raises(ValueError, match=r"row 1 has .* in column 'se'.*at least 0"):
        tell(started(WITH_ERROR)[0], y=[1, 2], se=[None, cell])


def test_an_error_may_come_early_or_late_and_changes_as_a_result_does():
    campaign, _ = started(WITH_ERROR, n=2)
    assert str(tell(campaign, se=[0.5])) == "1 changed\nrun 0: se blank is now 0.5"
    assert len(campaign.pending) == 2
    tell(campaign, y=[1, 2])
    assert tell(campaign, y=[1, 2], se=[0.5, 3]).changed == [1]
    with pytest.raises(ValueError, match=r"it gives se 0\.7 where it has 0\.5"):
        tell(campaign, y=[1], se=[0.7])
    assert "se 0.5 is now 0.7" in str(campaign.correct(0, {"se": 0.7}))
    assert "se 3 is now blank" in str(campaign.correct(1, {"se": None}))
    np.testing.assert_array_equal(measured(campaign).errors, [0.7, np.nan])


# Pass or fail


@pytest.mark.parametrize(
    "values",
    [
        torch.tensor([True, False, True]),
        [torch.tensor(True), np.False_, True],
        pd.array([True, False, True], "boolean"),
        {"y": torch.tensor([True, False, True])},
        {"y": [np.True_, "FALSE", "True"]},
    ],
)
def test_booleans_of_any_library_are_passes_and_fails(values):
    campaign, batch = started()
    campaign.tell(batch, values)
    assert campaign._record.is_pass_fail(0)
    assert [repr(cell) for cell in campaign.runs.y] == ["True", "False", "True"]


def test_zeros_and_ones_are_numbers_until_a_word_joins_them():
    campaign, _ = started(n=4)
    tell(campaign, y=[1.0, 0.0])
    assert not campaign._record.is_pass_fail(0)
    assert "y is now pass or fail" in str(tell(campaign, y=[True, False, True]))
    tell(campaign, y=[1, 0, 1, 0])
    assert shown(campaign) == ["true", "false", "true", "false"]
    campaign.correct(2, {"y": 0})
    assert shown(campaign) == ["true", "false", "false", "false"]
    for _ in range(3):
        campaign.undo()
    assert shown(campaign) == [1, 0, None, None]


@pytest.mark.parametrize(
    ("earlier", "cells", "cause"),
    [
        ([], ["yes", "no", 7], "row 2 has 7 .*passes and fails, as the table row 0 has 'yes'"),
        ([], [5, "yes", 7], "row 1 has 'yes' .*numbers, as the table row 0 has 5"),
        (["yes"], [None, 0.5, 7], "row 1 has 0.5 .*as run 0 has 'yes'"),
        (["yes"], [None, ">1"], "row 1 has '>1'"),
        ([7], [None, True, True], "row 1 has True .*as run 0 has 7"),
        ([7, 0], [7, "failed"], "row 1 has 'failed' .*'status'"),
        ([], ["failed"], "row 0 has 'failed' .*could be its result.*gave none.*'status'"),
        ([], ["failed", "Fail"], "could be its result"),
        ([1], [None, "fail"], "could be its result"),
    ],
)
def test_words_do_not_mix_with_numbers(earlier, cells, cause):
    campaign, _ = started()
    tell(campaign, y=earlier)
    before = campaign.runs
    with pytest.raises(ValueError, match=cause):
        tell(campaign, y=cells)
    assert campaign.runs.equals(before)


@pytest.mark.parametrize("output", [Output("y", 0, 100), Output("y", scale="log"), WITH_ERROR])
def test_an_output_that_is_declared_as_numbers_takes_no_words(output):
    with pytest.raises(ValueError, match="row 0 has 'yes' in column 'y', which holds numbers"):
        tell(started(output)[0], y=["yes"])


@pytest.mark.parametrize("cells", [["fail"], ["yes", "failed"]])
def test_a_fail_that_may_be_meant_of_the_run_is_named(cells):
    campaign, _ = started()
    with pytest.warns(SurpriseWarning, match="was taken as the result of a pass-or-fail output"):
        tell(campaign, y=cells)
    assert measured(campaign).values[-1] == 0


def test_a_wrong_kind_can_be_corrected():
    campaign, _ = started(n=2)
    tell(campaign, y=["yes", "no"])
    with pytest.raises(ValueError, match="as run 1 has 'no'"):
        campaign.correct(0, {"y": 7})
    tell(campaign, "correct", y=[7, 8])
    assert campaign.runs.y.dtype == float


def test_a_word_is_a_reason_or_a_result_as_the_status_and_the_output_say():
    campaign, _ = started(["y", "z"])
    statuses = [None, "excluded", "failed"]
    tell(campaign, y=["pass", "fail", "fail"], z=[7, "failed", None], status=statuses)
    assert shown(campaign) == ["pass", "fail", None]
    assert campaign.runs.reason.tolist() == ["", "failed", "fail"]


# Plans and commands

PLAN = "outputs = [{}]\nseed = 0\n[ranges]\ntemp = {{ low = 40, high = 120, step = 5 }}\n"


@pytest.fixture
def init(tmp_path):
    def init(outputs):
        (tmp_path / "a.toml").write_text(PLAN.format(outputs))
        with warnings.catch_warnings(action="ignore", category=SurpriseWarning):
            return Campaign.init(tmp_path / "a.toml")

    return init


def test_an_edited_plan_updates_the_outputs_in_one_event(init):
    campaign, _ = init('{ name = "y", low = 0 }, "z"')
    campaign.tell({"temp": [50, 60], "y": [7, 120], "SE": ["0,5", None]})
    before = campaign.runs
    edited = '"z", { name = "Y", low = 0, high = 100, scale = "log", error = "se" }'
    campaign, receipt = init(edited)
    assert str(receipt).splitlines() == [
        "run 1: y 120 is outside its bounds, from 0 to 100; it is kept",
        "y: at least 0 is now from 0 to 100",
        "the scale of y was auto, and is now log",
        "the error column of y was none, and is now 'se'",
        "the notes in 'SE' are now standard errors of y",
    ]
    campaign, receipt = init(edited)
    assert str(receipt) == "nothing new"
    assert campaign.outputs == [Output("y", 0, 100, "log", "se"), Output("z")]
    np.testing.assert_array_equal(measured(campaign).errors, [0.5, np.nan])
    campaign.undo()
    assert campaign.outputs == [Output("y", 0), Output("z")]
    assert Campaign.load(campaign.path).runs.equals(before)


def test_errors_survive_a_change_of_their_column(init):
    init('{ name = "y", error = "se" }, "z"')[0].tell({"temp": 50, "y": 7, "z": 8, "se": 0.5})
    for outputs, errors, notes in (
        ('{ name = "y", error = "sd" }, "z"', (0.5, None), {}),
        ('"y", { name = "z", error = "sd" }', (None, 0.5), {}),
        ('"y", "z"', (), {"sd": 0.5}),
    ):
        run = Campaign.load(init(outputs)[0].path)._record.runs[0]
        assert (run.errors, run.notes) == (errors, notes)


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        ('{ name = "y", scale = "log" }, "z"', "run 0 has 0 .*log scale"),
        ('"y", { name = "z", high = 5 }', "'z' holds passes and fails"),
        ('{ name = "y", error = "by" }, "z"', "row 0 has 'AB' in column 'by'"),
        ('{ name = "y", hihg = 5 }, "z"', "output 1: 'hihg' is unknown; is it 'high'"),
        ('"y", { low = 5 }', "output 2: it needs 'name'"),
        ('"y"', "keeps its outputs"),
    ],
)
def test_an_edit_that_does_not_fit_is_refused(outputs, cause, init):
    campaign, _ = init('"y", "z"')
    campaign.tell({"temp": 50, "y": 0, "z": "yes", "by": "AB"})
    stored = campaign.path.read_bytes()
    with pytest.raises(ValueError, match=cause):
        init(outputs)
    assert campaign.path.read_bytes() == stored


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plan = "[ranges]\ntemp = { low = 40, high = 120 }\n[outputs]\nok = {}\n"
    plan += 'y = { low = 0, scale = "log", error = "se" }\n'
    (tmp_path / "a.toml").write_text(plan)
    assert main(["init", "a.toml"]) == 0
    expected = "output: y, at least 0, on a log scale, with standard errors in 'se'"
    assert expected in capsys.readouterr().out
    assert main(["ask", "a.campaign"]) == 0
    assert main(["correct", "a.campaign", "0", "y=>1.250", "se=0.125", "ok=yes"]) == 0
    capsys.readouterr()
    assert main(["export", "a.campaign", "--json"]) == 0
    [run] = json.loads(capsys.readouterr().out)
    assert (run["y"], run["se"], run["ok"]) == (">1.25", 0.125, "yes")


# Round trips

NUMBERS = st.integers(-99_999, 99_999).map(lambda thousandths: thousandths / 1000)
ROWS = st.fixed_dictionaries(
    {
        "y": st.none() | NUMBERS | st.builds("{}{:.4f}".format, st.sampled_from("<>"), NUMBERS),
        "se": st.none() | NUMBERS.map(abs),
        "ok": st.sampled_from([None, True, False, "yes", "No", "pass", 0, 1]),
        "status": st.sampled_from([None, None, "excluded"]),
    }
)


@settings(max_examples=30)
@given(st.lists(ROWS, min_size=1, max_size=4), st.sampled_from(["xlsx", "csv", "tsv"]))
@pytest.mark.filterwarnings("ignore::bsfnum.SurpriseWarning")
def test_results_come_back_through_the_file_and_through_runs(tmp_path_factory, rows, suffix):
    folder = tmp_path_factory.mktemp("trip")
    campaign, _ = started([WITH_ERROR, "ok"], folder / "file", len(rows))
    campaign.tell([row | {"point_id": id} for id, row in enumerate(rows)])
    record = campaign._record
    assert Campaign.load(campaign.path)._record.runs == record.runs
    export = folder / f"runs.{suffix}"
    export.write_bytes(write_table(campaign.runs, export))
    for table in campaign.runs, campaign.to_frame(), export:
        campaign.tell(table)
        assert campaign._record is record
        fresh, _ = started([WITH_ERROR, "ok"], n=len(rows))
        fresh.tell(export if table is export else campaign.runs)
        assert [shown(fresh, k) for k in (0, 1)] == [shown(campaign, k) for k in (0, 1)]
        assert fresh.runs.se.equals(campaign.runs.se)


def test_limits_and_words_come_back_through_pandas():
    campaign, _ = started(["y", "ok"])
    tell(campaign, y=[">1.1250", 2.125, None], ok=[True, None, False])
    sheet = pd.read_csv(io.StringIO(campaign.runs.to_csv(index=False)))
    assert campaign.tell(sheet).skipped == [0, 1, 2]


@pytest.mark.parametrize("folder", ["record", "intake"])
def test_the_core_leaves_tensors_to_the_door(folder):
    edge = ("torch", "bsfnum.points", "bsfnum.typing", "bsfnum._support.tensors", "bsfnum.bezier")
    edge += ("bsfnum.campaign.batch", "bsfnum.campaign.arguments")
    for path in (ROOT / "bsfnum" / "campaign" / folder).glob("*.py"):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or node.names[0].name
                assert not module.startswith(edge), path
