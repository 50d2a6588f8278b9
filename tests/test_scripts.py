import json
import re
import subprocess
import sys

import numpy as np

from tests.conftest import ROOT


def run(script, *arguments):
    command = [sys.executable, ROOT / "scripts" / script, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_pareto_example_s_error_falls_and_it_saves_a_picture(tmp_path):
    output = run("learn_pareto_set.py", "--picture", tmp_path / "picture.png")
    errors = [float(error) for error in re.findall(r"RMSE (\S+)", output)]
    assert len(errors) == 7
    assert errors[-1] < errors[0] / 10
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


def test_a_campaign_beats_both_rivals_on_a_sharp_peak():
    row = run("comparisons", "campaigns", "--seeds", 2, "--only", "sharp peak").splitlines()[2]
    assert max(map(float, row.split("|")[5:7])) < 0.7


def test_the_memory_benchmark_reports_both_methods(tmp_path):
    flags = "--candidates 300 --observed 40 --dimensions 3 --select 4 --chunks 8 --repeats 1"
    run("benchmark_farthest_points.py", *flags.split(), "--output", tmp_path / "report.json")
    dense, chunked = json.loads((tmp_path / "report.json").read_text())["results"]
    assert (dense["chunk_size"], chunked["chunk_size"]) == (None, 8)
    assert dense["selection"] == chunked["selection"]
    assert 0 < chunked["rss_before_bytes"] <= chunked["peak_rss_bytes"]


def test_the_guide_s_stored_metrics_are_current(tmp_path):
    run("generate_guide_figures.py", "--output", tmp_path)
    stored = ROOT / "docs" / "figures"
    elsewhere = {"formulation.png", "front.png", "labelling.png", "report.png", "speed.png"}
    drawn = {path.name for path in tmp_path.iterdir()}
    assert drawn == {path.name for path in stored.iterdir()} - elsewhere
    new, old = (json.loads((folder / "metrics.json").read_text()) for folder in (tmp_path, stored))
    for name, value in old.items():
        np.testing.assert_allclose(new[name], value)


def test_the_speed_comparison_lists_the_worst_ratio_first(tmp_path):
    flags = (
        "speed",
        "agreeing members",
        "one row repeated",
        "--seconds",
        0,
        "--plot",
        tmp_path / "a.png",
    )
    rows = [line.split("|") for line in run("comparisons", *flags).splitlines()[4:]]
    ratios = [float(row[5].strip(" x")) for row in rows]
    assert len(ratios) == 2
    assert ratios == sorted(ratios)


def test_the_labelling_benchmark_finds_that_auto_saves_labels():
    flags = "labels --pools digits --budgets 40 --seeds 2 --jobs 1 --strategies auto --alone"
    assert float(run("comparisons", "labelling", *flags.split()).split("|")[-2]) > 1.5


def test_the_calibration_finds_that_intervals_hold_on_a_smooth_response():
    rows = run("comparisons", "calibration", "--seeds", 1, "--only", "Branin").splitlines()
    name, _, covered = (cell.strip(" %") for cell in rows[2].split("|")[1:4])
    assert name == "Branin"
    assert float(covered) > 85


def test_the_ablation_finds_that_a_margin_keeps_yields_from_a_logarithm(shared):
    folders = "--data", shared / "data", "--baybe", shared / "cases" / "baybe.json"
    row = run("comparisons", "ablation", *folders, "--only", "margin that they").splitlines()[2]
    assert float(re.search(r"yields (\S+)", row)[1]) > 1
