"""The only code that needs a real GPU: telling its tensors apart, and launching on them."""

import importlib.util
import warnings
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor

THREADS = 256


def on_gpu(data: Tensor) -> bool:
    """Tell whether `data` takes the CUDA path, which needs the `cuda` extra."""
    if data.is_cuda and importlib.util.find_spec("numba_cuda") is None:
        raise ImportError(
            "CUDA inputs need bsfnum's 'cuda' extra (the numba-cuda package): run "
            "pip install '.[cuda]' in the checkout, or move the inputs with .to('cpu')"
        )
    if data.is_cuda and not hasattr(np, "row_stack") and version("numba-cuda") < "0.31":
        raise ImportError(
            f"numba-cuda {version('numba-cuda')} cannot run with NumPy {np.__version__}: run "
            "pip install 'numpy<2.5', or move the inputs with .to('cpu')"
        )
    return data.is_cuda


def launch(kernel: Any, total: int, *arguments: Any, threads: int = THREADS) -> None:
    """Run `total` threads on torch's current stream. The last argument is a tensor."""
    from numba import cuda

    def view(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(view, value))
        return (
            cuda.as_cuda_array(value.detach(), sync=False) if isinstance(value, Tensor) else value
        )

    device = arguments[-1].device
    stream = torch.cuda.current_stream(device)
    with torch.cuda.device(device), cuda.gpus[device.index], warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*Grid size")  # small jobs are no mistake
        configured = kernel[-(-total // threads), threads, cuda.external_stream(stream.cuda_stream)]
        viewed = view(arguments)
        stream.synchronize()  # so that Ctrl-C never waits for more than one launch
        configured(*viewed)
