"""Move a model to another degree on the same cells."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.special
import torch

from bsfnum._support.arrays import Floats
from bsfnum._support.checks import require_type
from bsfnum._support.memory import require_memory
from bsfnum._support.tensors import to_numpy
from bsfnum.bezier.basis import design
from bsfnum.bezier.fitting import fit
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.region import Region
from bsfnum.bezier.shape import Shape, lattice
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import Points, Samples

_LEAST_NODES = 2000  # at which a model is reduced within its region


def elevate_degree(model: BezierModel, degree: int | Sequence[int]) -> BezierModel:
    """Give the same function as `model` at a higher `degree`: one, or one for each factor.

    New control points are means of the old.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace, elevate_degree
        >>> elevate_degree(BezierModel(BezierSpace.simplex(1, 1), [0, 4]), 2).coefficients.tolist()
        [[0.0], [2.0], [4.0]]
    """
    space, old = _retarget(model, degree, upwards=True)
    new = np.empty((space.n_controls, model.n_outputs))
    for source, cells in model.space.by_shape(space.main_cells):
        target, rows = space.shapes[space.cell_shapes[cells[0]]], space.controls_of(cells).T
        values = old[model.space.controls_of(cells).T].reshape(source.n_controls, -1)
        new[rows] = elevated(values, source, target).reshape(*rows.shape, -1)
    return _like(model, space, new)


def reduce_degree(model: BezierModel, degree: int | Sequence[int]) -> BezierModel:
    """Give the model of lower `degree` with the least mean squared difference from `model`.

    The mean is over the domain. Each main cell of a glued space counts equally, and the result is
    still continuous. For a model with a `region`, the mean is over a sample of that.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace, reduce_degree
        >>> arch = BezierModel(BezierSpace.simplex(1, 2), [0, 3, 0])
        >>> reduce_degree(arch, 1).coefficients.round(decimals=6).tolist()
        [[1.0], [1.0]]
    """
    space, old = _retarget(model, degree, upwards=False)
    if model.region is not None and not model.region.is_empty:
        return _like(model, space, _reduced_within(model.region, model.space, old, space))
    if space.mesh is None:
        # On one cell the best fit to the control points is the best fit to the function
        # (Lutterkort, Peters and Reif 1999; Peters and Reif 2000).
        require_memory(3 * len(old) * space.n_controls, "this reduction", "use smaller spaces")
        elevation = elevated(np.eye(space.n_controls), space.shapes[0], model.space.shapes[0])
        return _like(model, space, scipy.linalg.lstsq(elevation, old)[0])
    parts, weights = [], []
    for shape, cells in model.space.by_shape(space.main_cells):
        nodes, shares = _quadrature(shape, len(cells))
        parts.append(space.repeat(nodes, cells))
        weights.append(np.tile(shares, len(cells)))
    points = Points.concatenate(parts)
    samples = Samples(
        points, BezierModel(model.space, old)(points), weights=np.concatenate(weights)
    )
    return _like(model, space, to_numpy(fit(space, samples).require_success().model.coefficients))


def _reduced_within(
    region: Region, source: BezierSpace, coefficients: Floats, target: BezierSpace
) -> Floats:
    count = max(_LEAST_NODES, 3 * target.n_controls)
    require_memory(3 * count * target.n_controls, "this reduction", "use smaller spaces")
    nodes = region.sample(count)
    values = to_numpy(BezierModel(source, coefficients)(nodes))
    matrix = design(target, nodes)
    # A basis function may be tiny throughout the region, and still be needed.
    sizes = np.linalg.norm(matrix, axis=0).clip(min=1e-30)
    return np.asarray(scipy.linalg.lstsq(matrix / sizes, values, cond=1e-12)[0] / sizes[:, None])


def _retarget(
    model: BezierModel, degree: int | Sequence[int], upwards: bool
) -> tuple[BezierSpace, Floats]:
    require_type(model, BezierModel, "model")
    space = model.space.with_degree(degree)
    old, new = (np.array(each.degree) for each in (model.space, space))
    if (new < old if upwards else new > old).any():
        verb, other = ("lower", "reduce_degree") if upwards else ("raise", "elevate_degree")
        raise ValueError(
            f"degree {degree} would {verb} the model's {model.space.degree}; use {other}"
        )
    return space, to_numpy(model.coefficients.double())


def _like(model: BezierModel, space: BezierSpace, coefficients: Floats) -> BezierModel:
    controls = torch.from_numpy(coefficients).to(model.coefficients)
    return BezierModel(space, controls, region=model.region)


def elevated(values: Floats, source: Shape, target: Shape) -> Floats:
    """Raise (controls, columns) values one degree at a time: p'[i] = sum_a i[a] p[i - e_a] / n."""
    degrees = list(source.degrees)
    for number, factor in enumerate(source.factors):
        while degrees[number] < target.degrees[number]:
            degrees[number] += 1
            indices = lattice(source.dimensions, degrees)[:, factor]
            axes, rows = np.nonzero(indices.T)
            parents = np.arange(len(rows)) % len(values)  # adding e_a keeps the order
            shares = indices[rows, axes] / degrees[number]
            values = scipy.sparse.csr_array((shares, (rows, parents))) @ values
    return values


def _quadrature(shape: Shape, copies: int) -> tuple[Floats, Floats]:
    """Give Gauss-Jacobi nodes and weights that average the product of two members exactly."""
    rules = [
        scipy.special.roots_sh_jacobi(degree + 1, left, left)
        for dimension, degree in zip(shape.dimensions, shape.degrees, strict=True)
        for left in range(dimension, 0, -1)
    ]
    size = copies * math.prod(len(nodes) for nodes, _ in rules)
    require_memory(8 * size * shape.width, "this reduction", "use smaller spaces")
    shares = np.array(list(itertools.product(*(nodes for nodes, _ in rules))))
    weights = np.prod(list(itertools.product(*(weights for _, weights in rules))), axis=1)
    return shape.break_sticks(shares), weights / weights.sum()
