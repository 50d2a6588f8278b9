"""Choose the next runs: to learn the whole response or, if there are goals, to reach them."""

from collections.abc import Mapping

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.campaign.acquisition.base import Acquisition, Candidates
from bsfnum.campaign.acquisition.batch import pick_batch
from bsfnum.campaign.acquisition.diversity import Diversity
from bsfnum.campaign.acquisition.improvement import Improvement
from bsfnum.campaign.acquisition.initial_design import InitialDesign
from bsfnum.campaign.acquisition.learning import Learning
from bsfnum.campaign.acquisition.pool import Pool
from bsfnum.campaign.acquisition.replication import Repeat, due_repeats
from bsfnum.campaign.intake.rows import require_room
from bsfnum.campaign.model.distances import gaps
from bsfnum.campaign.model.surrogate import Surrogate
from bsfnum.campaign.record.events import Run
from bsfnum.campaign.record.record import Record
from bsfnum.design import Design
from bsfnum.gp.planning import shortlist_size

_INITIAL_POOL = 20_000  # candidates, which are enough to show a catalogue's bounds and centre


def next_runs(
    record: Record, surrogate: Surrogate, n: int, where: Mapping[str, str | float] | None = None
) -> list[Run]:
    """Give n runs, or as many as the design has left.

    Up to half of them repeat unconfirmed results, and more do if there are too few new settings.
    """
    require_room(len(record.runs) + n)
    offered = record.design.holding(where)
    due = due_repeats(record, surrogate, offered)
    repeats = due[: max(1, n // 2)]
    new: list[tuple[Floats, int | None]] = []
    if n > len(repeats):
        if record.aims.goals:
            picks = seek(record, surrogate, offered, n - len(repeats), repeats)
        else:
            picks = _learn(record, surrogate, offered, n - len(repeats))
        for k in _affordable(record, picks.settings):
            new.append((picks.settings[k], None if picks.rows is None else int(picks.rows[k])))

    runs: list[Run] = []
    batch = record.batches + 1
    for old, row, _ in due[: n - len(new)]:
        run = Run(record.next_id + len(runs), old.settings, old.settings, batch=batch, row=row)
        runs.append(run._replace(replicate_of=old.id))
    for settings, row in new:
        own = tuple(settings.tolist())
        runs.append(Run(record.next_id + len(runs), own, own, batch=batch, row=row))
    return runs


def _affordable(record: Record, settings: Floats) -> list[int]:
    """Give the rows that keep the specifications on computed outputs."""
    kept = np.ones(len(settings), bool)
    for name, window in record.aims.specifications.items():
        if name in record.aims.computed and len(settings):
            low, high = window.ends
            values = record.aims.computed[name](record.design, settings)
            slack = 1e-11 * np.abs(values)
            kept &= (low - slack <= values) & (values <= high + slack)
            if not kept.any():
                raise ValueError(
                    f"no new setting keeps {window.wording(name)}; the nearest has {values[0]:.6g}"
                )
    return np.flatnonzero(kept).tolist()


def _generator(record: Record) -> np.random.Generator:
    return np.random.default_rng([record.header.seed, len(record.runs)])


def _avoided(record: Record) -> Floats:
    return record.places(record.having("pending", "partial", "done", "failed"))[1]


def goal_acquisition(record: Record, surrogate: Surrogate, offered: Design) -> Acquisition | None:
    """Give the scores for the goals, once their outputs have enough results."""
    model = surrogate.search_model(record)
    made = record.settings(record.observations)
    if not len(made) or (record.aims.measured and not model.posteriors):
        return None
    kind = Improvement if model.objectives else Diversity
    return kind.over(model, offered.comparable(made), record.settings(record.having("pending")))


def seek(
    record: Record, surrogate: Surrogate, offered: Design, n: int, repeats: list[Repeat]
) -> Pool:
    """Give n new settings for the goals. Up to half of them lie beside the hits being repeated."""
    random = _generator(record)
    seeds = offered.comparable(record.settings(record.observations))
    pool = Pool.around(offered, _avoided(record), seeds, n, random)
    if not len(pool):
        return pool
    acquisition = goal_acquisition(record, surrogate, offered)
    climbs = acquisition is not None
    if acquisition is None:
        some = random.permutation(pool.settings[:: len(pool) // _INITIAL_POOL + 1])
        acquisition = InitialDesign.over(surrogate.search_model(record), pool.avoided, some)
    if repeats:
        acquisition = acquisition.adding(Candidates(record.settings([r.run for r in repeats])))

    parts = []
    hits = record.settings([each.run for each in repeats if each.is_hit])
    for hit in hits[: n // 2]:
        near = _beside(pool.new(), hit, surrogate.defaults.neighbours)
        if len(near):
            parts.append(pick_batch(acquisition, near, 1))
            acquisition = acquisition.adding(Candidates(parts[-1].settings))
            pool = pool.avoiding(parts[-1].settings)
    parts.append(pick_batch(acquisition, pool, n - len(parts), random if climbs else None))
    return Pool.joined(parts)


def _beside(pool: Pool, setting: Floats, count: int) -> Pool:
    """Give that many of the candidates nearest to a setting, and any that tie with them."""
    if len(pool) <= count:
        return pool
    distances = gaps(pool.design, pool.settings, setting[None])
    return pool.take(distances <= np.partition(distances, count - 1)[count - 1])


def _learn(record: Record, surrogate: Surrogate, offered: Design, n: int) -> Pool:
    random = _generator(record)
    avoided = _avoided(record)
    pool = Pool(offered, *offered.unvisited(shortlist_size(n), avoided, random, n), avoided)
    if not len(pool):
        return pool
    n = min(n, len(pool))
    acquisition, pool = Learning.over(record, surrogate, pool, n, random)
    return pick_batch(acquisition, pool, n)
