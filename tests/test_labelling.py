import copy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader

from bsfnum import Labelling, methods
from bsfnum.active_learning.strategies import STRATEGIES
from bsfnum.core.base import BaseBayesianEnsemble
from bsfnum.labelling.estimate import summary
from tests.conftest import ROOT
from tests.methods.problems import bands, curve, network
from tests.pretrained import bert, collate, encoded, sentences

X, Y = bands(200)
NAMES = np.array(["low", "mid", "high"])
QUICK = {"epochs": 40, "holdout": False}


def method(name="MCDropout", outputs=3):
    return getattr(methods, name)(
        network(outputs), "classification" if outputs > 1 else None, seed=0
    )


def start(pool=X, path=None, **options):
    return Labelling(method(), pool, path, seed=0, fit_options=QUICK, **options)


@pytest.mark.parametrize(
    ("name", "outputs"),
    [
        (name, k)
        for name in methods.__all__
        for k in (1, 3)
        if (name, k) != ("ProbabilisticBackprop", 3)
    ],
)
def test_every_method_learns_from_no_labels(name, outputs):
    x, y = (curve if outputs == 1 else bands)(200)
    labelling = Labelling(method(name, outputs), x, seed=0, fit_options=QUICK | {"epochs": 80})
    for n in 1, 1, 10, 12:
        rows = labelling.ask(n)
        assert (rows.dtype, len(rows)) == (torch.int64, n)
        labelling.tell(rows, y[rows])
    mean = labelling.predict(x)[0]
    if outputs == 1:
        assert (mean[:, 0] - y).square().mean().sqrt() < 12
    else:
        assert (mean.argmax(1) == y).float().mean() > 0.85


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_runs_from_no_labels(strategy):
    labelling = start(strategy=strategy)
    assert labelling.run(lambda rows: NAMES[Y[rows]], 25) == "budget"
    assert labelling.labels == {row: NAMES[Y[row]] for row in labelling.labels}
    assert len(labelling.labels) == 25


def test_auto_needs_far_fewer_digits_than_random():
    x, y = load_digits(return_X_y=True)
    results = []
    for strategy, budget in ("auto", 60), ("random", 90):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, 10))
        learner = methods.MCDropout(model, "classification", seed=0)
        labelling = Labelling(learner, x, strategy=strategy, seed=0, fit_options=QUICK)
        labelling.run(lambda rows: y[rows], budget)
        results.append((labelling.predict(x)[0].argmax(1).numpy() == y).mean())
    assert results[0] > max(0.9, results[1])


@settings(max_examples=15)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.sampled_from([0, 0.1, 0.5]))
def test_no_row_or_copy_is_asked_twice(sizes, share):
    labelling, asked = start(X[:12].repeat(5, 1), check_share=share), []
    for step, n in enumerate(sizes):
        rows = labelling.ask(n) % 12
        assert len(rows) == min(n, 12 - len(asked))
        asked += rows.tolist()
        if step % 2:
            labelling.skip(labelling.pending[:1])
            labelling.tell(labelling.pending, Y[labelling.pending % 12])
    assert len(set(asked)) == len(asked)


def test_corrections_and_skips_reach_the_fit():
    labelling, straight = start(), start()
    labelling.tell([0, 1, 2, 3], pd.Series(["a", "b ", "c", "a"]))
    labelling.predict(X)
    labelling.tell(2, "b")
    labelling.skip([3])
    straight.tell([0, 1, 2], ["a", "b", "b"])
    assert (labelling.classes_, labelling.skipped.tolist()) == (["a", "b"], [3])
    assert torch.equal(labelling.predict(X)[0], straight.predict(X)[0])


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([5, 200], ["a", "a"], "row 200 is outside"),
        ([5, 6], ["a"], "2 rows, but 1 labels"),
        ([5, 5], ["a", "b"], "row 5 is given two labels"),
        ([5, 6], ["a", None], "row 6 is missing"),
        ([5, 6], pd.Series(["a", pd.NA]), "row 6 is missing"),
        ([5, 6], ["a", 1], "some labels are text"),
        ([5, 6], ["a", "B"], "is one misspelt"),
        ([5], [3], "classes are 0 to 2"),
    ],
)
def test_a_bad_tell_changes_nothing(rows, labels, message):
    labelling = start()
    labelling.tell([0, 1, 2], [*"abc"])
    with pytest.raises(ValueError, match=message):
        labelling.tell(rows, labels)
    assert labelling.labels == dict(enumerate("abc"))


