"""Continuous piecewise cubics through values at the vertices of a triangulation."""

import itertools
import math
from functools import cached_property

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor

from bsfnum import geometry
from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import as_count, require_type
from bsfnum._support.memory import require_memory
from bsfnum._support.tensors import as_floats, as_integers, as_rows, require_finite, to_numpy
from bsfnum.bezier.gluing import glue_complex
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.shape import Shape, lattice
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Points
from bsfnum.typing import ArrayLike

_BLOCK_VALUES = 1 << 20


class SimplicialMesh:
    """Simplices that fill their dimension and meet face to face, as Delaunay's do.

    Args:
        vertices: (vertices, d) positions.
        simplices: (simplices, d + 1) rows of `vertices`. Each is kept sorted, and simplex k is cell
            `cell_ids[k]` of `space`.

    Examples:
        >>> from bsfnum import SimplicialMesh
        >>> mesh = SimplicialMesh.grid([0, 1], [0, 2])
        >>> mesh.simplices.tolist()
        [[0, 2, 3], [0, 1, 3]]
        >>> mesh.neighbors()[1]
        [0, 3]
        >>> mesh.locate([[0.5, 0.5]]).parameters.shape
        torch.Size([1, 3])
    """

    def __init__(self, vertices: ArrayLike, simplices: ArrayLike) -> None:
        self.vertices = as_rows(vertices, "vertices").detach().cpu().double().clone()
        require_finite(self.vertices, "vertices")
        cells = as_integers(simplices, "simplices").cpu()
        if cells.shape[1:] != (self.dimension + 1,) or not len(cells):
            raise ValueError(
                f"simplices must have shape (simplices, {self.dimension + 1}) for "
                f"{self.dimension}-D vertices, not {tuple(cells.shape)}"
            )
        for row in ((cells < 0) | (cells >= self.n_vertices)).any(dim=1).nonzero()[:1, 0]:
            raise ValueError(f"simplices row {row} is outside the {self.n_vertices} vertices")
        self.simplices = cells.sort(dim=1).values
        edges = self._edges()
        extent = edges.abs().amax(dim=1, keepdim=True).clamp(min=1e-300)  # axes may differ in units
        for row in (torch.linalg.det(edges / extent).abs() < 1e-13).nonzero()[:1, 0]:
            raise ValueError(
                f"simplices row {row} is flat, and without it faces may not meet; "
                "for gridded vertices, use SimplicialMesh.grid"
            )
        self.space = BezierSpace(*glue_complex(self.simplices.numpy(), 3))

    @classmethod
    def grid(cls, *axes: ArrayLike) -> "SimplicialMesh":
        """Triangulate the grid of `axes`, each of increasing coordinates. The last is fastest."""
        lines = [to_numpy(as_floats(axis, "each axis")) for axis in axes]
        if not lines or any(a.ndim != 1 or len(a) < 2 or (np.diff(a) <= 0).any() for a in lines):
            raise ValueError("each axis must list two or more increasing coordinates")
        sizes = [*map(len, lines)]
        require_memory(
            math.prod(sizes) * math.factorial(len(sizes) + 1), "this grid", "use fewer points"
        )
        numbers = np.arange(math.prod(sizes)).reshape(sizes)
        # Each simplex walks from a box's lowest corner along the axes in one order (Kuhn 1960).
        steps = [math.prod(sizes[k + 1 :]) for k in range(len(sizes))]
        walks = [np.cumsum([0, *order]) for order in itertools.permutations(steps)]
        simplices = numbers[(slice(-1),) * len(sizes)].reshape(-1, 1, 1) + np.array(walks)
        vertices = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(sizes))
        return cls(vertices, simplices.reshape(-1, len(sizes) + 1))

    def _edges(self) -> Tensor:
        return self.vertices[self.simplices[:, 1:]] - self.vertices[self.simplices[:, :1]]

    @property
    def dimension(self) -> int:
        return self.vertices.shape[1]

    @property
    def n_vertices(self) -> int:
        return len(self.vertices)

    @property
    def n_simplices(self) -> int:
        return len(self.simplices)

    @property
    def cell_ids(self) -> Tensor:
        return torch.from_numpy(self.space.main_cells)

    def volumes(self) -> Tensor:
        """Give the (simplices,) volumes, in the units of the vertices."""
        volumes: Tensor = torch.linalg.det(self._edges()).abs() / math.factorial(self.dimension)
        return volumes

    @cached_property
    def _links(self) -> scipy.sparse.csr_array:
        """Which vertices share a simplex. Each of a simplex's is linked to itself too."""
        cells, width = self.simplices.numpy(), self.dimension + 1
        pairs = cells.repeat(width, axis=1).ravel(), np.tile(cells, width).ravel()
        return scipy.sparse.csr_array((np.ones(len(pairs[0]), bool), pairs), (self.n_vertices,) * 2)

    def neighbors(self) -> list[list[int]]:
        """List, in order, the vertices that share an edge with each vertex."""
        rows = np.split(self._links.indices, self._links.indptr[1:-1])
        return [[k for k in row.tolist() if k != vertex] for vertex, row in enumerate(rows)]

    def locate(self, x: ArrayLike) -> Points:
        """Turn (rows, d) positions `x` into `Points` of `space`. One outside it is refused."""
        return geometry.locate(self.space, self.vertices, x)


