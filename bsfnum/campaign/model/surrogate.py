"""What a campaign's results imply, worked out when first needed."""

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar, cast

import numpy as np

from bsfnum.campaign.model.feasibility import Feasibility
from bsfnum.campaign.model.objectives import GoalModel
from bsfnum.campaign.record.record import Measurements, Record
from bsfnum.design import Design
from bsfnum.design.factor import first_of_each
from bsfnum.gp import DEFAULTS, Defaults, OutputFit, Posterior, fit_classifier, fit_output
from bsfnum.gp.transforms import Linear

Result = TypeVar("Result")
FEWEST = 5  # distinct results of an output, before its model is gone by
NO_MODEL = "there is no model until two distinct points have been told"
STALE = 1.25  # the growth in results after which an old fit no longer speaks for them
_EARLY_ROUNDS = 32  # each of which is fitted for the learning curve
_METHOD = b"3"  # is part of each stored error's key, so that those of another method are not used


class Fitted(NamedTuple):
    """A fit, and what it was fitted to."""

    design: Design
    key: str
    data: Measurements
    fit: OutputFit


class Surrogate:
    """The fits to a record. They depend on its results alone, so a loaded campaign has the same.

    It remembers each output's latest fit, and the error of every fit so far.

    Attributes:
        latest: By output.
    """

    def __init__(
        self, errors: Mapping[str, float] | None = None, defaults: Defaults = DEFAULTS
    ) -> None:
        self.defaults = defaults
        self.latest: dict[int, Fitted] = {}
        self._errors = dict(errors or {})
        self._derived: tuple[Record | None, dict[str, object]] = None, {}

    def copy(self) -> "Surrogate":
        twin = Surrogate(self._errors, self.defaults)
        twin.latest = self.latest.copy()
        return twin

    def _fit(self, record: Record, output: int, data: Measurements) -> OutputFit | None:
        if distinct(data) < 2:
            return None
        layout = record.design.layout
        sites = record.design.features(data.settings)
        if record.is_pass_fail(output):
            return fit_classifier(layout, sites, data.values > 0, self.defaults)
        declared = record.output(output)
        low = -math.inf if declared.low is None else declared.low
        high = math.inf if declared.high is None else declared.high
        return fit_output(
            layout,
            sites,
            data.values,
            censoring=data.censoring,
            errors=data.errors,
            bounds=(low, high),
            scale=declared.scale,
            defaults=self.defaults,
        )

    def fit(self, record: Record, output: int) -> OutputFit | None:
        """Give one output's fit, once it has results at two distinct settings."""
        data = record.measurements[output]
        latest = self.latest.get(output)
        if latest and latest.data is data:  # the record is the very same
            return latest.fit
        key = _key(record, output, data)
        if latest and latest.design is record.design and latest.key == key:
            return latest.fit
        fit = self._fit(record, output, data)
        if fit is not None:
            self._errors.setdefault(key, fit.error)
            self.latest[output] = Fitted(record.design, key, data, fit)
        return fit

    def fits(self, record: Record) -> dict[str, OutputFit]:
        """Give the fits that there are, by the name of their output."""
        found = {record.columns[k]: self.fit(record, k) for k in range(record.width)}
        return {name: fit for name, fit in found.items() if fit is not None}

    def kept(self, record: Record, name: str, work: Callable[[], Result]) -> Result:
        """Work something out once for the latest record."""
        owner, values = self._derived
        if owner is not record:
            values = {}
            self._derived = record, values
        if name not in values:
            values[name] = work()
        return cast(Result, values[name])

    def feasibility(self, record: Record) -> Feasibility | None:
        return self.kept(record, "feasibility", lambda: Feasibility.of(record, self.defaults))

    def _goal_fits(self, record: Record, fewest: int) -> dict[str, OutputFit]:
        fits = {}
        for output, name in enumerate(record.columns[: record.width]):
            wanted = name in record.aims.goals and distinct(record.measurements[output]) >= fewest
            fit = self.fit(record, output) if wanted else None
            if fit is not None:
                fits[name] = fit
        return fits

    def _with_posteriors(self, record: Record, posteriors: dict[str, Posterior]) -> GoalModel:
        design = record.design
        computed = {}
        for name, formula in record.aims.computed.items():
            if name in record.aims.goals:
                values = formula(design, design.filling)
                computed[name] = Linear.of(values, np.ones(len(values)))
        feasibility = self.feasibility(record)
        return GoalModel(design, record.aims, self.defaults, posteriors, computed, feasibility)

    def goal_model(self, record: Record) -> GoalModel:
        """Give the model that every answer reads."""
        fits = self._goal_fits(record, 2)
        return self._with_posteriors(record, {name: fit.posterior for name, fit in fits.items()})

    def search_model(self, record: Record) -> GoalModel:
        """Give it reweighed for choosing runs, with every missing result counted as pending."""
        return self.kept(record, "search", lambda: self._search_model(record))

    def _search_model(self, record: Record) -> GoalModel:
        fits = self._goal_fits(record, FEWEST)
        # Results that never varied give no lead.
        if not any(fit.spread or fit.posterior.confirmed.isolated for fit in fits.values()):
            fits = {}
        posteriors = {name: fit.search_posterior for name, fit in fits.items()}
        return awaiting(record, self._with_posteriors(record, posteriors))

    # The learning curve

    def errors(self, record: Record, round: int) -> tuple[float, ...]:
        """Give each output's leave-one-out error on the results that had come by a round."""
        errors = []
        for output, whole in enumerate(record.measurements):
            data = up_to(whole, round)
            key = _key(record, output, data)
            if key not in self._errors:
                is_latest = len(data.ids) == len(whole.ids)
                fit = self.fit(record, output) if is_latest else self._fit(record, output, data)
                self._errors[key] = math.nan if fit is None else fit.error
            errors.append(self._errors[key])
        return tuple(errors)

    def learning_curve(self, record: Record) -> list[tuple[float, ...]]:
        """Give every round's errors, or NaN where none was worked out.

        Fits are spaced out, so that their time grows only as the results do.
        """
        known = self.known_errors
        curve: list[tuple[float, ...]] = []
        fitted = 0
        for round, (observed, _) in enumerate(record.rounds, start=1):
            outputs = enumerate(record.measurements)
            keys = [_key(record, output, up_to(data, round)) for output, data in outputs]
            due = (
                round <= _EARLY_ROUNDS or round == len(record.rounds) or observed >= STALE * fitted
            )
            if all(key in known for key in keys):
                curve.append(tuple(known[key] for key in keys))
            elif due:
                curve.append(self.errors(record, round))
            else:
                curve.append(tuple(known.get(key, math.nan) for key in keys))
                continue
            fitted = observed
        return curve

    @property
    def known_errors(self) -> dict[str, float]:
        """The error of every fit so far, by a digest of what was fitted."""
        return self._errors.copy()


