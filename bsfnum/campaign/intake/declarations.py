"""What a change in the outputs' bounds, scales or error columns means for the runs so far."""

from collections.abc import Iterator

from bsfnum.campaign.intake import consistency, results
from bsfnum.campaign.intake.consistency import Placed
from bsfnum.campaign.intake.receipt import Line
from bsfnum.campaign.record.events import Run
from bsfnum.campaign.record.outputs import Output
from bsfnum.campaign.record.record import Record
from bsfnum.tables import Percent
from bsfnum.tables.numerals import as_numbers
from bsfnum.tables.table import Table, loosely


def redeclared(record: Record, outputs: tuple[Output, ...]) -> tuple[tuple[Run, ...], list[Line]]:
    """Give the runs that change and the receipt's lines, or refuse what the results do not fit."""
    texts: list[str] = []
    for number, output in enumerate(outputs):
        _require_fit(record, number, output)
        texts += _differences(record.output(number), output)
    runs = list(record.runs.values())
    moved = _moved_error_columns(record, outputs)
    for number in moved:
        column = record.output(number).error
        if column is not None and any(run.error(number) is not None for run in runs):
            runs = [_error_as_note(run, number, column) for run in runs]
            texts.append(f"the standard errors in {column!r} are now only notes")
    for number in moved:
        column = _note_column(runs, outputs[number].error)
        if column is not None:
            runs = _notes_as_errors(runs, number, len(outputs), column)
            texts.append(
                f"the notes in {column!r} are now standard errors of {outputs[number].name}"
            )
    changed = tuple(run for run in runs if run != record.runs[run.id])
    return changed, [Line("changed", None, text) for text in texts]


def _require_fit(record: Record, number: int, output: Output) -> None:
    if record.is_pass_fail(number) and not output.may_be_pass_fail:
        raise ValueError(
            f"{output.name!r} holds passes and fails, so it cannot be "
            f"{', '.join(output.declarations)}; give only its name"
        )
    readings = {run.id: run.reading(number) for run in record.observations}
    used = [Placed(f"run {id}", each) for id, each in readings.items() if each is not None]
    faults = list(consistency.against_log_scale(output, used))
    if faults:
        raise ValueError(
            f"{faults[0]} Correct or exclude each such run first; there are {len(faults)} in all"
        )


def _differences(old: Output, new: Output) -> Iterator[str]:
    if (old.low, old.high) != (new.low, new.high):
        yield f"{new.name}: {old.bounds_text} is now {new.bounds_text}"
    if old.scale != new.scale:
        yield f"the scale of {new.name} was {old.scale}, and is now {new.scale}"
    if old.error != new.error:
        was, now = ("none" if each.error is None else repr(each.error) for each in (old, new))
        yield f"the error column of {new.name} was {was}, and is now {now}"


def _moved_error_columns(record: Record, outputs: tuple[Output, ...]) -> list[int]:
    """Give the outputs whose errors now come from other cells. A renamed column keeps its own."""
    old_columns = set(map(loosely, [*record.note_names, *record.error_columns.values()]))
    new_columns = {loosely(each.error) for each in outputs if each.error is not None}
    moved = []
    for number, output in enumerate(outputs):
        old = record.output(number).error
        if old is None or output.error is None:
            renamed = False
        elif loosely(old) == loosely(output.error):
            renamed = True
        else:
            renamed = loosely(output.error) not in old_columns and loosely(old) not in new_columns
        if old != output.error and not renamed:
            moved.append(number)
    return moved


def _note_column(runs: list[Run], column: str | None) -> str | None:
    """Give the runs' spelling of a column, if their notes have it."""
    if column is None:
        return None
    names = dict.fromkeys(name for run in runs for name in run.notes)
    return next((name for name in names if loosely(name) == loosely(column)), None)


def _error_as_note(run: Run, output: int, column: str) -> Run:
    if run.error(output) is None:
        return run
    errors = list(run.errors)
    errors[output] = None
    return run.with_errors(errors)._replace(notes={**run.notes, column: run.error(output)})


def _notes_as_errors(runs: list[Run], output: int, width: int, column: str) -> list[Run]:
    table = Table((), (), [run.id for run in runs], "the record's")
    # A note that came from a file is still the text that it was there.
    notes = {column: [run.notes.get(column) for run in runs]}
    cells = as_numbers(notes, None, None, table.where)[column]
    if any(isinstance(cell, Percent) for cell in cells):
        raise ValueError(
            f"the notes in {column!r} hold percentages; correct them to the output's own units"
        )
    changed = []
    for run, error in zip(
        runs, results.errors_in(table.with_only(column, cells), column), strict=True
    ):
        errors = [error if number == output else run.error(number) for number in range(width)]
        kept = {name: cell for name, cell in run.notes.items() if name != column}
        changed.append(run.with_errors(errors)._replace(notes=kept))
    return changed
