"""From one output's rows to its model average."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bsfnum._kernels.runtime import Floats, Ints
from bsfnum.gp.average import ModelAverage
from bsfnum.gp.layout import Layout, Sites
from bsfnum.gp.noise import EVEN, NoiseShape, fit_noise
from bsfnum.gp.outliers import find_suspects, judge
from bsfnum.gp.priors import USUAL_NOISE, Polynomial, usual_prior
from bsfnum.gp.process import Hyperparameters, Observations, Process
from bsfnum.gp.readings import FAINT, Readings, read
from bsfnum.gp.tuning import first_trial, tune, weighed
from bsfnum.gp.warps import Warp, centre_and_spread, compressions

MAX_POINTS = 10_000
_TUNING_POINTS = 400
_MOST_PROCESSES = 4
_WARP_MARGIN = 3.0
_ROUNDS = 3
_WARP = _NOISE = _SCREEN = True
_GUARD = 1.05
_WARP_GUARD = 1e9


@dataclass(frozen=True, eq=False)
class _Account:
    """The priors that explain some readings under one warp and shape of noise.

    Attributes:
        data: Every site, with even noise.
        rows: The sites that tuning saw.
        found: The hyperparameters, best first.
    """

    warp: Warp
    data: Observations
    rows: Ints
    found: list[Hyperparameters]
    shape: NoiseShape = EVEN

    @cached_property
    def average(self) -> tuple[list[Process], Floats]:
        few = self.data.take(self.rows)
        most = _MOST_PROCESSES if len(self.data.values) <= _TUNING_POINTS else 2
        return weighed(self.found, few.noisier(self.shape(few.sites)), most)

    @property
    def guide(self) -> Hyperparameters:
        return next(each for each in self.found if not isinstance(each.prior, Polynomial))

    @property
    def errors(self) -> Floats:
        pilots, shares = self.average
        return np.asarray(shares @ [pilot.errors for pilot in pilots])


def fit_output(
    layout: Layout, sites: Sites, values: Floats, weights: Floats | None = None
) -> ModelAverage:
    """Fit one output, in time linear in its rows. The cubic work waits for the first prediction.

    Args:
        sites: Two or more of them must differ.
        values: Finite numbers.
        weights: Inverse to each row's noise variance.
    """
    told, owners = read(layout, sites, values, np.ones(len(values)) if weights is None else weights)
    readings, account = told, _explain(layout, told)
    outliers = np.empty(0, np.int64)
    for _ in range(_ROUNDS if _SCREEN else 0):  # with the worst gone, lesser outliers may show
        suspects = find_suspects(readings, account.warp, account.guide)
        if not len(suspects := np.setdiff1d(suspects, outliers)):
            break
        rest = readings.amended(suspects, np.full(len(suspects), np.nan))
        clean, varied = _explain(layout, rest), bool(np.ptp(rest.values / 2))
        guilty, meant = judge(readings, suspects, clean.warp, clean.guide, varied)
        if not len(guilty):
            break
        outliers, readings = np.append(outliers, guilty), readings.amended(guilty, meant)
        same = len(guilty) == len(suspects) and np.isnan(meant).all()
        account = clean if same else _explain(layout, readings)
    centre, spread = centre_and_spread(readings.values, readings.weights)
    if spread and _NOISE:
        account = _with_uneven_noise(layout, account)
    pilots, shares = account.average
    return ModelAverage(
        layout,
        centre,
        spread,
        account.warp,
        account.shape,
        account.data,
        pilots,
        shares,
        account.guide,
        outliers=np.flatnonzero(np.isin(owners, outliers)),
        doubted=readings.groups[outliers[readings.counts[outliers] == 0]],
    )


def _explain(layout: Layout, readings: Readings) -> _Account:
    """Tune under the warp that the evidence favours."""
    plain = Warp.of(readings.values, readings.weights)
    data = readings.merged(plain)
    # A faint row that happens to fit well would make the other rows look free of noise.
    rows = np.flatnonzero(data.weights >= FAINT)
    rows = rows if len(rows) > 1 else np.arange(len(data.values))
    if len(rows) > _TUNING_POINTS:
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_TUNING_POINTS])
    few = data.take(rows)
    if not data.values.any():
        # The more sites agree, the less room is left for the output to vary.
        prior = usual_prior(layout, data.sites)
        return _Account(
            plain, data, rows, [Hyperparameters(prior, USUAL_NOISE, scale=1 / len(rows))]
        )
    if layout.edges is not None:  # the model is the net itself, which a warp would not leave linear
        return _Account(plain, data, rows, tune(layout, few))
    firm = readings.counts > 0
    values = readings.values[firm & np.isin(readings.groups, rows)]
    first = first_trial(layout, few)
    account = _Account(plain, data, rows, tune(layout, few, first))

    def price(warp: Warp) -> float:
        return (
            _WARP_MARGIN + few.freedom * (plain.log_slopes(values) - warp.log_slopes(values)).mean()
        )

    rivals = []
    for warp in compressions(readings.values[firm], readings.weights[firm]) if _WARP else []:
        warped = readings.merged(warp)
        trial = first_trial(layout, warped.take(rows))
        rivals.append((trial.hyperparameters.loss + price(warp), warp, warped, trial))
    if rivals:
        loss, warp, warped, trial = min(rivals, key=lambda each: each[0])
        if loss < first.hyperparameters.loss:
            found = tune(layout, trial.search.data, trial)
            if found[0].loss + price(warp) < account.found[0].loss:
                rival = _Account(warp, warped, rows, found)
                if _own_error(rival) < _WARP_GUARD * _own_error(account):
                    return rival
    return account


def _own_error(account: _Account) -> float:
    few = account.data.take(account.rows)
    errors = account.warp.inverse(few.values) - account.warp.inverse(few.values - account.errors)
    return float(np.hypot.reduce(errors * np.sqrt(few.weights)))


def _with_uneven_noise(layout: Layout, even: _Account) -> _Account:
    few = even.data.take(even.rows)
    shape = fit_noise(layout, even.average[0][0], few)
    if not shape.terms:
        return even
    uneven = replace(even, found=tune(layout, few.noisier(shape(few.sites))), shape=shape)
    # A peak could pass for a patch of noise, but then it would be predicted worse.
    before, after = (few.weights @ each.errors**2 for each in (even, uneven))
    return uneven if after < _GUARD**2 * before else even
