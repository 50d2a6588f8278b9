"""What a campaign has asked and been told, as the sum of its journal's entries."""

from typing import NamedTuple

import numpy as np

from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.campaign.domain import Places
from bsfnum.campaign.journal import Entry


class Record(NamedTuple):
    """A point's ID is its row in `asked`, which points told without being asked for also join."""

    outputs: tuple[str, ...] | None
    asked: Places
    indices: Ints  # what `ask` gave for each: its row in the catalogue, or else its ID
    waiting: Ints  # the IDs with neither a result nor a failure
    observed: Places
    values: Floats
    answers: Ints  # the ID of each observation
    failed: Places
    lost: Ints  # the ID of each failure
    reasons: tuple[str, ...]
    rounds: tuple[tuple[int, int], ...]  # how many were observed and had failed, at each tell

    @classmethod
    def empty(cls, width: int, outputs: tuple[str, ...] | None) -> "Record":
        none, values = np.empty(0, np.int64), np.empty((0, len(outputs or "y")))
        nowhere = Places(np.empty((0, width)), none)
        return cls(outputs, nowhere, none, none, nowhere, values, none, nowhere, none, (), ())

    def after(self, entry: Entry) -> "Record":
        places = Places.read(entry, self.asked.points.shape[1])
        ids = np.array(entry.get("ids", [-1] * places.size), np.int64)
        fresh = ids < 0
        ids[fresh] = self.asked.size + np.arange(fresh.sum())
        indices = np.append(self.indices, entry.get("indices", ids[fresh]))
        record = self._replace(asked=self.asked.join(places.take(fresh)), indices=indices)
        if entry["kind"] == "ask":
            return record._replace(waiting=np.append(self.waiting, ids))
        record = record._replace(waiting=np.setdiff1d(self.waiting, ids))
        if entry["kind"] == "fail":
            return record._replace(
                failed=self.failed.join(places),
                lost=np.append(self.lost, ids),
                reasons=self.reasons + (entry["reason"],) * places.size,
            )
        values = np.array(entry["values"], np.float64)
        return record._replace(
            outputs=tuple(entry["outputs"]) if entry["outputs"] else None,
            observed=self.observed.join(places),
            values=np.concatenate([self.values.reshape(-1, values.shape[1]), values]),
            answers=np.append(self.answers, ids),
            rounds=(*self.rounds, (self.observed.size + places.size, self.failed.size)),
        )
