"""The ask-and-tell loop."""

import copy
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from bsfnum._files.storage import PathLike
from bsfnum._support.checks import as_count, as_positive, require_type
from bsfnum._support.tensors import as_floats, next_seed
from bsfnum.bezier.space import BezierSpace
from bsfnum.campaign import arguments, bench_sheet, revisions, running
from bsfnum.campaign.acquisition import asking
from bsfnum.campaign.analysis import stopping
from bsfnum.campaign.arguments import PointsLike, ValuesLike
from bsfnum.campaign.batch import Batch
from bsfnum.campaign.goals import Aims, Goal
from bsfnum.campaign.intake import surprises, telling
from bsfnum.campaign.intake.receipt import Line, Receipt, SurpriseWarning
from bsfnum.campaign.intake.reconcile import Changed, Ledger
from bsfnum.campaign.model.doubts import new_doubts
from bsfnum.campaign.model.surrogate import Surrogate
from bsfnum.campaign.plan import read_plan
from bsfnum.campaign.queries import Queries
from bsfnum.campaign.record import events, migration
from bsfnum.campaign.record.events import Header
from bsfnum.campaign.record.outputs import (
    Output,
    checked_outputs,
    plain_outputs,
    require_free_error_columns,
)
from bsfnum.campaign.record.record import Record
from bsfnum.campaign.state import State
from bsfnum.design.design import Design, DomainLike
from bsfnum.tables.table import Cell
from bsfnum.typing import ArrayLike


