"""Glue cells along the faces that their vertex labels share.

A lattice point of a cell, such as a control point, is a weighted mean of the cell's vertices. Two
cells share it exactly when the vertices and weights agree, however each cell is oriented.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from bsfnum._support.arrays import Ints
from bsfnum._support.tensors import to_numpy
from bsfnum.bezier.shape import MAX_TABLE, Shape, as_degrees, count_lattice, lattice

_MAX_FACES = 1 << 16  # of one cell


@dataclass(frozen=True, eq=False)
class Mesh:
    """The given cells, then their faces. Vertices are numbered by their place in `labels`."""

    labels: NDArray[Any]  # sorted
    vertices: Ints  # each cell's array of vertices, flattened, cell after cell
    offsets: Ints  # (cells + 1,)
    n_given: int
    main_cells: Ints  # those that are not a face of another

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Mesh)
            and np.array_equal(self.labels, other.labels)
            and np.array_equal(self.vertices, other.vertices)
        )

    def vertices_of(self, cell: int) -> Ints:
        return self.vertices[self.offsets[cell] : self.offsets[cell + 1]]

    def stacked(self, cells: Ints) -> Ints:
        """Give the (cells, vertices) vertices of cells of one shape."""
        slots = self.offsets[cells, None] + np.arange(len(self.vertices_of(cells[0])))
        return np.asarray(self.vertices[slots])

    def find(self, labels: object) -> int:
        """Give the ID of the cell or face with these vertices, in any order."""
        names = np.ravel(as_labels(labels, "a cell's labels")).tolist()
        cell = self._ids.get(tuple(sorted(self._numbers.get(name, -1) for name in names)))
        if cell is None:
            raise ValueError(f"no cell or face of this space has the vertices {names}")
        return cell

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {label: number for number, label in enumerate(self.labels.tolist())}

    @cached_property
    def _ids(self) -> dict[tuple[int, ...], int]:
        vertices, spans = self.vertices.tolist(), itertools.pairwise(self.offsets.tolist())
        return {tuple(sorted(vertices[a:b])): cell for cell, (a, b) in enumerate(spans)}


def as_labels(data: object, name: str) -> NDArray[Any]:
    """Read an array of labels: all strings, or all whole numbers."""
    array = np.array(to_numpy(data) if isinstance(data, Tensor) else data, object, ndmin=1)
    items = array.ravel().tolist()
    if all(isinstance(item, str) for item in items):
        return array
    if all(isinstance(item, Real) and float(item).is_integer() for item in items):
        return np.array([int(item) for item in items], object).reshape(array.shape)
    raise ValueError(
        f"{name} must be a list, or a rectangular nested list, of all integers or all strings, "
        f"not {array.tolist()!r:.100}"
    )


def number_rows(blocks: Sequence[Ints]) -> tuple[list[Ints], Ints]:
    """Number distinct rows in order of first appearance; also give each number's first row.

    Rows hold non-negative integers. Narrower blocks are padded on the left, with -1.
    """
    width = max(block.shape[1] for block in blocks)
    padded = (np.pad(b, ((0, 0), (width - b.shape[1], 0)), constant_values=-1) for b in blocks)
    rows = np.concatenate(list(padded))
    order = np.lexsort(rows.T)
    fresh = np.append(True, np.diff(rows[order], axis=0).any(axis=1))
    firsts = np.sort(order[fresh])
    ids = np.empty(len(rows), np.int64)
    ids[order] = np.searchsorted(firsts, order[fresh])[np.cumsum(fresh) - 1]
    return np.split(ids, np.cumsum([len(block) for block in blocks])[:-1]), firsts


def number_lattices(groups: Sequence[tuple[Ints, Sequence[int], Sequence[int]]]) -> list[Ints]:
    """Give shared lattice points one number. A group is (vertices, dimensions, totals).

    Each result is (cells, lattice points), for the group's (cells, vertices) array.
    """
    size = sum(len(cells) * count_lattice(dims, totals) for cells, dims, totals in groups)
    if size * max(cells.shape[1] for cells, _, _ in groups) > 2 * MAX_TABLE:
        raise ValueError(
            "the glued space is too large for memory: lattice points of all cells and faces, times "
            f"a cell's vertices, may be at most {2 * MAX_TABLE:,}; lower the degree or resolution"
        )
    weights = []
    for _, dimensions, totals in groups:
        indices = lattice(dimensions, totals)
        product = np.ones((len(indices), 1))
        for factor in np.split(indices, np.cumsum(np.add(dimensions, 1))[:-1], axis=1):
            product = (product[:, :, None] * factor[:, None]).reshape(len(indices), -1)
        weights.append(product / math.prod(totals))  # one rounding, so equal fractions stay equal
    distinct = np.unique(np.concatenate([each.ravel() for each in weights]))
    keys = []
    for (vertices, _, _), each in zip(groups, weights, strict=True):
        codes = vertices[:, None] * len(distinct) + np.searchsorted(distinct, each)
        support = np.count_nonzero(each, axis=1).max()
        keys.append(np.sort(np.where(each > 0, codes, -1))[..., -support:].reshape(-1, support))
    ids = number_rows(keys)[0]
    return [each.reshape(len(group[0]), -1) for each, group in zip(ids, groups, strict=True)]


def _read_cells(cells: Iterable[Any]) -> tuple[NDArray[Any], list[tuple[Ints, Ints]]]:
    """Give the sorted labels, and for each shape its cells' IDs and (cells, ...) vertices."""
    if isinstance(cells, str) or not isinstance(cells, Iterable):
        raise TypeError(f"cells must be a list of cells, not {type(cells).__name__}")
    table = np.asarray(cells).tolist() if hasattr(cells, "shape") else cells
    groups: dict[tuple[int, ...], dict[int, NDArray[Any]]] = defaultdict(dict)
    for number, cell in enumerate(table):
        labels = as_labels(cell, f"cell {number}")
        if np.ndim(cell) == 0 or not labels.size:
            raise ValueError(f"cell {number} is {cell!r}; list each cell's vertices: [[0, 1, 2]]")
        if len(set(labels.flat)) < labels.size:
            raise ValueError(f"cell {number} repeats a vertex: {labels.tolist()}")
        groups[labels.shape][number] = labels
    names = {name for group in groups.values() for cell in group.values() for name in cell.flat}
    if len({isinstance(name, str) for name in names}) != 1:
        raise ValueError(
            "cells must hold at least one cell, with labels all integers or all strings"
        )
    places = {name: place for place, name in enumerate(sorted(names))}
    number_of = np.vectorize(places.__getitem__, otypes=[np.int64])
    blocks = [(np.array(list(g)), number_of(np.stack(list(g.values())))) for g in groups.values()]
    return np.array(list(places), object), blocks


