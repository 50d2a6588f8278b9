"""A Bézier simplex as a torch module."""

from torch import Tensor, nn

from bsfnum._support.checks import require_type
from bsfnum._support.tensors import as_rows, require_finite
from bsfnum.bezier.evaluation import evaluate
from bsfnum.bezier.region import Region
from bsfnum.bezier.space import BezierSpace
from bsfnum.points import PointsLike
from bsfnum.typing import ArrayLike


class BezierModel(nn.Module):
    """The map b(t) = sum_i B_i(t) p_i, for a space's Bernstein basis B and control points p.

    Called on `Points` or plain (rows, width) coordinates, it gives (rows, outputs). It is
    differentiable to any order in points and coefficients, at vertices too. On the CPU a row's
    prediction has the same bits whatever else is in the batch.

    Args:
        space: The domain and degree.
        coefficients: (space.n_controls, outputs) control points, copied. 1-D is one output.
        region: The part of a one-cell space within which the model holds, such as another model's
            `region`. Searches and plots keep to it. By default it holds everywhere.

    Attributes:
        input_names: The columns that it was fitted to, if they are known.
        output_names: Likewise.

    Examples:
        >>> from bsfnum import BezierModel, BezierSpace
        >>> model = BezierModel(BezierSpace.simplex(1, degree=2), [0, 4, 0])
        >>> model([[1, 0], [0.5, 0.5]]).tolist()
        [[0.0], [2.0]]
    """

    input_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()
    region: Region | None = None

    def __init__(
        self, space: BezierSpace, coefficients: ArrayLike, *, region: Region | None = None
    ) -> None:
        super().__init__()
        require_type(space, BezierSpace, "space")
        values = as_rows(coefficients, "coefficients")
        if len(values) != space.n_controls:
            raise ValueError(
                f"coefficients has {len(values)} rows, but {space} has "
                f"{space.n_controls} control points"
            )
        require_finite(values, "coefficients")
        if region is not None:
            require_type(region, Region, "region")
            if space.mesh is not None or space.shapes[0].dimensions != region.dimensions:
                raise ValueError(
                    f"region lies in one cell of dimensions {region.dimensions}, unlike {space}"
                )
        self.space = space
        self.region = region
        self.coefficients = nn.Parameter(values.detach().clone().contiguous())

    @property
    def n_outputs(self) -> int:
        return self.coefficients.shape[1]

    def forward(self, points: PointsLike) -> Tensor:
        """Predict (rows, outputs) at `Points` or plain rows, in the wider of the two dtypes."""
        return evaluate(self.space, self.coefficients, points)

    def extra_repr(self) -> str:
        text = f"{self.space}, n_outputs={self.n_outputs}"
        return text if self.region is None else f"{text}, region={self.region}"


def is_plain(model: object) -> bool:
    """Tell whether `model` is a `BezierModel` that its space and coefficients fully describe."""
    return isinstance(model, BezierModel) and type(model).forward is BezierModel.forward