def test_an_oracle_s_usable_answers_are_kept():
    labelling = start(classes=[1, 2, 3])
    with pytest.raises(ValueError, match="is 7, but the classes are"):
        labelling.run(lambda rows: [1.0, None, 7, 3], 4)
    assert [*labelling.labels.values()] == [1, 3]
    assert len(labelling.skipped) == len(labelling.pending) == 1
    assert labelling.run(lambda rows: [2], 4) == "budget"
    assert start(X[:7]).run(lambda rows: Y[rows], 50) == "exhausted"


def test_a_killed_run_resumes_as_if_it_had_not_stopped(tmp_path):
    program = """if True:
        import os, sys
        from tests.test_labelling import Y, start
        labelling = start(path=sys.argv[1])
        labelling.run(lambda rows: os._exit(9) if len(labelling.labels) == 20 else Y[rows], 40)
    """
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "f"], cwd=ROOT).returncode == 9
    resumed, whole = Labelling.load(tmp_path / "f", method(), X.numpy()), start()
    assert (len(resumed.labels), len(resumed.pending)) == (20, 10)
    for each in resumed, whole:
        each.run(lambda rows: Y[rows], 40)
    assert resumed.labels == whole.labels == Labelling.stored_labels(tmp_path / "f")


def test_a_file_is_for_one_pool_and_one_writer(tmp_path):
    first, changed = start(path=(path := tmp_path / "f")), X.clone()
    changed[150] += 1e-3
    for other in X[:-1], X.flip(0), changed:
        with pytest.raises(RuntimeError, match="another pool"):
            Labelling.load(path, method(), other)
    with pytest.raises(FileExistsError):
        start(path=path)
    with pytest.raises(RuntimeError, match="not a labelling file"):
        Labelling.load(ROOT / "tests/files/version-2.campaign", method(), X)
    copy.deepcopy(first).tell(7, 0)
    Labelling.load(path, method(), X).tell(1, 2)
    with pytest.raises(RuntimeError, match="has changed"):
        first.ask()
    assert (Labelling.stored_labels(path), len(first.pending)) == ({1: 2}, 0)


def test_a_version_1_file_opens():
    pool = torch.arange(30.0)[:, None]
    labelling = Labelling.load(ROOT / "tests/files/version-1.labelling", method(), pool)
    state = [[*labelling.labels.items()], labelling.pending.tolist(), labelling.skipped.tolist()]
    assert state == [
        [(23, "c"), (15, "b"), (2, "a"), (19, "a"), (12, "b"), (25, "c")],
        [0, 6],
        [28, 10],
    ]


@pytest.mark.filterwarnings("ignore:this model draws")
@pytest.mark.parametrize("name", ["LaplaceApproximation", "MCDropout", "DeepEnsemble"])
def test_a_frozen_backbone_sees_each_row_once(name, tmp_path):
    model, seen = bert(frozen=True), []
    model.distilbert.embeddings.register_forward_hook(lambda _, __, out: seen.append(len(out)))
    pool, kind = DataLoader(sentences(300), 16, collate_fn=collate), getattr(methods, name)
    labelling = Labelling(kind(model, "classification", seed=0), pool, seed=0, fit_options=QUICK)
    labelling.run(lambda rows: NAMES[rows % 2], 40)
    labelling.estimate()
    assert sum(seen) < 330
    x, y = encoded(40, seed=1)
    labelling.method.save(tmp_path / "method.pt")
    loaded = kind(bert(frozen=True)).load(tmp_path / "method.pt")
    assert loaded.classes_ == ["low", "mid"]
    assert torch.equal(loaded.predict(x)[0], labelling.predict(x)[0])
    assert (loaded.predict(x)[0].argmax(1) == y).float().mean() > 0.7


@pytest.mark.filterwarnings("ignore:this model draws")
def test_each_token_may_have_a_label():
    x = encoded(60)[0]
    y = (x["input_ids"] % 2).where(x["attention_mask"] > 0, -100)
    learner = methods.MCDropout(bert(tokens=True), "classification", seed=0)
    labelling = Labelling(learner, x, seed=0, fit_options=QUICK)
    labelling.run(lambda rows: y[rows], 20)
    assert labelling.estimate().value > 0.8