def _faces(cells: Ints, shape: Shape) -> Iterator[tuple[Shape, Ints, Ints]]:
    """Yield each kind of face, the cell itself first: its shape, vertices, and each one's cell."""
    for sizes in itertools.product(*(range(size, 0, -1) for size in cells.shape[1:])):
        faces = cells
        for axis, size in enumerate(sizes, start=1):
            subsets = np.array(list(itertools.combinations(range(faces.shape[axis]), size)))
            faces = np.moveaxis(faces.take(subsets, axis=axis), axis, 1)
            faces = faces.reshape(-1, *faces.shape[2:])
        kept = [(s - 1, d) for s, d in zip(sizes, shape.degrees, strict=True) if s > 1] or [(0, 1)]
        faces = faces.reshape(len(faces), -1)
        owners = np.arange(len(faces)) // (len(faces) // len(cells))
        yield Shape(*zip(*kept, strict=True)), np.sort(faces) if len(kept) == 1 else faces, owners


def _check_agreement(
    faces: list[tuple[Shape, Ints, Ints]], ids: list[Ints], labels: NDArray[Any]
) -> None:
    """Refuse cells that disagree on the face that two vertices span, or on an edge's degree.

    Two vertices of a cell are opposite corners of exactly one edge, square or cube. If all cells
    agree on which, faces with the same vertices have the same structure.
    """
    pairs, claims = [], []
    for (shape, vertices, owners), face_ids in zip(faces, ids, strict=True):
        if set(shape.dimensions) == {1}:
            half = vertices.shape[1] // 2
            ends = np.stack([vertices[:, :half], vertices[:, ::-1][:, :half]], axis=2)
            pairs.append(np.sort(ends).reshape(-1, 2))
            degree = np.full(len(owners), shape.degrees[0] if half == 1 else 0)
            claims.append(np.column_stack([face_ids, degree, owners]).repeat(half, axis=0))
    if not pairs:
        return
    numbers, firsts = number_rows(pairs)
    claim = np.concatenate(claims)
    earlier = claim[firsts[np.concatenate(numbers)]]
    for row in np.flatnonzero((claim != earlier)[:, :2].any(axis=1))[:1]:
        a, b = labels[np.concatenate(pairs)[row]]
        cause = (
            f"the edge from {a!r} to {b!r} has degree {earlier[row, 1]} in one and "
            f"{claim[row, 1]} in the other; orient them alike or use one degree"
            if claim[row, 0] == earlier[row, 0]
            else f"vertices {a!r} and {b!r} span a different face in each, such as an edge and a "
            "diagonal; a square with corners a, b, c, d in turn is [[a, b], [d, c]]"
        )
        raise ValueError(
            f"cells {earlier[row, 2]} and {claim[row, 2]} are glued inconsistently: {cause}"
        )


Glued = tuple[tuple[Shape, ...], Ints, Ints, Mesh]  # the fields of a `BezierSpace`


def glue(cells: Iterable[Any], degree: int | Sequence[int]) -> Glued:
    return _glue(*_read_cells(cells), degree)


