"""Measure the losses that an estimate rests on: by cross-validation, or on test rows."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bsfnum._inputs import as_floats, local_generator
from bsfnum._predictions import IGNORED, as_dense_labels, matched
from bsfnum.core import batch
from bsfnum.core.anatomy import classes_last
from bsfnum.core.batch import InputsLike
from bsfnum.core.running import own_randomness
from bsfnum.labelling.estimate import Estimate, mean_loss, summary
from bsfnum.labelling.learner import Learner
from bsfnum.labelling.targets import Targets
from bsfnum.methods._method import Method

FEWEST_LABELS = 10
_FOLDS = 5
_SAMPLE = 2000  # of the unlabelled rows


def _forecasts(mean: Tensor, variance: Tensor, regression: bool) -> Tensor:
    """Give the model's own (rows, outputs) forecast of its squared error or chance of error."""
    if regression:
        return variance.double()
    return (1 - mean.double().amax(dim=-1)).reshape(len(mean), -1).mean(dim=1, keepdim=True)


def _losses(mean: Tensor, y: Tensor, regression: bool) -> Tensor:
    """Give (rows, outputs) squared errors, or each row's share of wrong labels."""
    if regression:
        return (mean.double() - y).square()
    wrong = (mean.argmax(dim=-1) != y).double().where(y != IGNORED, torch.nan)
    return wrong.reshape(len(y), -1).nanmean(dim=1, keepdim=True).nan_to_num()


def _predict(method: Any, targets: Targets, x: InputsLike) -> tuple[Tensor, Tensor]:
    x = x if isinstance(method, Method) else batch.as_input(x, method.model)
    mean, variance = (each.detach().cpu() for each in method.predict(x))
    if targets.regression:
        return mean.reshape(len(mean), -1), variance.reshape(len(mean), -1)
    return classes_last(mean, targets.class_axis or -1), variance


def cross_validate(
    learner: Learner, targets: Targets, rows: Tensor, y: Tensor, skipped: Tensor, level: float
) -> Estimate:
    pool, regression = learner.view[1], targets.regression
    order = torch.randperm(len(pool), generator=local_generator(learner.seed), device="cpu")
    others = order[~torch.isin(order, torch.cat([rows, skipped]))]
    losses, forecasts, beyond = [], [], []
    with own_randomness(learner.seed):
        for fold, sample in enumerate(others[:_SAMPLE].tensor_split(_FOLDS)):
            held = torch.arange(len(rows), device="cpu") % _FOLDS == fold
            method, asked = learner.fitted(rows[~held], y[~held]), torch.cat([rows[held], sample])
            parts = [_predict(method, targets, pool.read(r)) for r in asked.split(pool.step)]
            mean, variance = map(torch.cat, zip(*parts, strict=True))
            forecast, count = _forecasts(mean, variance, regression), int(held.sum())
            losses.append(_losses(mean[:count], y[held], regression))
            forecasts.append(forecast[:count])
            beyond.append(forecast[count:])
    columns = zip(*(torch.cat(each).numpy().T for each in (losses, forecasts, beyond)), strict=True)
    draws = [mean_loss(*each, len(others), regression) for each in columns]  # type: ignore[call-arg]
    return summary(np.array(draws), level, regression, len(rows))


def on_test_rows(
    learner: Learner,
    targets: Targets,
    x: InputsLike,
    truth: Any,
    rows: Tensor,
    y: Tensor,
    level: float,
) -> Estimate:
    regression = targets.regression
    mean = _predict(learner.whole(learner.fitted(rows, y)), targets, x)[0]
    if regression:
        truth = matched(as_floats(truth, "y"), mean, "y", "the predictions")
    else:
        truth = as_dense_labels(truth, mean.shape, "y")
    losses = _losses(mean, truth.cpu(), regression).numpy().T
    draws = [mean_loss(each, each[:0], each[:0], 0, regression) for each in losses]
    return summary(np.array(draws), level, regression, len(rows), losses.mean(axis=1))
