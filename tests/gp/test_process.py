import numpy as np
import pytest

from bsfnum.gp import DEFAULTS, Block, Kind, Layout, fit_output
from bsfnum.gp.conditioning import Pending
from bsfnum.gp.hyperparameters import Trial
from bsfnum.gp.kernels import Metric, PolynomialKernel, Profile, StationaryKernel
from bsfnum.gp.likelihood import NormalLikelihood, Observations
from bsfnum.gp.planning import MEAN_VARIANCE
from bsfnum.gp.process import Hyperparameters, Process
from tests.gp.problems import MIXED, TRIANGLE, draw, plan_batch, wave


def observations(layout, rows=14):
    random = np.random.default_rng(0)
    repeats = random.integers(0, 2, rows).astype(float)
    values, weights = random.normal(size=rows), random.uniform(0.5, 2, rows)
    data = Observations.single(draw(layout, rows, random), values, weights)
    return data._replace(scatter=repeats / 9, repeats=repeats)


def differences(function, vector):
    return [
        (function(vector + h) - function(vector - h)) / 2e-6 for h in np.eye(len(vector)) * 1e-6
    ]


def test_a_process_solves_the_ordinary_kriging_equations():
    data = observations(MIXED)
    kernel = MIXED.usual_kernel(data.sites)
    process = Process(Hyperparameters(kernel, NormalLikelihood(0.1)), data)

    def krige(rows, point):
        sites = data.sites[rows]
        system = np.pad(kernel.between(sites, sites) + np.diag(0.1 / data.weights[rows]), (0, 1))
        system[-1, :-1] = system[:-1, -1] = 1
        right = np.append(kernel.between(sites, point[None]), 1)
        solution = np.linalg.solve(system, right)
        return solution[:-1] @ data.values[rows], 1 - solution @ right

    point, rows = draw(MIXED, 1, np.random.default_rng(1))[0], np.arange(14)
    mean, variance = process.moments(point[None])
    np.testing.assert_allclose([mean[0], variance[0] / process.scale], krige(rows, point))
    left_out = [data.values[k] - krige(rows != k, data.sites[k])[0] for k in rows]
    np.testing.assert_allclose(process.errors, left_out)


def assert_gradient(kernel, likelihood, data):
    start = Trial(kernel, likelihood, data, DEFAULTS.noise)
    vector = np.random.default_rng(1).normal(0, 0.5, len(start.vector))
    expected = differences(lambda at: start.at(at).loss, vector)
    np.testing.assert_allclose(start.at(vector).derivatives[0], expected, atol=1e-5)


@pytest.mark.parametrize("profile", Profile)
@pytest.mark.parametrize("layout", [TRIANGLE, MIXED], ids=["triangle", "mixed"])
@pytest.mark.parametrize("full", [False, True])
def test_the_tuning_gradient_matches_differences(profile, layout, full):
    data = observations(layout, 45)
    metric = Metric(layout.frame(data.sites, sqrt_inputs=full), DEFAULTS.lengths, full, full)
    assert_gradient(StationaryKernel(profile, metric, np.empty(0)), NormalLikelihood(1), data)


@pytest.mark.parametrize("scale", [None, 1.0])
def test_the_gradient_of_uneven_and_of_known_noise_matches_differences(scale):
    data = observations(TRIANGLE)
    data = data._replace(variances=np.linspace(0, scale or 0, 14))
    likelihood = NormalLikelihood(1, scale, data.sites[:, 1:], np.zeros(2))
    assert_gradient(TRIANGLE.usual_kernel(data.sites), likelihood, data)


def test_kernels_add_and_multiply_and_so_do_their_gradients():
    data = observations(MIXED, 20)
    frame = MIXED.frame(data.sites)
    a, b = MIXED.usual_kernel(data.sites), PolynomialKernel(2, frame)
    c = StationaryKernel(Profile.GAUSSIAN, Metric(frame, DEFAULTS.lengths), np.ones(2))
    whole = a * c + 0.3 * (b * a)
    first, second, third = (each.between(data.sites, data.sites) for each in (a, b, c))
    expected = first * third + 0.3 * second * first
    np.testing.assert_allclose(whole.between(data.sites, data.sites), expected)
    np.testing.assert_allclose(whole.diagonal(data.sites), expected.diagonal())
    assert_gradient(whole, NormalLikelihood(1), data)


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
    kernel = MIXED.usual_kernel(nodes)

    def explained(sites):
        among = (
            kernel.between(sites, sites)
            + MEAN_VARIANCE
            + DEFAULTS.planning_noise * np.eye(len(sites))
        )
        cross = kernel.between(sites, nodes) + MEAN_VARIANCE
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


def test_under_a_logarithm_a_batch_goes_where_the_values_are_large():
    random = np.random.default_rng(0)
    seen, pool, nodes = (draw(TRIANGLE, rows, random) for rows in (30, 400, 300))
    fit = fit_output(TRIANGLE, seen, np.exp(8 * seen[:, 0] + np.sin(9 * seen[:, 1])))
    picks = pool[plan_batch(TRIANGLE, [fit], pool, nodes, seen, 0, 6)]
    assert picks[:, 0].mean() > 0.45  # a third if even
