"""The CUDA path without a GPU: the simulator checks its logic, and PTX shows that it compiles."""

import importlib.util
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from numba import types

from bsfnum.active_learning import _device
from tests.conftest import ROOT

needs_extra = pytest.mark.skipif(
    importlib.util.find_spec("numba_cuda") is None, reason="numba-cuda is not installed"
)


@needs_extra
def test_the_rules_in_the_simulator():
    # Numba reads this variable once, on import, so the simulator needs a process of its own.
    command = [sys.executable, "-m", "pytest", "-q", "-k", "simulator", "tests/cuda/test_rules.py"]
    env = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " passed" in result.stdout


@needs_extra
@pytest.mark.parametrize("real", [types.float32, types.float64], ids=str)
def test_every_kernel_compiles_to_ptx(real, monkeypatch):
    from numba import cuda

    from bsfnum._kernels.cuda import disagreement, farthest

    card = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: card)
    floats, ints, count, number = types.float64[::1], types.int64[::1], types.int64, types.float64
    tables = types.Tuple([ints, floats, ints, ints, ints])
    source = types.Tuple([real[:, ::1], ints, floats, count, count, tables])
    observing = ints, ints, floats, ints, floats, count, number, floats
    for kernel, signature in [
        (farthest.observe_kernel(4), (real[:, ::1], *observing)),
        (farthest.observe_kernel(100), (real[:, :], *observing)),
        (farthest.pick, (types.float64[:, ::1], ints, floats, number, ints)),
        (disagreement.array_scores, (real[:, :, :], floats)),
        (disagreement.bezier_kernel(4, 5, 4, 30, *[real == types.float32] * 2), (source, floats)),
    ]:
        ptx, _ = cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))
        assert ".entry" in ptx


def test_importing_does_not_touch_cuda():
    program = (
        "import sys, torch, bsfnum.active_learning;"
        "print('numba.cuda' in sys.modules, torch.cuda.is_initialized())"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"False"] * 2


def test_a_cuda_input_without_the_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(ImportError, match="'cuda' extra"):
        _device.on_gpu(SimpleNamespace(is_cuda=True))


@needs_extra
def test_a_numpy_that_numba_cuda_cannot_use_is_named(monkeypatch):
    monkeypatch.delattr("numpy.row_stack", raising=False)
    monkeypatch.setattr(_device, "version", lambda name: "0.30.4")
    with pytest.raises(ImportError, match=r"numpy<2\.5"):
        _device.on_gpu(SimpleNamespace(is_cuda=True))
