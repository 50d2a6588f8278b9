"""The labelling loop."""

import contextlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor

from bsfnum._files.storage import PathLike
from bsfnum._support.checks import as_count, require_type
from bsfnum._support.tensors import next_seed
from bsfnum.active_learning.pools import task_of
from bsfnum.active_learning.strategies import strategy_named
from bsfnum.core.base import BaseBayesianEnsemble
from bsfnum.core.batch import InputsLike, TargetsLike
from bsfnum.core.columns import column_names, in_order
from bsfnum.core.loading import Pool, PoolLike
from bsfnum.core.running import own_randomness
from bsfnum.labelling import rounds, targets
from bsfnum.labelling.checks import Checks
from bsfnum.labelling.estimate import FEWEST_LABELS, Estimate, judge
from bsfnum.labelling.learner import Learner
from bsfnum.labelling.picking import pick
from bsfnum.labelling.record import Record, fingerprint
from bsfnum.labelling.rows import Rows, positions, row_tensor
from bsfnum.labelling.targets import Label
from bsfnum.methods._classes import Class, as_classes
from bsfnum.typing import ArrayLike

if TYPE_CHECKING:
    import pandas as pd


class Labelling:
    """Chooses rows of a pool to have labelled, and fits a posterior method to the labels.

    Args:
        method: Any posterior method. It is refitted, in place, when it is needed after new labels.
        pool: PoolLikething that `query_pool` takes. Rows are known by their positions in it.
        path: A new file, to which every change is saved before the call returns.
        strategy: One of `query_pool`'s. Until two labels differ, those that need a trained model
            choose as "auto" does.
        seed: Fixes the check rows and the strategy's draws. The method has a seed of its own.
        check_share: The share of asked rows that are drawn at random, for `estimate`.
        classes: The label of each output. By default labels are the outputs' numbers, or text.
        fit_options: Keywords for `method.fit`, such as `epochs`.
        task: For a method of your own that has no `task` attribute.

    Examples:
        >>> import torch
        >>> from bsfnum.labelling import Labelling
        >>> from bsfnum.methods import LaplaceApproximation
        >>> pool, method = torch.rand(50, 2), LaplaceApproximation(torch.nn.Linear(2, 1))
        >>> labelling = Labelling(method, pool, seed=0, fit_options={"epochs": 5})
        >>> rows = labelling.ask(8)
        >>> labelling.tell(rows, pool[rows].sum(dim=1))
        >>> labelling, labelling.predict(pool)[0].shape
        (<Labelling of 50 rows: 8 labelled, 0 pending, 0 skipped>, torch.Size([50, 1]))
    """

    def __init__(
        self,
        method: BaseBayesianEnsemble,
        pool: PoolLike,
        path: PathLike | None = None,
        *,
        strategy: str = "auto",
        seed: int | None = None,
        check_share: float = 0.1,
        classes: Sequence[Class] | None = None,
        fit_options: Mapping[str, object] | None = None,
        task: str | None = None,
    ) -> None:
        if (task := task_of(method, task)) is None:
            require_type(method, BaseBayesianEnsemble, "method")
            raise ValueError("method has no task; pass task='classification' or task='regression'")
        if not 0 <= check_share <= 1:
            raise ValueError(f"check_share must be from 0 to 1, not {check_share!r}")
        header = {
            "check_share": 1 if strategy == "random" else float(check_share),
            "task": task,
            "strategy": strategy,
            "seed": next_seed(seed),
            "classes": None if classes is None else as_classes(classes),
            "fit_options": dict(fit_options or {}),
        }
        self._begin(Record(header), method, pool)
        if path is not None:
            try:
                json.dumps(header)
            except TypeError as error:
                raise TypeError("to be saved, fit_options must be numbers or text") from error
            self._record.create(path, self._learner.source)

    def _begin(self, record: Record, method: BaseBayesianEnsemble, pool: PoolLike) -> None:
        require_type(method, BaseBayesianEnsemble, "method")
        header, source = record.header, Pool(pool, method.model)
        if not len(source):
            raise ValueError("pool has no rows")
        self._record, self._task, self._seed = record, header["task"], header["seed"]
        task_of(method, self._task)
        try:
            inspect.signature(method.fit).bind_partial(**header["fit_options"])
        except TypeError as error:
            raise TypeError(f"with these fit_options, the method's fit {error}") from None
        self._index = getattr(pool, "index", None) if hasattr(pool, "iloc") else None
        self.strategy = header["strategy"]
        strategy_named(self.strategy, self._task)
        with own_randomness(self._seed):
            first = source.read(torch.zeros(1, dtype=torch.int64, device="cpu"))
        self._targets = targets.Targets.of(method.model, first, self._task, header["classes"])
        self._learner = Learner(method, source, header["fit_options"], self._seed)
        self._checks = Checks(source, record)
        self._fit: tuple[dict[int, Label], Any] = {}, None

    @classmethod
    def load(
        cls,
        path: PathLike,
        method: BaseBayesianEnsemble,
        pool: PoolLike,
        *,
        fit_options: Mapping[str, object] | None = None,
    ) -> "Labelling":
        """Continue from the file at `path`, with the same `pool` and any `method` for its task.

        The method is fitted again. `fit_options` stand in for the stored ones.

        Raises:
            RuntimeError: The file is damaged, or was made for another pool.
        """
        labelling, record = cls.__new__(cls), Record.open(path)
        if fit_options is not None:
            record.header["fit_options"] = dict(fit_options)
        require_type(method, BaseBayesianEnsemble, "method")
        stored, found = record.header["pool"], fingerprint(Pool(pool, method.model))
        if found != stored:
            same = stored["rows"] == found["rows"]
            how = (
                "values or order differ" if same else f"{found['rows']} rows were {stored['rows']}"
            )
            raise RuntimeError(
                f"{path} was made for another pool: this one's {how}. Pass the original, or take "
                "the labels to a new Labelling with Labelling.stored_labels(path)"
            )
        labelling._begin(record, method, pool)
        labelling._targets.checked(record.labels, {})
        return labelling

    @staticmethod
    def stored_labels(path: PathLike) -> dict[int, Label]:
        """Read each row's label from the file at `path`, without its pool or a method."""
        return Record.open(path).labels

    def __repr__(self) -> str:
        record = self._record
        return (
            f"<Labelling of {len(self._learner.source)} rows: {len(record.labels)} labelled, "
            f"{len(record.pending)} pending, {len(record.skipped)} skipped>"
        )

    @property
    def labels(self) -> dict[int, Label]:
        """Each labelled row's label, in the order in which they were first told."""
        return dict(self._record.labels)

    @property
    def pending(self) -> Tensor:
        """The rows that were asked for, and are neither told nor skipped."""
        return row_tensor([*self._record.pending])

    @property
    def skipped(self) -> Tensor:
        """The rows that were set aside."""
        return row_tensor([*self._record.skipped])

    @property
    def classes_(self) -> list[Class] | None:
        """The label of each column of probabilities, unless labels are the columns' numbers."""
        return self._targets.names(self._record.labels)

    @property
    def method(self) -> BaseBayesianEnsemble:
        """The method, fitted to the labels so far."""
        if self._record.labels:
            self._learner.adopt(self._fitted(), self.classes_)
        method: BaseBayesianEnsemble = self._learner.method
        return method

    def _fitted(self) -> Any:
        labels = self._record.labels
        if self._fit[0] != labels:
            fitted = self._learner.fitted(row_tensor([*labels]), self._targets.tensor(labels))
            self._learner.adopt(fitted, self.classes_)
            self._fit = dict(labels), fitted
        return self._fit[1]

    def ask(self, n: int = 1, *, check: bool = False) -> Tensor:
        """Choose `n` int64 rows, which become pending. There are fewer if the pool runs out.

        With `check`, all are drawn at random, which narrows the interval of `estimate`.
        """
        record, n = self._record, as_count(n, "n")
        due = int(record.header["check_share"] * (record.asked + n) + 1e-9) - len(record.checks)
        due = n if check else min(n, max(0, due))
        with own_randomness(self._seed):
            coming = self._checks.next(due + self._checks.reserve)
            state = self.strategy, record, self._learner, self._fitted
            picks = pick(*state, n - due, coming[:due], coming[due:]) if due < n else []
            checks = self._checks.next(n - len(picks), picks)
        record.commit("ask", picks + checks, checks=len(checks))
        return row_tensor(picks + checks).as_subclass(Rows)

    def _rows(self, rows: ArrayLike) -> list[int]:
        return positions(rows, len(self._learner.source), self._index)

    def tell(self, rows: ArrayLike, labels: TargetsLike) -> None:
        """Record labels for any rows, asked or not. Telling a row again corrects its label.

        Args:
            rows: Positions in the pool.
            labels: One for each row: a class's number or name, or a regression's values.
        """
        numbers, new = self._rows(rows), dict[int, Label]()
        labels, columns = self._by_name(labels)
        for row, label in zip(numbers, targets.listed(labels, len(numbers)), strict=True):
            if new.setdefault(row, label) is not label and new[row] != label:
                raise ValueError(f"row {row} is given two labels, {new[row]!r} and {label!r}")
        self._tell(new, columns)

    def _tell(self, new: dict[int, Label], columns: dict[str, Any]) -> None:
        checked = self._targets.checked(new, self._record.labels)
        self._record.commit("tell", [*new], labels=checked, **columns)

    def _by_name(self, labels: TargetsLike) -> tuple[TargetsLike, dict[str, Any]]:
        """Order a DataFrame of several outputs as the first one was."""
        labels = in_order(labels, self._record.columns, "labels")
        several = [names for names in column_names(labels) if len(names) > 1]
        return labels, {"columns": several} if several else {}

    def skip(self, rows: ArrayLike) -> None:
        """Set aside `rows` that cannot be labelled, and drop any label. `tell` takes one back."""
        self._record.commit("skip", self._rows(rows))

    def predict(self, x: InputsLike, **options: Any) -> tuple[Tensor, Tensor]:
        """Fit the method to the labels so far, and give its `predict` of `x`, with any `options`.

        For a built-in method, that is the mean and variance of the values or probabilities.
        """
        if not (self._record.labels or self._learner.method.is_fitted):
            raise RuntimeError("there are no labels yet; call ask and tell first")
        return self.method.predict(x, **options)  # type: ignore[arg-type]

    def estimate(self, level: float = 0.9) -> Estimate:
        """Estimate the accuracy or RMSE on new rows like the pool's. It costs five more fits.

        Rows that a strategy picks are harder than most, so only the random check rows are judged,
        each by a model that learnt from the other labels. `level` is the interval's coverage.
        """
        return judge(self._learner, self._targets, self._checks, len(self._record.labels), level)

    def learning_curve(
        self,
        x: InputsLike | None = None,
        y: TargetsLike | None = None,
        *,
        points: int = 5,
        level: float = 0.9,
    ) -> "pd.DataFrame":
        """Give the accuracy or RMSE, and its interval, after each of several counts of labels.

        Each comes from new fits to the first labels. They are judged on the test rows `x` and `y`
        if those are given, and otherwise on all the check rows, as in `estimate`.

        Args:
            x: Test inputs.
            y: Their labels.
            points: The most counts to judge, evenly spaced and ending at all the labels.
            level: The intervals' coverage.

        Returns:
            One row a count, with columns `labels`, `accuracy` or `rmse`, `low` and `high`.
        """
        import pandas as pd

        if (x is None) != (y is None):
            raise TypeError("give the test rows and their labels together, as x and y")
        total, points = len(self._record.labels), as_count(points, "points")
        counts = {round(total * k / points) for k in range(1, points)}
        wanted = sorted({total, *(count for count in counts if count >= FEWEST_LABELS)})
        state = self._learner, self._targets, self._checks
        found = [judge(*state, count, level, x, y) for count in wanted]
        table = [(each.labels, each.value, each.low, each.high) for each in found]
        return pd.DataFrame(table, columns=["labels", found[0].metric, "low", "high"])

    def run(
        self,
        oracle: Callable[[Tensor], TargetsLike],
        budget: int,
        batch_size: int | None = None,
        *,
        target: ArrayLike | None = None,
        progress: bool = True,
    ) -> str:
        """Ask, label and tell, starting with any pending rows, and then fit the method.

        Args:
            oracle: Gives a label for each of some rows. None or NaN skips a row. If it raises, its
                rows stay pending.
            budget: The most rows to have labelled or skipped, earlier ones included.
            batch_size: By default 10, or a tenth of the labels so far if that is more.
            target: Stop once the whole interval of `estimate` is at this accuracy or above, or at
                this RMSE or below. That is tested each time the labels have grown by a fifth. While
                the value has reached it but the interval has not, half the rows are check rows.
            progress: Whether to show a bar on a terminal.

        Returns:
            Why it stopped: "budget", "target" or "exhausted".
        """
        if not callable(oracle):
            raise TypeError("oracle must be a function that gives the labels of some rows")
        budget = as_count(budget, "budget")
        size = None if batch_size is None else as_count(batch_size, "batch_size")
        if (
            target is not None
            and self._task == "classification"
            and not 0 < cast(float, target) < 1
        ):
            raise ValueError(f"target must be an accuracy between 0 and 1, not {target!r}")

        def label(rows: Tensor) -> None:
            self._enter(rows.tolist(), oracle(rows.as_subclass(Rows)))

        reason = rounds.run(self, label, budget, size, target, progress)
        if self._record.labels:
            self._fitted()
        return reason

    def _enter(self, rows: list[int], told: TargetsLike) -> None:
        """Keep every usable label that an oracle gave, since each was paid for."""
        told, columns = self._by_name(told)
        labels = dict(zip(rows, targets.listed(told, len(rows)), strict=True))
        self.skip([row for row, label in labels.items() if targets.is_missing(label)])
        labels = {row: label for row, label in labels.items() if row in self._record.pending}
        try:
            self._tell(labels, columns)
        except ValueError:
            for row, label in labels.items():
                with contextlib.suppress(ValueError):
                    self._tell({row: label}, columns)
            raise
