"""Fill in the template."""

import base64
import io
import itertools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bsfnum.campaign import formatting, frames
from bsfnum.campaign.analysis import answers, caveats
from bsfnum.campaign.analysis.recommendation import recommended
from bsfnum.campaign.analysis.status import status
from bsfnum.campaign.model.doubts import Doubt, doubts
from bsfnum.campaign.model.surrogate import FEWEST, distinct
from bsfnum.campaign.record.events import Change, Run
from bsfnum.campaign.record.record import Record
from bsfnum.campaign.report import plots
from bsfnum.campaign.report.plots.scene import Scene
from bsfnum.campaign.report.summary import summary
from bsfnum.tables.table import ID, shown

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_OUTPUTS, _MOST_TRACES, _MOST_PAIRS, _MOST_FRONT = 4, 6, 3, 15
_STYLE: Any = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
}


class Picture(NamedTuple):
    caption: str
    source: str


def _picture(
    caption: str, draw: Callable[[Any], object], height: float = 3.1, panels: int = 0
) -> Picture:
    """Draw at a phone's width. With `panels`, `draw` takes that many axes, two to a row."""
    figure = Figure(figsize=(4.4, height), layout="constrained")
    if panels:
        grid = figure.subplots(-(-panels // 2), min(panels, 2), squeeze=False, sharey=True).ravel()
        for spare in grid[panels:]:
            spare.remove()
        draw(grid[:panels])
        for ax in grid[1:panels:2]:
            ax.set_ylabel("")
    else:
        draw(figure.subplots())
    figure.savefig(
        data := io.BytesIO(),
        format="svg",
        dpi=120,
        metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]),
    )
    return Picture(
        caption, "data:image/svg+xml;base64," + base64.b64encode(data.getvalue()).decode()
    )


def _progress(scene: Scene) -> Iterator[Picture]:
    aims, record = scene.record.aims, scene.record
    names: list[str | None] = [None] if aims.is_weighted else list(aims.objectives)
    names = [*names, *aims.specifications] or list(record.columns)
    for name in names[:_MOST_OUTPUTS] if record.observed else ():
        yield _picture(
            f"{name or 'The score'}, as measured, by run.", partial(plots.progress, scene, name)
        )


def _fronts(scene: Scene) -> Iterator[Picture]:
    for pair in itertools.islice(
        itertools.combinations(scene.record.aims.objectives, 2), _MOST_PAIRS
    ):
        yield _picture(
            f"{pair[1]} against {pair[0]}, as the model sees the runs. Hollow ones are outside "
            "the specifications or the design.",
            partial(plots.front, scene, pair),
        )


