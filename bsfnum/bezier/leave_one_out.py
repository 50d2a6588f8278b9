"""Every leave-one-out fit from one factorisation.

The objective divides the data term by the remaining weight, so leaving out row i scales the
penalty by r = 1 - w[i] / sum(w). In a basis where the data's Gram matrix is diag(c) and the
penalty's is diag(s), with c + s = 1, that system is diag(c + r * s) minus one outer product, and
the Sherman-Morrison formula solves it. Rows whose leverage is too near one for that are refitted.
"""

import dataclasses
import math

import numpy as np
import scipy.linalg

from bsfnum._support.arrays import Floats, Ints
from bsfnum.bezier.dense import DenseSolver
from bsfnum.bezier.problem import Solution
from bsfnum.bezier.results import MatrixDiagnostics

_LEAST_SLACK = 1e-4  # of one minus leverage; the formula loses that many digits


class LeaveOneOutFits:
    """The fits without each row.

    Attributes:
        residuals: (rows, outputs) errors of each row under the fit that never saw it.
        refitted: The fits that were solved directly, by row.
    """

    def __init__(self, solver: DenseSolver) -> None:
        self.solver, problem = solver, solver.problem
        everything = np.arange(len(problem.points))
        self.data = data = solver.compress(everything)
        self.full = solver.solve(data)
        penalty = solver.penalty.matrix * math.sqrt(data.weight)
        stacked = np.concatenate([data.matrix, penalty])[:, problem.free]
        u, values, vt = scipy.linalg.svd(stacked, full_matrices=False, check_finite=False)
        rank = self.full.diagnostics.system.rank
        upper, lower = np.split(u[:, :rank], [len(data.matrix)])
        rotation = np.linalg.svd(lower)[2].T if lower.size else np.eye(upper.shape[1])
        upper, lower = upper @ rotation, lower @ rotation
        self.to_controls = (vt[:rank].T / values[:rank]) @ rotation
        self.seen, self.penalised = np.square(upper).sum(axis=0), np.square(lower).sum(axis=0)
        # The penalty's gradient at the full fit, which the data's gradient balances there.
        self.pull = lower.T @ (penalty @ self.full.coefficients)

        self.residuals = np.zeros_like(problem.values)
        slack, weighted = np.ones(len(everything)), everything[problem.weights > 0]
        for start in range(0, len(weighted), solver.step):
            rows = weighted[start : start + solver.step]
            _, _, self.residuals[rows], slack[rows] = self._downdate(rows)
        # Removing a row shrinks the least singular value by at most the root of its slack.
        system = self.full.diagnostics.system
        margin = values[rank - 1] / values[0] / system.cutoff if rank else math.inf
        doubtful = np.flatnonzero(slack <= max(_LEAST_SLACK, 4 / margin / margin))
        folds = [*doubtful[:, None], np.delete(everything, doubtful)]
        solutions = solver.solve_without(folds, [None] * len(folds))
        self.refitted = dict(zip(doubtful.tolist(), solutions, strict=False))
        for row, solution in self.refitted.items():
            self.residuals[row] = problem.residuals(solution.coefficients, np.array([row]))[0]

    def _downdate(self, rows: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """Give each row's two directions of change, held-out residual, and one minus leverage."""
        problem = self.solver.problem
        design, weights = self.solver.design(rows), problem.weights[rows, None]
        basis, share = design[:, problem.free] @ self.to_controls, weights / self.data.weight
        diagonal = np.maximum(self.seen + (1 - share) * self.penalised, _LEAST_SLACK**2)
        slack = 1 - (weights * basis * basis / diagonal).sum(axis=1)
        slack[share[:, 0] > 1 - _LEAST_SLACK] = 0
        relief = share / diagonal
        residuals = problem.values[rows] - design @ self.full.coefficients
        residuals -= (basis * relief) @ self.pull
        residuals /= np.maximum(slack, _LEAST_SLACK)[:, None]
        return relief, weights * basis / diagonal, residuals, slack

    def solution(self, row: int) -> Solution:
        """Give the fit without one row."""
        if row in self.refitted:
            return self.refitted[row]
        problem, weight = self.solver.problem, self.solver.problem.weights[row]
        if not weight:
            return self.full
        relief, influence, residuals, _ = self._downdate(np.array([row]))
        coefficients = self.full.coefficients.copy()
        coefficients[problem.free] += self.to_controls @ (
            relief.T * self.pull - influence.T @ residuals
        )
        total = (
            self.data.squared_error(coefficients) - weight * np.square(self.residuals[row]).sum()
        )
        full = self.full.diagnostics

        def one_fewer(matrix: MatrixDiagnostics, rank: int | None) -> MatrixDiagnostics:
            return MatrixDiagnostics((matrix.shape[0] - 1, matrix.shape[1]), rank, None)

        diagnostics = dataclasses.replace(
            full,
            data=one_fewer(full.data, None if self.solver.penalty.size else full.data.rank),
            system=one_fewer(full.system, full.system.rank),
        )
        return Solution(coefficients, max(total, 0) / (self.data.weight - weight), diagnostics)
