"""Maps of a slice through the best recipe: over three parts, or two ranges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator
from matplotlib.tri import Triangulation

from bsfnum._support.arrays import Floats, Ints
from bsfnum.campaign.report.plots.scene import (
    BEST,
    BLUE,
    GREEN,
    ORANGE,
    RED,
    RUNS,
    Scene,
    axes,
    plain,
    scale_of,
    spaced,
)
from bsfnum.design import Design, Mixture
from bsfnum.design.amounts import normalised
from bsfnum.design.cells import Cells

_CORNERS = np.array([[0, 0], [1, 0], [0.5, 3**0.5 / 2]])
_RINGS, _SPOKES, _GRID = 30, 24, 60
_THIN = 1e-6  # of the three parts' sum: a part that is fixed is given this much room


def _values(scene: Scene, output: int | str, quantity: str, settings: Floats) -> tuple[Floats, str]:
    if quantity not in ("prediction", "std"):
        raise ValueError(f"quantity must be 'prediction' or 'std', not {quantity!r}")
    (name, fit), sites = scene.fit(output), scene.record.design.features(settings)
    return (
        (fit.posterior.predict(sites), plain(name))
        if quantity == "prediction"
        else (fit.posterior.std(sites), f"std of {plain(name)}")
    )


def _colours(quantity: str, values: Floats) -> dict[str, Any]:
    norm = LogNorm() if scale_of(values) == "log" else None
    return {
        "cmap": "viridis" if quantity == "prediction" else "Blues",
        "norm": norm,
        "rasterized": True,
    }


def _marks(scene: Scene) -> list[tuple[Floats, dict[str, Any]]]:
    record = scene.record
    marks = [
        (record.settings(record.observations), RUNS | {"label": "runs"}),
        (
            record.settings(record.having("pending")),
            RUNS | {"marker": "^", "s": 30, "color": ORANGE, "label": "pending"},
        ),
        (
            record.settings(record.having("failed")),
            {
                "marker": "x",
                "s": 26,
                "color": RED,
                "zorder": 4,
                "clip_on": False,
                "label": "failed",
            },
        ),
    ]
    return marks + [(scene.anchor, BEST | {"label": "best"})] * scene.has_best


def _mixture(
    design: Design, parts: Sequence[str] | None, anchor: Floats
) -> tuple[Mixture, list[str]]:
    """Give the mixture to draw and three of its parts, by default the largest that can vary."""
    mixtures = [
        each for each in design.factors if isinstance(each, Mixture) and len(each.names) > 2
    ]
    if isinstance(first := design.factors[0], Cells) and first.space.mesh is None:
        mixtures = [Mixture(design.names)] * (
            len(first.space.shapes[0].factors) == 1 and first.space.width > 2
        )
    if parts is None and mixtures:
        amounts = anchor[0, [design.names.index(name) for name in mixtures[0].names]]
        largest = np.lexsort((-amounts, np.ptp(mixtures[0].limits, axis=0) == 0))[:3]
        return mixtures[0], [mixtures[0].names[k] for k in np.sort(largest)]
    for mixture in mixtures:
        if parts is not None and len(parts) == len(set(parts) & set(mixture.names)) == 3:
            return mixture, list(parts)
    raise ValueError(
        f"a ternary plot needs three parts of one mixture; the settings are {list(design.names)}"
    )


def _clipped(polygon: Floats, normal: Floats, most: float) -> Floats:
    """Keep the part of a convex polygon where `normal @ corner <= most`."""
    kept, excess = [], polygon @ normal - most
    for k, corner in enumerate(polygon):
        if (excess[k - 1] > 0) != (excess[k] > 0):
            kept.append(
                corner + (polygon[k - 1] - corner) * excess[k] / (excess[k] - excess[k - 1])
            )
        if excess[k] <= 0:
            kept.append(corner)
    return np.reshape(kept, (-1, 3))


def _region(design: Design, mixture: Mixture, columns: list[int], anchor: Floats) -> Floats:
    """Give the corners of the amounts that three parts may take, with all else as in `anchor`."""
    total, others = anchor[0, columns].sum(), anchor[0].copy()
    others[columns] = 0
    bounds = [mixture.bounds[mixture.names.index(design.names[k])] for k in columns]
    rows: list[Any] = [(normal, *pair) for normal, pair in zip(np.eye(3), bounds, strict=True)]
    for limit in design.limits:
        weights = np.array([limit.coefficients.get(name, 0.0) for name in design.names])
        ends = (
            -np.inf if limit.low is None else limit.low,
            np.inf if limit.high is None else limit.high,
        )
        rows.append((weights[columns], *(end - weights @ others for end in ends)))
    polygon = total * np.eye(3)
    for normal, low, high in rows:
        room = _THIN * total * np.abs(normal).max()
        if np.ptp(normal):
            polygon = _clipped(_clipped(polygon, normal, high + room), -normal, room - low)
    if not total or len(polygon) < 3:
        raise ValueError(
            f"the parts {[design.names[k] for k in columns]} have no room to vary here"
        )
    return np.asarray(polygon)


def _mesh(polygon: Floats) -> tuple[Floats, Ints]:
    """Fill a convex polygon with rings about its centre, and give their points and triangles."""
    shares = np.arange(_SPOKES)[:, None, None] / _SPOKES
    rim = (
        (polygon + shares * (np.roll(polygon, -1, axis=0) - polygon)).swapaxes(0, 1).reshape(-1, 3)
    )
    centre, size = polygon.mean(axis=0), len(rim)
    points = centre + np.sqrt(np.linspace(0, 1, _RINGS))[:, None, None] ** 1.5 * (rim - centre)
    inner = np.arange((_RINGS - 1) * size)
    beside = inner - inner % size + (inner + 1) % size
    triangles = np.hstack([[inner, inner + size, beside + size], [inner, beside + size, beside]])
    return points.reshape(-1, 3), triangles.T


def ternary(
    scene: Scene, output: int | str, quantity: str, parts: Sequence[str] | None, ax: Axes | None
) -> Axes:
    """Draw only what the design allows, with each part's amounts in its own colour."""
    design, anchor = scene.record.design, scene.anchor
    mixture, names = _mixture(design, parts, anchor)
    columns = [design.names.index(name) for name in names]
    polygon, total = _region(design, mixture, columns, anchor), anchor[0, columns].sum()
    spans = np.ptp(polygon, axis=0)
    thin = spans.min() < spans.max() / 4  # then that part goes upwards, and is stretched
    place = np.roll(_CORNERS, int(spans.argmin()) - 2 if thin else 0, axis=0) / total
    points, triangles = _mesh(polygon)
    settings = anchor.repeat(len(points), axis=0)
    settings[:, columns] = points.clip(min=0)
    values, title = _values(scene, output, quantity, settings)
    mesh, ax = Triangulation(points @ place[:, 0], points @ place[:, 1], triangles), axes(ax)
    image = ax.tripcolor(mesh, values, shading="gouraud", **_colours(quantity, values))
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label=title)
    ax.fill(*(polygon @ place).T, fill=False, linewidth=0.8)
    for part, colour in enumerate((BLUE, ORANGE, GREEN)):
        _grid(ax, polygon, place, part, colour)
        ax.plot([], [], color=colour, label=f"\N{ZERO WIDTH SPACE}{plain(names[part], 16)}")
    for rows, style in _marks(scene):
        # With more parts than three, a run is drawn where its ratios of these lie.
        rows = total * normalised(rows[:, columns])
        sides = np.roll(polygon, -1, axis=0) - polygon
        if len(
            rows := rows[
                (np.cross(sides, rows[:, None] - polygon).sum(axis=2) > -1e-9 * total**2).all(
                    axis=1
                )
                & rows.any(axis=1)
            ]
        ):
            ax.scatter(*(rows @ place).T, **style)
    low, high = (polygon @ place).min(axis=0), (polygon @ place).max(axis=0)
    (left, bottom), (right, top) = low - 0.1 * (high - low), high + 0.1 * (high - low)
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="auto" if thin else "equal")
    ax.set_axis_off()
    _legend(ax)
    return ax


