"""What in some newly recorded runs deserves a second look."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import KDTree

from bsfnum.campaign.intake.matching import runs_at, same_note
from bsfnum.campaign.intake.receipt import Line
from bsfnum.campaign.intake.results import FAIL, FAILED
from bsfnum.campaign.record.events import Run
from bsfnum.campaign.record.record import Record
from bsfnum.design import Mixture
from bsfnum.tables.table import ID, shown

_NEAR = 0.02  # of each factor's range: about what rounding to whole percent moves a blend


def in_runs(before: Record, after: Record, runs: Sequence[Run]) -> Iterator[Line]:
    """Give all that is surprising, without a model, in the runs that an event changed."""
    yield from in_results(before, after, runs)
    yield from in_settings(before, after, runs)
    yield from copies(before, after, runs)
    yield from hidden_factors(before, after, runs)


def in_results(before: Record, after: Record, runs: Sequence[Run]) -> Iterator[Line]:
    """Look at the results that are new, or have changed."""
    for number in range(after.width):
        told = [run for run in runs if _has_new_result(before, run, number)]
        yield from beyond_the_bounds(after, told, number)
        if after.is_pass_fail(number):
            yield from _in_words(before, after, told, number)


def _has_new_result(before: Record, run: Run, number: int) -> bool:
    old = before.runs[run.id].reading(number) if run.id in before.runs else None
    return run.reading(number) not in (None, old)


def beyond_the_bounds(record: Record, runs: Sequence[Run], number: int) -> Iterator[Line]:
    output = record.output(number)
    for run in runs:
        reading = run.reading(number)
        if reading is not None and output.rules_out(reading):
            text = f"{output.name} {reading} is outside its bounds, {output.bounds_text}"
            yield Line("surprise", run.id, f"{text}; it is kept")


def _in_words(before: Record, after: Record, told: Sequence[Run], number: int) -> Iterator[Line]:
    """Name a "fail" that may have been meant of the run, and numbers that now count as words."""
    name = after.columns[number]
    readings = {run.reading(number) for run in after.runs.values()}
    # It is plainly a result only where its opposite is one too, or it has been taken so before.
    plain = any(each and each.value and each.mark in (FAIL.mark, FAILED.mark) for each in readings)
    if not plain and before.words(number) not in (FAIL.mark, FAILED.mark):
        for run in told:
            reading = run.reading(number)
            if reading in (FAIL, FAILED):
                text = (
                    f"{name} '{reading}' was taken as the result of a pass-or-fail output; if the "
                    "run gave no result, undo this, and record it with fail"
                )
                yield Line("surprise", run.id, text)
    if before.is_pass_fail(number):
        return
    if any(run.result(number) is not None for run in before.runs.values()):
        text = f"{name} is now pass or fail, so each earlier 1 is a pass and each 0 a fail"
        yield Line("changed", None, text)


def beyond_the_design(record: Record, runs: Sequence[Run], verb: str) -> Iterator[Line]:
    for row, names in record.design.breaches(record.settings(runs)).items():
        yield Line("surprise", runs[row].id, f"it {verb} outside the design, in {', '.join(names)}")


def in_settings(before: Record, after: Record, runs: Sequence[Run]) -> Iterator[Line]:
    """Look at the settings that were told, and were not simply the plan."""
    told = [
        run
        for run in runs
        if run.id not in before.runs or run.settings != before.runs[run.id].settings
    ]
    yield from beyond_the_design(after, told, "lies")
    for factor, amounts in after.design.split(after.settings(told)):
        if isinstance(factor, Mixture):
            # The error in a sum could all be in one part, for which it may be large.
            gaps = amounts.sum(axis=1, keepdims=True) - factor.total
            free = np.ptp(factor.limits, axis=0) > 0
            for row in np.flatnonzero(
                (factor.deviations(gaps, 0 * gaps)[:, free] > 0.2).any(axis=1)
            ):
                text = f"its parts sum to {amounts[row].sum():.6g}, not {factor.total:.6g}"
                yield Line("surprise", told[row].id, text)
    new = [run for run in told if run.id not in before.runs and run.replicate_of is None]
    if new and (pending := after.having("pending")):
        design, settings, planned = after.design, after.settings(new), after.settings(pending)
        nearest = KDTree(design.keys(planned)).query(design.keys(settings), p=np.inf)[1]
        for row in np.flatnonzero(
            (design.deviations(settings, planned[nearest]) <= _NEAR).all(axis=1)
        ):
            other = pending[nearest[row]].id
            yield Line(
                "surprise",
                new[row].id,
                f"it is nearly run {other}, which is still pending; if they are one, undo this, "
                f"and tell it with {ID} {other}",
            )


def copies(before: Record, after: Record, runs: Sequence[Run]) -> Iterator[Line]:
    """Name the new rows of a table whose results repeat an earlier run's, digit for digit."""
    told = {run.id for run in runs}
    unnamed = {
        r.results: r for r in before.runs.values() if r.told_by == "settings" and r.id not in told
    }
    for run in runs:
        if run.id in before.runs or not run.told_by:
            continue
        twin = (
            unnamed.get(run.results) if run.replicate_of is None else after.runs[run.replicate_of]
        )
        both = zip(run.readings, twin.readings if twin else (), strict=False)
        # Limits, passes and fails are equal as a matter of course.
        pairs = [(a.value, b.value) for a, b in both if a and b and not a.mark and not b.mark]
        # Round numbers, such as scores, are often equal by chance.
        if (
            not twin
            or any(a != b for a, b in pairs)
            or all(float(f"{a:.1g}") == a for a, _ in pairs)
        ):
            continue
        if len(pairs) > 1 or run.replicate_of is not None or _is_one_slip(after, run, twin):
            text = f"it has the very results of run {twin.id}; if they are one run, undo this"
            yield Line("surprise", run.id, text)


def _is_one_slip(record: Record, a: Run, b: Run) -> bool:
    """Tell whether two runs differ in one factor alone."""
    differences = record.settings([a]) != record.settings([b])
    return (
        sum(own.any() for _, own in record.design.split(differences))
        == 1
        < len(record.design.factors)
    )


def hidden_factors(before: Record, record: Record, runs: Sequence[Run]) -> Iterator[Line]:
    """Name the note columns that tell apart runs which the model takes for replicates."""
    noted, seen = [run for run in runs if run.notes and run.results], set[str]()
    for run, twins in zip(noted, runs_at(record, record.settings(noted)), strict=True):
        old = before.runs.get(run.id)
        for name in sorted(run.notes.keys() - seen - set(old.notes if old and old.results else ())):
            for twin in twins:
                if (
                    twin.results
                    and name in twin.notes
                    and not same_note(twin.notes[name], run.notes[name])
                ):
                    seen.add(name)
                    first, second = sorted((twin, run))
                    yield Line(
                        "surprise",
                        None,
                        f"runs {first.id} and {second.id} count as replicates, but column {name!r} "
                        f"has {shown(first.notes[name])} and {shown(second.notes[name])}; if it "
                        "affects the results, it belongs in the design",
                    )
                    break
