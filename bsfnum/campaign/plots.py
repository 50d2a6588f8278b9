"""Pictures of a campaign."""

from collections.abc import Sequence

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bsfnum._inputs import to_numpy
from bsfnum.campaign.record import Record
from bsfnum.campaign.surrogate import Surrogate
from bsfnum.design import Mixture
from bsfnum.design.design import SAME
from bsfnum.plotting import bezier

_RESOLUTION = 120


def learning_curve(
    counts: Sequence[int], errors: Sequence[Sequence[float]], names: Sequence[str], ax: Axes | None
) -> Axes:
    if not counts:
        raise RuntimeError("there is no learning curve until results have been told")
    ax = ax or plt.subplots(layout="constrained")[1]
    lines = ax.plot(counts, errors, marker="o", markersize=4)
    for text in ax.legend(lines, names, fontsize="small").get_texts():
        text.set_parse_math(False)
    scale = "log" if (np.array(errors) > 0).any() else "linear"
    ax.set(xlabel="observations", ylabel="leave-one-out RMS error", yscale=scale)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def ternary(
    record: Record,
    surrogate: Surrogate,
    output: int | str,
    quantity: str,
    ax: Axes | None,
) -> Axes:
    """Draw the least triangle that holds the domain, leaving blank what is beyond its limits."""
    design, space, names = record.design, record.design.space, record.columns
    if space is None or space.mesh is not None or space.shapes[0].dimensions != (2,):
        raise ValueError(f"a ternary plot needs three parts on one simplex, not {design}")
    if quantity not in ("prediction", "std"):
        raise ValueError(f"quantity must be 'prediction' or 'std', not {quantity!r}")
    if output not in (*names, *range(len(names))):
        raise ValueError(f"output {output!r} is not among {list(names)}, by name or number")
    column = names.index(output) if isinstance(output, str) else output
    mixture = first if isinstance(first := design.factors[0], Mixture) else Mixture(design.names)
    (low, high), posterior = mixture.limits, surrogate.posterior(record, [column])
    span = max(1 - low.sum(), SAME)
    rows, triangles = bezier.tessellate(space.shapes[0], _RESOLUTION)
    # Rows past a limit are drawn at the limit, so the patch keeps its shape however thin it is.
    points = low + span * rows
    for _ in range(3):
        excess = (points - high).clip(min=0).sum(axis=1, keepdims=True)
        room = (high - points).clip(min=0)
        points = points.clip(max=high) + excess * room / (room.sum(axis=1, keepdims=True) + 1e-300)
    values = posterior.mean(points) if quantity == "prediction" else posterior.std(points)
    labels = [
        name if span == 1 else f"{name} {mixture.total * (least + span):.4g}"
        for name, least in zip(design.names, low, strict=True)
    ]
    title = names[column] if quantity == "prediction" else f"std of {names[column]}"
    ax = bezier.draw_triangle(
        ax,
        (points - low) / span,
        triangles,
        to_numpy(values)[:, 0],
        title,
        labels,
        "viridis" if quantity == "prediction" else "Blues",
    )
    marks = (
        (record.observations, bezier.OBSERVED),
        (record.having("pending"), {"marker": "^", "color": "C1", "label": "pending"}),
        (record.having("failed"), {"marker": "x", "color": "C3", "label": "failed"}),
    )
    placed = [(design.features(record.settings(runs)), style) for runs, style in marks if runs]
    return bezier.mark_triangle(ax, [((rows - low) / span, style) for rows, style in placed])
