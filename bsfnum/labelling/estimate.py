"""Accuracy or error on rows that a model has not seen, with its interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special
import torch
from torch import Tensor

from bsfnum._support.arrays import Floats
from bsfnum._support.checks import as_level
from bsfnum._support.predictions import IGNORED, as_dense_labels, matched
from bsfnum._support.tensors import as_floats
from bsfnum.core import batch
from bsfnum.core.anatomy import classes_last
from bsfnum.core.batch import InputsLike, TargetsLike
from bsfnum.core.running import own_randomness
from bsfnum.labelling.checks import Checks
from bsfnum.labelling.learner import Learner
from bsfnum.labelling.rows import row_tensor
from bsfnum.labelling.targets import Targets
from bsfnum.methods._classes import numbered
from bsfnum.methods._method import Method
from bsfnum.typing import ArrayLike

_FOLDS = 5
FEWEST_LABELS, _FEWEST_CHECKS = 5, 2
# Squared errors' variance over their squared mean. Gaussian ones have 2, but a model errs far more
# in some places than in others, and a few rows seldom show that. Laplace's distribution has 5.
_LEAST_SPREAD = 5


class TooFewLabels(RuntimeError):
    """No unbiased estimate can be made yet."""


@dataclass(frozen=True)
class Estimate:
    """A figure and its interval. For several outputs of a regression, each is an array.

    Attributes:
        metric: "accuracy" or "rmse".
        value: The metric on the rows that were judged.
        low: The lower end of its interval.
        high: The upper end.
        labels: How many the model had.
        rows: How many it was judged on.
    """

    metric: str
    value: float | Floats
    low: float | Floats
    high: float | Floats
    labels: int
    rows: int

    def __str__(self) -> str:
        parts = np.column_stack(np.atleast_1d(self.value, self.low, self.high))
        figures = ", ".join("{:.3g} ({:.3g} to {:.3g})".format(*part) for part in parts)
        return f"{self.metric} {figures} with {self.labels} labels, judged on {self.rows} rows"

    def reaches(self, target: ArrayLike, *, surely: bool = True) -> bool:
        """Tell whether the whole interval, or else the value, is at least as good as the target."""
        if self.metric == "accuracy":
            return bool((self.low if surely else self.value) >= np.asarray(target))
        return bool(np.all((self.high if surely else self.value) <= np.asarray(target)))


def losses(method: Any, targets: Targets, x: InputsLike, y: Any) -> Tensor:
    """Give (rows, outputs) squared errors, or each row's share of wrong labels."""
    x = x if isinstance(method, Method) else batch.as_input(x, method.model)
    mean: Tensor = method.predict(x)[0].detach().cpu().double()
    if targets.regression:
        errors = mean - matched(as_floats(y, "y"), mean, "y", "the prediction").cpu()
        return errors.reshape(len(mean), -1).square()
    mean = classes_last(mean, targets.class_axis or -1)
    y = as_dense_labels(y, mean.shape, "y").cpu()
    wrong: Tensor = (mean.argmax(dim=-1) != y).double().where(y != IGNORED, torch.nan)
    return wrong.reshape(len(y), -1).nanmean(dim=1, keepdim=True).nan_to_num()


def cross_validated(
    learner: Learner,
    targets: Targets,
    rows: Tensor,
    y: Tensor,
    groups: Tensor,
    checks: Tensor,
    truth: Tensor,
) -> Tensor:
    """Give the check rows' losses, each from a fit to all of `rows` but its fold of the checks.

    `groups` gives the row that stands for each of `rows` and its copies.
    """
    pool, parts = learner.view[1], []
    folds = min(len(checks), _FOLDS if torch.isin(groups, checks).any() else 1)
    for held, labels in zip(checks.tensor_split(folds), truth.tensor_split(folds), strict=True):
        kept = ~torch.isin(groups, held)
        method = learner.fitted(rows[kept], y[kept])
        with own_randomness(learner.seed):
            pairs = zip(held.split(pool.step), labels.split(pool.step), strict=True)
            parts += [losses(method, targets, pool.read(part), each) for part, each in pairs]
    return torch.cat(parts)


def summary(found: Tensor, regression: bool, level: float, labels: int) -> Estimate:
    """Give Jeffreys' interval for accuracy; for error, the chi-squared one, widened for tails."""
    values, tails = found.numpy(), np.array([[1 - level], [1 + level]]) / 2
    count, mean = len(values), values.mean(axis=0)
    if regression:
        relative = values.var(axis=0) / np.where(mean > 0, mean, 1) ** 2
        shape = count / np.maximum(_LEAST_SPREAD, relative)
        figures = np.sqrt([mean, *(mean * shape / scipy.special.gammaincinv(shape, tails))])
    else:
        ends = scipy.special.betaincinv(count * (1 - mean) + 0.5, count * mean + 0.5, tails)
        figures = np.array([1 - mean, *ends])
    ends = np.stack([figures[0], figures.min(axis=0), figures.max(axis=0)])
    value, low, high = ends if len(mean) > 1 else ends[:, 0].tolist()
    return Estimate("rmse" if regression else "accuracy", value, low, high, labels, count)


def judge(
    learner: Learner,
    targets: Targets,
    checks: Checks,
    count: int,
    level: float,
    x: InputsLike | None = None,
    y: TargetsLike | None = None,
) -> Estimate:
    """Judge a fit to the first `count` labels, on test rows or else on the checks."""
    labels, level = checks.record.labels, as_level(level)
    if count < FEWEST_LABELS:
        raise TooFewLabels(f"an estimate needs {FEWEST_LABELS} labels, and there are {count}")
    values = targets.tensor(labels)
    first = row_tensor([*labels][:count]), values[:count]
    with own_randomness(learner.seed):
        known = checks.known() if x is None else []
    if x is not None:
        classes = targets.names(labels)
        y = y if classes is None else numbered(y, classes, "y")
        found = losses(learner.whole(learner.fitted(*first)), targets, x, y)
    elif len(known) >= _FEWEST_CHECKS:
        places = {row: place for place, row in enumerate(labels)}
        truth = values[[places[row] for row in known]]
        groups = row_tensor(checks.holders()[:count])
        found = cross_validated(learner, targets, *first, groups, row_tensor(known), truth)
    else:
        raise TooFewLabels(
            "too few labelled rows are known to be a random sample, and the others would give "
            "a biased estimate; label some from ask(20, check=True)"
        )
    return summary(found, targets.regression, level, count)
