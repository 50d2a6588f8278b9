"""Greedy ensemble selection (Caruana et al. 2004), and the criteria that it minimises."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from bsfnum._support.checks import as_count, require_type
from bsfnum._support.predictions import (
    IGNORED,
    as_dense_labels,
    as_values_like,
    label_log_probabilities,
)
from bsfnum.core import anatomy, batch
from bsfnum.core.batch import is_array
from bsfnum.core.loading import Loader, batches_of, inputs_of, labelled
from bsfnum.core.running import evaluating, own_randomness
from bsfnum.core.trace import Trace

Device = torch.device | str | None
Criterion = Callable[[list[nn.Module], Any, Any], float]  # of members, a loader and a device


def classification_nll_criterion(
    members: list[nn.Module], val_loader: Loader, device: Device
) -> float:
    """Give the mean negative log-likelihood of the members' averaged softmax.

    Args:
        members: Networks that return logits.
        val_loader: Batches of (inputs, class numbers).
        device: Where to run them; None for where they are.

    Examples:
        >>> import torch
        >>> from bsfnum.search.selection import classification_nll_criterion
        >>> batches = [(torch.zeros(4, 2), torch.tensor([0, 1, 0, 1]))]
        >>> members = [torch.nn.Linear(2, 2, bias=False)]
        >>> round(classification_nll_criterion(members, batches, None), 3)
        0.693
    """
    return _score_all(members, Judge(val_loader, device, classification_nll_criterion))


def regression_mse_criterion(members: list[nn.Module], val_loader: Loader, device: Device) -> float:
    """Give the mean squared error of the members' averaged outputs.

    Args:
        members: Networks that return values.
        val_loader: Batches of (inputs, targets).
        device: Where to run them; None for where they are.

    Examples:
        >>> import torch
        >>> from bsfnum.search.selection import regression_mse_criterion
        >>> batches = [(torch.zeros(2, 1), torch.tensor([1.0, 3.0]))]
        >>> regression_mse_criterion([torch.nn.Linear(1, 1, bias=False)], batches, None)
        5.0
    """
    return _score_all(members, Judge(val_loader, device, regression_mse_criterion))


def _score_all(members: Sequence[nn.Module], judge: "Judge") -> float:
    if not len(members):
        raise ValueError("members is empty; an ensemble needs at least one")
    for number, member in enumerate(members):
        judge.add(number, member)
    return judge.score(range(len(members)))


class Judge:
    """Scores sets of models, which are added under numbers.

    With a built-in criterion, the validation data is read once and each model sees it once. All
    that is kept is its *evidence*: each row's log probability of the true class, or its errors.
    """

    def __init__(self, val_loader: Loader, device: Device, criterion: Criterion) -> None:
        if not callable(criterion):
            raise TypeError(f"criterion must be a function, not {criterion!r}")
        if isinstance(val_loader, Iterator):
            raise TypeError("val_loader can be read only once; pass a DataLoader or a list")
        self.loader, self.criterion = val_loader, criterion
        self.device = None if device is None else torch.empty(0, device=device).device
        self.classifying = criterion is classification_nll_criterion
        self.built_in = self.classifying or criterion is regression_mse_criterion
        self.models: dict[int, nn.Module] = {}
        self.evidence: dict[int, Tensor] = {}
        self.faulty: set[int] = set()  # seen to give NaN or infinity
        self.inputs: list[Any] = []
        self.targets: list[Tensor] = []
        if self.built_in:
            if isinstance(val_loader, Mapping) or (
                isinstance(val_loader, tuple) and is_array(val_loader[-1])
            ):
                raise TypeError("val_loader is one batch; put it in a list, or use a DataLoader")
            with own_randomness(0):
                pairs = [labelled(each, "val_loader's batch") for each in batches_of(val_loader)]
            if not pairs:
                raise ValueError("val_loader must give at least one batch, each (inputs, targets)")
            self.inputs = [inputs for inputs, _ in pairs]
            self.targets = [torch.as_tensor(targets) for _, targets in pairs]
            if self.classifying and any(
                each.is_floating_point() and ((each != 0) & (each != 1)).any()
                for each in self.targets
            ):
                raise ValueError(
                    "val_loader has floating targets, but the criterion is for class numbers; pass "
                    "criterion=regression_mse_criterion, or make the labels integers"
                )

    def outputs(self, model: nn.Module) -> list[Tensor]:
        """Give a model's float64 outputs for each batch, in the same order for every model.

        A classifier's have their classes last.
        """
        with torch.no_grad(), evaluating(model):
            if not self.inputs:
                with own_randomness(0):
                    self.inputs = list(inputs_of(self.loader, model))
            inputs, found = (batch.as_input(x, model) for x in self.inputs), Trace(model)
            plain = not self.classifying or isinstance(model, batch.Wrapper)
            outputs = [] if plain else [found.run(next(inputs))]
            outputs += [batch.run(model, x) for x in inputs]
        if not plain:
            anatomy.require_logits(found)
            outputs = [anatomy.classes_last(each, anatomy.class_axis(found)) for each in outputs]
        # Apple's GPUs have no float64, so the move comes first.
        return [each.cpu().double() for each in outputs]

    def add(self, number: int, model: nn.Module) -> None:
        require_type(model, nn.Module, f"model {number}")
        if self.device is not None and any(p.device != self.device for p in model.parameters()):
            model = copy.deepcopy(model).to(self.device)  # the caller's model stays where it is
        self.models[number] = model
        if not self.built_in:
            return
        outputs, targets, name = self.outputs(model), self.targets, "val_loader's targets"
        if len({each.shape[1:] for each in outputs}) == 1:  # else the batches are ragged
            outputs, targets = [torch.cat(outputs)], [torch.cat(targets)]
        if not all(bound.isfinite() for each in outputs for bound in torch.aminmax(each)):
            self.faulty.add(number)
        evidence = []
        for each, y in zip(outputs, targets, strict=True):
            if self.classifying:
                labels = as_dense_labels(y, each.shape, name)
                evidence.append(label_log_probabilities(each, labels)[labels != IGNORED])
            else:
                evidence.append((each - as_values_like(y, each, name, "the output")).flatten())
        self.evidence[number] = torch.cat(evidence)

    def _join(self, total: Tensor | None, number: int) -> Tensor:
        evidence = self.evidence[number]
        if total is None:
            return evidence
        return torch.logaddexp(total, evidence) if self.classifying else total + evidence

    def _value(self, total: Tensor, count: int) -> float:
        if self.classifying:
            return math.log(count) - total.mean().item()
        return total.square().mean().item() / count**2

    def score(self, numbers: Iterable[int]) -> float:
        """Give the criterion of a set, or infinity if a member's outputs are not finite."""
        numbers = list(numbers)
        value = self._extended(numbers[:-1])(numbers[-1])
        return math.inf if math.isnan(value) or self.faulty.intersection(numbers) else value

    def _extended(self, chosen: list[int]) -> Callable[[int], float]:
        """Give the function that scores `chosen` with one model more."""
        if not self.built_in:
            return lambda number: self._call_criterion([*chosen, number])
        total = None
        for number in chosen:
            total = self._join(total, number)
        return lambda number: self._value(self._join(total, number), len(chosen) + 1)

    def _call_criterion(self, numbers: list[int]) -> float:
        def watch(_: nn.Module, __: object, output: object) -> None:
            if isinstance(output, Tensor) and not output.isfinite().all():
                self.faulty.add(numbers[-1])

        members = [self.models[number] for number in numbers]
        device = self.device or next(members[0].parameters(), torch.empty(0)).device
        with ExitStack() as stack:
            # One seed, so that a shuffled loader gives every set the same batches.
            for context in own_randomness(0), torch.no_grad(), evaluating(nn.ModuleList(members)):
                stack.enter_context(context)
            if not isinstance(members[-1], torch.jit.ScriptModule):
                stack.enter_context(members[-1].register_forward_hook(watch))
            return float(self.criterion(members, self.loader, device))

    def select(self, numbers: Iterable[int], size: int, replace: bool = False) -> list[int]:
        """Add the best model up to `size` times; fewer if too few score finitely."""
        left, chosen = list(numbers), list[int]()
        while len(chosen) < size:
            extended = self._extended(chosen)
            scores = [(extended(number), number) for number in left if number not in self.faulty]
            usable = [
                pair for pair in scores if math.isfinite(pair[0]) and pair[1] not in self.faulty
            ]
            if not usable:
                break
            chosen.append(min(usable)[1])
            left = left if replace else [number for number in left if number != chosen[-1]]
        return chosen


