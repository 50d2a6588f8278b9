"""Quirks of torch's devices and settings, shown on the CPU."""

import subprocess
import sys

import pytest
import torch
from torch.overrides import TorchFunctionMode

from bsfnum import Ensemble
from bsfnum.active_learning import query_pool
from bsfnum.active_learning.strategies import STRATEGIES
from tests.conftest import ROOT
from tests.networks import mlp, rows
from tests.search.problems import run


class LikeApple(TorchFunctionMode):
    """From Apple's GPUs, a move that also converts to float64 raises, or gives zeros."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.Tensor.to and args[0].dtype == torch.float32:
            given = [*map(str, [*args[1:], *(kwargs or {}).values()])]
            assert not {"cpu", "torch.float64"} <= {*given}
        return func(*args, **kwargs or {})


def test_outputs_are_moved_before_they_become_float64():
    ensemble, options = (
        Ensemble([mlp(seed) for seed in range(5)]),
        {"task": "classification", "seed": 0},
    )
    with LikeApple():
        with pytest.raises(AssertionError):
            rows(1).to("cpu", torch.float64)
        for strategy in STRATEGIES:
            assert len(query_pool(ensemble, rows(30), 3, strategy, **options)) == 3
        assert run("svgd")[1].num_members == 3


@pytest.mark.skipif(
    not hasattr(torch.backends.cudnn, "conv"), reason="this torch has one precision"
)
def test_recurrent_networks_run_when_cudnn_s_precisions_are_mixed():
    program = """
import torch
from bsfnum import Ensemble
from bsfnum.methods import LaplaceApproximation
from tests.networks import Around, rows
torch.backends.cudnn.conv.fp32_precision = "ieee"
model = Around(torch.nn.LSTM(8, 8, batch_first=True), lambda m, h: m(h)[0])
method = LaplaceApproximation(model, subset_of_weights="all")
method.fit(rows(20), rows(20)[:, :2], epochs=1)
print(*method.predict(rows(3))[1].shape, *Ensemble([model] * 2).members(rows(3)).shape)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT) == b"3 2 2 3 2\n"
