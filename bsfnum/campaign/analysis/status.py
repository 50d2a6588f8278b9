"""Where a campaign stands, and what more runs are likely to bring."""

from collections import Counter
from dataclasses import dataclass, field

from bsfnum.campaign.acquisition import asking
from bsfnum.campaign.analysis.gain import FIRST, MORE, VOLUME, expected_gain, is_little
from bsfnum.campaign.formatting import listed
from bsfnum.campaign.model.doubts import unconfirmed
from bsfnum.campaign.model.surrogate import Surrogate
from bsfnum.campaign.record.record import Record

_USUAL_BATCH = 4


@dataclass(frozen=True, repr=False)
class Status:
    """Where a campaign stands. Print it.

    Attributes:
        counts: How many runs have each status.
        errors: Each output's leave-one-out error.
        batch_size: The number of further runs that `expected_gain` is for.
        expected_gain: What they are expected to bring, or None without goals or a model.
        unit: What it is measured in.
        worthwhile: False if that gain is so small that `run` would stop, and no repeat is due.
        unconfirmed: The IDs of the runs with a result that the others cannot explain.
    """

    counts: dict[str, int]
    errors: dict[str, float]
    batch_size: int
    expected_gain: float | None
    unit: str
    worthwhile: bool
    unconfirmed: list[int] = field(default_factory=list)

    @property
    def gain_in_words(self) -> str:
        """What follows "is expected to"."""
        gain = self.expected_gain or 0
        if self.unit == FIRST:
            return f"find a first recipe within the specifications with a chance of {gain:.0%}"
        if self.unit == VOLUME:
            return f"widen the front by {100 * gain:.2g}% of the space that the runs span"
        return f"give {gain:.2g} {MORE}" if self.unit == MORE else f"gain {gain:.2g} {self.unit}"

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items() if count)
        lines = [f"Runs: {counts or 'none'}."]
        if self.errors:
            errors = ", ".join(f"{name} to {error:.3g}" for name, error in self.errors.items())
            lines.append(f"Left-out runs are predicted within: {errors}.")
        if self.expected_gain is not None:
            lines.append(f"Another batch of {self.batch_size} is expected to {self.gain_in_words}.")
            if not self.worthwhile:
                lines[-1] += " Little is left to gain."
        if self.unconfirmed:
            runs = listed(f"run {id}" for id in self.unconfirmed)
            lines.append(f"Unconfirmed until repeated or corrected, and not counted above: {runs}.")
        return "\n".join(lines)


def status(record: Record, surrogate: Surrogate, n: int | None) -> Status:
    counts = dict.fromkeys(("done", "partial", "pending", "failed", "excluded"), 0)
    counts |= Counter(run.status for run in record.runs.values())
    errors = {name: fit.error for name, fit in surrogate.fits(record).items()}
    doubted = sorted({each.id for each in unconfirmed(record, surrogate)})
    latest = sum(run.batch == record.batches for run in record.runs.values())
    n = n or latest or _USUAL_BATCH
    gain = None
    if record.aims.goals:
        settings = asking.seek(record, surrogate, record.design, n, []).settings
        gain = expected_gain(record, surrogate, settings)
    if gain is None:
        return Status(counts, errors, n, None, "", True, doubted)
    worthwhile = not is_little(record, surrogate, settings, gain)
    return Status(counts, errors, n, gain.amount, gain.unit, worthwhile, doubted)
