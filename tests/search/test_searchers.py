import copy
import random
import shutil
import signal
import subprocess
import sys

import joblib
import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster
from torch import nn

from bsfnum.search.bayesian import svgd_step
from bsfnum.search.nes import EvolutionarySearcher, RandomSearcher
from bsfnum.search.selection import (
    classification_nll_criterion,
    forward_select,
    regression_mse_criterion,
)
from bsfnum.search.space import CNNSpace, MLPSpace
from bsfnum.search.storage import load_ensemble
from tests.conftest import ROOT
from tests.search.problems import LABELS, METHODS, VALIDATION, Space, X, run, train

every_method = pytest.mark.parametrize("name", METHODS)


class Counting:
    """A trainer that counts its calls, and fails in the given ways on some of them."""

    def __init__(self, faults=None):
        self.calls, self.faults = 0, faults or {}

    def __call__(self, model):
        fault = self.faults.get(self.calls)
        self.calls += 1
        if isinstance(fault, BaseException):
            raise fault
        train(model)
        model[0].bias.data += fault or 0


def assert_same(first, second):
    for searcher, _ in first, second:
        assert len(searcher.history) == searcher.pool_size
    summaries = [[(c.config, c.parent, c.score) for c in s.history] for s, _ in (first, second)]
    assert summaries[0] == summaries[1]
    assert torch.equal(first[1].members(X), second[1].members(X))


@every_method
def test_a_seed_repeats_a_search_and_leaves_the_generators_alone(name, capsys):
    def states():
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002

    before, trainer, threads = states(), Counting(), torch.get_num_threads()
    searcher, ensemble = first = run(name, trainer)
    assert (states(), torch.get_num_threads(), trainer.calls) == (before, threads, 9)
    assert len({c.index for c in searcher.selected}) == ensemble.num_members == 3
    for candidate in searcher.history:
        assert candidate.score == classification_nll_criterion([candidate.model], VALIDATION, "cpu")
        assert candidate.seconds > 0

    def returning(model):
        model = copy.deepcopy(model)
        train(model)
        return model

    assert_same(first, run(name, returning))
    assert run(name, seed=1)[0].history[0].config != searcher.history[0].config
    assert capsys.readouterr() == ("", "")


@every_method
def test_regression_needs_its_criterion_and_user_criteria_work(name):
    values, trainer = [(X, X[:, :3])], Counting()
    with pytest.raises(ValueError, match="regression_mse_criterion"):
        run(name, trainer, validation=values)
    assert trainer.calls == 0
    built_in, own = (
        run(name, validation=values, criterion=criterion)
        for criterion in (regression_mse_criterion, lambda *a: regression_mse_criterion(*a))
    )
    assert_same(built_in, own)


def test_parents_come_from_the_best_ensemble_of_the_youngest():
    shifted = [(X[60:], (LABELS[60:] + 1) % 3)]
    searcher = EvolutionarySearcher(
        Space(), train, 30, 3, population_size=6, num_parent_candidates=2, generation_size=1, seed=0
    )
    ensemble, sources = searcher.search(VALIDATION, shifted), set()
    models = [candidate.model for candidate in searcher.history]
    assert [c.parent for c in searcher.history[:6]] == [None] * 6
    for child in searcher.history[6:]:
        parent, population = searcher.history[child.parent], models[child.index - 6 : child.index]
        found = tuple(
            parent.model in forward_select(population, v, 2) for v in (VALIDATION, shifted)
        )
        assert any(found)
        assert 1 <= child.config["width"] - parent.config["width"] <= 3
        sources.add(found)
    assert {(True, False), (False, True)} <= sources
    assert list(ensemble.models) == forward_select(models, VALIDATION, 3)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_the_population_fits_a_small_pool(size):
    trainer = Counting()
    run("evolution", trainer, pool_size=size, ensemble_size=1)
    run("evolution", trainer, pool_size=size, ensemble_size=1, population_size=10)
    assert trainer.calls == 2 * size


