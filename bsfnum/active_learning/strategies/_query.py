"""What a strategy may ask about a pool. Rows are always numbered as in the whole pool."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bsfnum._inputs import first_row
from bsfnum._predictions import softmax
from bsfnum.active_learning.committee import checked_predictions, not_finite, warn_if_alone
from bsfnum.core.anatomy import classes_last
from bsfnum.core.ensemble import Ensemble
from bsfnum.core.features import LastLayer, position_mean
from bsfnum.core.loading import Pool


class Picks(NamedTuple):
    """Up to n rows, best first; and on demand a score, or NaN, for each of the query's rows."""

    rows: Tensor
    scores: Callable[[], Tensor]


@dataclass
class Query:
    """One request for rows.

    Attributes:
        rows: The candidates, in order.
        taken: The other rows: labelled, pending or skipped.
        trained: False if the ensemble has learnt nothing yet.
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
        """Join a function's results for batches of rows, on the CPU."""
        first = function(rows[: self.step])
        joined = torch.empty(len(rows), *first.shape[1:], dtype=first.dtype, device="cpu")
        joined[: self.step] = first
        for start in range(self.step, len(rows), self.step):
            joined[start : start + self.step] = function(rows[start : start + self.step])
        return joined

    def outputs(self, rows: Tensor) -> Tensor:
        """Give one batch's raw (members, rows, ...) outputs."""
        return checked_predictions(self.ensemble, self.pool.read(rows), rows)

    def _logits(self, rows: Tensor) -> tuple[Tensor, Any]:
        x = self.pool.read(rows)
        logits = checked_predictions(self.ensemble, x, rows, logits=True)
        return classes_last(logits, self.ensemble.class_axis(x)), x

    def probabilities(self, rows: Tensor, strategy: str) -> Tensor:
        """Give one batch's float64 (members, rows, classes) probabilities."""
        logits = self._logits(rows)[0]
        if logits.ndim > 3:
            raise ValueError(f"{strategy!r} needs one label a row; for pixels or tokens use 'auto'")
        return softmax(logits.cpu().double())

    def scores(self, score: Callable[[Tensor], Tensor]) -> Tensor:
        """Score each candidate's (members, ..., classes) logits, averaged over pixels or tokens."""

        def of(rows: Tensor) -> Tensor:
            logits, x = self._logits(rows)
            return position_mean(score(logits)[..., None], x)[:, 0]

        return self.over(self.rows, of).double()

    def probability_scores(self, score: Callable[[Tensor], Tensor]) -> Tensor:
        return self.scores(lambda logits: score(softmax(logits.cpu().double())))

    def top(self, scores: Tensor, n: int) -> Picks:
        return Picks(self.rows[scores.argsort(descending=True, stable=True)[:n]], lambda: scores)

    @functools.cached_property
    def last_layer(self) -> LastLayer:
        return LastLayer(self.ensemble, self.pool.read(self.rows[:2]))

    def features(self, rows: Tensor, embed: Callable[[Any], Tensor] | None = None) -> Tensor:
        """Give candidates' (rows, features): by default the inputs of the network's last layer."""

        def of(part: Tensor) -> Tensor:
            values = (embed or self.last_layer)(self.pool.read(part))
            if not values.sum().isfinite() and (bad := ~values.isfinite()).any():
                raise not_finite(int(part[first_row(bad)]), "that row's inputs")
            return values

        return self.over(rows, of)

    def taken_features(self, like: Tensor, embed: Callable[[Any], Tensor] | None = None) -> Tensor:
        """Give the features of the taken rows, but for those that were excluded for having none."""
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
        return torch.full_like(self.rows, torch.nan, dtype=torch.float64)

    def warn_if_alone(self) -> None:
        warn_if_alone(self.ensemble.num_members, stacklevel=6)

    def require_joint(self, strategy: str) -> None:
        """Call this after a prediction, which is what shows how the masks are drawn."""
        if not self.ensemble.shared_masks:
            raise ValueError(
                f"{strategy!r} needs joint predictions, but this ensemble's rows cannot share "
                "their dropout masks; use 'auto' or 'power_bald'"
            )
