import numpy as np
import pytest

from bsfnum._kernels.radial import Profile
from bsfnum.gp import Block, Kind, Layout, fit_output, plan_batch
from bsfnum.gp.hyperparameters import Search, Trial
from bsfnum.gp.kernels import MEAN_VARIANCE, USUAL_NOISE, Radial, usual_prior
from bsfnum.gp.likelihood import _derivatives
from bsfnum.gp.pending import Pending
from bsfnum.gp.process import Factored, Hyperparameters, Observations, Process
from tests.gp.problems import MIXED, TRIANGLE, draw, wave


def observations(layout, rows=14):
    random = np.random.default_rng(0)
    repeats = random.integers(0, 2, rows).astype(float)
    values, weights = random.normal(size=rows), random.uniform(0.5, 2, rows)
    return Observations(draw(layout, rows, random), values, weights, repeats / 9, repeats)


def differences(function, vector):
    return [
        (function(vector + h) - function(vector - h)) / 2e-6 for h in np.eye(len(vector)) * 1e-6
    ]


def test_a_process_solves_the_ordinary_kriging_equations():
    data = observations(MIXED)
    prior = Radial.of_length(MIXED.frame(data.sites), 1.0)
    process = Process(Hyperparameters(prior, 0.1), data)

    def krige(rows, point):
        sites = data.sites[rows]
        system = np.pad(prior.between(sites, sites) + np.diag(0.1 / data.weights[rows]), (0, 1))
        system[-1, :-1] = system[:-1, -1] = 1
        right = np.append(prior.between(sites, point[None]), 1)
        solution = np.linalg.solve(system, right)
        return solution[:-1] @ data.values[rows], 1 - solution @ right

    point, rows = draw(MIXED, 1, np.random.default_rng(1))[0], np.arange(14)
    mean, variance = process.moments(point[None])
    np.testing.assert_allclose([mean[0], variance[0] / process.scale], krige(rows, point))
    left_out = [data.values[k] - krige(rows != k, data.sites[k])[0] for k in rows]
    np.testing.assert_allclose(process.errors, left_out)


@pytest.mark.parametrize("profile", Profile)
@pytest.mark.parametrize("layout", [TRIANGLE, MIXED], ids=["triangle", "mixed"])
@pytest.mark.parametrize("shaped", [False, True])
def test_the_tuning_gradient_matches_differences(profile, layout, shaped):
    data = observations(layout, 45)
    search = Search(layout.frame(data.sites, rooted=shaped), data, shaped)
    vector = np.random.default_rng(1).normal(0, 0.5, search.size)
    expected = differences(lambda at: Trial(search, profile, at).loss, vector)
    np.testing.assert_allclose(Trial(search, profile, vector).derivatives[0], expected, atol=1e-5)


def test_the_noise_gradient_matches_differences():
    data, vector = observations(TRIANGLE), np.array([-1, 0.5, -0.7])
    prior, features = usual_prior(TRIANGLE, data.sites), np.c_[np.ones(14), data.sites[:, 1:]]

    def factored(at):
        return Factored(
            prior.between(data.sites, data.sites), 1, data.noisier(np.exp(features @ at))
        )

    expected = differences(lambda at: factored(at).loss + data.repeats @ features @ at / 2, vector)
    gradient, _ = _derivatives(factored(vector), features @ vector, data, features)
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


def test_pending_measurements_add_to_the_precision_and_can_be_taken_away():
    random = np.random.default_rng(0)
    root, rows = random.normal(size=(6, 6)), random.normal(size=(20, 6))
    covariance = root @ root.T
    pending = Pending(covariance.__matmul__, 6)
    for row in rows:
        pending.observe(row, 0.5)
    pending.observe(rows[0], -0.5)
    expected = np.linalg.inv(np.linalg.inv(covariance) + rows[1:].T @ rows[1:] / 0.5)
    np.testing.assert_allclose([pending.times(each) for each in np.eye(6)], expected, atol=1e-9)


@pytest.mark.parametrize("known", [0, 7])
def test_each_pick_of_a_batch_lowers_the_mean_variance_the_most(known):
    random = np.random.default_rng(0)
    pool, nodes, seen = (draw(MIXED, rows, random) for rows in (25, 40, known))
    prior = usual_prior(MIXED, nodes)

    def explained(sites):
        among = prior.between(sites, sites) + MEAN_VARIANCE + USUAL_NOISE * np.eye(len(sites))
        cross = prior.between(sites, nodes) + MEAN_VARIANCE
        return np.sum(cross * np.linalg.solve(among, cross))

    for pick in plan_batch(MIXED, [], pool, nodes, seen, 0, 8):
        assert pick == np.argmax([explained(np.vstack([seen, row])) for row in pool])
        seen = np.vstack([seen, pool[pick]])


def test_a_batch_may_take_a_whole_pool_of_near_twins():
    random = np.random.default_rng(0)
    seen, pool = draw(TRIANGLE, 30, random), draw(TRIANGLE, 20, random).repeat(3, axis=0)
    fits = [fit_output(TRIANGLE, seen, values) for values in (wave(seen), np.ones(30))]
    assert sorted(plan_batch(TRIANGLE, fits, pool, pool, seen, 2, 60)) == list(range(60))


@pytest.mark.parametrize("block", [Block(Kind.LABEL, 2), Block(Kind.NUMBERS, 0)])
def test_impossible_blocks_are_refused(block):
    with pytest.raises(ValueError, match="columns wide"):
        Layout([block])


def test_under_a_warp_a_batch_goes_where_the_values_are_large():
    random = np.random.default_rng(0)
    seen, pool, nodes = (draw(TRIANGLE, rows, random) for rows in (30, 400, 300))
    fit = fit_output(TRIANGLE, seen, np.exp(8 * seen[:, 0] + np.sin(9 * seen[:, 1])))
    picks = pool[plan_batch(TRIANGLE, [fit], pool, nodes, seen, 0, 6)]
    assert picks[:, 0].mean() > 0.45  # a third if even
