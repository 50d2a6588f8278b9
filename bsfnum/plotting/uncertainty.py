"""Pictures of how sure any model is."""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from bsfnum._inputs import as_rows, to_numpy
from bsfnum._kernels.runtime import Floats
from bsfnum.metrics import expected_calibration_error, reliability_diagram


def plot_reliability(probs: Any, targets: Any, *, n_bins: int = 15, ax: Axes | None = None) -> Axes:
    """Draw accuracy against confidence, over bars for each bin's share of the rows."""
    confidence, accuracy, share = np.array(
        list(reliability_diagram(probs, targets, n_bins).values())
    )
    error = expected_calibration_error(probs, targets, n_bins)
    ax = ax or plt.subplots(layout="constrained")[1]
    edges = np.arange(n_bins) / n_bins
    ax.bar(edges, share, 1 / n_bins, align="edge", color="0.85", label="share of rows")
    ax.plot([0, 1], [0, 1], ":", color="black", linewidth=1, label="calibrated")
    ax.plot(
        confidence[share > 0], accuracy[share > 0], "o-", clip_on=False, label=f"ECE {error:.3f}"
    )
    ax.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1), aspect="equal")
    ax.legend(fontsize="small")
    return ax


def _columns(**named: Any) -> list[Floats]:
    columns = {name: to_numpy(as_rows(data, name)) for name, data in named.items()}
    rows = len(next(iter(columns.values())))
    for name, column in columns.items():
        if column.shape != (rows, 1):
            raise ValueError(f"{name} has shape {column.shape}; give one column of {rows} rows")
    return [column[:, 0] for column in columns.values()]


def plot_regression_band(
    x: Any,
    mean: Any,
    low: Any,
    high: Any,
    *,
    observed: tuple[Any, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one output and its interval along one input, in any order. `observed` is (x, y)."""
    columns = np.array(_columns(x=x, mean=mean, low=low, high=high))
    along, middle, lower, upper = columns[:, columns[0].argsort()]
    marks = None if observed is None else _columns(observed_x=observed[0], observed_y=observed[1])
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.fill_between(along, lower, upper, color="C0", alpha=0.25, linewidth=0, label="interval")
    ax.plot(along, middle, color="C0", label="mean")
    if marks is not None:
        ax.scatter(marks[0], marks[1], s=10, color="black", zorder=3, label="observations")
    ax.set(xlabel="x", ylabel="y")
    ax.legend(fontsize="small")
    return ax
