"""Weigh the warps and shapes of noise that might account for one output."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bsfnum._support.arrays import Floats, Ints
from bsfnum.gp.layout import Layout
from bsfnum.gp.likelihood import EVEN, NoiseShape, fit_noise
from bsfnum.gp.process import Hyperparameters, Observations, Process
from bsfnum.gp.replicates import FAINT, Readings
from bsfnum.gp.transforms import Warp, compressions
from bsfnum.gp.tuning import Tuner, weighed

TUNING_POINTS = 400  # bounds the cubic work of everything but the final conditioning
# Any misfit gathers some log evidence from every row for a warp or for uneven noise, though on
# measured data they then predict worse. A real case gathers more than this a row.
_DECISIVE = 0.2
_WARP_MARGIN = 3.0  # of log evidence, so that a handful of rows cannot choose a warp by chance
# Decisively uneven noise may raise the leave-one-out error by this factor, as the noisiest rows
# dominate it. A peak that passes for a patch of noise raises it by more.
_MOST_WORSENING = 1.5
_PRECISE = 1e-3  # a noise ratio


@dataclass(frozen=True, eq=False)
class Account:
    """Some readings under one warp and shape of noise.

    One fitted prior is enough to choose between accounts, so the others wait until they are needed.

    Attributes:
        data: Every site, with even noise.
        rows: The sites that tuning sees.
        price: What the warp adds to a loss, to compare it with one in the output's own units.
        plain: The account with no warp, if this has one.
    """

    layout: Layout
    warp: Warp
    data: Observations
    rows: Ints
    shape: NoiseShape = EVEN
    price: float = 0.0
    plain: "Account | None" = None

    @cached_property
    def few(self) -> Observations:
        few = self.data.take(self.rows)
        return few.noisier(self.shape(few.sites))

    @cached_property
    def tuner(self) -> Tuner:
        return Tuner(self.layout, self.few)

    @cached_property
    def found(self) -> list[Hyperparameters]:
        return self.tuner.all()

    @cached_property
    def average(self) -> tuple[list[Process], Floats]:
        """The processes that carry the weight, and their shares. Large ones are kept to two."""
        return weighed(self.found, self.few, 4 if len(self.data.values) <= TUNING_POINTS else 2)

    def confirmed(self) -> "Account":
        """Drop the warp if the best prior does better without it, as an exact polynomial would.

        Only on precise data is the best prior so far ahead of the first as to be worth the time.
        """
        if self.plain is None or self.plain.tuner.first.noise > _PRECISE:
            return self
        return min(self.plain, self, key=lambda each: each.found[0].loss + each.price)

    def with_uneven_noise(self, thorough: bool) -> "Account":
        """Let the noise vary if the first prior, or with `thorough` the best, shows it to."""

        def best(account: Account) -> Process:
            return account.average[0][0] if thorough else Process(account.tuner.first, account.few)

        if not self.data.values.any():
            return self
        shape = fit_noise(self.layout, even := best(self), self.few)
        if shape is EVEN:
            return self
        uneven = replace(self, shape=shape)
        before, after = (self.few.weights @ each.errors**2 for each in (even, best(uneven)))
        allowed = _MOST_WORSENING if shape.gain > _DECISIVE * self.few.freedom else 1
        return uneven if after < allowed**2 * before else self


def account_for(layout: Layout, readings: Readings) -> Account:
    """Give the account with even noise, under the warp that the evidence favours."""
    warp = Warp.of(readings.values, readings.weights)
    data = readings.merged(warp)
    # A faint row that happens to fit well would make the other rows look free of noise.
    rows = np.flatnonzero(data.weights >= FAINT)
    rows = rows if len(rows) > 1 else np.arange(len(data.values))
    if len(rows) > TUNING_POINTS:
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:TUNING_POINTS])
    plain = Account(layout, warp, data, rows)
    if layout.edges is not None:  # a warped response would not be linear in the net's columns
        return plain
    firm = readings.counts > 0
    values = readings.values[firm & np.isin(readings.groups, rows)]

    accounts = [plain]
    for each in compressions(readings.values[firm], readings.weights[firm]):
        slope = float((each.log_slopes(values) - warp.log_slopes(values)).mean())
        price = _WARP_MARGIN - plain.few.freedom * (slope - _DECISIVE)
        accounts.append(Account(layout, each, readings.merged(each), rows, EVEN, price, plain))
    return min(accounts, key=lambda each: each.tuner.first.loss + each.price)
