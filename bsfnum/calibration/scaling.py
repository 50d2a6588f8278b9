"""Temperature and vector scaling of logits (Guo et al. 2017). Both problems are convex."""

import math
import warnings
from typing import Self

import numpy as np
import scipy.optimize
import scipy.special
import torch
from torch import Tensor, nn

from bsfnum._support.arrays import Floats, Ints
from bsfnum._support.checks import as_count
from bsfnum._support.predictions import as_labels, as_values, require_classes
from bsfnum._support.tensors import as_floats, to_numpy
from bsfnum.typing import ArrayLike

_LOG_RANGE = math.log(1e8)  # the temperature is sought between the inverse of this and this
_PRIOR = 0.01  # on the summed NLL; keeps vector scaling finite for absent or separable classes


def _validation_set(logits: ArrayLike, labels: ArrayLike) -> tuple[Floats, Ints]:
    scores = as_values(logits, "logits")
    require_classes(scores, "logits")
    return to_numpy(scores.double()), to_numpy(as_labels(labels, scores, "labels"))


def _best_temperature(logits: Floats, labels: Ints) -> float:
    margins = logits - logits[np.arange(len(labels)), labels, None]
    if margins.max() <= 0 and margins.any():
        warnings.warn(
            "every validation row is classified correctly, so no temperature is best and 1 is "
            "kept; calibrate on more rows",
            UserWarning,
            stacklevel=3,
        )
        return 1.0

    def slope(log_inverse: float) -> float:  # of the NLL in 1 / T; it only rises
        return float((scipy.special.softmax(margins * math.exp(log_inverse), 1) * margins).sum())

    if slope(-_LOG_RANGE) >= 0:
        return math.exp(_LOG_RANGE)
    if slope(_LOG_RANGE) <= 0:
        return math.exp(-_LOG_RANGE)
    return math.exp(-scipy.optimize.brentq(slope, -_LOG_RANGE, _LOG_RANGE))


def _require_fitted(module: nn.Module, value: Tensor) -> None:
    if value.isnan().any():
        raise RuntimeError(f"this {type(module).__name__} is not fitted; call fit(logits, labels)")


class TemperatureScaling(nn.Module):
    """Divides logits by one `temperature`, which leaves the predicted classes as they are.

    `fit(logits, labels)` takes (rows, classes) validation logits and (rows,) class numbers. Calling
    the module then gives calibrated logits.

    Examples:
        >>> from bsfnum.calibration import TemperatureScaling
        >>> logits, labels = [[5.0, 0.0]] * 4, [0, 0, 0, 1]  # very sure, but right 3 times in 4
        >>> scaling = TemperatureScaling().fit(logits, labels)
        >>> round(scaling(logits).softmax(dim=1)[0, 0].item(), 2)
        0.75
    """

    temperature: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.tensor(math.nan, dtype=torch.float64))

    def fit(self, logits: ArrayLike, labels: ArrayLike) -> Self:
        """Minimise the NLL of (rows,) `labels` under (rows, classes) `logits`, and give self."""
        self.temperature.fill_(_best_temperature(*_validation_set(logits, labels)))
        return self

    def forward(self, logits: ArrayLike) -> Tensor:
        _require_fitted(self, self.temperature)
        scores = as_floats(logits, "logits")
        return scores / self.temperature.to(scores)


class VectorScaling(nn.Module):
    """Maps logits to `scale * logits + bias`, with a scale and a bias for each of `num_classes`.

    `fit(logits, labels)` takes (rows, classes) validation logits and (rows,) class numbers. Calling
    the module then gives calibrated logits.

    Examples:
        >>> from bsfnum.calibration import VectorScaling
        >>> logits, labels = [[5.0, 0.0]] * 4, [0, 0, 0, 1]  # very sure, but right 3 times in 4
        >>> scaling = VectorScaling(2).fit(logits, labels)
        >>> round(scaling(logits).softmax(dim=1)[0, 0].item(), 2)
        0.75
    """

    scale: Tensor
    bias: Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        shape = (as_count(num_classes, "num_classes", minimum=2),)
        self.register_buffer("scale", torch.full(shape, math.nan, dtype=torch.float64))
        self.register_buffer("bias", torch.zeros(shape, dtype=torch.float64))

    def _require_width(self, shape: tuple[int, ...]) -> None:
        if shape[-1:] != self.scale.shape:
            raise ValueError(f"logits has shape {shape}, but num_classes is {len(self.scale)}")

    def fit(self, logits: ArrayLike, labels: ArrayLike) -> Self:
        """Minimise the NLL of (rows,) `labels` under (rows, classes) `logits`, and give self.

        It starts from the best temperature, with a faint pull back to it.
        """
        scores, classes = _validation_set(logits, labels)
        self._require_width(scores.shape)
        temperature = _best_temperature(scores, classes)
        rows, centre = np.arange(len(classes)), scores.mean(axis=0)
        unit = scores.std() or 1.0
        features = (scores - centre) / unit  # so that the optimiser meets any logits alike

        def objective(flat: Floats) -> tuple[float, Floats]:
            slopes, shifts = flat.reshape(2, -1)
            logs = scipy.special.log_softmax(scores / temperature + features * slopes + shifts, 1)
            errors = np.exp(logs)
            errors[rows, classes] -= 1
            gradient = np.concatenate([(errors * features).sum(axis=0), errors.sum(axis=0)])
            return _PRIOR * flat @ flat / 2 - logs[rows, classes].sum(), gradient + _PRIOR * flat

        start, options = np.zeros(2 * len(centre)), {"ftol": 1e-14, "maxiter": 2000}
        best = scipy.optimize.minimize(
            objective, start, method="L-BFGS-B", jac=True, options=options
        )
        slopes, shifts = best.x.reshape(2, -1)
        self.scale.copy_(torch.from_numpy(1 / temperature + slopes / unit))
        self.bias.copy_(torch.from_numpy(shifts - centre * slopes / unit))
        return self

    def forward(self, logits: ArrayLike) -> Tensor:
        _require_fitted(self, self.scale)
        scores = as_floats(logits, "logits")
        self._require_width(tuple(scores.shape))
        return scores * self.scale.to(scores) + self.bias.to(scores)
