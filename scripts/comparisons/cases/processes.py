"""Whole processes: the command line, and first calls."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from .case import Case, blends, response

FIRST_CALL = """
import time
import numpy as np
from bsfnum import *
from bsfnum.active_learning import farthest_indices, query_by_committee
random = np.random.default_rng({seed})
space, rows = BezierSpace.simplex(2, degree=2), random.dirichlet([1, 1, 1], 1000)
committee = Ensemble(BezierModel(space, random.random(6)) for _ in range(3))
start = time.perf_counter()
{call}
print(time.perf_counter() - start)
"""
CALLS = {
    "fit": "fit(space, Samples(rows, rows[:, 0]))",
    "fit_smooth": "fit_smooth(Samples(rows[:20], rows[:20, 0]))",
    "query_by_committee": "query_by_committee(committee, rows, 5)",
    "farthest_indices": "farthest_indices(rows, rows[:20], 5)",
    "campaign": "c = Campaign(space); c.tell(c.ask(8), random.random(8)); c.ask(4)",
}


def python(*arguments, folder=None, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=os.environ | variables, check=True, capture_output=True
    ).stdout


def first_call(name, filled, seed):
    def call():
        program = FIRST_CALL.format(seed=seed, call=CALLS[name])
        with tempfile.TemporaryDirectory() as cache:
            return [float(python("-c", program, NUMBA_CACHE_DIR=cache)) for _ in range(1 + filled)][
                -1
            ]

    return call


def command(words, seed):
    """Work on the example coating, after one week's results."""
    folder = tempfile.TemporaryDirectory()
    points = blends(500, 3, seed)
    for name, table in ("weights", points), ("values", response(points, 2, seed)):
        np.savetxt(Path(folder.name, f"{name}.csv"), table, delimiter=",")

    def run(line):
        python("-m", "bsfnum", *line.split(), folder=folder.name)

    if "coat" in words:
        for line in "init --example", "init coat.toml", "ask coat.campaign -n 12 -o week.xlsx":
            run(line)
        python(Path(__file__).parents[2] / "fill_coating_sheet.py", "week.xlsx", folder=folder.name)
        run("tell coat.campaign week.xlsx" if "tell" not in words else "--help")

    def call():
        kept = {path: path.read_bytes() for path in Path(folder.name).iterdir()}
        run(words)
        for path in Path(folder.name).iterdir():
            path.write_bytes(kept[path]) if path in kept else path.unlink()

    return call


def cases():
    for name in CALLS:
        for filled, seconds in (False, 1.5), (True, 0.5):
            label = f"first small {name}, {'filled' if filled else 'empty'} compile cache"
            yield Case(label, seconds, partial(first_call, name, filled), times_itself=True)
    yield Case("python -c 'import torch'", 3, lambda _: partial(python, "-c", "import torch"))
    yield Case("bsfnum --help", 0.2, partial(command, "--help"))
    for words in (
        "ask coat.campaign -n 12 -o next.xlsx",
        "tell coat.campaign week.xlsx",
        "best coat.campaign",
        "report coat.campaign -o coat.html",
        "fit --params weights.csv --values values.csv --degree 3 --save model.bsf",
    ):
        yield Case(f"bsfnum {words.split()[0]}", 4, partial(command, words))
