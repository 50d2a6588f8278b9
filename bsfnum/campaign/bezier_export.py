"""A campaign's fits as a `SmoothPosterior`, which takes `Points` and gives Bézier models."""

from collections.abc import Sequence
from functools import partial

import torch

from bsfnum.bezier.smooth import SmoothPosterior, project
from bsfnum.bezier.smooth.projection import Projected
from bsfnum.campaign.arguments import PointsLike, as_points
from bsfnum.campaign.model.surrogate import NO_MODEL, Surrogate
from bsfnum.campaign.record.record import Record
from bsfnum.design import Design
from bsfnum.gp import OutputFit, Sites


def smooth_posterior(record: Record, surrogate: Surrogate) -> SmoothPosterior:
    """Give the posterior of every output. It projects only if it is asked for a model."""
    fits = surrogate.fits(record)
    if not fits:
        raise RuntimeError(NO_MODEL)
    lacking = [name for name in record.columns if name not in fits]
    if lacking:
        raise RuntimeError(f"{NO_MODEL}, with results for {lacking}")
    every = list(fits.values())
    read = partial(_read, record.design)
    export = partial(_export, record.design, every)
    return surrogate.kept(record, "posterior", lambda: SmoothPosterior(every, read, export))


def _read(design: Design, points: PointsLike) -> tuple[Sites, torch.device]:
    points = as_points(design, points)
    return design.features(design.from_points(points)), points.parameters.device


def _export(design: Design, fits: Sequence[OutputFit]) -> Projected:
    if design.space is None:
        raise RuntimeError(
            "a design with ranges or choices has no Bézier model; use predict and interval"
        )
    return project(design.space, fits, design.region, design.model_region)
