"""One of several options, such as a catalyst."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from bsfnum._support.arrays import Floats, Ints
from bsfnum.design.factor import Factor, Where, as_real
from bsfnum.gp import Block, Kind
from bsfnum.tables.table import Column, Table, as_names, as_number, clean, fold, shown

if TYPE_CHECKING:
    from pandas import DataFrame

Option = str | float | bool
_COMPONENTS = 16  # of the descriptors, which are often hundreds for a handful of options


@dataclass(frozen=True, init=False)
class Choice(Factor):
    """One of several options, which have no order.

    Args:
        name: Its column.
        options: Texts or numbers. Or a DataFrame of numeric descriptors, indexed by option, so
            that results with one option inform those that resemble it.

    Attributes:
        known: The options in the order of their numbers, with any that a campaign has retired.

    Examples:
        >>> import pandas as pd
        >>> from bsfnum import Choice
        >>> Choice("catalyst", ["tin", "zinc"]).options
        ('tin', 'zinc')
        >>> Choice("solvent", pd.DataFrame({"boils": [100, 78]}, ["water", "ethanol"])).options
        ('water', 'ethanol')
    """

    name: str
    options: tuple[Option, ...]
    descriptors: tuple[tuple[float, ...], ...] | None = field(repr=False)
    known: tuple[Option, ...] = field(repr=False, compare=False)

    def __init__(self, name: str, options: "Iterable[Option] | DataFrame") -> None:
        names, descriptors = as_names([name], "a choice's name"), None
        if hasattr(frame := cast("DataFrame", options), "columns"):
            options, descriptors = frame.index, _as_descriptors(frame, name)
        if isinstance(options, str | set | frozenset | Mapping) or not np.iterable(options):
            raise TypeError(
                f"the options of {name!r} must be a list, or a DataFrame of descriptors, not "
                f"{options!r:.80}"
            )
        listed = tuple(_as_option(each, name) for each in options)
        if not listed:
            raise ValueError(f"{name!r} has no options; list at least one")
        if min(len(set(listed)), len(set(map(clean, listed)))) < len(listed):
            raise ValueError(f"the options of {name!r} must differ, but are {list(listed)!r:.200}")
        self._set(name=names[0], names=names, options=listed, known=listed, descriptors=descriptors)

    def _with(self, **fields: object) -> "Choice":
        twin = copy.copy(self)
        twin.__dict__.clear()
        kept = {name: getattr(self, name) for name in ("names", *self.__dataclass_fields__)}
        twin._set(**kept | fields)
        return twin

    @cached_property
    def codes(self) -> Ints:  # type: ignore[override]
        """The numbers of the options on offer."""
        codes = {option: code for code, option in enumerate(self.known)}
        return np.array([codes[option] for option in self.options])

    @cached_property
    def _components(self) -> Floats:
        """The principal components of the standardised descriptors, for each known option."""
        rows = np.array(self.descriptors or np.empty((len(self.options), 0)))
        if not (rows := rows[:, np.ptp(rows, axis=0) > 0]).size:
            return np.empty((len(self.known), 0))
        left, sizes, _ = np.linalg.svd((rows - rows.mean(0)) / rows.std(0), full_matrices=False)
        scores = (left * sizes)[:, sizes > 1e-9 * sizes[0]][:, :_COMPONENTS]
        components = np.zeros((len(self.known), scores.shape[1]))
        components[self.codes] = scores / np.ptp(scores[:, 0])
        return components

    @property
    def blocks(self) -> tuple[Block, ...]:  # type: ignore[override]
        width = self._components.shape[1]
        return (Block(Kind.NUMBERS, width),) * bool(width) + (Block(Kind.LABEL, 1),)

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        codes = random.choice(self.codes, min(count, len(self.codes)), replace=False)
        return codes[:, None].astype(np.float64)

    def features(self, settings: Floats) -> Floats:
        return np.hstack([self._components[settings[:, 0].astype(np.int64)], settings])

    def keys(self, settings: Floats) -> Floats:
        return settings

    def deviations(self, settings: Floats, planned: Floats) -> Floats:
        return np.asarray(settings != planned, np.float64)

    @cached_property
    def _spellings(self) -> list[dict[object, list[int]]]:
        """The options by their text, by their text in any case, and by their number."""
        spellings: list[dict[object, list[int]]] = [{}, {}, {}]
        for code, option in enumerate(self.known):
            for spelling, form in zip(spellings, (clean, fold, as_number), strict=True):
                spelling.setdefault(form(option), []).append(code)
        spellings[2].pop(None, None)
        return spellings

    def _code(self, cell: object, where: str) -> int:
        exact, folded, numbered = self._spellings
        by_text = exact.get(clean(cell)) or folded.get(fold(cell))
        by_number = numbered.get(as_number(cell))
        # A number may be all that a spreadsheet has left of "01".
        codes = (by_text or by_number if isinstance(cell, str) else by_number or by_text) or []
        if len(codes) != 1:
            meant = [self.known[code] for code in codes]
            fault = f"could be any of {meant}" if meant else f"is not among {list(self.options)}"
            raise ValueError(f"{where} has {shown(cell)} for {self.name!r}, which {fault:.300}")
        return codes[0]

    def read(self, table: Table) -> Floats:
        cells = table.cells(self.name)
        codes: dict[object, float] = {None: np.nan}
        codes |= {each: code for code, each in enumerate(self.known) if isinstance(each, str)}
        for row, cell in enumerate(cells):
            if cell not in codes:
                codes[cell] = self._code(cell, table.where(row))
        return np.array([codes[cell] for cell in cells], np.float64).reshape(-1, 1)

    def from_points(self, points: Floats, where: Where) -> Floats:
        if (wrong := ~np.isin(points[:, 0], np.arange(len(self.known)))).any():
            raise ValueError(f"{where(int(wrong.argmax()))} has no option of {self.name!r}")
        return points

    def cells(self, settings: Floats) -> list[Column]:
        cells = [self.known[code] for code in settings[:, 0].astype(np.int64).tolist()]
        alike = len(kinds := set(map(type, cells))) == 1 and str not in kinds
        return [np.array(cells, None if alike else object)]

    def holding(self, values: Mapping[str, float]) -> "Choice":
        if (code := int(values[self.name])) not in self.codes:
            raise ValueError(f"{self.known[code]!r} is no longer an option of {self.name!r}")
        return self._with(options=(self.known[code],), descriptors=None)

    def replacing(self, old: "Choice") -> "Choice":
        return self._with(known=tuple(dict.fromkeys([*old.known, *self.options])))

    def description(self) -> dict[str, Any]:
        known = None if self.known == self.options else self.known
        fields = {"name": self.name, "options": self.options, "descriptors": self.descriptors}
        return fields | {"known": known}

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Choice":
        choice, rows = cls(description["name"], description["options"]), description["descriptors"]
        return choice._with(
            descriptors=rows and tuple(map(tuple, rows)),
            known=tuple(description["known"] or choice.options),
        )


def _as_option(option: object, name: str) -> Option:
    option = option.item() if isinstance(option, np.generic) else option
    if not isinstance(option, str | int):
        return as_real(option, f"each option of {name!r} that is not text")
    if not clean(option):
        raise ValueError(f"an option of {name!r} is blank; call it something, such as 'none'")
    return option


def _as_descriptors(frame: "DataFrame", name: str) -> tuple[tuple[float, ...], ...]:
    table = Table.of(frame.rename_axis(index=None), f"the descriptors of {name!r}")
    if not table.names:
        raise ValueError(f"{table.title} have no columns; pass the options as a list")
    advice = "descriptors are numbers, and the options go in the index, as set_index puts them"
    rows = np.column_stack([table.numbers(column, advice) for column in table.names])
    if (blank := np.isnan(rows)).any():
        row, column = np.argwhere(blank)[0]
        raise ValueError(f"{table.where(row)} has no {table.names[column]!r}; fill in that cell")
    return tuple(map(tuple, rows.tolist()))
