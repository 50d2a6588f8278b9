"""Pictures of which factors matter, and how."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bsfnum.campaign.report.plots.scene import (
    BEST,
    BLUE,
    GREEN,
    Scene,
    axes,
    plain,
    scale_of,
    spaced,
)
from bsfnum.gp.transforms import Logarithmic

_MOST_BARS = _MOST_OPTIONS = 12


def importances(scene: Scene, output: int | str, ax: Axes | None) -> Axes:
    name = scene.fit(output)[0]
    rows = scene.effects[scene.effects.output == name][:_MOST_BARS]
    (ax := axes(ax)).barh(range(len(rows)), rows.importance, color=BLUE)
    ax.set_yticks(range(len(rows)), [plain(each, 22) for each in rows.factor])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(xlabel=f"share of the variation in {plain(name)}", xlim=(0, None))
    ax.invert_yaxis()
    return ax


def trace(scene: Scene, factor: str, output: int | str, ax: Axes | None) -> Axes:
    """Vary one column from the best recipe, with the 95% band of the response."""
    design, anchor, (name, fit) = scene.record.design, scene.anchor, scene.fit(output)
    if factor not in design.names:
        raise ValueError(f"{factor!r} is not among the settings, {list(design.names)}")
    column = design.names.index(factor)
    [owner] = [each for each in design.factors if factor in each.names]
    if owner.codes is not None:
        values = owner.draw(len(owner.codes), np.random.default_rng(0))[:, 0]
    else:
        log = bool(owner.axes) and owner.axes[owner.names.index(factor)].log
        values = spaced(*design.extent[:, column].tolist(), log=log, count=120)
    settings = design.with_column(anchor.repeat(len(values), axis=0), column, values)
    sites, ax = design.features(settings), axes(ax)
    marginal = fit.posterior.marginal(sites)
    mean = marginal.prediction
    low, high = marginal.interval(0.95)
    here = anchor[0, column]
    if owner.codes is not None:
        ranked = np.argsort(-mean, kind="stable")
        rows = ranked[np.sort(np.argsort(values[ranked] != here, kind="stable")[:_MOST_OPTIONS])]
        spread = np.abs([mean - low, high - mean])[:, rows]
        ax.errorbar(range(len(rows)), mean[rows], spread, fmt="o", color=BLUE, capsize=3)
        labels = [plain(each, 12) for each in design.cells(settings[rows])[factor]]
        tilt: dict[str, Any] = {"rotation": 40, "ha": "right"} if sum(map(len, labels)) > 22 else {}
        ax.set_xticks(range(len(rows)), labels, **tilt)
        ax.set_xlim(-0.5, len(rows) - 0.5)
        here = float((values[rows] == here).argmax())
    else:
        # Where another part's bound or a limit is broken, the line goes on as dots.
        inside = ~np.isin(np.arange(len(values)), list(design.breaches(settings)))
        ax.plot(values, mean, color=BLUE, linestyle=":", linewidth=1)
        ax.plot(values, np.where(inside, mean, np.nan), color=BLUE)
        ax.fill_between(values, low, high, color=BLUE, alpha=0.16, linewidth=0)
        ax.set_xscale("log" if log else "linear")
    scale = scale_of(fit.values) if isinstance(marginal.transform, Logarithmic) else "linear"
    ax.set(xlabel=plain(factor), ylabel=plain(name), yscale=scale)
    if scene.has_best:
        star: dict[str, Any] = BEST | {"s": 110}
        ax.scatter(here, fit.posterior.predict(design.features(anchor)), **star)
    if window := scene.record.aims.specifications.get(name):
        for end in (each for each in window.ends if np.isfinite(each)):
            ax.axhline(end, color=GREEN, linestyle="--", linewidth=1)
    return ax
