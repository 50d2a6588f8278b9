"""Both rules beside themselves: on pools full of ties, two threads, and ten times the rows."""

from functools import partial

import torch

from bsfnum import BezierModel, BezierSpace, Ensemble, Points
from bsfnum.active_learning import farthest_points, query_by_committee
from bsfnum.sampling import grid

from .bezier import models
from .case import Case, Library, blends


def scattered(rows, width, seed):
    return torch.from_numpy(blends(rows, width, seed))


def lattice(dimension, resolution):
    return grid(BezierSpace.simplex(dimension, degree=1), resolution).parameters


TIED_POOLS = {
    "grid, observed on a coarser grid": lambda _: (lattice(3, 80), lattice(3, 20)),
    "grid, observed at the vertices": lambda _: (lattice(3, 80), lattice(3, 1)),
    "triangle grid, every second point observed": lambda _: (lattice(2, 140), lattice(2, 70)),
    "grid of width 10, 2,000 of it observed": lambda _: (lattice(9, 10), lattice(9, 10)[::46]),
    "grid of width 10, observed on a coarser grid": lambda _: (lattice(9, 10), lattice(9, 5)),
    "100 rows repeated": lambda s: (
        scattered(100, 4, s).repeat(1000, 1),
        scattered(2000, 4, s + 1),
    ),
    "all rows observed": lambda s: (scattered(2000, 4, s).repeat(50, 1), scattered(2000, 4, s)),
}
TIED_COMMITTEES = {
    "grid": lambda members, pool: (members, lattice(3, 80)),
    "one row repeated": lambda members, pool: (members, pool[:1].repeat(len(pool), 1)),
    "agreeing members": lambda members, pool: (members[:1] * 10, pool),
    "members a constant apart": lambda members, pool: (
        [BezierModel(members[0].space, members[0].coefficients + k) for k in range(10)],
        pool,
    ),
}


def tied_coverage(name, tied, seed):
    pools = TIED_POOLS[name](seed)
    pools = pools if tied else [scattered(*rows.shape, seed + k) for k, rows in enumerate(pools)]
    return partial(farthest_points, *map(Points, pools), n=64)


def tied_committee(name, tied, seed):
    job = models(Library("bsfnum"), seed), scattered(91_881, 4, seed)
    members, pool = TIED_COMMITTEES[name](*job) if tied else job
    return partial(query_by_committee, Ensemble(members), Points(pool), n=16)


def large(rule, rows, threads, repeats, seed):
    pool = Points(scattered(rows, 4, seed))
    if rule == "committee":
        call = partial(query_by_committee, Ensemble(models(Library("bsfnum"), seed)), pool, n=16)
    else:
        call = partial(farthest_points, pool, scattered(rule[0], 4, seed + 1), n=rule[1])

    def calls():
        torch.set_num_threads(threads)
        for _ in range(repeats):
            call()
        torch.set_num_threads(1)

    return calls


def cases():
    for rule, build, names in [
        ("farthest_points", tied_coverage, TIED_POOLS),
        ("query_by_committee", tied_committee, TIED_COMMITTEES),
    ]:
        for name in names:
            calls = partial(build, name, True), "a random pool", partial(build, name, False)
            yield Case(f"{rule}, {name}", 0.1, *calls)
    for name, rule in {
        "farthest_points, 10,000 observed, n=64": (10_000, 64),
        "farthest_points, 1 observed, n=4,096": (1, 4096),
        "query_by_committee, 10 members, n=16": "committee",
    }.items():
        at = partial(partial, large, rule)
        if rule != (1, 4096):
            calls = at(10**6, 2, 1), "one thread", at(10**6, 1, 1)
            yield Case(f"{name}, 1,000,000 candidates, two threads", 1.6, *calls)
        calls = at(10**7, 1, 1), "ten calls on 1,000,000", at(10**6, 1, 10)
        yield Case(f"{name}, 10,000,000 candidates", 0.77, *calls)
