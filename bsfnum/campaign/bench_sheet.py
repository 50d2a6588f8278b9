"""The bench sheet: what to make, what to weigh, what to expect, and where to write the results."""

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from bsfnum._files.storage import PathLike, creating
from bsfnum._support.checks import as_positive
from bsfnum.campaign.intake.bench_columns import Aids
from bsfnum.campaign.model.surrogate import Surrogate, is_informed
from bsfnum.campaign.record.events import Ask, Run, Undo
from bsfnum.campaign.record.record import Record
from bsfnum.campaign.state import State
from bsfnum.design import Mixture
from bsfnum.gp import MAX_POINTS
from bsfnum.tables import Percent, Style, read_table, write_table
from bsfnum.tables.censored import Censored
from bsfnum.tables.table import ID, Table, free_name

if TYPE_CHECKING:
    from pandas import DataFrame


def bench_sheet(
    record: Record, surrogate: Surrogate, runs: Sequence[Run], grams: float | None
) -> tuple["DataFrame", dict[str, Style]]:
    import pandas

    design, aids, settings = record.design, Aids.of(record), record.settings(runs)
    columns, styles = {ID: np.array([run.id for run in runs])} | design.cells(settings), {}
    for factor, amounts in design.split(settings):
        if grams is not None and isinstance(factor, Mixture):
            for name, weights in zip(
                factor.names, (grams * factor.to_points(amounts)).T, strict=True
            ):
                columns[aids.weights[name]] = weights.round(9 - math.floor(math.log10(grams)))
    for output, data in enumerate(record.measurements):
        if is_informed(data) and (fit := surrogate.fit(record, output)) is not None:
            sites = design.features(settings)
            for name, values in zip(
                aids.predictions[record.columns[output]],
                (fit.posterior.predict(sites), *fit.posterior.interval(sites, 0.95)),
                strict=True,
            ):
                columns[name] = np.array([float(f"{each:.4g}") for each in values])
                styles[name] = Style("hint")
    for name, formula in record.aims.computed.items():
        columns[name], styles[name] = formula(design, settings).round(12), Style("hint")
    offers = _typed_columns(record)
    offers[record.own_columns()["status"]] = ("done", "failed", "excluded")
    offers[free_name("note", [*columns, *offers], "run_")] = ()
    for name, options in offers.items():
        columns[name] = np.full(len(runs), None)
        styles[name] = Style("input", options)
    return pandas.DataFrame(columns), styles


def _typed_columns(record: Record) -> dict[str, tuple[str, ...]]:
    """Give the columns of results and their errors, each with the words that its cells offer."""
    offers: dict[str, tuple[str, ...]] = {}
    for number, name in enumerate(record.columns):
        words = record.words(number)
        offers[name] = () if words is None else tuple(words.split("/"))
        if number in record.error_columns:
            offers[record.error_columns[number]] = ()
    return offers


def as_grams(record: Record, grams: float | None) -> float | None:
    if grams is not None and not record.design.mixtures:
        raise ValueError("grams is the weight of a mixture, and this design has none")
    return None if grams is None else as_positive(grams, "grams")


def issue(state: State, runs: Sequence[Run], path: PathLike, grams: float | None) -> None:
    """Write a sheet and make its runs pending, or do neither."""
    frame, styles = bench_sheet(before := state.record, state.surrogate, runs, grams)
    try:
        with creating(path) as temporary:
            temporary.write_bytes(write_table(frame, path, styles))
            state.commit(Ask(tuple(runs)))
    except BaseException:
        if state.record is not before:  # only the sheet's final naming failed
            state.commit(Undo())
        raise


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def read_sheet(
    record: Record,
    path: PathLike,
    outputs: Sequence[str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    most: int = MAX_POINTS,
) -> Table:
    """Read a file's table. A percentage means something only for a part."""
    design, outputs = record.design, outputs or record.outputs or ()
    choices = list(design.categorical)
    known = [ID, *design.names, *(outputs or record.columns), *Aids.of(record).weights.values()]
    known += record.error_columns.values()
    numeric = set(known).difference(choices) if outputs else None
    table = read_table(
        path, known, numeric, most, texts=choices, sheet=sheet, decimal=decimal, censored=True
    )
    totals = {name: mixture.total for mixture in record.design.mixtures for name in mixture.names}
    for name, cells in zip(table.names, table.columns, strict=True):
        for row, cell in enumerate(cells):
            if isinstance(cell, Censored) and isinstance(cell.limit, Percent):
                raise ValueError(
                    f"{table.where(row)} has the percentage {cell} in column {name!r}, whose limit "
                    f"could be {100 * cell.limit:.12g} or {cell.limit:.12g}; remove the percent "
                    "sign, and type the number that is meant"
                )
            if not isinstance(cell, Percent):
                continue
            if name in totals:
                cells[row] = float(f"{cells[row] * totals[name]:.14g}")
            elif name in choices or not (numeric is None or name in numeric):
                cells[row] = f"{100 * cells[row]:.12g}%"
            else:
                raise ValueError(
                    f"{table.where(row)} has the percentage {100 * cells[row]:.12g}% in column "
                    f"{name!r}, which could be {100 * cells[row]:.12g} or {cells[row]:.12g}; "
                    "remove the percent sign or format, and type the number that is meant"
                )
    return table
