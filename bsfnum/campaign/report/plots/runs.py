"""Pictures of the runs: progress, the front, and how well each is predicted by the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bsfnum._support.arrays import Floats
from bsfnum.campaign.analysis import answers
from bsfnum.campaign.goals import Maximize, Objective, Target
from bsfnum.campaign.model.doubts import doubts
from bsfnum.campaign.report.plots.scene import (
    BEST,
    BLUE,
    GREEN,
    GREY,
    RED,
    Scene,
    axes,
    legend,
    plain,
    scale_of,
)

_MOST_NAMED = 8


def learning_curve(scene: Scene, ax: Axes | None) -> Axes:
    record = scene.record
    if not record.rounds:
        raise RuntimeError("there is no learning curve until results have been told")
    errors = np.array(scene.surrogate.learning_curve(record))
    counts = np.array([count for count, _ in record.rounds])
    known = ~np.isnan(errors).all(axis=1)
    ax = axes(ax)
    lines = ax.plot(counts[known], errors[known], marker="o", markersize=4)
    for text in ax.legend(lines, record.columns, fontsize="small").get_texts():
        text.set_parse_math(False)
    scale = "log" if (errors > 0).any() else "linear"
    ax.set(xlabel="observations", ylabel="leave-one-out RMS error", yscale=scale)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def progress(scene: Scene, name: str | None, ax: Axes | None) -> Axes:
    """Draw the measured values by run, and the best so far that met the specifications."""
    record, aims = scene.record, scene.record.aims
    if not (runs := sorted(record.observations)):
        raise RuntimeError("there is no progress until results have been told")
    values, ids = record.values(runs), np.array([run.id for run in runs])
    goal: Objective | None = None
    if name is None and aims.is_weighted:
        name, shown, goal = "score", aims.score(values), Maximize()
    elif (name := name or next(iter(aims.objectives or aims.goals or values))) in values:
        shown, goal = values[name], aims.objectives.get(name)
    else:
        raise ValueError(f"output {name!r} is not among {list(values)}")
    met = aims.meets(values)
    met[list(record.design.breaches(record.settings(runs)))] = False
    sources = [name] if name in values else list(aims.objectives)
    suspect = np.isin(ids, [each.id for each in doubts(record, scene.surrogate, sources)])
    ax = axes(ax)
    if not suspect.all():  # a surprising value is drawn at the edge of the others
        told, shown = shown, np.where(suspect, shown.clip(*_span(shown[~suspect])), shown)
        for row in np.flatnonzero(suspect)[:_MOST_NAMED]:
            _flag(ax, f"{told[row]:.4g}", ids[row], shown[row], ids[row] < ids.mean())
    groups: list[tuple[Any, dict[str, Any]]] = [
        (
            met & ~suspect,
            {"color": BLUE, "label": "in specification" if aims.specifications else "runs"},
        ),
        (~met & ~suspect, {"color": "white", "edgecolor": GREY, "label": "outside"}),
        (suspect, {"color": RED, "marker": "x", "label": "unconfirmed"}),
    ]
    for rows, style in groups:
        if rows.any():
            ax.scatter(ids[rows], shown[rows], s=18, zorder=3, **style)
    if goal is not None and (counted := met & ~suspect & ~np.isnan(shown)).any():
        merits = goal.merit(shown[counted])
        leaders = np.flatnonzero(merits == np.maximum.accumulate(merits))
        steps = np.append(ids[counted][leaders], ids[-1]), shown[counted][[*leaders, leaders[-1]]]
        ax.step(*steps, where="post", color=BLUE, label="best so far")
    if isinstance(goal, Target):
        ax.axhline(goal.value, color=GREEN, linestyle="--", label="target")
    ax.set(xlabel="run", ylabel=plain(name), yscale=scale_of(shown))
    if window := aims.specifications.get(name):
        for end in (each for each in window.ends if np.isfinite(each)):
            ax.axhline(end, color=GREEN, linestyle="--")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax, 4)
    return ax


def _flag(ax: Axes, text: str, x: float, y: float, rightwards: bool) -> None:
    backing = {"color": "white", "alpha": 0.8, "pad": 1}
    offset, side = ((7, 0), "left") if rightwards else ((-7, 0), "right")
    ax.annotate(
        text,
        (x, y),
        offset,
        textcoords="offset points",
        ha=side,
        va="center",
        color=RED,
        fontsize="small",
        bbox=backing,
        zorder=5,
    )


def _span(values: Floats) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    return (values.min(), values.max()) if len(values) else (-np.inf, np.inf)


def front(scene: Scene, names: Sequence[str] | None, ax: Axes | None) -> Axes:
    """Draw the runs as the model sees them, in two objectives."""
    record, objectives = scene.record, list(scene.record.aims.objectives)
    names = objectives[:2] if names is None else names
    if len(names) != 2 or not set(names) <= set(objectives):
        raise ValueError(f"a front is drawn in two of the objectives, which are {objectives}")
    leading = answers.described(
        record, scene.surrogate, answers.front_settings(record, scene.surrogate)
    )
    every, best = (
        answers.described(record, scene.surrogate, each)
        for each in (record.settings(record.observations), scene.anchor)
    )
    eligible = np.array(every.get(answers.own_column(record, "meets"), [True] * len(every)), bool)
    eligible[list(record.design.breaches(record.settings(record.observations)))] = False
    ax = axes(ax)
    for rows, colour, label in (
        (every[eligible], GREY, "beaten"),
        (every[~eligible], "white", "outside"),
    ):
        if len(rows):
            ax.scatter(
                rows[names[0]],
                rows[names[1]],
                s=14,
                color=colour,
                edgecolor=GREY,
                linewidth=0.7,
                label=label,
            )
    ax.scatter(leading[names[0]], leading[names[1]], s=28, color=BLUE, zorder=3, label="front")
    ax.scatter(best[names[0]], best[names[1]], label="best", **BEST)
    ax.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
    ax.set(xscale=scale_of(every[names[0]].to_numpy()), yscale=scale_of(every[names[1]].to_numpy()))
    legend(ax, 4)
    return ax


def left_out(scene: Scene, output: int | str, ax: Axes | None) -> Axes:
    name, fit = scene.fit(output)
    data, predicted = scene.record.measurements[scene.output(output)], fit.left_out
    trusted = np.delete(np.arange(len(predicted)), fit.surprises)
    (ax := axes(ax)).scatter(
        data.values[trusted], predicted[trusted], s=16, color=BLUE, alpha=0.8, linewidth=0
    )
    both = np.append(data.values[trusted], predicted)
    ax.plot([both.min(), both.max()], [both.min(), both.max()], color=GREY, linewidth=1, zorder=0)
    ax.set(
        xscale=(scale := scale_of(both)),
        yscale=scale,
        xlabel=f"{plain(name)}, measured",
        ylabel="predicted from the other runs",
    )
    # A surprising value is drawn at the edge, or it would squeeze all the others into a corner.
    low, high = ax.set_xlim(ax.get_xlim())
    for row in fit.surprises[:_MOST_NAMED].tolist():
        x = min(max(data.values[row], low), high)
        ax.scatter(x, predicted[row], color=RED, marker="x", zorder=3, clip_on=False)
        _flag(
            ax,
            f"run {data.ids[row]}: {data.values[row]:.4g}",
            x,
            predicted[row],
            x < (low + high) / 2,
        )
    return ax
