import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bsfnum.cli import main
from tests.fronts.test_point_cloud import sphere


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def call(line, status=0):
        assert main(line.split()) == status
        out, error = capsys.readouterr()
        return json.loads(out) if out else error

    return call


def test_pytorch_bsf_s_commands(run):
    t = np.random.default_rng(0).dirichlet([1, 1, 1], 40)
    for name, table in ("t", t), ("y", t**2):
        np.savetxt(f"{name}.csv", table, delimiter=",")
    data = "--params t.csv --values y.csv"
    assert run(f"select-degree {data} --degree 1 --degrees 1 2 3")["best_degree"] == 2
    assert len(run(f"cross-validate {data} --degree 1 --folds 4")["folds"]) == 4
    assert run(f"fit {data} --degree 9 --save m.bsf", 1)["status"] == "rank_deficient"
    assert run(f"fit {data} --degree 2 --save m.bsf")["metrics"]["data_mse"] < 1e-25
    assert "is an input" in run("predict --model m.bsf --params t.csv --save t.csv", 1)
    run("predict --model m.bsf --params t.csv --save p.csv")
    np.testing.assert_allclose(np.loadtxt("p.csv", delimiter=","), t**2, atol=1e-12)
    Path("sites.py").write_text(
        "import torch\nf = lambda x: ((x[:, None] - torch.eye(3))**2).sum(2)"
    )
    run("minimize --init m.bsf --objective sites:f --save m.bsf")
    run("predict --model m.bsf --params t.csv --save p.csv")
    np.testing.assert_allclose(np.loadtxt("p.csv", delimiter=","), t, atol=1e-4)


def test_a_front_is_fitted_drawn_and_queried(run):
    frame = pd.DataFrame(sphere(80, 2) * [100, -1], columns=["cost", "gain"]).assign(note="x")
    frame.to_csv("f.csv", sep=";", decimal=",", index=False)
    assert "'note'" in run("fit-front --values f.csv --save m.bsf", 1)
    found = run(
        "fit-front --values f.csv --columns cost gain --maximize gain --save m.bsf --plot f.png"
    )
    assert (found["status"], found["maximized"]) == ("converged", ["gain"])
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")
    found = run("optimum --model m.bsf --maximize gain --limit cost=:60 cost=10:")
    np.testing.assert_allclose(found["values"], [60, -0.8], atol=2e-3)
    np.savetxt("f.pf", sphere(80, 2))
    run("fit-front --values f.pf --degree 4 --save m.bsf")
    np.testing.assert_allclose(run("optimum --model m.bsf --wish 2 2")["values"], 0.707, atol=0.04)


def test_names_in_files_are_matched_and_a_numbered_header_is_not_a_point(run):
    t = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1, 1], 9), columns=[*"abc"])
    for name, table in (
        ("t", t),
        ("y", t[["a"]]),
        ("turned", t[[*"cba"]]),
        ("f", pd.DataFrame(sphere(9))),
    ):
        table.to_csv(f"{name}.csv", index=False)
    run("fit --params t.csv --values y.csv --degree 1 --save m.bsf")
    run("predict --model m.bsf --params turned.csv --save p.csv")
    np.testing.assert_allclose(np.loadtxt("p.csv"), t["a"])
    assert "--header 1" in run("fit-front --values f.csv --save m.bsf", 1)
