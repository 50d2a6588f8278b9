import json
import subprocess
import sys

import pandas as pd
import pytest

from bsfnum import (
    Campaign,
    Choice,
    Design,
    Limit,
    Maximize,
    Minimize,
    Mixture,
    Range,
    Target,
    Within,
)
from bsfnum.cli import main
from tests.campaign.problems import gloss


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a new folder, and give what it prints, or its error if it should fail."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        code = main(line.split())
        out, error = capsys.readouterr()
        assert bool(code) == fails, error
        return error if fails else json.loads(out) if "--json" in line else out

    return run


def test_help_imports_nothing_heavy():
    program = "import runpy, sys\ntry: runpy.run_module('bsfnum')\nfinally: print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", program, "--help"], text=True).split()
    assert "report" in words
    assert {"torch", "numpy", "pandas"}.isdisjoint(words)


def test_a_campaign_from_toml_to_report(run, tmp_path):
    run("init --example")
    run("init coat.toml")
    assert "never overwritten" in run("init --example", fails=True)
    for week in "a.csv", "b.csv":
        run(f"ask coat.campaign -n 12 -o {week} --grams 250")
        sheet = pd.read_csv(week)
        sheet = sheet.assign(gloss=gloss(sheet).round(2), viscosity=1500 - 20 * sheet.solvent)
        sheet.to_csv(week, index=False, sep=";", decimal=",")
        assert "Dry run" in run(f"tell coat.campaign {week} --dry-run")
        assert run(f"tell coat.campaign {week}") == "12 new\n"
    assert (sheet["low gloss"] <= sheet["predicted gloss"]).all()
    assert "never overwritten" in run("ask coat.campaign -o a.csv", fails=True)
    assert run("status coat.campaign --json")["counts"]["pending"] == 0
    campaign = Campaign.load("coat.campaign")
    [best] = run("best coat.campaign --json")
    assert best["gloss"] == pytest.approx(campaign.best().gloss.item())
    recipe = " ".join(f"{name}={best[name]}" for name in campaign.design.names)
    assert run(f"predict coat.campaign {recipe} --json") == [best]
    assert len(run("predict coat.campaign a.csv --json")) == 12

    sheet.assign(gloss=sheet.gloss + 0.5)[:1].to_csv("again.csv", index=False)
    assert "--changed correct" in run("tell coat.campaign again.csv", fails=True)
    assert run("tell coat.campaign again.csv --changed correct --json")["changed"] == [12]
    run("undo coat.campaign")
    run("export coat.campaign -o runs.xlsx")
    assert run("tell coat.campaign runs.xlsx") == "24 already recorded\n"
    rows = run("ask coat.campaign -n 2 --where catalyst=tin temp=150 --json")
    assert [(row["catalyst"], row["temp"]) for row in rows] == [("tin", 150)] * 2
    assert run("export coat.campaign --pending --json") == rows
    assert "gloss" in run("correct coat.campaign 0 gloss=50.125") + run(
        "exclude coat.campaign 1 dusty"
    )
    assert "catalyst" in run("effects coat.campaign")
    assert run("front coat.campaign --json")[0]["made"]
    assert run("fail coat.campaign 24") == "1 failed\n"
    (tmp_path / "mine.html").write_text("precious")
    assert "no earlier report" in run("report coat.campaign -o mine.html", fails=True)
    (tmp_path / "coat.html").write_text('<meta name="generator" content="bsfnum">')
    run("report coat.campaign")
    assert "dusty" in (tmp_path / "coat.html").read_text()


def test_init_again_shows_and_applies_changes_or_none_of_them(run, tmp_path):
    run("init --example")
    plan, _ = tmp_path / "coat.toml", run("init coat.toml")
    text = plan.read_text().replace("high = 65", "high = 60").replace("[500, 800]", "[400, 800]")
    plan.write_text(text.replace("gloss =", "glos ="))
    assert "'glos' names no output" in run("init coat.toml", fails=True)
    plan.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    shown = run("init coat.toml")
    assert "the limit resin + hardener <= 60 is new" in shown
    assert "is now viscosity from 400 to 800" in shown
    assert Campaign.load("coat.campaign").goals["viscosity"] == Within(400, 800)
    assert "nothing new" in run("init coat.toml")


