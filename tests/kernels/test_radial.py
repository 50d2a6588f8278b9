import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF, Matern, RationalQuadratic

from bsfnum._kernels.radial import Profile, correlate, sum_unlike

ORACLES = {
    Profile.GAUSSIAN: RBF(),
    Profile.RATIONAL_QUADRATIC: RationalQuadratic(alpha=2),
    Profile.MATERN52: Matern(nu=2.5),
    Profile.MATERN32: Matern(nu=1.5),
    Profile.EXPONENTIAL: Matern(nu=0.5),
}


@pytest.mark.parametrize("profile", Profile)
def test_values_and_slopes_match_scikit_learn(profile):
    line = np.concatenate([np.logspace(-2, 1.5, 999), [1e4, 1e100]])[:, None]
    origin, slopes = np.zeros((1, 1)), np.empty((1, len(line)))
    values = correlate(profile, origin, line, slopes)
    np.testing.assert_allclose(values[:, :-1], ORACLES[profile](origin, line[:-1]), 1e-13, 1e-17)
    up, down = (ORACLES[profile](origin, np.sqrt(line[:-2] ** 2 + h)) for h in (1e-6, -1e-6))
    np.testing.assert_allclose(slopes[:, :-2], (up - down) / 2e-6, 1e-4, 1e-6)
    assert correlate(profile, origin, origin) == 1


def test_labels_act_as_one_hot_columns():
    random = np.random.default_rng(0)
    numbers, codes = random.random((9, 2)), random.integers(0, 4, (9, 2))
    gaps, weights = np.array([0.5, 3.0]), random.normal(size=(9, 9))
    hot = np.hstack([numbers, *(np.eye(4)[codes[:, k]] * np.sqrt(gaps[k] / 2) for k in (0, 1))])
    sites = np.hstack([numbers, codes])
    np.testing.assert_allclose(
        correlate(Profile.MATERN52, sites, sites, gaps=gaps), Matern(nu=2.5)(hot)
    )
    expected = np.einsum("ij,ijk->ik", weights, codes[:, None] != codes)
    np.testing.assert_allclose(sum_unlike(weights, codes.astype(float)), expected)
