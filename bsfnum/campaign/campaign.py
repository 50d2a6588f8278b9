"""The ask-and-tell loop."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor
from tqdm.auto import tqdm

from bsfnum._inputs import as_count, as_floats, as_positive, next_seed, require_type
from bsfnum._journal import Journal
from bsfnum._kernels.runtime import Floats
from bsfnum._storage import PathLike
from bsfnum._tables import Frame
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.smooth import SmoothPosterior
from bsfnum.bezier.space import BezierSpace
from bsfnum.campaign import asking, events, inputs, migration, stopping, surprises, telling
from bsfnum.campaign.batch import Batch
from bsfnum.campaign.events import Event, Header, Names, Run
from bsfnum.campaign.inputs import PointsLike, ValuesLike
from bsfnum.campaign.ledger import Changed, Ledger
from bsfnum.campaign.receipt import Line, Receipt
from bsfnum.campaign.record import Record
from bsfnum.campaign.rows import Rows, as_results
from bsfnum.campaign.sheets import output_names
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
    """Chooses experiments, keeps their results, and learns the response.

    Wherever points go in, they may be a batch, `Points`, plain rows, or a table with a column for
    each setting. Plain rows and tables are in your own units. A refused call changes nothing, and
    threads may share a campaign. A copy has no file, so it serves for trying things out.

    Args:
        domain: A `Design`, one factor, a `BezierSpace`, or a catalogue of blends: `Points`, or a
            DataFrame of amounts.
        path: A new file, to which every change is written before the call returns.
        seed: With the same seed and results, the same points are asked for.
        outputs: Names for the outputs. By default the first table of results gives them.
        space: The cells of a catalogue of `Points` that is not on one simplex.
    """

    def __init__(
        self,
        domain: DomainLike,
        path: PathLike | None = None,
        seed: int | None = None,
        *,
        outputs: str | Sequence[str] | None = None,
        space: BezierSpace | None = None,
    ) -> None:
        design = Design.of(domain, space)
        names = None if outputs is None else output_names(design, outputs)
        header = Header(design, next_seed(seed), names)
        journal = None if path is None else Journal.create(path, header.entry(), migration.RELOAD)
        self._start(Record(header), journal, Surrogate())

    def _start(self, record: Record, journal: Journal | None, surrogate: Surrogate) -> "Campaign":
        self._record, self._journal, self._surrogate = record, journal, surrogate
        self._lock = threading.RLock()
        return self

    @classmethod
    def load(cls, path: PathLike) -> "Campaign":
        """Continue a stored campaign, writing to the same file."""
        return cls.__new__(cls)._start(*migration.load(path), Surrogate())

    def __copy__(self) -> "Campaign":
        return self.__new__(type(self))._start(self._record, None, self._surrogate.copy())

    def __deepcopy__(self, _: object) -> "Campaign":
        return self.__copy__()  # a record never changes, so it can be shared

    def __getstate__(self) -> Record:
        return self._record

    def __setstate__(self, record: Record) -> None:
        self._start(record, None, Surrogate())

    def _commit(self, event: Event, after: Record | None = None) -> Record:
        after = after or self._record.after(event)
        if self._journal is not None:
            self._journal.append(events.to_entry(event))
        self._record = after
        return after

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
            self._commit(event, after)
        return Receipt(tuple(ledger.lines)).warn(stacklevel=3)

    def ask(self, n: int = 1, where: Mapping[str, Any] | None = None) -> Batch:
        """Choose n runs, none of them observed, pending or failed. They become pending.

        `where`, such as {"catalyst": "tin"}, holds factors or parts fixed for this batch.
        `.indices` are rows of the catalogue, or on other domains the runs' IDs.
        """
        with self._lock:
            runs = asking.next_runs(self._record, self._surrogate, as_count(n, "n"), n, where)
            if isinstance(runs, int):
                raise ValueError(
                    f"n={n} exceeds the {runs} point(s) of the domain that are not yet observed, "
                    "pending or failed"
                )
            return Batch.of(self._commit(events.Ask(tuple(runs))), runs)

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
        with self._lock:
            return self._enter(events.Tell, *telling.told(self._record, points, values, changed))

    def fail(self, points: PointsLike, reason: str = "", *, changed: Changed = None) -> Receipt:
        """Record runs that gave no result, by their points or IDs. Later asks keep away."""
        require_type(reason, str, "reason")
        with self._lock:
            rows = inputs.failures(self._record, points, reason)
            return self._enter(events.Fail, Ledger(self._record, changed).enter(rows))

    def correct(self, point_id: int, cells: Mapping[str, Any]) -> Receipt:
        """Replace some of a run's results, settings, notes or its status. None clears a cell."""
        with self._lock:
            return self._enter(events.Correct, telling.corrected(self._record, point_id, cells))

    def exclude(self, point_id: int, reason: str = "") -> Receipt:
        """Keep a run in the record but out of the model. Its settings may be asked for again."""
        require_type(reason, str, "reason")
        cells = self._record.own_columns()
        with self._lock:
            change = {cells["status"]: "excluded"} | ({cells["reason"]: reason} if reason else {})
            return self._enter(events.Exclude, telling.corrected(self._record, point_id, change))

    def undo(self) -> Receipt:
        """Take back the latest change that still stands. Its IDs are never given out again."""
        with self._lock:
            if not self._record.events:
                raise RuntimeError("there is nothing to undo")
            event = self._record.events[-1]
            self._commit(events.Undo())
        text = f"its {events.kind_of(event)} was undone"
        ids = [run.id for run in event.runs] if isinstance(event, events.Change) else [None]
        return Receipt(tuple(Line("changed", id, text) for id in ids))

    def set_design(self, design: DomainLike) -> Receipt:
        """Change bounds, steps, options, limits or the catalogue. Every run is kept, and used."""
        with self._lock:
            design = Design.of(design).replacing(self._record.design)
            record = self._commit(events.SetDesign(design))
        outside = surprises.beyond_the_design(
            record, record.having("pending"), "is pending, and now"
        )
        return Receipt((Line("changed", None, f"the design is now {design}"), *outside)).warn(2)

    def run(
        self,
        response: Callable[[Batch], ValuesLike],
        budget: int,
        batch_size: int = 1,
        *,
        target_error: Any = None,
        patience: int | None = None,
        progress: bool = True,
    ) -> str:
        """Ask, measure and tell, starting with any pending points.

        Args:
            response: Gives the (rows, outputs) values of a batch, or a table of them. NaN is a
                missing output, and a row of nothing else a failure. If it raises, its batch stays
                pending.
            budget: The most experiments in the whole campaign, earlier and failed ones included.
            batch_size: How many to measure at a time.
            target_error: Stop once two rounds in a row have `errors` within it, as is the posterior
                deviation over the domain. One number, or one for each output.
            patience: Stop once `errors` have stayed within 15% for this many rounds, and for the
                last fifth of the observations.
            progress: Whether to show a progress bar.

        Returns:
            Why it stopped: "budget", "target", "plateau", or "exhausted" if no point is left.
        """
        if not callable(response):
            raise TypeError(f"response must be a function of points, not {type(response).__name__}")
        budget, batch_size = as_count(budget, "budget"), as_count(batch_size, "batch_size")
        patience = None if patience is None else as_count(patience, "patience")
        target = None
        if target_error is not None:
            targets = as_floats(target_error, "target_error").reshape(-1).tolist()
            target = np.array([as_positive(each, "target_error") for each in targets])
        spent = self._record.spent
        with tqdm(total=budget, initial=min(spent, budget), disable=not progress) as bar:
            while not (reason := self._reason_to_stop(budget, target, patience)):
                if not (runs := self._waiting(min(batch_size, budget - spent))):
                    return "exhausted"
                self._measure(response, Batch.of(self._record, runs))
                bar.update(-spent + (spent := self._record.spent))
        return reason

    def _waiting(self, count: int) -> list[Run]:
        """Give up to that many pending runs, which are asked for if there are none."""
        with self._lock:
            if not self._record.having("pending"):
                runs = asking.next_runs(self._record, self._surrogate, count, 1, None)
                if not isinstance(runs, int):
                    self._commit(events.Ask(tuple(runs)))
            return self._record.having("pending")[:count]

    def _measure(self, response: Callable[[Batch], ValuesLike], batch: Batch) -> None:
        returned = response(batch.take(slice(None)))  # a copy, which it may write over
        try:
            with self._lock:
                record = self._record
                told = inputs.with_values(
                    record, Rows(inputs.plain_rows(record, batch), False), returned
                )
                for k, row in enumerate(told.rows):
                    values = np.array([row.results or [math.nan]], np.float64)
                    [results] = as_results(np.where(np.isinf(values), np.nan, values))
                    told.rows[k] = row = row._replace(results=results)
                    if not row.has_outcome:
                        reason = f"the response was {values[0].tolist()}"
                        told.rows[k] = row._replace(status="failed", reason=row.reason or reason)
                runs = tuple(Ledger(record).enter(told).runs.values())
                self._commit(events.Tell(runs, None if record.outputs else told.outputs))
        except Exception as error:
            shown = returned.tolist() if isinstance(returned, Tensor | np.ndarray) else returned
            error.add_note(f"For the points {batch.parameters.tolist()}, the response gave {shown}")
            raise

    def _reason_to_stop(self, budget: int, target: Floats | None, patience: int | None) -> str:
        record, surrogate = self._record, self._surrogate
        if target is not None and stopping.has_reached(record, surrogate, target):
            return "target"
        if patience is not None and stopping.has_levelled(record, surrogate, patience):
            return "plateau"
        return "budget" if record.spent >= budget else ""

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
        return None if self._journal is None else self._journal.path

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
