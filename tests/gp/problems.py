import numpy as np

from bsfnum.gp import Block, Kind, Layout
from bsfnum.gp.greedy import pick_greedily
from bsfnum.gp.planning import plan

NUMBER, LABEL = Block(Kind.NUMBERS, 1), Block(Kind.LABEL, 1)
TRIANGLE = Layout([Block(Kind.SHARES, 3)])
MIXED = Layout([Block(Kind.SHARES, 3), NUMBER, LABEL, Block(Kind.NUMBERS, 2), LABEL])


def draw(layout, rows, random, options=4):
    def block(kind, width):
        if kind is Kind.SHARES:
            return random.dirichlet(np.ones(width), rows)
        numbers = random.random((rows, width))
        return np.floor(options * numbers) if kind is Kind.LABEL else numbers

    return np.hstack([block(each.kind, each.width) for each in layout.blocks])


def wave(sites):
    return np.sin(4 * sites[:, 0]) + sites[:, 1] ** 2


def rmse(fit, sites, truth):
    return np.sqrt(np.mean((fit.posterior.predict(sites) - truth) ** 2))


def coverage(fit, sites, values):
    low, high = fit.posterior.interval(sites, 0.95)
    return np.mean((low <= values) & (values <= high))


def plan_batch(layout, fits, pool, nodes, visited, failed, n):
    return np.array(pick_greedily(plan(layout, fits, pool, nodes, visited, failed, n), n))
