import io
import json
import os
import shutil
import sqlite3
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
import pytest
import torch

from bsfnum import Campaign, Output, Range
from bsfnum._files import journal
from bsfnum.campaign.model import surrogate
from bsfnum.sampling import sample
from tests.campaign.problems import DOMAINS, PAINT, TRIANGLE, response
from tests.conftest import ROOT

FILES = ROOT / "tests" / "files"


@pytest.mark.parametrize("name", DOMAINS)
def test_loading_before_each_call_changes_nothing(name, tmp_path):
    def play(current):
        for _ in range(3):
            batch = current().ask(7)
            current().tell(batch.take(slice(5)), response(batch)[:5])
            current().fail(batch.take([5]), '="spilt" \N{MICRO SIGN}l\n')
        return current()

    path, unbroken = tmp_path / "a #1?.campaign", Campaign(DOMAINS[name], seed=3)
    Campaign(DOMAINS[name], path, seed=3)
    loaded, _ = play(lambda: Campaign.load(path)), play(lambda: unbroken)
    assert loaded.to_frame().equals(unbroken.to_frame())
    assert loaded.history == unbroken.history
    assert loaded.failures[2].reason == unbroken.failures[2].reason
    assert torch.equal(loaded.predict(loaded.pending), unbroken.predict(loaded.pending))
    assert list(tmp_path.iterdir()) == [path]


def test_a_drawn_seed_is_stored(tmp_path):
    campaign = Campaign(PAINT, tmp_path / "first")
    copy = Campaign.load(shutil.copy(campaign.path, tmp_path / "second"))
    assert torch.equal(campaign.ask(3).parameters, copy.ask(3).parameters)


def test_a_new_campaign_never_overwrites(tmp_path):
    (path := tmp_path / "file").write_text("precious")
    with pytest.raises(FileExistsError, match=r"Campaign\.load"):
        Campaign(PAINT, path)
    with pytest.raises(RuntimeError, match="not a campaign"):
        Campaign.load(path)
    assert path.read_text() == "precious"
    with pytest.raises(FileNotFoundError):
        Campaign.load(tmp_path / "missing")


def test_of_racing_writers_exactly_one_wins(tmp_path):
    batch = Campaign(PAINT, path := tmp_path / "file").ask(6)
    writers = [Campaign.load(path) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(w.tell, batch.take([k]), k) for k, w in enumerate(writers)]
    [winner] = [k for k, call in enumerate(calls) if not call.exception()]
    assert Campaign.load(path).samples.values.tolist() == [[winner]]
    assert sum(len(writer.samples) for writer in writers) == 1
    assert "Campaign.load" in str(calls[winner - 1].exception())


def test_a_replaced_file_is_not_written_to(tmp_path):
    first = Campaign(PAINT, path := tmp_path / "file", seed=0)
    path.unlink()
    with pytest.raises(FileNotFoundError):
        first.ask()
    Campaign(PAINT, path, seed=0)
    with pytest.raises(RuntimeError, match="has changed"):
        first.ask()
    assert not len(first.pending)


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM entries WHERE revision = 2",
        "UPDATE entries SET json = substr(json, 1, 40) WHERE revision = 1",
        "DROP TABLE head",
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    Campaign(PAINT, path := tmp_path / "file").run(response, 3, 3, progress=False)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(damage)
    with pytest.raises(RuntimeError, match="damaged"):
        Campaign.load(path)


def test_format_version_1_opens_whole(tmp_path):
    campaign = Campaign.load(shutil.copy(ROOT / "tests/files/version-1.campaign", tmp_path))
    table = campaign.to_frame()
    assert table.columns.tolist() == ["point_id", "a", "b", "y"]
    expected = [[0, 0, 10, 1.5], [4, 5, 5, 2.5], [2, 10, 0, -1], [3, 7.5, 2.5, -1]]
    assert table.fillna(-1).to_numpy().tolist() == expected
    assert [(f.point.parameters.tolist(), f.reason) for f in campaign.failures] == [
        ([[0.25, 0.75]], "spilt")
    ]
    with pytest.raises(ValueError, match="exceeds the 0 point"):
        campaign.ask()


