"""Choose the next runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bsfnum.campaign.events import Run
from bsfnum.campaign.record import Record
from bsfnum.campaign.rows import require_room
from bsfnum.campaign.surrogate import Surrogate, is_informed
from bsfnum.gp import node_count, plan_batch, shortlist_size


def next_runs(
    record: Record, surrogate: Surrogate, n: int, least: int, where: Mapping[str, Any] | None
) -> list[Run] | int:
    """Give up to n new runs or, if fewer than `least` settings are left, how many are."""
    require_room(len(record.runs) + n)
    design = record.design
    offered = design if where is None or where == {} else design.holding(where)
    runs = record.observations + record.having("pending") + (failed := record.having("failed"))
    visited = record.settings(runs)
    avoided = np.vstack(
        [visited, record.settings([r for r in runs if r.settings != r.planned], True)]
    )
    random = np.random.default_rng([record.header.seed, len(record.runs)])
    pool, rows = offered.unvisited(shortlist_size(n), avoided, random, n)
    if (n := min(n, len(pool))) < least:
        return n
    nodes = offered.draw(node_count(len(runs) + n), random)[0]
    informed = [k for k, data in enumerate(record.measurements) if is_informed(data)]
    fits = [fit for output in informed if (fit := surrogate.fit(record, output))]
    sites = (design.features(each) for each in (pool, nodes, visited))
    picks = plan_batch(design.layout, fits, *sites, len(failed), n)  # type: ignore[call-arg]
    return [
        Run(
            id,
            settings,
            settings,
            batch=record.batches + 1,
            row=None if rows is None else int(rows[k]),
        )
        for id, (k, settings) in enumerate(
            zip(picks, map(tuple, pool[picks].tolist()), strict=True), record.next_id
        )
    ]
