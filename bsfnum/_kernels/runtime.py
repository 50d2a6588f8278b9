"""How kernels are compiled and run."""

import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from bsfnum._support.arrays import Floats, Ints

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# Arithmetic operations in one kernel call. Ctrl-C waits for the running call, so it must be short.
SLICE_WORK = 50_000_000
_SHARED_WORK = 3_000_000  # the least that is worth handing to another thread
SLICE_ROWS = 1 << 16
_FLOAT, _INTEGER = np.dtype(np.float64), np.dtype(np.int64)

# Kernels never allocate, so reference counting (`_nrt`) would only slow their inner calls.
# `parallel` is not fork-safe and `fastmath` would void the error bounds: both stay off.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Numba's cache watches a kernel's own file, and not those of the functions that it calls. So the
# name under which a kernel is stored carries a checksum of them all.
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


def kernel(function: Function) -> Function:
    """Compile an entry point that releases the GIL, cached on disk where a folder is writable."""
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Let kernels call `function`."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Let kernels call `function` in a hot loop."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def _laid_out(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    return (
        array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")
    )


def doubles(array: NDArray[Any]) -> Floats:
    """Give `array` the one layout that kernels are compiled for, copying only if it must."""
    return _laid_out(array, _FLOAT)


def integers(array: NDArray[Any]) -> Ints:
    """Do as `doubles` does, for cell IDs."""
    return _laid_out(array, _INTEGER)


def in_slices(
    work: Callable[[slice], Result], rows: int, row_cost: int, threads: int, most: int = SLICE_ROWS
) -> list[Result]:
    """Call `work` on short slices that cover `rows` rows of at most `row_cost` operations each."""
    if 0 < rows <= most and rows * row_cost <= _SHARED_WORK:
        return [work(slice(0, rows))]
    step = min(most, max(1, SLICE_WORK // max(1, row_cost)))
    if threads > 1:  # finer slices let the threads finish together
        step = min(step, max(-(-rows // (16 * threads)), _SHARED_WORK // max(1, row_cost), 1))
    slices = [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
    if threads == 1 or len(slices) < 2:
        return [work(part) for part in slices]
    waiting, results = iter(slices), {}

    def drain() -> None:
        for part in waiting:
            results[part.start] = work(part)

    # The pool lives for one call: a lasting one would have no threads in a forked child.
    with ThreadPoolExecutor(threads - 1) as pool:
        try:
            helpers = [pool.submit(drain) for _ in range(min(threads, len(slices)) - 1)]
            drain()
        finally:
            list(waiting)  # after an error or Ctrl-C, the helpers stop at their present slice
    for helper in helpers:
        helper.result()
    return [results[part.start] for part in slices]
