"""Split-conformal prediction (Papadopoulos et al. 2002; Lei et al. 2018).

If calibration and future rows are exchangeable, the result holds the truth with probability at
least `level`, for any model. That is an average over rows and calibration sets.
"""

import math
from fractions import Fraction
from typing import Self

from torch import Tensor

from bsfnum._support.checks import as_level
from bsfnum._support.predictions import (
    as_labels,
    as_probabilities,
    as_spreads,
    as_values,
    as_values_like,
)
from bsfnum.typing import ArrayLike


class _Conformal:
    threshold: Tensor | None = None

    def __init__(self, level: float = 0.9) -> None:
        self.level = as_level(level)

    def _quantile(self, scores: Tensor) -> Tensor:
        level = Fraction(str(self.level))  # as typed: in floats, 100 * 0.55 exceeds 55
        rank = math.ceil((len(scores) + 1) * level)
        if rank > len(scores):
            raise ValueError(
                f"level {self.level} needs at least {math.ceil(level / (1 - level))} calibration "
                f"rows, not {len(scores)}; add rows or lower the level"
            )
        return scores.detach().kthvalue(rank, dim=0).values

    def _fitted(self) -> Tensor:
        if self.threshold is None:
            raise RuntimeError(f"this {type(self).__name__} is not fitted; call fit first")
        return self.threshold


class ConformalIntervals(_Conformal):
    """Intervals around regression predictions, calibrated for each output.

    With `scale`, such as an ensemble's standard deviation, widths follow it from row to row.

    Args:
        level: The least chance of holding the truth, for rows exchangeable with those of `fit`.

    Examples:
        >>> from bsfnum.calibration import ConformalIntervals
        >>> conformal = ConformalIntervals(0.8).fit(predictions=[0.0] * 9, targets=range(1, 10))
        >>> low, high = conformal.predict([100.0])
        >>> low.item(), high.item()
        (92.0, 108.0)
    """

    def _read(self, predictions: ArrayLike, scale: ArrayLike | None) -> tuple[Tensor, Tensor]:
        values = as_values(predictions, "predictions").double()
        spread = 1.0 if scale is None else scale
        return values, as_spreads(spread, values, "scale", "predictions", positive=True)

    def fit(
        self, predictions: ArrayLike, targets: ArrayLike, scale: ArrayLike | None = None
    ) -> Self:
        """Calibrate on rows that the model was not trained on, and give self.

        `predictions` and `targets` are (rows,) or (rows, outputs). `scale` is positive, in that
        shape or as one number.
        """
        values, spreads = self._read(predictions, scale)
        errors = (as_values_like(targets, values, "targets", "predictions") - values).abs()
        self.threshold = self._quantile((errors / spreads).reshape(len(values), -1))
        self._scaled = scale is not None
        return self

    def predict(
        self, predictions: ArrayLike, scale: ArrayLike | None = None
    ) -> tuple[Tensor, Tensor]:
        """Give float64 (low, high) in the shape of `predictions`. Pass `scale` if `fit` had one."""
        threshold, (values, spreads) = self._fitted(), self._read(predictions, scale)
        if self._scaled != (scale is not None):
            raise ValueError("scale must be given to both fit and predict, or to neither")
        if values[0].numel() != len(threshold):
            raise ValueError(f"predictions must have the {len(threshold)} output(s) seen in fit")
        radius = spreads * threshold.to(values.device).reshape(values.shape[1:])
        return values - radius, values + radius


class ConformalSets(_Conformal):
    """Sets of the classes whose probability reaches a calibrated threshold (Sadinle et al. 2019).

    These are the smallest such sets on average, and one may be empty.

    Args:
        level: The least chance of holding the truth, for rows exchangeable with those of `fit`.

    Examples:
        >>> from bsfnum.calibration import ConformalSets
        >>> conformal = ConformalSets(0.8).fit(probs=[[0.6, 0.3, 0.1]] * 9, labels=[0, 0, 1] * 3)
        >>> conformal.predict([[0.5, 0.4, 0.1], [0.1, 0.1, 0.8]]).tolist()
        [[True, True, False], [False, False, True]]
    """

    def fit(self, probs: ArrayLike, labels: ArrayLike) -> Self:
        """Calibrate on unseen rows' (rows, classes) `probs` and (rows,) `labels`, and give self."""
        probabilities = as_probabilities(probs, "probs")
        chosen = probabilities.gather(1, as_labels(labels, probabilities, "labels")[:, None])
        self.threshold, self._classes = -self._quantile(-chosen[:, 0]), probabilities.shape[1]
        return self

    def predict(self, probs: ArrayLike) -> Tensor:
        """Give a mask of each row's set, in the shape of the (rows, classes) `probs`."""
        threshold, probabilities = self._fitted(), as_probabilities(probs, "probs")
        if probabilities.shape[1] != self._classes:
            raise ValueError(f"probs must have the {self._classes} classes seen in fit")
        return probabilities >= threshold.to(probabilities.device)
