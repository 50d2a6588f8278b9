import numpy as np
import pytest

from bsfnum.gp import Block, Kind, Layout, OutputFit, fit_output
from tests.gp.problems import MIXED, TRIANGLE, draw, rmse, wave


def gloss(sites):
    return 20 + 5 * wave(sites)


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize(
    ("where", "factor"),
    [
        ("one", 10),
        ("one", 0.1),
        ("one", -1),
        ("one", 1e30),
        ("two", 10),
        ("pair", 10),
        ("edge", 10),
    ],
)
def test_mistyped_values_count_at_their_own_sites_and_do_no_harm_elsewhere(where, factor, noise):
    for seed in range(3):
        random = np.random.default_rng(seed)
        sites, test = draw(TRIANGLE, 40, random), draw(TRIANGLE, 300, random)
        values = gloss(sites) + noise * random.normal(size=40)
        nearest = np.square(sites - sites[3]).sum(axis=1).argsort()[:2]
        rows = {"one": [3], "two": [3, 9], "pair": nearest, "edge": [sites[:, 0].argmax()]}[where]
        clean = fit_output(TRIANGLE, sites, values)
        values[rows] *= factor
        fit = fit_output(TRIANGLE, sites, values)
        assert fit.unconfirmed.tolist() == sorted(rows)
        np.testing.assert_allclose(fit.posterior.predict(sites[rows]), values[rows])
        assert rmse(fit, test, gloss(test)) < 2 * rmse(clean, test, gloss(test)) + 1e-3


@pytest.mark.parametrize(
    ("layout", "sites", "repeats", "response"),
    [
        (TRIANGLE, 8, 4, gloss),
        (TRIANGLE, 8, 1, gloss),
        (MIXED, 40, 1, gloss),
        (TRIANGLE, 40, 1, lambda x: 10 ** (6 * x[:, 0])),
    ],
    ids=["replicates", "few", "mixed", "decades"],
)
def test_a_slip_is_found_in_other_data(layout, sites, repeats, response):
    random = np.random.default_rng(0)
    sites = draw(layout, sites, random).repeat(repeats, axis=0)
    values = response(sites) * random.normal(1, 0.02, len(sites))
    values[5] *= 10
    assert fit_output(layout, sites, values).surprises.tolist() == [5]


@pytest.mark.parametrize(("usual", "odd", "meant"), [(88.4, 884, 88.4), (0, 37.0, np.nan)])
def test_among_equal_values_another_counts_at_its_own_site_alone(usual, odd, meant):
    sites = draw(TRIANGLE, 20, np.random.default_rng(0))
    values = np.where(np.arange(20) == 4, odd, usual)
    fit = fit_output(TRIANGLE, sites, values)
    assert fit.unconfirmed.tolist() == [4]
    np.testing.assert_allclose(fit.meant, [meant])
    np.testing.assert_allclose(fit.posterior.predict(sites), values)


def test_a_surprise_is_believed_once_it_is_repeated():
    random = np.random.default_rng(0)
    sites = draw(TRIANGLE, 40, random)
    sites[-1], values = sites[-2], gloss(sites) + random.normal(0, 0.1, 40)
    values[-2:] = 10 * values[-2] + [0, 0.2]
    assert fit_output(TRIANGLE, sites[:-1], values[:-1]).surprises.tolist() == [38]
    fit = fit_output(TRIANGLE, sites, values)
    assert not len(fit.surprises)
    assert fit.posterior.predict(sites[-1:]) == pytest.approx(values[-1], rel=0.1)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize(("parts", "rows", "width"), [(2, 40, 0.02), (3, 80, 0.05)])
def test_a_narrow_peak_that_its_neighbours_support_is_followed(parts, rows, width, noise):
    layout = Layout([Block(Kind.SHARES, parts)])
    for seed in range(5):
        random = np.random.default_rng(seed)
        sites = draw(layout, rows, random)
        sites[:3] = 1 / parts
        sites[:3, :2] += width * np.outer([0, 0.8, -1.3], [1, -1])
        peak = 9 * np.exp(-np.square((sites - sites[0]) / width).sum(axis=1) / 2)
        fit = fit_output(layout, sites, 1 + sites[:, 0] + peak + noise * random.normal(size=rows))
        assert not np.isin([0, 1, 2], fit.surprises).any()
        assert fit.posterior.predict(sites[:1]) > 9


def test_clean_data_seldom_has_an_outlier():
    flagged = 0
    for seed in range(90):
        random = np.random.default_rng(seed)
        sites = draw(TRIANGLE, random.integers(5, 50), random)
        values = [wave(sites), np.abs(sites[:, 0] - 0.4), np.exp(5 * sites[:, 1])][seed % 3]
        values = values + random.choice([0, 0.03, 0.3]) * random.normal(size=len(sites))
        flagged += len(fit_output(TRIANGLE, sites, values).surprises) > 0
    assert flagged <= 3


def test_thousands_of_rows_are_screened_without_conditioning_on_them_all(monkeypatch):
    monkeypatch.delattr(OutputFit, "posterior")
    random = np.random.default_rng(0)
    sites = draw(TRIANGLE, 3000, random)
    values = gloss(sites) + random.normal(0, 0.2, 3000)
    values[::200] *= 10
    fit = fit_output(TRIANGLE, sites, values)
    assert fit.surprises.tolist() == list(range(0, 3000, 200))
    assert fit.expects(sites[:100], gloss(sites[:100])).all()
    assert not fit.expects(sites[:100], gloss(sites[:100]) / 10).any()


def test_no_value_that_is_expected_turns_out_to_be_an_outlier():
    expected = outliers = 0
    for seed in range(80):
        random = np.random.default_rng(seed)
        sites = draw(TRIANGLE, random.choice([7, 15, 40]), random)
        values = wave(sites) + random.choice([0, 0.05]) * random.normal(size=len(sites))
        values[0] *= random.choice([1, 1, 10, 0.1, -1, 1.5])
        [calm] = fit_output(TRIANGLE, sites[1:], values[1:]).expects(sites[:1], values[:1])
        outlier = 0 in fit_output(TRIANGLE, sites, values).surprises
        assert not (calm and outlier)
        expected, outliers = expected + calm, outliers + outlier
    assert min(expected, outliers) > 8


def test_a_slip_at_the_bottom_of_a_slope_does_not_pass_for_a_trough():
    for seed in range(12):
        random = np.random.default_rng([seed, 3])
        sites = draw(TRIANGLE, 40, random)
        values, edge = wave(sites) + random.normal(0, 0.03, 40), sites[:, 0].argmax()
        values[edge] *= 10
        if abs(values[edge]) > 1.5:
            assert fit_output(TRIANGLE, sites, values).surprises.tolist() == [edge]
