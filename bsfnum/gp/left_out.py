"""Predict each observation from the others.

*Twins*, which the kernel can hardly tell apart, are left out together. Otherwise a recipe that was
repeated at another value of an idle factor would be predicted from itself.
"""

import math

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.gp.kernels import Kernel
from bsfnum.gp.posterior import Posterior
from bsfnum.gp.sites import Sites, chunks

_TWIN = 0.02  # of the median distance between sites
_MOST_TWINS = 32  # which bounds the time that each observation takes


def left_out_predictions(posterior: Posterior, kernel: Kernel) -> Floats:
    """Give a prediction for each of a posterior's observations. `kernel` says which are twins."""
    processes = posterior.processes
    means = np.array([each.data.values - each.errors for each in processes])
    for twins, rows in _twins(kernel, processes[0].data.sites).items():
        group = np.array(twins)
        for own, process in zip(means, processes, strict=True):
            errors = process.fit.errors_without(group)[np.searchsorted(group, rows)]
            own[rows] = process.data.values[rows] - errors
    variances = np.array(
        [each.error_variances - each.scale * each.fit.ratios for each in processes]
    )
    variance = (posterior.shares @ variances).clip(min=0)
    return posterior.transform.prediction(posterior.shares @ means, variance)


def _twins(kernel: Kernel, sites: Sites) -> dict[tuple[int, ...], list[int]]:
    """Give each set of twins, and the observations whose set it is."""
    size = sites.shape[0]
    found: dict[tuple[int, ...], list[int]] = {}
    reach = math.inf
    for part in chunks(size, size):
        distances = kernel.squared_distances(sites[part], sites)
        some = distances[:: len(distances) // 16 + 1]
        reach = min(reach, _TWIN**2 * float(np.median(some)))
        near = distances <= reach
        counts = near.sum(axis=1)
        for row in np.flatnonzero((counts > 1) & (counts <= min(size // 2, _MOST_TWINS))).tolist():
            twins = tuple(np.flatnonzero(near[row]).tolist())
            found.setdefault(twins, []).append(part.start + row)
    return found
