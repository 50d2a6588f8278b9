import io
import json
import os
import pickle
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch

from bsfnum import BezierSpace, Ensemble, Points, SimplicialMesh, hermite_interpolant
from bsfnum._files.storage import write_archive
from bsfnum.geometry import to_cartesian
from bsfnum.io import export_control_points, load_model, save_model
from bsfnum.sampling import grid
from tests.conftest import ROOT
from tests.inputs import MIXED_CELLS, random_committee, random_model

FILES = ROOT / "tests" / "files"
MODEL = random_model(BezierSpace.simplex(2, degree=2))


@pytest.fixture
def path(tmp_path):
    save_model(tmp_path / "model.bsf", MODEL)
    return tmp_path / "model.bsf"


@pytest.mark.parametrize(
    "space",
    [
        BezierSpace.simplex(0, degree=2),
        BezierSpace.simploid((2, 1), degree=(2, 3)),
        BezierSpace.glued(MIXED_CELLS, degree=2),
        BezierSpace.glued([[["007", "é"], ["=1+1", 'a "b"\n']]], degree=(1, 2)),
        BezierSpace.glued([[-3, 10**30]], degree=2),
    ],
)
def test_round_trip(space, path):
    mixed = Ensemble([random_model(space).float(), random_model(space, seed=1)])
    for model in random_model(space), random_committee(space, members=1), mixed:
        save_model(str(path), model)
        loaded = load_model(path)
        assert (type(loaded), loaded.space) == (type(model), space)
        torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    for cell in range(space.n_cells if space.mesh else 0):
        assert loaded.space.vertices(cell) == space.vertices(cell)
    assert os.listdir(path.parent) == [path.name]


def test_a_version_1_file_keeps_its_meaning():
    # Its members are x and x², where x is the position when each vertex sits at its own label.
    committee = load_model(FILES / "version-1.bsf")
    points = grid(committee.space, 5)
    x = to_cartesian(committee.space, range(12), points)
    torch.testing.assert_close(committee.members(points), torch.stack([x, x**2]))
    assert committee.space.cell_id([1, 2]) == 7


def test_a_version_2_file_keeps_its_regions():
    # Both members are t0 + 2 t1 + 4 t2. The first holds where t0 <= 0.5 and t2 >= 0.25.
    bounded, whole = load_model(FILES / "version-2.bsf").models
    assert bounded([[0.25, 0.25, 0.5]]).item() == whole([[0.25, 0.25, 0.5]]).item() == 2.75
    rows = [[0.5, 0.25, 0.25], [0.6, 0, 0.4], [0.4, 0.4, 0.2]]
    assert bounded.region.contains(rows).tolist() == [True, False, False]
    assert whole.region is None


def test_only_a_model_with_a_region_needs_version_2(path):
    def version():
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read("bsfnum.json"))["version"]

    assert version() == 1
    save_model(path, load_model(FILES / "version-2.bsf").models[0])
    assert version() == 2


@pytest.mark.parametrize(
    ("name", "row", "expected"),
    [
        ("simplex", [0.5, 0.125, 0.375], [27.125, 36.125]),
        ("simploid", [0.5, 0.125, 0.375, 0.25, 0.75], [600.5, 642.5]),
    ],
)
def test_pytorch_bsf_files_predict_as_they_did_there(name, row, expected):
    assert load_model(FILES / f"pytorch-bsf-{name}.bsf")([row]).tolist() == [expected]


def test_every_truncation_and_flipped_byte_is_refused_or_harmless(path):
    data = path.read_bytes()
    for at in range(len(data)):
        path.write_bytes(data[:at])
        with pytest.raises(RuntimeError, match="damaged"):
            load_model(path)
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x21]) + data[at + 1 :])
        try:
            loaded = load_model(path)
        except RuntimeError:
            continue
        assert torch.equal(loaded.coefficients, MODEL.coefficients)


def test_foreign_and_missing_files(path):
    for write in torch.save, lambda data, to: to.write_bytes(pickle.dumps(data)):
        write(MODEL, path)
        with pytest.raises(RuntimeError, match="not a model"):
            load_model(path)
    with pytest.raises(FileNotFoundError):
        load_model(path.with_name("absent.bsf"))
    with pytest.raises(FileNotFoundError, match="folder"):
        save_model(path.parent / "absent" / "model.bsf", MODEL)


