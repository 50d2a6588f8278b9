"""What the pictures share."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from bsfnum._support.arrays import Floats
from bsfnum.campaign.analysis.effects import effects
from bsfnum.campaign.analysis.recommendation import recommended
from bsfnum.campaign.model.surrogate import NO_MODEL, Surrogate
from bsfnum.campaign.record.record import Record
from bsfnum.gp import OutputFit

if TYPE_CHECKING:
    from pandas import DataFrame

BLUE, ORANGE, GREEN, RED, GREY = "#2563a8", "#d9730d", "#2e8540", "#c62828", "#8a8f98"
BEST: dict[str, Any] = {
    "marker": "*",
    "s": 190,
    "color": "#ffd23f",
    "edgecolor": "black",
    "zorder": 6,
    "clip_on": False,
}
RUNS: dict[str, Any] = {
    "s": 16,
    "color": "white",
    "edgecolor": "black",
    "linewidth": 0.7,
    "zorder": 3,
    "clip_on": False,
}


@dataclass(frozen=True)
class Scene:
    """A record, and what several pictures need worked out from it."""

    record: Record
    surrogate: Surrogate

    def output(self, output: int | str) -> int:
        names = self.record.columns
        if output not in (*names, *range(len(names))):
            raise ValueError(f"output {output!r} is not among {list(names)}, by name or number")
        return names.index(output) if isinstance(output, str) else output

    def fit(self, output: int | str) -> tuple[str, OutputFit]:
        column = self.output(output)
        if not self.record.width or (fit := self.surrogate.fit(self.record, column)) is None:
            raise RuntimeError(NO_MODEL)
        return self.record.columns[column], fit

    @cached_property
    def has_best(self) -> bool:
        return bool(self.record.aims.goals) and not self.surrogate.goal_model(self.record).lacking

    @cached_property
    def anchor(self) -> Floats:
        """The (1, columns) setting that slices pass through: the best, or else a central one."""
        if self.has_best:
            return recommended(self.record, self.surrogate, 1)
        return self.record.design.centre

    @cached_property
    def effects(self) -> "DataFrame":
        return effects(self.record, self.surrogate)


def plain(text: object, most: int = 32) -> str:
    """Give a name as a label: short, and never a formula."""
    text = (
        str(text) if len(str(text)) <= most else f"{str(text)[: most - 1]}\N{HORIZONTAL ELLIPSIS}"
    )
    return text.replace("$", r"\$")


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, columns: int = 3) -> None:
    """Put it above the axes, where it hides nothing."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=columns,
            frameon=False,
            fontsize="small",
            columnspacing=1,
            handletextpad=0.4,
            borderaxespad=0.2,
        )


def spaced(low: float, high: float, *, log: bool, count: int) -> Floats:
    return np.geomspace(low, high, count) if log else np.linspace(low, high, count)


def scale_of(values: Floats) -> str:
    """Positive values over more than two decades read better on a logarithmic axis."""
    values = values[np.isfinite(values)]
    return (
        "log"
        if len(values)
        and 0 < 300 * values.min() < values.max()
        and 20 * np.median(values) < values.max()
        else "linear"
    )
