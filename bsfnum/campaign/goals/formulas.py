"""Outputs, such as cost, that follow from the settings."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.design import Design
from bsfnum.design.factor import as_real
from bsfnum.tables.table import Table

Term = float | list[float | None]


@dataclass(frozen=True)
class Formula:
    """A sum over columns.

    Attributes:
        terms: A part's or a range's coefficient, or a choice's value for each option by number.
    """

    terms: dict[str, Term]

    @classmethod
    def of(cls, name: str, given: object, design: Design) -> "Formula":
        """Read {column: coefficient, choice: {option: value}}."""
        terms = given.terms if isinstance(given, Formula) else _terms(name, given, design)
        for column, factor in design.categorical.items():
            if isinstance(values := terms.get(column), list):
                priced = [code for code, value in enumerate(values) if value is not None]
                if missing := factor.offered_options(without=priced):
                    raise ValueError(
                        f"the formula of {name!r} has no value for {missing!r:.200} of {column!r}"
                    )
        return cls(terms)

    def __call__(self, design: Design, settings: Floats) -> Floats:
        """Give each row's value, which is NaN for a retired option that has none."""
        total = np.zeros(len(settings))
        for name, term in self.terms.items():
            column = settings[:, design.names.index(name)]
            if isinstance(term, list):
                total += np.array([*term, None], float).take(column.astype(np.int64), mode="clip")
            else:
                total += term * column
        return total


def _terms(name: str, given: object, design: Design) -> dict[str, Term]:
    given = given.to_dict() if hasattr(given, "to_dict") else given
    if not isinstance(given, Mapping) or not given:
        raise TypeError(
            f"the formula of {name!r} must map settings to coefficients, as {{'resin': 0.04}} "
            f"does, so that it can be stored; it is {given!r:.80}"
        )
    if unknown := [column for column in given if column not in design.names]:
        raise ValueError(f"the formula of {name!r} names {unknown}, not among {list(design.names)}")
    choices = design.categorical
    terms: dict[str, Term] = {}
    for column, term in given.items():
        label = f"the term for {column!r} in {name!r}"
        if column not in choices:
            terms[column] = as_real(term, label)
            continue
        if not isinstance(term, Mapping):
            raise TypeError(f"{label} must map each option to its value, not be {term!r:.80}")
        codes = choices[column].read(Table.of({column: list(term)}, label))[:, 0]
        values = {
            int(c): as_real(each, label) for c, each in zip(codes, term.values(), strict=True)
        }
        terms[column] = [values.get(code) for code in range(max(values, default=-1) + 1)]
    return terms
