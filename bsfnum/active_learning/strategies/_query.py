"""What a strategy may ask about a pool. Rows are always numbered as in the whole pool."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from bsfnum._support.predictions import softmax
from bsfnum._support.tensors import first_row
from bsfnum.active_learning.committee import checked_predictions, not_finite, warn_if_alone
from bsfnum.core.anatomy import classes_last
from bsfnum.core.batch import InputsLike
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.features import LastLayer, position_mean
from bsfnum.core.loading import Pool

Embed = Callable[[InputsLike], Tensor]


class Picks(NamedTuple):
    """What a strategy returns. `Query.top` makes one from scores.

    Attributes:
        rows: Up to n distinct entries of `query.rows`, best first, as int64 on the CPU. These are
            the pool's row numbers: turn places among the candidates into `query.rows[places]`.
            The caller makes up any shortfall from the other candidates.
        scores: Gives a float64 score, or NaN, for each of `query.rows`, on the CPU. It is called
            only for `return_scores=True`. With no scores, pass `query.unscored`.
    """

    rows: Tensor
    scores: Callable[[], Tensor]


@dataclass
class Query:
    """One request for rows, which a strategy answers with `select(query, n) -> Picks`.

    There are at least n candidates, and gradients are off. The pool may not fit in memory, so read
    it through these methods:

    - To rank rows one by one: `top`, on `scores` or `probability_scores`.
    - To compare rows: `features` and `taken_features`.
    - For anything else: `over`, with a function of one batch's `outputs` or `probabilities`.

    A strategy that needs the members to disagree calls `warn_if_alone`, and one that relates
    several rows' predictions calls `require_joint`. Least confidence, in full:

        def select(query: Query, n: int) -> Picks:
            return query.top(query.probability_scores(lambda p: -p.mean(0).amax(-1)), n)

    Attributes:
        ensemble: The members that predict.
        pool: Reads the ensemble's inputs by row number.
        rows: The candidates' int64 row numbers, ascending, on the CPU.
        taken: The other rows: labelled, pending or skipped.
        task: "classification", "regression", or None if the caller did not say.
        step: The most rows to read at once.
        generator: The seeded CPU generator for every random draw.
        trained: False if the ensemble has learnt nothing yet. Only a strategy that is listed with
            `trained=False` sees that.
        source: The user's own pool, if `pool` holds a frozen backbone's features of it.
        ignored: Taken rows from which picks need keep no distance.
    """

    ensemble: Ensemble
    pool: Pool
    rows: Tensor
    taken: Tensor
    task: str | None
    step: int
    generator: torch.Generator
    trained: bool = True
    source: Pool | None = None
    ignored: Tensor | None = None

    def over(self, rows: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """Join the (batch, ...) results of `function` for batches of `rows`, on the CPU."""
        first = function(rows[: self.step])
        joined = torch.empty(len(rows), *first.shape[1:], dtype=first.dtype, device="cpu")
        joined[: self.step] = first
        for start in range(self.step, len(rows), self.step):
            joined[start : start + self.step] = function(rows[start : start + self.step])
        return joined

    def outputs(self, rows: Tensor) -> Tensor:
        """Give one batch's raw (members, rows, ...) outputs."""
        return checked_predictions(self.ensemble, self.pool.read(rows), rows)

    def _logits(self, rows: Tensor) -> tuple[Tensor, InputsLike]:
        x = self.pool.read(rows)
        logits = checked_predictions(self.ensemble, x, rows, logits=True)
        return classes_last(logits, self.ensemble.class_axis(x)), x

    def probabilities(self, rows: Tensor, strategy: str) -> Tensor:
        """Give a batch's float64 (members, rows, classes) probabilities. Errors name `strategy`."""
        logits = self._logits(rows)[0]
        if logits.ndim > 3:
            raise ValueError(f"{strategy!r} needs one label a row; for pixels or tokens use 'auto'")
        return softmax(logits.cpu().double())

    def scores(self, score: Callable[[Tensor], Tensor]) -> Tensor:
        """Give each candidate a float64 score, averaged over its pixels or tokens.

        `score` maps (members, rows, ..., classes) logits to (rows, ...).
        """

        def of(rows: Tensor) -> Tensor:
            logits, x = self._logits(rows)
            return position_mean(score(logits)[..., None], x)[:, 0]

        return self.over(self.rows, of).double()

    def probability_scores(self, score: Callable[[Tensor], Tensor]) -> Tensor:
        """As `scores`, but `score` is given float64 probabilities."""
        return self.scores(lambda logits: score(softmax(logits.cpu().double())))

    def top(self, scores: Tensor, n: int) -> Picks:
        """Pick the n candidates with the highest `scores`. Ties go to the earliest row."""
        return Picks(self.rows[scores.argsort(descending=True, stable=True)[:n]], lambda: scores)

    @functools.cached_property
    def last_layer(self) -> LastLayer:
        return LastLayer(self.ensemble, self.pool.read(self.rows[:2]))

    def features(self, rows: Tensor, embed: Embed | None = None) -> Tensor:
        """Give (rows, features): `embed` of the inputs, or what the network's last layer reads."""

        def of(part: Tensor) -> Tensor:
            values = (embed or self.last_layer)(self.pool.read(part))
            if not values.sum().isfinite() and (bad := ~values.isfinite()).any():
                raise not_finite(int(part[first_row(bad)]), "that row's inputs")
            return values

        return self.over(rows, of)

    def taken_features(self, like: Tensor, embed: Embed | None = None) -> Tensor:
        """Give the features of the taken rows, but for those that were excluded for having none.

        `like` is the candidates' features, whose width and dtype an empty result takes.
        """
        rows = (
            self.taken
            if self.ignored is None
            else self.taken[~torch.isin(self.taken, self.ignored)]
        )
        if not len(rows):
            return like[:0]
        values = self.over(rows, lambda r: (embed or self.last_layer)(self.pool.read(r)))
        return values[values.isfinite().all(dim=1)]

    def unscored(self) -> Tensor:
        """Give NaN for each candidate."""
        return torch.full_like(self.rows, torch.nan, dtype=torch.float64)

    def warn_if_alone(self) -> None:
        """Warn that one member cannot disagree. Call this from `select` itself."""
        warn_if_alone(self.ensemble.num_members, stacklevel=6)

    def require_joint(self, strategy: str) -> None:
        """Refuse an ensemble whose rows cannot share their dropout masks.

        Call this after a prediction, which is what shows how the masks are drawn.
        """
        if not self.ensemble.shared_masks:
            raise ValueError(
                f"{strategy!r} needs joint predictions, but this ensemble's rows cannot share "
                "their dropout masks; use 'auto' or 'power_bald'"
            )
