"""Every test that takes `device` runs on a real GPU, and in Numba's simulator."""

import math
import os
from fractions import Fraction

import numpy as np
import pytest
import torch

from bsfnum.active_learning import _device

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (SIMULATED or not torch.cuda.is_available()):
        pytest.skip("needs a CUDA device")


def simulate(kernel, total, *arguments, threads=2):
    from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray

    def view(value):
        if isinstance(value, tuple):
            return tuple(map(view, value))
        return FakeCUDAArray(value.detach().numpy()) if isinstance(value, torch.Tensor) else value

    kernel[-(-total // threads), threads](*view(arguments))


def fused(a, b, c):
    """The simulator's own multiply-add rounds twice."""
    if not math.isfinite(a * b + c):
        return a * b + c
    return np.float64(Fraction(a) * Fraction(b) + Fraction(c))


@pytest.fixture(params=["simulator" if SIMULATED else pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "gpu":
        return "cuda"
    from numba.cuda.simulator.kernelapi import FakeCUDAModule

    from bsfnum._kernels.cuda import farthest
    from bsfnum.active_learning import _cuda

    monkeypatch.setattr(FakeCUDAModule, "fma", staticmethod(fused))
    monkeypatch.setattr(_device, "on_gpu", lambda data: True)
    monkeypatch.setattr(_device, "launch", simulate)
    # Each simulated thread is a Python thread, so keep them few; small pools then overflow too.
    monkeypatch.setattr(farthest, "PICK_THREADS", 4)
    monkeypatch.setattr(_cuda, "LEADERS", 9)
    monkeypatch.setattr(_cuda, "_SORTED_SITES", 5)
    return "cpu"