def test_the_toml_covers_every_factor_limit_and_goal(run, tmp_path):
    (tmp_path / "all.toml").write_text("""
        outputs = ["y", "z", "w", "v", "other"]
        limits = [{ sum = ["a", "c"], low = 0.1 }]
        [[mixture]]
        parts = ["a", "b"]
        [[mixture]]
        parts = { c = [0, 5], d = [1, inf], e = [0, 10] }
        total = 10
        step = { c = 0.5 }
        max_parts = 2
        [ranges]
        dose = { low = 0.01, high = 1, log = true }
        time = { values = [1, 24] }
        [choices]
        lot = [1, 2]
        solvent = { x = { bp = 60 }, NA = { bp = 90 } }
        base = { file = "bases.csv" }
        [goals]
        y = { goal = "maximize", weight = 2 }
        z = { target = 7, weight = 1 }
        cost = { goal = "minimize", weight = 3 }
        w = { within = { high = 8 } }
        v = { within = [2, inf] }
        [computed]
        cost = { a = 1, lot = { 1 = 0.5, 2 = 0.7 } }
    """)
    (tmp_path / "bases.csv").write_text("name;pKa\nNA;9,5\n02;4\n")
    run("init all.toml")
    campaign = Campaign.load("all.campaign")
    assert campaign.design == Design(
        Mixture(["a", "b"]),
        Mixture([*"cde"], {"c": (0, 5), "d": (1, None)}, {"c": 0.5}, 10, 2),
        Range("dose", 0.01, 1, log=True),
        Range("time", values=[1, 24]),
        Choice("lot", [1, 2]),
        Choice("solvent", pd.DataFrame({"bp": [60, 90]}, ["x", "NA"])),
        Choice("base", pd.DataFrame({"pKa": [9.5, 4]}, ["NA", "02"])),
        limits=[Limit(["a", "c"], low=0.1)],
    )
    assert list(campaign.goals.values()) == [
        Maximize(2),
        Target(7, 1),
        Minimize(3),
        Within(high=8),
        Within(2),
    ]


def test_a_catalogue_and_its_history(run, tmp_path):
    (tmp_path / "rows.csv").write_text(
        "Stock list\na;b;lot;wax;y\n10,5;89,5;01;None;3\n50;50;02;NA;\n70;30;02;bee;\n"
    )
    plan = '[catalogue]\nfile = "rows.csv"\nmixture = ["a", "b"]\nchoices = ["lot"]\n'
    plan += 'drop = ["y"]\n[goals]\ny = "minimize"'
    (tmp_path / "c.toml").write_text(plan)
    (tmp_path / "bad.csv").write_text("a,b,lot,wax,y\n10.5,89.5,01,None,high\n")
    assert "'high'" in run("init c.toml --history bad.csv", fails=True)
    assert not (tmp_path / "c.campaign").exists()
    assert "1 new" in run("init c.toml --history rows.csv")
    assert {(row["lot"], row["wax"]) for row in run("ask c.campaign -n 2 --json")} == {
        ("02", "NA"),
        ("02", "bee"),
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "[ranges.t]\nlow = 1\nhigh = 2\nsetp = 1",
            "[ranges]: t: 'setp' is unknown; is it 'step'?",
        ),
        ("[ranges.t]\nlow = 1\nhigh = 2\nlimits = []", "belongs at the top"),
        ("[ranges.t]\nlow = 1,5", "line 2"),
        ("[ranges.t]\nlow = 1", "high of 't'"),
        ("[choices]\nc = ['a']\noutputs = ['y']", "belongs at the top"),
        ("[ranges]\nt = { values = [0,5, 1,5] }", "decimals take a point"),
        ("[range.t]", "is it 'ranges'?"),
        ("[mixture]\ntotal = 100", "needs 'parts'"),
        ("[choices]\nc = 'tin'", "must be a list"),
        ("[choices]\nc = ['a']\n[goals]\ny = 'max'", "maximize"),
        ("[choices]\nc = ['a']\n[goals]\ny = { within = 5 }", "[low, high]"),
        ("[catalogue]\nfile = 'gone.csv'", "gone.csv: No such file"),
        ("", "1 to 50 factors"),
    ],
)
def test_an_error_is_one_message(run, tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    [message] = run("init bad.toml", fails=True).splitlines()
    assert cause in message
