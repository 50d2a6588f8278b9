import json
import re
import subprocess
import sys

from tests.conftest import ROOT


def run(script, *arguments):
    command = [sys.executable, ROOT / "scripts" / script, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_demo_picks_new_rows_and_its_error_falls():
    output = run("learn_pareto_set.py")
    errors = [float(error) for error in re.findall(r"RMSE (\S+)", output)]
    assert len(errors) == 7
    assert errors[-1] < errors[0] / 2
    assert len(set(re.findall(r"picked row +(\d+)", output))) == 18


def test_the_memory_benchmark_reports_both_methods(tmp_path):
    flags = "--candidates 300 --observed 40 --dimensions 3 --select 4 --chunks 8 --repeats 1"
    run("benchmark_farthest_points.py", *flags.split(), "--output", tmp_path / "report.json")
    dense, chunked = json.loads((tmp_path / "report.json").read_text())["results"]
    assert (dense["chunk_size"], chunked["chunk_size"]) == (None, 8)
    assert dense["selection"] == chunked["selection"]
    assert 0 < chunked["rss_before_bytes"] <= chunked["peak_rss_bytes"]