def _grid(ax: Axes, polygon: Floats, place: Floats, part: int, colour: str) -> None:
    """Draw lines of equal amounts of one part, and label each beyond one end."""
    low, high, normal = polygon[:, part].min(), polygon[:, part].max(), np.eye(3)[part]
    towards = place[(part + 2) % 3] - place[(part + 1) % 3]
    for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high):
        if not low + 0.02 * (high - low) < tick < high - 0.02 * (high - low):
            continue
        cut = _clipped(polygon, normal, tick)
        ends = cut[np.abs(cut[:, part] - tick) < 1e-9 * polygon.max()] @ place
        ends = ends[np.argsort(ends @ towards)]
        ax.plot(*ends.T, color="white", linewidth=0.5, alpha=0.55)
        offset = 13 * towards / np.hypot(*towards)
        arrow = {"arrowstyle": "-", "color": colour, "shrinkA": 0, "shrinkB": 0, "linewidth": 0.8}
        ax.annotate(
            f"{tick:.4g}",
            ends[-1],
            tuple(offset),
            textcoords="offset points",
            ha="center",
            va="center",
            color=colour,
            fontsize="small",
            arrowprops=arrow,
            bbox={"pad": 0, "color": "none"},
        )


def _legend(ax: Axes) -> None:
    handles = [*ax.lines, *ax.collections]
    handles = [each for each in handles if not str(each.get_label()).startswith("_")]
    ax.legend(
        handles=handles,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        fontsize="small",
        columnspacing=0.8,
        handlelength=1.1,
        handletextpad=0.5,
        markerscale=0.8,
    )


