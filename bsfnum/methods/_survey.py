"""Check the training data in one pass, and choose how it is to reach the network."""

import copy
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from bsfnum._support.predictions import as_dense_labels, matched, softmax
from bsfnum.core import anatomy, batch
from bsfnum.core.backbone import Backbone, Copier, Head, head_steps, trainable
from bsfnum.core.batch import Inputs
from bsfnum.core.columns import ColumnMoments
from bsfnum.core.running import evaluating
from bsfnum.core.trace import Trace, trace
from bsfnum.methods._adapter import Adapter
from bsfnum.methods._data import Batches, leading
from bsfnum.methods._given import ask_for_task
from bsfnum.preprocessing import StdScaler

_LEARNT = 0.75  # of a constant's squared error, under which a network counts as trained


@dataclass
class Survey:
    """One pass over some data, all of which is then known to be usable."""

    rows: int = 0
    count: int = 0  # of batches
    targets: list[Tensor] = field(default_factory=list)
    columns: dict[str, ColumnMoments] = field(default_factory=dict)


def two_rows(data: Batches, name: str) -> Inputs:
    for each in data:
        return batch.take(each.x, [0, min(1, len(each.rows) - 1)])
    raise ValueError(f"{name} has no batches")


def survey(data: Batches, names: tuple[str, str], found: Trace, task: str | None) -> Survey:
    """`names` are those of the inputs and the targets, and `task` is None if it was left out."""
    result, shape = Survey(), found.output.shape
    result.columns = {name: ColumnMoments() for name in anatomy.tables(found)}
    if task != "classification" and len(shape) != 2:
        raise ValueError(
            f"model must return (rows, outputs) for regression, not {tuple(shape)}; for labels of "
            "pixels or tokens pass task='classification'"
        )
    for x, y, rows in data:
        batch.require_numbers(x, names[0], rows)
        batch.require_numbers(y, names[1], rows)
        if task == "classification" and len(shape) == 2:
            try:
                result.targets.append(as_dense_labels(y, (len(y), shape[1]), names[1]).cpu())
            except ValueError as error:
                raise ValueError(
                    f"in one batch, {error}. For other labels, pass classes="
                ) from None
        elif task != "classification":
            if task is None and y.numel() == len(y) < len(y) * shape[1] and not (y % 1).any():
                raise ask_for_task()
            like = y.new_empty(()).expand(len(y), shape[1])
            result.targets.append(matched(y, like, names[1], "the output").cpu())
        named = batch.named_tensors(x, found.model)
        for name, columns in result.columns.items():
            columns.add(named[name])
        result.rows, result.count = result.rows + len(y), result.count + 1
    if not result.count:
        raise ValueError(f"{names[0]} has no batches")
    if task is None:
        targets = torch.cat(result.targets)
        values = targets.unique().tolist()
        two = values == [0, 1] if targets.is_floating_point() else len(values) <= 2
        if two and len(targets) > len(values):
            raise ask_for_task()
    return result


def inspect(model: nn.Module, x: Inputs) -> Trace:
    with evaluating(model):
        return trace(model, batch.moved(x, model))


def split(found: Trace, x: Inputs) -> list[str]:
    with torch.no_grad(), evaluating(found.model):
        return head_steps(found, batch.moved(x, found.model))


def adapt(found: Trace, x: Inputs, regression: bool, steps: list[str]) -> tuple[Adapter, nn.Module]:
    """Give an adapter that scales nothing, and the core. `found` is the model's trace on `x`."""
    core, like = found.model, next(p for p in found.model.parameters() if p.is_floating_point())
    ones = like.new_ones(found.output.shape[1] if regression else 1)
    adapter = Adapter(0 * ones, ones, steps=steps, regression=regression)
    if not regression:
        anatomy.require_logits(found)
        adapter.class_axis, adapter.dense = anatomy.class_axis(found), len(found.output.shape) > 2
    if steps:
        adapter.backbone = Backbone(copy.deepcopy(core).eval(), steps[0])
        x, core = adapter.features(x, core), copy.deepcopy(Head.of(core, steps))
        found = inspect(core, x)
    elif len(trainable(core)) < len([*core.parameters()]):
        core = copy.deepcopy(core)  # the members share its frozen weights
    adapter.last = anatomy.last_layer(found)
    return adapter, core


@torch.no_grad()
def _has_learnt(adapter: Adapter, model: nn.Module, core: nn.Module, data: Batches) -> bool:
    """Tell whether the network, as it was given, predicts clearly better than a constant."""
    with evaluating(core):
        batches = [*leading(data.mapped(lambda each: adapter.prepared(each, model)))]
        outputs = torch.cat([adapter.outputs(core, each.x) for each in batches])
    y = torch.cat([each.y for each in batches])
    if not adapter.regression:
        outputs = softmax(outputs)
        y = (y[:, None] == torch.arange(outputs.shape[1], device=y.device)).to(outputs)
    return bool((outputs - y).square().sum() < _LEARNT * (y - y.mean(dim=0)).square().sum())


def choose_units(
    adapter: Adapter, core: nn.Module, found: Trace, seen: Survey, data: Batches, restarts: bool
) -> nn.Module:
    """Standardise what can be, and give the core to start from.

    A core that has learnt already is given weights that compute the same function in the new
    units, unless the method `restarts` it. Where there are no such weights, nothing is scaled.
    """
    units = (
        {} if adapter.steps or adapter.dense else {k: c.units() for k, c in seen.columns.items()}
    )
    # A bounded output could not reach standardised targets.
    targets = adapter.regression and (adapter.last is not None or not anatomy.ending(found))
    if not (units or targets):
        return core
    learnt = not restarts and _has_learnt(adapter, found.model, core, data)
    adapter.first = anatomy.first_layer(found, *units) if len(units) == 1 else None
    first, last = adapter.foldable(core) if learnt else (True, True)
    adapter.units = units if first else {}
    if targets and last:
        measured = StdScaler().measure(torch.cat(seen.targets).double().numpy())
        adapter.center, adapter.scale = (torch.from_numpy(m).to(adapter.scale) for m in measured)
    if learnt:
        core = Copier(share=True)(core, trainable(core))
        adapter.fold(core, undo=True)
    return core


def default_lr(usual: float, core: nn.Module) -> float:
    """Adam moves every weight by about the rate, so a large network needs a lower one."""
    weights = sum(each.numel() for each in trainable(core).values())
    return max(1e-5, usual * min(1, 1e5 / weights))