@pytest.mark.parametrize(
    ("change", "coefficients", "message"),
    [
        ({"version": 3}, np.ones(6), "format version 3; upgrade"),
        ({"version": 2}, np.ones(6), "regions"),
        ({"version": 2, "regions": []}, np.ones(6), "one for each member"),
        (
            {"version": 2, "regions": [{"dimensions": [1], "matrix": [[1, 0]], "ends": [1]}]},
            np.ones(6),
            "region lies in one cell of dimensions",
        ),
        ({"degree": 3}, np.ones(6), "10 control points"),
        ({"degree": 10**6}, np.ones(6), "too large"),
        ({"members": 10**12}, np.ones(6), "lacks 'coefficients/1.npy'"),
        ({"kind": "campaign"}, np.ones(6), "campaign"),
        ({}, np.full(6, np.nan), "NaN"),
        ({}, np.ones(6, object), "allow_pickle"),
    ],
)
def test_mismatched_contents(path, change, coefficients, message):
    with zipfile.ZipFile(path) as archive:
        header = json.loads(archive.read("bsfnum.json")) | change
    np.save(buffer := io.BytesIO(), coefficients)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("bsfnum.json", json.dumps(header))
        archive.writestr("coefficients/0.npy", buffer.getvalue())
    with pytest.raises(RuntimeError, match=message):
        load_model(path)


def test_a_refused_or_interrupted_save_leaves_the_old_file(path, monkeypatch):
    before, broken = path.read_bytes(), random_model(MODEL.space)
    broken.coefficients.data[3] = torch.nan
    with pytest.raises(ValueError, match="row 3 holds NaN"):
        save_model(path, broken)
    with pytest.raises(TypeError, match=r"save_model\(path, model\)"):
        save_model(MODEL, path)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_model(path, MODEL)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_a_killed_save_leaves_the_old_file(path):
    before = path.read_bytes()
    program = (
        "import os, signal, sys, numpy; from bsfnum.io import load_model, save_model;"
        "numpy.save = lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL);"
        "save_model(sys.argv[1], load_model(sys.argv[1]))"
    )
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before


def test_saving_through_a_link_keeps_the_link_and_the_permissions(path):
    link = path.with_name("latest.bsf")
    link.symlink_to(path)
    path.chmod(0o640)
    save_model(link, random_model(MODEL.space, outputs=3))
    assert link.is_symlink()
    assert (load_model(path).n_outputs, path.stat().st_mode & 0o777) == (3, 0o640)


@pytest.mark.parametrize("name", ["glued", "hermite"])
def test_pytorch_bsf_files_of_several_cells_keep_their_cell_ids(name, path):
    rows, cells, expected = json.loads((FILES / "pytorch-bsf-predictions.json").read_text())[name]
    save_model(path, load_model(FILES / f"pytorch-bsf-{name}.bsf"))
    np.testing.assert_allclose(load_model(path)(Points(rows, cells)).detach(), expected, 1e-6)


def test_a_pytorch_bsf_interpolant_is_ours():
    corners = [[9, 9], [0, 0], [1, 0], [0, 1], [1, 1], [2, 0]]
    mesh = SimplicialMesh(corners, [[5, 4, 2], [3, 1, 2], [2, 4, 3]])
    ours = hermite_interpolant(mesh, [0, 0, 1, 2, 5, 3])
    for model in ours, load_model(FILES / "pytorch-bsf-hermite.bsf"):
        found = model(mesh.locate([[0.2, 0.3], [1.2, 0.5]])).detach()
        np.testing.assert_allclose(found, [[0.8011428855008313], [3.3748572531512813]])


def test_pytorch_bsf_cells_may_differ_in_degree_and_form_a_loop(path):
    lines = [([1], [0, 1]), ([2], [1, 2, 0])]
    cells = [{"dimensions": [1], "degree": degree, "controls": rows} for degree, rows in lines]
    header = {"schema_version": 1, "space": {"cells": cells}}
    write_archive(path, {"model.json": header, "coefficients.npy": np.array([[0.0], [4], [10]])})
    assert load_model(path)(Points([[0.5, 0.5]] * 2, [0, 1])).tolist() == [[2], [6]]


def test_control_points_are_exported_exactly(path):
    export_control_points(path, MODEL)
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    assert np.array_equal(table, np.column_stack([range(len(table)), MODEL.coefficients.detach()]))
