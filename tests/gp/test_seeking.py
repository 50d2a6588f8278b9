import numpy as np
import pytest
from scipy.special import ndtr

from bsfnum.gp import Block, Kind, Layout, Posterior, fit_classifier, fit_output, has_pattern
from bsfnum.gp.censoring import conditioned
from bsfnum.gp.defaults import DEFAULTS
from bsfnum.gp.likelihood import NormalLikelihood, Observations
from bsfnum.gp.process import Hyperparameters, Process
from bsfnum.gp.transforms import Probit

LAYOUT = Layout([Block(Kind.NUMBERS)] * 3)


@pytest.mark.parametrize("groups", [[3], [2, 1], [70, 5, 9]])
def test_conditioning_on_pending_sites_is_observing_the_mixture_s_mean(groups):
    random = np.random.default_rng(0)
    sites, pending, test = (
        random.random((20, 3)),
        random.random((sum(groups), 3)),
        random.random((9, 3)),
    )
    fit = fit_output(LAYOUT, sites, np.sin(4 * sites[:, 0]) + random.normal(0, 0.1, 20))
    posterior, believed = fit.posterior, []
    for group in np.split(pending, np.cumsum(groups)[:-1]):
        believed += posterior.moments(group)[0].tolist()
        posterior = posterior.condition_on_pending(group)
    extra = Observations.single(pending, np.array(believed))
    data = fit.data._make(map(np.concatenate, zip(fit.data, extra, strict=True)))
    means, variances = [], []
    for old in fit.posterior.processes:
        mean, variance = (new := Process(old.hyperparameters, data)).moments(test)
        means.append(mean)
        variances.append(variance * old.scale / new.scale)
    mean = fit.posterior.shares @ means
    expected = mean, fit.posterior.shares @ (variances + (means - mean) ** 2)
    np.testing.assert_allclose(posterior.moments(test), expected, rtol=1e-6)


def test_expectation_propagation_gives_the_chances_of_importance_sampling():
    random = np.random.default_rng(0)
    sites, signs = random.random((12, 3)), np.array([1.0, 1, -1, 1, -1, 1])
    kernel = LAYOUT.usual_kernel(sites)
    latent = random.multivariate_normal(np.zeros(12), 4 * kernel.between(sites, sites) + 4, 200_000)
    weights = ndtr(latent[:, :6] * signs).prod(axis=1)
    expected = np.average(ndtr(latent[:, 6:]), axis=0, weights=weights)
    data = Observations.single(sites[:6], np.zeros(6))
    data = data._replace(censoring=signs.astype(int), variances=np.ones(6))
    process = conditioned(
        Hyperparameters(kernel, NormalLikelihood(1 / 4, 4), mean_variance=1), data
    )
    posterior = Posterior(LAYOUT, DEFAULTS, Probit(), [process], np.ones(1))
    np.testing.assert_allclose(posterior.predict(sites[6:]), expected, atol=0.02)


def test_censored_results_give_the_posterior_of_rejection_sampling():
    random = np.random.default_rng(0)
    sites = random.random((12, 3))
    kernel = LAYOUT.usual_kernel(sites)
    told, prior = np.array([0.5, -0.3, 0.8, 0.8, -0.2]), kernel.between(sites, sites) + 1
    gains = prior[:, :2] @ np.linalg.inv(prior[:2, :2] + 0.09 * np.eye(2))
    latent = random.multivariate_normal(gains @ told[:2], prior - gains @ prior[:2], 400_000)
    measured = latent + random.normal(0, 0.3, latent.shape)
    kept = latent[(measured[:, 2] > 0.8) & (measured[:, 3] > 0.8) & (measured[:, 4] < -0.2)]
    mean, variance = kept.mean(axis=0), kept.var(axis=0)
    censoring = np.array([0, 0, 1, 1, -1])
    data = Observations.single(sites[:5], told)
    data = data._replace(censoring=censoring, variances=1.0 * np.abs(censoring))
    hyperparameters = Hyperparameters(kernel, NormalLikelihood(0.09, 1), mean_variance=1)
    ours = conditioned(hyperparameters, data).moments(sites)
    np.testing.assert_allclose(ours, [mean, variance], atol=0.03)


def test_an_edge_is_learnt_and_stray_failures_bar_nothing():
    random = np.random.default_rng(0)
    sites, test = random.random((50, 3)), random.random((500, 3))
    chances = fit_classifier(LAYOUT, sites, sites[:, 1] < 0.6).posterior.predict(test)
    assert chances[test[:, 1] > 0.7].max() < 0.5 < 0.8 < chances[test[:, 1] < 0.45].min()
    assert not has_pattern(fit_classifier(LAYOUT, sites, np.arange(50) % 17 > 0))


def test_many_pending_sites_on_a_noiseless_quadratic_leave_the_mean_alone():
    random = np.random.default_rng(0)
    sites, test = random.random((100, 3)), random.random((50, 3))
    posterior = fit_output(LAYOUT, sites, np.square(sites - 0.3).sum(axis=1)).posterior
    mean, variance = posterior.moments(test)
    for _ in range(40):
        posterior = posterior.condition_on_pending(0.3 + 0.1 * random.random((8, 3)))
    np.testing.assert_allclose(posterior.moments(test)[0], mean, atol=1e-4)
    assert (posterior.moments(test)[1] <= variance + 1e-8).all()
