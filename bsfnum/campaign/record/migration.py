"""Read a campaign's file, of this format or an earlier one."""

from collections.abc import Sequence

from bsfnum._files.journal import Entry, Journal
from bsfnum._files.storage import PathLike, interpreting, require_version
from bsfnum.campaign.record import entries, version_1, version_2
from bsfnum.campaign.record.entries import FIT_ERRORS, FORMAT_VERSION
from bsfnum.campaign.record.record import Record

RELOAD = "Campaign.load(path)"


def load(path: PathLike) -> tuple[Record, Journal, dict[str, float]]:
    """Give the record, and its fits' errors. An old file is rewritten with the next change."""
    with interpreting(path, "a campaign that this bsfnum can read"):
        journal, stored = Journal.open(path, RELOAD)
        if stored[0]["version"] in (1, 2):
            stored = _migrated(stored)
            journal.migrated = stored
        require_version(stored[0], FORMAT_VERSION)
        header = entries.read_header(stored[0])
        record = Record(header, entries.read_events(header, stored[1:]))
        errors: dict[str, float] = {}
        for entry in stored:
            errors.update((key, float(each)) for key, each in entry.get(FIT_ERRORS, {}).items())
        return record, journal, errors


def _migrated(stored: Sequence[Entry]) -> list[Entry]:
    """Spell an old file's entries in today's format, one for one."""
    if stored[0]["version"] == 1:
        return entries.to_entries(*version_1.read(stored))
    migrated = entries.to_entries(*version_2.read(stored))
    for old, new in zip(stored, migrated, strict=True):
        if version_2.FIT_ERRORS in old:
            new[FIT_ERRORS] = old[version_2.FIT_ERRORS]
    return migrated
