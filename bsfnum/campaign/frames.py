"""The record as DataFrames."""

from collections.abc import Sequence

import numpy as np
import pandas

from bsfnum._support.arrays import Floats
from bsfnum.campaign import arguments
from bsfnum.campaign.batch import Batch
from bsfnum.campaign.intake import matching
from bsfnum.campaign.intake.rows import Row
from bsfnum.campaign.record.events import Run
from bsfnum.campaign.record.readings import Readings
from bsfnum.campaign.record.record import Record
from bsfnum.tables.table import ID


def _frame(
    record: Record, ids: Sequence[int | None], settings: Floats, runs: Sequence[Run | None]
) -> pandas.DataFrame:
    """Give IDs, settings, and the results of `runs`, each beside its errors. None is blank."""
    columns = {ID: pandas.array(ids, "Int64")} | record.design.cells(settings)
    for number, name in enumerate(record.columns):
        readings = [None if run is None else record.reading(run, number) for run in runs]
        columns[name] = _result_column(readings, record.is_pass_fail(number))
        if number in record.error_columns:
            errors = [None if run is None else run.error(number) for run in runs]
            columns[record.error_columns[number]] = np.array(errors, np.float64)
    return pandas.DataFrame(columns)


def _result_column(readings: Readings, pass_fail: bool) -> pandas.Series:
    """Give floats, unless the results include limits or are passes and fails."""
    cells = [np.nan if each is None else each.cell for each in readings]
    marked = pass_fail or any(each is not None and each.mark for each in readings)
    return pandas.Series(cells, dtype=object if marked else np.float64)


def results_frame(record: Record) -> pandas.DataFrame:
    runs = record.observations + record.having("pending")
    return _frame(record, [run.id for run in runs], record.settings(runs), runs)


def blank_sheet(record: Record, points: arguments.PointsLike) -> pandas.DataFrame:
    """Give IDs to the points that await results. Any other row is a new experiment."""
    if isinstance(points, Batch):
        rows = arguments.plain_rows(record, points)
    else:
        rows = [Row("", None, each, each > 0) for each in arguments.settings_of(record, points)]
    runs = matching.of_points(record, rows)
    ids = [run.id if run and run.status in ("pending", "partial") else None for run in runs]
    settings = np.reshape([row.settings for row in rows], (-1, len(record.design.names)))
    return _frame(record, ids, settings, [None] * len(rows))


def runs_frame(record: Record) -> pandas.DataFrame:
    runs, notes = sorted(record.runs.values()), record.note_names
    own, ids = record.own_columns(notes), [run.id for run in runs]
    frame = _frame(record, ids, record.settings(runs), runs)
    frame.insert(1, own["batch"], pandas.array([run.batch for run in runs], "Int64"))
    frame.insert(2, own["time"], np.array([record.times[id] for id in ids], "datetime64[s]"))
    frame.insert(3, own["status"], [run.status for run in runs])
    for name, formula in record.aims.computed.items():
        frame[name] = formula(record.design, record.settings(runs))
    frame[own["reason"]] = [run.reason for run in runs]
    frame[own["replicate_of"]] = pandas.array([run.replicate_of for run in runs], "Int64")
    noted = pandas.DataFrame([run.notes for run in runs], columns=list(notes))
    return pandas.concat([frame, noted], axis=1)
