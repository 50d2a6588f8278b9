"""Pictures of a campaign."""

from collections.abc import Sequence

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bsfnum._inputs import to_numpy
from bsfnum.bezier.smooth import SmoothFitResult
from bsfnum.campaign.domain import SAME, Domain
from bsfnum.campaign.record import Record
from bsfnum.campaign.results import output_columns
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
    domain: Domain,
    record: Record,
    fit: SmoothFitResult,
    output: int | str,
    quantity: str,
    ax: Axes | None,
) -> Axes:
    """Draw the least triangle that holds the domain, leaving blank what is beyond its limits."""
    space, names = domain.space, output_columns(record)
    if space.mesh is not None or space.shapes[0].dimensions != (2,):
        raise ValueError(f"a ternary plot needs three parts on one simplex, not {space}")
    if quantity not in ("prediction", "std"):
        raise ValueError(f"quantity must be 'prediction' or 'std', not {quantity!r}")
    if output not in (*names, *range(len(names))):
        raise ValueError(f"output {output!r} is not among {list(names)}, by name or number")
    column = names.index(output) if isinstance(output, str) else output
    low, high = (np.zeros(3), np.ones(3)) if domain.mixture is None else domain.mixture.limits
    span = max(1 - low.sum(), SAME)
    rows, triangles = bezier.tessellate(space.shapes[0], _RESOLUTION)
    # Rows past a limit are drawn at the limit, so the patch keeps its shape however thin it is.
    points = low + span * rows
    for _ in range(3):
        excess = (points - high).clip(min=0).sum(axis=1, keepdims=True)
        room = (high - points).clip(min=0)
        points = points.clip(max=high) + excess * room / (room.sum(axis=1, keepdims=True) + 1e-300)
    values = fit.model(points) if quantity == "prediction" else fit.posterior.std(points)
    labels = [
        name if span == 1 else f"{name} {domain.total * (least + span):.4g}"
        for name, least in zip(domain.names, low, strict=True)
    ]
    title = names[column] if quantity == "prediction" else f"std of {names[column]}"
    ax = bezier.draw_triangle(
        ax,
        (points - low) / span,
        triangles,
        to_numpy(values)[:, column],
        title,
        labels,
        "viridis" if quantity == "prediction" else "Blues",
    )
    marks = (
        (record.observed, bezier.OBSERVED),
        (record.asked.take(record.waiting), {"marker": "^", "color": "C1", "label": "pending"}),
        (record.failed, {"marker": "x", "color": "C3", "label": "failed"}),
    )
    return bezier.mark_triangle(
        ax, [((p.points - low) / span, style) for p, style in marks if p.size]
    )
