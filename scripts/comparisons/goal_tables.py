"""Measured tables, and the scores that `goals` gives a campaign on them."""

import time
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bsfnum import Campaign, Design, Maximize, Minimize, SurpriseWarning

FIRST, BATCH, BUDGET = 8, 4, 64


@dataclass(frozen=True)
class Catalogue:
    """A table of settings and results, with "maximize" or "minimize" for each result."""

    table: pd.DataFrame
    goals: dict
    mixture: bool

    @property
    def merits(self):
        signs = [1 if goal == "maximize" else -1 for goal in self.goals.values()]
        return self.table[list(self.goals)].to_numpy() * signs

    def campaign(self, first, seed, prepare=lambda campaign: campaign):
        """Give the rows that a campaign runs after some first ones, and its CPU time."""
        start, rows = time.process_time(), list(first)
        settings = self.table.drop(columns=list(self.goals))
        results = self.table[list(self.goals)].to_numpy()
        goals = {n: Maximize() if g == "maximize" else Minimize() for n, g in self.goals.items()}
        design = Design.from_table(settings, list(settings) if self.mixture else None)
        campaign = prepare(Campaign(design, seed=seed, goals=goals))
        with warnings.catch_warnings(action="ignore", category=SurpriseWarning):
            campaign.tell(self.table.iloc[rows])
            while len(rows) < BUDGET:
                batch = campaign.ask(BATCH)
                rows += batch.indices.tolist()
                campaign.tell(batch, results[batch.indices.numpy()])
        return rows, time.process_time() - start

    def score(self, rows):
        """Give the mean regret of one goal, or the mean hypervolume gap of several."""
        merits = self.merits - np.median(self.merits, axis=0)
        if merits.shape[1] == 1:
            return 1 - np.maximum.accumulate(merits[rows, 0])[FIRST:].mean() / merits.max()
        ends = range(FIRST + BATCH, BUDGET + 1, BATCH)
        return 1 - np.mean([hypervolume(merits[rows[:end]]) for end in ends]) / hypervolume(merits)


def hypervolume(points):
    """Give the volume above zero that some points dominate, slice by slice."""
    points = points[(points > 0).all(axis=1)]
    if points.shape[1] == 1:
        return points.max(initial=0)
    points = points[np.argsort(-points[:, 0])]
    depths = -np.diff(points[:, 0], append=0)
    if points.shape[1] == 2:
        return depths @ np.maximum.accumulate(points[:, 1])
    return sum(depth * hypervolume(points[: k + 1, 1:]) for k, depth in enumerate(depths))
