"""Sparse least squares for glued spaces, by LSMR (Fong and Saunders 2011).

Each cell's samples are first reduced by QR to at most one row for each of its basis functions, so
an iteration costs the same however many samples there are.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, lsmr, splu

from bsfnum._kernels import bernstein
from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.memory import require_memory
from bsfnum.bezier import identifiability
from bsfnum.bezier.identifiability import Verdict
from bsfnum.bezier.problem import EPSILON, Problem, Solution
from bsfnum.bezier.results import FitDiagnostics, MatrixDiagnostics

_REDUCTION = 1e-9  # of the gradient, in one pass
_ACCURACY = 1e-7  # a pass that changes the solution by less than this, relatively, is the last
_PASSES = 6
# The preconditioner's blocks overlap, so rounding gives it spurious, tiny singular values. Damping
# stops a pass from following them, and the next pass removes the bias.
_DAMPING = 1e-6
# Unpreconditioned LSMR gets this many iterations before a factorisation takes over. Its damping is
# the least that keeps rounding, which grows as its inverse square, out of the null space.
_PATIENCE, _DIRECT_DAMPING, _DIRECT_PASSES = 300, 1e-5, 40
_MOST_SOLID_CONTROLS = 20_000  # on cells of three or more dimensions, whose factors fill in


def _scatter(matrices: Floats, controls: Ints, n_controls: int) -> csr_array:
    """Stack (cells, rows, functions) matrices, whose columns are (cells, functions) `controls`."""
    columns = np.broadcast_to(controls[:, None], matrices.shape).flatten()
    starts = np.arange(0, matrices.size + 1, matrices.shape[2])
    return csr_array((matrices.flatten(), columns, starts), (len(starts) - 1, n_controls))


def _norm(matrix: csr_array) -> float:
    """Bound the largest singular value from above."""
    return math.sqrt(abs(matrix).sum(axis=0).max()) * math.sqrt(abs(matrix).sum(axis=1).max())


def _refine(
    matrix: csr_array, mixer: csr_array, target: Floats, max_iter: int
) -> tuple[Floats, int, bool]:
    """Run LSMR on the true residual, pass after pass, until a pass has nothing left to correct.

    LSMR's own stopping tests rest on recurrences that drift, so they only end a pass.
    """
    spread, transposed = mixer.T, matrix.T
    operator = LinearOperator(
        (matrix.shape[0], mixer.shape[0]),
        matvec=lambda y: matrix @ (spread @ y),
        rmatvec=lambda r: mixer @ (transposed @ r),
        dtype=np.float64,
    )
    solution, used = np.zeros(matrix.shape[1]), 0
    for _ in range(_PASSES):
        residual = target - matrix @ solution
        gradient = np.linalg.norm(operator.rmatvec(residual))
        if not gradient:
            return solution, used, True
        tolerance = _REDUCTION * gradient / np.linalg.norm(residual) / 10
        y, _, count, *_ = lsmr(
            operator, residual, _DAMPING, tolerance, tolerance, 0, max_iter - used
        )
        step, used = spread @ y, used + count
        solution += step
        if used >= max_iter:
            break
        # Targets have magnitude one, so a solution near zero is judged against a rounding of that.
        if np.abs(step).max() <= _ACCURACY * np.abs(solution).max() + EPSILON:
            return solution, used, True
    return solution, used, False


def _damped_solver(matrix: csr_array) -> Callable[[Floats], tuple[Floats, int, bool]]:
    """Solve by iterated Tikhonov damping, which tends to the minimum norm as LSMR does.

    One sparse factorisation of Björck's augmented system serves every pass.
    """
    (rows, columns), damping = matrix.shape, _DIRECT_DAMPING * _norm(matrix)
    above, below = (damping * scipy.sparse.eye_array(size) for size in matrix.shape)
    system = scipy.sparse.block_array([[above, matrix], [matrix.T, -below]], format="csc")
    # It is quasi-definite, so any symmetric order of pivots will do.
    factors = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def solve(target: Floats) -> tuple[Floats, int, bool]:
        solution, side = np.zeros(columns), np.zeros(rows + columns)
        for count in range(1, _DIRECT_PASSES + 1):
            side[:rows] = target - matrix @ solution
            both = factors.solve(side)
            step = (both + factors.solve(side - system @ both))[rows:]
            solution += step
            if np.abs(step).max() <= _ACCURACY * np.abs(solution).max() + EPSILON:
                return solution, count, True
        return solution, _DIRECT_PASSES, False

    return solve


class SparseSolver:
    """Solves one problem on any subset of its rows."""

    def __init__(self, problem: Problem, max_iter: int) -> None:
        self.problem, self.max_iter = problem, max_iter
        space, tables = problem.space, problem.space.tables
        require_memory(
            12 * len(space.main_cells) * tables.largest**2
            + 4 * len(problem.cells) * tables.largest,
            f"fitting {space.n_controls:,} control points",
            "the space is too large, so lower the degree",
        )
        rows = [csr_array((0, space.n_controls))]
        if problem.penalty.ridge:
            rows.append(scipy.sparse.eye_array(space.n_controls) * math.sqrt(problem.penalty.ridge))
        if problem.smoothing is not None:
            rows.append(problem.smoothing)
        self.penalty = scipy.sparse.vstack(rows, format="csr")

    def _compress(self, rows: Ints) -> tuple[list[tuple[Floats, Ints]], Floats]:
        """Give stacks of per-cell triangles with their controls, and all their targets."""
        problem, space = self.problem, self.problem.space
        rows = rows[np.argsort(problem.cells[rows], kind="stable")]
        cells, starts, counts = np.unique(
            problem.cells[rows], return_index=True, return_counts=True
        )
        roots = np.sqrt(problem.weights / problem.weights[rows].sum())
        kinds = counts * len(space.shapes) + space.cell_shapes[cells]
        order = np.argsort(kinds, kind="stable")
        blocks, targets = [], []
        # Cells with one shape and one number of samples are factored in a single call.
        for group in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
            size = space.shapes[space.cell_shapes[cells[group[0]]]].n_controls
            chosen = rows[starts[group, None] + np.arange(counts[group[0]])]
            flat, scales = chosen.ravel(), roots[chosen][..., None]
            basis = bernstein.local_basis(space.tables, problem.points[flat], problem.cells[flat])
            q, r = np.linalg.qr(basis[:, :size].reshape(*chosen.shape, size) * scales)
            blocks.append((r, space.controls_of(cells[group])))
            target = q.mT @ (problem.values[chosen] * scales)
            targets.append(target.reshape(-1, target.shape[2]))
        return blocks, np.concatenate(targets)

    def _judge(self, blocks: list[tuple[Floats, Ints]], data: csr_array, height: int) -> Verdict:
        problem, free = self.problem, self.problem.free
        norm = _norm(data)
        cutoff = EPSILON * max(height, len(free)) * norm
        unknown = np.zeros(problem.space.n_controls, bool)
        unknown[free] = True
        if math.sqrt(problem.penalty.ridge) > cutoff:
            return Verdict(len(free), False, [])
        if problem.smoothing is not None and math.sqrt(problem.penalty.smoothness) > cutoff:
            # Data far weaker than the penalty is lost to it, so anchors nothing for certain.
            pull, strength = abs(data).sum(axis=0), _norm(problem.smoothing)
            possible, certain = (
                identifiability.judge_smoothed(
                    problem.smoothing, ~unknown | (pull > floor), len(free)
                )
                for floor in (cutoff, max(cutoff, _ACCURACY * strength))
            )
            return certain if certain == possible else Verdict(None, possible.deficient, [])
        unknown = identifiability.certify_cells(blocks, unknown, norm)
        return identifiability.judge_islands(data, np.flatnonzero(unknown), len(free), cutoff)

    def _preconditioner(self, matrix: csr_array, free: Ints) -> csr_array:
        """Give M such that the solution is M.T @ y, and `matrix @ M.T` is well conditioned.

        It whitens each main cell's free columns on their own (additive Schwarz). Their inner
        products only steer the iteration, so rounding in them does not reach the solution.
        """
        space = self.problem.space
        products = csr_array(matrix.T @ matrix)
        products.sort_indices()
        squares, scales = products.diagonal(), np.zeros(space.n_controls)
        active = free[squares[free] > 0]
        scales[active] = squares[active] ** -0.5
        blocks = []
        for _, cells in space.by_shape(space.main_cells):
            controls = space.controls_of(cells)
            left, right = np.broadcast_arrays(controls[:, :, None], controls[:, None])
            gram = products[left.ravel(), right.ravel()].reshape(left.shape)
            gram = gram * scales[left] * scales[right] + 1e-10 * np.eye(controls.shape[1])
            whitening = np.tril(np.linalg.inv(np.linalg.cholesky(gram))) * scales[right]
            blocks.append(_scatter(whitening, controls, space.n_controls))
        stacked = scipy.sparse.vstack(blocks, format="csr")
        stacked.eliminate_zeros()
        return stacked

    def _iterate(
        self, matrix: csr_array, target: Floats, verdict: Verdict
    ) -> tuple[Floats, int, bool]:
        """Give the minimum-norm solution, the most iterations used, and whether all converged."""
        free, steps = self.problem.free, np.zeros_like(self.problem.pinned)
        if verdict.rank is None:  # without a preconditioner, LSMR tends to the minimum norm
            mixer = scipy.sparse.eye_array(matrix.shape[1], format="csr")[free] / _norm(matrix)
        else:  # hold one control point at zero for each null vector, and project those out after
            held = [
                controls[scipy.linalg.qr(null, mode="r", pivoting=True)[1][: len(null)]]
                for controls, null in verdict.null_spaces
            ]
            mixer = self._preconditioner(
                matrix, np.setdiff1d(free, np.concatenate([free[:0], *held]))
            )
        space, iterations, converged, direct = self.problem.space, 0, True, None
        flat = max(sum(shape.dimensions) for shape in space.shapes) < 3
        may_factor = verdict.rank is None and (flat or len(free) <= _MOST_SOLID_CONTROLS)
        may_factor &= self.max_iter > _PATIENCE + _DIRECT_PASSES
        for output, column in enumerate(target.T):
            size = np.abs(column).max()  # LSMR squares its right-hand side
            if size and len(free):
                limit = _PATIENCE if may_factor else self.max_iter
                if direct is None:
                    solution, count, done = _refine(matrix, mixer, column / size, limit)
                if may_factor and (direct or not done):
                    direct = direct or _damped_solver(matrix[:, free])
                    solution[free], passes, done = direct(column / size)
                    count = limit + passes
                steps[:, output] = solution * size
                iterations, converged = max(iterations, count), converged and done
        for controls, null in verdict.null_spaces:
            steps[controls] -= null.T @ (null @ steps[controls])
        return steps, iterations, converged

    def solve(self, rows: Ints, center: Floats | None = None) -> Solution:
        problem, free = self.problem, self.problem.free
        rows = rows[problem.weights[rows] > 0]
        blocks, values = self._compress(rows)
        pieces = [_scatter(*block, problem.space.n_controls) for block in blocks]
        data = scipy.sparse.vstack(pieces, format="csr")
        data.eliminate_zeros()
        verdict = self._judge(blocks, data, len(rows) + self.penalty.shape[0])

        matrix = scipy.sparse.vstack([data, self.penalty], format="csr")
        target = np.concatenate([values, problem.penalty_target(self.penalty, center)])
        steps, iterations, converged = self._iterate(
            matrix, target - matrix @ problem.pinned, verdict
        )
        coefficients, weights = problem.pinned + steps, problem.weights[rows]
        errors = np.square(problem.residuals(coefficients, rows))
        loss = weights @ errors.sum(axis=1) / weights.sum()
        alone = None if self.penalty.shape[0] else verdict.rank
        condition = math.inf if verdict.deficient else None
        diagnostics = FitDiagnostics(
            solver="sparse",
            data=MatrixDiagnostics((len(rows), len(free)), alone, None),
            system=MatrixDiagnostics(
                (len(rows) + self.penalty.shape[0], len(free)), verdict.rank, condition
            ),
            iterations=iterations,
            converged=converged,
        )
        return Solution(coefficients, float(loss), diagnostics, center)

    def solve_all(self) -> Solution:
        return self.solve(np.arange(len(self.problem.points)))

    def solve_without(
        self, folds: Sequence[Ints], centers: Sequence[Floats | None]
    ) -> Iterator[Solution]:
        everything = np.arange(len(self.problem.points))
        for rows, center in zip(folds, centers, strict=True):
            yield self.solve(np.delete(everything, rows), center)
