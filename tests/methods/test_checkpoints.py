"""Stored checkpoints of every format version predict as they did when they were written."""

import json

import pytest
import torch

from bsfnum import methods
from tests.conftest import ROOT
from tests.methods.problems import network

FILES = sorted((ROOT / "tests" / "files").glob("version-*-methods/*.pt"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_checkpoint_predicts_as_it_did(path, tmp_path):
    name, task, *_ = path.stem.split("-")
    expected = json.loads((path.parent / "predictions.json").read_text())[path.stem]
    x = torch.linspace(-1, 1, 3)[:, None]
    for file in path, tmp_path / "again.pt":
        model = network(1 if task == "regression" else 3, seed=5, width=4)
        method = getattr(methods, name)(model).load(file)
        found = [*method.predict(x), method.sample_models(2, seed=1)[1](x)]
        torch.testing.assert_close(found, [*map(torch.tensor, expected)], rtol=1e-4, atol=1e-5)
        method.save(tmp_path / "again.pt")
