"""Prepare a cloud of objective values: its directions, its units, and the points that count."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bsfnum._kernels.fronts import dominated
from bsfnum._support.arrays import Floats
from bsfnum._support.checks import as_count
from bsfnum.bezier.basis import design
from bsfnum.fronts._surface import Cloud, Effort, fit, flat, surface_of, widest_vertices

Mask = NDArray[np.bool_]
Directions = bool | int | str | Iterable[bool | int | str]  # the objectives to maximise

SAMPLE = 1000  # points on which choices are made
_LEAST_TRADE = 1e-3  # of one objective's range, gained for all of another's
_NEAR = 5  # times the median distance from the surface
MOST_NOISE = 0.12  # of the front's width
_MOST_TRIED = 8  # objectives whose directions are tried in every combination


@dataclass(frozen=True)
class Units:
    """Maps each output's range onto 0 to 1."""

    size: Floats  # a power of two, which keeps differences finite
    low: Floats
    span: Floats

    @classmethod
    def of(cls, values: Floats, trim: float = 0) -> "Units":
        size = np.ldexp(0.5, np.frexp(np.abs(values).max(axis=0))[1])
        low, high = np.quantile(values / size, [trim, 1 - trim], axis=0)
        return cls(size, low, np.where(high > low, high - low, 1))

    def scaled(self, values: Floats) -> Floats:
        return np.clip((values / self.size - self.low) / self.span, -1e50, 1e50)

    def restored(self, values: Floats) -> Floats:
        return (values * self.span + self.low) * self.size


def signs_of(maximize: Directions, names: list[str], count: int) -> Floats:
    """Give -1 for each maximised objective: all, or those listed by name, number or flag."""
    if isinstance(maximize, bool):
        return np.full(count, -1.0 if maximize else 1.0)
    listed = [maximize] if isinstance(maximize, str | int) else [*maximize]
    if listed and all(isinstance(each, bool | np.bool_) for each in listed):
        if len(listed) != count:
            raise ValueError(f"maximize has {len(listed)} flags for {count} objectives")
        return np.where(listed, -1.0, 1.0)
    signs = np.ones(count)
    for each in listed:
        known = each in names if isinstance(each, str) else as_count(each, "maximize", 0) < count
        if not known:
            raise ValueError(
                f"maximize has {each!r}, but the objectives are {names or [*range(count)]}"
            )
        signs[names.index(each) if isinstance(each, str) else each] = -1
    return signs


def evident_signs(values: Floats) -> Floats:
    """Minimise all, unless other directions leave more of the points, and most, nondominated."""
    some, count = values[:200], values.shape[1]

    def survivors(signs: Floats | tuple[float, ...]) -> int:
        return int((~dominated(some * signs, some * signs)).sum())

    usual = survivors(np.ones(count))
    if usual == len(some) or count > _MOST_TRIED:
        return np.ones(count)
    best = max(itertools.product([1.0, -1.0], repeat=count), key=survivors)
    if survivors(best) >= max(usual, len(some) / 2):
        return np.array(best)
    if survivors(best) >= 3 * usual and len(set(best)) > 1:
        raise ValueError(
            f"only {usual / len(some):.0%} of the points are nondominated if all objectives are "
            "minimised; list those to maximise in maximize=[...], which may be empty"
        )
    return np.ones(count)


def _archive(costs: Floats) -> Floats:
    """Give the nondominated points or, if there are plenty, those of the first rows."""
    kept = costs[:0]
    for start in range(0, len(costs), SAMPLE):
        part = costs[start : start + SAMPLE]
        part = part[~dominated(part, kept)]
        part = part[~dominated(part, part)]
        kept = np.concatenate([kept[~dominated(kept, part)], part])
        if len(kept) >= SAMPLE:
            break
    return kept


def _is_one_sided(depths: Floats) -> bool:
    """Tell by their skewness whether points trail behind a front, as a search's history does."""
    centered = depths - depths.mean()
    limit = max(0.3, 3 * (6 / len(depths)) ** 0.5)
    return bool(np.mean(centered**3) > limit * np.mean(centered**2) ** 1.5)


def screen(values: Floats, signs: Floats, dimension: int, effort: Effort) -> Mask:
    """Keep the nondominated points, and those that noise alone may have put behind them.

    Dropping those too would bias a noisy front towards the ideal point. So a surface is fitted to
    the nondominated ones, and points near it join until no more do. `values` are in random order.
    """
    archive = _archive(costs := values * signs)
    units = Units.of(archive, trim=0.1)

    def tilted(costs: Floats) -> Floats:
        """A point that gains next to nothing for a huge loss counts as dominated."""
        scaled = units.scaled(costs)
        return np.asarray(scaled + _LEAST_TRADE * scaled.sum(axis=1, keepdims=True))

    archive = archive[~dominated(tilted(archive), tilted(archive))]
    some = costs[:SAMPLE]
    behind = dominated(tilted(some), leaders := tilted(archive))
    if len(archive) <= dimension or (len(some) == len(costs) and not behind.any()):
        return ~dominated(tilted(costs), leaders)
    own, size = Units.of(archive), 0
    members, others = own.scaled(archive), own.scaled(some[behind])
    while len(members) > size:
        size = len(members)
        degree = max(
            d for d in (1, 2, 3) if d == 1 or 3 * surface_of(dimension, d).space.n_controls <= size
        )
        surface = surface_of(dimension, degree)
        found = fit(
            surface,
            Cloud(members),
            flat(surface, widest_vertices(members, dimension + 1)),
            effort.brief,
            0,
        )
        if found.noise > MOST_NOISE:  # a thick cloud, and not a noisy front
            return ~dominated(tilted(costs), leaders)
        limit = _NEAR**2 * np.median(found.squares)
        near = surface.project(found.controls, others)[1] <= limit
        members, others = np.concatenate([members, others[near]]), others[~near]
        size += size // 50
    points, squares = surface.project(found.controls, members)
    offsets = (members - design(surface.space, points) @ found.controls).sum(axis=1)
    if _is_one_sided(np.sign(offsets) * np.sqrt(squares)):
        return ~dominated(tilted(costs), leaders)
    kept: Mask = surface.project(found.controls, own.scaled(costs), tolerance=1e-3)[1] <= limit
    kept[~kept] = ~dominated(tilted(costs[~kept]), leaders)
    return kept