def awaiting(record: Record, model: GoalModel) -> GoalModel:
    """Condition each output on the runs that have no result for it."""
    runs = record.having("pending", "partial", "failed")
    posteriors = dict(model.posteriors)
    for name, posterior in model.posteriors.items():
        output = record.columns.index(name)
        lacking = [run for run in runs if run.result(output) is None]
        if lacking:
            sites = record.design.features(record.settings(lacking))
            posteriors[name] = posterior.condition_on_pending(sites)
    return replace(model, posteriors=posteriors)


def up_to(data: Measurements, round: int) -> Measurements:
    return data.take(np.flatnonzero(data.rounds <= round))


def distinct(data: Measurements) -> int:
    return len(first_of_each(data.settings))


def is_informed(data: Measurements) -> bool:
    """Tell whether some results are enough to plan by, or to judge the error by."""
    varied = (data.values != data.values[:1]).any()
    return bool(varied) and distinct(data) >= max(8, data.settings.shape[1] + 4)


def _key(record: Record, output: int, data: Measurements) -> str:
    """Give a digest of all that a fit depends on."""
    design = record.design
    region = design.layout.region
    parts = [design.features(data.settings) if design.layout.edges is None else data.settings]
    parts += [data.values, data.censoring, data.errors]
    if region is not None:
        parts.append(region[:16])
    declared = record.output(output)
    options = declared.low, declared.high, declared.scale, record.is_pass_fail(output)
    content = b"".join([_METHOD, repr(options).encode(), *(part.tobytes() for part in parts)])
    return hashlib.blake2b(content, digest_size=12).hexdigest()