def rewrite(path, revision, **fields):
    with closing(sqlite3.connect(path)) as database, database:
        [[packed]] = database.execute("SELECT json FROM entries WHERE revision = ?", [revision])
        packed = zlib.compress(json.dumps(json.loads(zlib.decompress(packed)) | fields).encode())
        database.execute("UPDATE entries SET json = ? WHERE revision = ?", [packed, revision])


@pytest.mark.parametrize("name", ["version-1", "version-2", "version-3"])
@pytest.mark.parametrize(
    ("revision", "fields", "cause"),
    [(0, {"version": 4}, "version 4; upgrade"), (1, {"kind": "dance"}, "unknown event, 'dance'")],
)
def test_a_later_format_or_an_unknown_event_is_refused(name, revision, fields, cause, tmp_path):
    rewrite(path := shutil.copy(FILES / f"{name}.campaign", tmp_path), revision, **fields)
    with pytest.raises(RuntimeError, match=cause):
        Campaign.load(path)


def test_format_version_2_opens_whole(tmp_path):
    campaign = Campaign.load(shutil.copy(FILES / "version-2.campaign", tmp_path))
    assert (
        campaign.runs.to_csv(index=False, lineterminator="\n")
        == (FILES / "version-2-runs.csv").read_text()
    )
    assert campaign.design.factors[2].options == ("zinc", "iron")


def stored(path, table="entries"):
    with closing(sqlite3.connect(path)) as database:
        rows = database.execute(f"SELECT json FROM {table} ORDER BY revision").fetchall()
    return [json.loads(zlib.decompress(packed)) for (packed,) in rows]


def test_format_version_3_opens_whole(tmp_path):
    campaign = Campaign.load(shutil.copy(FILES / "version-3.campaign", tmp_path))
    text = campaign.runs.to_csv(index=False, lineterminator="\n")
    assert text == (FILES / "version-3-runs.csv").read_text()
    assert campaign.outputs == [
        Output("yield", 0, 100, error="yield se"),
        Output("life", scale="log"),
        Output("sealed"),
    ]


def test_format_version_3_names_every_setting_and_result(tmp_path):
    outputs = [Output("y", high=9, error="se"), "ok"]
    campaign = Campaign(Range("t", 0, 9), tmp_path / "file", seed=0, outputs=outputs)
    campaign.tell({"t": 1, "y": ">5", "se": 0.5, "ok": "no"})
    campaign.correct(0, {"t": 2, "ok": None})
    header, tell, correct = stored(campaign.path)
    assert header["outputs"] == [{"name": "y", "high": 9, "error": "se"}, {"name": "ok"}]
    limit = {"value": 5, "censored": ">", "error": 0.5}
    run = {"id": 0, "planned": {"t": 1}, "told_by": "settings"}
    assert tell["runs"] == [run | {"results": {"y": limit, "ok": {"value": 0, "words": "yes/no"}}}]
    assert correct["runs"] == [run | {"settings": {"t": 2}, "results": {"y": limit, "ok": {}}}]


def test_outputs_may_gain_and_lose_their_names(tmp_path):
    campaign = Campaign(Range("t", 0, 9), path := tmp_path / "file")
    campaign.tell({"t": 1, "a": 1, "b": ">2"}, ["a", "b"])
    campaign.undo()
    campaign.tell([[2]], [3, "<4", True])
    assert list(stored(path)[-1]["runs"][0]["results"]) == ["0", "1", "2"]
    campaign.tell({"t": 3, "x": 5, "y": 6, "z": False}, ["x", "y", "z"])
    table = Campaign.load(path).runs[["x", "y", "z"]]
    assert table.to_numpy().tolist() == [[3, "<4", True], [5, 6, False]]


A_RUN = {"id": 0, "planned": {"temp": 40, "solvent": 0}}
A_DESIGN = {"factors": [["Block", {"name": "plate"}]], "limits": [], "catalogue": None}


