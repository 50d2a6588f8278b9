import numpy as np
import pytest
from scipy.special import ndtr

from bsfnum.gp import Block, Kind, Layout, Posterior, fit_classifier, fit_output, usual_prior
from bsfnum.gp.classifier import _MEAN_VARIANCE, _propagate
from bsfnum.gp.process import Process

LAYOUT = Layout([Block(Kind.NUMBERS)] * 3)


@pytest.mark.parametrize("groups", [[3], [2, 1], [70, 5, 9]])
def test_believing_is_observing_the_mixture_s_mean(groups):
    random = np.random.default_rng(0)
    sites, pending, test = (
        random.random((20, 3)),
        random.random((count := sum(groups), 3)),
        random.random((9, 3)),
    )
    fit = fit_output(LAYOUT, sites, np.sin(4 * sites[:, 0]) + random.normal(0, 0.1, 20))
    posterior, believed = Posterior.of(fit), []
    for group in np.split(pending, np.cumsum(groups)[:-1]):
        believed += posterior.moments(group)[0].tolist()
        posterior = posterior.believing(group)
    extra = pending, believed, np.ones(count), np.zeros(count), np.zeros(count)
    data = fit.data._make(map(np.concatenate, zip(fit.data, extra, strict=True)))
    means, variances = [], []
    for old in fit.processes:
        mean, variance = (new := Process(old.hyperparameters, data)).moments(test)
        means.append(mean)
        variances.append(variance * old.scale / new.scale)
    mean = fit.shares @ means
    expected = mean, fit.shares @ (variances + (means - mean) ** 2)
    np.testing.assert_allclose(posterior.moments(test), expected, rtol=1e-6)


def test_expectation_propagation_gives_the_chances_of_importance_sampling():
    random = np.random.default_rng(0)
    sites, signs = random.random((12, 3)), np.array([1.0, 1, -1, 1, -1, 1])
    prior = usual_prior(LAYOUT, sites)
    latent = random.multivariate_normal(
        np.zeros(12), 4 * prior.between(sites, sites) + _MEAN_VARIANCE, 200_000
    )
    expected = np.average(
        ndtr(latent[:, 6:]), axis=0, weights=ndtr(latent[:, :6] * signs).prod(axis=1)
    )
    np.testing.assert_allclose(
        _propagate(prior, 4, sites[:6], signs).chance(sites[6:]), expected, atol=0.02
    )


def test_an_edge_is_learnt_and_stray_failures_bar_nothing():
    random = np.random.default_rng(0)
    sites, test = random.random((50, 3)), random.random((500, 3))
    chances = fit_classifier(LAYOUT, sites, sites[:, 1] < 0.6).chance(test)
    assert chances[test[:, 1] > 0.7].max() < 0.5 < 0.8 < chances[test[:, 1] < 0.45].min()
    assert fit_classifier(LAYOUT, sites, np.arange(50) % 17 > 0) is None


def test_many_pending_sites_on_a_noiseless_quadratic_leave_the_mean_alone():
    random = np.random.default_rng(0)
    sites, test = random.random((100, 3)), random.random((50, 3))
    posterior = Posterior.of(fit_output(LAYOUT, sites, np.square(sites - 0.3).sum(axis=1)))
    mean, variance = posterior.moments(test)
    for _ in range(40):
        posterior = posterior.believing(0.3 + 0.1 * random.random((8, 3)))
    np.testing.assert_allclose(posterior.moments(test)[0], mean, atol=1e-4)
    assert (posterior.moments(test)[1] <= variance + 1e-8).all()
