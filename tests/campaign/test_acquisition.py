"""The parts of an acquisition, against slow and obvious oracles."""

import itertools

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import Campaign, Design, Limit, Maximize, Mixture, Range
from bsfnum.campaign.acquisition import asking
from bsfnum.campaign.acquisition.base import Acquisition, Candidates, Scores
from bsfnum.campaign.acquisition.batch import pick_batch
from bsfnum.campaign.acquisition.boxes import Boxes
from bsfnum.campaign.acquisition.improvement import Improvement
from bsfnum.campaign.acquisition.pool import Pool
from bsfnum.campaign.goals import Utility
from bsfnum.gp import normal
from tests.campaign.problems import COATING, gloss


def excess(z):
    z = mpmath.mpf(z)
    return mpmath.npdf(z) + z * mpmath.ncdf(z)


@given(st.floats(-1e6, 50) | st.floats(-40, 5), st.floats(1e-6, 30))
def test_expectations_hold_far_into_the_tails(z, width):
    at, distance = np.array([z]), mpmath.mpf(abs(z))
    with mpmath.workdps(80):
        tent = excess(width - distance) - 2 * excess(-distance) + excess(-width - distance)
        between = mpmath.ncdf(width - distance) - mpmath.ncdf(-distance)
        expected = [float(mpmath.log(each)) for each in (excess(z), tent, between)]
    ours = [
        normal.log_excess(at),
        normal.log_tent(abs(at), np.array([width])),
        normal.log_between(abs(at) - width, abs(at)),
    ]
    np.testing.assert_allclose(np.ravel(ours), expected, rtol=1e-9, atol=1e-4)


def volume(points):
    """By inclusion and exclusion."""
    subsets = (s for k in range(len(points)) for s in itertools.combinations(points, k + 1))
    return sum((-1) ** (len(s) + 1) * np.min(s, axis=0).clip(min=0).prod(axis=-1) for s in subsets)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 5))
def test_the_expected_gain_in_hypervolume_is_that_of_sampling(seed, axes):
    random = np.random.default_rng(seed)
    front, mean = random.integers(1, 5, (4, axes)) / 4, random.uniform(0.5, 1, axes)
    draws = mean + 0.3 * random.standard_normal((40_000, axes))
    gains = volume([draws, *(np.broadcast_to(p, draws.shape) for p in front)]) - volume(front)
    improvement = Improvement(None, Boxes.above(np.zeros(axes), front), None)
    ours = np.exp(improvement.log_gains([Utility(m[None], np.array([0.3])) for m in mean]))
    assert abs(ours[0] - gains.mean()) < 4.5 * gains.std() / 200


def test_a_catalogue_s_batch_is_that_of_scoring_every_row_for_every_pick():
    table = COATING.sample(3000, seed=0)
    campaign = Campaign(Design.from_table(table, COATING.names[:4]), goals={"gloss": Maximize()})
    campaign.tell(table[:20].assign(gloss=gloss(table[:20])))
    scores, expected = (
        asking.goal_acquisition(campaign._record, campaign._surrogate, campaign.design),
        [],
    )
    for _ in range(6):
        values = scores.scores(Candidates(campaign.design.catalogue)).value
        values[[*range(20), *expected]] = -np.inf
        expected.append(int(values.argmax()))
        scores = scores.adding(Candidates(campaign.design.catalogue[expected[-1:]]))
    assert campaign.ask(6).indices.tolist() == expected


class Known(Acquisition):
    def __init__(self, function):
        self.function = function

    def scores(self, candidates):
        return Scores(np.zeros(len(candidates.settings)), self.function(candidates.settings.T))

    def adding(self, _):
        return self


def found(design, function):
    nowhere, random = np.empty((0, len(design.names))), np.random.default_rng(0)
    return pick_batch(Known(function), Pool.around(design, nowhere, nowhere, 1, random), 1, random)


def test_the_one_good_row_of_a_large_catalogue_is_found():
    design = Design.from_table({"x": np.arange(100_000)})
    assert found(design, lambda x: 1.0 * (x[0] == 77_777)).rows.tolist() == [77_777]


@pytest.mark.parametrize(
    ("design", "function", "best", "slack"),
    [
        (Design(Mixture([*"abcdef"])), lambda x: x[3] - x[0], [0, 0, 0, 1, 0, 0], 0),
        (
            Design(Mixture([*"abcde"])),
            lambda x: x[0] * x[1] * x[4],
            [1 / 3, 1 / 3, 0, 0, 1 / 3],
            1e-12,
        ),
        (
            Design(Mixture([*"abcde"], step=0.01, max_parts=2)),
            lambda x: x[1] * x[2] ** 3,
            [0, 0.25, 0.75, 0, 0],
            0,
        ),
        (
            Design(*(Range(n, 0, 1) for n in "abc"), limits=[Limit([*"abc"], high=1)]),
            lambda x: x[0] * x[1] ** 3,
            [0.25, 0.75, 0],
            0.01,
        ),
        (
            Design(*(Range(f"x{k}", 0, 1) for k in range(12))),
            lambda x: -np.square(x - 0.3).sum(0),
            [0.3] * 12,
            0.05,
        ),
        (
            Design(Range("c", 1e-6, 1, log=True), Range("v", values=[1, 5, 9])),
            lambda x: -(np.log(x[0] / 1e-5) ** 2) - abs(x[1] - 5),
            [1e-5, 5],
            1e-7,
        ),
        (
            COATING,
            lambda x: x[0] + x[1] / 2 + x[3] / 9 - abs(x[4] - 141) + (x[5] == 2),
            [65, 0, 0, 35, 140, 2],
            0,
        ),
    ],
)
def test_local_search_reaches_faces_limits_steps_and_options(design, function, best, slack):
    np.testing.assert_allclose(found(design, function).settings[0], best, atol=slack)