def _values(mesh: SimplicialMesh, values: ArrayLike) -> Floats:
    require_type(mesh, SimplicialMesh, "mesh")
    rows = as_rows(values, "values")
    if len(rows) != mesh.n_vertices:
        raise ValueError(
            f"values has {len(rows)} rows, but the mesh has {mesh.n_vertices} vertices"
        )
    require_finite(rows, "values")
    return to_numpy(rows.double())


def _fit_slopes(
    x: Floats, y: Floats, centers: Ints, around: Ints, quadratic: bool
) -> tuple[Floats, NDArray[np.bool_]]:
    """Fit the (centers, neighbours) at once. Also tell where the fit is determined."""
    offsets, axes = x[around] - x[centers, None], x.shape[1]
    lengths = np.linalg.norm(offsets, axis=2, keepdims=True)
    weights = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    unit = np.abs(offsets).max(axis=1, keepdims=True)
    rows, (a, b) = offsets / unit, np.triu_indices(axes if quadratic else 0)
    rows = np.concatenate([rows, rows[..., a] * rows[..., b]], axis=2)
    size, rises = rows.shape[2], y[around] - y[centers, None]
    weighted = np.concatenate([rows, rises], axis=2) * weights
    triangle = np.asarray(np.linalg.qr(weighted, mode="r"))[:, :size]
    diagonal = np.abs(np.diagonal(triangle, axis1=1, axis2=2))
    sound = (diagonal.min(axis=1) > 1e-10 * diagonal.max(axis=1)) | (not quadratic)
    solved = np.linalg.solve(triangle[sound, :, :size], triangle[sound, :, size:])
    return solved[:, :axes] / unit[sound].mT, sound


