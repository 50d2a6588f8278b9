"""Dense least squares by blocked QR: rows stream through, and only a triangle is kept.

Triangles merge by another QR (Demmel et al.'s tall-skinny QR), so cross-validation factors each
row once. The last triangle's singular values give the rank, and if that is short, its SVD gives the
minimum-norm solution.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.memory import require_memory
from bsfnum.bezier.basis import design
from bsfnum.bezier.problem import EPSILON, Problem, Solution
from bsfnum.bezier.results import FitDiagnostics, MatrixDiagnostics

_BLOCK_VALUES = 1 << 16  # a block of this size stays in cache while it is factored
_FEW_ROWS = 100
_SAFE = 1e-250  # LAPACK rescales a matrix that is much smaller, and so its factor


class Rows(NamedTuple):
    """Stands for weighted rows whose squared error is `|matrix @ p - target|**2 + residual`."""

    matrix: Floats
    target: Floats
    residual: float
    weight: float
    size: int  # how many rows it stands for

    def squared_error(self, coefficients: Floats) -> float:
        errors = self.matrix @ coefficients - self.target
        return float(np.einsum("ij,ij->", errors, errors)) + self.residual


def _upper(factored: Floats) -> Floats:
    """Give the triangle of a tall QR factorisation, in a fifth of the time of `np.triu`."""
    columns = factored.shape[1]
    return np.asarray(lapack.dtpttr(columns, lapack.dtrttp(factored[:columns])[0])[0])


def merge(parts: Sequence[Rows]) -> Rows:
    """Stack rows, and reduce them to a triangle unless they are few."""
    matrices, targets, residuals, weights, sizes = zip(*parts, strict=True)
    height, columns, residual = sum(map(len, matrices)), matrices[0].shape[1], sum(residuals)
    matrix = np.concatenate(matrices, out=np.empty((height, columns), order="F"))
    target = np.concatenate(targets, out=np.empty((height, targets[0].shape[1]), order="F"))
    if height > max(columns, _FEW_ROWS):
        matrix, reflectors, _, _ = lapack.dgeqrf(matrix, lwork=64 * columns, overwrite_a=True)
        # LAPACK blocks its work if given the room, which pays only for many outputs.
        room = target.shape[1] if target.shape[1] < 8 else 64 * (target.shape[1] + 65)
        target, _, _ = lapack.dormqr("L", "T", matrix, reflectors, target, room, overwrite_c=True)
        residual += float(np.einsum("ij,ij->", target[columns:], target[columns:]))
        matrix, target = _upper(matrix), target[:columns].copy()
    return Rows(matrix, target, residual, sum(weights), sum(sizes))


def _least_squares(matrix: Floats, target: Floats, cutoff: float) -> tuple[Floats, Floats]:
    """Give the minimum-norm solution and the singular values. Only a short rank needs vectors."""
    rows, columns = matrix.shape
    if rows >= columns:
        factored, solution, failed = lapack.dgels(matrix, target)
        values = lapack.dgesdd(_upper(factored), compute_uv=False)[1]
        if not failed and values[-1] > cutoff * values[0] and np.abs(matrix).max() > _SAFE:
            return solution[:columns], values
    solution, _, _, values = scipy.linalg.lstsq(matrix, target, cond=cutoff, check_finite=False)
    return solution, values


def matrix_diagnostics(singular_values: Floats, shape: tuple[int, int]) -> MatrixDiagnostics:
    if not shape[1]:
        return MatrixDiagnostics(shape, 0, 1.0)
    cutoff = EPSILON * max(shape) * singular_values.max(initial=0)
    rank = int(np.count_nonzero(singular_values > cutoff))
    condition = singular_values[0] / singular_values[-1] if rank == shape[1] else math.inf
    return MatrixDiagnostics(shape, rank, float(condition))


class DenseSolver:
    """Solves one problem on any subset of its rows."""

    def __init__(self, problem: Problem, folds: int = 1) -> None:
        self.problem = problem
        controls, outputs = problem.pinned.shape
        self.step = max(4 * controls, _BLOCK_VALUES // (controls + outputs))
        penalty, smoothing = problem.penalty, problem.smoothing
        edges = 0 if smoothing is None else smoothing.shape[0]
        rows = len(problem.points) + edges + (controls if penalty.ridge else 0)
        kept = min(rows, controls) * (3 + folds.bit_length()) + min(rows, controls * folds)
        require_memory(
            (kept + 2 * min(rows, self.step)) * (controls + outputs),
            f"fitting {controls:,} control points",
            "the space is too large, so lower the degree",
        )
        self.nothing = Rows(np.empty((0, controls)), np.empty((0, outputs)), 0.0, 0.0, 0)
        self.penalty = self.nothing
        if penalty.ridge:
            ridge = np.eye(controls) * math.sqrt(penalty.ridge)
            self.penalty = Rows(ridge, np.zeros((controls, outputs)), 0.0, 0.0, controls)
        if smoothing is not None:
            for start in range(0, edges, self.step):
                block = smoothing[start : start + self.step].toarray()
                zeros = np.zeros((len(block), outputs))
                self.penalty = merge([self.penalty, Rows(block, zeros, 0.0, 0.0, len(block))])

    def design(self, rows: Ints) -> Floats:
        """Give the (rows, controls) basis values of some samples."""
        problem = self.problem
        return design(problem.space, problem.points.take(rows, axis=0), problem.cells[rows])

    def compress(self, rows: Ints) -> Rows:
        """Reduce some of the samples to a triangle."""
        problem, total = self.problem, self.nothing
        rows = rows[problem.weights[rows] > 0]
        for start in range(0, len(rows), self.step):
            part = rows[start : start + self.step]
            weights = problem.weights[part]
            roots = np.sqrt(weights)[:, None]
            matrix = self.design(part)
            matrix *= roots
            target = problem.values.take(part, axis=0) * roots
            block = Rows(matrix, target, 0.0, weights.sum(), len(part))
            total = (
                block if total is self.nothing and len(part) <= _FEW_ROWS else merge([total, block])
            )
        return total

    def solve(self, data: Rows, center: Floats | None = None) -> Solution:
        free, coefficients = self.problem.free, self.problem.pinned.copy()
        root = math.sqrt(data.weight)
        matrix, target = data.matrix / root, data.target / root
        if self.penalty.size:
            pull = self.problem.penalty_target(self.penalty.matrix, center)
            matrix, target = np.vstack([matrix, self.penalty.matrix]), np.vstack([target, pull])
        if len(free) < len(coefficients):
            matrix, target = matrix[:, free], target - matrix @ coefficients
        shape = data.size + self.penalty.size, len(free)
        singular_values = np.empty(0)
        if len(free):
            cutoff = EPSILON * max(shape)
            coefficients[free], singular_values = _least_squares(matrix, target, cutoff)
        alone = system = matrix_diagnostics(singular_values, shape)
        if self.penalty.size:
            values = scipy.linalg.svdvals(matrix[: len(data.matrix)], check_finite=False)
            alone = matrix_diagnostics(values, (data.size, len(free)))
        loss = data.squared_error(coefficients) / float(data.weight)
        return Solution(coefficients, loss, FitDiagnostics("dense", alone, system), center)

    def solve_all(self) -> Solution:
        return self.solve(self.compress(np.arange(len(self.problem.points))))

    def solve_without(
        self, folds: Sequence[Ints], centers: Sequence[Floats | None]
    ) -> Iterator[Solution]:
        """Solve once without each of the folds, which must partition the rows."""

        def remainders(inside: list[Rows], outside: Rows) -> Iterator[Rows]:
            if len(inside) == 1:
                yield outside
                return
            left, right = inside[: len(inside) // 2], inside[len(inside) // 2 :]
            yield from remainders(left, merge([outside, *right]))
            yield from remainders(right, merge([outside, *left]))

        return map(self.solve, remainders([*map(self.compress, folds)], self.nothing), centers)
