"""A committee of models that predict together."""

from collections.abc import Iterable
from typing import Any, cast

import torch
from torch import Tensor, nn

from bsfnum.bezier.evaluation import evaluate
from bsfnum.bezier.model import BezierModel, is_plain
from bsfnum.bezier.space import BezierSpace


class Ensemble(nn.Module):
    """Bézier models on one space, with the same number of outputs. They are shared, not copied."""

    def __init__(self, models: Iterable[BezierModel]) -> None:
        super().__init__()
        if not isinstance(models, Iterable):
            raise TypeError(
                f"models must be a list of BezierModel, not {type(models).__name__}; "
                "after cross_validate, pass its .models"
            )
        members = list(models)
        if not members:
            raise ValueError("models is empty; an ensemble needs at least one member")
        first = members[0]
        for number, model in enumerate(members):
            # Members are evaluated together from their coefficients, bypassing `forward`.
            if not is_plain(model):
                raise TypeError(
                    f"member {number} is a {type(model).__name__}, not a plain BezierModel; "
                    "after fit, pass its .model"
                )
            if not model.space.compatible(first.space):
                raise ValueError(
                    f"member {number} is on {model.space}, which is not compatible with member "
                    f"0's {first.space}; refit it, or match degrees with elevate_degree"
                )
            if model.n_outputs != first.n_outputs:
                raise ValueError(
                    f"member {number} has {model.n_outputs} outputs, but member 0 has "
                    f"{first.n_outputs}"
                )
        self.models = nn.ModuleList(members)

    @property
    def num_members(self) -> int:
        return len(self.models)

    @property
    def space(self) -> BezierSpace:
        return cast(BezierModel, self.models[0]).space

    @property
    def coefficients(self) -> Tensor:
        """The members' current control points, (members, controls, outputs)."""
        return torch.stack([cast(BezierModel, model).coefficients for model in self.models])

    def members(self, points: Any) -> Tensor:
        """Give every member's predictions, (members, rows, outputs)."""
        return evaluate(self.space, self.coefficients, points)

    def forward(self, points: Any) -> Tensor:
        """Give the mean prediction, (rows, outputs), as that of the mean control points."""
        return evaluate(self.space, self.coefficients.mean(dim=0, keepdim=True), points).squeeze(0)
