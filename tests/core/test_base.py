import copy
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from bsfnum import Ensemble
from bsfnum.core.base import BaseBayesianEnsemble
from bsfnum.methods import MCDropout
from tests.conftest import ROOT
from tests.networks import mlp, rows


class Shaken(BaseBayesianEnsemble):
    """A user's own method, whose state is a list of copies of the base model."""

    def __init__(self, model, size=3):
        super().__init__(model, size=size)
        self.size, self.extra = size, (1, "note", None)

    def fit(self, train_loader, val_loader=None, **kwargs):
        self.ensemble = [copy.deepcopy(self.model).eval() for _ in range(self.size)]
        for number, member in enumerate(self.ensemble):
            next(member.parameters()).data += number
            member.temperature = number / 2
        self.is_fitted = True
        return {}

    def predict(self, X, n_samples=100):
        return torch.std_mean(torch.stack([member(X) for member in self.ensemble]), dim=0)[::-1]

    def sample_models(self, n_models=10):
        return self.ensemble[:n_models]

    def _get_ensemble_state(self):
        return {"members": self.ensemble, "extra": self.extra}

    def _set_ensemble_state(self, state):
        self.ensemble[:], self.extra = state["members"], state["extra"]
        if len(self.ensemble) != self.size:
            raise KeyError("size")


def trained(model, **options):
    method = Shaken(model, **options)
    method.fit(None)
    return method


@pytest.fixture
def path(tmp_path):
    trained(mlp(0)).save(str(tmp_path / "method.pt"))
    return tmp_path / "method.pt"


def test_the_class_is_abstract():
    with pytest.raises(TypeError, match="abstract"):
        BaseBayesianEnsemble(mlp())


def test_a_user_s_subclass_round_trips(path):
    original, loaded = trained(mlp(0)), Shaken(mlp(1))
    loaded.last_loss = loaded.model(rows(1)).sum()
    loaded.load(path)
    assert [member.temperature for member in loaded.ensemble] == [0, 0.5, 1]
    assert (loaded.is_fitted, loaded.extra) == (True, (1, "note", None))
    torch.testing.assert_close(loaded.predict(rows(4)), original.predict(rows(4)), rtol=0, atol=0)
    torch.testing.assert_close(loaded.model.state_dict(), original.model.state_dict())
    torch.testing.assert_close(
        Ensemble.from_posterior(loaded, 3)(rows(4)), loaded.predict(rows(4))[0]
    )


def test_a_version_1_checkpoint_keeps_its_meaning():
    model = nn.Linear(1, 1, bias=False)  # it was saved with the weight 2
    method = Shaken(model)
    method.load(ROOT / "tests" / "files" / "version-1.pt")
    assert [member.weight.item() for member in method.ensemble] == [2, 3, 4]


@pytest.mark.parametrize(
    "extra",
    [np.ones(2), np.float64(1), Path("a"), len, nn.ReLU(), torch.__version__, {Path("a"): 1}],
)
def test_a_state_that_could_not_be_loaded_is_refused_before_writing(path, extra):
    before, method = path.read_bytes(), trained(mlp(1))
    method.extra = [extra]
    with pytest.raises(TypeError, match="could not be loaded"):
        method.save(path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (trained(mlp(1, outputs=2)), "another architecture"),
        (trained(nn.Sequential(mlp(1)[0], nn.ReLU(), *mlp(1)[2:])), "has 1: ReLU"),
        (trained(mlp(1), size=2), "lacks 'size'"),
        (MCDropout(mlp(1)), "saved by Shaken"),
    ],
)
def test_a_mismatched_file_changes_nothing(path, method, message):
    members, weights = list(method.ensemble), copy.deepcopy(method.model.state_dict())
    with pytest.raises(RuntimeError, match=message):
        method.load(path)
    assert method.ensemble == members
    torch.testing.assert_close(method.model.state_dict(), weights, rtol=0, atol=0)


def test_missing_foreign_and_damaged_files(path):
    data, method = path.read_bytes(), Shaken(mlp(1))
    at = data.index(mlp(0)[0].weight.detach().numpy().tobytes())
    with pytest.raises(FileNotFoundError):
        method.load(path.with_name("absent.pt"))
    for damaged in b"", data[:-40], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]:
        path.write_bytes(damaged)
        with pytest.raises(RuntimeError, match="damaged"):
            method.load(path)
    for foreign in mlp(), mlp().state_dict(), torch.ones(2):
        torch.save(foreign, path)
        with pytest.raises(RuntimeError, match="not a checkpoint"):
            method.load(path)
    assert not method.is_fitted
