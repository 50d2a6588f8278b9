"""What a campaign's results imply, worked out when first needed."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar, cast

import numpy as np
import torch

from bsfnum._support.arrays import Floats
from bsfnum.bezier.smooth import SmoothPosterior, project
from bsfnum.bezier.smooth.projection import Projected
from bsfnum.campaign.arguments import PointsLike, as_points
from bsfnum.campaign.intake.receipt import Line
from bsfnum.campaign.model.feasibility import Risk
from bsfnum.campaign.model.objectives import Outlook
from bsfnum.campaign.record.record import Measurements, Record
from bsfnum.design import Design
from bsfnum.design.factor import first_of_each
from bsfnum.gp import (
    ModelAverage,
    Posterior,
    Sites,
    Warp,
    cautious_posterior,
    fit_output,
)
from bsfnum.tables.table import shown

Result = TypeVar("Result")
FEWEST = 5  # distinct results of an output, before its model is gone by
NO_MODEL = "there is no model until two distinct points have been told"
_EARLY_ROUNDS = 32  # each of which is fitted for the learning curve
_STALE = 1.25  # the growth in results after which an old fit no longer vouches for new ones


class _Fitted(NamedTuple):
    design: Design
    data: Measurements
    fit: ModelAverage


class Surrogate:
    """The fits to a record. They depend on its results alone, so a loaded campaign has the same.

    It remembers each output's latest fit, and the error of every fit so far.
    """

    def __init__(self, errors: Mapping[str, float] | None = None) -> None:
        self._latest: dict[int, _Fitted] = {}
        self._errors = dict(errors or {})
        self._derived: tuple[Record | None, dict[str, object]] = None, {}
        self._posterior: tuple[list[ModelAverage], SmoothPosterior] | None = None

    def copy(self) -> "Surrogate":
        twin = Surrogate()
        twin._latest, twin._errors = self._latest.copy(), self._errors.copy()
        return twin

    def _fit(self, design: Design, data: Measurements) -> ModelAverage | None:
        if distinct(data) < 2:
            return None
        return fit_output(design.layout, design.features(data.settings), data.values)

    def fit(self, record: Record, output: int) -> ModelAverage | None:
        """Give one output's fit, once it has results at two distinct settings."""
        data, latest = record.measurements[output], self._latest.get(output)
        if latest and latest.design is record.design and _digest(latest.data) == _digest(data):
            return latest.fit
        if (fit := self._fit(record.design, data)) is not None:
            self._latest[output] = _Fitted(record.design, data, fit)
            self._errors.setdefault(_key(record.design, data), fit.error)
        return fit

    def fits(self, record: Record) -> list[ModelAverage | None]:
        return [self.fit(record, output) for output in range(record.width)]

    def posterior(self, record: Record, outputs: Sequence[int]) -> SmoothPosterior:
        """Give the posterior of some outputs. It projects only if it is asked for a model."""
        fits = [fit for output in outputs if (fit := self.fit(record, output)) is not None]
        if not fits or len(fits) < len(outputs):
            lacking = [record.columns[k] for k in outputs if self.fit(record, k) is None]
            raise RuntimeError(NO_MODEL + f", with results for {lacking}" * bool(fits))
        if (kept := self._posterior) is None or kept[0] != fits:
            read, export = partial(_read, record.design), partial(_export, record.design, fits)
            self._posterior = kept = fits, SmoothPosterior(fits, read, export)
        return kept[1]

    def kept(self, record: Record, name: str, work: Callable[[], Result]) -> Result:
        """Work something out once for the latest record."""
        if (kept := self._derived)[0] is not record:
            self._derived = kept = record, {}
        if name not in kept[1]:
            kept[1][name] = work()
        return cast(Result, kept[1][name])

    def risk(self, record: Record) -> Risk | None:
        return self.kept(record, "risk", partial(Risk.of, record))

    def outlook(
        self,
        record: Record,
        posterior: Callable[[ModelAverage], Posterior] = Posterior.of,
        fewest: int = 2,
    ) -> Outlook:
        """Give the goals' outputs that have results at that many settings."""
        posteriors, design = {}, record.design
        for output, name in enumerate(record.columns[: record.width]):
            wanted = name in record.aims.goals and distinct(record.measurements[output]) >= fewest
            if wanted and (fit := self.fit(record, output)) is not None:
                posteriors[name] = posterior(fit)
        warps = {name: each.warp for name, each in posteriors.items()}
        for name, formula in record.aims.computed.items():
            if name in record.aims.goals:
                warps[name] = Warp.of(formula(design, design.filling), np.ones(len(design.filling)))
        return Outlook(design, record.aims, posteriors, warps, self.risk(record))

    def seeking(self, record: Record) -> Outlook:
        """Give the outlook to choose runs by, in which a missing result counts as pending."""
        return self.kept(record, "seeking", partial(self._seeking, record))

    def _seeking(self, record: Record) -> Outlook:
        outlook = self.outlook(record, cautious_posterior, FEWEST)
        runs, posteriors = record.having("pending", "partial", "failed"), dict(outlook.posteriors)
        outputs = {name: record.columns.index(name) for name in posteriors}
        if not any(np.ptp(record.measurements[k].values / 2) for k in outputs.values()):
            # Results that never varied give no lead, so the runs go on spreading.
            computed = {n: warp for n, warp in outlook.warps.items() if n not in posteriors}
            return replace(outlook, posteriors={}, warps=computed)
        for name, output in outputs.items():
            if pending := [run for run in runs if run.result(output) is None]:
                sites = record.design.features(record.settings(pending))
                posteriors[name] = posteriors[name].believing(sites)
        return replace(outlook, posteriors=posteriors)

    def errors(self, record: Record, round: int) -> tuple[float, ...]:
        """Give each output's leave-one-out error on the results that had come by a round."""
        errors = []
        for output, whole in enumerate(record.measurements):
            data = up_to(whole, round)
            if (key := _key(record.design, data)) not in self._errors:
                latest = len(data.ids) == len(whole.ids)
                fit = self.fit(record, output) if latest else self._fit(record.design, data)
                self._errors[key] = math.nan if fit is None else fit.error
            errors.append(self._errors[key])
        return tuple(errors)

    @property
    def known_errors(self) -> dict[str, float]:
        """The error of every fit so far, by a digest of what was fitted."""
        return self._errors.copy()

    def learning_curve(self, record: Record) -> list[tuple[float, ...]]:
        """Give every round's errors. Fits are spaced out, so their time grows as the results do."""
        curve, fitted = list[tuple[float, ...]](), 0
        for round, (observed, _) in enumerate(record.rounds, start=1):
            keys = (_key(record.design, up_to(data, round)) for data in record.measurements)
            due = (
                round <= _EARLY_ROUNDS or round == len(record.rounds) or observed >= _STALE * fitted
            )
            if due or all(key in self._errors for key in keys):
                curve.append(self.errors(record, round))
                fitted = observed
            else:
                curve.append(curve[-1])
        return curve

    def suspects(self, before: Record, after: Record) -> Iterator[Line]:
        """Name the results that the fit discounts, if they are new or were trusted until now."""
        for output, data in enumerate(after.measurements):
            known = (
                before.measurements[output] if output < before.width else data.take(data.ids[:0])
            )
            old = set(zip(known.ids.tolist(), known.values.tolist(), strict=True))
            pairs = list(zip(data.ids.tolist(), data.values.tolist(), strict=True))
            new = data.take(np.flatnonzero([pair not in old for pair in pairs]))
            latest, named = self._latest.get(output), set()
            if not len(new.ids):
                continue
            if latest is not None and latest.design is after.design:
                suspect = latest.data.take(latest.fit.outliers)
                named = old & set(zip(suspect.ids.tolist(), suspect.values.tolist(), strict=True))
                if len(data.ids) <= _STALE * len(latest.data.ids) and all(
                    latest.fit.expects(after.design.features(new.settings), new.values)
                ):
                    continue
            if (fit := self.fit(after, output)) is not None:
                for id, value in (pairs[row] for row in fit.outliers if pairs[row] not in named):
                    text = (
                        f"{after.columns[output]} {shown(value)} looks mistyped, so the model "
                        "does not believe it; correct it, or run it again"
                    )
                    yield Line("surprise", id, text)


