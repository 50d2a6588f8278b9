"""Campaigns, on a mixture of four parts with a temperature and a catalyst."""

import copy
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bsfnum import BezierSpace, Campaign, Choice, Design, Maximize, Mixture, Range

from .case import Case, response

DESIGN = Design(Mixture([*"abcd"]), Range("temp", 120, 180), Choice("catalyst", ["tin", "zinc"]))


def measured(batch, seed):
    return response(batch.parameters.numpy()[:, :4], 1, seed)


def campaign(domain, goals, seed, rounds=1, size=30, path=None):
    made = Campaign(
        domain, path, seed, outputs="gloss", goals={"gloss": Maximize()} if goals else None
    )
    for number in range(rounds):
        batch = copy.copy(Campaign(domain, seed=seed + number)).ask(size)
        made.tell(
            batch.to_frame()
            .drop(columns="point_id", errors="ignore")
            .assign(gloss=measured(batch, seed))
        )
    return made


def asking(domain, goals, n, seed):
    start = campaign(domain, goals, seed)
    return lambda: copy.copy(start).ask(n)


def stored(work, rounds, seed):
    folder = tempfile.TemporaryDirectory()
    made = campaign(DESIGN, False, seed, rounds, 3, Path(folder.name, "a.campaign"))
    sheet = made.runs[[*"abcd", "temp", "catalyst", "gloss"]]
    if work == "history":
        return lambda: Campaign.load(Path(folder.name, "a.campaign")).history
    if work == "table":
        return lambda: Campaign(DESIGN, outputs="gloss").tell(sheet)
    getattr(sheet, "to_csv" if work == "csv" else "to_excel")(
        Path(folder.name, f"a.{work}"), index=False
    )
    return lambda: Campaign(DESIGN, outputs="gloss").tell(Path(folder.name, f"a.{work}"))


def fine_steps(seed):
    parts = [f"part {k}" for k in np.arange(20)]
    return lambda: Campaign(Mixture(parts, step=1e-6), seed=seed).ask(1)


def cases():
    for label, domain in ("a simplex", BezierSpace.simplex(3, degree=1)), ("the design", DESIGN):
        for goals in False, True:
            for n, seconds in (10, 0.3), (100, 0.5), (1000, 1):
                name = f"ask({n:,}) on {label}, 30 runs, {'a goal' if goals else 'no goal'}"
                yield Case(name, seconds, partial(asking, domain, goals, n))
    for rounds in 30, 300:
        name = f"load and history, {rounds} rounds of 3"
        yield Case(name, rounds / 100, partial(stored, "history", rounds))
    for form in "table", "csv", "xlsx":
        yield Case(f"tell 300 runs, {form}", 0.5, partial(stored, form, 100))
    yield Case("one blend of 20 parts at step 1e-6", 0.5, fine_steps)
