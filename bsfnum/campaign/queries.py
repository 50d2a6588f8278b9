"""The calls that read a campaign, and change nothing."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bsfnum._files.storage import PathLike, write_bytes
from bsfnum._support.arrays import Floats
from bsfnum._support.checks import as_count, as_level, require_type
from bsfnum.bezier.model import BezierModel
from bsfnum.bezier.smooth import SmoothPosterior
from bsfnum.campaign import arguments, bench_sheet
from bsfnum.campaign.analysis.status import Status, status
from bsfnum.campaign.arguments import PointsLike
from bsfnum.campaign.batch import Batch
from bsfnum.campaign.bezier_export import smooth_posterior
from bsfnum.campaign.goals import Goal
from bsfnum.campaign.intake.telling import find_run
from bsfnum.campaign.model.surrogate import NO_MODEL, Surrogate
from bsfnum.campaign.record.record import Record
from bsfnum.campaign.state import State
from bsfnum.design.catalogue import MAX_ROWS
from bsfnum.design.design import Design
from bsfnum.gp import Posterior, Sites
from bsfnum.points import Points, Samples
from bsfnum.tables.table import as_html

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

    from bsfnum.campaign.report.plots.scene import Scene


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


class Queries:
    """The half of `Campaign` that answers questions."""

    _state: State

    @property
    def _record(self) -> Record:
        return self._state.record

    @property
    def _surrogate(self) -> Surrogate:
        return self._state.surrogate

    def best(
        self, n: int = 1, where: Mapping[str, str | float] | None = None, *, made: bool = False
    ) -> "DataFrame":
        """Give the model's best recipes, with intervals and their chances of meeting the goals.

        It warns if nothing is likely to meet the specifications, if the recipe is far from every
        run, or if an unconfirmed result could change the answer.

        Args:
            n: How many recipes.
            where: Holds factors or parts fixed, as for `ask`.
            made: Look only among the runs.

        Returns:
            A row for each recipe, with its settings and predicted outputs. The first is the
            recommendation. `made` says whether it has been run, and `confirmed` is False if it
            rests on a result that the other runs cannot explain.
        """
        from bsfnum.campaign.analysis.answers import best

        return best(self._record, self._surrogate, as_count(n, "n"), where, made)

    def front(self) -> "DataFrame":
        """Give the runs that, by the model, meet the specifications and are beaten by no other."""
        from bsfnum.campaign.analysis.answers import front

        return front(self._record, self._surrogate)

    def effects(self) -> "DataFrame":
        """Give each factor's importance to each output, its mean effect, and its direction.

        The columns are `output`, `factor`, `importance` (shares of one, for each output), `effect`
        (in the output's units), and the settings `lowest_at` and `highest_at`.
        """
        from bsfnum.campaign.analysis import answers, caveats, effects

        record = self._record
        frame = effects.effects(record, self._surrogate)
        answers.warn(caveats.of_whole_model(record, self._surrogate))
        return frame

    def status(self, n: int | None = None) -> Status:
        """Say what `n` more runs, by default as many as in the last batch, are likely to gain."""
        return status(self._record, self._surrogate, None if n is None else as_count(n, "n"))

    @property
    def goals(self) -> dict[str, Goal]:
        """The goals now in force."""
        return dict(self._record.aims.goals)

    @property
    def model(self) -> BezierModel:
        """The fit as a Bézier model, for a design of mixtures. It carries their limits."""
        return self.posterior.model()

    @property
    def posterior(self) -> SmoothPosterior:
        """The fit's uncertainty. Like `model`, it takes fractions by position."""
        return smooth_posterior(self._record, self._surrogate)

    def _predicted(
        self, points: PointsLike, method: Callable[[Posterior, Sites], Sequence[Floats]]
    ) -> list[Tensor]:
        """Give the posteriors' (rows, outputs) values, with NaN for outputs with no fit yet."""
        record = self._record
        design = record.design
        device = points.parameters.device if isinstance(points, Points) else None
        sites = design.features(arguments.settings_of(record, points))
        fits = self._surrogate.fits(record)
        if not fits:
            raise RuntimeError(NO_MODEL)
        known = np.stack([method(fit.posterior, sites) for fit in fits.values()], axis=-1)
        values = np.full((*known.shape[:2], record.width), np.nan)
        values[..., [record.columns.index(name) for name in fits]] = known
        return list(torch.tensor(values, device=device))

    def predict(self, points: PointsLike) -> Tensor:
        """Give (rows, outputs) values at `points`. An output with fewer than two results is NaN."""
        return self._predicted(points, lambda posterior, at: [posterior.predict(at)])[0]

    def interval(
        self, points: PointsLike, level: float = 0.95, *, noise: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Give (low, high), each of shape (rows, outputs), around the predictions.

        Args:
            points: Where to predict.
            level: The chance that each interval holds its value.
            noise: True for a new measurement, and False for the response itself.
        """
        level = as_level(level)
        low, high = self._predicted(points, lambda p, at: p.interval(at, level, noise))
        return low, high

    def predictions(
        self,
        points: "PointsLike | PathLike",
        *,
        sheet: str | None = None,
        decimal: str | None = None,
    ) -> "DataFrame":
        """Give a DataFrame like `best`'s for any points, or for those in a file.

        Args:
            points: Where to predict, or the path of an xlsx, csv or tsv file of settings.
            sheet: The file's worksheet, if several hold a table.
            decimal: The file's decimal mark, if its numbers do not show it.
        """
        from bsfnum.campaign.analysis.answers import described

        record = self._record
        if not self._surrogate.fits(record):
            raise RuntimeError(NO_MODEL)
        if bench_sheet.is_path(points):
            points = bench_sheet.read_sheet(record, points, (), sheet, decimal, MAX_ROWS)
        return described(record, self._surrogate, arguments.settings_of(record, points))

    @property
    def design(self) -> Design:
        """The factors and limits now in force."""
        return self._record.design

    @property
    def runs(self) -> "DataFrame":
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
        """A `Round` for each `tell`.

        After the 32nd, a round that nothing was asked or predicted from is fitted only if it is the
        last or the results have grown by a quarter. Otherwise its errors are NaN.
        """
        record = self._record
        rounds = zip(record.rounds, self._surrogate.learning_curve(record), strict=True)
        return [Round(k, *counts, errors) for k, (counts, errors) in enumerate(rounds, start=1)]

    @property
    def path(self) -> Path | None:
        """The campaign's file, if it has one."""
        return None if self._state.journal is None else self._state.journal.path

    def to_frame(self, points: "PointsLike | None" = None) -> "DataFrame":
        """Give a DataFrame of IDs, settings and results, in your own units.

        Given `points`, such as a batch, it has blank result columns to fill in and `tell`. By
        default it holds the observations, then the pending points.
        """
        from bsfnum.campaign.frames import blank_sheet, results_frame

        return results_frame(self._record) if points is None else blank_sheet(self._record, points)

    def bench_sheet(self, batch: Batch, grams: float | None = None) -> "DataFrame":
        """Give the table that `ask(path=)` writes.

        Args:
            batch: Some of this campaign's runs, such as `pending`.
            grams: The weight of each run's mixture, to give the weights of its parts.
        """
        require_type(batch, Batch, "batch")
        record = self._record
        runs = [find_run(record, id) for id in batch.ids.tolist()]
        return bench_sheet.bench_sheet(
            record, self._surrogate, runs, bench_sheet.as_grams(record, grams)
        )[0]

    def report(self, path: PathLike) -> Path:
        """Explain the campaign in one HTML file, in place of any earlier report, at `path`."""
        from bsfnum.campaign.report import render

        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"a report's name must end in .html, which {path} does not")
        if (
            Path(path).is_file()
            and (start := Path(path).read_bytes()[:400])
            and b'"bsfnum"' not in start
        ):
            raise FileExistsError(f"{path} exists, and is no earlier report; choose another name")
        write_bytes(path, render(self._scene, Path(self.path or path).stem).encode())
        return Path(path)

    @property
    def _scene(self) -> "Scene":
        from bsfnum.campaign.report.plots.scene import Scene

        record, surrogate = self._record, self._surrogate
        return surrogate.kept(record, "scene", lambda: Scene(record, surrogate))

    def plot_learning_curve(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each output's error against the number of observations, on `ax` or new axes."""
        from bsfnum.campaign.report import plots

        return plots.learning_curve(self._scene, ax)

    def plot_progress(self, output: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw an output by run, with the best so far.

        Args:
            output: Its name. By default, the score or the first goal.
            ax: Where to draw. By default, on a new figure.
        """
        from bsfnum.campaign.report import plots

        return plots.progress(self._scene, output, ax)

    def plot_front(self, outputs: Sequence[str] | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the runs, the front and the recommendation in two objectives.

        Args:
            outputs: Their names. By default, the first two.
            ax: Where to draw. By default, on a new figure.
        """
        from bsfnum.campaign.report import plots

        return plots.front(self._scene, outputs, ax)

    def plot_effects(self, output: int | str = 0, ax: "Axes | None" = None) -> "Axes":
        """Draw each factor's importance to an output.

        Args:
            output: Its name or number.
            ax: Where to draw. By default, on a new figure.
        """
        from bsfnum.campaign.report import plots

        return plots.importances(self._scene, output, ax)

    def plot_trace(self, factor: str, output: int | str = 0, ax: "Axes | None" = None) -> "Axes":
        """Draw an output, with its 95% band, as one setting moves from the best recipe.

        Args:
            factor: The setting's name.
            output: Its name or number.
            ax: Where to draw. By default, on a new figure.
        """
        from bsfnum.campaign.report import plots

        return plots.trace(self._scene, factor, output, ax)

    def plot_ternary(
        self,
        output: int | str = 0,
        quantity: str = "prediction",
        ax: "Axes | None" = None,
        *,
        parts: Sequence[str] | None = None,
    ) -> "Axes":
        """Draw an output over three parts, through the best recipe.

        Args:
            output: Its name or number.
            quantity: "prediction" or "std".
            ax: Where to draw. By default, on a new figure.
            parts: Three parts of one mixture. By default, the largest that can vary.
        """
        from bsfnum.campaign.report import plots

        return plots.ternary(self._scene, output, quantity, parts, ax)

    def plot_contour(
        self,
        x: str,
        y: str,
        output: int | str = 0,
        quantity: str = "prediction",
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw an output over two ranges, through the best recipe.

        Args:
            x: The name of the range that goes across.
            y: That of the range that goes up.
            output: Its name or number.
            quantity: "prediction" or "std".
            ax: Where to draw. By default, on a new figure.
        """
        from bsfnum.campaign.report import plots

        return plots.contour(self._scene, x, y, output, quantity, ax)

    def plot_left_out(self, output: int | str = 0, ax: "Axes | None" = None) -> "Axes":
        """Draw each result against its prediction from the other runs, and name the surprises.

        Args:
            output: Its name or number.
            ax: Where to draw. By default, on a new figure.
        """
        from bsfnum.campaign.report import plots

        return plots.left_out(self._scene, output, ax)

    def _repr_html_(self) -> str:
        return as_html(repr(self).strip("<>"), self.runs)

    def __repr__(self) -> str:
        record = self._record
        return (
            f"<Campaign on {', '.join(record.design.names)}: {record.observed} observed, "
            f"{len(record.having('pending'))} pending, {record.failed} failed>"
        )
