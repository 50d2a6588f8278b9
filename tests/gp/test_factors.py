import warnings

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from bsfnum.gp import Block, Kind, Layout, fit_output
from tests.gp.problems import LABEL, MIXED, NUMBER, coverage, draw, rmse, wave

EFFECTS = np.array([0, 1, -0.5, 0.3])


def test_a_mixed_design_is_learnt_as_well_as_by_a_length_for_each_column():
    def response(x):
        return wave(x) + EFFECTS[x[:, 4].astype(int)] * (1 + x[:, 3])

    def one_hot(x):
        return np.hstack(
            [np.delete(x, [4, 7], 1), *(np.eye(4)[x[:, k].astype(int)] for k in (4, 7))]
        )

    ratios = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        sites, test = draw(MIXED, 60, random), draw(MIXED, 300, random)
        values = response(sites) + random.normal(0, 0.05, 60)
        fit = fit_output(MIXED, sites, values)
        kernel = 1.0 * Matern(np.ones(14), nu=2.5) + WhiteKernel(0.01)
        with warnings.catch_warnings(action="ignore"):
            rival = GaussianProcessRegressor(kernel, normalize_y=True).fit(one_hot(sites), values)
        theirs = np.sqrt(np.mean((rival.predict(one_hot(test)) - response(test)) ** 2))
        ratios.append(rmse(fit, test, response(test)) / theirs)
    assert np.mean(ratios) < 1.15


def test_three_factors_are_found_among_fifty():
    layout, random = Layout([NUMBER] * 40 + [LABEL] * 10), np.random.default_rng(0)
    sites, test = draw(layout, 80, random), draw(layout, 300, random)
    values, truth = (
        np.sin(5 * x[:, 3]) + 2 * x[:, 20] + EFFECTS[x[:, 45].astype(int)] for x in (sites, test)
    )
    fit = fit_output(layout, sites, values + random.normal(0, 0.05, 80))
    assert rmse(fit, test, truth) < 0.15 * truth.std()
    others = draw(layout, 300, random)
    others[:, [3, 20, 45]] = test[:, [3, 20, 45]]
    assert np.std(fit.posterior.predict(others) - fit.posterior.predict(test)) < 0.1 * truth.std()


def test_codes_are_only_names():
    random = np.random.default_rng(0)
    sites = draw(MIXED, 60, random)
    values, renamed = wave(sites[:40]) + EFFECTS[sites[:40, 4].astype(int)], sites.copy()
    renamed[:, 4] = np.array([7000, 2, 31, 0])[sites[:, 4].astype(int)]
    first, second = (
        fit_output(MIXED, x[:40], values).posterior.predict(x[40:]) for x in (sites, renamed)
    )
    np.testing.assert_allclose(first, second, atol=1e-4)


@pytest.mark.parametrize("seen", [1, 2, 4])
def test_intervals_at_a_new_option_are_honest(seen):
    covered = []
    for seed in range(15):
        random = np.random.default_rng(seed)
        sites = np.c_[random.random(224), np.r_[np.arange(24) % seen, random.integers(9, 99, 200)]]
        values = np.sin(5 * sites[:, 0]) + random.normal(size=99)[sites[:, 1].astype(int)]
        values += random.normal(0, 0.05, 224)
        fit = fit_output(Layout([NUMBER, LABEL]), sites[:24], values[:24])
        covered.append(coverage(fit, sites[24:], values[24:]))
    assert np.mean(covered) > 0.85


def test_descriptors_predict_an_option_that_was_never_tried():
    random = np.random.default_rng(0)
    options = np.c_[random.random((60, 3)), np.arange(60)]
    truth = np.sin(2 * options[:, 0]) + options[:, 1]
    fit = fit_output(Layout([Block(Kind.NUMBERS, 3), LABEL], options), options[:30], truth[:30])
    assert rmse(fit, options[30:], truth[30:]) < 0.2 * truth.std()


@pytest.mark.parametrize("fixed", ["region", "data", "both"])
def test_a_factor_may_be_constant(fixed):
    random = np.random.default_rng(0)
    region, sites = random.random((200, 2)), random.random((40, 2))
    region[:, 1] = 0.5 if fixed != "data" else region[:, 1]
    sites[:, 1] = 0.5 if fixed != "region" else 3 * sites[:, 1] - 1
    fit = fit_output(Layout([NUMBER, NUMBER], region), sites, wave(sites))
    test = np.c_[region[:, 0], np.full(200, 0.5)]
    assert rmse(fit, test, wave(test)) < 0.02
    if fixed == "data":
        assert fit.posterior.std(region).mean() > 10 * fit.posterior.std(test).mean()
