"""A model that holds only within a region carries it, and searches keep to it."""

import copy
import json
import pickle

import numpy as np
import pytest
import scipy.optimize
import torch
from matplotlib import pyplot as plt

from bsfnum import (
    BezierModel,
    BezierSpace,
    Campaign,
    ConvergenceWarning,
    Design,
    Ensemble,
    Limit,
    Mixture,
    Samples,
    elevate_degree,
    find_minimum,
    fit,
    fit_smooth,
    minimize,
    project,
    reduce_degree,
)
from bsfnum.bezier.region import Region
from bsfnum.bezier.smooth import projection
from bsfnum.cli import main
from bsfnum.io import load_model, save_model
from bsfnum.plotting import plot_curve, plot_pareto_front, plot_ternary
from bsfnum.sampling import grid, sample
from bsfnum.splitting import EdgeSplit, subdivide

TRIANGLE = BezierSpace.simplex(2, 1)
BLENDS = Mixture(["a", "b", "c"], (20, 50), total=100)


def box(low, high):
    return Region.between([len(low) - 1], np.array(low, float), np.array(high, float))


def polynomial(function, region, degree=2):
    space = BezierSpace.simploid(region.dimensions, degree)
    points = grid(space, degree)
    model = fit(space, Samples(points, function(points.parameters.numpy()))).model
    return BezierModel(space, model.coefficients, region=region)


def assert_optimum(found, objective, point=None):
    assert found.status == "optimal"
    assert found.objective == pytest.approx(objective, abs=1e-6)
    assert found.lower_bound <= objective + 1e-9
    if point is not None:
        np.testing.assert_allclose(found.point.parameters[0], point, atol=1e-4)


def told(domain, response):
    campaign = Campaign(domain, seed=0)
    campaign.run(response, 20, 10, progress=False)
    return campaign


@pytest.mark.parametrize("parts", [2, 3, 4, 5])
def test_the_nearest_point_of_a_box_is_found_and_proved(parts):
    target = np.random.default_rng(parts).dirichlet(np.ones(parts))
    low, high = np.full(parts, 0.7 / parts), np.full(parts, 1.3 / parts)
    # The nearest point is the target, shifted and clipped so that it sums to one.
    shift = scipy.optimize.brentq(lambda s: (target + s).clip(low, high).sum() - 1, -1, 1)
    nearest = (target + shift).clip(low, high)
    square = np.square(nearest - target).sum()
    bowl = polynomial(lambda t: np.square(t - target).sum(axis=1), box(low, high))
    assert_optimum(find_minimum(bowl, 0), square, nearest)
    assert find_minimum(bowl, lambda y: y[:, 0]).objective == pytest.approx(square, abs=1e-8)
    identity = polynomial(lambda t: t, box(low, high), degree=1)
    assert_optimum(project(identity, target, scales=np.ones(parts)), square**0.5, nearest)


def test_scales_are_the_ranges_within_the_region():
    def outputs(t):  # both go from 0 to 1 in the region, and their ranges differ beyond it
        x = (t[:, 1] - 0.4) / 0.2
        return np.column_stack([x, x**2])

    found = project(polynomial(outputs, box([0.4, 0.4], [1, 1])), [2, 1])
    assert_optimum(found, 1, [0.4, 0.6])


def test_limits_on_outputs_and_the_region_bind_together():
    model = polynomial(lambda t: t, box([0.1, 0.2, 0], [1, 1, 1]), degree=1)
    assert_optimum(find_minimum(model, {2: -1}, {0: (0.3, None)}), -0.5, [0.3, 0.2, 0.5])
    assert find_minimum(model, 0, {1: (None, 0.1)}).status == "infeasible"


@pytest.mark.parametrize("seed", range(4))
def test_a_flat_region_gives_the_least_of_many_local_minima(seed):
    space = BezierSpace.simplex(2, 9)
    line = Region([2], np.array([[1.0, -2, 0], [-1, 2, 0]]), np.zeros(2))
    model = BezierModel(space, np.random.default_rng(seed).normal(size=55), region=line)
    share = np.linspace(0, 1, 100_001)
    values = model(np.column_stack([2 * share / 3, share / 3, 1 - share]))
    assert_optimum(find_minimum(model, 0), values.min().item())


def test_a_product_a_point_a_trace_and_a_constant():
    across = Region([1, 1], np.array([[1.0, 0, 1, 0]]), np.array([1.0]))
    product = polynomial(lambda t: -t[:, 0] * t[:, 2], across, degree=1)
    assert_optimum(find_minimum(product, 0), -0.25, [0.5] * 4)
    only = [0.2, 0.3, 0.5]
    assert_optimum(find_minimum(BezierModel(TRIANGLE, [1, 2, 4], region=box(only, only))), 2.8)
    trace = BezierModel(TRIANGLE, [-1e6, 1, 0], region=box([1e-6, 0.3, 0], [3e-6, 1, 1]))
    assert_optimum(find_minimum(trace), -2.7)
    constant = BezierModel(BezierSpace.simplex(2, 0), [3], region=box([0.6, 0, 0], [1, 1, 1]))
    assert_optimum(found := find_minimum(constant), 3)
    assert constant.region.contains(found.point).all()


