"""The columns of a bench sheet that help whoever runs it: weights to dose, and predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bsfnum.campaign.record.record import Record
from bsfnum.design.amounts import normalised
from bsfnum.tables.table import Table, agree, free_name

_WEIGHED = 2e-4  # of a batch: twice as much as showing its weights to five digits can lose


class Aids(NamedTuple):
    """The names of the columns that only help whoever runs the sheet."""

    weights: dict[str, str]
    predictions: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, record: Record) -> "Aids":
        taken = record.user_columns
        parts = [name for mixture in record.design.mixtures for name in mixture.names]
        return cls(
            {name: free_name(f"{name} (g)", taken, "weigh ") for name in parts},
            {
                name: tuple(
                    free_name(f"{kind} {name}", taken, "model ")
                    for kind in ("predicted", "low", "high")
                )
                for name in record.columns
            },
        )

    @property
    def names(self) -> list[str]:
        return [*self.weights.values(), *(n for each in self.predictions.values() for n in each)]


def as_weighed(record: Record, table: Table, ids: Sequence[int | None]) -> Table:
    """Where weights were typed over the planned ones, they say what was dosed."""
    weights = Aids.of(record).weights
    for mixture in record.design.mixtures:
        if not all(weights[name] in table for name in mixture.names):
            continue
        grams = np.column_stack([table.numbers(weights[name]) for name in mixture.names])
        typed = np.column_stack([table.numbers(name) for name in mixture.names])
        own = [record.design.names.index(name) for name in mixture.names]
        for row in np.flatnonzero(np.nansum(grams, axis=1) > 0).tolist():
            shares, id = normalised(np.nan_to_num(grams[row])), ids[row]
            planned = typed[row] if id is None else np.array(record.runs[id].planned)[own]
            shares = np.where(np.isnan(grams[row]) & (planned > 0), np.nan, shares)
            if np.isnan(shares).any():
                name = weights[mixture.names[int(np.isnan(shares).argmax())]]
                raise ValueError(f"{table.where(row)} has no {name!r}; type its weight, or 0")
            if any(_matches(shares, each) for each in (typed[row], planned)):
                continue
            if not np.isnan(typed[row]).all() and (
                id is None
                or not (
                    agree(planned, typed[row]).all() or _matches(normalised(planned), typed[row])
                )
            ):
                raise ValueError(
                    f"{table.where(row)} has the weights {grams[row].tolist()}, which are not the "
                    f"amounts {typed[row].tolist()}; correct or clear one or the other"
                )
            typed[row] = [float(f"{mixture.total * each:.10g}") for each in shares]
        kept = [k for k, name in enumerate(table.names) if name not in mixture.names]
        names = (*(table.names[k] for k in kept), *mixture.names)
        table = replace(table, names=names, columns=(*(table.columns[k] for k in kept), *typed.T))
    return table


def _matches(shares: np.ndarray, amounts: np.ndarray) -> bool:
    amounts = np.nan_to_num(amounts)
    return bool(amounts.any() and np.abs(shares - normalised(amounts)).max() <= _WEIGHED)
