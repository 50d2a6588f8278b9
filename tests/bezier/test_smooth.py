import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import (
    BezierModel,
    BezierSpace,
    ConvergenceWarning,
    Ensemble,
    Points,
    Samples,
    fit,
    fit_smooth,
)
from bsfnum.bezier.basis import design, gram
from bsfnum.bezier.smooth import SmoothPosterior, layout_of, projection
from bsfnum.gp import fit_output
from bsfnum.io import load_model, save_model
from bsfnum.sampling import grid, sample

LINE, TRIANGLE = BezierSpace.simplex(1, 1), BezierSpace.simplex(2, 1)
STRIP = BezierSpace.glued([["a", "b", "c"], ["b", "c", "d"], ["d", "e"]], degree=4)


def wave(points):
    t = points.parameters.T
    return (torch.sin(4 * t[0]) + t[1] ** 2)[:, None]


def noisy(values, sd, seed=0):
    return values + torch.from_numpy(np.random.default_rng(seed).normal(0, sd, values.shape))


def rmse(model, points, truth):
    return (model(points) - truth).square().mean().sqrt().item()


@pytest.mark.parametrize("space", [BezierSpace.simploid((2, 1), (2, 3)), STRIP], ids=repr)
def test_the_gram_matrix_is_a_mean_over_the_domain(space):
    points = sample(space, 1 << 16, "sobol", seed=0)
    rows = design(space, points.parameters.numpy(), points.cell_ids.numpy())
    np.testing.assert_allclose(gram(space), rows.T @ rows / len(rows), atol=2e-5)


def test_a_sharp_peak_is_not_lost_to_the_degree():
    def peak(points):
        return 1 / torch.cosh((points.parameters[:, 1:] - 0.27) / 0.025)

    seen, test = grid(LINE, 99), grid(LINE, 1000)
    assert rmse(fit_smooth(Samples(seen, peak(seen))).model, test, peak(test)) < 1e-3


def test_a_noisy_polynomial_is_fitted_nearly_as_well_as_by_its_own_degree():
    space, errors = BezierSpace.simplex(2, 2), []
    for seed in range(12):
        truth = BezierModel(space, np.random.default_rng(seed).normal(size=6))
        seen, test = sample(space, 40, seed=seed), grid(space, 15)
        samples = Samples(seen, noisy(truth(seen), 0.05, seed))
        fits = fit_smooth(samples), fit(space, samples)
        errors.append([rmse(each.model, test, truth(test)) ** 2 for each in fits])
    ours, oracle = np.mean(errors, axis=0)
    assert ours < 1.35 * oracle


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_intervals_cover_new_measurements(level):
    covered = []
    for seed in range(8):
        seen, test = sample(TRIANGLE, 50, seed=seed), sample(TRIANGLE, 500, seed=99)
        posterior = fit_smooth(Samples(seen, noisy(wave(seen), 0.1, seed))).posterior
        low, high = posterior.interval(test, level)
        fresh = noisy(wave(test), 0.1, seed + 50)
        covered.append(((low <= fresh) & (fresh <= high)).double().mean())
        assert 0.06 < posterior.noise_std < 0.15
        assert (posterior.interval(test, level, noise=False)[0] > low).all()
    assert abs(np.mean(covered) - level) < 0.05


@settings(max_examples=12)
@given(st.floats(-1e3, 1e3), st.sampled_from([1e-200, -1e-3, 7.0, 1e200]), st.booleans())
def test_units_of_one_output_change_nothing_else(shift, scale, exact):
    seen, test = sample(TRIANGLE, 25, seed=0), grid(TRIANGLE, 5)
    values = torch.cat(
        [noisy(wave(seen), 0 if exact else 0.1), noisy(seen.parameters[:, :1], 1)], 1
    )
    factor, offset = torch.tensor([[scale, 1], [shift * scale, 0]], dtype=torch.float64)
    plain, moved = (fit_smooth(Samples(seen, v)) for v in (values, values * factor + offset))
    torch.testing.assert_close((moved.model(test) - offset) / factor, plain.model(test))
    torch.testing.assert_close(moved.posterior.std(test) / factor.abs(), plain.posterior.std(test))


def test_weights_discount_rows_and_only_their_ratios_matter():
    seen, test = sample(TRIANGLE, 40, seed=0), grid(TRIANGLE, 8)
    values, weights = noisy(wave(seen), 0.01), np.ones(40)
    values[:4] += torch.tensor([[5.0], [-5], [1e9], [-1e9]])
    weights[:4] = 1e-6, 1e-6, 0, 0
    first, second = (fit_smooth(Samples(seen, values, weights=weights * k)) for k in (1, 1e30))
    assert rmse(first.model, test, wave(test)) < 0.05
    torch.testing.assert_close(first.model(test), second.model(test))


