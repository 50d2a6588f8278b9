"""Pictures of how sure any model is."""

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from bsfnum._support.arrays import Floats
from bsfnum._support.tensors import as_rows, to_numpy
from bsfnum.metrics import expected_calibration_error, reliability_diagram
from bsfnum.typing import ArrayLike


def plot_reliability(
    probs: ArrayLike, targets: ArrayLike, *, n_bins: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw accuracy against confidence, over bars for each bin's share of the rows.

    Args:
        probs: (rows, classes) probabilities.
        targets: (rows,) class numbers.
        n_bins: The number of equal bins of confidence.
        ax: The axes to draw on and return. By default they are a new figure's.

    Examples:
        >>> from bsfnum.plotting import plot_reliability
        >>> plot_reliability([[0.9, 0.1], [0.4, 0.6]], [0, 0], n_bins=5).get_xlabel()
        'confidence'
    """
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


def _columns(**named: ArrayLike) -> list[Floats]:
    columns = {name: to_numpy(as_rows(data, name)) for name, data in named.items()}
    rows = len(next(iter(columns.values())))
    for name, column in columns.items():
        if column.shape != (rows, 1):
            raise ValueError(f"{name} has shape {column.shape}; give one column of {rows} rows")
    return [column[:, 0] for column in columns.values()]


def plot_regression_band(
    x: ArrayLike,
    mean: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    *,
    observed: tuple[ArrayLike, ArrayLike] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one output's `mean`, and its interval from `low` to `high`, along one input `x`.

    Each is (rows,) or (rows, 1), and the rows may be in any order. `observed` is (x, y) to mark.
    It draws on `ax`, or on a new figure's axes, and returns them.

    Examples:
        >>> from bsfnum.plotting import plot_regression_band
        >>> ax = plot_regression_band([0, 1, 2], mean=[1, 2, 4], low=[0, 1, 2], high=[2, 3, 6])
        >>> ax.figure.savefig("band.png")
    """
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
