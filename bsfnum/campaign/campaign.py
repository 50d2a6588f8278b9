"""The ask-and-tell loop."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor
from tqdm.auto import tqdm

from bsfnum._inputs import as_count, as_floats, as_positive, next_seed, require_type
from bsfnum._journal import Journal
from bsfnum._storage import PathLike
from bsfnum._tables import Frame
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.smooth import SmoothPosterior
from bsfnum.bezier.space import BezierSpace
from bsfnum.campaign import asking, events, inputs, migration, running, stopping, surprises, telling
from bsfnum.campaign.batch import Batch
from bsfnum.campaign.events import Header, Names
from bsfnum.campaign.formulas import Formula
from bsfnum.campaign.goals import Aims, Goal
from bsfnum.campaign.inputs import PointsLike, ValuesLike
from bsfnum.campaign.ledger import Changed, Ledger
from bsfnum.campaign.receipt import Line, Receipt
from bsfnum.campaign.record import Record
from bsfnum.campaign.sheets import output_names
from bsfnum.campaign.state import State
from bsfnum.campaign.status import Status, status
from bsfnum.campaign.surrogate import Surrogate
from bsfnum.design.design import Design, DomainLike
from bsfnum.points import Points, Samples

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Round(NamedTuple):
    """The state after one `tell`.

    Attributes:
        errors: Each output's leave-one-out root mean square error, noise included, in its own
            units. It is NaN until two distinct points are observed.
    """

    number: int
    observed: int
    failed: int
    errors: tuple[float, ...]


class Failure(NamedTuple):
    point: Points
    reason: str


class Campaign:
    """Chooses experiments and keeps their results, to reach goals or to learn the response.

    Wherever points go in, they may be a batch, `Points`, plain rows, or a table with a column for
    each setting. Plain rows and tables are in your own units. A refused call changes nothing, and
    threads may share a campaign. A copy has no file, so it serves for trying things out.

    Args:
        domain: A `Design`, one factor, a `BezierSpace`, or a catalogue of blends: `Points`, or a
            DataFrame of amounts.
        path: A new file, to which every change is written before the call returns.
        seed: With the same seed and results, the same points are asked for.
        outputs: The outputs' names. By default the goals or the first table of results give them.
        space: The cells of a catalogue of `Points` that is not on one simplex.
        goals: By output: `Maximize()`, `Minimize()`, `Target(value)` or `Within(low, high)`. With
            none, the campaign learns the whole response.
        computed: Outputs that are known and never measured, such as {"cost": {"resin": 0.04}}. A
            choice's term maps each option to its value.
    """

    def __init__(
        self,
        domain: DomainLike,
        path: PathLike | None = None,
        seed: int | None = None,
        *,
        outputs: str | Sequence[str] | None = None,
        space: BezierSpace | None = None,
        goals: Mapping[str, Goal] | None = None,
        computed: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        design = Design.of(domain, space)
        names = None if outputs is None else output_names(design, outputs)
        aims = Aims.checked(goals, computed, design, names)
        header = Header(design, next_seed(seed), names or aims.measured or None, aims)
        journal = None if path is None else Journal.create(path, header.entry(), migration.RELOAD)
        self._state = State(Record(header), journal)

    @classmethod
    def _holding(cls, state: State) -> "Campaign":
        campaign = cls.__new__(cls)
        campaign._state = state
        return campaign

    @classmethod
    def load(cls, path: PathLike) -> "Campaign":
        """Continue a stored campaign, writing to the same file."""
        return cls._holding(State(*migration.load(path)))

    def __copy__(self) -> "Campaign":
        return self._holding(State(self._record, None, self._surrogate.copy()))

    def __deepcopy__(self, _: object) -> "Campaign":
        return self.__copy__()  # a record never changes, so it can be shared

    def __getstate__(self) -> Record:
        return self._record

    def __setstate__(self, record: Record) -> None:
        self._state = State(record)

    @property
    def _record(self) -> Record:
        return self._state.record

    @property
    def _surrogate(self) -> Surrogate:
        return self._state.surrogate

    def _enter(
        self, kind: type[events.Change], ledger: Ledger, outputs: Names | None = None
    ) -> Receipt:
        """Commit what a call has worked out, and look it over."""
        before, runs = self._record, tuple(ledger.runs.values())
        if runs:
            named = outputs if any(run.results for run in runs) and not before.outputs else None
            after = before.after(event := kind(runs, named))
            ledger.lines += self._surrogate.suspects(before, after)
            ledger.lines += surprises.in_settings(before, after, runs)
            ledger.lines += surprises.copies(before, after, runs)
            ledger.lines += surprises.hidden_factors(before, after, runs)
            self._state.commit(event, after)
        return Receipt(tuple(ledger.lines)).warn(stacklevel=3)

    def ask(self, n: int = 1, where: Mapping[str, Any] | None = None) -> Batch:
        """Choose n runs, none of them observed, pending or failed. They become pending.

        `where`, such as {"catalyst": "tin"}, holds factors or parts fixed for this batch.
        `.indices` are rows of the catalogue, or on other domains the runs' IDs.
        """
        with self._state.lock:
            runs = asking.next_runs(self._record, self._surrogate, as_count(n, "n"), where)
            if len(runs) < n:
                raise ValueError(
                    f"n={n} exceeds the {len(runs)} point(s) of the domain that are not yet "
                    "observed, pending or failed"
                )
            return Batch.of(self._state.commit(events.Ask(tuple(runs))), runs)

    def tell(
        self, points: PointsLike, values: ValuesLike = None, *, changed: Changed = None
    ) -> Receipt:
        """Record results, asked for or not, in any order. Any output may be missing, as NaN.

        A table may be told again as it fills, and adds only its newly filled cells. `Points` and
        plain rows always add runs.

        Args:
            points: Where they were measured. `Samples` and tables may hold the values too.
            values: (rows, outputs) numbers, or the names of the table's result columns.
            changed: What a cell that differs from the record is: "correct" replaces the record,
                and "replicate" adds a run. By default it is refused.
        """
        with self._state.lock:
            return self._enter(events.Tell, *telling.told(self._record, points, values, changed))

    def fail(self, points: PointsLike, reason: str = "", *, changed: Changed = None) -> Receipt:
        """Record runs that gave no result, by their points or IDs. Later asks keep away."""
        require_type(reason, str, "reason")
        with self._state.lock:
            rows = inputs.failures(self._record, points, reason)
            return self._enter(events.Fail, Ledger(self._record, changed).enter(rows))

    def correct(self, point_id: int, cells: Mapping[str, Any]) -> Receipt:
        """Replace some of a run's results, settings, notes or its status. None clears a cell."""
        with self._state.lock:
            return self._enter(events.Correct, telling.corrected(self._record, point_id, cells))

    def exclude(self, point_id: int, reason: str = "") -> Receipt:
        """Keep a run in the record but out of the model. Its settings may be asked for again."""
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
        """Change bounds, steps, options, limits or the catalogue. Every run is kept, and used."""
        with self._state.lock:
            design = Design.of(design).replacing(self._record.design)
            for name, formula in self._record.aims.computed.items():
                Formula.of(name, formula, design)
            record = self._state.commit(events.SetDesign(design))
        outside = surprises.beyond_the_design(
            record, record.having("pending"), "is pending, and now"
        )
        return Receipt((Line("changed", None, f"the design is now {design}"), *outside)).warn(2)

    def set_goals(
        self,
        goals: Mapping[str, Goal] | None,
        computed: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> Receipt:
        """Replace the goals and, if they are given, the formulas. With no goals, it learns."""
        with self._state.lock:
            record = self._record
            formulas = record.aims.computed if computed is None else computed
            aims = Aims.checked(
                goals, formulas, record.design, record.columns if record.width else None
            )
            self._state.commit(
                events.SetGoals(aims, None if record.width else aims.measured or None)
            )
        return Receipt((Line("changed", None, f"the goals are now {aims.goals}"),))

    def run(
        self,
        response: Callable[[Batch], ValuesLike],
        budget: int,
        batch_size: int | None = None,
        *,
        target_error: Any = None,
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

    def best(self, n: int = 1, where: Mapping[str, Any] | None = None) -> Frame:
        """Give the model's n best recipes, with intervals and their chances of meeting the goals.

        The first row is the recommendation. `made` says whether it has been run. If nothing is
        likely to meet the specifications, it warns, and gives the nearest. `where` is as for `ask`.
        """
        from bsfnum.campaign.answers import best

        return best(self._record, self._surrogate, as_count(n, "n"), where)

    def front(self) -> Frame:
        """Give the runs that, by the model, meet the specifications and are beaten by no other."""
        from bsfnum.campaign.answers import front

        return front(self._record, self._surrogate)

    def effects(self) -> Frame:
        """Give each factor's importance to each output, its mean effect, and its direction."""
        from bsfnum.campaign.effects import effects

        return effects(self._record, self._surrogate)

    def status(self, n: int | None = None) -> Status:
        """Say what n more runs, by default as many as in the last batch, are likely to gain."""
        return status(self._record, self._surrogate, None if n is None else as_count(n, "n"))

    @property
    def goals(self) -> dict[str, Goal]:
        """The goals now in force."""
        return dict(self._record.aims.goals)

    @property
    def model(self) -> BezierModel:
        """The fit as a Bézier model, for a design of mixtures. It holds within their limits."""
        return self.posterior.model()

    @property
    def posterior(self) -> SmoothPosterior:
        """The fit's uncertainty. Like `model`, it takes fractions by position."""
        record = self._record
        return self._surrogate.posterior(record, range(record.width))

    def _predicted(self, points: PointsLike, method: Callable[..., Any]) -> list[Tensor]:
        """Give a posterior's (rows, outputs) answers, with NaN for outputs that have no fit yet."""
        record = self._record
        if not isinstance(points, Points) or isinstance(points, Batch):
            device = points.parameters.device if isinstance(points, Batch) else None
            points = record.design.to_points(inputs.settings_of(record, points)).to(device)
        fitted = [k for k, fit in enumerate(self._surrogate.fits(record)) if fit is not None]
        answers = []
        for known in method(self._surrogate.posterior(record, fitted), points):
            answers.append(known.new_full((len(known), record.width), math.nan))
            answers[-1][:, fitted] = known
        return answers

    def predict(self, points: PointsLike) -> Tensor:
        """Give (rows, outputs) values. An output with fewer than two results so far is NaN."""
        return self._predicted(points, lambda posterior, at: [posterior.mean(at)])[0]

    def interval(
        self, points: PointsLike, level: float = 0.95, *, noise: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Give (low, high) for a new measurement, or with `noise=False` for the response itself."""
        low, high = self._predicted(points, lambda p, at: p.interval(at, level, noise=noise))
        return low, high

    @property
    def design(self) -> Design:
        """The factors and limits now in force."""
        return self._record.design

    @property
    def runs(self) -> Frame:
        """A DataFrame of every run: its ID, batch, time, status, settings, results and notes."""
        from bsfnum.campaign.frames import runs_frame

        return runs_frame(self._record)

    @property
    def samples(self) -> Samples:
        """A copy of the runs that have every result, in the order told."""
        record = self._record
        done = [run for run in record.observations if run.status == "done"]
        return Samples(record.design.to_points(record.settings(done)), record.results(done))

    @property
    def pending(self) -> Batch:
        """The asked runs that have neither a result nor a failure."""
        record = self._record
        return Batch.of(record, record.having("pending"))

    @property
    def failures(self) -> list[Failure]:
        """The `point` and `reason` of each failed experiment."""
        record = self._record
        points = record.design.to_points(record.settings(failed := record.having("failed")))
        return [Failure(points.take([k]), run.reason) for k, run in enumerate(failed)]

    @property
    def history(self) -> list[Round]:
        """A `Round` for each `tell`. Rounds that have not been fitted are fitted now."""
        record = self._record
        return [
            Round(number, observed, failed, self._surrogate.errors(record, number))
            for number, (observed, failed) in enumerate(record.rounds, start=1)
        ]

    @property
    def path(self) -> Path | None:
        """The campaign's file, if it has one."""
        return None if self._state.journal is None else self._state.journal.path

    def to_frame(self, points: PointsLike = None) -> Frame:
        """Give a DataFrame of IDs, settings and results, in your own units.

        Given points, such as a batch, it has blank result columns to fill in and `tell`. By default
        it holds the observations, then the pending points.
        """
        from bsfnum.campaign.frames import blank_sheet, results_frame

        return results_frame(self._record) if points is None else blank_sheet(self._record, points)

    def plot_learning_curve(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each output's error against the number of observations."""
        from bsfnum.campaign.plots import learning_curve

        rounds = self.history
        counts, errors = [each.observed for each in rounds], [each.errors for each in rounds]
        return learning_curve(counts, errors, self._record.columns, ax)

    def plot_ternary(
        self, output: int | str = 0, quantity: str = "prediction", ax: "Axes | None" = None
    ) -> "Axes":
        """Draw an output's "prediction" or "std" over three parts, with the experiments."""
        from bsfnum.campaign.plots import ternary

        return ternary(self._record, self._surrogate, output, quantity, ax)

    def __repr__(self) -> str:
        record = self._record
        return (
            f"<Campaign on {', '.join(record.design.names)}: {record.observed} observed, "
            f"{len(record.having('pending'))} pending, {record.failed} failed>"
        )