class Bootstrap(BaseBayesianEnsemble):
    def fit(self, train_loader):
        x, y = map(torch.cat, zip(*train_loader, strict=True))
        self.ensemble, self.is_fitted = [copy.deepcopy(self.model) for _ in range(20)], True
        for member in self.ensemble:
            rows = torch.randint(len(x), x.shape[:1])
            member.weight.data = torch.linalg.lstsq(x[rows], y[rows]).solution.T

    def predict(self, X):
        return torch.var_mean(torch.stack([each(X) for each in self.ensemble]), dim=0)[::-1]

    def sample_models(self, n_models):
        return self.ensemble[:n_models]

    _get_ensemble_state = _set_ensemble_state = None


def test_a_method_of_one_s_own_serves():
    labelling = Labelling(Bootstrap(nn.Linear(1, 1, bias=False)), X, task="regression", seed=0)
    assert labelling.run(lambda rows: 3 * X[rows], 90, target=0.01) == "target"
    torch.testing.assert_close(labelling.predict(X)[0], 3 * X)


def test_the_estimate_allows_for_hard_picks():
    """Labels near a boundary are coin flips, and the strategy seeks those rows."""
    x = bands(3000)[0]
    y = ((x[:, 0] + 0.1 * torch.randn(3000, generator=torch.Generator().manual_seed(1))) > 0).long()
    labelling = Labelling(method(outputs=2), x, strategy="margin", seed=0, fit_options=QUICK)
    labelling.run(lambda rows: y[rows], 100, 20)
    rows = labelling.ask(60, check=True)
    labelling.tell(rows, y[rows])
    right, found = (labelling.predict(x)[0].argmax(1) == y).float(), labelling.estimate()
    assert right[[*labelling.labels]].mean() < found.low < right.mean() < found.high
    assert 70 <= found.rows < 80
    table = labelling.learning_curve(x, y, points=2)
    assert table["labels"].tolist() == [80, 160]
    assert table["accuracy"].iloc[-1] == pytest.approx(right.mean().item())
    assert labelling.learning_curve(points=2)["accuracy"].iloc[-1] == found.value


def test_labels_that_may_be_biased_give_no_estimate():
    labelling = start()
    labelling.tell(range(10), Y[:10])
    with pytest.raises(RuntimeError, match="check=True"):
        labelling.estimate()


def test_intervals_are_the_textbook_ones():
    found = summary((torch.arange(40) < 4).double()[:, None], False, 0.9, 99)
    assert [found.value, found.low, found.high] == pytest.approx(
        [0.9, *stats.beta(36.5, 4.5).interval(0.9)]
    )
    found = summary(torch.full((12, 1), 4.0, dtype=torch.float64), True, 0.9, 99)
    assert [found.high, found.low] == pytest.approx(
        np.sqrt(4 * 4.8 / np.array(stats.chi2(4.8).interval(0.9)))
    )


def test_frames_of_labels_go_by_name_and_an_index_is_not_a_position(tmp_path):
    pool, path = pd.DataFrame(X[:4].numpy(), index=[3, 2, 1, 0]), tmp_path / "f"
    two = methods.MCDropout(network(2), "regression", seed=0)
    Labelling(two, pool, path, fit_options=QUICK).tell([0], pd.DataFrame({"a": [1], "b": [2]}))
    labelling = Labelling.load(path, two, pool)
    with pytest.raises(ValueError, match="not an index"):
        labelling.skip(pool.index[:2])
    labelling.run(lambda rows: pd.DataFrame({"b": 2, "a": 1}, index=rows.tolist()), 4)
    assert [*labelling.labels.values()] == [[1, 2]] * 4
    assert two.is_fitted


def test_one_row_indexes_an_array_as_several_do():
    assert X.numpy()[start().ask(1)].shape == X[start().ask(1)].shape == (1, 1)


def test_copies_count_once_in_an_estimate():
    labelling = start(X[:12].repeat(9, 1))
    labelling.run(lambda rows: Y[rows % 12], 99)
    assert labelling.estimate().rows == 12
