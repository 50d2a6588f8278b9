"""Read pytorch-bsf's model files, whose cells list their own control points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bsfnum.bezier.degree import elevated
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.shape import Shape
from bsfnum.bezier.space import BezierSpace


def read(header: dict[str, Any], coefficients: NDArray[Any]) -> BezierModel:
    if header["schema_version"] != 1:
        raise ValueError(f"it has pytorch-bsf's schema version {header['schema_version']}, not 1")
    cells = header["space"]["cells"]
    keys = [(tuple(cell["dimensions"] or [0]), tuple(cell["degree"] or [0])) for cell in cells]
    kinds = {key: Shape(*key) for key in set(keys)}
    shapes, rows = [kinds[key] for key in keys], [np.array(cell["controls"]) for cell in cells]
    sized = all(len(own) == shape.n_controls for own, shape in zip(rows, shapes, strict=True))
    if not (sized and np.array_equal(np.unique(np.concatenate(rows)), range(len(coefficients)))):
        raise ValueError("its cells' control points do not match its coefficients")
    if len(cells) == 1:
        return BezierModel(BezierSpace.simploid(*keys[0]), coefficients[rows[0]])
    degree = max(1, *(max(shape.degrees) for shape in kinds.values()))
    raised = {s: Shape(s.dimensions, (degree,) * len(s.dimensions)) for s in kinds.values()}
    nets = np.concatenate(
        [elevated(coefficients[own], s, raised[s]) for own, s in zip(rows, shapes, strict=True)]
    )
    sizes = [np.add(shape.dimensions, 1) for shape in shapes]
    try:
        corners = (own[shape.corners] for own, shape in zip(rows, shapes, strict=True))
        return _on_cells([*map(np.reshape, corners, sizes)], degree, nets, coefficients.dtype)
    except ValueError:  # labels cannot describe a loop, or two edges between the same vertices
        counts = [*map(np.prod, sizes)]
        apart = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
        return _on_cells([*map(np.reshape, apart, sizes)], degree, nets, coefficients.dtype)


def _on_cells(labels: list[Any], degree: int, nets: NDArray[Any], dtype: Any) -> BezierModel:
    space = BezierSpace.glued(labels, degree)
    controls, rows = np.zeros((space.n_controls, nets.shape[1])), space.controls[: len(nets)]
    controls[rows] = nets
    if (np.abs(controls[rows] - nets) > 1e-13 * np.abs(nets).max(axis=0)).any():
        raise ValueError("its cells disagree on their shared faces")
    return BezierModel(space, controls.astype(dtype))
