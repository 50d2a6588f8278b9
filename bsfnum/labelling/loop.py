"""The labelling loop."""

import contextlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from bsfnum._inputs import as_count, as_integers, as_level, local_generator, next_seed, require_type
from bsfnum._storage import PathLike
from bsfnum.active_learning.pools import committee_of, task_of
from bsfnum.active_learning.strategies import STRATEGIES, strategy_named
from bsfnum.active_learning.strategies._query import Query
from bsfnum.core.base import BaseBayesianEnsemble
from bsfnum.core.batch import InputsLike
from bsfnum.core.columns import column_names, in_order
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.loading import Pool
from bsfnum.core.running import own_randomness
from bsfnum.labelling import estimate, rounds, targets
from bsfnum.labelling.checks import Checks
from bsfnum.labelling.estimate import Estimate, TooFewLabels
from bsfnum.labelling.learner import Learner
from bsfnum.labelling.record import Record, fingerprint
from bsfnum.methods._classes import as_classes, numbered

if TYPE_CHECKING:
    import pandas as pd

_FEWEST_LABELS, _FEWEST_CHECKS = 5, 2  # for an estimate


class Rows(Tensor):
    """Row numbers. NumPy would read a plain tensor of one row as a scalar, and drop an axis."""

    __torch_function__: Any = torch._C._disabled_torch_function_impl

    def __index__(self) -> int:
        raise TypeError("these are several rows; take one of them, or call tolist()")