def test_replicates_show_the_noise_and_copies_do_not_hide_it():
    few = grid(LINE, 3).take(np.arange(60) % 4)
    assert 0.15 < fit_smooth(Samples(few, noisy(wave(few), 0.2))).posterior.noise_std < 0.27
    seen = sample(LINE, 40, seed=0)
    doubled = Samples(seen, noisy(wave(seen), 0.2)).take(np.arange(80) % 40)
    assert 0.13 < fit_smooth(doubled).posterior.noise_std < 0.3


@pytest.mark.parametrize(
    ("space", "rows", "most"),
    [(BezierSpace.simploid((2, 1), 1), 50, 0.01), (BezierSpace.simplex(12, 1), 90, 0.02)],
    ids=["product", "twelve"],
)
def test_other_shapes(space, rows, most):
    seen, test = sample(space, rows, seed=0), sample(space, 300, seed=1)
    result = fit_smooth(Samples(seen, noisy(wave(seen), 0.003)), space).require_success()
    assert result.model.space.shapes[0].dimensions == space.shapes[0].dimensions
    assert rmse(result.model, test, wave(test)) < most


def test_data_in_a_small_patch_is_followed_there():
    def patch(rows, seed):
        inner = sample(TRIANGLE, rows, seed=seed)
        return Points(0.32 + 0.04 * inner.parameters), wave(inner)

    assert rmse(fit_smooth(Samples(*patch(40, 0))).model, *patch(200, 1)) < 0.01


def test_more_rows_than_tuning_uses_all_count():
    seen, test = sample(LINE, 1500, seed=0), grid(LINE, 50)
    assert rmse(fit_smooth(Samples(seen, noisy(wave(seen), 0.1))).model, test, wave(test)) < 0.012


def glued_truth():
    linear = BezierModel(STRIP.with_degree(1), [0.0, 1, 0.5, 1.5, 2.5]).requires_grad_(False)
    return lambda points: torch.sin(2 * linear(points))


def test_a_glued_space_keeps_its_degree_and_needs_fewer_rows_than_controls():
    truth, seen, test = glued_truth(), sample(STRIP, 24, seed=0), sample(STRIP, 300, seed=1)
    result = fit_smooth(Samples(seen, truth(seen)), STRIP)
    assert result.model.space == STRIP
    assert rmse(result.model, test, truth(test)) < 0.25 * truth(test).std()


@pytest.mark.parametrize("space", [TRIANGLE, STRIP], ids=repr)
def test_draws_have_the_posterior_s_mean_and_spread(space):
    truth = wave if space is TRIANGLE else glued_truth()
    seen, test = sample(space, 25, seed=0), sample(space, 40, seed=1)
    result = fit_smooth(Samples(seen, noisy(truth(seen), 0.05)), space)
    state = torch.get_rng_state()
    members, again = (
        Ensemble.from_posterior(result.posterior, 600, seed=0).members(test) for _ in range(2)
    )
    std = result.posterior.std(test)
    assert ((members.mean(0) - result.model(test)).abs() < 0.25 * std).all()
    assert ((members.std(0) / std - 1).abs() < 0.15).all()
    assert torch.equal(members, again)
    assert torch.equal(state, torch.get_rng_state())


def test_the_model_is_ordinary_and_apart_from_the_posterior(tmp_path):
    seen = sample(TRIANGLE, 20, seed=0)
    result = fit_smooth(Samples(seen, torch.cat([wave(seen), torch.full((20, 1), 3.0)], 1)))
    save_model(tmp_path / "model", result.model)
    assert torch.equal(load_model(tmp_path / "model")(seen), result.model(seen))
    assert result.metrics["data_mse"] < result.metrics["loo_mse"] < 1e-3
    before = result.posterior.interval(seen)[0]
    assert (result.posterior.mean(seen)[:, 1] == 3).all()
    assert (result.model.coefficients[:, 1] == 3).all()
    result.model.coefficients.data.zero_()
    assert torch.equal(result.posterior.interval(seen)[0], before)
    assert result.posterior.model().coefficients.any()
    assert result.posterior.std([]).shape == (0, 2)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (Points([[0.5, 0.5]] * 3), "two or more distinct"),
        (Points([]), "empty"),
        (Points([[50, 50], [20, 80]]), "from_amounts"),
        (Points([[1, 0], [0, 1]], [0, 1]), "space="),
        (Points([[1], [1]]), "single point"),
        (Points(np.eye(100)), "too many"),
        (grid(LINE, 10_000), "above 10,000"),
    ],
)
def test_bad_samples_are_refused(points, cause):
    with pytest.raises(ValueError, match=cause):
        fit_smooth(Samples(points, np.arange(len(points))))