def up_to(data: Measurements, round: int) -> Measurements:
    return data.take(np.flatnonzero(data.rounds <= round))


def distinct(data: Measurements) -> int:
    return len(first_of_each(data.settings))


def is_informed(data: Measurements) -> bool:
    """Tell whether some results are enough to plan by, or to judge the error by."""
    varied = (data.values != data.values[:1]).any()
    return bool(varied) and distinct(data) >= max(8, data.settings.shape[1] + 4)


def _digest(data: Measurements) -> bytes:
    return hashlib.blake2b(data.settings.tobytes() + data.values.tobytes()).digest()


def _key(design: Design, data: Measurements) -> str:
    region = design.layout.region
    parts = [design.features(data.settings)] if design.layout.edges is None else [data.settings]
    parts += [data.values] if region is None else [data.values, region[:16]]
    return hashlib.blake2b(b"".join(part.tobytes() for part in parts), digest_size=12).hexdigest()


def _read(design: Design, points: PointsLike) -> tuple[Sites, torch.device]:
    points = as_points(design, points)
    return design.features(design.from_points(points)), points.parameters.device


def _export(design: Design, fits: Sequence[ModelAverage]) -> Projected:
    if design.space is None:
        raise RuntimeError(
            "a design with ranges or choices has no Bézier model; use predict and interval"
        )
    region: Floats | None = design.region
    return project(design.space, fits, region)