def _factors(scene: Scene, name: str) -> Iterator[Picture]:
    ranked = scene.effects[scene.effects.output == name].factor.tolist()
    height = 0.9 + 0.24 * min(len(ranked), 12)
    yield _picture(
        f"How much each setting moves {name}.", partial(plots.importances, scene, name), height
    )

    def traces(panels: Iterable[Axes]) -> None:
        for factor, ax in zip(ranked, panels, strict=False):
            plots.trace(scene, factor, name, ax)

    count = min(len(ranked), _MOST_TRACES)
    caption = (
        f"{name} as one setting moves, with its 95% band. A dotted line is outside the design."
    )
    yield _picture(caption, traces, 0.4 + 1.5 * -(-count // 2), count)


def _slices(scene: Scene, name: str) -> Iterator[Picture]:
    """Map the settings that matter most, unless even they would show nothing but noise."""
    design, rows = scene.record.design, scene.effects[scene.effects.output == name]
    ranked, matter = rows.factor.tolist(), set(rows.factor[rows.importance > 0.01])
    held = {
        k: formatting.number(column.tolist()[0]) for k, column in design.cells(scene.anchor).items()
    }

    def caption(varied: list[str]) -> str:
        fixed = [f"{k} {value}" for k, value in held.items() if k not in varied]
        return f"{name} over {formatting.listed(varied)}" + (
            f", at {formatting.listed(fixed)}." if 0 < len(fixed) < 9 else "."
        )

    for factor in design.factors:
        if factor.is_blend and len(factor.names) > 2 and matter & set(factor.names):
            parts = [each for each in ranked if each in factor.names][:3]
            parts = [each for each in factor.names if each in parts]
            with suppress(ValueError):  # the best recipe may leave these three no room
                yield _picture(
                    caption(parts), partial(plots.ternary, scene, name, "prediction", parts), 3.7
                )
    ranges = design.ranges
    if len(pair := [each for each in ranked if each in ranges][:2]) == 2 and pair[0] in matter:
        yield _picture(
            caption(pair), partial(plots.contour, scene, pair[0], pair[1], name, "prediction"), 3.5
        )


def _corrections(record: Record) -> dict[int, list[str]]:
    """Give what each run's results, and its settings once measured, used to be."""
    latest: dict[int, Run] = {}
    found: dict[int, list[str]] = defaultdict(list)
    for run in (run for event in record.events if isinstance(event, Change) for run in event.runs):
        if (old := latest.get(run.id)) is not None and old.results:
            cells = (record.design.cells(record.settings([each])) for each in (old, run))
            before, after = (
                {name: column.tolist()[0] for name, column in each.items()} for each in cells
            )
            before |= {name: record.shown(old, k) for k, name in enumerate(record.columns)}
            after |= {name: record.shown(run, k) for k, name in enumerate(record.columns)}
            found[run.id] += [
                f"{n} was {shown(v)}"
                for n, v in before.items()
                if v is not None and v != after.get(n)
            ]
        latest[run.id] = run
    return found


def _runs(record: Record, suspects: list[Doubt]) -> dict[str, Any]:
    frame, own, corrections = (
        frames.runs_frame(record),
        record.own_columns(record.note_names),
        _corrections(record),
    )
    columns = [ID, own["batch"], *record.design.names, *record.columns, *record.aims.computed]
    rows = []
    for cells in (
        frame[columns].astype(object).where(frame[columns].notna(), "").to_numpy().tolist()
    ):
        run = record.runs[cells[0]]
        doubted = [each for each in suspects if each.id == run.id]
        remarks = [each.remark for each in doubted]
        if run.reason:
            remarks.append(run.reason)
        remarks += corrections[run.id]
        remarks += [f"replicate of {run.replicate_of}"] * (run.replicate_of is not None)
        remarks += [f"{name}: {cell}" for name, cell in run.notes.items()]
        flag = "suspect" if doubted else run.status
        rows.append(
            {
                "cells": [formatting.number(cell, 6) for cell in cells],
                "status": run.status,
                "flag": flag,
                "remarks": "; ".join(remarks),
            }
        )
    return {"columns": ["run", "batch", *columns[2:]], "rows": rows}


def _recipes(record: Record, recipes: list["DataFrame"]) -> list[tuple[str, list[str]]]:
    """Give a row for each setting, output and specification, across some one-row frames."""
    own, rows = partial(answers.own_column, record), [each.iloc[0] for each in recipes]
    lines = [
        (name, [formatting.number(row[name], 6) for row in rows]) for name in record.design.names
    ]
    for name in (n for n in (*record.columns, *record.aims.computed) if n in rows[0]):
        ends = [own(f"{name}_{end}") for end in ("low", "high")] * (name in record.columns)
        spans = [
            f" ({' to '.join(formatting.number(row[end]) for end in ends)})" * bool(ends)
            for row in rows
        ]
        lines.append(
            (
                name,
                [
                    formatting.number(row[name]) + span
                    for row, span in zip(rows, spans, strict=True)
                ],
            )
        )
    if record.aims.is_weighted:
        lines.append(("score", [formatting.number(row[own("score")]) for row in rows]))
    for name, window in record.aims.specifications.items():
        lines.append(
            (
                f"chance of {window.wording(name)}",
                [formatting.chance(row[own(f"{name}_chance")]) for row in rows],
            )
        )
    return lines


def render(scene: Scene, title: str) -> str:
    record, surrogate, aims = scene.record, scene.surrogate, scene.record.aims
    fits = {
        name: fit
        for name, fit in surrogate.fits(record).items()
        if distinct(record.measurements[record.columns.index(name)]) >= FEWEST
    }
    explained = {
        n: max(0.0, 1 - (fit.error / fit.spread) ** 2) if fit.spread else 0.0
        for n, fit in fits.items()
    }
    pictured = sorted((n for n in fits if fits[n].spread), key=lambda n: n not in aims.goals)[
        :_MOST_OUTPUTS
    ]
    answered = scene.has_best and set(aims.measured) <= set(fits) and record.observed > 0
    has_factors = bool(fits) and not (
        record.design.space is not None and record.design.space.n_cells > 1
    )
    found = status(record, surrogate, None)
    suspects = doubts(record, surrogate)
    page: dict[str, Any] = {
        "title": title,
        "has_passes": any(map(record.is_pass_fail, range(record.width))),
        "status": found,
        "suspects": [f"Run {each.id}: {each}." for each in suspects],
        "runs": _runs(record, suspects),
    }
    best = answers.described(record, surrogate, scene.anchor) if answered else None
    if best is not None:
        made = answers.described(record, surrogate, recommended(record, surrogate, 1, made=True))
        recipes = {"Best predicted": best} | {f"Best made: run {id}": made for id in made[ID]}
        page["recipes"] = list(recipes), _recipes(record, list(recipes.values()))
        texts = caveats.of_recommendation(record, surrogate, scene.anchor)
        page["caveats"] = [f"Take care: {text}." for text in texts]
    page["summary"] = summary(
        record, found, best, scene.effects if has_factors else None, explained
    )
    page["trust"] = [
        (
            n,
            formatting.number(fit.error, 2),
            formatting.number(fit.noise_std, 2),
            f"{np.floor(100 * explained[n]):.0f}%",
        )
        for n, fit in fits.items()
    ]
    # The browser draws the text, in its own fonts, so a glyph that Matplotlib lacks is no loss.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        page["progress"] = list(_progress(scene))
        if answered and len(aims.objectives) > 1:
            front = answers.described(record, surrogate, answers.front_settings(record, surrogate))
            columns, step = (
                [ID, *record.design.names, *aims.goals],
                len(front) // (_MOST_FRONT + 1) + 1,
            )
            cells = [
                [formatting.number(cell) for cell in row]
                for row in front[columns][::step].astype(object).to_numpy()
            ]
            page["front"] = {
                "pictures": list(_fronts(scene)),
                "columns": ["run", *columns[1:]],
                "rows": cells,
                "size": len(front),
            }
        page["factors"], page["slices"] = [], []
        for name in pictured if has_factors else ():
            page["factors"].append((name, list(_factors(scene, name))))
            page["slices"] += _slices(scene, name)
        page["checks"] = [
            _picture(
                f"{name}: the nearer the line, the better.", partial(plots.left_out, scene, name)
            )
            for name in pictured
        ]
    page |= {
        "design": formatting.factors(record.design),
        "anchor": "the best recipe" if scene.has_best else "a central recipe",
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(page)