class Labelling:
    """Chooses rows of a pool to have labelled, and fits a posterior method to the labels.

    Args:
        method: Any posterior method. It is refitted, in place, when it is needed after new labels.
        pool: Anything that `query_pool` takes. Rows are known by their positions in it.
        path: A new file, to which every change is saved before the call returns.
        strategy: One of `query_pool`'s. Until two labels differ, those that need a trained model
            choose as "auto" does.
        check_share: The share of asked rows that are drawn at random, for `estimate`.
        classes: The label of each output. By default labels are the outputs' numbers, or text.
        fit_options: Keywords for `method.fit`, such as `epochs`.
        task: For a method of your own that has no `task` attribute.
    """

    def __init__(
        self,
        method: BaseBayesianEnsemble,
        pool: Any,
        path: PathLike | None = None,
        *,
        strategy: str = "auto",
        seed: int | None = None,
        check_share: float = 0.1,
        classes: Sequence[Any] | None = None,
        fit_options: Mapping[str, Any] | None = None,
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

    def _begin(self, record: Record, method: BaseBayesianEnsemble, pool: Any) -> None:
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
        self._index: Any = pool.index if hasattr(pool, "iloc") else None
        self.strategy = header["strategy"]
        strategy_named(self.strategy, self._task)
        with own_randomness(self._seed):
            first = source.read(torch.zeros(1, dtype=torch.int64, device="cpu"))
        self._targets = targets.Targets.of(method.model, first, self._task, header["classes"])
        self._learner = Learner(method, source, header["fit_options"], self._seed)
        self._checks = Checks(source, record)
        self._fit: tuple[dict[int, Any], Any] = {}, None

    @classmethod
    def load(
        cls,
        path: PathLike,
        method: BaseBayesianEnsemble,
        pool: Any,
        *,
        fit_options: Mapping[str, Any] | None = None,
    ) -> "Labelling":
        """Continue from a file, with the same pool and any method for the same task.

        The method is fitted again. `fit_options` stand in for the stored ones.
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
    def stored_labels(path: PathLike) -> dict[int, Any]:
        """Read a file's label for each row, without its pool or a method."""
        return Record.open(path).labels

    def __repr__(self) -> str:
        record = self._record
        return (
            f"<Labelling of {len(self._learner.source)} rows: {len(record.labels)} labelled, "
            f"{len(record.pending)} pending, {len(record.skipped)} skipped>"
        )

    @property
    def labels(self) -> dict[int, Any]:
        """Each labelled row's label, in the order in which they were first told."""
        return dict(self._record.labels)

    @property
    def pending(self) -> Tensor:
        """The rows that were asked for, and are neither told nor skipped."""
        return _tensor([*self._record.pending])

    @property
    def skipped(self) -> Tensor:
        return _tensor([*self._record.skipped])

    @property
    def classes_(self) -> list[Any] | None:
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
            fitted = self._learner.fitted(_tensor([*labels]), self._targets.tensor(labels))
            self._learner.adopt(fitted, self.classes_)
            self._fit = dict(labels), fitted
        return self._fit[1]

    def ask(self, n: int = 1, *, check: bool = False) -> Tensor:
        """Choose n int64 rows, which become pending. There are fewer if the pool runs out.

        With `check`, all are drawn at random, which narrows the interval of `estimate`.
        """
        record, n = self._record, as_count(n, "n")
        due = int(record.header["check_share"] * (record.asked + n) + 1e-9) - len(record.checks)
        due = n if check else min(n, max(0, due))
        with own_randomness(self._seed):
            coming = self._checks.next(due + self._checks.reserve)
            picks = self._pick(n - due, coming[:due], coming[due:]) if due < n else []
            checks = self._checks.next(n - len(picks), picks)
        record.commit("ask", picks + checks, checks=len(checks))
        return _tensor(picks + checks).as_subclass(Rows)

    def _pick(self, n: int, checks: list[int], reserved: list[int]) -> list[int]:
        record, strategy = self._record, strategy_named(self.strategy, self._task)
        taken = _tensor(sorted(record.taken + checks))
        free = torch.ones(len(self._learner.source), dtype=torch.bool, device="cpu")
        rows = free.index_fill_(0, torch.cat([taken, _tensor(reserved)]), False).nonzero()[:, 0]
        if not len(rows):
            return []
        blank, pool = self._learner.view
        first, seed = next(iter(record.labels.values()), None), self._seed + len(taken)
        trained = any(each != first for each in record.labels.values())
        select = (strategy if trained or not strategy.trained else STRATEGIES["auto"]).select
        committee = committee_of(self._fitted(), seed) if trained else Ensemble([blank.model])
        with own_randomness(seed), torch.no_grad():
            arguments = rows, taken, self._task, pool.step, local_generator(seed), trained
            # Picks that kept away from a check would leave a hole when it is left out to be judged.
            ignored = _tensor([*record.checks, *checks])
            query = Query(committee, pool, *arguments, self._learner.source, ignored)
            return select(query, min(n, len(rows))).rows.tolist()

    def _rows(self, rows: Any) -> list[int]:
        numbers, size = as_integers(rows, "rows").reshape(-1).tolist(), len(self._learner.source)
        named = self._index is not None and hasattr(rows, "get_indexer")  # a pandas Index
        if named and self._index.get_indexer_for(rows).tolist() != numbers:
            raise ValueError(
                "rows must be positions, not an index; pass pool.index.get_indexer(rows)"
            )
        if outside := [row for row in numbers if not 0 <= row < size]:
            raise ValueError(
                f"row {outside[0]} is outside the pool, whose rows are 0 to {size - 1}"
            )
        return numbers

    def tell(self, rows: Any, labels: Any) -> None:
        """Record labels for any rows, asked or not. Telling a row again corrects its label."""
        numbers, new = self._rows(rows), dict[int, Any]()
        labels, columns = self._by_name(labels)
        for row, label in zip(numbers, targets.listed(labels, len(numbers)), strict=True):
            if new.setdefault(row, label) is not label and new[row] != label:
                raise ValueError(f"row {row} is given two labels, {new[row]!r} and {label!r}")
        self._tell(new, columns)

    def _tell(self, new: dict[int, Any], columns: dict[str, Any]) -> None:
        checked = self._targets.checked(new, self._record.labels)
        self._record.commit("tell", [*new], labels=checked, **columns)

    def _by_name(self, labels: Any) -> tuple[Any, dict[str, Any]]:
        """Order a DataFrame of several outputs as the first one was."""
        labels = in_order(labels, self._record.columns, "labels")
        several = [names for names in column_names(labels) if len(names) > 1]
        return labels, {"columns": several} if several else {}

    def skip(self, rows: Any) -> None:
        """Set aside rows that cannot be labelled, and withdraw any label. `tell` takes one back."""
        self._record.commit("skip", self._rows(rows))

    def predict(self, x: InputsLike, **options: Any) -> tuple[Tensor, Tensor]:
        """Give what the method's `predict` does, after fitting it to the labels so far."""
        if not (self._record.labels or self._learner.method.is_fitted):
            raise RuntimeError("there are no labels yet; call ask and tell first")
        return self.method.predict(x, **options)

    def estimate(self, level: float = 0.9) -> Estimate:
        """Estimate the accuracy or RMSE on new rows like the pool's. It costs five more fits.

        Rows that a strategy picks are harder than most, so only the random check rows are judged,
        each by a model that learnt from the other labels.
        """
        return self._judge(len(self._record.labels), level)

    def _judge(self, count: int, level: float, x: InputsLike = None, y: Any = None) -> Estimate:
        """Judge a fit to the first labels, on test rows or else on the checks."""
        labels, level, learner = self._record.labels, as_level(level), self._learner
        if count < _FEWEST_LABELS:
            raise TooFewLabels(f"an estimate needs {_FEWEST_LABELS} labels, and there are {count}")
        values = self._targets.tensor(labels)
        first = _tensor([*labels][:count]), values[:count]
        with own_randomness(self._seed):
            known = self._checks.known() if x is None else []
        if x is not None:
            y = y if self.classes_ is None else numbered(y, self.classes_, "y")
            found = estimate.losses(learner.whole(learner.fitted(*first)), self._targets, x, y)
        elif len(known) >= _FEWEST_CHECKS:
            places = {row: place for place, row in enumerate(labels)}
            truth = values[[places[row] for row in known]]
            groups = _tensor(self._checks.holders()[:count])
            found = estimate.cross_validated(
                learner, self._targets, *first, groups, _tensor(known), truth
            )
        else:
            raise TooFewLabels(
                "too few labelled rows are known to be a random sample, and the others would give "
                "a biased estimate; label some from ask(20, check=True)"
            )
        return estimate.summary(found, self._targets.regression, level, count)

    def learning_curve(
        self, x: InputsLike = None, y: Any = None, *, points: int = 5, level: float = 0.9
    ) -> "pd.DataFrame":
        """Give the accuracy or RMSE, and its interval, after each of several counts of labels.

        Each comes from new fits to the first labels. They are judged on the test rows `x` and `y`
        if those are given, and otherwise on all the check rows, as in `estimate`.
        """
        import pandas as pd

        if (x is None) != (y is None):
            raise TypeError("give the test rows and their labels together, as x and y")
        total, points = len(self._record.labels), as_count(points, "points")
        counts = {round(total * k / points) for k in range(1, points)}
        wanted = sorted({total, *(count for count in counts if count >= _FEWEST_LABELS)})
        found = [self._judge(count, level, x, y) for count in wanted]
        table = [(each.labels, each.value, each.low, each.high) for each in found]
        return pd.DataFrame(table, columns=["labels", found[0].metric, "low", "high"])

    def run(
        self,
        oracle: Callable[[Tensor], Any],
        budget: int,
        batch_size: int | None = None,
        *,
        target: Any = None,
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

        Returns:
            Why it stopped: "budget", "target" or "exhausted".
        """
        if not callable(oracle):
            raise TypeError("oracle must be a function that gives the labels of some rows")
        budget = as_count(budget, "budget")
        size = None if batch_size is None else as_count(batch_size, "batch_size")
        if target is not None and self._task == "classification" and not 0 < target < 1:
            raise ValueError(f"target must be an accuracy between 0 and 1, not {target!r}")

        def label(rows: Tensor) -> None:
            self._enter(rows.tolist(), oracle(rows.as_subclass(Rows)))

        reason = rounds.run(self, label, budget, size, target, progress)
        if self._record.labels:
            self._fitted()
        return reason

    def _enter(self, rows: list[int], answer: Any) -> None:
        """Keep every usable label of an oracle's answer, since each was paid for."""
        answer, columns = self._by_name(answer)
        labels = dict(zip(rows, targets.listed(answer, len(rows)), strict=True))
        self.skip([row for row, label in labels.items() if targets.is_missing(label)])
        labels = {row: label for row, label in labels.items() if row in self._record.pending}
        try:
            self._tell(labels, columns)
        except ValueError:
            for row, label in labels.items():
                with contextlib.suppress(ValueError):
                    self._tell({row: label}, columns)
            raise


def _tensor(rows: list[int]) -> Tensor:
    return torch.tensor(rows, dtype=torch.int64, device="cpu")