class Campaign(Queries):
    """Chooses experiments and keeps their results, to reach goals or to learn the response.

    Wherever points go in, they may be a batch, `Points`, plain rows, or a table with a column for
    each setting. Plain rows and tables are in your own units. A refused call changes nothing, and
    threads may share a campaign. A copy has no file, so it serves for trying things out.

    Args:
        domain: A `Design`, one factor, a `BezierSpace`, or a catalogue of blends: `Points`, or a
            DataFrame of amounts.
        path: A new file, to which every change is written before the call returns.
        seed: With the same seed and results, the same points are asked for.
        outputs: The outputs, each a name or an `Output`. By default the goals or the first table of
            results name them.
        space: The cells of a catalogue of `Points` that is not on one simplex.
        goals: By output: `Maximize()`, `Minimize()`, `Target(value)` or `Within(low, high)`. With
            none, the campaign learns the whole response.
        computed: Outputs that are known and never measured, such as {"cost": {"resin": 0.04}}. A
            choice's term maps each option to its value.

    Examples:
        >>> from bsfnum import Campaign, Maximize, Range
        >>> temp = Range("temp", 120, 180, step=10)
        >>> campaign = Campaign(temp, seed=0, goals={"gloss": Maximize()})
        >>> batch = campaign.ask(7)
        >>> campaign.tell(batch, 90 - (batch["temp"] - 150) ** 2 / 50)
        7 new
        >>> campaign.best()["temp"].tolist()
        [150.0]
        >>> campaign.predict([[140], [160]]).shape
        torch.Size([2, 1])
    """

    def __init__(
        self,
        domain: DomainLike,
        path: PathLike | None = None,
        seed: int | None = None,
        *,
        outputs: str | Output | Sequence[str | Output] | None = None,
        space: BezierSpace | None = None,
        goals: Mapping[str, Goal] | None = None,
        computed: Mapping[str, Mapping[str, object]] | None = None,
    ) -> None:
        design = Design.of(domain, space)
        declared = None if outputs is None else checked_outputs(design, outputs)
        names = None if declared is None else tuple(each.name for each in declared)
        aims = Aims.checked(goals, computed, design, names)
        require_free_error_columns(declared or (), aims.computed)
        header = Header(design, next_seed(seed), declared or plain_outputs(aims.measured), aims)
        self._state = State(Record(header))
        if path is not None:
            self._state.store(path)

    @classmethod
    def _holding(cls, state: State) -> "Campaign":
        campaign = cls.__new__(cls)
        campaign._state = state
        return campaign

    @classmethod
    def load(cls, path: PathLike) -> "Campaign":
        """Continue the campaign stored at `path`, writing to the same file."""
        record, journal, errors = migration.load(path)
        return cls._holding(State(record, journal, Surrogate(errors), set(errors)))

    @classmethod
    def init(
        cls,
        plan: PathLike,
        *,
        history: PathLike | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
    ) -> tuple["Campaign", Receipt]:
        """Make coat.campaign from coat.toml or, if it exists, update its design, outputs and goals.

        Args:
            plan: The TOML file. The campaign's has the same name, ending in .campaign.
            history: A sheet of earlier results, read as `tell` reads it. If it is refused, nothing
                is written.
            sheet: Its worksheet, if several hold a table.
            decimal: Its decimal mark, if its numbers do not show it.

        Returns:
            The campaign, and a receipt of what changed in it.
        """
        read, path = read_plan(plan), Path(plan).with_suffix(".campaign")

        def enter(campaign: Campaign) -> Receipt:
            outputs = revisions.planned_outputs(campaign._record, read.outputs)
            state = campaign._state
            lines = revisions.revise(state, read.design, read.goals, read.computed, outputs).lines
            if history is not None:
                lines += campaign.tell(history, sheet=sheet, decimal=decimal).lines
            return Receipt(lines)

        if path.exists() and path.stat().st_size:
            with warnings.catch_warnings(action="ignore", category=SurpriseWarning):
                enter(copy.copy(campaign := cls.load(path)))
            return campaign, enter(campaign)
        campaign = cls(
            read.design,
            seed=read.seed,
            outputs=read.outputs,
            goals=read.goals,
            computed=read.computed,
        )
        receipt = enter(campaign)
        campaign._state.store(path)
        return campaign, receipt

    @property
    def outputs(self) -> list[Output]:
        """The measured outputs, with what has been declared of each."""
        return [self._record.output(number) for number in range(self._record.width)]

    def __copy__(self) -> "Campaign":
        return self._holding(State(self._record, None, self._surrogate.copy()))

    def __deepcopy__(self, _: object) -> "Campaign":
        return self.__copy__()  # a record never changes, so it can be shared

    def __getstate__(self) -> Record:
        return self._record

    def __setstate__(self, record: Record) -> None:
        self._state = State(record)

    def _enter(self, kind: type[events.Change], ledger: Ledger) -> Receipt:
        """Commit what a call has worked out, and look it over."""
        before = self._record
        runs = tuple(ledger.runs.values())
        if runs:
            names_outputs = not before.outputs and any(run.results for run in runs)
            event = kind(runs, ledger.outputs if names_outputs else None)
            after = before.after(event)
            ledger.lines += new_doubts(before, after, self._surrogate)
            ledger.lines += surprises.in_runs(before, after, runs)
            self._state.commit(event, after)
        return Receipt(tuple(ledger.lines)).warn()

    def ask(
        self,
        n: int = 1,
        where: Mapping[str, str | float] | None = None,
        *,
        path: PathLike | None = None,
        grams: float | None = None,
    ) -> Batch:
        """Choose new runs, which become pending.

        Args:
            n: How many. More than the domain has left is refused.
            where: Holds factors or parts fixed for this batch, as {"catalyst": "tin"} does.
            path: A new xlsx, csv or tsv file for the bench sheet. If it cannot be written, nothing
                is left pending.
            grams: The weight of each run's mixture, to give the weights of its parts on that sheet.

        Returns:
            The runs. `.indices` are rows of the catalogue, or on other domains the runs' IDs.
        """
        grams = bench_sheet.as_grams(self._record, grams)
        with self._state.lock:
            runs = asking.next_runs(self._record, self._surrogate, as_count(n, "n"), where)
            if len(runs) < n:
                raise ValueError(
                    f"n={n} exceeds the {len(runs)} point(s) of the domain that are not yet "
                    "observed, pending or failed"
                )
            batch = Batch.of(self._record, runs)  # which checks them before they are recorded
            if path is None:
                self._state.commit(events.Ask(tuple(runs)))
            else:
                bench_sheet.issue(self._state, runs, path, grams)
            return batch

    def tell(
        self,
        points: "PointsLike | PathLike",
        values: "ValuesLike | Sequence[str] | None" = None,
        *,
        changed: Changed = None,
        dry_run: bool = False,
        sheet: str | None = None,
        decimal: str | None = None,
    ) -> Receipt:
        """Record results, asked for or not, in any order. Any output may be missing, as NaN.

        A table may be told again as it fills, and adds only its newly filled cells. `Points` and
        plain rows always add runs.

        Args:
            points: Where they were measured. `Samples`, tables, and the path of an xlsx, csv or tsv
                file may hold the values too.
            values: (rows, outputs) results, or the names of the table's result columns. A result is
                a number, a limit such as ">500", or a pass or a fail.
            changed: What a cell that differs from the record is: "correct" replaces the record,
                and "replicate" adds a run. By default it is refused.
            dry_run: Give the receipt, and record nothing.
            sheet: The file's worksheet, if several hold a table.
            decimal: The file's decimal mark, if its numbers do not show it.

        Returns:
            What was added, skipped, changed or ignored, and what was surprising.
        """
        target = copy.copy(self) if dry_run else self
        with self._state.lock:
            if bench_sheet.is_path(points):
                points = bench_sheet.read_sheet(
                    self._record, points, arguments.as_outputs(values), sheet, decimal
                )
            return target._enter(events.Tell, arguments.told(self._record, points, values, changed))

    def fail(self, points: PointsLike, reason: str = "", *, changed: Changed = None) -> Receipt:
        """Record runs that gave no result, by their points or IDs. Later asks keep away.

        Args:
            points: Their settings, in any form, or one `point_id` or a list of them.
            reason: Why, for the record.
            changed: What a row that differs from the record is, as for `tell`.
        """
        require_type(reason, str, "reason")
        with self._state.lock:
            return self._enter(events.Fail, arguments.failed(self._record, points, reason, changed))

    def correct(self, point_id: int, cells: Mapping[str, Cell]) -> Receipt:
        """Replace some of a run's results, standard errors, settings, notes or its status.

        Args:
            point_id: The run.
            cells: The new values by column, as in {"gloss": 88.4}. None clears a cell.
        """
        with self._state.lock:
            return self._enter(events.Correct, telling.corrected(self._record, point_id, cells))

    def exclude(self, point_id: int, reason: str = "") -> Receipt:
        """Keep a run in the record but out of the model. Its settings may be asked for again.

        Args:
            point_id: The run.
            reason: Why, for the record.
        """
        require_type(reason, str, "reason")
        cells = self._record.own_columns()
        with self._state.lock:
            change = {cells["status"]: "excluded"} | ({cells["reason"]: reason} if reason else {})
            return self._enter(events.Exclude, telling.corrected(self._record, point_id, change))

    def undo(self) -> Receipt:
        """Take back the latest change that still stands. Its IDs are never given out again."""
        with self._state.lock:
            if not self._record.events:
                raise RuntimeError("there is nothing to undo")
            event = self._record.events[-1]
            self._state.commit(events.Undo())
        text = f"its {events.kind_of(event)} was undone"
        ids = [run.id for run in event.runs] if isinstance(event, events.Change) else [None]
        return Receipt(tuple(Line("changed", id, text) for id in ids))

    def set_design(self, design: DomainLike) -> Receipt:
        """Change bounds, steps, options, limits or the catalogue. Every run is kept, and used.

        `design` must have the same factors, in the same order.
        """
        return revisions.revise(self._state, Design.of(design), None, None)

    def set_goals(
        self,
        goals: Mapping[str, Goal] | None,
        computed: Mapping[str, Mapping[str, object]] | None = None,
    ) -> Receipt:
        """Replace the `goals` and, if given, the `computed` formulas. With no goals, it learns."""
        return revisions.revise(self._state, None, {} if goals is None else goals, computed)

    def run(
        self,
        response: Callable[[Batch], ValuesLike],
        budget: int,
        batch_size: int | None = None,
        *,
        target_error: ArrayLike | None = None,
        patience: int | None = None,
        min_gain: float | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> str:
        """Ask, measure and tell, starting with any pending points.

        Args:
            response: Gives the (rows, outputs) values of a batch, or a table of them. NaN is a
                missing output, and a row of nothing else a failure. If it raises, its batch stays
                pending.
            budget: The most experiments in the whole campaign, earlier and failed ones included.
            batch_size: How many to measure at a time: by default one, or one for each worker.
            target_error: Stop once two rounds in a row have `errors` within it, as is the posterior
                deviation over the domain. One number, or one for each output.
            patience: Stop once `errors` have stayed within 15% for this many rounds, and for the
                last fifth of the observations.
            min_gain: With goals, stop once runs promise less than this, in the unit of `status`.
                By default it is 0.03% of the best run's lead over the median, and 0 never stops.
            executor: Measures each run as a task of its own, and another is asked for as each ends.
            progress: Whether to show a progress bar.

        Returns:
            Why it stopped: "budget", "converged", "target", "plateau" or "exhausted".
        """
        if not callable(response):
            raise TypeError(f"response must be a function of points, not {type(response).__name__}")
        if executor is not None and not callable(getattr(executor, "submit", None)):
            raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r:.80}")
        workers = 1 if executor is None else getattr(executor, "_max_workers", os.cpu_count())
        size = as_count(workers if batch_size is None else batch_size, "batch_size")
        patience = None if patience is None else as_count(patience, "patience")
        target = None
        if target_error is not None:
            targets = as_floats(target_error, "target_error").reshape(-1).tolist()
            target = np.array([as_positive(each, "target_error") for each in targets])
        gain = None if min_gain is None else as_positive(min_gain, "min_gain", allow_zero=True)
        rules = stopping.Rules(as_count(budget, "budget"), target, patience, gain)
        spent = min(self._record.spent, rules.budget)
        with tqdm(total=rules.budget, initial=spent, disable=not progress) as bar:
            if executor is None:
                return running.run_serially(self._state, response, rules, size, bar)
            return running.run_through(executor, self._state, response, rules, size, bar)
