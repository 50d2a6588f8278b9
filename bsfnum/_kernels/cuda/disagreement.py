"""Disagreement scores for the GPU, one thread a row. See the CPU module for the error bound."""

import functools
import math
from typing import Any

from numba import cuda, float32, float64, uint64

from bsfnum._kernels.disagreement import RESCALE, RESCALE_ROOT, SAFE_HIGH, SAFE_LOW

MAX_TILE = 32  # sums that a thread keeps in registers


def _scoring(spread_of: Any) -> Any:
    """Make the kernel that scores `spread_of(source, row, before, after)`, rescaled if need be."""

    @cuda.jit
    def score(source: Any, scores: Any) -> None:
        row = cuda.grid(1)
        if row >= len(scores):
            return
        before = after = root = 1.0
        while True:
            spread = spread_of(source, row, before, after)
            if root != 1.0 or SAFE_LOW < spread < SAFE_HIGH:
                break
            if abs(spread) <= SAFE_LOW:
                after, root = RESCALE, 1 / RESCALE_ROOT
            else:
                before, root = 1 / RESCALE, RESCALE_ROOT
        scores[row] = math.sqrt(math.sqrt(spread)) * root

    return score


@cuda.jit(device=True)
def _array_spread(predictions: Any, row: int, before: float, after: float) -> Any:
    members, _, outputs = predictions.shape
    spread = 0.0
    for output in range(outputs):
        first = float64(predictions[0, row, output]) * before
        total = squares = 0.0
        for member in range(members):
            gap = (float64(predictions[member, row, output]) * before - first) * after
            total += gap
            squares += gap * gap
        spread += members * squares - total * total
    return spread


array_scores = _scoring(_array_spread)


@functools.cache
def bezier_kernel(width: int, degree: int, terms: int, tile: int, single: bool, fused: bool) -> Any:
    """Compile the scores of a Bézier committee, whose predictions are never stored.

    They are the CPU kernel's own operations in its own order, `fused` if its are, so they have the
    same bits. The coefficients are flat: (controls, columns padded to whole tiles),
    members innermost.
    """
    table = width * degree + 1

    @cuda.jit(device=True)
    def spread_of(source: Any, row: int, before: float, after: float) -> Any:
        points, cells, coefficients, members, columns, tables = source
        exponents, scales, firsts, offsets, controls = tables
        powers, sums = cuda.local.array(table, float64), cuda.local.array(tile, float64)
        powers[0] = 1.0
        for axis in range(width):
            power, coordinate = 1.0, float64(points[row, axis])
            for exponent in range(1, degree + 1):
                power *= coordinate
                powers[axis * degree + exponent] = power
        cell, stride = cells[row], (columns + tile - 1) // tile * tile
        spread = first = total = squares = 0.0
        member = 0
        for column in range(0, columns, tile):
            for k in range(tile):
                sums[k] = 0.0
            function = firsts[cell]
            for slot in range(offsets[cell], offsets[cell + 1]):
                basis = scales[uint64(function)]
                for term in range(terms):
                    basis *= powers[uint64(exponents[uint64(function * terms + term)])]
                at = controls[uint64(slot)] * stride + column
                for k in range(tile):
                    if fused:
                        sums[k] = cuda.fma(basis, coefficients[uint64(at + k)], sums[k])
                    else:  # adding zero rounds the product, and cannot be fused again
                        sums[k] += cuda.fma(basis, coefficients[uint64(at + k)], 0.0)
                function += 1
            for k in range(tile):
                if column + k < columns:
                    value = (float64(float32(sums[k])) if single else sums[k]) * before
                    if member == 0:
                        first = value
                    gap = (value - first) * after
                    total += gap
                    squares += gap * gap
                    member += 1
                    if member == members:
                        spread += members * squares - total * total
                        total, squares, member = 0.0, 0.0, 0
        return spread

    return _scoring(spread_of)
