"""Numbers and designs, for people who do not read Python."""

from collections.abc import Iterable

from bsfnum.design import Design, Mixture
from bsfnum.design.factor import Axis


def number(value: object, digits: int = 4) -> str:
    if not isinstance(value, float):
        return str(value)
    if value != value:
        return ""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 10**digits <= abs(rounded) < 1e12 else f"{rounded:.{digits}g}"


def chance(value: float) -> str:
    return "over 99%" if value > 0.99 else "under 1%" if value < 0.01 else f"{value:.0%}"


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _span(axis: Axis) -> str:
    if axis.values:
        span = ", ".join(number(each, 9) for each in axis.values[:20])
    else:
        steps = f" in steps of {number(axis.step, 9)}" * bool(axis.step)
        span = f"{number(axis.low, 9)} to {number(axis.high, 9)}{steps}"
    return span + ", logarithmic" * axis.log


def factors(design: Design) -> list[tuple[str, str]]:
    """Give what each column may be, and the limits."""
    rows = []
    for factor in design.factors:
        if factor.codes is not None:
            options = factor.offered_options()
            more = " \N{HORIZONTAL ELLIPSIS}" * (len(options) > 12)
            rows.append((factor.names[0], ", ".join(map(str, options[:12])) + more))
        elif factor.axes:
            total = f", of {number(factor.total, 9)}" if isinstance(factor, Mixture) else ""
            rows += [(n, _span(a) + total) for n, a in zip(factor.names, factor.axes, strict=True)]
        elif factor.cell_space is None:
            rows.append((", ".join(factor.names), str(factor)))
        if isinstance(factor, Mixture) and factor.max_parts:
            rows.append(("limit", f"at most {factor.max_parts} of {listed(factor.names)}"))
    if design.catalogue is not None:
        rows.append(("catalogue", counted(len(design.catalogue), "row")))
    return rows + [("limit", str(limit)) for limit in design.limits]