@every_method
def test_failed_candidates_are_recorded_and_skipped(name, tmp_path):
    faults = {0: ZeroDivisionError("bad step"), 1: torch.nan, 2: torch.inf}
    searcher, ensemble = first = run(name, Counting(faults), checkpoint=tmp_path / "some")
    assert [c.score for c in searcher.history[:3]] == [None] * 3
    assert "diverged" in searcher.history[1].error
    assert ensemble(X).isfinite().all()
    assert_same(
        first,
        run(
            name,
            Counting(dict.fromkeys(range(9), KeyboardInterrupt())),
            checkpoint=tmp_path / "some",
        ),
    )
    options = {"pool_size": 4, "checkpoint": tmp_path / "most"}
    with pytest.raises(RuntimeError, match=r"only 1 of 4 .* ZeroDivisionError: bad step"):
        run(name, Counting(faults), **options)
    run(name, mended := Counting(), **options)
    assert mended.calls == 3


@pytest.mark.parametrize("name", ["evolution", "svgd"])
def test_a_killed_search_resumes_to_the_same_ensemble(name, tmp_path):
    program = "import sys; from tests.search.problems import *; run_until_killed(*sys.argv[1:])"
    killed = subprocess.run([sys.executable, "-c", program, name, tmp_path], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    assert_same(run(name, trainer := Counting(), checkpoint=tmp_path), run(name))
    assert trainer.calls == 4


class WithClasses(Space):
    def sample(self):
        return super().sample() | {"kind": random.choice([nn.Tanh, nn.ReLU])}


class OwnGenerator(Space):
    def sample(self):
        return super().sample() | {"width": random.SystemRandom().randint(2, 200)}


@pytest.mark.parametrize("space", [Space(), WithClasses(), OwnGenerator()])
def test_ctrl_c_keeps_what_is_finished_even_without_a_seed(space, tmp_path):
    searcher = RandomSearcher(space, Counting({4: KeyboardInterrupt()}), 6, 2, checkpoint=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        searcher.search(VALIDATION)
    finished = searcher.history
    searcher.search(VALIDATION)
    assert (len(finished), searcher.train_fn.calls) == (4, 7)
    assert searcher.history[:4] == finished


def test_another_search_s_folder_is_refused(tmp_path):
    run("evolution", checkpoint=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, change, message in [
        ("random", {}, "method"),
        ("evolution", {"seed": 1}, "seed is 0, not 1"),
        ("evolution", {"pool_size": 10}, "pool_size"),
        ("evolution", {"population_size": 5}, "population_size"),
        ("evolution", {"space": MLPSpace(4, 3)}, "space"),
        ("evolution", {"validation": [(X, LABELS)]}, "validation data"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            run(name, checkpoint=tmp_path, **change)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    (tmp_path / "candidate-00002.pt").write_bytes(b"cut")
    with pytest.raises(RuntimeError, match=r"candidate-00002\.pt is damaged"):
        run("evolution", checkpoint=tmp_path)
    (tmp_path / "search.json").unlink()
    with pytest.raises(RuntimeError, match="holds other files"):
        run("evolution", checkpoint=tmp_path)


def test_the_chosen_ensemble_is_rebuilt_from_its_file(tmp_path):
    searcher, ensemble = run("random", lambda model: train(model.double()))
    searcher.save(tmp_path / "ensemble.pt")
    assert torch.equal(
        load_ensemble(tmp_path / "ensemble.pt", Space()).members(X), ensemble.members(X)
    )
    with pytest.raises(RuntimeError, match="this search space"):
        load_ensemble(tmp_path / "ensemble.pt", MLPSpace(4, 3))
    with pytest.raises(TypeError, match="could not be loaded"):
        run("random", space=WithClasses())[0].save(tmp_path / "ensemble.pt")
    with pytest.raises(ValueError, match="cannot make again"):
        run("random", lambda model: nn.Sequential(model), checkpoint=tmp_path / "wrapped")
    with pytest.raises(RuntimeError, match="run the search first"):
        RandomSearcher(Space(), train).save(tmp_path / "ensemble.pt")


def test_serial_loky_and_dask_agree(tmp_path):
    torch.set_default_dtype(torch.float64)  # workers do not inherit this
    try:
        serial = run("evolution")
        assert_same(serial, run("evolution", n_jobs=2))
        options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
        with (
            LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
            Client(cluster),
            joblib.parallel_config(backend="dask"),
        ):
            assert_same(serial, run("evolution", n_jobs=-1, checkpoint=tmp_path / "search"))
            assert cluster.scheduler.n_tasks >= 9
    finally:
        torch.set_default_dtype(torch.float32)


def test_svgd_recovers_a_gaussian_and_diversity_widens_it():
    mean, variance = torch.tensor([2.0, -1]), torch.tensor([0.5, 2])
    results = []
    for diversity in 0, 1:
        particles = torch.randn(150, 2, generator=torch.Generator().manual_seed(0))
        for _ in range(1000):
            particles = svgd_step(particles, lambda x: (mean - x) / variance, 1.0, diversity)
        torch.testing.assert_close(particles.mean(0), mean, rtol=0, atol=0.03)
        results.append(particles.var(0))
    torch.testing.assert_close(results[0], variance, rtol=0.1, atol=0)
    torch.testing.assert_close(results[1], 2 * variance, rtol=0.1, atol=0)


@pytest.mark.parametrize("name", ["mc", "svgd"])
def test_a_cold_posterior_gives_the_best_single_models(name):
    searcher, _ = run(name, temperature=1e-5)
    best = sorted(searcher.history, key=lambda candidate: candidate.score)[:3]
    assert {c.index for c in searcher.selected} == {c.index for c in best}


@pytest.mark.parametrize(
    ("space", "shape"),
    [(MLPSpace(12, 3), (3, 4)), (CNNSpace(2, 3), (2, 5, 1)), (CNNSpace(1, 3), (1, 28, 28))],
)
def test_ready_made_spaces_build_and_mutate_one_thing(space, shape):
    random.seed(0)
    config = space.sample()
    for _ in range(30):
        before, changed = copy.deepcopy(config), space.mutate(config)
        assert config == before
        assert sum(changed[key] != config[key] for key in config) == 1
        assert space.build(changed)(torch.ones(2, *shape)).shape == (2, 3)
        config = changed


def test_bad_settings():
    with pytest.raises(ValueError, match="exceeds pool_size"):
        RandomSearcher(Space(), train, pool_size=3)
    with pytest.raises(TypeError, match="SearchSpace object"):
        RandomSearcher(Space, train)
    with pytest.raises(ValueError, match="activations must be among"):
        MLPSpace(4, 3, activations=["ReLu"])


def test_another_space_of_the_same_class_is_refused(tmp_path):
    run("random", checkpoint=tmp_path)
    wider = Space()
    wider.sample = lambda: Space.sample(wider) | {"width": 64}
    with pytest.raises(RuntimeError, match="another space"):
        run("random", space=wider, checkpoint=tmp_path)


def test_a_model_returned_with_its_history_is_kept_with_what_it_learnt(tmp_path):
    def train_and_report(model):
        model = copy.deepcopy(model)
        train(model)
        model.temperature = np.float64(0.2)
        return model, [0.5]

    run("random", train_and_report, checkpoint=tmp_path)
    resumed = run("random", checkpoint=tmp_path)
    assert_same(resumed, run("random"))
    assert resumed[1].models[0].temperature == 0.2


def test_a_version_1_folder_and_ensemble_keep_their_meaning(tmp_path):
    # Both hold two MLPSpace(4, 3, widths=[2]) candidates whose parameters are all 0.5.
    files, space = ROOT / "tests" / "files", MLPSpace(4, 3, widths=[2])
    shutil.copytree(files / "version-1-search", tmp_path / "search")
    searcher = RandomSearcher(space, Counting(), 2, 2, seed=0, checkpoint=tmp_path / "search")
    resumed = searcher.search([(torch.ones(1, 4), torch.tensor([0]))])
    assert searcher.train_fn.calls == 0
    for ensemble in resumed, load_ensemble(files / "version-1-ensemble.pt", space):
        assert ensemble.num_members == 2
        assert nn.utils.parameters_to_vector(ensemble.parameters()).unique().tolist() == [0.5]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_back_end_that_cannot_stream_gives_the_same_search(tmp_path):
    serial = run("evolution")
    with joblib.parallel_config(backend="multiprocessing"):
        assert_same(serial, run("evolution", n_jobs=2, checkpoint=tmp_path))