def estimate_gradients(mesh: SimplicialMesh, values: ArrayLike, *, max_rings: int = 4) -> Tensor:
    """Give (vertices, d, outputs) gradients of (vertices, outputs) `values` on `mesh`.

    Each comes from a local quadratic fit, with weights of one over squared distance. That takes
    the fewest rings of neighbours, from two to `max_rings`, that determine it with two points to
    spare. Failing that, a plane is fitted to the first ring.

    Examples:
        >>> from bsfnum import SimplicialMesh, estimate_gradients
        >>> mesh = SimplicialMesh.grid([1, 2, 3, 4, 5])
        >>> estimate_gradients(mesh, [1, 4, 9, 16, 25]).flatten().round(decimals=6).tolist()
        [2.0, 4.0, 6.0, 8.0, 10.0]
    """
    y, x = _values(mesh, values), mesh.vertices.numpy()
    links, axes = mesh._links, mesh.dimension
    gradients, pending = np.zeros((len(x), axes, y.shape[1])), np.diff(links.indptr) > 0
    for rings in [*range(2, as_count(max_rings, "max_rings") + 1), 1]:
        centers = np.flatnonzero(pending)
        near = links[centers]
        for _ in range(rings - 1):
            near = near @ links
        counts = np.diff(near.indptr)  # the center is among them
        for count in np.unique(counts[counts >= (axes * (axes + 3) // 2 + 3) * (rings > 1)]):
            rows = np.flatnonzero(counts == count)
            for part in np.array_split(
                rows, math.ceil(len(rows) * count * axes**2 / _BLOCK_VALUES)
            ):
                around = near.indices[near.indptr[part, None] + np.arange(count)]
                slopes, sound = _fit_slopes(x, y, centers[part], around, rings > 1)
                gradients[centers[part][sound]], pending[centers[part][sound]] = slopes, False
    return torch.from_numpy(gradients)


def _nets(mesh: SimplicialMesh, y: Floats, gradients: ArrayLike | None, clamp: bool) -> Floats:
    """Give (functions, simplices, outputs) control points. Each depends on its own face alone."""
    given = as_floats(estimate_gradients(mesh, y) if gradients is None else gradients, "gradients")
    shape = (mesh.n_vertices, mesh.dimension, y.shape[1])
    if (*given.shape, 1)[:3] != shape or given.ndim > 3:
        raise ValueError(f"gradients must have shape {shape}, not {tuple(given.shape)}")
    require_finite(given, "gradients")
    cells = mesh.simplices.numpy().T
    x, f, g = mesh.vertices.numpy()[cells], y[cells], to_numpy(given).reshape(shape)[cells]

    def limited(control: Floats, corners: list[int]) -> Floats:
        return control.clip(f[corners].min(axis=0), f[corners].max(axis=0)) if clamp else control

    edges = {
        (i, j): limited(f[i] + np.einsum("sa,sao->so", x[j] - x[i], g[i]) / 3, [i, j])
        for i, j in itertools.permutations(range(len(cells)), 2)
    }

    def control(index: Ints) -> Floats:
        corners = np.argsort(-index, kind="stable")[: np.count_nonzero(index)].tolist()
        if len(corners) < 3:
            return np.asarray(edges[*corners] if len(corners) == 2 else f[corners[0]])
        ring = sum(edges[pair] for pair in itertools.permutations(corners, 2))
        return limited(ring / 4 - f[corners].sum(axis=0) / 6, corners)  # exact for quadratics

    return np.stack([*map(control, lattice([mesh.dimension], [3]))])


def hermite_interpolant(
    mesh: SimplicialMesh,
    values: ArrayLike,
    *,
    gradients: ArrayLike | None = None,
    clamp: bool = True,
) -> BezierModel:
    """Give the cubic model with these values and gradients at the vertices.

    Args:
        mesh: The model is on its `space`.
        values: (vertices, outputs).
        gradients: (vertices, d, outputs), by default from `estimate_gradients`.
        clamp: Keep each simplex within the range of its vertices' values, so that monotone data on
            a line stay monotone. Without it, quadratics are exact.

    Examples:
        >>> from bsfnum import SimplicialMesh, hermite_interpolant
        >>> mesh = SimplicialMesh.grid([1, 2, 3, 4, 5])
        >>> model = hermite_interpolant(mesh, [1, 4, 9, 16, 25])
        >>> round(model(mesh.locate([[2.5]])).item(), 6)
        6.25
    """
    y = _values(mesh, values)
    nets, controls = _nets(mesh, y, gradients, clamp), np.empty((mesh.space.n_controls, y.shape[1]))
    controls[mesh.space.controls_of(mesh.space.main_cells).T] = nets
    return BezierModel(mesh.space, controls)


def refinement_indicator(
    mesh: SimplicialMesh,
    values: ArrayLike,
    *,
    gradients: ArrayLike | None = None,
    clamp: bool = True,
) -> Tensor:
    """Give (simplices,) scores: the volume, times the gap between cubic and plane at the centroid.

    The gap is a mean over outputs. Observe more values where the score is highest. `mesh`,
    `values`, `gradients` and `clamp` are as for `hermite_interpolant`.

    Examples:
        >>> from bsfnum import SimplicialMesh, refinement_indicator
        >>> mesh = SimplicialMesh.grid([1, 2, 3, 6, 7])
        >>> refinement_indicator(mesh, [1, 4, 9, 36, 49]).argmax()
        tensor(2)
    """
    y = _values(mesh, values)
    basis = Shape((mesh.dimension,), (3,)).multinomials() / (mesh.dimension + 1) ** 3
    gaps = np.tensordot(basis, _nets(mesh, y, gradients, clamp), 1) - y[
        mesh.simplices.numpy()
    ].mean(1)
    return mesh.volumes() * torch.from_numpy(np.abs(gaps).mean(axis=1))