@pytest.mark.parametrize(
    ("revision", "fields", "cause"),
    [
        (0, {"budget": 3}, "key of its header, 'budget'"),
        (0, {"design": A_DESIGN | {"given": {}}}, "key of a design, 'given'"),
        (0, {"design": A_DESIGN}, "a design of an unknown kind"),
        (0, {"aims": {"goals": {"life": ["Robust", {}]}, "computed": {}}}, "a goal or a formula"),
        (0, {"outputs": [{"name": "life", "unit": "h"}]}, "key of an output, 'unit'"),
        (0, {"outputs": [{"name": "life", "scale": "logit"}]}, "an output of an unknown kind"),
        (1, {"same": ["temp"]}, "key of an event, 'same'"),
        (1, {"runs": [A_RUN | {"source": "pilot"}]}, "key of a run, 'source'"),
        (1, {"runs": [A_RUN | {"settings": {"plate": 1}}]}, "setting, 'plate'"),
        (1, {"runs": [A_RUN | {"results": {"haze": {}}}]}, "output, 'haze'"),
        (1, {"runs": [A_RUN | {"results": {"life": {"predicted": 1}}}]}, "result, 'predicted'"),
        (1, {"runs": [A_RUN | {"results": {"life": {"value": 1, "censored": "~"}}}]}, "'~'"),
    ],
)
def test_an_unknown_key_is_refused_with_advice_to_upgrade(revision, fields, cause, tmp_path):
    rewrite(path := shutil.copy(FILES / "version-3.campaign", tmp_path), revision, **fields)
    with pytest.raises(RuntimeError, match=f"{cause}.*upgrade bsfnum"):
        Campaign.load(path)


@pytest.mark.parametrize("name", ["version-1-bench", "version-1-glued", "version-2"])
def test_an_old_file_is_rewritten_by_its_first_write_and_loses_nothing(name, tmp_path):
    source = FILES / f"{name}.campaign"
    campaign = Campaign.load(path := shutil.copy(source, tmp_path))
    runs, events = campaign.runs, campaign._record.events
    assert campaign.path.read_bytes() == source.read_bytes()
    campaign.exclude(0)
    assert stored(path)[0]["version"] == 3
    assert len(stored(path)) == len(stored(source)) + 1
    assert stored(path, "former_entries") == stored(source)
    Campaign.load(path).undo()
    assert Campaign.load(path).runs.equals(runs)
    assert Campaign.load(path)._record.events == events


def test_version_2_keeps_the_entries_of_version_1_and_the_errors_of_its_fits(tmp_path):
    path = shutil.copy(FILES / "version-2.campaign", tmp_path)
    rewrite(path, 2, errors={"digest": 0.25})
    first = FILES / "version-1.campaign"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("ATTACH ? AS first", [shutil.copy(first, tmp_path)])
        database.execute("CREATE TABLE former_entries AS SELECT * FROM first.entries")
    second = stored(path)
    Campaign.load(path).exclude(0)
    assert stored(path, "former_entries") == stored(first)
    assert stored(path, "former_entries_2") == second
    assert stored(path)[2]["fit_errors"] == {"digest": 0.25}


@pytest.mark.parametrize("name", ["bench", "table", "glued"])
def test_version_1_gives_what_its_own_release_gave_and_goes_on(name, tmp_path):
    old = json.loads((FILES / "version-1-campaigns.json").read_text())[name]
    campaign = Campaign.load(
        path := shutil.copy(source := FILES / f"version-1-{name}.campaign", tmp_path)
    )
    assert campaign.path.read_bytes() == source.read_bytes()
    table, expected = campaign.to_frame(), pd.DataFrame(**old["table"]).astype(float)
    # Version 1 gave a replicate the ID of its point, and let a failed run have a result too.
    ids = campaign.runs.set_index("point_id").replicate_of[table.point_id].reset_index(drop=True)
    pd.testing.assert_frame_equal(
        table.assign(point_id=ids.fillna(table.point_id)).astype(float), expected, rtol=1e-12
    )
    np.testing.assert_allclose(campaign.samples.points.parameters, old["points"], rtol=1e-14)
    assert campaign.samples.points.cell_ids.tolist() == old["cells"]
    assert campaign.pending.indices.tolist() == old["pending"]
    assert [each.observed for each in campaign.history] == [each[1] for each in old["rounds"]]
    failures = [[f.point.parameters.tolist(), f.reason] for f in campaign.failures]
    assert [reason for _, reason in failures] == [r for _, r in old["failures"] if r != "spilt"]
    assert ("at first failed: spilt" in campaign.runs.reason.tolist()) == (name == "bench")

    sheet = pd.read_csv(io.StringIO(old["sheet"]))
    pending = sheet.point_id.isin(campaign.pending["point_id"])
    sheet.loc[pending, [c for c in sheet if c in ("gloss", "cost", "value")]] = 2.5
    assert campaign.tell(sheet).added == sheet.point_id[pending].tolist()
    campaign.ask(1)
    assert Campaign.load(path).runs.equals(campaign.runs)