def contour(
    scene: Scene, x: str, y: str, output: int | str, quantity: str, ax: Axes | None
) -> Axes:
    """Draw two ranges, leaving blank what breaks a limit."""
    design = scene.record.design
    ranges = design.ranges
    if x == y or not {x, y} <= set(ranges):
        raise ValueError(
            f"a contour plot needs two of the ranges that vary, which are {list(ranges)}"
        )
    lines = [spaced(r.low, r.high, log=r.log, count=_GRID) for r in (ranges[x], ranges[y])]
    columns, settings = (
        [design.names.index(x), design.names.index(y)],
        scene.anchor.repeat(_GRID**2, axis=0),
    )
    settings[:, columns] = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
    values, title = _values(scene, output, quantity, settings)
    if len(barred := list(design.breaches(settings))) < len(values) - _GRID:
        values[barred] = np.nan
    ax, heights = axes(ax), values.reshape(_GRID, _GRID)
    image = ax.pcolormesh(*lines, heights, shading="gouraud", **_colours(quantity, values))
    ax.figure.colorbar(image, ax=ax, label=title)
    if np.nanmax(values) > np.nanmin(values):
        ax.contour(
            *lines,
            heights,
            norm=image.norm,
            colors="white",
            linewidths=0.5,
            alpha=0.6,
            linestyles="solid",
        )
    for rows, style in _marks(scene):
        if len(rows := rows[~design.outside(rows)[:, columns].any(axis=1)]):
            ax.scatter(*rows[:, columns].T, **style)
    ax.set(
        xlabel=plain(x),
        ylabel=plain(y),
        xscale="log" if ranges[x].log else "linear",
        yscale="log" if ranges[y].log else "linear",
    )
    ax.set(xlim=(ranges[x].low, ranges[x].high), ylim=(ranges[y].low, ranges[y].high))
    _legend(ax)
    return ax
