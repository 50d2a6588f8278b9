import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import torch

from bsfnum import Campaign
from bsfnum.campaign import journal
from tests.campaign.problems import DOMAINS, PAINT, response
from tests.conftest import ROOT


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
    assert torch.equal(loaded.model.coefficients, unbroken.model.coefficients)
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


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(journal, "FORMAT_VERSION", 2)
        Campaign(PAINT, tmp_path / "file")
    with pytest.raises(RuntimeError, match="version 2; upgrade"):
        Campaign.load(tmp_path / "file")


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