def test_models_made_from_a_model_keep_its_region(tmp_path):
    model = BezierModel(TRIANGLE, [1, 2, 4], region=box([0, 0, 0.25], [0.5, 1, 1]))
    save_model(tmp_path / "model.bsf", model)
    for other in [
        copy.deepcopy(model).float(),
        pickle.loads(pickle.dumps(model)),
        load_model(tmp_path / "model.bsf"),
        elevate_degree(model, 3),
        reduce_degree(elevate_degree(model, 3), 1),
    ]:
        assert other.region == model.region
        assert_optimum(find_minimum(other), 2, [0.5, 0.25, 0.25])
    parts = subdivide(model, policy=EdgeSplit(0, 2, fraction=0.4))
    points = sample(TRIANGLE, 200, seed=0)
    for part, to in zip(parts.models, parts.maps, strict=True):
        assert (part.region.contains(points) == model.region.contains(to.to_parent(points))).all()
    beside = subdivide(model, policy=EdgeSplit(0, 2, fraction=0.1)).models[0]
    assert find_minimum(beside).status == "infeasible"


def test_reducing_and_training_look_only_within_the_region():
    model = polynomial(lambda t: t[:, 1] ** 2, box([0.05, 0.85], [1, 1]))
    assert reduce_degree(model, 1)([[0.1, 0.9]]).item() == pytest.approx(0.81, abs=0.002)

    def loss(values, points):
        assert model.region.contains(points.parameters.detach()).all()
        return (values[:, 0] - 1) ** 2

    assert minimize(model, loss, seed=0).model.region == model.region


def test_plots_keep_to_the_region():
    curve = polynomial(lambda t: t, box([0.2, 0.3], [1, 1]))
    x = plot_curve(curve).lines[0].get_xdata()
    assert (x.min(), x.max()) == pytest.approx((0.3, 0.8))
    assert plot_pareto_front(curve, show_controls=False).dataLim.x1 == pytest.approx(0.7)
    plane = polynomial(lambda t: t[:, 0], box([0.2] * 3, [0.5] * 3))
    assert plot_ternary(plane).collections[0].get_clim() == pytest.approx((0.2, 0.5))
    plt.close("all")


def test_a_region_must_suit_its_model():
    with pytest.raises(ValueError, match="region lies in one cell of dimensions"):
        BezierModel(TRIANGLE, [1, 2, 4], region=box([0.2, 0.3], [1, 1]))
    with pytest.raises(ValueError, match=r"shape \(rows, 2\)"):
        box([0.2, 0.3], [1, 1]).contains([[0.2, 0.3, 0.5]])


def test_a_campaign_s_model_keeps_to_its_bounds(tmp_path, capsys):
    campaign = told(BLENDS, lambda batch: 50 + 10 * np.sin((batch["a"] - 35) / 10))
    found = find_minimum(campaign.model, 0)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(50 - 10 * np.sin(1.5), abs=0.1)
    assert campaign.model.region.contains(found.point).all()
    for draw in campaign.posterior.sample_models(2, seed=0):
        assert draw.region == campaign.model.region
    save_model(tmp_path / "model.bsf", campaign.model)
    capsys.readouterr()
    assert main(["optimum", "--model", str(tmp_path / "model.bsf"), "--maximize", "0"]) == 0
    assert json.loads(capsys.readouterr().out)["parameters"][0] == pytest.approx(0.5, abs=0.01)


def test_a_campaign_s_model_keeps_to_limits_across_mixtures_in_their_units():
    mixtures = Mixture(["a", "b"], total=100), Mixture(["c", "d"], total=10)
    design = Design(*mixtures, limits=[Limit({"a": 1, "c": 5}, low=70)])
    found = find_minimum(told(design, lambda batch: batch["a"] + batch["c"]).model, 0)
    np.testing.assert_allclose(found.point.parameters[0], [0.2, 0.8, 1, 0], atol=1e-6)


def test_a_catalogue_s_model_keeps_to_its_least_and_greatest_shares():
    rows = BLENDS.sample(60, seed=0).parameters.numpy()
    table = dict(zip("abc", 100 * rows.T, strict=True))
    found = find_minimum(told(table, lambda batch: batch["a"]).model, 0)
    assert found.objective == pytest.approx(100 * rows[:, 0].min(), abs=0.01)


def test_a_whole_mixture_has_no_region():
    assert told(Mixture(["a", "b", "c"]), lambda batch: batch["a"]).model.region is None


def test_a_fit_to_a_patch_holds_all_over_its_region():
    patch = 0.03 * np.random.default_rng(0).dirichlet(np.ones(3), 40) + [0.3, 0.3, 0.37]
    x = np.vstack([patch, [0.4, 0.35, 0.25]])
    result = fit_smooth(Samples(x, np.sin(300 * x[:, 1]) + np.cos(150 * x[:, 0])))
    region = result.model.region
    assert region.contains(x).all()
    assert not region.contains([[0.8, 0.1, 0.1]]).any()
    for weight in 1, -1:
        found = find_minimum(result.model, [weight])
        assert region.contains(found.point).all()
        expected = result.posterior.mean(found.point)[0]
        torch.testing.assert_close(found.values, expected, atol=0.1, rtol=0)


def test_a_model_that_cannot_follow_the_fit_comes_with_one_warning_at_the_caller(monkeypatch):
    uniform = sample(TRIANGLE, 200, seed=1).parameters.numpy()
    monkeypatch.setattr(projection, "_ladder", lambda _: (list(TRIANGLE.shapes), uniform))
    campaign = told(BLENDS, lambda batch: (batch["a"] - 35) ** 2)
    for call in [
        lambda: campaign.model,
        lambda: campaign.posterior.model(),
        lambda: campaign.posterior.sample_models(3),
        lambda: Ensemble.from_posterior(campaign.posterior, 3),
        lambda: fit_smooth(Samples(uniform[:30], (uniform[:30, 0] - 0.4) ** 2)),
    ]:
        with pytest.warns(ConvergenceWarning, match="posterior.mean") as caught:
            call()
        assert [each.filename for each in caught] == [__file__]
