"""Choose the next runs: to learn the whole response or, if there are goals, to reach them."""

from collections.abc import Mapping

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.acquisition.diversity import Variety
from bsfnum.campaign.acquisition.improvement import Improvement
from bsfnum.campaign.acquisition.initial_design import Spread
from bsfnum.campaign.acquisition.replication import unconfirmed
from bsfnum.campaign.acquisition.search import Picks, Search
from bsfnum.campaign.formatting import wish
from bsfnum.campaign.intake.rows import require_room
from bsfnum.campaign.model.surrogate import Surrogate, is_informed
from bsfnum.campaign.record.events import Run
from bsfnum.campaign.record.record import Record
from bsfnum.design import Design
from bsfnum.gp import node_count, plan_batch, shortlist_size


def next_runs(
    record: Record, surrogate: Surrogate, n: int, where: Mapping[str, str | float] | None = None
) -> list[Run]:
    """Give n new runs, or as many as the design has left."""
    require_room(len(record.runs) + n)
    offered = record.design.holding(where)
    batch, runs = record.batches + 1, []
    if (fluke := unconfirmed(record, surrogate, offered)) is not None:
        run = Run(record.next_id, fluke.settings, fluke.settings, batch=batch, row=fluke.row)
        runs.append(run._replace(replicate_of=fluke.id))
    if n > len(runs):
        choose = seek if record.aims.goals else _learn
        settings, rows = choose(record, surrogate, offered, n - len(runs))
        for k in _affordable(record, settings):
            own = tuple(settings[k].tolist())
            row = None if rows is None else int(rows[k])
            runs.append(Run(record.next_id + len(runs), own, own, batch=batch, row=row))
    return runs


def _affordable(record: Record, settings: Floats) -> list[int]:
    """Give the rows that keep the specifications on computed outputs."""
    kept = np.ones(len(settings), bool)
    for name, window in record.aims.specifications.items():
        if name in record.aims.computed and len(settings):
            (low, high), values = window.ends, record.aims.computed[name](record.design, settings)
            slack = 1e-11 * np.abs(values)
            if not (kept := kept & (low - slack <= values) & (values <= high + slack)).any():
                raise ValueError(
                    f"no new setting keeps {wish(name, window)}; the nearest has {values[0]:.6g}"
                )
    return np.flatnonzero(kept).tolist()


def _generator(record: Record) -> np.random.Generator:
    return np.random.default_rng([record.header.seed, len(record.runs)])


def _avoided(record: Record) -> Floats:
    return record.places(record.having("pending", "partial", "done", "failed"))[1]


def acquisition(
    record: Record, surrogate: Surrogate, offered: Design
) -> Improvement | Variety | None:
    """Give the scores for the goals, once their outputs have enough results."""
    outlook = surrogate.seeking(record)
    made, pending = map(record.settings, (record.observations, record.having("pending")))
    if not len(made) or (record.aims.measured and not outlook.posteriors):
        return None
    made = offered.comparable(made)
    return (Improvement if outlook.objectives else Variety).over(outlook, made, pending)


def seek(record: Record, surrogate: Surrogate, offered: Design, n: int) -> Picks:
    random = _generator(record)
    avoided, seeds = _avoided(record), offered.comparable(record.settings(record.observations))
    search = Search(offered, avoided, seeds, n, random)
    if (scores := acquisition(record, surrogate, offered)) is not None:
        return search.picks(scores)
    if not len(pool := search.pool[:: len(search.pool) // 20_000 + 1]):
        return Picks(pool, None)
    return search.picks(
        Spread.over(surrogate.seeking(record), avoided, random.permutation(pool)), refine=False
    )


def _learn(record: Record, surrogate: Surrogate, offered: Design, n: int) -> Picks:
    design, failed, random = record.design, record.having("failed"), _generator(record)
    visited = record.settings(record.observations + record.having("pending") + failed)
    pool, rows = offered.unvisited(shortlist_size(n), _avoided(record), random, n)
    if not (n := min(n, len(pool))):
        return Picks(pool, rows)
    nodes = offered.draw(node_count(len(visited) + n), random)[0]
    if (risk := surrogate.risk(record)) is not None:  # there is nothing to learn where runs fail
        risk = risk.shared(n)
        safe = _safest(risk.bars(design.features(pool)), 4 * n)
        pool, rows = pool[safe], None if rows is None else rows[safe]
        nodes = nodes[_safest(risk.bars(design.features(nodes)), len(nodes) // 4)]
    informed = [k for k, data in enumerate(record.measurements) if is_informed(data)]
    fits = [fit for output in informed if (fit := surrogate.fit(record, output))]
    candidates, averaged, known = map(design.features, (pool, nodes, visited))
    picks = plan_batch(design.layout, fits, candidates, averaged, known, len(failed), n)
    return Picks(pool[picks], None if rows is None else rows[picks])


def _safest(bars: Floats, least: int) -> np.ndarray:
    """Mark the rows that are not barred or, if they are too few, the least barred."""
    return np.asarray(bars <= np.sort(bars)[min(least, len(bars) - 1)])