@pytest.mark.parametrize("name", ["version-1-bench", "version-2"])
def test_a_migration_that_fails_leaves_the_old_file_whole(name, tmp_path, monkeypatch):
    old = (FILES / f"{name}.campaign").read_bytes()
    (path := tmp_path / "file").write_bytes(old)
    campaign, insert = Campaign.load(path), journal._insert

    def half(database, entries, first):
        insert(database, entries[:3], first)
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as full:
        full.setattr(journal, "_insert", half)
        with pytest.raises(RuntimeError, match=r"nothing was written.*full"):
            campaign.ask(1)
        with pytest.raises(RuntimeError, match=r"nothing was written to .*other: .*full"):
            Campaign(PAINT, tmp_path / "other")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (old, [path])
    campaign.ask(1)
    assert Campaign.load(path).runs.equals(campaign.runs)


@pytest.mark.parametrize("links", [True, False])
def test_a_file_appears_whole_and_an_empty_one_is_replaced(links, tmp_path, monkeypatch):
    def insert(*arguments, insert=journal._insert):
        assert not path.exists()  # so a kill here would leave nothing in the way
        insert(*arguments)

    def no_link(*_):
        raise PermissionError("this drive has no links")

    if not links:
        monkeypatch.setattr(os, "link", no_link)
    with monkeypatch.context() as watching:
        watching.setattr(journal, "_insert", insert)
        Campaign(PAINT, path := tmp_path / "file")
    with pytest.raises(FileExistsError):
        Campaign(PAINT, path)
    path.write_bytes(b"")
    Campaign(PAINT, path).ask(2)
    assert len(Campaign.load(path).pending) == 2


def test_a_locked_file_is_called_locked(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "PATIENCE", 0.01)
    campaign = Campaign(PAINT, path := tmp_path / "file")
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        for call in campaign.ask, lambda: Campaign.load(path):
            with pytest.raises(RuntimeError, match="locked by another program") as caught:
                call()
            assert "damaged" not in str(caught.value)
    assert len(campaign.ask()) == 1


def test_uris_have_no_host_and_writes_reach_the_disk(tmp_path):
    assert journal.file_uri(PureWindowsPath(r"\\server\share\a b")) == "file:////server/share/a%20b"
    assert journal.file_uri(PureWindowsPath(r"C:\lab\a")) == "file:///C:/lab/a"
    with journal._transaction(Campaign(PAINT, tmp_path / "file").path, "DEFERRED") as database:
        assert database.execute("PRAGMA fullfsync").fetchall() == [(1,)]


@pytest.mark.filterwarnings("ignore::bsfnum.SurpriseWarning")
@pytest.mark.parametrize("asked", [True, False])
def test_history_after_loading_fits_few_rounds(asked, tmp_path, monkeypatch):
    campaign, errors = Campaign(TRIANGLE, tmp_path / "a.campaign", seed=0), []
    for number in range(60):
        points = campaign.ask() if asked else sample(TRIANGLE, 1, seed=number)
        campaign.tell(points, response(points))
        errors.append(campaign.history[-1].errors if asked else None)
    fits, fit_output = [], surrogate.fit_output

    def counted(*data, **options):
        fits.append(1)
        return fit_output(*data, **options)

    monkeypatch.setattr(surrogate, "fit_output", counted)
    history = Campaign.load(campaign.path).history
    assert len(fits) <= (1 if asked else 36)
    assert history[-1] == campaign.history[-1]
    if asked:
        np.testing.assert_array_equal([each.errors for each in history], errors)
        campaign.correct(0, {campaign.to_frame().columns[-1]: 0.123})
        assert Campaign.load(campaign.path).history[9].errors != errors[9]
