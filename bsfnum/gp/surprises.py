"""Find the results that the others cannot explain.

Results that the others contradict are `suspects`. The kernel is tuned again without them, and each
is compared with what the rest predict. One that is far from that is a *surprise*, unless a repeat
or a neighbour is unexpected too, and the fit with both included does follow it.
"""

from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Bools, Floats, Ints
from bsfnum.gp.comparison import shortfall
from bsfnum.gp.defaults import Defaults
from bsfnum.gp.layout import Layout
from bsfnum.gp.replicates import Readings
from bsfnum.gp.selection import Explanation, Scale, explain
from bsfnum.gp.suspects import Patch, patch_rows

_SCREENINGS = 4  # with the worst surprises set aside, lesser ones show


class Screening(NamedTuple):
    """The explanation of the readings numbered `kept`. The others are surprises.

    Attributes:
        excused: Marks those of `kept` that are far from what the rest predict, but are followed.
    """

    explanation: Explanation
    kept: Ints
    excused: Bools


def screen(layout: Layout, readings: Readings, scale: Scale, defaults: Defaults) -> Screening:
    kept = np.arange(len(readings.values))
    excused = np.full(len(kept), np.nan)  # what was expected of far results that may yet stay
    explanation = explain(layout, readings, scale, defaults)
    for _ in range(_SCREENINGS):
        patches = [Patch(explanation, rows) for rows in patch_rows(explanation)]
        verdict = _settled(explanation, patches, scale)
        excused[kept] = np.where(np.isnan(verdict.expected), excused[kept], verdict.expected)
        if verdict.rest is None:
            break
        kept = kept[~verdict.are_surprises]
        explanation = verdict.rest

    explanation = explanation.finished()
    overruled = _overruled(explanation, excused[kept])
    if len(overruled):
        kept = np.delete(kept, overruled)
        explanation = explain(layout, readings.take(kept), scale, defaults).finished()
    return Screening(explanation, kept, ~np.isnan(excused[kept]))


def _overruled(explanation: Explanation, expected: Floats) -> Ints:
    """Give the far results that a finished fit takes for noise, though its first kernel did not."""
    rows = np.flatnonzero(~np.isnan(expected))
    if not len(rows) or not explanation.is_whole:
        return rows[:0]
    readings = explanation.readings
    groups = readings.groups[rows]
    fitted = explanation.predict(readings.sites[groups])
    means = np.bincount(groups, readings.values[rows])[groups] / np.bincount(groups)[groups]
    # A result that has been repeated is not noise at all, so half way to it is not far enough.
    most = np.where(readings.is_repeated[rows], explanation.defaults.repeat_shortfall, 0.5)
    return rows[shortfall(fitted, means, expected[rows]) > most]


class _Verdict(NamedTuple):
    """What `Patch.verdicts` gives for every reading, and the explanation of the others."""

    are_surprises: Bools
    expected: Floats
    rest: Explanation | None


def _settled(explanation: Explanation, patches: list[Patch], scale: Scale) -> _Verdict:
    """Judge the suspects. If some are cleared, judge the others again with those put back."""
    readings = explanation.readings
    held = np.zeros(len(readings.values), bool)
    expected = np.full(len(held), np.nan)
    for patch in patches:
        held[patch.rows] = patch.held
    while held.any() and len(np.unique(readings.groups[~held])) > 1:
        others = readings.take(np.flatnonzero(~held))
        rest = explain(explanation.layout, others, scale, explanation.defaults)
        judge = rest.with_uneven_noise(thorough=False)
        count = held.sum()
        for patch in patches:
            rows = patch.rows[patch.held]
            if len(rows):
                held[rows], expected[rows] = patch.verdicts(judge)
                patch.held = held[patch.rows]
        if held.sum() == count:
            return _Verdict(held, expected, rest)
    return _Verdict(held, expected, None)
