import numpy as np
import pytest

from bsfnum.gp import Layout, fit_output
from bsfnum.gp.defaults import TEXTBOOK
from bsfnum.gp.transforms import Linear
from tests.gp.problems import LABEL, MIXED, NUMBER, TRIANGLE, coverage, draw, rmse, wave


def corner(least, random):
    """Give sites whose first part is above `least`."""
    return draw(TRIANGLE, 300, random) * (1 - least) + [least, 0, 0]


@pytest.mark.parametrize("unit", [1, -1e-150])
def test_six_decades_keep_their_sign_and_are_covered_at_the_top(unit):
    covered = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        sites = np.vstack([draw(TRIANGLE, 340, random), corner(0.8, random)])
        values = unit * 10 ** (6 * sites[:, 0]) * random.normal(1, 0.05, 640)
        fit = fit_output(TRIANGLE, sites[:40], values[:40])
        assert (np.divide(fit.posterior.interval(sites, 0.999), unit) > 0).all()
        assert np.median(np.abs(fit.posterior.predict(sites) / values - 1)) < 0.08
        covered.append(coverage(fit, sites[340:], values[340:]))
    assert np.mean(covered) > 0.85


def test_a_precise_fit_of_decades_extrapolates_as_an_exponential():
    layout, random = Layout([NUMBER]), np.random.default_rng(0)
    sites = 0.55 * random.random((40, 1))
    fit = fit_output(layout, sites, 10 ** (6 * sites[:, 0]) * random.normal(1, 0.05, 40))
    assert fit.posterior.predict(np.ones((1, 1))) == pytest.approx(1e6, rel=0.3)


def test_decades_above_a_floor_of_zeros_are_never_negative():
    random = np.random.default_rng(0)
    sites, test = draw(TRIANGLE, 60, random), draw(TRIANGLE, 500, random)
    values = (10 ** (6 * sites[:, 0] - 1) * random.normal(1, 0.05, 60)).round()
    assert not values.all()
    assert fit_output(TRIANGLE, sites, values).posterior.predict(test).min() >= 0


def test_a_logarithm_does_not_spoil_an_exact_polynomial():
    for seed in range(4):
        random = np.random.default_rng(seed)
        sites, test = draw(TRIANGLE, 30, random), draw(TRIANGLE, 100, random)
        fit = fit_output(TRIANGLE, sites, sites[:, 0] ** 3 + 0.002)
        assert rmse(fit, test, test[:, 0] ** 3 + 0.002) < 1e-5


def test_a_poor_fit_of_skewed_values_has_no_absurd_interval():
    random = np.random.default_rng(0)
    sites, values = draw(TRIANGLE, 40, random), np.exp(3 * random.normal(size=40))
    fit = fit_output(TRIANGLE, sites, values)
    assert fit.posterior.interval(sites, 1 - 1e-6)[1].max() < 30 * values.max()


@pytest.mark.parametrize("signal", [wave, lambda x: 5 - 3 * x[:, 0], lambda x: -10 * x[:, 1] ** 2])
def test_intervals_widen_where_the_noise_does(signal):
    covered = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        sites = np.vstack([draw(TRIANGLE, 60, random), corner(0.7, random)])
        values = signal(sites) + (0.02 + 2 * sites[:, 0] ** 2) * random.normal(size=360)
        fit = fit_output(TRIANGLE, sites[:60], values[:60])
        covered.append(
            [
                coverage(fit, sites[60:], values[60:]),
                fit.posterior.std(np.array([[0, 0.5, 0.5]]), True)[0],
            ]
        )
    assert np.mean(covered, axis=0)[0] > 0.8
    assert np.median(covered, axis=0)[1] < 0.15


def test_an_option_may_have_its_own_noise():
    random = np.random.default_rng(0)
    sites = np.c_[random.random(90), np.arange(90) % 3]
    values = np.sin(4 * sites[:, 0]) + np.where(sites[:, 1] == 2, 0.5, 0.05) * random.normal(
        size=90
    )
    quiet, _, loud = fit_output(Layout([NUMBER, LABEL]), sites, values).posterior.std(
        sites[:3], noise=True
    )
    assert quiet < 0.12
    assert loud > 0.3


@pytest.mark.parametrize("decimals", [3, 4, 9])
@pytest.mark.parametrize("layout", [TRIANGLE, MIXED], ids=["triangle", "mixed"])
def test_near_copies_act_as_exact_copies(layout, decimals):
    random = np.random.default_rng(0)
    sites, test = draw(layout, 40, random), draw(layout, 50, random)
    values = wave(sites) + random.normal(0, 0.3, 40)
    exact = fit_output(layout, np.vstack([sites, sites]), np.tile(values, 2))
    near = fit_output(layout, np.vstack([sites, sites.round(decimals)]), np.tile(values, 2))
    np.testing.assert_allclose(
        near.posterior.interval(test, 0.9), exact.posterior.interval(test, 0.9), atol=1e-6
    )
    assert near.noise_std > 0.2


def test_copies_in_single_precision_are_copies_and_near_replicates_are_not():
    random = np.random.default_rng(0)
    sites = draw(TRIANGLE, 30, random)
    sites, first = np.vstack([sites, sites.round(4)]), wave(sites) + random.normal(0, 0.3, 30)
    assert fit_output(TRIANGLE, sites, np.r_[first, first.astype(np.float32)]).noise_std > 0.2
    repeated = fit_output(TRIANGLE, sites, np.r_[first, first + random.normal(0, 0.014, 30)])
    assert repeated.noise_std == pytest.approx(0.01, rel=0.5)


@pytest.mark.parametrize("constant", [0.0, 88.4, -1e-200])
def test_an_output_that_never_varied_is_not_certain(constant):
    sites = corner(0.7, np.random.default_rng(0))[:12]
    fit = fit_output(TRIANGLE, sites, np.full(12, constant))
    path = np.linspace(sites[0], [0, 0, 1], 4)
    low, high = fit.posterior.interval(path, 0.95, noise=False)
    assert (fit.posterior.predict(path) == constant).all()
    assert (np.diff(high - low, prepend=0) > 0).all()
    assert fit.spread == fit.error == 0


@pytest.mark.parametrize("scale", [1e-200, -7.0, 1e200])
def test_a_logarithmic_fit_with_an_outlier_follows_a_change_of_units(scale):
    random = np.random.default_rng(0)
    sites = draw(TRIANGLE, 40, random)
    values = np.exp(8 * sites[:, 0] + random.normal(0, 0.05, 40))
    values[3] *= 10
    plain, scaled = (fit_output(TRIANGLE, sites, values * each) for each in (1, scale))
    np.testing.assert_allclose(
        scaled.posterior.predict(sites) / scale, plain.posterior.predict(sites), rtol=1e-5
    )
    np.testing.assert_allclose(
        scaled.posterior.std(sites) / abs(scale), plain.posterior.std(sites), rtol=1e-5
    )
    assert scaled.error / abs(scale) == pytest.approx(plain.error, rel=1e-5)
    assert scaled.surprises.tolist() == plain.surprises.tolist() == [3]


def test_the_textbook_preset_is_one_matern_kernel_on_the_values_as_they_are():
    random = np.random.default_rng(0)
    sites = draw(TRIANGLE, 30, random)
    values = np.exp(6 * sites[:, 0] + random.normal(0, 0.05, 30))
    posterior = fit_output(TRIANGLE, sites, values, defaults=TEXTBOOK).posterior
    [process] = posterior.processes
    assert (process.kernel.profile.name, type(posterior.transform)) == ("MATERN52", Linear)
