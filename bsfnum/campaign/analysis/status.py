"""Where a campaign stands, and what more runs are likely to bring."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.acquisition import asking
from bsfnum.campaign.acquisition.improvement import Improvement
from bsfnum.campaign.goals import Maximize, Target
from bsfnum.campaign.model.surrogate import Surrogate
from bsfnum.campaign.record.record import Record

_LITTLE = 3e-4
_FIRST, _VOLUME = "chance of meeting the specifications", "share of hypervolume"
_MORE = "more recipes within the specifications"


class Gain(NamedTuple):
    """What some runs are expected to bring.

    Attributes:
        share: The amount, beside the best run's lead over the median setting.
    """

    amount: float
    unit: str
    share: float

    @property
    def is_little(self) -> bool:
        return self.share < _LITTLE


def expected_gain(record: Record, surrogate: Surrogate, settings: Floats) -> Gain | None:
    """Add up the runs' expected improvements, each as if those before it went as predicted."""
    if (scores := asking.acquisition(record, surrogate, record.design)) is None:
        return None
    outlook, total = scores.outlook, 0.0
    if outlook.lacking:
        return None
    if not isinstance(scores, Improvement):
        total = float(np.exp(outlook.view(settings).log_chance).sum())
        return Gain(total, _MORE, total)
    runs = outlook.view(record.settings(record.observations + record.having("pending")))
    if not runs.likely.any():
        chance = -np.expm1(
            np.log1p(-np.exp(outlook.view(settings).log_chance).clip(max=1 - 1e-9)).sum()
        )
        return Gain(abs(float(chance)), _FIRST, 1.0)
    for setting in settings[:, None]:
        view = scores.outlook.view(setting)
        # A noisy result reveals only some of an improvement that is there.
        total += float(
            np.exp(scores.log_gains(view.objectives) + view.log_chance + view.signal / 2)[0]
        )
        scores = scores.adding(setting)
    best, typical = (
        runs.points[runs.likely].max(axis=0),
        np.median(outlook.view(record.design.filling).points, axis=0),
    )
    if len(best) > 1:
        share = total / max(float(np.ptp(runs.points, axis=0).prod()), 1e-300)
        return Gain(share, _VOLUME, share)
    name, goal = next(iter(outlook.objectives.items()))
    levels = np.concatenate([typical, best, best + total])
    if not (record.aims.is_weighted or isinstance(goal, Target)):
        levels = outlook.warps[name].inverse(levels if isinstance(goal, Maximize) else -levels)
    lead, amount = np.abs(np.diff(levels)).tolist()
    return Gain(
        amount,
        "in the score" if record.aims.is_weighted else f"in {name}",
        amount / max(lead, 1e-300),
    )


@dataclass(frozen=True, repr=False)
class Status:
    """Where a campaign stands. Print it.

    Attributes:
        counts: How many runs have each status.
        errors: Each output's leave-one-out error.
        batch_size: The number of further runs that `expected_gain` is for.
        expected_gain: What they are expected to bring, or None without goals or a model.
        unit: What it is measured in.
        worthwhile: False if that gain is so small that `run` would stop.
    """

    counts: dict[str, int]
    errors: dict[str, float]
    batch_size: int
    expected_gain: float | None
    unit: str
    worthwhile: bool

    @property
    def gain_in_words(self) -> str:
        """What follows "is expected to"."""
        gain = self.expected_gain or 0
        if self.unit == _FIRST:
            return f"find a first recipe within the specifications with a chance of {gain:.0%}"
        if self.unit == _VOLUME:
            return f"widen the front by {100 * gain:.2g}% of the space that the runs span"
        return f"give {gain:.2g} {_MORE}" if self.unit == _MORE else f"gain {gain:.2g} {self.unit}"

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items() if count)
        errors = [f"{name} to {error:.3g}" for name, error in self.errors.items()]
        lines = [f"Runs: {counts or 'none'}."]
        lines += [f"Left-out runs are predicted within: {', '.join(errors)}."] * bool(errors)
        if self.expected_gain is not None:
            verdict = "" if self.worthwhile else " Little is left to gain."
            lines.append(
                f"Another batch of {self.batch_size} is expected to {self.gain_in_words}.{verdict}"
            )
        return "\n".join(lines)


def status(record: Record, surrogate: Surrogate, n: int | None) -> Status:
    counts = dict.fromkeys(("done", "partial", "pending", "failed", "excluded"), 0)
    counts |= Counter(run.status for run in record.runs.values())
    fits = zip(record.columns, surrogate.fits(record), strict=False)
    errors = {name: fit.error for name, fit in fits if fit is not None}
    latest = [
        run
        for run in record.runs.values()
        if run.batch == record.batches and run.replicate_of is None
    ]
    n, gain = n or len(latest) or 4, None
    if record.aims.goals:
        settings = asking.seek(record, surrogate, record.design, n).settings
        gain = expected_gain(record, surrogate, settings)
    if gain is None:
        return Status(counts, errors, n, None, "", True)
    return Status(counts, errors, n, gain.amount, gain.unit, not gain.is_little)
