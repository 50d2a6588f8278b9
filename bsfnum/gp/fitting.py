"""From one output's rows to its model average."""

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.gp.average import ModelAverage
from bsfnum.gp.kernels import Polynomial
from bsfnum.gp.layout import Layout, Sites
from bsfnum.gp.outliers import find_outliers
from bsfnum.gp.replicates import FAINT, read
from bsfnum.gp.selection import account_for
from bsfnum.gp.transforms import centre_and_spread

MAX_POINTS = 10_000
_SCREENINGS = 4  # with the worst outliers gone, lesser ones show


def fit_output(
    layout: Layout, sites: Sites, values: Floats, weights: Floats | None = None
) -> ModelAverage:
    """Fit one output, in time linear in its rows. The cubic work waits for the first prediction.

    Args:
        sites: Two or more of them must differ.
        values: Finite numbers.
        weights: Inverse to each row's noise variance.
    """
    weights = np.ones(len(values)) if weights is None else weights
    readings, owners = read(layout, sites, values, weights)
    account, outliers = account_for(layout, readings), np.empty(0, np.int64)
    for _ in range(_SCREENINGS):
        found, meant = find_outliers(readings, account)
        if not len(found):
            break
        outliers, readings = np.union1d(outliers, found), readings.amended(found, meant)
        account = account_for(layout, readings)
    account = account.confirmed()
    # A warp often leaves the noise plainly uneven, so look before tuning in full, to do that once.
    account = account.with_uneven_noise(thorough=account.plain is None)
    pilots, shares = account.average
    return ModelAverage(
        layout,
        *centre_and_spread(readings.values, readings.weights),
        account.warp.trusted(account.data.values[account.data.weights >= FAINT], pilots[0].errors),
        account.shape,
        account.data,
        pilots,
        shares,
        guide=next(each for each in account.found if not isinstance(each.prior, Polynomial)),
        outliers=np.flatnonzero(np.isin(owners, outliers)),
        doubted=readings.groups[outliers[readings.counts[outliers] == 0]],
        groups=readings.groups[owners],
    )