def glue_complex(simplices: Ints, degree: int) -> Glued:
    """Glue sorted simplices, with pytorch-bsf's cell IDs: by dimension, then as first met."""
    labels, numbers = np.unique(simplices, return_inverse=True)
    cells: Any = numbers.reshape(simplices.shape)
    blocks, start = [], 0
    for size in range(1, cells.shape[1] + 1):
        faces = cells[:, [*itertools.combinations(range(cells.shape[1]), size)]].reshape(-1, size)
        faces = cells if size == cells.shape[1] else faces[number_rows([faces])[1]]
        blocks.append((np.arange(start, start := start + len(faces)), faces))
    return _glue(labels.astype(object), blocks, degree)


def _glue(
    labels: NDArray[Any], blocks: list[tuple[Ints, Ints]], degree: int | Sequence[int]
) -> Glued:
    n_given = sum(len(numbers) for numbers, _ in blocks)
    given, faces = [], []
    for numbers, vertices in blocks:
        sizes = vertices.shape[1:]
        shape = Shape(tuple(size - 1 for size in sizes), as_degrees(degree, len(sizes)))
        if min(shape.degrees) < 1:
            raise ValueError("degree must be at least 1 on glued cells")
        count = math.prod((1 << size) - 1 for size in sizes)
        if count > _MAX_FACES or count * vertices.size > 2 * MAX_TABLE:
            raise ValueError(
                f"the glued space is too large for memory: {len(numbers):,} cells of dimensions "
                f"{shape.dimensions} have too many faces; use fewer cells or a lower dimension"
            )
        given.append((shape, vertices.reshape(len(numbers), -1), numbers))
        faces += [(kind, face, numbers[owners]) for kind, face, owners in _faces(vertices, shape)]

    # The given cells take the first IDs, in the caller's order.
    found, _ = number_rows([np.sort(vertices) for _, vertices, _ in given + faces])
    listed, numbers = np.concatenate(found[: len(given)]), np.concatenate([g[2] for g in given])
    for row in np.flatnonzero(listed != np.arange(n_given))[:1]:
        raise ValueError(
            f"cells {numbers[listed[row]]} and {numbers[row]} are glued inconsistently: they have "
            "the same vertices; list each cell once"
        )
    total = max(int(each.max()) for each in found) + 1
    ids = [np.concatenate([numbers, np.arange(n_given, total)])[each] for each in found]
    _check_agreement(faces, ids[len(given) :], labels)

    kinds: dict[Shape, int] = {}
    cell_shapes, inner, groups = np.full(total, -1), np.zeros(total, bool), []
    for (shape, vertices, owners), cell_ids in zip(given + faces, ids, strict=True):
        inner[cell_ids[cell_ids != owners]] = True
        new, rows = np.unique(cell_ids, return_index=True)
        new, rows = new[cell_shapes[new] < 0], rows[cell_shapes[new] < 0]
        if len(new):
            cell_shapes[new] = kinds.setdefault(shape, len(kinds))
            groups.append((new, vertices[rows], shape))
    controls = number_lattices([(v, shape.dimensions, shape.degrees) for _, v, shape in groups])
    members = [group[0] for group in groups]
    mesh_vertices, offsets = _by_cell(members, [group[1] for group in groups], total)
    mesh = Mesh(labels, mesh_vertices, offsets, n_given, np.flatnonzero(~inner))
    return tuple(kinds), cell_shapes, _by_cell(members, controls, total)[0], mesh


def _by_cell(cells: list[Ints], blocks: list[Ints], total: int) -> tuple[Ints, Ints]:
    """Lay the rows of several blocks end to end in order of cell ID, and give their offsets."""
    sizes = np.zeros(total + 1, np.int64)
    for ids, block in zip(cells, blocks, strict=True):
        sizes[ids + 1] = block.shape[1]
    offsets = np.cumsum(sizes)
    flat = np.empty(offsets[-1], np.int64)
    for ids, block in zip(cells, blocks, strict=True):
        flat[offsets[ids, None] + np.arange(block.shape[1])] = block
    return flat, offsets


def coordinate_order(given: NDArray[Any], stored: NDArray[Any]) -> Ints:
    """Match two arrangements of one cell's labels: where each stored coordinate is in `given`.

    The lone coordinate of a factor with one vertex, which is always one, maps to -1.
    """
    places = {label: place for place, label in np.ndenumerate(given)}
    # moves[v] is the given position of the stored vertex v, along each given axis.
    moves = np.array([places[label] for label in stored.flat]).reshape(*stored.shape, given.ndim)
    starts = np.cumsum((0, *given.shape))
    order: list[int] = []
    for axis, size in enumerate(stored.shape):
        lines = np.moveaxis(moves, axis, 0).reshape(size, -1, given.ndim)
        varying = np.flatnonzero((lines != lines[:1]).any(axis=(0, 1)))
        if size > 1 and (len(varying) > 1 or given.shape[varying[0]] != size):
            raise ValueError(
                f"{given.tolist()} is not an arrangement of the cell {stored.tolist()}"
            )
        order += (starts[varying[0]] + lines[:, 0, varying[0]]).tolist() if size > 1 else [-1]
    return np.array(order)
