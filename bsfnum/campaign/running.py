"""Ask, measure and tell in a loop, in this thread or through an executor."""

import math
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait

import numpy as np
from torch import Tensor
from tqdm.auto import tqdm

from bsfnum.campaign import arguments
from bsfnum.campaign.acquisition.asking import next_runs
from bsfnum.campaign.analysis.stopping import Rules
from bsfnum.campaign.arguments import ValuesLike
from bsfnum.campaign.batch import Batch
from bsfnum.campaign.intake import surprises
from bsfnum.campaign.intake.receipt import Receipt
from bsfnum.campaign.intake.reconcile import Ledger
from bsfnum.campaign.intake.rows import Rows, as_results
from bsfnum.campaign.model.doubts import new_doubts
from bsfnum.campaign.record.events import Ask, Run, Tell
from bsfnum.campaign.state import State

Response = Callable[[Batch], ValuesLike]


def run_serially(state: State, response: Response, rules: Rules, size: int, bar: tqdm) -> str:
    while not isinstance(runs := _next(state, rules, size, set()), str):
        batch = Batch.of(state.record, runs)
        _record(state, batch, response(batch.take(slice(None))))  # a copy, which it may write over
        bar.update(state.record.spent - bar.n)
    return runs


def run_through(
    executor: Executor, state: State, response: Response, rules: Rules, size: int, bar: tqdm
) -> str:
    """Keep `size` runs going. Those under way are paid for, so an error waits for them."""
    going: dict[Future[ValuesLike], Batch] = {}
    error: Exception | None = None
    reason = ""
    while True:
        while error is None and reason != "converged" and len(going) < size:
            runs = _next(state, rules, size, {int(batch.ids[0]) for batch in going.values()})
            if isinstance(runs, str):
                reason = runs
                break
            try:
                for batch in (Batch.of(state.record, [run]) for run in runs):
                    going[executor.submit(response, batch.take(slice(None)))] = batch
            except RuntimeError as broken:
                error = broken
        if not going:
            break
        done = wait(going, return_when=FIRST_COMPLETED).done
        for future in [each for each in going if each in done]:
            try:
                _record(state, going.pop(future), future.result())
            except Exception as failure:
                error = error or failure
        bar.update(state.record.spent - bar.n)
    if error is not None:
        raise error
    return reason


def _next(state: State, rules: Rules, size: int, busy: set[int]) -> list[Run] | str:
    """Give pending runs that are not busy, asking for some if there are none, or why to stop."""
    with state.lock:
        record, surrogate = state.record, state.surrogate
        if reason := rules.reason(record, surrogate):
            return reason
        if (room := min(size, rules.budget - record.spent) - len(busy)) < 1:
            return "budget"
        if runs := [run for run in record.having("pending") if run.id not in busy][:room]:
            return runs
        if not (runs := next_runs(record, surrogate, room)):
            return "exhausted"
        if rules.has_converged(record, surrogate, runs):
            return "converged"
        state.commit(Ask(tuple(runs)))
        return runs


def _record(state: State, batch: Batch, returned: ValuesLike) -> None:
    try:
        with state.lock:
            record = state.record
            told = arguments.with_values(
                record, Rows(arguments.plain_rows(record, batch), False), returned
            )
            for k, row in enumerate(told.rows):
                values = np.array([row.results or [math.nan]], np.float64)
                [results] = as_results(np.where(np.isinf(values), np.nan, values))
                told.rows[k] = row = row._replace(results=results)
                if not row.has_outcome:
                    reason = f"the response was {values[0].tolist()}"
                    told.rows[k] = row._replace(status="failed", reason=row.reason or reason)
            changed = Ledger(record).enter(told).runs.values()
            runs = tuple(run._replace(told_by="loop") for run in changed)
            after = state.commit(Tell(runs, None if record.outputs else told.outputs))
    except Exception as error:
        shown = returned.tolist() if isinstance(returned, Tensor | np.ndarray) else returned
        error.add_note(f"For the points {batch.parameters.tolist()}, the response gave {shown}")
        raise
    with state.lock:
        lines = list(new_doubts(record, after, state.surrogate))
    lines += surprises.in_results(record, after, runs)
    Receipt(tuple(lines)).warn()