def test_tied_scores_and_faint_rows_do_not_distort_the_noise():
    scored = sample(TRIANGLE, 15, seed=0).take(np.arange(120) % 15)
    scores = noisy(3 * wave(scored), 0.3).round()
    assert 0.3 < fit_smooth(Samples(scored, scores)).posterior.noise_std < 0.5
    for seed in range(6):
        seen, weights = sample(TRIANGLE, 40, seed=seed), np.where(np.arange(40) < 3, 1e-12, 1)
        samples = Samples(seen, noisy(wave(seen), 0.05, seed), weights=weights)
        assert 0.03 < fit_smooth(samples).posterior.noise_std < 0.08


def test_an_output_that_needs_a_patch_leaves_the_others_whole():
    x = 0.05 * sample(TRIANGLE, 40, seed=0).parameters + torch.tensor([0.3, 0.3, 0.35])
    result = fit_smooth(Samples(x, torch.stack([x[:, 0], torch.sin(150 * x[:, 1])], 1)))
    assert result.model([[0.8, 0.1, 0.1]])[0, 0].item() == pytest.approx(0.8, abs=1e-3)
    assert "output(s) [1]" in result.message
    assert result.posterior.mean([[0.8, 0.1, 0.1]]).abs().max() < 10


def test_the_mean_follows_the_process_where_the_degree_cannot(monkeypatch):
    uniform = sample(TRIANGLE, 200, seed=1).parameters.numpy()
    monkeypatch.setattr(projection, "_ladder", lambda _: (list(TRIANGLE.shapes), uniform))
    seen, test = sample(TRIANGLE, 30, seed=0), grid(TRIANGLE, 8)
    with pytest.warns(ConvergenceWarning, match="posterior.mean"):
        result = fit_smooth(Samples(seen, wave(seen)))
    assert (result.status, result.success) == ("degree_limit", False)
    assert (
        rmse(result.posterior.mean, test, wave(test)) < 0.02 < rmse(result.model, test, wave(test))
    )


def test_only_a_model_waits_for_the_projection_and_only_once():
    sites, calls = sample(TRIANGLE, 30, seed=0).parameters.numpy(), []
    fits = [
        fit_output(layout_of(TRIANGLE), rows, np.sin(3 * rows[:, 0]))
        for rows in (sites[:20], sites[8:])
    ]

    def export():
        calls.append(1)
        return projection.project(TRIANGLE, fits, None)

    posterior = SmoothPosterior(fits, lambda rows: (rows, torch.device("cpu")), export)
    mean, (low, high) = posterior.mean(sites), posterior.interval(sites)
    assert ((low < mean) & (mean < high)).all()
    assert not calls
    torch.testing.assert_close(posterior.model()(sites), mean, atol=1e-3, rtol=0)
    assert len(posterior.sample_models(2, seed=0)) == 2
    assert len(calls) == 1


@pytest.mark.parametrize("space", [TRIANGLE, STRIP], ids=repr)
def test_a_mistyped_value_is_named_by_its_row_and_leaves_the_model_alone(space):
    truth = wave if space is TRIANGLE else glued_truth()
    seen, test = sample(space, 60, seed=0), sample(space, 200, seed=1)
    values, weights = noisy(5 + truth(seen), 0.05).repeat(1, 2), np.arange(60) > 2
    values[7, 1] *= 10
    result = fit_smooth(Samples(seen, values, weights=weights), space)
    clean, mistyped = (result.model(test) - 5 - truth(test)).square().mean(0).sqrt()
    assert mistyped < 2 * clean
    assert [rows.tolist() for rows in result.outliers] == [[], [7]]
    assert "row(s) [7] of output 1" in result.message


def test_the_model_and_its_draws_follow_a_warped_output():
    seen, test = sample(TRIANGLE, 50, seed=0), sample(TRIANGLE, 100, seed=1)
    result = fit_smooth(Samples(seen, noisy(8 * seen.parameters[:, :1], 0.05).exp()))
    truth = (8 * test.parameters[:, :1]).exp()
    members = Ensemble.from_posterior(result.posterior, 50, seed=0).members(test)
    for values in result.posterior.mean(test), result.model(test), members.mean(0):
        assert (values / truth - 1).abs().max() < 0.15
