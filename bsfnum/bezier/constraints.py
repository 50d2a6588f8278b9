"""What a fit is told besides its data: penalties and fixed control points."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import as_count, as_positive
from bsfnum._support.tensors import as_floats, to_numpy
from bsfnum.bezier.space import BezierSpace
from bsfnum.typing import ArrayLike, CellLike, MultiIndex


@dataclass(frozen=True)
class QuadraticPenalty:
    """Terms added to the weighted mean squared error, so they do not fade as data grows.

    Attributes:
        ridge: The weight of the sum of squared control points.
        smoothness: The weight of the sum of squared differences along the control net's edges.

    Examples:
        >>> from bsfnum import BezierSpace, QuadraticPenalty, Samples, fit
        >>> ends = Samples([[1, 0], [0, 1]], [2, 4])  # too few for a cubic
        >>> fit(BezierSpace.simplex(1, 3), ends, penalty=QuadraticPenalty(smoothness=1e-3)).status
        'solved'
    """

    ridge: float = 0.0
    smoothness: float = 0.0

    def __post_init__(self) -> None:
        for name in ("ridge", "smoothness"):
            object.__setattr__(self, name, as_positive(getattr(self, name), name, allow_zero=True))

    def smoothness_rows(self, space: BezierSpace) -> scipy.sparse.csr_array:
        """Give the (edges, controls) matrix whose squared product is the smoothness term."""
        edges = to_numpy(space.adjacency())
        entries = np.tile([1.0, -1.0], len(edges)) * math.sqrt(self.smoothness)
        starts = np.arange(0, edges.size + 1, 2)
        return scipy.sparse.csr_array(
            (entries, edges.ravel(), starts), shape=(len(edges), space.n_controls)
        )


@dataclass(frozen=True)
class FixedControls:
    """Control points that a fit must keep exactly.

    Attributes:
        values: Maps a coefficient row, or a multi-index such as (3, 0), to one value an output.

    Examples:
        >>> from bsfnum import BezierSpace, FixedControls, Samples, fit
        >>> fixed = FixedControls({(1, 0): 2})
        >>> result = fit(BezierSpace.simplex(1, 1), Samples([[0.5, 0.5]], [3]), fixed=fixed)
        >>> result.model.coefficients.round(decimals=6).tolist()
        [[2.0], [4.0]]
    """

    values: Mapping[Any, ArrayLike]

    def __post_init__(self) -> None:
        if not isinstance(self.values, Mapping):
            raise TypeError(f"fixed controls must be a mapping, not {type(self.values).__name__}")
        values = {}
        for key, value in self.values.items():
            point = to_numpy(as_floats(value, f"fixed control {key}")).astype(np.float64)
            if point.ndim > 1 or not np.isfinite(point).all():
                raise ValueError(f"fixed control {key} must be one finite number for each output")
            values[key] = tuple(point.reshape(-1).tolist())
        object.__setattr__(self, "values", values)

    @classmethod
    def from_cells(
        cls, space: BezierSpace, values: Iterable[tuple[CellLike, MultiIndex, ArrayLike]]
    ) -> "FixedControls":
        """Fix control points of `space`, given in `values` as (cell, multi-index, value).

        Those that cells share must agree.
        """
        rows: dict[int, Any] = {}
        for cell, index, given in values:
            row = space.control_index(index, cell=cell)
            value: Any = cls({row: given}).values[row]
            if rows.setdefault(row, value) != value:
                raise ValueError(
                    f"control {index} of cell {cell} is fixed twice, to {rows[row]} and {value}"
                )
        return cls(rows)

    def resolve(self, space: BezierSpace, outputs: int) -> tuple[Ints, Floats]:
        """Give the fixed coefficient rows and their (rows, outputs) values."""
        rows: dict[int, tuple[float, ...]] = {}
        values: Mapping[Any, Any] = self.values  # tuples of floats, by now
        for key, value in values.items():
            if isinstance(key, tuple):
                row = space.control_index(key)
            elif (row := as_count(key, "a fixed control's row", minimum=0)) >= space.n_controls:
                raise ValueError(f"fixed control {key} is past the {space.n_controls} of {space}")
            if len(value) != outputs:
                raise ValueError(
                    f"fixed control {key} has {len(value)} values for {outputs} outputs"
                )
            if rows.setdefault(row, value) != value:
                raise ValueError(f"control {key} is fixed twice, to {rows[row]} and {value}")
        return np.array(list(rows), np.int64), np.array(list(rows.values())).reshape(-1, outputs)
