"""All that a campaign holds."""

import math
import threading
from dataclasses import dataclass, field

from bsfnum._files.journal import Journal
from bsfnum._files.storage import PathLike
from bsfnum.campaign.model.surrogate import Surrogate
from bsfnum.campaign.record.entries import FIT_ERRORS, ColumnNames, to_entries, to_entry
from bsfnum.campaign.record.events import Event
from bsfnum.campaign.record.migration import RELOAD
from bsfnum.campaign.record.record import Record


@dataclass
class State:
    """A writer holds `lock` from reading the record to committing. A reader needs none."""

    record: Record
    journal: Journal | None = None
    surrogate: Surrogate = field(default_factory=Surrogate)
    written: set[str] = field(default_factory=set)  # the keys of the errors in the journal
    lock: threading.RLock = field(default_factory=threading.RLock)

    def store(self, path: PathLike) -> None:
        """Write all that has happened to a new file, and go on writing there."""
        entries = to_entries(self.record.header, self.record.events)
        self.journal = Journal.create(path, entries, RELOAD)

    def commit(self, event: Event, after: Record | None = None) -> Record:
        """Write an event, and only then let it take effect. `after` is its result, if known."""
        after = after or self.record.after(event)
        if self.journal is not None:
            # The errors of the fits so far go with it, so that `history` need not fit them again.
            known = self.surrogate.known_errors
            new = {k: known[k] for k in known.keys() - self.written if math.isfinite(known[k])}
            entry = to_entry(event, ColumnNames(after.design.names, after.outputs))
            if new:
                entry[FIT_ERRORS] = new
            self.journal.append(entry)
            self.written |= new.keys()
        self.record = after
        return after