def forward_select(
    pool: Iterable[nn.Module],
    val_loader: Loader,
    ensemble_size: int,
    device: Device = None,
    criterion: Criterion = classification_nll_criterion,
    *,
    replace: bool = False,
) -> list[nn.Module]:
    """Choose members one at a time, each the one that most lowers the criterion.

    Ties go to the earliest model, and one with NaN or infinite outputs is never chosen. Models are
    judged in eval mode on `device`, by default where they are, and are left as they were.

    Args:
        pool: Trained models.
        val_loader: Batches of (inputs, targets), in a DataLoader or a list.
        ensemble_size: How many to choose.
        criterion: Any `(members, val_loader, device) -> float`, where lower is better.
        replace: Whether a model may be chosen again, which raises its weight.

    Returns:
        The pool's own models, in the order in which they were chosen.

    Examples:
        >>> import torch
        >>> from bsfnum.search.selection import forward_select, regression_mse_criterion
        >>> pool, x = [torch.nn.Tanh(), torch.nn.ReLU(), torch.nn.Identity()], -torch.ones(1, 1)
        >>> forward_select(pool, [(x, x)], 2, criterion=regression_mse_criterion)
        [Identity(), Tanh()]
    """
    models, size = list(pool), as_count(ensemble_size, "ensemble_size")
    if size > len(models) and not (replace and models):
        raise ValueError(f"ensemble_size={size} exceeds the pool of {len(models)} models")
    judge = Judge(val_loader, device, criterion)
    for number, model in enumerate(models):
        judge.add(number, model)
    chosen = judge.select(range(len(models)), size, replace)
    if len(chosen) < size:
        raise ValueError(
            f"only {len(chosen)} of the pool's {len(models)} models have finite outputs and "
            f"scores, but ensemble_size is {size}; retrain the others or lower it"
        )
    return [models[number] for number in chosen]
