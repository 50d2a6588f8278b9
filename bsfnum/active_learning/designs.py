"""Optimal designs, which need no responses: only where the observations are.

The covariance of the control points is kept as a root, S = F Fᵀ, and the pool streams through the
Bernstein kernel, so a pick costs one evaluation of a model on the pool.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import scipy.linalg
import torch
from scipy.sparse import csr_array

from bsfnum._kernels import bernstein
from bsfnum._kernels.runtime import doubles
from bsfnum._support.arrays import Floats
from bsfnum._support.checks import as_batch_size, require_type
from bsfnum._support.memory import require_memory
from bsfnum._support.tensors import to_numpy
from bsfnum.active_learning._mesh import MeshControls
from bsfnum.bezier.basis import design, gram, sparse_design
from bsfnum.bezier.shape import Shape
from bsfnum.bezier.smooth import default_space, layout_of
from bsfnum.bezier.smooth.projection import (
    Projector,
    degrees_within,
    dirichlet_nodes,
)
from bsfnum.bezier.space import BezierSpace
from bsfnum.gp.conditioning import Pending
from bsfnum.gp.defaults import DEFAULTS
from bsfnum.gp.greedy import earliest_best, pick_greedily
from bsfnum.gp.planning import MEAN_VARIANCE
from bsfnum.gp.reduction import Streamed, VarianceReduction
from bsfnum.gp.sites import chunks
from bsfnum.points import PointsLike, Samples, Selection, unpack

_MAX_CONTROLS = 5000
_NOISE = DEFAULTS.planning_noise
_VAGUE = 1e4  # a prior deviation so wide that it only matters while controls are undetermined
_SWEEPS = 20


def query_by_variance_reduction(
    candidates: PointsLike,
    observed: PointsLike | None,
    n: int = 1,
    space: BezierSpace | None = None,
    *,
    region: PointsLike | None = None,
) -> Selection:
    """Choose n candidates in turn, each lowering the mean posterior variance the most.

    A candidate with basis row b scores bᵀSMSb / (λ + bᵀSb), where S is the control points'
    covariance given the observations and earlier picks, and M is the mean of b bᵀ (Cohn 1996).
    The prior is fixed: Matérn-5/2 with length 0.6 on a whole simplex, and λ = 1e-4.

    Args:
        candidates: `Points`, or plain rows.
        observed: Likewise, or `Samples`, whose weights count. It may be empty or None.
        n: How many to choose.
        space: The domain, as for `fit_smooth`.
        region: Points to average over instead of the whole domain, such as the candidates.

    Examples:
        >>> from bsfnum.active_learning import query_by_variance_reduction
        >>> pool = [[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]]
        >>> query_by_variance_reduction(pool, observed=[[1, 0], [0, 1]]).indices
        tensor([1])
    """
    space = default_space(*unpack(candidates, "candidates"), space, "candidates")
    pool = _Rows(space, candidates, "candidates")
    n, known = as_batch_size(n, len(pool.points)), _Rows(space, observed, "observed")
    within = None if region is None else _Rows(space, region, "region")
    if within is not None and not within.weights.any():
        raise ValueError("region is empty; leave it out to average over the whole domain")
    if space.mesh is not None:
        _checked_size(space)
        region_rows = None if within is None else within.sparse(space)
        mean = csr_array(gram(space)) if region_rows is None else region_rows.T @ region_rows
        edges, seen = layout_of(space).edges, known.sparse(space)
        controls = MeshControls(space, edges, pool.points, pool.cells, seen, mean)
        return pool.select(pick_greedily(VarianceReduction([Streamed(controls, _NOISE)]), n))
    space, root, moments = _cell_prior(space.shapes[0].dimensions)
    if within is not None:
        triangle = _triangle(within.features(space, root), root[:0])
        moments = triangle.T @ triangle
    # In the prior's own coordinates the covariance is state @ state.T, and M is `moments`.
    state = _conditioned(known.features(space, root / math.sqrt(_NOISE)), len(root.T), 1)
    variables = _Coefficients(space, pool, root @ state, state.T @ moments @ state)
    return pool.select(pick_greedily(VarianceReduction([Streamed(variables, _NOISE)]), n))


class _Coefficients:
    """`Variables` that are independent, and give the control points through `root`."""

    def __init__(self, space: BezierSpace, pool: "_Rows", root: Floats, moments: Floats) -> None:
        self.space, self.pool, self.root, self.moments = space, pool, root, moments
        self.pending = Pending(np.asarray, len(moments))

    def row(self, index: int) -> Floats:
        return self.pool.basis(self.space, index) @ self.root

    def evaluate(self, vectors: Floats) -> Floats:
        return self.pool.evaluate(self.space, self.root @ vectors.T)

    def weigh(self, vector: Floats) -> Floats:
        return self.moments @ vector

    def terms(self) -> tuple[Floats, Floats]:
        root, moments, steps = self.root, self.moments, self.pending.steps
        if len(steps):
            left = _root(np.eye(len(moments)) - steps.T @ steps)
            root, moments = root @ left, left.T @ moments @ left
        return self.pool.quadratic(self.space, root, moments)


def query_d_optimal(
    candidates: PointsLike, observed: PointsLike | None, n: int, space: BezierSpace
) -> Selection:
    """Choose `n` candidates that maximise det(XᵀX), for the design X of a `space` of known degree.

    X holds the observations and the picks. Greedy picks are improved by exchanges (Fedorov 1972)
    until none helps, so the result is a local optimum, and its order is no ranking. While X is too
    short to determine the control points, each pick determines one more. `candidates` and
    `observed` are as for `query_by_variance_reduction`.

    Examples:
        >>> from bsfnum import BezierSpace
        >>> from bsfnum.active_learning import query_d_optimal
        >>> from bsfnum.sampling import grid
        >>> space = BezierSpace.simplex(1, degree=2)
        >>> sorted(query_d_optimal(grid(space, 10), None, 3, space).indices.tolist())
        [0, 5, 10]
    """
    require_type(space, BezierSpace, "space")
    pool, known = _Rows(space, candidates, "candidates"), _Rows(space, observed, "observed")
    n, size = as_batch_size(n, len(pool.points)), _checked_size(space)
    # The optimum is the same in any basis, and one that is orthonormal on the rows rounds least.
    triangle = _triangle(chain(pool.features(space), known.features(space)), np.empty((0, size)))
    _, singular, vt = scipy.linalg.svd(triangle, full_matrices=False)
    seen = singular > 1e-13 * singular[0]
    root = vt[seen].T / singular[seen] * math.sqrt(len(pool.points))
    start = root @ _conditioned(known.features(space, root), len(root.T), 1 / _VAGUE)
    picks: list[int] = []
    pending, variances = Pending(np.asarray, len(start.T)), pool.quadratic(space, start)[0]
    for _ in range(n):
        picks.append(best := earliest_best(variances))
        step = start @ pending.observe(pool.basis(space, best) @ start, 1.0)
        variances -= pool.evaluate(space, step[:, None])[0] ** 2
        variances[best] = -math.inf
    for _ in range(_SWEEPS):
        state = start @ _conditioned([pool.basis(space, picks) @ start], len(start.T), 1)
        if not _exchange(space, pool, state, picks):
            break
    return pool.select(picks)


def _exchange(space: BezierSpace, pool: "_Rows", state: Floats, picks: list[int]) -> bool:
    """Swap each pick for the candidate that raises the determinant most. Tell if any did."""
    variances, swapped = pool.quadratic(space, state)[0], False
    pending = Pending(np.asarray, len(state.T))
    for place, old in enumerate(picks):
        basis = pool.basis(space, old) @ state
        spread = pending.times(basis)
        cross = pool.evaluate(space, state @ spread[:, None])[0]
        ratios = (1 + variances) * (1 - basis @ spread) + cross**2
        ratios[picks] = 0
        if ratios[new := earliest_best(ratios)] > 1 + 1e-6:
            for row, sign in (new, 1.0), (old, -1.0):
                step = state @ pending.observe(pool.basis(space, row) @ state, sign)
                variances -= sign * pool.evaluate(space, step[:, None])[0] ** 2
            picks[place], swapped = new, True
    return swapped


class _Rows:
    """Checked points as arrays, with weights whose median is one."""

    def __init__(self, space: BezierSpace, points: PointsLike | None, name: str) -> None:
        if points is None or (isinstance(points, list | tuple) and not points):
            self.given = unpack([], name)
        else:
            self.given = space.unpack(points, name)
        rows, self.cells = space.arrays(*self.given, name)
        self.points, self.weights = doubles(rows), np.ones(len(rows))
        if isinstance(points, Samples):
            weights = to_numpy(points.weights)
            self.weights = weights / np.median(weights[weights > 0]) if weights.any() else weights

    def basis(self, space: BezierSpace, rows: int | list[int] | slice) -> Floats:
        index = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        values = design(space, self.points[index], self.cells[index])
        return values[0] if isinstance(rows, int) else values

    def sparse(self, space: BezierSpace) -> csr_array:
        """Give the weighted basis rows."""
        return csr_array(
            sparse_design(space, self.points, self.cells) * np.sqrt(self.weights)[:, None]
        )

    def features(self, space: BezierSpace, root: Floats | None = None) -> Iterator[Floats]:
        """Give the weighted basis rows, times `root`, block by block."""
        for part in chunks(len(self.points), space.n_controls, max(1 << 20, space.n_controls**2)):
            rows = self.basis(space, part) * np.sqrt(self.weights[part, None])
            yield rows if root is None else rows @ root

    def quadratic(
        self, space: BezierSpace, root: Floats, middle: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Give each row's a · a and a · middle · a, for a = bᵀ root."""
        plain, weighted = np.zeros((2, len(self.points)))
        for part in chunks(len(plain), space.n_controls):
            rows = self.basis(space, part) @ root
            plain[part] = np.einsum("ij,ij->i", rows, rows)
            if middle is not None:
                weighted[part] = np.einsum("ij,ij->i", rows @ middle, rows)
        return plain, weighted

    def evaluate(self, space: BezierSpace, coefficients: Floats) -> Floats:
        """Give (columns, rows) values."""
        threads = torch.get_num_threads()
        values = bernstein.predict(
            space.tables, self.points, self.cells, coefficients[None], threads
        )
        return np.asarray(values[0].T)

    def select(self, picks: list[int]) -> Selection:
        parameters, cell_ids = self.given
        rows = torch.tensor(picks, device=parameters.device)
        return Selection(parameters[rows], cell_ids[rows], rows)


