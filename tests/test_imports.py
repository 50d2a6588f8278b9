"""The core works on plain arrays, and loads no torch. Each check needs a fresh interpreter."""

import importlib
import json
import subprocess
import sys

import pytest

from bsfnum import BezierSpace, Design
from tests.conftest import ROOT

WITHOUT_TORCH = [
    "bsfnum",
    "bsfnum.campaign",
    "bsfnum.campaign.acquisition.asking",
    "bsfnum.campaign.analysis.answers",
    "bsfnum.campaign.analysis.status",
    "bsfnum.campaign.analysis.stopping",
    "bsfnum.campaign.intake.telling",
    "bsfnum.campaign.model.doubts",
    "bsfnum.campaign.record.migration",
    "bsfnum.campaign.state",
    "bsfnum.design",
    "bsfnum.gp",
    "bsfnum.tables",
]

USE_DESIGNS = """
import json
import numpy as np
from bsfnum import Choice, Design, Limit, Mixture, Range

paint = Mixture(["a", "b", "c"], {"a": (20, 60)}, step=5, total=100)
others = Range("temp", 20, 80), Choice("salt", ["K", "Na"])
table = {"a": [30, 40], "b": [70, 60], "salt": ["K", "Na"]}
for design in [
    Design(paint, *others, limits=[Limit(["a", "temp"], high=100)]),
    Design.of(paint),
    Design.from_table(table, mixture=["a", "b"]),
]:
    settings, _ = design.draw(8, np.random.default_rng(0))
    design.features(settings), design.keys(settings), design.layout, design.extent
    design.holding({"a": 30}).draw(2, np.random.default_rng(0))
    assert Design.from_description(json.loads(json.dumps(design.description()))) == design
"""


def run(program):
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_core_loads_neither_torch_nor_the_campaign():
    run(f"""
import importlib, sys
for module in {WITHOUT_TORCH}:
    importlib.import_module(module)
    for heavy in "torch", "bsfnum.campaign.campaign":
        assert heavy not in sys.modules, f"{{module}} loads {{heavy}}"
""")


def test_designs_are_built_and_used_without_torch():
    run(USE_DESIGNS + "import sys; assert 'torch' not in sys.modules")


def test_a_stored_design_of_cells_loads_when_nothing_has_imported_its_kind():
    stored = json.dumps(Design.of(BezierSpace.glued([[0, 1], [1, 2]], 2)).description())
    run(f"""
import json
from bsfnum.design import Design
assert Design.from_description(json.loads({stored!r})).names == ("cell", "t0", "t1")
""")


@pytest.mark.parametrize("name", ["bsfnum", "bsfnum.campaign"])
def test_every_name_that_is_imported_on_first_use_is_found(name):
    package = importlib.import_module(name)
    for each in package.__all__:
        assert getattr(package, each).__name__ == each
        assert each in dir(package)
    with pytest.raises(AttributeError, match=f"'{name}' has no attribute 'absent'"):
        _ = package.absent
