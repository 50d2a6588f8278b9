"""The ask-and-tell loop."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor
from tqdm.auto import tqdm

from bsfnum._inputs import as_count, as_floats, as_positive, next_seed, require_type
from bsfnum._kernels.runtime import Floats, Ints
from bsfnum._storage import PathLike, interpreting
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.smooth import layout_of
from bsfnum.bezier.smooth.posterior import SmoothPosterior
from bsfnum.bezier.space import BezierSpace
from bsfnum.campaign import results
from bsfnum.campaign.domain import Domain, Places
from bsfnum.campaign.fits import Fits
from bsfnum.campaign.journal import Entry, Journal
from bsfnum.campaign.record import Record
from bsfnum.campaign.sheets import CELL, ID
from bsfnum.gp import MAX_POINTS, planning
from bsfnum.points import Points, Samples, Selection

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
    """Chooses experiments, keeps their results, and fits them as `fit_smooth` does.

    Wherever points go in, they may be `Points`, plain rows, or a DataFrame with a column for each
    part. Plain rows and tables are in the domain's units.

    Args:
        domain: A `BezierSpace`, a `Mixture`, or a finite catalogue: `Points`, or a DataFrame of
            amounts.
        path: A new file, to which every change is written before the call returns.
        seed: With the same seed and results, the same points are asked for.
        outputs: Names for the outputs. By default the first table of results gives them.
        space: The cells of a catalogue that is not on one simplex.
    """

    def __init__(
        self,
        domain: Any,
        path: PathLike | None = None,
        seed: int | None = None,
        *,
        outputs: str | Sequence[str] | None = None,
        space: BezierSpace | None = None,
    ) -> None:
        checked, seed = Domain.of(domain, space), next_seed(seed)
        names = None if outputs is None else results.output_names(checked, outputs)
        journal = None
        if path is not None:
            journal = Journal.create(path, checked.entry() | {"seed": seed, "outputs": names})
        self._start(checked, seed, names, journal)

    def _start(
        self, domain: Domain, seed: int, outputs: tuple[str, ...] | None, journal: Journal | None
    ) -> None:
        self._domain, self._seed, self._journal = domain, seed, journal
        self._record = Record.empty(domain.space.width, outputs)
        self._fits = Fits(domain, self._record, {})

    @classmethod
    def load(cls, path: PathLike) -> "Campaign":
        """Continue a stored campaign, writing to the same file."""
        campaign = cls.__new__(cls)
        with interpreting(path, "a campaign that this bsfnum can read"):
            journal, (header, *entries) = Journal.open(path)
            outputs = header["outputs"] and tuple(header["outputs"])
            campaign._start(Domain.read(header), header["seed"], outputs, journal)
            for entry in entries:
                campaign._advance(campaign._record.after(entry))
        return campaign

    def _commit(self, entry: Entry) -> None:
        record = self._record.after(entry)
        if record.observed.size + record.failed.size + len(record.waiting) > MAX_POINTS:
            raise ValueError(f"a campaign holds at most {MAX_POINTS:,} experiments")
        if self._journal is not None:
            self._journal.append(entry)
        self._advance(record)

    def _advance(self, record: Record) -> None:
        if record.observed.size != self._record.observed.size:
            self._fits = Fits(self._domain, record, self._fits.errors)
        self._record = record

    def ask(self, n: int = 1) -> Selection:
        """Choose n points, none of them observed, pending or failed. They become pending.

        `.indices` are rows of the catalogue, or on other domains the points' IDs.
        """
        n, record = as_count(n, "n"), self._record
        if n > MAX_POINTS:
            raise ValueError(f"n={n:,} exceeds the {MAX_POINTS:,} experiments a campaign may hold")
        if (chosen := self._ask_up_to(n, least=n)) < n:
            raise ValueError(
                f"n={n} exceeds the {chosen} point(s) of the domain that are not yet observed, "
                "pending or failed"
            )
        return self._selection(np.arange(record.asked.size, record.asked.size + n))

    def _ask_up_to(self, n: int, least: int) -> int:
        """Give how many of n points there are, and ask for them if that is `least` or more."""
        domain, record = self._domain, self._record
        visited = record.observed.join(record.asked.take(record.waiting), record.failed)
        seeds = np.random.default_rng([self._seed, record.asked.size]).integers(2**62, size=2)
        wanted = planning.shortlist_size(n)
        pool, rows = domain.unvisited(wanted, visited.join(record.asked), int(seeds[0]))
        if (n := min(n, pool.size)) < least:
            return n
        nodes = domain.draw(planning.node_count(visited.size + n), int(seeds[1]))[0]
        blends = self._fits.blends if self._fits.is_informed(record.observed.size) else []
        picks = planning.plan_batch(
            layout_of(domain.space),
            blends,
            *map(domain.sites, (pool, nodes, visited)),
            record.failed.size,
            n,
        )  # type: ignore
        indices = record.asked.size + np.arange(n) if rows is None else rows[picks]
        self._commit({"kind": "ask", "indices": indices.tolist()} | pool.take(picks).entry())
        return n

    def tell(self, points: Any, values: Any = None) -> None:
        """Record measurements, asked for or not, in any order. A refused call changes nothing.

        Args:
            points: Where they were made. `Samples` and tables may hold the values too.
            values: (rows, outputs) numbers, or the names of the table's result columns. A table's
                rows with blank results stay pending, and those that an earlier copy of it brought
                are not recorded twice.
        """
        if entry := results.told(self._domain, self._record, points, values):
            self._commit(entry)

    def fail(self, points: Any, reason: str = "") -> None:
        """Record experiments that gave no result, once each. Later asks keep away from them."""
        require_type(reason, str, "reason")
        if entry := results.failed(self._domain, self._record, points, reason):
            self._commit(entry)

    def run(
        self,
        response: Callable[[Selection], Any],
        budget: int,
        batch_size: int = 1,
        *,
        target_error: Any = None,
        patience: int | None = None,
        progress: bool = True,
    ) -> str:
        """Ask, measure and tell, starting with any pending points.

        Args:
            response: Gives the (rows, outputs) values of a batch. A row with NaN is recorded as a
                failure. If it raises, its batch stays pending.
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
        with tqdm(total=budget, initial=min(self._spent, budget), disable=not progress) as bar:
            while not (reason := self._reason_to_stop(budget, target, patience)):
                count = min(batch_size, budget - self._spent)
                if not len(self._record.waiting) and not self._ask_up_to(count, least=1):
                    return "exhausted"
                self._measure(response, self._record.waiting[:count])
                bar.update(self._spent - bar.n)
        return reason

    @property
    def _spent(self) -> int:
        return self._record.observed.size + self._record.failed.size

    def _measure(self, response: Callable[[Selection], Any], ids: Ints) -> None:
        returned, batch = response(self._selection(ids)), self._selection(ids)
        try:
            given = results.read_places(self._domain, self._record, batch)
            given, values, names = results.read_values(self._domain, self._record, returned, given)
            places = given.places
            if (good := np.isfinite(values).all(axis=1)).any():
                entry = results.entry(
                    self._record, places.take(good), ids[good], values[good], names
                )
                self._commit(entry)
            for row in np.flatnonzero(~good):
                self.fail(batch.take([row]), f"the response was {values[row].tolist()}")
        except Exception as error:
            shown = returned.tolist() if isinstance(returned, Tensor | np.ndarray) else returned
            error.add_note(f"For the points {batch.parameters.tolist()}, the response gave {shown}")
            raise

    def _reason_to_stop(self, budget: int, target: Floats | None, patience: int | None) -> str:
        if target is not None and self._fits.has_reached(target):
            return "target"
        if patience is not None and self._fits.has_levelled(patience):
            return "plateau"
        return "budget" if self._spent >= budget else ""

    def _selection(self, ids: Ints) -> Selection:
        return Selection(*self._record.asked.take(ids), self._record.indices[ids])

    def _points(self, points: Any) -> Points:
        if isinstance(points, Points):
            return points
        return results.read_places(self._domain, self._record, points).places.as_points()

    @property
    def model(self) -> BezierModel:
        """The fit to every observation. It takes fractions, and holds within a mixture's limits."""
        return self._fits.result.model  # type: ignore

    @property
    def posterior(self) -> SmoothPosterior:
        """The fit's uncertainty. Like `model`, it takes fractions by position."""
        return self._fits.posterior

    def predict(self, points: Any) -> Tensor:
        """Give (rows, outputs) values: the model's, wherever it holds."""
        return self.posterior.mean(self._points(points))

    def interval(
        self, points: Any, level: float = 0.95, *, noise: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Give (low, high) for a new measurement, or with `noise=False` for the response itself."""
        return self.posterior.interval(self._points(points), level, noise=noise)

    @property
    def samples(self) -> Samples:
        """A copy of the observations, in the order told."""
        return Samples(self._record.observed.as_points(), self._record.values)

    @property
    def pending(self) -> Selection:
        """The asked points that have neither a result nor a failure."""
        return self._selection(self._record.waiting)

    @property
    def failures(self) -> list[Failure]:
        """The `point` and `reason` of each failed experiment."""
        failed = self._record.failed.as_points()
        return [Failure(failed.take([k]), reason) for k, reason in enumerate(self._record.reasons)]

    @property
    def history(self) -> list[Round]:
        """A `Round` for each `tell`. Rounds that have not been fitted are fitted now."""
        return [
            Round(number, observed, failed, self._fits.errors_at(observed))
            for number, (observed, failed) in enumerate(self._record.rounds, start=1)
        ]

    @property
    def path(self) -> Path | None:
        """The campaign's file, if it has one."""
        return None if self._journal is None else self._journal.path

    def to_frame(self, points: Any = None) -> Any:
        """Give a DataFrame in the domain's units. Needs the `pandas` extra.

        Given points, such as a batch, it has blank result columns to fill in and `tell`. By default
        it holds the observations, then the pending points.
        """
        import pandas

        domain, record, columns = self._domain, self._record, results.output_columns(self._record)
        if points is None:
            places = record.observed.join(record.asked.take(record.waiting))
            ids, values = np.append(record.answers, record.waiting), record.values
        else:
            places = Places.of(self._points(points), domain.space.width)
            ids, values = domain.find(places, record.asked), record.values[:0]
            ids[~np.isin(ids, record.waiting)] = -1  # a repeat is a new experiment
        frame = pandas.DataFrame(domain.amounts(places), columns=list(domain.names))
        frame.insert(0, ID, pandas.Series(ids, dtype="Int64").where(ids >= 0))
        if domain.space.n_cells > 1:
            frame.insert(1, CELL, places.cells)
        blanks = np.full((places.size - len(values), len(columns)), np.nan)
        filled = pandas.DataFrame(np.vstack([values, blanks]), columns=list(columns))
        return pandas.concat([frame, filled], axis=1)

    def plot_learning_curve(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each output's error against the number of observations. Needs the `plot` extra."""
        from bsfnum.campaign.plots import learning_curve

        rounds = self.history
        counts, errors = [each.observed for each in rounds], [each.errors for each in rounds]
        return learning_curve(counts, errors, results.output_columns(self._record), ax)

    def plot_ternary(
        self, output: int | str = 0, quantity: str = "prediction", ax: "Axes | None" = None
    ) -> "Axes":
        """Draw an output's "prediction" or "std" over three parts, with the experiments."""
        from bsfnum.campaign.plots import ternary

        return ternary(self._domain, self._record, self._fits.result, output, quantity, ax)

    def __repr__(self) -> str:
        record = self._record
        return (
            f"<Campaign on {', '.join(self._domain.names)}: {record.observed.size} observed, "
            f"{len(record.waiting)} pending, {record.failed.size} failed>"
        )
