"""What a campaign has asked and been told, as the sum of its journal's entries."""

from typing import NamedTuple

import numpy as np

from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.campaign.domain import Places
from bsfnum.campaign.journal import Entry


class Record(NamedTuple):
    """An ask's ID is its row in `asked`, and -1 stands for none."""

    outputs: tuple[str, ...] | None
    asked: Places
    indices: Ints  # of each ask: its row in the catalogue, or else its ID
    waiting: Ints  # the IDs with neither a result nor a failure
    observed: Places
    values: Floats
    answers: Ints  # of each observation: its ask's ID
    failed: Places
    reasons: tuple[str, ...]
    rounds: tuple[tuple[int, int], ...]  # how many were observed and had failed, at each tell

    @classmethod
    def empty(cls, width: int, outputs: tuple[str, ...] | None) -> "Record":
        none, values = np.empty(0, np.int64), np.empty((0, len(outputs or "y")))
        nowhere = Places(np.empty((0, width)), none)
        return cls(outputs, nowhere, none, none, nowhere, values, none, nowhere, (), ())

    def after(self, entry: Entry) -> "Record":
        places = Places.read(entry, self.asked.points.shape[1])
        if entry["kind"] == "ask":
            return self._replace(
                asked=self.asked.join(places),
                indices=np.append(self.indices, entry["indices"]),
                waiting=np.append(self.waiting, self.asked.size + np.arange(places.size)),
            )
        waiting = np.setdiff1d(self.waiting, entry["ids"])
        if entry["kind"] == "fail":
            reasons = self.reasons + (entry["reason"],) * places.size
            return self._replace(waiting=waiting, failed=self.failed.join(places), reasons=reasons)
        values = np.array(entry["values"], np.float64)
        return self._replace(
            outputs=tuple(entry["outputs"]) if entry["outputs"] else None,
            waiting=waiting,
            observed=self.observed.join(places),
            values=np.concatenate([self.values.reshape(-1, values.shape[1]), values]),
            answers=np.append(self.answers, entry["ids"]),
            rounds=(*self.rounds, (self.observed.size + places.size, self.failed.size)),
        )
