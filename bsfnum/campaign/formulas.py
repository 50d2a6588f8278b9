"""Outputs, such as cost, that follow from the settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bsfnum._kernels.runtime import Floats
from bsfnum._tables import Table
from bsfnum.design import Choice, Design
from bsfnum.design.factor import as_real


@dataclass(frozen=True)
class Formula:
    """A sum over columns.

    Attributes:
        terms: A part's or a range's coefficient, or a choice's value for each option by number.
    """

    terms: dict[str, float | list[float | None]]

    @classmethod
    def of(cls, name: str, given: Any, design: Design) -> "Formula":
        """Read {column: coefficient, choice: {option: value}}."""
        terms = given.terms if isinstance(given, Formula) else _terms(name, given, design)
        for factor in design.factors:
            if isinstance(factor, Choice) and isinstance(values := terms.get(factor.name), list):
                priced = {o for o, v in zip(factor.known, values, strict=False) if v is not None}
                if missing := [option for option in factor.options if option not in priced]:
                    raise ValueError(
                        f"the formula of {name!r} has no value for {missing!r:.200} of "
                        f"{factor.name!r}"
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


def _terms(name: str, given: Any, design: Design) -> dict[str, Any]:
    given = given.to_dict() if hasattr(given, "to_dict") else given
    if not isinstance(given, Mapping) or not given:
        raise TypeError(
            f"the formula of {name!r} must map settings to coefficients, as {{'resin': 0.04}} "
            f"does, so that it can be stored; it is {given!r:.80}"
        )
    if unknown := [column for column in given if column not in design.names]:
        raise ValueError(f"the formula of {name!r} names {unknown}, not among {list(design.names)}")
    choices = {each.name: each for each in design.factors if isinstance(each, Choice)}
    terms: dict[str, Any] = {}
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
        terms[column] = [values.get(code) for code in range(len(choices[column].known))]
    return terms