def _checked_size(space: BezierSpace) -> int:
    size, cure = space.n_controls, "lower the degree, or use farthest_points"
    if size > _MAX_CONTROLS:
        raise ValueError(f"{space} has {size:,} control points, above {_MAX_CONTROLS:,}; {cure}")
    require_memory(10 * size**2, f"a design for {size:,} control points", cure)
    return size


@functools.lru_cache(maxsize=4)
def _cell_prior(dimensions: tuple[int, ...]) -> tuple[BezierSpace, Floats, Floats]:
    """Give the working space, a root of its prior covariance, and M in that root's coordinates."""
    shape = Shape(dimensions, degrees_within(dimensions, max(300, 40 * sum(dimensions)), 60))
    # The Gram matrix squares the size of the control points, so the ridge is a firm one.
    projector = Projector.build(shape, ridge=1e-4)
    space, nodes, orthogonal = projector.space, projector.nodes, projector.orthogonal
    kernel = layout_of(space).usual_kernel(dirichlet_nodes(shape, 1024, 1.0))
    covariance = kernel.between(nodes, nodes)
    root = projector.solve(_root(orthogonal.T @ (covariance + MEAN_VARIANCE) @ orthogonal))
    return space, root, root.T @ gram(space) @ root


def _root(covariance: Floats) -> Floats:
    values, vectors = scipy.linalg.eigh(covariance, driver="evd")
    kept = values > 1e-14 * values[-1]
    return np.asarray(vectors[:, kept] * np.sqrt(values[kept]))


def _triangle(parts: Iterable[Floats], triangle: Floats) -> Floats:
    for rows in parts:
        triangle = scipy.linalg.qr(np.vstack([triangle, rows]), mode="raw")[1]
    return triangle


def _conditioned(parts: Iterable[Floats], size: int, prior_precision_root: float) -> Floats:
    """Give a root of the covariance left by unit-noise observations of some rows."""
    triangle = _triangle(parts, np.eye(size) * prior_precision_root)
    return np.asarray(scipy.linalg.solve_triangular(triangle, np.eye(size)))
