"""The batch planner against a slow, obvious oracle."""

import numpy as np
import pytest

from bsfnum.gp import DEFAULTS, fit_output
from bsfnum.gp.planning import MEAN_VARIANCE, guide_for
from tests.gp.problems import MIXED, TRIANGLE, draw, plan_batch, wave


def mean_variance(kernel, noise, weights, seen, nodes, least=0):
    def between(a, b):
        return kernel.between(a, b) + MEAN_VARIANCE

    cross = between(seen, nodes)
    solved = np.linalg.solve(between(seen, seen) + noise * np.eye(len(seen)), cross)
    return weights @ (kernel.diagonal(nodes) + MEAN_VARIANCE - (cross * solved).sum(axis=0)).clip(
        min=least
    )


@pytest.mark.parametrize("layout", [TRIANGLE, MIXED])
@pytest.mark.parametrize("outputs", [0, 2])
@pytest.mark.parametrize("n", [2, 30])  # the second pairs up the candidates beforehand
def test_each_pick_is_the_best_when_every_candidate_is_tried(layout, outputs, n):
    random = np.random.default_rng(n)
    pool, nodes, seen = (draw(layout, rows, random) for rows in (40, 60, 20))
    noise = random.normal(0, 0.05, (outputs, 20))
    fits = [fit_output(layout, seen, wave(seen) ** (k + 1) + noise[k]) for k in range(outputs)]
    guides = [guide_for(fit, nodes) for fit in fits] or [
        (layout.usual_kernel(nodes), DEFAULTS.planning_noise, np.ones(60))
    ]
    first = [mean_variance(*guide, seen, nodes, least=guide[1]) for guide in guides]

    def left(sites):
        return sum(mean_variance(*g, sites, nodes) / v for g, v in zip(guides, first, strict=True))

    free = list(range(40))
    for pick in plan_batch(layout, fits, pool, nodes, seen, 0, n):
        gains = {row: left(seen) - left(np.vstack([seen, pool[row]])) for row in free}
        assert gains[pick] > (1 - 1e-4) * max(gains.values())
        seen = np.vstack([seen, pool[pick]])
        free.remove(pick)


def test_a_batch_that_uses_up_the_gains_continues_as_a_fresh_call_would():
    random = np.random.default_rng(0)
    pool, nodes, seen = (draw(TRIANGLE, rows, random) for rows in (500, 300, 1))
    picks = plan_batch(TRIANGLE, [], pool, nodes, seen, 0, 200)
    rest = np.delete(np.arange(500), picks[:190])
    again = plan_batch(TRIANGLE, [], pool[rest], nodes, np.vstack([seen, pool[picks[:190]]]), 0, 10)
    assert rest[again].tolist() == picks[190:].tolist()
