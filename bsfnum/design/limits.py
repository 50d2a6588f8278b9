"""Linear limits across factors, and whether anything keeps them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, milp

from bsfnum._support.arrays import Floats
from bsfnum.design.factor import Axis, Factor, Grid, as_real
from bsfnum.design.mixture import Mixture
from bsfnum.tables.table import as_names

ROUNDING = 1e-13  # of the largest that a limit's terms can sum to
_SOLVER_SECONDS = 10
_SOLVER_SCALE = 1e4  # HiGHS keeps rows to 1e-6, so they are given to it this large


@dataclass(frozen=True, init=False)
class Limit:
    """Bounds on a weighted sum of parts and ranges, in their own units.

    Args:
        coefficients: The weight of each name in the sum, or a list of names that each count once.
        low: The least that the sum may be.
        high: The most. With `low` the same, the sum is held there.

    Examples:
        >>> from bsfnum import Limit
        >>> print(Limit(["resin", "hardener"], high=65))
        resin + hardener <= 65
        >>> print(Limit({"resin": 1, "hardener": -2}, low=0))
        resin - 2 * hardener >= 0
    """

    coefficients: dict[str, float]
    low: float | None
    high: float | None

    def __init__(
        self,
        coefficients: Mapping[str, float] | Iterable[str],
        low: float | None = None,
        high: float | None = None,
    ) -> None:
        names = as_names(coefficients, "the names in a limit")
        given = coefficients if isinstance(coefficients, Mapping) else dict.fromkeys(names, 1)
        weights = {name: as_real(given[name], f"the coefficient of {name!r}") for name in names}
        low = None if low is None else as_real(low, "a limit's low")
        high = None if high is None else as_real(high, "a limit's high")
        self.__dict__.update(coefficients=weights, low=low, high=high)
        if not any(weights.values()):
            raise ValueError("a limit needs a coefficient that is not zero")
        if low is None and high is None:
            raise ValueError(f"the limit on {self} needs low=, high= or both")
        if low is not None and high is not None and low > high:
            raise ValueError(f"the limit {self} is infeasible: low is above high")

    def __hash__(self) -> int:
        return hash((frozenset(self.coefficients.items()), self.low, self.high))

    def __str__(self) -> str:
        terms = " ".join(
            f"{'-' if weight < 0 else '+'} {f'{abs(weight):.9g} * ' * (abs(weight) != 1)}{name}"
            for name, weight in self.coefficients.items()
        ).removeprefix("+ ")
        if self.high is None:
            return terms if self.low is None else f"{terms} >= {self.low:.9g}"
        if self.low == self.high:
            return f"{terms} = {self.high:.9g}"
        return f"{'' if self.low is None else f'{self.low:.9g} <= '}{terms} <= {self.high:.9g}"


class Polytope:
    """The settings of some factors that keep some limits: `low <= matrix @ x <= high`.

    The first rows are the limits, and the others are the mixtures' totals.

    Attributes:
        sparse: The columns of each mixture that has a `max_parts`, and that number.
    """

    def __init__(self, factors: Sequence[Factor], limits: Sequence[Limit]) -> None:
        self.factors, self.limits = factors, limits
        self.names = [name for factor in factors for name in factor.names]
        self.axes: list[Axis] = [axis for factor in factors for axis in factor.axes]
        mixtures = [factor for factor in factors if isinstance(factor, Mixture)]
        rows = [*limits, *(Limit(each.names, each.total, each.total) for each in mixtures)]
        weights = [[row.coefficients.get(name, 0.0) for name in self.names] for row in rows]
        self.matrix, self.grid = np.reshape(weights, (len(rows), len(self.names))), Grid(self.axes)
        self.low = np.array([-np.inf if row.low is None else row.low for row in rows])
        self.high = np.array([np.inf if row.high is None else row.high for row in rows])
        self.sizes = (np.abs(self.matrix) @ self.grid.scale).clip(min=1e-300)
        self.sparse = [
            (np.isin(self.names, each.names), each.max_parts) for each in mixtures if each.max_parts
        ]

    def broken(self, settings: Floats) -> NDArray[np.bool_]:
        """Mark, for each setting, the rows that it does not keep."""
        sums, slack = settings @ self.matrix.T, ROUNDING * self.sizes
        return np.asarray((sums < self.low - slack) | (sums > self.high + slack))

    def is_sparse(self, settings: Floats) -> NDArray[np.bool_]:
        kept = np.ones(len(settings), bool)
        for columns, most in self.sparse:
            kept &= np.count_nonzero(settings[:, columns], axis=1) <= most
        return kept

    def keeps(self, settings: Floats) -> NDArray[np.bool_]:
        """Mark the settings, each already on its axes, that are in the polytope."""
        return np.asarray(~self.broken(settings).any(axis=1) & self.is_sparse(settings))

    @cached_property
    def _programme(self) -> tuple[Floats, Floats, dict[str, Any]]:
        """A mixed-integer programme in z, for the settings `origin + basis @ z`."""
        origin, blocks, most, whole = [], [], [], []
        for axis in self.axes:
            stride = axis.step or axis.high - axis.low
            origin.append(axis.low)
            blocks.append(np.subtract(axis.values, axis.low) if axis.values else np.array([stride]))
            most += [axis.steps if axis.step else 1] * len(blocks[-1])
            whole += [bool(axis.values or axis.step)] * len(blocks[-1])
        # One more binary for each column says whether a part is present.
        width, count = len(origin), len(most)
        basis = np.pad(scipy.linalg.block_diag(*blocks), ((0, 0), (0, width)))
        present = np.eye(width, count + width, count)
        owned = np.pad(scipy.linalg.block_diag(*map(np.ones_like, blocks)), ((0, 0), (0, width)))
        scales, offsets = _SOLVER_SCALE / self.sizes, self.matrix @ origin
        rows = [
            LinearConstraint(
                scales[:, None] * self.matrix @ basis,
                scales * (self.low - offsets),
                scales * (self.high - offsets),
            )
        ]
        rows += [LinearConstraint(owned[k], 1, 1) for k, a in enumerate(self.axes) if a.values]
        highs = self.grid.high
        for columns, parts in self.sparse:
            scale = _SOLVER_SCALE / highs[columns].max()
            room = (basis - highs[:, None] * present)[columns] * scale
            rows.append(LinearConstraint(room, ub=-np.array(origin)[columns] * scale))
            rows.append(LinearConstraint(present[columns].sum(axis=0), ub=parts))
        options = {
            "constraints": rows,
            "bounds": Bounds(0, most + [1] * width),
            "integrality": whole + [bool(self.sparse)] * width,
        }
        return np.array(origin), basis, options

    def solve(self, direction: Floats | None = None) -> Floats:
        """Give a (1, columns) setting that leans one way, or no rows if there is none."""
        origin, basis, programme = self._programme
        cost = np.zeros(basis.shape[1]) if direction is None else -direction @ basis
        options = {"time_limit": _SOLVER_SECONDS, "mip_rel_gap": 1e9}  # the first found will do
        result = milp(cost, options=options, **programme)
        if result.x is None and result.status == 1:
            raise ValueError(
                f"no setting that keeps the limits {', '.join(map(str, self.limits))} was found in "
                f"{_SOLVER_SECONDS} s; give the exact ones some room, or use finer steps"
            )
        if result.x is None:
            return np.empty((0, len(origin)))
        found = self._polished(origin + basis @ result.x)[None]
        return np.asarray(found[self.keeps(found)])

    def _polished(self, setting: Floats) -> Floats:
        """Take the solver's tolerance out of a setting, by moving its free columns."""
        low, high = self.grid.low, self.grid.high
        setting = self.grid.snap(
            np.where(setting < low + 1e-9 * self.grid.scale, low, setting)[None]
        )[0]
        free = [not (a.step or a.values) for a in self.axes] & (low < setting) & (setting < high)
        sums = self.matrix @ setting
        ends = np.where(np.abs(sums - self.low) < np.abs(sums - self.high), self.low, self.high)
        tight = np.abs(sums - ends) < 1e-8 * self.sizes
        setting[free] += np.linalg.lstsq(self.matrix[tight][:, free], (ends - sums)[tight])[0]
        return np.asarray(setting.clip(low, high))

    def clash(self) -> str:
        """Describe limits that nothing keeps, none of which can be spared."""
        needed = list(self.limits)
        for limit in self.limits:
            rest = [each for each in needed if each is not limit]
            if rest and not len(Polytope(self.factors, rest).solve()):
                needed = rest
        named = {name for limit in needed for name in limit.coefficients}
        factors = [_describe(each) for each in self.factors if named.intersection(each.names)]
        return (
            f"no setting keeps the limit{'s' * (len(needed) > 1)} {' and '.join(map(str, needed))}"
            f", given {'; '.join(factors)}"
        )


def _describe(factor: Factor) -> str:
    if not isinstance(factor, Mixture):
        return f"{factor!r:.200}"
    parts = ", ".join(
        f"{name} from {axis.low:.9g} to {axis.high:.9g}"
        + f" in steps of {axis.step}" * bool(axis.step)
        for name, axis in zip(factor.names, factor.axes, strict=True)
    )
    most = f", with max_parts={factor.max_parts}" if factor.max_parts else ""
    return f"{parts}, which sum to {factor.total:.9g}{most}"
