"""What only a real GPU can show."""

import copy

import numpy as np
import pytest
import torch

from bsfnum import (
    BezierModel,
    BezierSpace,
    Ensemble,
    Labelling,
    Points,
    Samples,
    fit,
    methods,
    metrics,
    uncertainty,
)
from bsfnum.active_learning import (
    committee_indices,
    farthest_indices,
    farthest_points,
    query_by_committee,
    query_pool,
)
from bsfnum.calibration import TemperatureScaling
from bsfnum.sampling import grid, sample
from tests import oracles
from tests.active_learning.test_pools import STRATEGIES
from tests.core.test_network_members import HIDDEN_STEPS, KINDS
from tests.inputs import WIDE_ROWS, random_committee, random_model
from tests.methods import test_contract
from tests.methods.problems import bands, curve, network
from tests.methods.test_real_networks import CLASSIFIERS, build
from tests.networks import Around, rows
from tests.pretrained import bert, encoded, resnet
from tests.search import problems as searches

pytestmark = pytest.mark.gpu
SPACE = BezierSpace.simplex(3, degree=5)


def in_cells(points, cells):
    return Points(points.parameters, np.random.default_rng(0).integers(cells, size=len(points)))


@pytest.mark.parametrize(
    "inputs",
    [
        lambda: (sample(SPACE, 500_000, seed=0), sample(SPACE, 3000, seed=1)),
        lambda: (sample(SPACE, 500_000, seed=0), Points([])),
        lambda: (grid(SPACE, 120), grid(SPACE, 30)),
        lambda: (grid(SPACE, 6).take(np.arange(50_000) % 84), grid(SPACE, 3)),
        lambda: (in_cells(sample(SPACE, 99_999, seed=0), 2000), in_cells(grid(SPACE, 30), 2000)),
    ],
)
def test_large_coverage_picks_equal_the_cpu_s(inputs):
    pool, seen = inputs()
    expected = farthest_points(pool, seen, 300).indices
    assert torch.equal(farthest_points(pool.to("cuda"), seen, 300).indices.cpu(), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_members_that_differ_by_one_rounding_rank_as_on_the_cpu(dtype):
    base = random_model(SPACE, 3).coefficients.to(dtype)
    committee = Ensemble(BezierModel(SPACE, base.nextafter(base * k)) for k in range(3))
    pool = sample(SPACE, 300_000, seed=0).to(dtype=dtype)
    expected = query_by_committee(committee, pool, 500).indices
    assert torch.equal(query_by_committee(committee, pool.to("cuda"), 500).indices.cpu(), expected)


@pytest.mark.parametrize("kind", WIDE_ROWS)
@pytest.mark.parametrize("observed", [0, 300])
def test_wide_rows_are_exact_though_torch_may_round(kind, observed, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    seen, pool = np.split(WIDE_ROWS[kind](np.random.default_rng(0), 5000), [observed])
    with torch.autocast("cuda"):
        picks = farthest_indices(torch.tensor(pool).float().cuda(), seen, 150)
    assert picks.tolist() == oracles.farthest_on_integers(pool, seen, 150)


def test_work_follows_the_current_stream():
    pool, committee = sample(SPACE, 100_000, seed=0), random_committee(SPACE)
    predictions = committee.members(pool).detach()
    source, stream = predictions.cuda(), torch.cuda.Stream()
    late = torch.zeros_like(source)
    committee_indices(late, 5)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(500_000_000)
        picks = committee_indices(late.copy_(source), 5).cpu()
    assert torch.equal(picks, committee_indices(predictions, 5))


def test_the_pool_never_moves_to_the_host(monkeypatch):
    pool, committee = sample(SPACE, 200_000, seed=0).to("cuda"), random_committee(SPACE)
    repeats, sizes, numpy = pool.take(np.arange(len(pool)) % 3), [], torch.Tensor.numpy

    def watched(data, **options):
        sizes.append(data.numel())
        return numpy(data, **options)

    monkeypatch.setattr(torch.Tensor, "numpy", watched)
    farthest_points(pool, pool.take(slice(50)), 64)
    farthest_points(repeats, pool.take(slice(3)), 64)
    query_by_committee(committee, pool, 16)
    query_by_committee(Ensemble([committee.models[0]] * 2), pool, 16)
    assert 0 < max(sizes) < 1000


def test_models_predict_differentiate_and_fit_on_the_device():
    model, points = random_model(SPACE), sample(SPACE, 200, seed=0)
    expected = model(points)
    gradient = torch.autograd.grad(expected.square().sum(), model.coefficients)[0]
    values = model.cuda()(points)
    assert values.is_cuda
    torch.testing.assert_close(values.cpu(), expected)
    values.square().sum().backward()
    torch.testing.assert_close(model.coefficients.grad.cpu(), gradient)
    refitted = fit(SPACE, Samples(points.to("cuda"), values)).model
    torch.testing.assert_close(refitted.coefficients, model.coefficients.cpu())
    with pytest.raises(ValueError, match="from_amounts"):
        model(points.parameters.cuda() * 2)


@pytest.mark.parametrize("kind", KINDS)
def test_neural_members_are_the_same_on_the_device(kind):
    ensemble, x = KINDS[kind](0).double(), rows(3000).double()
    expected, ensemble.task = ensemble.members(x), "classification"
    picks = {s: query_pool(ensemble, x, 5, s, seed=0) for s in STRATEGIES}
    ensemble.to("cuda")
    state = torch.cuda.get_rng_state()
    assert ensemble.members(x).is_cuda
    torch.testing.assert_close(ensemble.members(x).cpu(), expected)
    for strategy, on_cpu in picks.items():
        on_device = query_pool(ensemble, x.cuda(), 5, strategy, seed=0)
        assert on_device.is_cuda
        # Rows that the first ReLU zeroes are repeats, so compare what was picked, not where.
        torch.testing.assert_close(x[on_device.cpu()].relu(), x[on_cpu].relu())
    assert query_by_committee(ensemble, x.cuda(), 5).indices.is_cuda
    assert torch.equal(torch.cuda.get_rng_state(), state)
    if kind != "explicit":
        assert ensemble.resample().members(x).is_cuda


@pytest.mark.filterwarnings("ignore:this model draws")
@pytest.mark.parametrize("name", HIDDEN_STEPS)
def test_hidden_dropout_is_active_and_stable_on_the_device(name):
    model = Around(*copy.deepcopy(HIDDEN_STEPS[name])).cuda()
    ensemble = Ensemble.from_stochastic(model, 8, seed=0)
    outputs = ensemble.members(rows(4))
    assert outputs.std(0).min() > 1e-4
    outputs.sum().backward()
    assert torch.equal(ensemble.members(rows(4)), outputs)


@pytest.mark.parametrize(("name", "task"), test_contract.CASES)
def test_posterior_methods_fit_on_the_device_and_load_on_the_cpu(name, task, tmp_path):
    method, loaded = test_contract.build(name, task), test_contract.build(name, task)
    method.model.cuda()
    method.fit(test_contract.data(task), epochs=3)
    mean, variance = method.predict(test_contract.X)
    assert method.sample_models(1)[0](test_contract.X.cuda()).is_cuda
    method.save(tmp_path / "method.pt")
    loaded.load(tmp_path / "method.pt")
    torch.testing.assert_close(
        loaded.predict(test_contract.X), (mean.cpu(), variance.cpu()), rtol=1e-3, atol=1e-5
    )


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("frozen", [False, True])
def test_pretrained_networks_learn_on_the_device(name, frozen):
    method, (x, y) = build(name, bert(frozen=frozen).cuda()), encoded(48)
    method.fit(x, y, epochs=30)
    assert (method.predict(x)[0].argmax(1).cpu() == y).float().mean() >= 0.85
    for strategy in "auto", "badge", "bald", "coverage", "margin", "typiclust":
        assert len(set(query_pool(method, x, 4, strategy, exclude=[0], seed=0).tolist())) == 4


@pytest.mark.parametrize("name", ["DeepEnsemble", "LaplaceApproximation", "SWAG"])
def test_a_convolutional_network_fits_on_the_device(name):
    method, x = build(name, resnet(3).cuda()), torch.rand(24, 3, 32, 32, device="cuda")
    method.fit(x, torch.arange(24, device="cuda") % 3, epochs=3)
    torch.testing.assert_close(method.predict(x)[0].sum(1).cpu().float(), torch.ones(24))


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize(("name", "task"), test_contract.CASES)
def test_labelling_runs_on_the_device(name, task, where, tmp_path):
    x, y = (part.to(where) for part in (curve if task == "regression" else bands)(200))
    method = getattr(methods, name)(network(1 if task == "regression" else 3).cuda(), task, seed=0)
    loop = Labelling(method, x, tmp_path / "labels", seed=0, fit_options={"epochs": 80})
    for n in 12, 12:
        picks = loop.ask(n)
        loop.tell(picks, y[picks])
    mean, y = loop.predict(x)[0].cpu(), y.cpu()
    if task == "regression":
        assert (mean[:, 0] - y).square().mean().sqrt() < 20
    else:
        assert (mean.argmax(1) == y).float().mean() > 0.75


def test_scores_and_calibration_equal_the_cpu_s():
    logits, labels = rows(200)[:, :3], (rows(200)[:, :3] + rows(200)[:, 1:]).argmax(1)

    def scores(logits, labels):
        p = TemperatureScaling().fit(logits, labels)(logits).softmax(1)
        kinds = (
            metrics.negative_log_likelihood,
            metrics.brier_score,
            metrics.expected_calibration_error,
        )
        parts = uncertainty.decompose_classification_uncertainty(torch.stack([p, p.flip(0)]))
        return [kind(p, labels) for kind in kinds] + [part.sum().item() for part in parts]

    assert scores(logits.cuda(), labels.cuda()) == pytest.approx(scores(logits, labels), rel=1e-4)


def train_with_the_device_s_generator(model):
    searches.train(model)
    model[0].bias.data += torch.rand(1, device="cuda")


@pytest.mark.parametrize("name", ["random", "svgd"])
def test_a_seeded_search_is_the_same_in_fresh_workers(name):
    first, second = (
        searches.run(name, train_with_the_device_s_generator, device="cuda", n_jobs=jobs)[1]
        for jobs in (1, 2)
    )
    assert torch.equal(first.members(searches.X), second.members(searches.X))
